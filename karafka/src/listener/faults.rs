//! Lets tests break a listener, which nothing that an app can do does reliably.

use std::sync::atomic::{AtomicBool, Ordering};

use super::session::Session;
use super::slot::Slot;
use crate::sync::lock;

/// What is to go wrong in the listener's next turn.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Its client reports a fatal error.
    Fatal,
    /// Its thread panics.
    Panic,
    /// Its thread blocks for this long.
    Hang(std::time::Duration),
}

static COMMITS_EARLY: AtomicBool = AtomicBool::new(false);

/// From now on, this process's commits pass the first unfinished message, for a checker to catch.
pub fn plant_early_commits() {
    COMMITS_EARLY.store(true, Ordering::Relaxed);
}

impl Slot {
    /// What is committed in place of `offset`.
    pub fn planted(&self, offset: i64) -> i64 {
        offset + i64::from(COMMITS_EARLY.load(Ordering::Relaxed) && offset < self.feed.next)
    }
}

impl super::Listener {
    pub fn inject(&self, fault: Fault) {
        *lock(&self.fault) = Some(fault);
        self.inbox.wake();
    }
}

impl Session {
    pub fn suffer_injected_fault(&self) {
        let fault = lock(&self.listener.fault).take();
        match fault {
            Some(Fault::Fatal) => self.client.raise_fatal_error(),
            Some(Fault::Panic) => panic!("injected"),
            Some(Fault::Hang(time)) => std::thread::sleep(time),
            None => {}
        }
    }
}
