//! Keeps a classic member's listing of all topics apart from its rebalances.
//!
//! If such a listing shows that a subscribed topic has changed, librdkafka rejoins the group at once,
//! even while a revocation awaits its answer. The next owner would then begin beside the calls that
//! still run, and before their commit. So no listing begins while an answer is owed, and the
//! responses that can start a revocation wait for a listing that has begun.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::sync::lock;

#[derive(Default)]
pub(super) struct Listings {
    /// Held throughout a listing.
    turn: Mutex<()>,
    /// Until when the listing in flight may hold responses up.
    deadline: Mutex<Option<Instant>>,
    ended: Condvar,
}

/// A listing in flight.
pub(super) struct Listing<'a> {
    all: &'a Listings,
    _turn: MutexGuard<'a, ()>,
}

impl Listings {
    /// Waits for any other, since that may itself start a revocation.
    pub fn begin(&self, longest_hold: Duration) -> Listing<'_> {
        let turn = lock(&self.turn);
        *lock(&self.deadline) = Some(Instant::now() + longest_hold);
        Listing { all: self, _turn: turn }
    }

    /// Blocks while a listing is in flight.
    pub fn wait_for_end(&self) {
        let current = lock(&self.deadline);
        let Some(deadline) = *current else { return };
        let left = deadline.saturating_duration_since(Instant::now());
        let waited = self.ended.wait_timeout_while(current, left, |it| *it == Some(deadline));
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        *lock(&self.all.deadline) = None;
        self.all.ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_never_ends_holds_a_response_only_for_a_while() {
        let (listings, before) = (Listings::default(), Instant::now());
        let longest_hold = Duration::from_millis(100);
        let _listing = listings.begin(longest_hold);

        listings.wait_for_end();

        assert!(before.elapsed() >= longest_hold);
    }
}
