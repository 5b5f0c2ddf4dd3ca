//! What wakes a listener.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::sync::lock;

/// Names one assignment of a partition within its listener's session.
pub(super) type SlotId = u64;

/// Its lock is taken under librdkafka's, so nothing else is ever done while holding it.
#[derive(Default)]
pub(super) struct Inbox {
    mail: Mutex<Mail>,
    arrived: Condvar,
}

#[derive(Default)]
struct Mail {
    slots: Vec<SlotId>,
    woken: bool,
    /// Spares the system call while the listener is awake.
    sleeping: bool,
}

impl Inbox {
    pub fn wake(&self) {
        self.post(None);
    }

    /// Wakes the listener to look at one partition.
    pub fn wake_for(&self, slot: SlotId) {
        self.post(Some(slot));
    }

    fn post(&self, slot: Option<SlotId>) {
        let mut mail = lock(&self.mail);
        mail.slots.extend(slot);
        mail.woken = true;
        if std::mem::take(&mut mail.sleeping) {
            drop(mail);
            self.arrived.notify_one();
        }
    }

    /// Sleeps until woken, or until `deadline`. Gives the partitions that asked for a look.
    pub fn wait(&self, deadline: Instant) -> Vec<SlotId> {
        let mut mail = lock(&self.mail);
        if !mail.woken {
            mail.sleeping = true;
            let timeout = deadline.saturating_duration_since(Instant::now());
            mail =
                self.arrived.wait_timeout(mail, timeout).unwrap_or_else(PoisonError::into_inner).0;
        }
        std::mem::take(&mut *mail).slots
    }
}
