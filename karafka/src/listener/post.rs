//! A listener, as other threads see it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use super::order::Order;
use super::vitals::Vitals;
use crate::event::{ListenerId, ListenerState, PartitionId};
use crate::machine::Connection;

pub(super) struct Post {
    pub id: ListenerId,
    pub inbox: Arc<Inbox>,
    pub state: ListenerState,
    /// A thread has been started for it, and has not ended.
    pub is_active: bool,
    /// What it alone has been told, beside the app's order.
    pub order: Order,
    partitions: BTreeSet<PartitionId>,
    /// When its state or its partitions last changed.
    changed_at: Instant,
    /// When its client's statistics last came, and how long it had been steady by them.
    pub statistics: Option<(Instant, Duration)>,
    pub vitals: Vitals,
}

impl Post {
    pub fn new(id: ListenerId, inbox: Arc<Inbox>) -> Self {
        let (is_active, order, partitions, statistics) = Default::default();
        let (state, changed_at) = (ListenerState::Pending, Instant::now());
        // An app is not healthy before it has connected, but stays so while it adds connections.
        let outage = (id.connection() == 0).then(|| "no broker has answered yet".to_owned());
        let vitals = Vitals { outage, ..Vitals::default() };
        Self { id, inbox, state, is_active, order, partitions, changed_at, statistics, vitals }
    }

    pub fn enter(&mut self, state: ListenerState) {
        (self.state, self.changed_at, self.statistics) = (state, Instant::now(), None);
        self.is_active &= state != ListenerState::Stopped;
        if state == ListenerState::Stopped {
            self.vitals = Vitals { rebalances: self.vitals.rebalances, ..Vitals::default() };
        }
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
        let is_running = self.state == ListenerState::Running && self.order == Order::Run;
        let is_recent = |(at, _): &(Instant, _)| now.saturating_duration_since(*at) <= 3 * interval;
        let reported = self.statistics.filter(is_recent).filter(|_| is_running);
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
        let (mut post, second) = (Post::new(id, Arc::default()), Duration::from_secs(1));
        post.enter(ListenerState::Running);
        let now = Instant::now() + 100 * second;
        assert_eq!(post.connection(0, second, now).steady_for, Duration::ZERO);
        post.statistics = Some((now, 60 * second));
        assert_eq!(post.connection(0, second, now + second).steady_for, 60 * second);
        assert_eq!(post.connection(0, second, now + 4 * second).steady_for, Duration::ZERO);
    }
}
