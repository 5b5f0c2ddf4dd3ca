//! A fetcher's partitions, and whom to tell when one of them changes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::buffer::Limits;
use super::partition::{Need, Partition};
use super::replicas::NodeId;
use super::session::Item;
use crate::event::PartitionId;
use crate::machine::listener::protocol::{AssignmentId, FetchFailure};

/// Wakes the tasks of a broker's two connections.
#[derive(Default)]
pub(super) struct Signals {
    pub backlog: Notify,
    pub tail: Notify,
}

#[derive(Default)]
struct Broker {
    signals: Arc<Signals>,
    /// The ids and versions of the partitions in its long poll, in order, while that is in flight.
    polled: Option<Vec<(AssignmentId, u64)>>,
}

impl Broker {
    fn has_missed(&self, id: AssignmentId, version: u64) -> bool {
        self.polled.as_ref().is_some_and(|polled| polled.binary_search(&(id, version)).is_err())
    }
}

#[derive(Default)]
pub(super) struct Partitions {
    all: BTreeMap<AssignmentId, Partition>,
    ids: HashMap<PartitionId, AssignmentId>,
    brokers: HashMap<NodeId, Broker>,
    /// Those with news that the listener has not heard of, or has not finished reading.
    announced: BTreeSet<AssignmentId>,
    readable: Vec<AssignmentId>,
    /// The listener is to be woken.
    has_news: bool,
}

impl Partitions {
    pub fn add(&mut self, id: AssignmentId, partition: Partition) {
        self.ids.insert(partition.id().clone(), id);
        self.all.insert(id, partition);
    }

    pub fn remove(&mut self, id: AssignmentId) {
        self.announced.remove(&id);
        self.all.remove(&id).into_iter().for_each(|partition| _ = self.ids.remove(partition.id()));
    }

    pub fn get(&self, id: AssignmentId) -> Option<&Partition> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: AssignmentId) -> Option<&mut Partition> {
        self.all.get_mut(&id)
    }

    pub fn id_of(&self, partition: &PartitionId) -> Option<AssignmentId> {
        self.ids.get(partition).copied()
    }

    /// The partition of a request, unless it has changed so that the answer no longer applies.
    pub fn asked_in(&mut self, item: &Item) -> Option<&mut Partition> {
        self.all.get_mut(&item.id).filter(|partition| partition.version() == item.version)
    }

    pub fn iter(&self) -> impl Iterator<Item = (AssignmentId, &Partition)> {
        self.all.iter().map(|(&id, partition)| (id, partition))
    }

    pub fn ids(&self) -> Vec<AssignmentId> {
        self.all.keys().copied().collect()
    }

    pub fn add_broker(&mut self, node: NodeId) -> Arc<Signals> {
        self.brokers.entry(node).or_default().signals.clone()
    }

    pub fn remove_broker(&mut self, node: NodeId) {
        self.brokers.remove(&node);
    }

    pub fn has_broker(&self, node: NodeId) -> bool {
        self.brokers.contains_key(&node)
    }

    /// Says what the broker's long poll in flight asks for, if there is one.
    pub fn set_polled(&mut self, node: NodeId, items: Option<&[Item]>) {
        if let Some(broker) = self.brokers.get_mut(&node) {
            broker.polled = items.map(|all| all.iter().map(|it| (it.id, it.version)).collect());
        }
    }

    /// Whether the broker has a long poll in flight that lacks this partition as it is now.
    pub fn has_missed_poll(&self, node: NodeId, id: AssignmentId, version: u64) -> bool {
        self.brokers.get(&node).is_some_and(|broker| broker.has_missed(id, version))
    }

    /// Wakes the task that can serve the partition's need, if it has one.
    pub fn schedule(&self, id: AssignmentId, limits: Limits) {
        let Some(partition) = self.all.get(&id) else { return };
        let broker = partition.replicas().to_fetch_from().and_then(|node| self.brokers.get(&node));
        match broker.zip(partition.need(limits)) {
            Some((Broker { signals, polled: None }, Need::Tail(_))) => signals.tail.notify_one(),
            Some((broker, Need::Tail(_))) if !broker.has_missed(id, partition.version()) => {}
            Some((Broker { signals, .. }, _)) => signals.backlog.notify_one(),
            None => {}
        }
    }

    pub fn fail(&mut self, id: AssignmentId, failure: FetchFailure, backoff: Duration) {
        if self.all.get_mut(&id).is_some_and(|it| it.fail(failure, Instant::now(), backoff)) {
            self.announce(id);
        }
    }

    /// Tells the listener that the partition has something to read, unless it knows.
    pub fn announce(&mut self, id: AssignmentId) {
        if self.announced.insert(id) {
            self.readable.push(id);
            self.has_news = true;
        }
    }

    /// The listener has read all of the partition, or has started it anew.
    pub fn end_announcement(&mut self, id: AssignmentId) {
        self.announced.remove(&id);
    }

    pub fn take_readable(&mut self) -> Vec<AssignmentId> {
        std::mem::take(&mut self.readable)
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }
}
