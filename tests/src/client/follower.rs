//! A reader that sees only what transactions have committed.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::bystander_config;
use crate::{RawRecord, Topic, eventually};

/// Reads all partitions of a topic from their start, with `read_committed`.
pub struct Follower {
    consumer: BaseConsumer,
    records: Vec<RawRecord>,
}

impl Follower {
    /// It joins no group.
    pub fn new(address: &str, topic: &Topic) -> Self {
        let consumer: BaseConsumer = bystander_config(address, "follower")
            .set("isolation.level", "read_committed")
            .create()
            .expect("valid consumer settings");
        let mut partitions = TopicPartitionList::new();
        for partition in topic.partitions() {
            let start = partitions.add_partition_offset(topic.name(), partition, Offset::Beginning);
            start.expect("a valid offset");
        }
        consumer.assign(&partitions).expect("an assignment");
        Self { consumer, records: Vec::new() }
    }

    /// All that has arrived so far.
    pub fn records(&mut self) -> &[RawRecord] {
        while let Some(result) = self.consumer.poll(Duration::from_millis(1)) {
            self.records.extend(result.ok().as_ref().map(RawRecord::copy_of));
        }
        &self.records
    }

    /// Waits until at least `count` records have arrived, and gives all.
    #[track_caller]
    pub fn wait_for(&mut self, count: usize) -> &[RawRecord] {
        eventually(&format!("{count} committed records"), || match self.records().len() {
            seen if seen < count => Err(seen),
            _ => Ok(()),
        });
        &self.records
    }
}
