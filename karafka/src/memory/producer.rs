//! Producing to a cluster in memory.

use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::broker::MemoryCluster;
use super::written::Written;
use crate::client::{Acknowledged, ClientError, Code, Entry, OnResult, Reply};
use crate::cluster::{ProducerSpec, Transactions};
use crate::event::PartitionId;
use crate::machine::Commit;
use crate::producer::{RecordSink, TransactionError, TxnProducer};
use crate::record::Record;
use crate::sync::{BoxFuture, lock};

pub(crate) struct MemorySink(pub MemoryCluster);

impl RecordSink for MemorySink {
    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError> {
        let written = self.0.write(|broker| {
            broker.topics.place(record, timestamp).map(|it| broker.topics.append(it))
        })?;
        on_result(Ok(written));
        Ok(())
    }

    fn lend_txn_producer(&self) -> Reply<'_, Arc<dyn TxnProducer>> {
        MemoryTxnProducer::connect(&self.0, None)
    }
}

/// Keeps a transaction's records to itself until the commit, so it needs no fencing.
struct MemoryTxnProducer {
    cluster: MemoryCluster,
    /// Whose offsets it commits.
    group: Option<Arc<str>>,
    open: Mutex<Vec<Written>>,
}

impl MemoryTxnProducer {
    fn connect(
        cluster: &MemoryCluster,
        group: Option<Arc<str>>,
    ) -> Reply<'static, Arc<dyn TxnProducer>> {
        let txn_producer = Self { cluster: cluster.clone(), group, open: Mutex::default() };
        Box::pin(ready(Ok(Arc::new(txn_producer) as Arc<dyn TxnProducer>)))
    }
}

impl TxnProducer for MemoryTxnProducer {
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
        let mut record = self.cluster.write(|broker| broker.topics.place(record, timestamp))?;
        let mut open = lock(&self.open);
        // The offset that it will have, unless another producer comes between.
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
        Box::pin(ready(self.cluster.write(|broker| {
            if let Some(left) = broker.aborts.checked_sub(1) {
                broker.aborts = left;
                return Err(TransactionError::aborted(ClientError::new(
                    Code::FAILED,
                    "the test aborted it",
                )));
            }
            records.into_iter().for_each(|record| _ = broker.topics.append(record));
            if let Some((group, entry)) = self.group.clone().zip(offset) {
                let Entry { topic, partition, offset, metadata, .. } = entry;
                let id = PartitionId::new(group, topic, partition);
                broker.commits.insert(id, Commit { offset, metadata });
            }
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

pub(super) struct MemoryTransactions(pub MemoryCluster);

impl Transactions for MemoryTransactions {
    fn producer(&self, spec: ProducerSpec, _: Instant) -> Reply<'_, Arc<dyn TxnProducer>> {
        MemoryTxnProducer::connect(&self.0, Some(spec.partition.group().into()))
    }

    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn idle_limit(&self) -> Option<Duration> {
        None
    }

    fn committed(&self, _: &PartitionId, _: i64, _: Instant) {}
}
