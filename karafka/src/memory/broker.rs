//! The cluster's state, and the requests and responses that are on their way.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::group::{Group, MemberId, Protocol, Subscription};
use super::network::{CommitFate, Network, Perfect, Traffic};
use super::topics::Topics;
use crate::cluster::Wake;
use crate::event::PartitionId;
use crate::machine::listener::protocol::{
    CommitFailure, CommitFailureKind, CommitResult, GroupRequest, GroupResponse,
};
use crate::machine::{Commit, Target};
use crate::sync::lock;

const WAIT_AFTER_FAILED_COMMIT: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct MemoryCluster(Arc<Mutex<Broker>>);

impl MemoryCluster {
    /// One that answers at once, and never fails.
    pub fn perfect(now: Instant) -> Self {
        Self::new(Protocol::Consumer, Box::new(Perfect), now)
    }

    pub fn new(protocol: Protocol, network: Box<dyn Network>, now: Instant) -> Self {
        Self(Arc::new(Mutex::new(Broker {
            topics: Topics::default(),
            commits: HashMap::new(),
            aborts: 0,
            followers: Vec::new(),
            network,
            protocol,
            groups: BTreeMap::new(),
            clients: BTreeMap::new(),
            under_way: BTreeMap::new(),
            sent: 0,
            now,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Broker> {
        lock(&self.0)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Changes the topics, and tells the members.
    pub fn write<T>(&self, change: impl FnOnce(&mut Broker) -> T) -> T {
        let mut broker = self.lock();
        let partitions = |broker: &Broker| broker.topics.sizes().map(|it| it.1).sum::<i32>();
        let before = partitions(&broker);
        let result = change(&mut broker);
        if partitions(&broker) != before {
            broker.change_groups(|_| ());
        }
        // Tables come first, so that they have a row before a consumer gets a later message.
        broker.followers.retain(|it| it.upgrade().inspect(|it| it.notify_one()).is_some());
        broker.clients.values().for_each(|client| (client.wake)());
        result
    }
}

pub(crate) struct Broker {
    pub topics: Topics,
    pub commits: HashMap<PartitionId, Commit>,
    /// How many of the next transactions are to be aborted.
    pub aborts: usize,
    /// Told of each write.
    pub(super) followers: Vec<Weak<Notify>>,
    pub(super) network: Box<dyn Network>,
    protocol: Protocol,
    groups: BTreeMap<Arc<str>, Group>,
    clients: BTreeMap<MemberId, Client>,
    /// By the time of arrival, and then in the order of sending.
    under_way: BTreeMap<(Instant, u64), Packet>,
    sent: u64,
    now: Instant,
}

struct Client {
    group: Arc<str>,
    wake: Wake,
    responses: VecDeque<GroupResponse>,
    /// When the last packet of a rebalance arrives, which the next must not overtake.
    in_order_after: Instant,
}

enum Packet {
    Request { group: Arc<str>, from: MemberId, epoch: u64, request: GroupRequest, fate: CommitFate },
    Response(MemberId, GroupResponse),
    SessionTimeout(Arc<str>, MemberId),
}

impl Broker {
    /// Lets all arrive that is due by `now`.
    pub fn advance(&mut self, now: Instant) {
        self.now = self.now.max(now);
        while let Some(packet) = self.under_way.first_entry().filter(|it| it.key().0 <= self.now) {
            match packet.remove() {
                Packet::Request { group, from, epoch, request, fate } => {
                    self.serve(&group, from, epoch, request, fate);
                }
                Packet::Response(to, response) => {
                    if let Some(client) = self.clients.get_mut(&to) {
                        client.responses.push_back(response);
                        (client.wake)();
                    }
                }
                Packet::SessionTimeout(group, id) => self.change_group(&group, |it| it.leave(id)),
            }
        }
    }

    #[cfg(test)]
    pub fn next_arrival(&self) -> Option<Instant> {
        self.under_way.keys().next().map(|&(at, _)| at)
    }

    /// Whether no rebalance is under way, and each member has had all its answers.
    pub fn is_stable(&self) -> bool {
        self.groups.values().all(Group::is_stable)
            && self.clients.values().all(|client| client.responses.is_empty())
    }

    /// Takes all partitions from their members, and assigns them anew.
    pub fn revoke_all(&mut self) {
        self.change_groups(|group| group.rebalance(true));
    }

    #[cfg(test)]
    pub fn rotate(&mut self) {
        self.change_groups(Group::rotate);
    }

    /// Whether the group still takes this member for the partition's owner.
    #[cfg(test)]
    pub fn is_owner(&self, id: MemberId, partition: &PartitionId) -> bool {
        self.groups.get(partition.group()).is_some_and(|group| group.has_given(id, partition))
    }

    /// The member hears of it after `unaware_for`, and goes on until then.
    #[cfg(test)]
    pub fn evict(&mut self, id: MemberId, unaware_for: Duration) {
        let Some(group) = self.clients.get(&id).map(|client| client.group.clone()) else { return };
        if let Some(news) = self.groups.get_mut(&group).and_then(|group| group.evict(id)) {
            self.post_in_order(id, unaware_for, Packet::Response(id, news));
        }
        self.change_group(&group, |_| ());
    }

    pub(super) fn join(
        &mut self,
        group: &Arc<str>,
        subscription: Subscription,
        wake: Wake,
    ) -> MemberId {
        self.sent += 1;
        let (id, responses, in_order_after) = (self.sent, VecDeque::new(), self.now);
        self.clients.insert(id, Client { group: group.clone(), wake, responses, in_order_after });
        self.change_group(group, |group| group.join(id, subscription));
        self.advance(self.now);
        id
    }

    pub(super) fn disconnect(&mut self, id: MemberId) {
        if let Some(client) = self.clients.remove(&id) {
            self.post(self.network.session_timeout(), Packet::SessionTimeout(client.group, id));
            self.advance(self.now);
        }
    }

    pub(super) fn send(&mut self, from: MemberId, request: GroupRequest, now: Instant) {
        self.now = self.now.max(now);
        let group = self.clients[&from].group.clone();
        let (epoch, traffic) = (self.groups[&group].epoch(from), traffic_of(&request));
        let (mut delay, mut fate) = (self.network.delay(traffic), CommitFate::Delivered);
        if let GroupRequest::Commit(commits) = &request {
            fate = self.network.commit_fate();
            if fate != CommitFate::Delivered {
                let failed = |it: &(PartitionId, _)| (it.0.clone(), CommitFailureKind::Other);
                let result = commit_result(commits.iter().map(failed).collect(), true);
                self.post(2 * delay, Packet::Response(from, result));
            }
            if let CommitFate::Late(by) = fate {
                delay += by;
            }
        }
        let packet = Packet::Request { group, from, epoch, request, fate };
        match traffic {
            Traffic::Rebalance => self.post_in_order(from, delay, packet),
            _ => self.post(delay, packet),
        }
        self.advance(now);
    }

    pub(super) fn receive(&mut self, id: MemberId) -> Option<GroupResponse> {
        self.clients.get_mut(&id)?.responses.pop_front()
    }

    fn serve(
        &mut self,
        group: &Arc<str>,
        from: MemberId,
        epoch: u64,
        request: GroupRequest,
        fate: CommitFate,
    ) {
        let traffic = traffic_of(&request);
        let mut responses = Vec::new();
        match request {
            GroupRequest::Assign(_) => self.change_group(group, |it| it.answered(from, &[])),
            GroupRequest::Unassign(all) => self.change_group(group, |it| it.answered(from, &all)),
            GroupRequest::Leave => {
                self.change_group(group, |group| group.leave(from));
                responses.push(GroupResponse::Left(Ok(())));
            }
            GroupRequest::Commit(_) if fate == CommitFate::RequestLost => {}
            GroupRequest::Commit(commits) => {
                let result = self.store(commits, self.groups[group].refusal(from, epoch));
                responses.extend((fate == CommitFate::Delivered).then_some(result));
            }
            GroupRequest::FetchCommitted(queries) => {
                responses.extend(queries.iter().map(|query| {
                    GroupResponse::Committed(query.id, self.commits.get(&query.partition).cloned())
                }))
            }
            GroupRequest::ListOffsets(queries) => responses.extend(queries.iter().map(|query| {
                GroupResponse::Offset(query.id, self.offset_of(&query.partition, query.detail))
            })),
            GroupRequest::CheckTopics => {
                responses
                    .push(GroupResponse::TopicsChecked { began_at: self.now, recreated: vec![] });
            }
        }
        for response in responses {
            let delay = self.network.delay(traffic);
            self.post(delay, Packet::Response(from, response));
        }
    }

    fn store(
        &mut self,
        commits: Vec<(PartitionId, Commit)>,
        mut refusal: Option<CommitFailureKind>,
    ) -> GroupResponse {
        let partitions = Vec::from_iter(commits.iter().map(|(partition, _)| partition.clone()));
        if refusal.is_none() {
            for (partition, commit) in commits {
                match commit.metadata.len() <= self.network.metadata_limit() {
                    true => _ = self.commits.insert(partition, commit),
                    false => refusal = Some(CommitFailureKind::MetadataTooLarge),
                }
            }
        }
        // As with librdkafka, one partition's error is given for all, though the others are stored.
        commit_result(partitions.into_iter().filter_map(|it| Some((it, refusal?))).collect(), false)
    }

    fn offset_of(&self, partition: &PartitionId, target: Target) -> i64 {
        let log = self.topics.log(partition.topic(), partition.partition());
        match target {
            Target::Offset(offset) => offset.min(log.end),
            Target::Time(time) => {
                let first = log.records.iter().find(|record| record.parts().timestamp >= time);
                first.map_or(log.end, |record| record.offset)
            }
            Target::End => log.end,
        }
    }

    fn change_groups(&mut self, change: impl Fn(&mut Group)) {
        for group in Vec::from_iter(self.groups.keys().cloned()) {
            self.change_group(&group, &change);
        }
        self.advance(self.now);
    }

    fn change_group(&mut self, id: &Arc<str>, change: impl FnOnce(&mut Group)) {
        let group =
            self.groups.entry(id.clone()).or_insert_with(|| Group::new(id.clone(), self.protocol));
        change(group);
        for (member, request) in group.reconcile(&self.topics) {
            let delay = self.network.delay(Traffic::Rebalance);
            self.post_in_order(member, delay, Packet::Response(member, request));
        }
    }

    fn post(&mut self, delay: Duration, packet: Packet) {
        self.sent += 1;
        self.under_way.insert((self.now + delay, self.sent), packet);
    }

    fn post_in_order(&mut self, member: MemberId, mut delay: Duration, packet: Packet) {
        if let Some(client) = self.clients.get_mut(&member) {
            client.in_order_after = client.in_order_after.max(self.now + delay);
            delay = client.in_order_after - self.now;
        }
        self.post(delay, packet);
    }
}

fn traffic_of(request: &GroupRequest) -> Traffic {
    use GroupRequest::*;
    match request {
        Assign(_) | Unassign(_) | Leave => Traffic::Rebalance,
        Commit(_) => Traffic::Commit,
        FetchCommitted(_) | ListOffsets(_) | CheckTopics => Traffic::Query,
    }
}

fn commit_result(
    failures: Vec<(PartitionId, CommitFailureKind)>,
    may_arrive_late: bool,
) -> GroupResponse {
    let retry_after = if failures.is_empty() { Duration::ZERO } else { WAIT_AFTER_FAILED_COMMIT };
    let failure = |kind| CommitFailure { kind, cause: format!("{kind:?}") };
    let failures =
        failures.into_iter().map(|(partition, kind)| (partition, failure(kind))).collect();
    GroupResponse::CommitEnded(CommitResult { failures, retry_after, may_arrive_late })
}
