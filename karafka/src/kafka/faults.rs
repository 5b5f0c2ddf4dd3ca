//! A fault that the chaos run can plant, to show that its checker works.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static COMMITS_EARLY: AtomicBool = AtomicBool::new(false);

/// From now on, this process's commits pass the first unfinished message.
pub fn plant_early_commits() {
    COMMITS_EARLY.store(true, Relaxed);
}

pub(super) fn commits_early() -> bool {
    COMMITS_EARLY.load(Relaxed)
}
