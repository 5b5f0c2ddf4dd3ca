//! Where a [`Producer`](super::Producer) sends its records.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::txn_producer::{KafkaTxnProducer, TxnProducer};
use crate::client::{self, ClientError, Code, NoLinger, OnResult, ProducerClient, Reply};
use crate::properties::Properties;
use crate::record::Record;
use crate::sync::{lock, unique_name};

/// How many producers of ended transactions are kept for the next ones.
const SPARE_TXN_PRODUCERS: usize = 4;

pub(crate) trait RecordSink: Send + Sync {
    /// Queues a copy of `record`. Unless this fails, `on_result` is called exactly once.
    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError>;

    /// Called when `send` fails with `NOT_OPEN`, before it is tried again.
    fn open(&self) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Fails if the topic does not exist.
    fn require_topic<'a>(&'a self, _topic: &'a str) -> Reply<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// A sink that compresses each record in a batch of its own, whatever its size.
    fn for_large_records(&self) -> Option<Arc<dyn RecordSink>> {
        None
    }

    /// A record was refused before it was queued.
    fn refused(&self, _error: &ClientError) {}

    /// Makes queued records leave without waiting out `linger.ms`.
    fn skip_linger(&self) -> Option<NoLinger> {
        None
    }

    /// Blocks until every record has a delivery report or `deadline` passes, and closes the client.
    /// Returns the number of records without a report.
    fn close(&self, _deadline: Instant) -> usize {
        0
    }

    /// A producer that nobody else uses, for one transaction.
    fn lend_txn_producer(&self) -> Reply<'_, Arc<dyn TxnProducer>>;

    fn take_back(&self, _txn_producer: Arc<dyn TxnProducer>) {}
}

pub(super) struct NoCluster;

impl NoCluster {
    fn refusal() -> ClientError {
        let text = "the app has no default cluster; set `brokers`, or send with \
                    `AppHandle::cluster_producer`";
        ClientError::new(Code::FAILED, text)
    }
}

impl RecordSink for NoCluster {
    fn send(&self, _: &Record, _: Option<i64>, _: OnResult) -> Result<(), ClientError> {
        Err(Self::refusal())
    }

    fn lend_txn_producer(&self) -> Reply<'_, Arc<dyn TxnProducer>> {
        Box::pin(async { Err(Self::refusal()) })
    }
}

/// Writes to a cluster, outside transactions.
pub(super) struct KafkaSink {
    properties: Properties,
    /// The embedded broker cannot describe topics, and has all that the app names.
    is_embedded: bool,
    /// Built on first use, and again after a fatal error.
    client: Mutex<Option<Arc<ProducerClient>>>,
    spare_txn_producers: Mutex<Vec<Arc<dyn TxnProducer>>>,
    for_large_records: OnceLock<Arc<KafkaSink>>,
}

impl KafkaSink {
    pub fn new(properties: Properties, is_embedded: bool) -> Self {
        let (client, spare_txn_producers, for_large_records) = Default::default();
        Self { properties, is_embedded, client, spare_txn_producers, for_large_records }
    }

    fn client(&self) -> Result<Arc<ProducerClient>, ClientError> {
        let mut client = lock(&self.client);
        match &*client {
            Some(client) if !client.is_broken() => Ok(client.clone()),
            _ => Ok(client.insert(Arc::new(ProducerClient::new(&self.properties)?)).clone()),
        }
    }
}

impl RecordSink for KafkaSink {
    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError> {
        self.client()?.send(record, timestamp, on_result)
    }

    fn require_topic<'a>(&'a self, topic: &'a str) -> Reply<'a, ()> {
        Box::pin(async {
            if self.is_embedded {
                return Ok(());
            }
            let shape = self.client()?.describe_topic(topic).await?;
            shape.map(drop).ok_or_else(|| Code::UNKNOWN_TOPIC_OR_PARTITION.into())
        })
    }

    fn for_large_records(&self) -> Option<Arc<dyn RecordSink>> {
        let build =
            || Arc::new(Self::new(client::for_large_records(&self.properties), self.is_embedded));
        Some(self.for_large_records.get_or_init(build).clone())
    }

    fn skip_linger(&self) -> Option<NoLinger> {
        lock(&self.client).clone().map(ProducerClient::skip_linger)
    }

    fn close(&self, deadline: Instant) -> usize {
        lock(&self.spare_txn_producers).clear();
        // Its count is ignored, since `resend` awaits each of its records and reports failures.
        self.for_large_records.get().map(|sink| sink.close(deadline));
        let Some(client) = lock(&self.client).take() else {
            return 0;
        };
        let _no_linger = client.clone().skip_linger();
        while client.unanswered() > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        client.unanswered()
    }

    fn lend_txn_producer(&self) -> Reply<'_, Arc<dyn TxnProducer>> {
        Box::pin(async {
            let spare = std::iter::from_fn(|| lock(&self.spare_txn_producers).pop())
                .find(|w| w.is_usable());
            match spare {
                Some(txn_producer) => Ok(txn_producer),
                None => {
                    let id = format!("karafka:producer:{}", unique_name());
                    Ok(Arc::new(KafkaTxnProducer::connect(&self.properties, &id, None).await?) as _)
                }
            }
        })
    }

    fn take_back(&self, txn_producer: Arc<dyn TxnProducer>) {
        let mut spare = lock(&self.spare_txn_producers);
        if spare.len() < SPARE_TXN_PRODUCERS && txn_producer.is_usable() {
            spare.push(txn_producer);
        }
    }
}
