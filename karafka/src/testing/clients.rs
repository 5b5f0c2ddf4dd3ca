//! The runtime's clients, for a cluster in memory.

use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::Written;
use super::logs::Logs;
use crate::chunk::Parts;
use crate::client::{
    Acknowledged, ClientError, Code, Entry, OnResult, Reader, Reply, Storage, TopicSettings,
    TopicShape,
};
use crate::consumer::Host;
use crate::event::PartitionId;
use crate::machine::Commit;
use crate::producer::{Outlet, TransactionError, Writer};
use crate::record::Record;
use crate::sync::{BoxFuture, lock};
use crate::worker::{Group, Partition};

pub(super) struct MemoryOutlet(pub Arc<Logs>);

impl Outlet for MemoryOutlet {
    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError> {
        let written =
            self.0.write(|state| state.place(record, timestamp).map(|it| state.append(it)))?;
        on_result(Ok(written));
        Ok(())
    }

    fn lend_writer(&self) -> Reply<'_, Arc<dyn Writer>> {
        MemoryWriter::connect(&self.0, None)
    }
}

/// Keeps a transaction's records to itself until the commit, so it needs no fencing.
struct MemoryWriter {
    logs: Arc<Logs>,
    /// Whose offsets it commits.
    partition: Option<PartitionId>,
    open: Mutex<Vec<Written>>,
}

impl MemoryWriter {
    fn connect(
        logs: &Arc<Logs>,
        partition: Option<PartitionId>,
    ) -> Reply<'static, Arc<dyn Writer>> {
        let writer = Self { logs: logs.clone(), partition, open: Mutex::default() };
        Box::pin(ready(Ok(Arc::new(writer) as Arc<dyn Writer>)))
    }
}

impl Writer for MemoryWriter {
    fn begin(&self) -> Reply<'static, ()> {
        lock(&self.open).clear();
        Box::pin(ready(Ok(())))
    }

    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError> {
        let mut record = self.logs.write(|state| state.place(record, timestamp))?;
        let mut open = lock(&self.open);
        // The offset that it will have, unless another writer comes between.
        let before =
            open.iter().rfind(|it| (&it.topic, it.partition) == (&record.topic, record.partition));
        record.offset = before.map_or(record.offset, |before| before.offset + 1);
        let written = Acknowledged { partition: record.partition, offset: record.offset };
        open.push(record);
        drop(open);
        on_result(Ok(written));
        Ok(())
    }

    fn commit(&self, offset: Option<Entry>) -> BoxFuture<'static, Result<(), TransactionError>> {
        let records = std::mem::take(&mut *lock(&self.open));
        Box::pin(ready(self.logs.write(|state| {
            if let Some(left) = state.aborts.checked_sub(1) {
                state.aborts = left;
                return Err(TransactionError::aborted(ClientError::new(
                    Code::FAILED,
                    "the test aborted it",
                )));
            }
            records.into_iter().for_each(|record| _ = state.append(record));
            let commit = offset.map(|Entry { offset, metadata, .. }| Commit { offset, metadata });
            state.commits.extend(self.partition.clone().zip(commit));
            Ok(())
        })))
    }

    fn abort(&self) -> BoxFuture<'static, Option<ClientError>> {
        lock(&self.open).clear();
        Box::pin(ready(None))
    }

    fn is_usable(&self) -> bool {
        true
    }
}

/// The app is each group's only member.
pub(super) struct MemoryGroup(pub Arc<Logs>);

impl Group for MemoryGroup {
    fn writer(&self, partition: Arc<Partition>, _: Instant) -> Reply<'_, Arc<dyn Writer>> {
        MemoryWriter::connect(&self.0, Some(partition.id().clone()))
    }

    fn committed(&self, _: &PartitionId, _: Instant) {}
}

pub(super) struct MemoryStorage(pub Arc<Logs>);

impl Storage for MemoryStorage {
    fn describe<'a>(&'a self, topic: &'a str) -> Reply<'a, Option<TopicShape>> {
        let partitions = self.0.write(|state| state.provide(topic, 1));
        let shape = TopicShape { id: [0, 0], partitions, replication: 1, is_online: true };
        Box::pin(ready(Ok(Some(shape))))
    }

    fn settings<'a>(&'a self, _: &'a str) -> Reply<'a, TopicSettings> {
        Box::pin(ready(Ok(TopicSettings::new())))
    }

    fn create<'a>(
        &'a self,
        topic: &'a str,
        shape: TopicShape,
        _: &'a TopicSettings,
    ) -> Reply<'a, ()> {
        self.0.write(|state| state.provide(topic, shape.partitions));
        Box::pin(ready(Ok(())))
    }

    fn end_offset<'a>(&'a self, topic: &'a str, partition: i32) -> Reply<'a, i64> {
        Box::pin(ready(Ok(self.0.read().log(topic, partition).len() as i64)))
    }

    fn reader(&self, topic: &str, partition: i32) -> Result<Box<dyn Reader>, ClientError> {
        Ok(Box::new(MemoryReader {
            logs: self.0.clone(),
            topic: topic.into(),
            partition,
            position: 0,
        }))
    }
}

struct MemoryReader {
    logs: Arc<Logs>,
    topic: String,
    partition: i32,
    position: usize,
}

impl Reader for MemoryReader {
    fn read_to<'a>(
        &'a mut self,
        _: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, ()> {
        let state = self.logs.read();
        let log = state.log(&self.topic, self.partition);
        log[std::mem::replace(&mut self.position, log.len())..]
            .iter()
            .for_each(|it| visit(it.parts()));
        Box::pin(ready(Ok(())))
    }
}
