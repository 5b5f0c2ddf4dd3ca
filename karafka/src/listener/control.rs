//! What an app tells its listeners, and what they tell it.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use super::order::{Deadlines, Order};
use super::post::{ListenerStatus, Post};
use super::vitals::Vitals;
use crate::config::Limits;
use crate::event::{ListenerId, ListenerState};
use crate::machine::Connection;
use crate::outcome::StopError;
use crate::sync::lock;
use crate::time::after;

/// What a forced stop still spends on committing the marks so far and leaving the group.
const FORCED_STOP: Duration = Duration::from_secs(1);

pub(crate) struct Control {
    pub limits: Limits,
    shared: Mutex<Shared>,
    changed: Condvar,
}

#[derive(Default)]
struct Shared {
    order: Order,
    /// When the stop must be over.
    deadline: Option<Instant>,
    problem: Option<StopError>,
    posts: Vec<Post>,
}

impl Control {
    pub fn new(limits: Limits) -> Self {
        Self { limits, shared: Mutex::default(), changed: Condvar::new() }
    }

    pub fn quiet(&self) {
        let quiet = Order::Quiet(Deadlines::within(self.limits.drain_timeout, Instant::now()));
        self.change(|shared| shared.order = shared.order.and(quiet));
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
        let now = Instant::now();
        let (stop, deadline) = (Order::stop(for_calls, total, now), after(now, total));
        self.change(|shared| {
            shared.order = shared.order.and(stop);
            shared.deadline = Some(shared.deadline.map_or(deadline, |d| d.min(deadline)));
        });
    }

    /// Stops one listener, while the app goes on.
    pub fn retire(&self, id: &ListenerId) {
        let stop = self.orderly_stop();
        self.change(|shared| shared.post(id).order = stop);
    }

    pub(super) fn orderly_stop(&self) -> Order {
        Order::stop(self.limits.drain_timeout, self.limits.shutdown_timeout, Instant::now())
    }

    pub fn is_running(&self) -> bool {
        lock(&self.shared).order == Order::Run
    }

    pub(super) fn is_stopping(&self) -> bool {
        lock(&self.shared).order.is_stop()
    }

    /// Sleeps for `time`, unless the app is told to go quiet or to stop. Returns whether it runs.
    pub fn keeps_running_for(&self, time: Duration) -> bool {
        let is_running = |shared: &mut Shared| shared.order == Order::Run;
        let woken = self.changed.wait_timeout_while(lock(&self.shared), time, is_running);
        is_running(&mut woken.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// Blocks until a stop has ended every listener or reached its deadline, and gives that
    /// deadline.
    pub fn wait_for_listeners(&self) -> Instant {
        let mut shared = lock(&self.shared);
        loop {
            let running = shared.posts.iter().find(|post| post.is_active);
            let left = shared.deadline.map(|d| d.saturating_duration_since(Instant::now()));
            match (shared.deadline, running) {
                (Some(deadline), None) => return deadline,
                (Some(deadline), Some(post)) if left == Some(Duration::ZERO) => {
                    let cause = format!("the listener {} did not stop in time", post.id);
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
        lock(&self.shared).posts.iter().map(Post::status).collect()
    }

    pub fn vitals(&self) -> Vec<(ListenerStatus, Vitals)> {
        lock(&self.shared).posts.iter().map(|post| (post.status(), post.vitals.clone())).collect()
    }

    /// A listener as a scaler sees it, unless it is pending or has stopped.
    pub fn connection(
        &self,
        id: &ListenerId,
        subscription: usize,
        interval: Duration,
    ) -> Option<Connection> {
        self.with_post(id, |post| {
            post.is_active.then(|| post.connection(subscription, interval, Instant::now()))
        })
    }

    pub(super) fn order(&self, id: &ListenerId) -> Order {
        let mut shared = lock(&self.shared);
        shared.order.and(shared.post(id).order)
    }

    pub(super) fn register(&self, id: ListenerId, inbox: Arc<Inbox>) {
        lock(&self.shared).posts.push(Post::new(id, inbox));
    }

    /// Claims the right to start a listener's thread, which a stop then waits for.
    pub(super) fn activate(&self, id: &ListenerId) -> bool {
        let mut shared = lock(&self.shared);
        let may_start = shared.order == Order::Run && !shared.post(id).is_active;
        if may_start {
            let post = shared.post(id);
            (post.is_active, post.order) = (true, Order::Run);
        }
        may_start
    }

    pub(super) fn with_post<R>(&self, id: &ListenerId, access: impl FnOnce(&mut Post) -> R) -> R {
        access(lock(&self.shared).post(id))
    }

    pub(super) fn set_state(&self, id: &ListenerId, state: ListenerState) {
        self.change(|shared| shared.post(id).enter(state));
    }

    /// Whether, in a stop of the app, a listener of this consumer group could still take over
    /// another's work.
    pub(super) fn group_is_still_working(&self, group: &str) -> bool {
        use ListenerState::{Quiet, Stopping};
        let shared = lock(&self.shared);
        let mut posts =
            shared.posts.iter().filter(|post| post.is_active && post.id.group() == group);
        shared.order.is_stop() && posts.any(|post| !matches!(post.state, Quiet | Stopping))
    }

    fn change(&self, change: impl FnOnce(&mut Shared)) {
        let mut shared = lock(&self.shared);
        change(&mut shared);
        shared.posts.iter().for_each(|post| post.inbox.wake());
        self.changed.notify_all();
    }
}

impl Shared {
    fn post(&mut self, id: &ListenerId) -> &mut Post {
        self.posts.iter_mut().find(|post| post.id == *id).expect("a listener registers when built")
    }
}
