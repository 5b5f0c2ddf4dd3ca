//! What a cluster in memory holds.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;

use super::Written;
use crate::client::{Acknowledged, ClientError, Code, java_partition};
use crate::event::PartitionId;
use crate::machine::Commit;
use crate::record::Record;
use crate::sync::lock;
use crate::time::wall_millis;

#[derive(Default)]
pub(super) struct Logs {
    state: Mutex<State>,
    /// Told of each change of a topic.
    pub changed: watch::Sender<()>,
}

#[derive(Default)]
pub(super) struct State {
    /// Each partition's records, whose index is their offset.
    pub topics: BTreeMap<String, Vec<Vec<Written>>>,
    pub commits: HashMap<PartitionId, Commit>,
    /// How many of the next transactions are to be aborted.
    pub aborts: usize,
    /// Spreads records without a key.
    keyless: usize,
}

impl Logs {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn read(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn write<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.changed.send_replace(());
        result
    }
}

impl State {
    /// Creates the topic, or adds partitions to it. Gives their number.
    pub fn provide(&mut self, topic: &str, partitions: i32) -> i32 {
        let logs = self.topics.entry(topic.to_owned()).or_default();
        logs.resize_with(logs.len().max(partitions.max(1) as usize), Vec::new);
        logs.len() as i32
    }

    pub fn log(&self, topic: &str, partition: i32) -> &[Written] {
        self.topics.get(topic).and_then(|logs| logs.get(partition as usize)).map_or(&[], |log| log)
    }

    /// Chooses a record's partition and timestamp. Its offset is the one that it would get now.
    pub fn place(
        &mut self,
        record: &Record,
        timestamp: Option<i64>,
    ) -> Result<Written, ClientError> {
        let count = self.provide(&record.topic, 1);
        let partition = match (record.partition, &record.key) {
            (Some(partition), _) if partition >= count => {
                return Err(Code::UNKNOWN_PARTITION.into());
            }
            (Some(partition), _) => partition,
            (None, Some(key)) => java_partition(key, count),
            (None, None) => {
                self.keyless += 1;
                ((self.keyless - 1) % count as usize) as i32
            }
        };
        let offset = self.log(&record.topic, partition).len() as i64;
        Ok(Written::new(record, partition, offset, timestamp.unwrap_or_else(wall_millis)))
    }

    pub fn append(&mut self, mut record: Written) -> Acknowledged {
        let logs = self.topics.get_mut(&record.topic).expect("it was placed, and topics stay");
        let log = &mut logs[record.partition as usize];
        record.offset = log.len() as i64;
        let written = Acknowledged { partition: record.partition, offset: record.offset };
        log.push(record);
        written
    }
}
