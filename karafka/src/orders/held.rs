//! The partitions that a process holds for one group, and which of them may hand out messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};

use karafka_rules::RouteKind;
use tokio::sync::Notify;

use super::pauses::Pauses;
use crate::machine::{Order, Partition as _};
use crate::sync::lock;
use crate::worker::Partition;

/// Its lock is taken before a partition's, and never after.
#[derive(Default)]
pub(crate) struct HeldPartitions {
    state: Mutex<State>,
    /// A new partition waits for the follower.
    pub(super) added: Notify,
}

#[derive(Default)]
struct State {
    held: BTreeMap<(String, i32), Held>,
    stops: Stops,
    /// There may be a control topic. An order that its last owner saw may not have been read here
    /// yet, so a new partition waits until the follower has caught up.
    makes_new_ones_wait: bool,
    assignments: u64,
}

struct Held {
    partition: Weak<Partition>,
    assignment: u64,
    is_new: bool,
    is_stopped: bool,
    has_run: bool,
}

/// What keeps partitions from handing out messages.
#[derive(Default)]
pub(super) struct Stops {
    pub pauses: Pauses,
    /// The partitions on which a skip or a reset has begun.
    pub begun: BTreeSet<(String, i32)>,
}

/// A partition whose orders have been read.
pub(crate) struct HeldPartition {
    pub partition: Arc<Partition>,
    /// Counts the process's assignments in this group.
    pub assignment: u64,
    /// By a `pause`.
    pub is_paused: bool,
    /// It has been free to hand out messages at some time since it was assigned.
    pub(super) has_run: bool,
}

impl Stops {
    fn cover(&self, place: &(String, i32)) -> bool {
        self.pauses.cover(&place.0, place.1) || self.begun.contains(place)
    }
}

impl HeldPartitions {
    /// Call it before the partition's first input.
    pub fn add(&self, partition: &Arc<Partition>) {
        let state = &mut *lock(&self.state);
        let place = (partition.id().topic().to_owned(), partition.id().partition());
        let is_new = state.makes_new_ones_wait && !is_scheduler(partition);
        let is_stopped = is_new || state.stops.cover(&place) && !is_scheduler(partition);
        if is_stopped {
            partition.update(|coordinator, _| {
                coordinator.start_paused();
                coordinator.set_awaits_orders(is_new);
            });
        }
        state.assignments += 1;
        let (partition, assignment) = (Arc::downgrade(partition), state.assignments);
        state.held.insert(
            place,
            Held { partition, assignment, is_new, is_stopped, has_run: !is_stopped },
        );
        if state.makes_new_ones_wait {
            self.added.notify_one();
        }
    }

    pub(super) fn make_new_ones_wait(&self, wait: bool) {
        lock(&self.state).makes_new_ones_wait = wait;
    }

    pub(super) fn assignments(&self) -> u64 {
        lock(&self.state).assignments
    }

    /// Takes what the control topic says, unless it could not be read. That reading began after the
    /// assignment with the number `seen`.
    pub(super) fn update(&self, stops: Option<Stops>, seen: u64) {
        let state = &mut *lock(&self.state);
        stops.into_iter().for_each(|stops| state.stops = stops);
        state.held.retain(|place, held| {
            let Some(partition) = held.partition.upgrade() else { return false };
            if held.is_new && (held.assignment <= seen || !state.makes_new_ones_wait) {
                held.is_new = false;
                partition.update(|coordinator, _| coordinator.set_awaits_orders(false));
            }
            let is_stopped = held.is_new || state.stops.cover(place) && !is_scheduler(&partition);
            if std::mem::replace(&mut held.is_stopped, is_stopped) != is_stopped {
                partition.apply_order(if is_stopped { Order::Pause } else { Order::Resume });
            }
            held.has_run |= !is_stopped;
            true
        });
    }

    /// Lets the pauses go whose time is over, while the topic cannot be read.
    pub(super) fn end_pauses(&self, now: i64) {
        lock(&self.state).stops.pauses.end_before(now);
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<HeldPartition> {
        let state = lock(&self.state);
        state.held.get_key_value(&(topic.to_owned(), partition)).and_then(|it| state.view(it))
    }

    pub fn all(&self) -> Vec<HeldPartition> {
        let state = lock(&self.state);
        state.held.iter().filter_map(|it| state.view(it)).collect()
    }
}

impl State {
    fn view(&self, (place, held): (&(String, i32), &Held)) -> Option<HeldPartition> {
        let partition = held.partition.upgrade().filter(|it| !held.is_new && it.is_owned())?;
        let is_paused = self.stops.pauses.cover(&place.0, place.1) && !is_scheduler(&partition);
        Some(HeldPartition {
            partition,
            assignment: held.assignment,
            is_paused,
            has_run: held.has_run,
        })
    }
}

/// A scheduler whose inbox stood still would dispatch what has been cancelled.
pub(super) fn is_scheduler(partition: &Partition) -> bool {
    partition.route.policy.options.kind == RouteKind::Scheduler
}
