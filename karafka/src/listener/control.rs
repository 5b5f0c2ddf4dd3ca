//! State shared by an app and its listeners: requests to go quiet or stop, and their status.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::figures::{ListenerFigures, PartitionFigures};
use super::status::{Entry, ListenerStatus};
use super::wakeups::Wakeups;
use crate::cluster::SharedHealth;
use crate::config::Limits;
use crate::event::{ListenerId, ListenerState, PartitionId};
use crate::machine::Connection;
use crate::machine::listener::{AppState, Deadlines, Goal};
use crate::outcome::StopError;
use crate::sync::lock;
use crate::time::{after, now};

/// What a forced stop still spends on committing the marks so far and leaving the group.
const FORCED_STOP: Duration = Duration::from_secs(1);

pub(crate) struct Control {
    pub limits: Limits,
    shared: Mutex<Shared>,
    changed: Condvar,
}

#[derive(Default)]
struct Shared {
    goal: Goal,
    /// When the stop must be over.
    deadline: Option<Instant>,
    problem: Option<StopError>,
    entries: Vec<Entry>,
}

impl Control {
    pub fn new(limits: Limits) -> Self {
        Self { limits, shared: Mutex::default(), changed: Condvar::new() }
    }

    pub fn quiet(&self) {
        let quiet = Goal::Quiet(Deadlines::within(self.limits.drain_timeout, now()));
        self.change(|shared| shared.goal = shared.goal.and(quiet));
    }

    pub fn stop(&self) {
        self.stop_within(self.limits.drain_timeout, self.limits.shutdown_timeout);
    }

    pub fn force(&self, cause: &str) {
        self.note_unclean(cause.to_owned());
        self.stop_within(Duration::ZERO, FORCED_STOP);
    }

    pub fn fail(&self, cause: String) {
        lock(&self.shared).problem = Some(StopError::Failed { cause });
        self.stop();
    }

    /// The first cause is kept, as later ones tend to follow from it.
    pub fn note_unclean(&self, cause: String) {
        lock(&self.shared).problem.get_or_insert(StopError::Forced { cause });
    }

    fn stop_within(&self, for_calls: Duration, total: Duration) {
        let now = crate::time::now();
        let (stop, deadline) = (Goal::stop(for_calls, total, now), after(now, total));
        self.change(|shared| {
            shared.goal = shared.goal.and(stop);
            shared.deadline = Some(shared.deadline.map_or(deadline, |d| d.min(deadline)));
        });
    }

    /// Stops one listener, while the app goes on.
    pub fn retire(&self, id: &ListenerId) {
        let stop = Goal::stop(self.limits.drain_timeout, self.limits.shutdown_timeout, now());
        self.change(|shared| shared.entry(id).goal = stop);
    }

    pub fn is_running(&self) -> bool {
        lock(&self.shared).goal == Goal::Run
    }

    pub(super) fn note_unclean_if_stopping(&self, cause: String) {
        if lock(&self.shared).goal.is_stop() {
            self.note_unclean(cause);
        }
    }

    /// Sleeps for `time`, or until the app goes quiet or stops. Returns whether it still runs.
    pub fn keeps_running_for(&self, time: Duration) -> bool {
        let is_running = |shared: &mut Shared| shared.goal == Goal::Run;
        let woken = self.changed.wait_timeout_while(lock(&self.shared), time, is_running);
        is_running(&mut woken.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// Blocks until a stop has ended every listener or reached its deadline, and gives that
    /// deadline.
    pub fn wait_for_listeners(&self) -> Instant {
        let mut shared = lock(&self.shared);
        loop {
            let running = shared.entries.iter().find(|entry| entry.is_active);
            let left = shared.deadline.map(|d| d.saturating_duration_since(now()));
            match (shared.deadline, running) {
                (Some(deadline), None) => return deadline,
                (Some(deadline), Some(entry)) if left == Some(Duration::ZERO) => {
                    let cause = format!("the listener {} did not stop in time", entry.id);
                    shared.problem.get_or_insert(StopError::Forced { cause });
                    return deadline;
                }
                _ => {}
            }
            let woken =
                self.changed.wait_timeout(shared, left.unwrap_or(Duration::from_secs(3600)));
            shared = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    pub fn result(&self) -> Result<(), StopError> {
        lock(&self.shared).problem.clone().map_or(Ok(()), Err)
    }

    pub fn listeners(&self) -> Vec<ListenerStatus> {
        lock(&self.shared).entries.iter().map(Entry::status).collect()
    }

    pub fn figures(&self) -> Vec<(ListenerStatus, ListenerFigures)> {
        lock(&self.shared).entries.iter().map(|entry| (entry.status(), entry.figures())).collect()
    }

    /// A listener as a scaler sees it, unless it is pending or has stopped.
    pub fn connection(
        &self,
        id: &ListenerId,
        subscription: usize,
        interval: Duration,
    ) -> Option<Connection> {
        let mut shared = lock(&self.shared);
        let entry = shared.entry(id);
        entry.is_active.then(|| entry.connection(subscription, interval, now()))
    }

    pub(super) fn app_state(&self, id: &ListenerId) -> AppState {
        use ListenerState::{Quiet, Stopping};
        let mut shared = lock(&self.shared);
        let (goal, is_stopping) = (shared.goal.and(shared.entry(id).goal), shared.goal.is_stop());
        let mut siblings =
            shared.entries.iter().filter(|it| it.id != *id && it.id.group() == id.group());
        let is_working =
            |entry: &Entry| entry.is_active && !matches!(entry.state, Quiet | Stopping);
        AppState { goal, is_stopping, group_is_working: is_stopping && siblings.any(is_working) }
    }

    pub(super) fn register(&self, id: ListenerId, wakeups: Arc<Wakeups>, health: SharedHealth) {
        lock(&self.shared).entries.push(Entry::new(id, wakeups, health));
    }

    /// Claims the right to start a listener's thread, which a stop then waits for.
    pub(super) fn activate(&self, id: &ListenerId) -> bool {
        let mut shared = lock(&self.shared);
        let may_start = shared.goal == Goal::Run && !shared.entry(id).is_active;
        if may_start {
            let entry = shared.entry(id);
            (entry.is_active, entry.goal) = (true, Goal::Run);
        }
        may_start
    }

    pub(super) fn is_pending(&self, id: &ListenerId) -> bool {
        let mut shared = lock(&self.shared);
        let entry = shared.entry(id);
        entry.state == ListenerState::Pending && !entry.is_active
    }

    pub(super) fn set_holds(&self, id: &ListenerId, partition: &PartitionId, holds: bool) {
        lock(&self.shared).entry(id).set_holds(partition, holds);
    }

    pub(super) fn publish(
        &self,
        id: &ListenerId,
        partitions: Arc<[PartitionFigures]>,
        now: Instant,
    ) {
        lock(&self.shared).entry(id).published = Some((now, partitions));
    }

    pub(super) fn set_state(&self, id: &ListenerId, state: ListenerState) {
        self.change(|shared| shared.entry(id).enter(state));
    }

    fn change(&self, change: impl FnOnce(&mut Shared)) {
        let mut shared = lock(&self.shared);
        change(&mut shared);
        shared.entries.iter().for_each(|entry| entry.wakeups.wake());
        self.changed.notify_all();
    }
}

impl Shared {
    fn entry(&mut self, id: &ListenerId) -> &mut Entry {
        self.entries
            .iter_mut()
            .find(|entry| entry.id == *id)
            .expect("a listener registers when built")
    }
}
