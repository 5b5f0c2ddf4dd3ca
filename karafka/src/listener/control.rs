//! What an app tells its listeners, and what they tell it.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use crate::event::{ListenerId, ListenerState, PartitionId};
use crate::outcome::StopError;
use crate::plan::Limits;
use crate::sync::lock;
use crate::time::after;

/// What a forced stop still spends on committing the marks so far and leaving the group.
const FORCED_STOP: Duration = Duration::from_secs(1);

/// The two deadlines of a drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Deadlines {
    /// For the calls.
    pub cancel: Instant,
    /// For the commit of what they finished.
    pub commit: Instant,
}

impl Deadlines {
    pub fn within(total: Duration, now: Instant) -> Self {
        let for_commit = (total / 5).min(Duration::from_secs(2));
        Self { cancel: after(now, total - for_commit), commit: after(now, total) }
    }

    fn earliest(self, other: Self) -> Self {
        Self { cancel: self.cancel.min(other.cancel), commit: self.commit.min(other.commit) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Run,
    Quiet(Deadlines),
    Stop {
        drain: Deadlines,
        leave_by: Instant,
    },
}

/// A listener, as other threads see it.
struct Post {
    id: ListenerId,
    inbox: Arc<Inbox>,
    state: ListenerState,
    partitions: BTreeSet<PartitionId>,
}

/// A listener's state at one moment.
#[derive(Clone, Debug)]
pub struct ListenerStatus {
    id: ListenerId,
    state: ListenerState,
    partitions: Vec<PartitionId>,
}

impl ListenerStatus {
    /// Which listener this is.
    pub fn id(&self) -> &ListenerId {
        &self.id
    }

    /// Where it is in its life.
    pub fn state(&self) -> ListenerState {
        self.state
    }

    /// The partitions that it holds, in order.
    pub fn partitions(&self) -> &[PartitionId] {
        &self.partitions
    }
}

pub(crate) struct Control {
    pub(super) limits: Limits,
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
        let deadlines = Deadlines::within(self.limits.drain_timeout, Instant::now());
        self.change(|shared| {
            if shared.order == Order::Run {
                shared.order = Order::Quiet(deadlines);
            }
        });
    }

    pub fn stop(&self) {
        self.stop_within(self.limits.drain_timeout, self.limits.shutdown_timeout);
    }

    pub fn force(&self, reason: &str) {
        self.note_unclean(reason.to_owned());
        self.stop_within(Duration::ZERO, FORCED_STOP);
    }

    pub(super) fn fail(&self, reason: String) {
        lock(&self.shared).problem = Some(StopError::Failed { reason });
        self.stop();
    }

    /// The first reason is kept, as later ones tend to follow from it.
    pub fn note_unclean(&self, reason: String) {
        lock(&self.shared).problem.get_or_insert(StopError::Forced { reason });
    }

    /// A second stop can only bring the deadlines forward.
    fn stop_within(&self, for_calls: Duration, total: Duration) {
        let now = Instant::now();
        // One margin is for leaving the group, and one for reporting the result.
        let margin = (total / 10).min(Duration::from_millis(250));
        let mut drain = Deadlines::within(total - 2 * margin, now);
        drain.cancel = drain.cancel.min(after(now, for_calls));
        let (mut leave_by, deadline) = (after(now, total - margin), after(now, total));
        self.change(|shared| {
            if let Order::Stop { drain: earlier, leave_by: earlier_leave } = shared.order {
                (drain, leave_by) = (drain.earliest(earlier), leave_by.min(earlier_leave));
            }
            shared.order = Order::Stop { drain, leave_by };
            shared.deadline = Some(shared.deadline.map_or(deadline, |d| d.min(deadline)));
        });
    }

    /// Blocks until a stop has ended every listener or reached its deadline, and gives that
    /// deadline.
    pub fn wait_for_listeners(&self) -> Instant {
        let mut shared = lock(&self.shared);
        loop {
            let running = shared.posts.iter().find(|post| post.state != ListenerState::Stopped);
            let left = shared.deadline.map(|d| d.saturating_duration_since(Instant::now()));
            match (shared.deadline, running) {
                (Some(deadline), None) => return deadline,
                (Some(deadline), Some(post)) if left == Some(Duration::ZERO) => {
                    let reason = format!("the listener {} did not stop in time", post.id);
                    shared.problem.get_or_insert(StopError::Forced { reason });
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
        let status = |post: &Post| ListenerStatus {
            id: post.id.clone(),
            state: post.state,
            partitions: post.partitions.iter().cloned().collect(),
        };
        lock(&self.shared).posts.iter().map(status).collect()
    }

    pub(super) fn order(&self) -> Order {
        lock(&self.shared).order
    }

    pub(super) fn register(&self, id: ListenerId, inbox: Arc<Inbox>) {
        let (state, partitions) = (ListenerState::Pending, BTreeSet::new());
        lock(&self.shared).posts.push(Post { id, inbox, state, partitions });
    }

    pub(super) fn state(&self, id: &ListenerId) -> ListenerState {
        lock(&self.shared).post(id).state
    }

    pub(super) fn set_state(&self, id: &ListenerId, state: ListenerState) {
        self.change(|shared| shared.post(id).state = state);
    }

    pub(super) fn set_holds(&self, id: &ListenerId, partition: &PartitionId, holds: bool) {
        let mut shared = lock(&self.shared);
        let partitions = &mut shared.post(id).partitions;
        if holds {
            partitions.insert(partition.clone());
        } else {
            partitions.remove(partition);
        }
    }

    /// Whether no listener of this consumer group would take over another's work.
    pub(super) fn group_is_quiet(&self, group: &str) -> bool {
        use ListenerState::{Quiet, Stopped, Stopping};
        let shared = lock(&self.shared);
        let mut posts = shared.posts.iter().filter(|post| post.id.group() == group);
        posts.all(|post| matches!(post.state, Quiet | Stopping | Stopped))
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
