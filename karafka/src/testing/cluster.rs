//! What a test does to a cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use karafka_rules::SchedulerTopics;

use super::Typed;
use crate::config::ClusterPlan;
use crate::contract::Contract;
use crate::event::PartitionId;
use crate::machine::timetable::DueIndex;
use crate::machine::{Commit, envelope};
use crate::memory::{MemoryCluster, MemorySink, Scheduled, Topics, Written};
use crate::producer::{Contracts, Delivery, Producer};
use crate::record::Record;
use crate::schedule::Envelope;
use crate::scheduler::store::{self, Stored};
use crate::schema::Registry;
use crate::time::{from_millis, to_millis};
use crate::worker::parking;

/// Topics and committed offsets, in memory.
///
/// A topic comes to be when it is first used, with the partitions of its `#[declare]`, or else one.
/// It shows what a `read_committed` reader sees, and transactions take up no offsets.
pub struct TestCluster {
    pub(super) memory: MemoryCluster,
    producer: Producer,
}

impl TestCluster {
    pub(super) fn new(plan: &ClusterPlan) -> Self {
        let memory = MemoryCluster::perfect(crate::time::now());
        let registry = Arc::new(Registry::in_memory(plan.registry.writing));
        let mut contracts = Contracts::new(plan.topic_names.clone(), Some(registry));
        contracts.unlisted = Some(Default::default());
        let producer = Producer::through(Arc::new(MemorySink(memory.clone())));
        Self { producer: producer.knowing(&Arc::new(contracts)), memory }
    }

    /// Writes a record. The app gets it once the test awaits something.
    ///
    /// Here alone a contract needs no `schema`, so that a test can write what the app only reads.
    #[track_caller]
    pub fn send(&self, record: impl Into<Record>) -> Delivery {
        match self.producer.send_now(record.into()) {
            Ok(delivery) => delivery,
            Err(error) => panic!("{error}"),
        }
    }

    /// For schedules and transactions, and for code under test that takes a producer.
    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    /// Gives a topic at least this many partitions.
    pub fn create_topic(&self, topic: impl AsRef<str>, partitions: i32) {
        let topic = topic.as_ref();
        let store = SchedulerTopics::of(topic).store;
        self.memory.write(|broker| {
            broker.topics.provide(topic, partitions);
            if broker.topics.has(&store) {
                broker.topics.provide(&store, partitions);
            }
        });
    }

    /// All of a topic, by partition and offset.
    pub fn records(&self, topic: impl AsRef<str>) -> Vec<Written> {
        self.memory.lock().topics.records(topic.as_ref()).cloned().collect()
    }

    /// All of a contract's topic, by partition and offset.
    pub fn records_of<C: Contract>(&self) -> Vec<Typed<C>> {
        let records = self.records(self.producer.contracts().topic(C::spec()));
        records.iter().map(|record| self.typed(record)).collect()
    }

    /// Reads any record by the contract `C`: a dead letter, for instance, or a scheduled one.
    pub fn typed<C: Contract>(&self, record: &Written) -> Typed<C> {
        Typed::new(record.clone(), self.producer.contracts().registry.clone())
    }

    /// The pending schedules of a schedules topic, the earliest first. If the app has its scheduler,
    /// they are those that it has read. Otherwise none is ever dispatched.
    pub fn scheduled(&self, schedules_topic: impl AsRef<str>) -> Vec<Scheduled> {
        let pending = pending(&self.memory.lock().topics, schedules_topic.as_ref());
        let scheduled = pending.schedules().filter_map(|schedule| {
            let envelope = Envelope::open(&schedule.envelope).ok()?;
            let record = envelope.record();
            let timestamp = record.timestamp.and_then(to_millis).unwrap_or(envelope.due);
            Some(Scheduled {
                id: String::from_utf8_lossy(&schedule.id).into_owned(),
                at: from_millis(envelope.due).unwrap_or(UNIX_EPOCH),
                record: Written::new(&record, record.partition.unwrap_or(-1), -1, timestamp),
            })
        });
        scheduled.collect()
    }

    /// The next offset that the group will read, if it has committed one.
    pub fn committed(
        &self,
        group: impl AsRef<str>,
        topic: impl AsRef<str>,
        partition: i32,
    ) -> Option<i64> {
        self.commit(group.as_ref(), topic.as_ref(), partition).map(|commit| commit.offset)
    }

    /// The text of the checkpoint that is committed, if there is one.
    pub fn offset_metadata(
        &self,
        group: impl AsRef<str>,
        topic: impl AsRef<str>,
        partition: i32,
    ) -> Option<String> {
        let Commit { offset, metadata } = self.commit(group.as_ref(), topic.as_ref(), partition)?;
        let value = envelope::open(offset, &metadata).value;
        (!value.is_empty()).then(|| String::from_utf8_lossy(value).into_owned())
    }

    /// Aborts one more of the next transactions at its commit, as a broker may in a rebalance.
    pub fn abort_next_transaction(&self) {
        self.memory.write(|broker| broker.aborts += 1);
    }

    fn commit(&self, group: &str, topic: &str, partition: i32) -> Option<Commit> {
        let id = PartitionId::new(group.into(), topic.into(), partition);
        self.memory.lock().commits.get(&id).cloned()
    }
}

impl fmt::Debug for TestCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestCluster").field("topics", &self.memory.lock().topics).finish()
    }
}

/// From the store, or from the inbox where there is no scheduler.
pub(super) fn pending(topics: &Topics, schedules_topic: &str) -> DueIndex {
    let store = SchedulerTopics::of(schedules_topic).store;
    let mut due_index = DueIndex::new(i64::MAX, usize::MAX);
    for record in topics.records(if topics.has(&store) { &store } else { schedules_topic }) {
        if let Stored::Change(id, change) = store::read(record.parts()) {
            due_index.apply(id, change);
        }
    }
    due_index
}

pub(super) fn parked(topics: &Topics, group: &str, topic: &str) -> Vec<Written> {
    let store = parking::record::store_topic(group, topic);
    let latest = topics.records(&store).map(|it| ((it.partition, it.parts().key), it));
    let messages = BTreeMap::from_iter(latest).into_values().filter_map(|stored| {
        let offset = parking::record::read(stored.parts(), group, topic)?.id.offset;
        topics.log(topic, stored.partition).from(offset).first().cloned()
    });
    let mut messages = Vec::from_iter(messages);
    messages.sort_by_key(|message| (message.partition, message.offset));
    messages
}
