//! Keeps the answer to a classic member's listing of all topics apart from its rebalances.
//!
//! If a listing shows that a subscribed topic has changed, librdkafka rejoins the group at once, even
//! while a revocation awaits its answer. The next owner would then begin beside the calls that still
//! run, and before their commit. So the listing's answer waits on its broker's thread, however late it
//! is, until the thread that polls has found that no answer is owed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::sync::lock;

/// The sizes of librdkafka's request for all topics from Kafka 2.4 on, without its client id. One for
/// no topic is smaller. One that names a topic is larger, or for a single letter merely waits too.
const LISTING_BYTES: RangeInclusive<usize> = 22..=23;
/// A release takes a moment, so this only protects the session from a fault in it.
const LONGEST_RELEASE: Duration = Duration::from_secs(1);

// librdkafka shows each response to its broker's thread, and then to its main thread, which must
// never wait.
thread_local! {
    /// The correlation id of each Metadata request that this thread's connection has in flight, and
    /// whether it is a listing. librdkafka tells no id with an answer, but they come in order.
    static IN_FLIGHT: RefCell<VecDeque<(i32, bool)>> = const { RefCell::new(VecDeque::new()) };
    static IS_COORDINATORS: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread's connection has joined a group under the classic protocol.
pub(super) fn is_coordinators_thread() -> bool {
    IS_COORDINATORS.get()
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

    pub fn connected(&self) {
        IN_FLIGHT.take();
    }

    pub fn join_sent(&self) {
        IS_COORDINATORS.set(true);
    }

    pub fn metadata_request_sent(&self, correlation_id: i32, size: usize) {
        let is_listing =
            LISTING_BYTES.contains(&size.saturating_sub(lock(&self.state).client_id_bytes));
        IN_FLIGHT.with_borrow_mut(|all| all.push_back((correlation_id, is_listing)));
    }

    /// librdkafka has dropped this answer, since its request had timed out.
    pub fn answer_dropped(&self, correlation_id: i32) {
        IN_FLIGHT.with_borrow_mut(|all| all.retain(|&(id, _)| id != correlation_id));
    }

    /// Blocks until the release, if this is the answer to a listing.
    pub fn metadata_answered(&self) {
        let is_listing = IN_FLIGHT.with_borrow_mut(VecDeque::pop_front).is_some_and(|it| it.1);
        // On the coordinator's connection, a wait would hold up the revocation's commit. Answers come
        // in order there, so no later response can overtake the listing.
        if !is_listing || IS_COORDINATORS.get() {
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
        wake();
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

    /// Releases an answer, if one is held and `is_safe` agrees. It may start a revocation, so the next
    /// needs a check of its own.
    pub fn release_if(&self, is_safe: impl FnOnce() -> bool) {
        let mut state = lock(&self.state);
        if state.passed == state.released && state.released < state.held {
            state.is_checking = true;
            drop(state);
            let is_safe = is_safe();
            self.change(|state| {
                state.is_checking = false;
                state.released += u64::from(is_safe);
            });
        }
    }

    pub fn is_holding(&self) -> bool {
        let state = lock(&self.state);
        state.released < state.held
    }

    pub fn wake_if_holding(&self) {
        let wake = lock(&self.state).wake.clone();
        wake.into_iter().filter(|_| self.is_holding()).for_each(|wake| wake());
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
        guard.start("id", Arc::new(move || _ = wake.send(())));
        let on_broker_thread = guard.clone();
        let broker = thread::spawn(move || {
            for (id, size) in [(1, 24), (2, 21), (3, 24), (4, 50)] {
                on_broker_thread.metadata_request_sent(id, size);
            }
            on_broker_thread.answer_dropped(1);
            (2..=4).for_each(|_| on_broker_thread.metadata_answered());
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
