//! A listener, as other threads see it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::figures::{ListenerFigures, PartitionFigures};
use super::wakeups::Wakeups;
use crate::cluster::{ConnectionHealth, SharedHealth};
use crate::event::{ListenerId, ListenerState, PartitionId};
use crate::machine::Connection;
use crate::machine::listener::Goal;
use crate::sync::lock;

/// One listener's entry in the app's control.
pub(super) struct Entry {
    pub id: ListenerId,
    pub wakeups: Arc<Wakeups>,
    pub state: ListenerState,
    /// A thread has been started for it, and has not ended.
    pub is_active: bool,
    /// This listener's own goal, which is combined with the app's.
    pub goal: Goal,
    partitions: BTreeSet<PartitionId>,
    /// When its state or its partitions last changed.
    changed_at: Instant,
    /// The last snapshot of its partitions' figures, and when that was taken.
    pub published: Option<(Instant, Arc<[PartitionFigures]>)>,
    health: SharedHealth,
}

impl Entry {
    pub fn new(id: ListenerId, wakeups: Arc<Wakeups>, health: SharedHealth) -> Self {
        let (is_active, goal, partitions, published) = Default::default();
        let (state, changed_at) = (ListenerState::Pending, Instant::now());
        // An app is not healthy before it has connected, but stays so while it adds connections.
        lock(&health).outage = (id.connection() == 0).then(|| "no broker has answered yet".into());
        Self { id, wakeups, state, is_active, goal, partitions, changed_at, published, health }
    }

    pub fn enter(&mut self, state: ListenerState) {
        let mut health = lock(&self.health);
        (self.state, self.changed_at, health.steady) = (state, Instant::now(), None);
        match state {
            // Resets the hang detection, so that time spent connecting does not count.
            ListenerState::Running => self.published = Some((self.changed_at, [].into())),
            ListenerState::Stopped => {
                (self.is_active, self.published) = (false, None);
                *health = ConnectionHealth { rebalances: health.rebalances, ..Default::default() };
            }
            _ => {}
        }
    }

    pub fn figures(&self) -> ListenerFigures {
        let (turned_at, partitions) = self.published.clone().unzip();
        let (partitions, connection) = (partitions.unwrap_or_default(), lock(&self.health).clone());
        ListenerFigures { turned_at, partitions, connection }
    }

    pub fn set_holds(&mut self, partition: &PartitionId, holds: bool) {
        self.changed_at = Instant::now();
        if holds {
            self.partitions.insert(partition.clone());
        } else {
            self.partitions.remove(partition);
        }
    }

    pub fn status(&self) -> ListenerStatus {
        let partitions = self.partitions.iter().cloned().collect();
        ListenerStatus { id: self.id.clone(), state: self.state, partitions }
    }

    /// `interval` is that of the statistics. Ones that are overdue count as not steady.
    pub fn connection(&self, subscription: usize, interval: Duration, now: Instant) -> Connection {
        let is_running = self.state == ListenerState::Running && self.goal == Goal::Run;
        let is_recent = |(at, _): &(Instant, _)| now.saturating_duration_since(*at) <= 3 * interval;
        let reported = lock(&self.health).steady.filter(is_recent).filter(|_| is_running);
        let unchanged_for = now.saturating_duration_since(self.changed_at);
        let mut neighbours = self.partitions.iter().zip(self.partitions.iter().skip(1));
        Connection {
            subscription,
            number: self.id.connection(),
            steady_for: reported.map_or(Duration::ZERO, |(_, steady)| steady.min(unchanged_for)),
            partitions: self.partitions.len(),
            could_share: neighbours.any(|(a, b)| a.topic() == b.topic()),
        }
    }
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

#[cfg(test)]
impl ListenerStatus {
    pub(crate) fn holding(partitions: Vec<PartitionId>) -> Self {
        let id = ListenerId { group: "billing".into(), subscription_group: None, connection: 0 };
        Self { id, state: ListenerState::Running, partitions }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_that_are_missing_or_late_are_not_steady() {
        let id = ListenerId { group: "billing".into(), subscription_group: None, connection: 0 };
        let (mut entry, second) =
            (Entry::new(id, Arc::default(), Arc::default()), Duration::from_secs(1));
        entry.enter(ListenerState::Running);
        let now = Instant::now() + 100 * second;
        assert_eq!(entry.connection(0, second, now).steady_for, Duration::ZERO);
        lock(&entry.health).steady = Some((now, 60 * second));
        assert_eq!(entry.connection(0, second, now + second).steady_for, 60 * second);
        assert_eq!(entry.connection(0, second, now + 4 * second).steady_for, Duration::ZERO);
    }
}
