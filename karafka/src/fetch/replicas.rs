//! Which broker a partition is fetched from.

use std::time::{Duration, Instant};

use super::witnesses::{Origin, Witnesses};

/// A follower is left after this long, so that the leader can choose again (KIP-392). After one has
/// failed, the leader is read for as long.
const FOLLOWER_LEASE: Duration = Duration::from_secs(300);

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
    avoids_followers_until: Option<Instant>,
    /// Those that name an older epoch than the leader's.
    witnesses: Witnesses,
}

impl Replicas {
    pub fn leader(&self) -> Leader {
        self.leader
    }

    pub fn to_fetch_from(&self) -> Option<NodeId> {
        self.follower().or(self.leader.node)
    }

    pub fn update(&mut self, leader: Leader) -> Update {
        if leader.epoch.is_some() && leader.epoch < self.leader.epoch {
            return Update::Stale;
        }
        self.witnesses = Witnesses::default();
        if leader == self.leader {
            return Update::Same;
        }
        (self.leader, self.follower, self.avoids_followers_until) = (leader, None, None);
        Update::Changed
    }

    /// `origin` has named an older epoch. Whoever led in the known one would know of it, so once all
    /// `replicas` have done the same, that epoch is forgotten as another log's. That happens to a
    /// topic without an id that was created anew, to a commit left from one, and after a restore.
    pub fn doubt_epoch(&mut self, origin: &Origin, mut replicas: impl Iterator<Item = NodeId>) {
        if self.witnesses.add(origin) && replicas.all(|node| self.witnesses.include(node)) {
            (self.leader, self.follower) = (Leader::default(), None);
        }
    }

    /// Whether it has no leader, and this replica has not yet named an older epoch.
    pub fn waits_for(&self, replica: NodeId) -> bool {
        self.leader.node.is_none() && !self.witnesses.include(replica)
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

    /// The leader knows nothing of a follower's fault, and would name the same one again.
    pub fn avoid_followers(&mut self, now: Instant) {
        (self.follower, self.avoids_followers_until) = (None, Some(now + FOLLOWER_LEASE));
    }

    pub fn avoids_followers(&self, now: Instant) -> bool {
        self.avoids_followers_until.is_some_and(|until| now < until)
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

    /// What comes of epoch 5 from each of these nodes in turn, where 6 is known.
    fn after_older_epoch(nodes: &[NodeId], all: &[NodeId]) -> Update {
        let mut replicas = Replicas::default();
        replicas.require_epoch(6);
        for &node in nodes {
            replicas.doubt_epoch(&Origin::one_of_three(node), all.iter().copied());
        }
        replicas.update(Leader::new(1, 5))
    }

    #[test]
    fn an_older_epoch_is_believed_only_from_all_replicas_and_most_brokers() {
        assert_eq!(after_older_epoch(&[1, 1, 3, 1], &[1, 2]), Update::Stale);
        assert_eq!(after_older_epoch(&[1, 1], &[1]), Update::Stale);
        assert_eq!(after_older_epoch(&[1, 2], &[1, 2]), Update::Changed);
    }

    #[test]
    fn a_follower_that_has_failed_is_tried_again_later_or_under_another_leader() {
        let (mut replicas, now) = (Replicas::default(), Instant::now());
        replicas.update(Leader::new(1, 5));
        replicas.prefer(2, now);
        replicas.avoid_followers(now);
        assert_eq!((replicas.to_fetch_from(), replicas.avoids_followers(now)), (Some(1), true));
        assert!(!replicas.avoids_followers(now + FOLLOWER_LEASE));
        replicas.update(Leader::new(3, 6));
        assert!(!replicas.avoids_followers(now));
    }
}
