//! Which broker a partition is fetched from.

use std::time::{Duration, Instant};

/// A follower is left after this long, so that the leader can choose again (KIP-392).
const FOLLOWER_LEASE: Duration = Duration::from_secs(300);
/// Brokers that keep naming an older epoch for this long are believed. Without topic ids, that is
/// all that shows of a topic that was created anew, and a commit can be left from such a topic.
const DOUBTED_FOR: Duration = Duration::from_secs(5);

pub(super) type NodeId = i32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Leader {
    /// `None` during an election.
    pub node: Option<NodeId>,
    /// `None` if the brokers do not tell it reliably.
    pub epoch: Option<i32>,
}

impl Leader {
    /// From a response, in which a negative number stands for none.
    pub fn new(node: i32, epoch: i32) -> Self {
        Self { node: (node >= 0).then_some(node), epoch: (epoch >= 0).then_some(epoch) }
    }
}

/// What a broker's word on the leader came to.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Update {
    Same,
    Changed,
    /// It is older than what is known.
    Stale,
}

#[derive(Debug, Default)]
pub(super) struct Replicas {
    leader: Leader,
    /// With the end of its lease.
    follower: Option<(NodeId, Instant)>,
    stale_since: Option<Instant>,
    /// The highest epoch that a broker has named under the topic's id. Epochs never fall there.
    certain_epoch: Option<i32>,
}

impl Replicas {
    pub fn leader(&self) -> Leader {
        self.leader
    }

    pub fn to_fetch_from(&self) -> Option<NodeId> {
        self.follower().or(self.leader.node)
    }

    pub fn update(&mut self, leader: Leader, has_topic_id: bool, now: Instant) -> Update {
        let is_older = leader.epoch.is_some() && leader.epoch < self.leader.epoch;
        let is_deposed = leader.epoch < self.certain_epoch;
        if is_older && (is_deposed || now - *self.stale_since.get_or_insert(now) < DOUBTED_FOR) {
            return Update::Stale;
        }
        self.certain_epoch = self.certain_epoch.max(leader.epoch.filter(|_| has_topic_id));
        self.stale_since = None;
        if leader == self.leader {
            return Update::Same;
        }
        (self.leader, self.follower) = (leader, None);
        Update::Changed
    }

    /// Forgets a leader that is older than this epoch, which has been seen elsewhere.
    pub fn require_epoch(&mut self, epoch: i32) {
        if self.leader.epoch < Some(epoch) {
            (self.leader, self.follower) = (Leader { node: None, epoch: Some(epoch) }, None);
        }
    }

    pub fn prefer(&mut self, follower: NodeId, now: Instant) {
        self.follower = Some((follower, now + FOLLOWER_LEASE));
    }

    /// Returns whether it was with a follower.
    pub fn return_to_leader(&mut self) -> bool {
        self.follower.take().is_some()
    }

    pub fn follower(&self) -> Option<NodeId> {
        self.follower.map(|(node, _)| node)
    }

    pub fn has_lease_ended(&self, now: Instant) -> bool {
        self.follower.is_some_and(|(_, until)| until <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_epoch_is_ignored_unless_the_brokers_insist() {
        let (mut replicas, now) = (Replicas::default(), Instant::now());
        assert_eq!(replicas.update(Leader::new(1, 5), false, now), Update::Changed);
        replicas.prefer(3, now);
        assert_eq!(replicas.update(Leader::new(2, 4), false, now), Update::Stale);
        assert_eq!(replicas.update(Leader::new(1, 5), false, now), Update::Same);
        assert_eq!(replicas.update(Leader::new(2, 0), false, now + DOUBTED_FOR), Update::Stale);
        assert_eq!(replicas.to_fetch_from(), Some(3));
        assert_eq!(
            replicas.update(Leader::new(2, 0), false, now + 2 * DOUBTED_FOR),
            Update::Changed
        );
        assert_eq!(replicas.to_fetch_from(), Some(2));
    }

    #[test]
    fn under_one_topic_id_a_deposed_leader_is_never_believed() {
        let (mut replicas, now) = (Replicas::default(), Instant::now());
        replicas.update(Leader::new(1, 6), true, now);
        for at in [now, now + 100 * DOUBTED_FOR] {
            assert_eq!(replicas.update(Leader::new(2, 5), true, at), Update::Stale);
        }
    }
}
