//! Ties the clocks to tokio's. That can be paused only on a runtime with one thread, so a
//! thread-local reaches every task of a test, and no other test.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// One moment by both clocks.
type Anchor = (SystemTime, Instant);

thread_local! {
    static ANCHOR: RefCell<Weak<Anchor>> = const { RefCell::new(Weak::new()) };
}

/// It is on for as long as one of these lives.
pub(crate) struct SimulatedClock(#[expect(dead_code)] Arc<Anchor>);

impl SimulatedClock {
    pub fn start() -> Self {
        ANCHOR.with_borrow_mut(|current| {
            // Whole milliseconds, as timers and Kafka's timestamps have them.
            let start = || {
                UNIX_EPOCH
                    + Duration::from_millis(
                        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
                    )
            };
            let anchor = current.upgrade().unwrap_or_else(|| Arc::new((start(), Instant::now())));
            *current = Arc::downgrade(&anchor);
            Self(anchor)
        })
    }
}

fn anchor() -> Option<Arc<Anchor>> {
    // A runtime's tasks can be dropped while its thread ends.
    ANCHOR.try_with(|anchor| anchor.borrow().upgrade()).ok()?
}

pub(super) fn is_on() -> bool {
    anchor().is_some()
}

pub(super) fn wall() -> Option<SystemTime> {
    anchor().map(|anchor| anchor.0 + anchor.1.elapsed())
}
