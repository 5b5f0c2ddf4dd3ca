//! What stands between a coordinator and its listener.
//!
//! A coordinator sits behind one lock, which its listener and its workers share. Whoever has an
//! input for it carries out the actions that follow, so a lane goes from one call to the next
//! without waiting for the listener. What only the listener can do is left for it as a request.

use std::time::Instant;

use super::budget::Reservation;
use super::coordinator::Coordinator;
use super::protocol::{Action, Commit, Fetch, FetchId, Order, Target};
use crate::event::{Closed, PartitionId};

/// Gives a waiting call its answer. Dropping it tells the call that the partition is gone.
pub(crate) type Answer<T> = Box<dyn FnOnce(T) + Send>;

/// An assigned partition, as its listener sees it. No method waits.
pub(crate) trait Partition {
    fn id(&self) -> &PartitionId;
    fn reservation(&self) -> &Reservation;
    fn inspect<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> R;

    /// Changes the state, carries out the actions that follow, and wakes the listener if
    /// [`PartitionState::needs_listener`] says so.
    fn change<R>(&self, change: impl FnOnce(&mut PartitionState, Instant) -> R) -> R;

    /// The group's commit has been read.
    fn load(&self, commit: Option<Commit>);
    /// Raises the stop signal, and begins no more jobs.
    fn quiet(&self);
    /// The same, and closes each instance.
    fn close(&self, reason: Closed);
    /// Ends the assignment: what still runs is cancelled.
    fn release(&self);

    fn is_transactional(&self) -> bool;
    /// Commits what no call's transaction has, such as what filters dropped.
    fn commit_in_transaction(&self);
    /// Ends a former owner's open transaction, whose offsets keep the commit from being read.
    fn fence_former_owner(&self);

    fn update<R>(&self, input: impl FnOnce(&mut Coordinator, Instant) -> R) -> R {
        self.change(|state, now| input(&mut state.coordinator, now))
    }

    fn apply_order(&self, order: Order) {
        self.change(|state, now| state.apply_order(order, now));
    }

    /// Begins the first job, or those whose alarm has come.
    fn wake(&self) {
        self.change(|state, now| {
            state.alarm = None;
            state.coordinator.wake(now);
        });
    }

    fn take_requests(&self) -> ListenerRequests {
        self.change(|state, _| std::mem::take(&mut state.requests))
    }

    /// Asks for a wake-up when some of the memory that is held now has been freed. Gives its size.
    fn watch_memory(&self) -> usize {
        self.change(|state, _| {
            state.watched_bytes = self.reservation().held();
            state.watched_bytes
        })
    }
}

/// What a partition needs of its listener.
#[derive(Default)]
pub(crate) struct ListenerRequests {
    pub movement: Option<Move>,
    /// Calls that wait in `commit()`.
    pub commits: Vec<Answer<()>>,
    /// Calls that want the commit as the broker has it.
    pub stored_commits: Vec<Answer<Option<Commit>>>,
    /// Transactions that want to know the offset that their seek leads to.
    pub seeks: Vec<(Target, Answer<i64>)>,
    /// When to call [`Partition::wake`], in place of any earlier such request.
    pub alarm: Option<Instant>,
}

pub(crate) enum Move {
    Fetch(Fetch),
    Locate(FetchId, Target),
}

pub(crate) struct PartitionState {
    pub coordinator: Coordinator,
    requests: ListenerRequests,
    has_new_request: bool,
    /// When the listener will call `wake`.
    alarm: Option<Instant>,
    /// The listener wants to hear when fewer bytes than this are held, or when the lanes run low.
    watched_bytes: usize,
    was_hungry: bool,
    was_settled: bool,
    is_released: bool,
}

impl PartitionState {
    pub fn new(coordinator: Coordinator) -> Self {
        Self {
            coordinator,
            requests: ListenerRequests::default(),
            has_new_request: false,
            alarm: None,
            watched_bytes: 0,
            was_hungry: true,
            was_settled: false,
            is_released: false,
        }
    }

    /// The coordinator's next action. A fetch or a lookup has been left for the listener already.
    pub fn next_action(&mut self) -> Option<Action> {
        loop {
            let action = self.coordinator.next_action()?;
            match action {
                Action::Run(..) if self.is_released => continue,
                Action::Fetch(fetch) => self.request(|it| it.movement = Some(Move::Fetch(fetch))),
                Action::Locate(fetch_id, target) => {
                    self.request(|it| it.movement = Some(Move::Locate(fetch_id, target)));
                }
                _ => {}
            }
            return Some(action);
        }
    }

    /// After the release it does nothing, which fails a call that waits for an answer.
    pub fn request(&mut self, add: impl FnOnce(&mut ListenerRequests)) {
        if !self.is_released {
            add(&mut self.requests);
            self.has_new_request = true;
        }
    }

    /// The listener is woken too, since it checks idle partitions less often.
    pub fn apply_order(&mut self, order: Order, now: Instant) {
        self.coordinator.apply_order(order, now);
        self.request(|_| ());
    }

    /// Whether something has happened that the listener must hear of, now that the partition holds
    /// `held` bytes. Call it after the last action.
    pub fn needs_listener(&mut self, held: usize) -> bool {
        if let Some(due) = self.coordinator.next_wake()
            && self.alarm.is_none_or(|alarm| due < alarm)
        {
            self.alarm = Some(due);
            self.request(|requests| requests.alarm = Some(due));
        }
        let (needs_messages, is_drained) =
            (self.coordinator.needs_messages(), self.coordinator.is_drained());
        let got_hungry = needs_messages && !self.was_hungry;
        let has_settled = is_drained && !self.was_settled;
        (self.was_hungry, self.was_settled) = (needs_messages, is_drained);
        let has_room = held < self.watched_bytes || got_hungry && self.watched_bytes > 0;
        if has_room {
            self.watched_bytes = 0;
        }
        std::mem::take(&mut self.has_new_request) || has_room || has_settled
    }

    pub fn release(&mut self) {
        (self.is_released, self.requests) = (true, ListenerRequests::default());
        self.coordinator.quiet();
        self.coordinator.cancel_jobs();
    }

    pub fn is_released(&self) -> bool {
        self.is_released
    }
}
