//! The topics' records.

use std::collections::BTreeMap;

use super::written::Written;
use crate::client::{Acknowledged, ClientError, Code, java_partition};
use crate::record::Record;
use crate::time::wall_millis;

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// In offset order.
    pub records: Vec<Written>,
    /// The high watermark.
    pub end: i64,
}

impl Log {
    pub fn from(&self, offset: i64) -> &[Written] {
        &self.records[self.records.partition_point(|record| record.offset < offset)..]
    }
}

#[derive(Debug, Default)]
pub(crate) struct Topics {
    logs: BTreeMap<String, Vec<Log>>,
    /// Spreads records without a key.
    keyless: usize,
}

impl Topics {
    /// Creates the topic, or adds partitions to it. Gives their number.
    pub fn provide(&mut self, topic: &str, partitions: i32) -> i32 {
        let logs = self.logs.entry(topic.to_owned()).or_default();
        logs.resize_with(logs.len().max(partitions.max(1) as usize), Log::default);
        logs.len() as i32
    }

    pub fn has(&self, topic: &str) -> bool {
        self.logs.contains_key(topic)
    }

    /// Each topic with its number of partitions.
    pub fn sizes(&self) -> impl Iterator<Item = (&str, i32)> {
        self.logs.iter().map(|(topic, logs)| (&**topic, logs.len() as i32))
    }

    /// All of a topic, by partition and offset.
    pub fn records(&self, topic: &str) -> impl Iterator<Item = &Written> {
        self.logs.get(topic).into_iter().flatten().flat_map(|log| &log.records)
    }

    /// Empty for a partition that does not exist.
    pub fn log(&self, topic: &str, partition: i32) -> &Log {
        const EMPTY: &Log = &Log { records: Vec::new(), end: 0 };
        self.logs.get(topic).and_then(|logs| logs.get(partition as usize)).unwrap_or(EMPTY)
    }

    pub fn log_mut(&mut self, topic: &str, partition: i32) -> &mut Log {
        &mut self.logs.get_mut(topic).expect("the topic exists")[partition as usize]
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
        let offset = self.log(&record.topic, partition).end;
        Ok(Written::new(record, partition, offset, timestamp.unwrap_or_else(wall_millis)))
    }

    /// `record` must have been placed.
    pub fn append(&mut self, mut record: Written) -> Acknowledged {
        let log = self.log_mut(&record.topic, record.partition);
        (record.offset, log.end) = (log.end, log.end + 1);
        let written = Acknowledged { partition: record.partition, offset: record.offset };
        log.records.push(record);
        written
    }
}
