//! A topic, and what tests do to it.

use std::ops::Range;
use std::time::Duration;

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{REQUEST_TIMEOUT, bystander, bystander_config, client_config};
use crate::{DEADLINE, RawRecord, Writer, block_on, eventually, eventually_eq};

/// Numbered records cycle through this many keys.
const KEYS: i64 = 16;

/// A topic that exists on a broker.
pub struct Topic {
    address: String,
    name: String,
    partitions: i32,
    admin: AdminClient<DefaultClientContext>,
    writer: Writer,
}

impl Topic {
    /// Creates it, and waits until it has leaders.
    #[track_caller]
    pub fn create(address: &str, name: &str, partitions: i32) -> Self {
        Self::create_with(address, name, partitions, &[])
    }

    /// Like [`create`](Self::create), with settings that hold from its first record on.
    #[track_caller]
    pub fn create_with(
        address: &str,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Self {
        let admin: AdminClient<_> = client_config(address).create().expect("valid settings");
        // The broker's default, which is all of its cluster's nodes.
        let new = NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        // With ZooKeeper, a deleted topic keeps its name for a moment.
        eventually("a new topic", || {
            block_on(admin.create_topics([&new], &admin_options())).expect("an answer").remove(0)
        });
        Self::existing(address, name, partitions)
    }

    /// A topic that something else creates. It waits for that.
    #[track_caller]
    pub fn existing(address: &str, name: &str, partitions: i32) -> Self {
        let admin = client_config(address).create().expect("valid settings");
        let writer = Writer::new(address, name, &[("linger.ms", "1")]);
        let topic = Self { address: address.into(), name: name.into(), partitions, admin, writer };
        // The controller answers before the broker leads the partitions.
        topic.end_offsets();
        topic
    }

    /// The name on the broker.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The numbers of all partitions.
    pub fn partitions(&self) -> Range<i32> {
        0..self.partitions
    }

    /// Appends `count` numbered records: each one's payload is its offset, in decimal.
    #[track_caller]
    pub fn produce(&self, partition: i32, count: i64) {
        self.write(self.numbered(partition, count));
    }

    /// Appends `count` numbered records, with the key that `key_of` gives for each offset.
    #[track_caller]
    pub fn produce_keyed(&self, partition: i32, count: i64, key_of: fn(i64) -> Option<i64>) {
        self.write(self.numbered_with(partition, count, key_of));
    }

    /// Appends `count` numbered records to every partition.
    #[track_caller]
    pub fn produce_to_each(&self, count: i64) {
        self.write(self.partitions().flat_map(|partition| self.numbered(partition, count)));
    }

    /// Appends `count` numbered records in a transaction, and commits it.
    pub fn produce_committed(&self, partition: i32, count: i64) {
        self.produce_in_transaction(partition, count, true);
    }

    /// Appends `count` numbered records in a transaction, and aborts it.
    pub fn produce_aborted(&self, partition: i32, count: i64) {
        self.produce_in_transaction(partition, count, false);
    }

    /// Appends these records, and waits until the broker has them.
    #[track_caller]
    pub fn write(&self, records: impl IntoIterator<Item = RawRecord>) {
        records.into_iter().for_each(|record| self.writer.write(&record));
        self.writer.flush();
    }

    /// A writer of its own, with these librdkafka properties.
    pub fn writer(&self, properties: &[(&str, &str)]) -> Writer {
        Writer::new(&self.address, &self.name, properties)
    }

    /// Everything that a partition holds. It must not end with a transaction's marker.
    #[track_caller]
    pub fn read(&self, partition: i32) -> Vec<RawRecord> {
        let Range { start: mut next, end } = self.retained(partition);
        let consumer = bystander(&self.address, "reader");
        consumer.assign(&self.at(partition, next)).expect("an assignment");
        let mut records = Vec::new();
        while next < end {
            let message =
                eventually(&format!("offset {next} of {}/{partition}", self.name), || {
                    consumer.poll(Duration::from_millis(100)).ok_or(None)?.map_err(Some)
                });
            next = message.offset() + 1;
            records.push(RawRecord::copy_of(&message));
        }
        records
    }

    /// What a `read_committed` reader gets from a partition now. It stops at an open transaction,
    /// and a commit shows a moment after it was acknowledged.
    #[track_caller]
    pub fn read_committed(&self, partition: i32) -> Vec<RawRecord> {
        let records = self.read_from(partition, self.retained(partition).start, "read_committed");
        records.into_iter().map(|(_, record)| record).collect()
    }

    /// The offsets and records that a reader with this `isolation.level` gets now, from `start` on.
    #[track_caller]
    pub fn read_from(&self, partition: i32, start: i64, isolation: &str) -> Vec<(i64, RawRecord)> {
        let consumer: BaseConsumer = bystander_config(&self.address, "reader")
            .set("isolation.level", isolation)
            .set("enable.partition.eof", "true")
            .create()
            .expect("valid consumer settings");
        consumer.assign(&self.at(partition, start)).expect("an assignment");
        let next = || match consumer.poll(Duration::from_millis(100)).ok_or(None)? {
            Ok(message) => Ok(Some((message.offset(), RawRecord::copy_of(&message)))),
            Err(KafkaError::PartitionEOF(_)) => Ok(None),
            Err(error) => Err(Some(error)),
        };
        let what = format!("the end of {}/{partition}", self.name);
        std::iter::from_fn(|| eventually(&what, next)).collect()
    }

    /// Replaces the topic's own settings. Write each value as the broker gives it back.
    #[track_caller]
    pub fn configure(&self, settings: &[(&str, &str)]) {
        let change = AlterConfig::new(ResourceSpecifier::Topic(&self.name));
        let change = settings.iter().fold(change, |change, (name, value)| change.set(name, value));
        let results = block_on(self.admin.alter_configs([&change], &admin_options()));
        results.expect("an answer").remove(0).expect("changed settings");
        // The controller answers before the broker has them.
        eventually_eq("the broker to have the settings", true, || {
            settings.iter().all(|&(name, value)| self.setting(name).as_deref() == Some(value))
        });
    }

    /// The value of a setting, be it the topic's own or the broker's default.
    #[track_caller]
    pub fn setting(&self, name: &str) -> Option<String> {
        let topic = ResourceSpecifier::Topic(&self.name);
        let results = block_on(self.admin.describe_configs([&topic], &admin_options()));
        let found = results.expect("an answer").remove(0).expect("the topic's settings");
        found.get(name)?.value.clone()
    }

    /// Adds partitions, up to this many in all.
    #[track_caller]
    pub fn grow_to(&mut self, partitions: i32) {
        let more = rdkafka::admin::NewPartitions::new(&self.name, partitions as usize);
        let results = block_on(self.admin.create_partitions([&more], &admin_options()));
        results.expect("an answer").remove(0).expect("more partitions");
        // The controller answers before the broker leads them.
        eventually_eq("the broker to know the partitions", Some(partitions as usize), || {
            let metadata = self.admin.inner().fetch_metadata(Some(&self.name), REQUEST_TIMEOUT);
            Some(metadata.ok()?.topics()[0].partitions().len())
        });
        *self = Self::existing(&self.address, &self.name, partitions);
    }

    /// The offset that the partition's next record will get.
    #[track_caller]
    pub fn end_offset(&self, partition: i32) -> i64 {
        self.retained(partition).end
    }

    /// The end offset of every partition.
    pub fn end_offsets(&self) -> Vec<i64> {
        self.partitions().map(|partition| self.end_offset(partition)).collect()
    }

    /// Removes the records below `offset`, as retention would.
    #[track_caller]
    pub fn delete_records_before(&self, partition: i32, offset: i64) {
        let request = self.at(partition, offset);
        let result = block_on(self.admin.delete_records(&request, &admin_options()));
        result.expect("an answer").elements()[0].error().expect("deleted records");
    }

    /// Deletes the topic.
    #[track_caller]
    pub fn delete(self) {
        self.ask_for_deletion();
    }

    /// Deletes it, and creates one of the same name and size.
    #[track_caller]
    pub fn recreate(self) -> Self {
        self.ask_for_deletion();
        // The controller answers first. Until the broker follows, it would take the new topic's
        // records into the old one.
        eventually_eq("the broker to list the topic", Some(false), || {
            let metadata = self.admin.inner().fetch_metadata(None, REQUEST_TIMEOUT).ok()?;
            Some(metadata.topics().iter().any(|topic| topic.name() == self.name))
        });
        Self::create(&self.address, &self.name, self.partitions)
    }

    #[track_caller]
    fn ask_for_deletion(&self) {
        let results = block_on(self.admin.delete_topics(&[&self.name], &admin_options()));
        results.expect("an answer").remove(0).expect("a deleted topic");
    }

    pub(super) fn at(&self, partition: i32, offset: i64) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, Offset::Offset(offset))
            .expect("a valid offset");
        list
    }

    #[track_caller]
    fn retained(&self, partition: i32) -> Range<i64> {
        let (start, end) = eventually(&format!("the offsets of {}/{partition}", self.name), || {
            self.admin.inner().fetch_watermarks(&self.name, partition, REQUEST_TIMEOUT)
        });
        start..end
    }

    fn numbered(&self, partition: i32, count: i64) -> impl Iterator<Item = RawRecord> {
        self.numbered_with(partition, count, |offset| Some(offset % KEYS))
    }

    fn numbered_with(
        &self,
        partition: i32,
        count: i64,
        key_of: fn(i64) -> Option<i64>,
    ) -> impl Iterator<Item = RawRecord> {
        let first = self.end_offset(partition);
        (first..first + count).map(move |offset| RawRecord {
            key: key_of(offset).map(|key| format!("k{key}").into()),
            ..RawRecord::new(partition, offset.to_string())
        })
    }

    fn produce_in_transaction(&self, partition: i32, count: i64, commit: bool) {
        let end_with_marker = self.end_offset(partition) + count + 1;
        let records: Vec<_> = self.numbered(partition, count).collect();
        Writer::transaction(&self.address, &self.name, &records, commit);
        // The broker writes the marker after it has answered.
        eventually_eq("the log's end", end_with_marker, || self.end_offset(partition));
    }
}

fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(DEADLINE)).operation_timeout(Some(DEADLINE / 2))
}
