//! A consumer group's coordinator: who holds which partition, and in which order members hear of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::topics::Topics;
use crate::event::PartitionId;
use crate::machine::listener::protocol::{CommitFailureKind, GroupResponse};

pub(crate) type MemberId = u64;

/// Whether a member reads a topic.
pub(crate) type Subscription = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// Every member gives up all partitions, and then each is assigned its share.
    Eager,
    /// Members give up only what moves. Nothing is assigned until all have, and the commits of the
    /// others are refused meanwhile.
    Cooperative,
    /// KIP-848: each partition is assigned as soon as it is free.
    Consumer,
}

struct Member {
    subscription: Subscription,
    /// From the time that it is told of a partition until it has given that up.
    owned: BTreeSet<PartitionId>,
    /// The group's requests that it has not answered.
    unanswered: usize,
    is_revoking: bool,
    must_give_up_all: bool,
    /// A rebalance ends for it with an assignment, even an empty one.
    awaits_assignment: bool,
    /// It joins again once it has answered.
    is_evicted: bool,
    /// Commits that were sent in an earlier one are refused.
    epoch: u64,
}

pub(super) struct Group {
    id: Arc<str>,
    protocol: Protocol,
    members: BTreeMap<MemberId, Member>,
    /// Which member gets partition 0.
    rotation: usize,
}

impl Group {
    pub fn new(id: Arc<str>, protocol: Protocol) -> Self {
        Self { id, protocol, members: BTreeMap::new(), rotation: 0 }
    }

    pub fn join(&mut self, id: MemberId, subscription: Subscription) {
        let member = Member {
            subscription,
            owned: BTreeSet::new(),
            unanswered: 0,
            is_revoking: false,
            must_give_up_all: false,
            awaits_assignment: true,
            is_evicted: false,
            epoch: 0,
        };
        self.members.insert(id, member);
        self.rebalance(false);
    }

    pub fn leave(&mut self, id: MemberId) {
        if self.members.remove(&id).is_some() {
            self.rebalance(false);
        }
    }

    /// Deals the partitions anew. With `revokes_all`, all are taken away first, whatever the protocol.
    pub fn rebalance(&mut self, revokes_all: bool) {
        for member in self.members.values_mut() {
            member.must_give_up_all |= revokes_all || self.protocol == Protocol::Eager;
            member.awaits_assignment = true;
        }
    }

    /// Moves each partition to the next member.
    #[cfg(test)]
    pub fn rotate(&mut self) {
        self.rotation += 1;
        self.rebalance(false);
    }

    /// Gives up on a member that still runs. Gives what it is told once it is heard from again.
    #[cfg(test)]
    pub fn evict(&mut self, id: MemberId) -> Option<GroupResponse> {
        let member = self.members.get_mut(&id).filter(|it| !it.owned.is_empty())?;
        let partitions = std::mem::take(&mut member.owned).into_iter().collect();
        (member.is_evicted, member.is_revoking) = (true, false);
        member.unanswered += 1;
        member.epoch += 1;
        self.rebalance(false);
        Some(GroupResponse::Revoked { partitions, are_lost: true })
    }

    /// A member has answered a request, and has given up these partitions with that.
    pub fn answered(&mut self, id: MemberId, given_up: &[PartitionId]) {
        let Some(member) = self.members.get_mut(&id) else { return };
        given_up.iter().for_each(|partition| _ = member.owned.remove(partition));
        (member.unanswered, member.is_revoking) = (member.unanswered - 1, false);
        if member.unanswered == 0 && std::mem::take(&mut member.is_evicted) {
            self.rebalance(false);
        }
    }

    pub fn epoch(&self, id: MemberId) -> u64 {
        self.members.get(&id).map_or(0, |member| member.epoch)
    }

    /// Why a commit that was sent in this epoch is refused, if it is.
    pub fn refusal(&self, id: MemberId, epoch: u64) -> Option<CommitFailureKind> {
        let Some(member) = self.members.get(&id).filter(|member| !member.is_evicted) else {
            return Some(CommitFailureKind::UnknownMember);
        };
        let waits_for_others = self.protocol == Protocol::Cooperative
            && !member.is_revoking
            && self.members.values().any(|other| other.is_revoking);
        (epoch != member.epoch || waits_for_others).then_some(CommitFailureKind::Rebalancing)
    }

    #[cfg(test)]
    pub fn has_given(&self, id: MemberId, partition: &PartitionId) -> bool {
        self.members.get(&id).is_some_and(|it| !it.is_evicted && it.owned.contains(partition))
    }

    pub fn is_stable(&self) -> bool {
        self.members.values().all(|member| member.unanswered == 0 && !member.awaits_assignment)
    }

    /// Gives the requests that bring the members closer to their shares.
    pub fn reconcile(&mut self, topics: &Topics) -> Vec<(MemberId, GroupResponse)> {
        let (mut shares, mut requests) = (self.shares(topics), Vec::new());
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.unanswered == 0) {
            let (share, gives_all) = (&shares[id], std::mem::take(&mut member.must_give_up_all));
            let moving = member.owned.iter().filter(|it| gives_all || !share.contains(it));
            let partitions = Vec::from_iter(moving.cloned());
            if !partitions.is_empty() {
                (member.unanswered, member.is_revoking, member.awaits_assignment) = (1, true, true);
                requests.push((*id, GroupResponse::Revoked { partitions, are_lost: false }));
            }
        }
        let is_awaited = |it: &Member| it.is_revoking || it.must_give_up_all && !it.is_evicted;
        if self.protocol != Protocol::Consumer && self.members.values().any(is_awaited) {
            return requests;
        }
        let owned = BTreeSet::from_iter(self.members.values().flat_map(|it| it.owned.clone()));
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.unanswered == 0) {
            let mut free = shares.remove(id).unwrap_or_default();
            free.retain(|partition| !owned.contains(partition));
            if std::mem::take(&mut member.awaits_assignment) || !free.is_empty() {
                member.owned.extend(free.iter().cloned());
                (member.unanswered, member.epoch) = (1, member.epoch + 1);
                requests.push((*id, GroupResponse::Assigned(free.into_iter().collect())));
            }
        }
        requests
    }

    fn shares(&self, topics: &Topics) -> BTreeMap<MemberId, BTreeSet<PartitionId>> {
        let mut shares = BTreeMap::from_iter(self.members.keys().map(|&id| (id, BTreeSet::new())));
        for (topic, partitions) in topics.sizes() {
            let reads = |member: &Member| !member.is_evicted && (member.subscription)(topic);
            let readers = Vec::from_iter(self.members.iter().filter(|(_, it)| reads(it)));
            for (number, (id, _)) in (0..partitions).zip(readers.iter().cycle().skip(self.rotation))
            {
                let partition = PartitionId::new(self.id.clone(), topic.into(), number);
                shares.entry(**id).or_default().insert(partition);
            }
        }
        shares
    }
}
