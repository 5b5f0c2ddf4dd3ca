//! A group's control topic: its name, its settings, and reading and writing it.
//!
//! The first partition has the orders, and every process reads all of it. The second has what is
//! large, which is status reports and the copies of skipped messages, and no process reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use karafka_rules::Declaration;
use tokio::sync::Notify;

use super::format::Entry;
use super::ledger::Ledger;
use crate::client::{ClientError, Code, GroupMember, TopicSettings, TopicShape};
use crate::cluster::{Reader, Storage};
use crate::kafka::KafkaStorage;
use crate::producer::{Producer, SendError};
use crate::properties::Properties;
use crate::record::Record;

pub(super) const ORDERS: i32 = 0;
const RETRY_WAIT: Duration = Duration::from_millis(200);
const SETTINGS_WAIT: Duration = Duration::from_secs(5);

pub(super) type Result<T = ()> = std::result::Result<T, ClientError>;

pub(crate) fn control_topic(group: &str) -> String {
    crate::cluster::own_topics::name(group, ".control")
}

/// Status requests and reports each share one key, so compaction leaves one of each. Segments are
/// as small as hosted services allow, since the last one is never compacted.
pub(crate) fn declaration() -> Declaration {
    let config = [
        ("cleanup.policy", "compact"),
        ("min.compaction.lag.ms", "60000"),
        ("segment.bytes", "52428800"),
        ("segment.ms", "14400000"),
    ];
    let config = config.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Declaration { partitions: Some(2), replication: None, config }
}

pub(crate) fn host() -> String {
    dns_lookup::get_hostname().unwrap_or_else(|_| "unknown".into())
}

pub(crate) struct ControlTopic {
    group: String,
    name: String,
    pub(super) storage: Arc<dyn Storage>,
    pub(super) producer: Producer,
    /// Tells this process's follower of what it has written itself.
    pub(super) written: Notify,
}

/// Reads the orders, and keeps up with them.
pub(super) struct Tail {
    reader: Box<dyn Reader>,
    pub ledger: Ledger,
}

impl ControlTopic {
    pub fn new(group: &str, storage: Arc<dyn Storage>, producer: Producer) -> Self {
        let (name, written) = (control_topic(group), Notify::new());
        Self { group: group.into(), name, storage, producer, written }
    }

    /// It connects on first use. Its producer is not the app's, so that no `flush` waits for it.
    pub fn on_kafka(
        group: &str,
        mut consumer: Properties,
        mut producer: Properties,
        is_embedded: bool,
    ) -> Self {
        consumer.remove("fetch.min.bytes");
        producer.insert("request.required.acks".into(), "-1".into());
        producer.insert("queue.buffering.max.ms".into(), "1".into());
        let storage = Arc::new(KafkaStorage::new(consumer, is_embedded));
        Self::new(group, storage, Producer::without_contracts(producer, is_embedded))
    }

    pub fn group(&self) -> &str {
        &self.group
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` while the group rebalances, or if the brokers do not say.
    pub async fn members(&self) -> Option<Vec<GroupMember>> {
        self.storage.members(&self.group).await.ok().flatten()
    }

    /// Blocks until its producer is closed.
    pub fn close(&self) {
        self.producer.close(Instant::now());
    }

    /// Why a topic of this name with these settings cannot be a control topic. It would lose its
    /// pauses to retention, and is likely to be someone else's.
    pub fn misfit(settings: &TopicSettings) -> Option<String> {
        let policy = settings.get("cleanup.policy").filter(|policy| *policy != "compact")?;
        Some(format!(
            "its `cleanup.policy` is `{policy}`, and a control topic needs `compact`; change that \
             if the topic has no other use"
        ))
    }

    /// `None` if it does not exist.
    async fn find(&self) -> Result<Option<TopicShape>> {
        let Some(shape) = self.storage.describe(&self.name).await? else { return Ok(None) };
        self.check_settings().await.map(|()| Some(shape))
    }

    /// As [`find`](Self::find), but any broker can answer. The caller must set a deadline.
    pub(super) async fn exists(&self) -> Result<bool> {
        match self.storage.exists(&self.name).await? {
            true => self.check_settings().await.map(|()| true),
            false => Ok(false),
        }
    }

    async fn check_settings(&self) -> Result {
        // Few apps may read a topic's settings, so it does without them.
        let settings = tokio::time::timeout(SETTINGS_WAIT, self.storage.settings(&self.name)).await;
        let settings = settings.ok().and_then(Result::ok).unwrap_or_default();
        Self::misfit(&settings).map_or(Ok(()), |why| Err(ClientError::invalid(why)))
    }

    /// Creates it if need be, and returns its shape and whether it is new. The caller must set a
    /// deadline.
    pub(super) async fn provide(&self) -> Result<(TopicShape, bool)> {
        let mut is_new = false;
        loop {
            match retrying(|| self.find()).await? {
                Some(shape) if shape.is_online => return Ok((shape, is_new)),
                None if !is_new => {
                    let Declaration { partitions, config, .. } = declaration();
                    let partitions = partitions.unwrap_or(1);
                    let shape =
                        TopicShape { id: [0, 0], partitions, replication: -1, is_online: true };
                    retrying(|| self.storage.create(&self.name, shape, &config)).await?;
                    is_new = true;
                }
                _ => tokio::time::sleep(RETRY_WAIT / 4).await,
            }
        }
    }

    /// Returns the entry's offset.
    pub(super) async fn write(&self, entry: &Entry) -> Result<i64> {
        let record = Record::new(&self.name).partition(ORDERS).key(entry.key());
        let delivery = self.producer.send(record.payload(entry.encode())).await.map_err(unsent)?;
        self.written.notify_one();
        Ok(delivery.offset())
    }

    pub(super) fn tail(&self) -> Result<Tail> {
        Ok(Tail { reader: self.storage.reader(&self.name, ORDERS)?, ledger: Ledger::default() })
    }
}

/// The partition for reports and kept messages. Someone may have made the topic with only one.
pub(super) fn bulk_partition(shape: &TopicShape) -> i32 {
    i32::from(shape.partitions > 1)
}

pub(super) fn unsent(error: SendError) -> ClientError {
    ClientError::new(error.code(), error.to_string())
}

/// Whether asking again would give the same answer.
pub(super) fn is_lasting(error: &ClientError) -> bool {
    matches!(
        error.code,
        Code::TOPIC_AUTHORIZATION_FAILED
            | Code::CLUSTER_AUTHORIZATION_FAILED
            | Code::AUTHENTICATION
            | Code::INVALID_ARGUMENT
            | Code::INVALID_CONFIG
            | Code::POLICY_VIOLATION
    )
}

/// Repeats a request while a leader moves, for up to 10 s.
pub(super) async fn retrying<T, F: Future<Output = Result<T>>>(
    request: impl Fn() -> F,
) -> Result<T> {
    let until = tokio::time::Instant::now() + Duration::from_secs(10);
    loop {
        match request().await {
            Err(error) if !is_lasting(&error) && tokio::time::Instant::now() < until => {
                tokio::time::sleep(RETRY_WAIT).await;
            }
            result => return result,
        }
    }
}

impl Tail {
    /// Reads all that was written before this call.
    pub async fn catch_up(&mut self, topic: &ControlTopic) -> Result {
        let end = retrying(|| topic.storage.end_offset(&topic.name, ORDERS)).await?;
        self.reader.read_to(end, &mut |record| self.ledger.apply(record)).await
    }

    /// Waits for more, and reads it. Cancelling it loses nothing.
    pub async fn follow(&mut self) -> Result {
        self.reader.follow(&mut |record| self.ledger.apply(record)).await
    }
}
