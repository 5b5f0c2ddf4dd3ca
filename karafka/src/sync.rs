//! Small tools for sharing state between threads and tasks.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

/// Locks `mutex` even if a holder panicked: stopping must still work afterwards.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A flag that is raised once and can be awaited. Reading it takes no lock, as consumers do that
/// for every message.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    raised: AtomicBool,
    notify: Notify,
}

impl Signal {
    pub fn raise(&self) {
        self.raised.store(true, SeqCst);
        self.notify.notify_waiters();
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.raised.load(SeqCst)
    }

    pub async fn raised(&self) {
        let notified = self.notify.notified();
        if !self.is_raised() {
            notified.await;
        }
    }
}
