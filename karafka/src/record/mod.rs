//! A message on its way to a topic.

mod typed;

use std::fmt;
use std::time::SystemTime;

use serde::Serialize;

pub use typed::TypedRecord;
pub(crate) use typed::Unbound;

use crate::format::Finite;

/// A message to send.
///
/// ```
/// # fn main() -> Result<(), karafka::EncodeError> {
/// let record = karafka::Record::new("receipts")
///     .key("c-7")
///     .header("trace-id", "4bf92f35")
///     .json(&[1250, 499])?;
/// # Ok(()) }
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use = "a record does nothing until it is sent"]
pub struct Record {
    pub(crate) topic: String,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) payload: Option<Vec<u8>>,
    pub(crate) headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub(crate) partition: Option<i32>,
    pub(crate) timestamp: Option<SystemTime>,
    /// It must meet the records that other producers write with its key.
    pub(crate) needs_java_partitioner: bool,
    /// Set on a contract's record, until a producer has given it its topic and its schemas' ids.
    pub(crate) unbound: Option<Unbound>,
}

impl Record {
    /// A record with no key and no payload; until it gets a payload, it is a tombstone.
    pub fn new(topic: impl AsRef<str>) -> Self {
        Self {
            topic: topic.as_ref().to_owned(),
            key: None,
            payload: None,
            headers: Vec::new(),
            partition: None,
            timestamp: None,
            needs_java_partitioner: false,
            unbound: None,
        }
    }

    /// Sets the key, which chooses the partition as it does in the Java client.
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        self.with_key(key.as_ref().to_vec())
    }

    /// Sets the payload.
    pub fn payload(self, payload: impl AsRef<[u8]>) -> Self {
        self.with_payload(payload.as_ref().to_vec())
    }

    /// Sets the payload to `value` as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Result<Self, EncodeError> {
        Ok(self.with_payload(serde_json::to_vec(&Finite(value)).map_err(EncodeError)?))
    }

    /// Adds a header. Names may repeat.
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.as_ref().into(), Some(value.as_ref().to_vec())));
        self
    }

    /// Chooses the partition, whatever the key.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Sets the timestamp, which is otherwise the time of sending. Kafka keeps milliseconds.
    pub fn timestamp(self, timestamp: SystemTime) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    fn with_key(mut self, bytes: Vec<u8>) -> Self {
        self.unbound.iter_mut().for_each(|unbound| unbound.has_typed_key = false);
        Self { key: Some(bytes), ..self }
    }

    fn with_payload(mut self, bytes: Vec<u8>) -> Self {
        self.unbound.iter_mut().for_each(|unbound| unbound.has_typed_payload = false);
        Self { payload: Some(bytes), ..self }
    }
}

/// Leaves out key, payload and headers, which may be confidential.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("topic", &self.topic)
            .field("partition", &self.partition)
            .field("payload_len", &self.payload.as_ref().map(Vec::len))
            .finish_non_exhaustive()
    }
}

/// A value that cannot be written as JSON, such as a NaN, or a map whose keys are not strings.
#[derive(Debug, thiserror::Error)]
#[error("the value cannot be written as JSON: {0}")]
pub struct EncodeError(#[source] serde_json::Error);
