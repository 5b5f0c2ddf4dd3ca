//! Keeps the answer to a classic member's listing of all topics apart from its rebalances.
//!
//! If a listing shows that a subscribed topic has changed, librdkafka rejoins the group at once, even
//! while a revocation awaits its answer. The next owner would then begin beside the calls that still
//! run, and before their commit. So the listing's answer waits on its broker's thread, however late it
//! is, until the thread that polls has found that no answer is owed.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::sync::lock;

/// The size of a Metadata request that names no topic, without its client id. One topic adds three
/// bytes at least.
const LISTING_BYTES: usize = 20;
/// A release takes a moment, so this only protects the session from a fault in it.
const LONGEST_RELEASE: Duration = Duration::from_secs(1);

// librdkafka shows each response to its broker's thread, and then to its main thread, which must
// never wait.
thread_local! {
    /// The correlation id of the last listing that this thread has sent.
    static LAST_LISTING: Cell<Option<i32>> = const { Cell::new(None) };
    static IS_COORDINATORS: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct ListingGuard {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Makes the member poll. Nothing is held without it.
    wake: Option<Arc<dyn Fn() + Send + Sync>>,
    client_id_bytes: usize,
    /// How many answers have been held, released, and passed on to librdkafka.
    held: u64,
    released: u64,
    passed: u64,
    is_checking: bool,
}

impl ListingGuard {
    pub fn start(&self, client_id: &str, wake: Arc<dyn Fn() + Send + Sync>) {
        let state = &mut *lock(&self.state);
        (state.wake, state.client_id_bytes) = (Some(wake), client_id.len());
    }

    /// Lets all answers pass from now on.
    pub fn stop(&self) {
        self.change(|state| state.wake = None);
    }

    pub fn join_sent(&self) {
        IS_COORDINATORS.set(true);
    }

    /// On the coordinator's connection, a wait would hold up the revocation's commit. Answers come
    /// in order there, so no later response can overtake the listing.
    pub fn metadata_request_sent(&self, correlation_id: i32, size: usize) {
        if !IS_COORDINATORS.get() && size <= LISTING_BYTES + lock(&self.state).client_id_bytes {
            LAST_LISTING.set(Some(correlation_id));
        }
    }

    /// Blocks until the release, if this may be the answer to a listing.
    pub fn metadata_answered(&self, correlation_id: i32) {
        if LAST_LISTING.get().is_none_or(|last| correlation_id > last) {
            return;
        }
        let mut state = lock(&self.state);
        let Some(wake) = state.wake.clone() else { return };
        state.held += 1;
        let number = state.held;
        drop(state);
        wake();
        let is_held = |state: &mut State| state.wake.is_some() && state.released < number;
        drop(self.changed.wait_while(lock(&self.state), is_held));
        self.change(|state| state.passed += 1);
    }

    /// A response that can start a revocation must not slip in between the check and the listing.
    pub fn group_answered(&self) {
        if IS_COORDINATORS.get() {
            let is_releasing =
                |state: &mut State| state.is_checking || state.passed < state.released;
            let waited =
                self.changed.wait_timeout_while(lock(&self.state), LONGEST_RELEASE, is_releasing);
            drop(waited.unwrap_or_else(PoisonError::into_inner));
        }
    }

    /// Releases the answers that are held, if there are any and `is_safe` agrees.
    pub fn release_if(&self, is_safe: impl FnOnce() -> bool) {
        let mut state = lock(&self.state);
        let held = state.held;
        if state.released < held {
            state.is_checking = true;
            drop(state);
            let is_safe = is_safe();
            self.change(|state| {
                state.is_checking = false;
                state.released = if is_safe { held } else { state.released };
            });
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    /// Gives the guard once it holds the answer to a listing, and the thread that waits with it.
    fn holding() -> (Arc<ListingGuard>, thread::JoinHandle<()>) {
        let (guard, (wake, woken)) = (Arc::<ListingGuard>::default(), mpsc::channel());
        guard.start("id", Arc::new(move || wake.send(()).unwrap()));
        let on_broker_thread = guard.clone();
        let broker = thread::spawn(move || {
            on_broker_thread.metadata_request_sent(1, LISTING_BYTES + 5);
            on_broker_thread.metadata_answered(1);
            on_broker_thread.metadata_request_sent(2, LISTING_BYTES + 2);
            on_broker_thread.metadata_answered(2);
        });
        woken.recv().unwrap();
        (guard, broker)
    }

    #[test]
    fn only_a_listing_is_held_and_only_until_that_is_safe_or_the_member_leaves() {
        let (guard, broker) = holding();
        guard.release_if(|| false);
        assert_eq!(lock(&guard.state).released, 0);
        guard.release_if(|| true);
        broker.join().unwrap();
        assert_eq!(lock(&guard.state).held, 1);

        let (guard, broker) = holding();
        guard.stop();
        broker.join().unwrap();
    }
}
