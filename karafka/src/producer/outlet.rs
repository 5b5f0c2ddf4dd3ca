//! What stands behind a [`Producer`](super::Producer).

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::writer::{KafkaWriter, Writer};
use crate::client::{self, ClientError, Code, Hurry, OnResult, ProducerClient, Reply};
use crate::properties::Properties;
use crate::record::Record;
use crate::sync::{lock, unique_name};

/// How many producers of ended transactions are kept for the next ones.
const SPARE_WRITERS: usize = 4;

pub(crate) trait Outlet: Send + Sync {
    /// Queues a copy of `record`. Unless this fails, `on_result` is called exactly once.
    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError>;

    /// Cures the error `NOT_OPEN` of `send`.
    fn open(&self) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Fails if the topic does not exist.
    fn require_topic<'a>(&'a self, _topic: &'a str) -> Reply<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// One that compresses each record alone, whatever its size.
    fn for_large_records(&self) -> Option<Arc<dyn Outlet>> {
        None
    }

    /// A record was refused before it was queued.
    fn refused(&self, _error: &ClientError) {}

    /// Makes queued records leave without waiting out `linger.ms`.
    fn hurry(&self) -> Option<Hurry> {
        None
    }

    /// Blocks until every record is answered or `deadline` has come, and closes the connection.
    /// Gives the number of records that were not answered.
    fn close(&self, _deadline: Instant) -> usize {
        0
    }

    /// A writer that nobody else uses, for one transaction.
    fn lend_writer(&self) -> Reply<'_, Arc<dyn Writer>>;

    fn take_back(&self, _writer: Arc<dyn Writer>) {}
}

pub(super) struct Nowhere;

impl Nowhere {
    fn refusal() -> ClientError {
        let text = "the app has no default cluster; set `brokers`, or send with \
                    `AppHandle::cluster_producer`";
        ClientError::new(Code::FAILED, text)
    }
}

impl Outlet for Nowhere {
    fn send(&self, _: &Record, _: Option<i64>, _: OnResult) -> Result<(), ClientError> {
        Err(Self::refusal())
    }

    fn lend_writer(&self) -> Reply<'_, Arc<dyn Writer>> {
        Box::pin(async { Err(Self::refusal()) })
    }
}

/// Writes to a cluster, outside transactions.
pub(super) struct KafkaOutlet {
    properties: Properties,
    /// Built on first use, and again after a fatal error.
    client: Mutex<Option<Arc<ProducerClient>>>,
    spare_writers: Mutex<Vec<Arc<dyn Writer>>>,
    for_large_records: OnceLock<Arc<KafkaOutlet>>,
}

impl KafkaOutlet {
    pub fn new(properties: Properties) -> Self {
        let (client, spare_writers, for_large_records) = Default::default();
        Self { properties, client, spare_writers, for_large_records }
    }

    fn client(&self) -> Result<Arc<ProducerClient>, ClientError> {
        let mut client = lock(&self.client);
        match &*client {
            Some(client) if !client.is_broken() => Ok(client.clone()),
            _ => Ok(client.insert(Arc::new(ProducerClient::new(&self.properties)?)).clone()),
        }
    }
}

impl Outlet for KafkaOutlet {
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
            let shape = self.client()?.describe_topic(topic).await?;
            shape.map(drop).ok_or_else(|| Code::UNKNOWN_TOPIC_OR_PARTITION.into())
        })
    }

    fn for_large_records(&self) -> Option<Arc<dyn Outlet>> {
        let build = || Arc::new(Self::new(client::for_large_records(&self.properties)));
        Some(self.for_large_records.get_or_init(build).clone())
    }

    fn hurry(&self) -> Option<Hurry> {
        lock(&self.client).clone().map(ProducerClient::hurry)
    }

    fn close(&self, deadline: Instant) -> usize {
        lock(&self.spare_writers).clear();
        // Its records are all awaited.
        self.for_large_records.get().map(|outlet| outlet.close(deadline));
        let Some(client) = lock(&self.client).take() else {
            return 0;
        };
        let _hurry = client.clone().hurry();
        while client.unanswered() > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        client.unanswered()
    }

    fn lend_writer(&self) -> Reply<'_, Arc<dyn Writer>> {
        Box::pin(async {
            let spare =
                std::iter::from_fn(|| lock(&self.spare_writers).pop()).find(|w| w.is_usable());
            match spare {
                Some(writer) => Ok(writer),
                None => {
                    let id = format!("karafka:producer:{}", unique_name());
                    Ok(Arc::new(KafkaWriter::connect(&self.properties, &id, None).await?) as _)
                }
            }
        })
    }

    fn take_back(&self, writer: Arc<dyn Writer>) {
        let mut spare = lock(&self.spare_writers);
        if spare.len() < SPARE_WRITERS && writer.is_usable() {
            spare.push(writer);
        }
    }
}
