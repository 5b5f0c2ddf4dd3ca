//! A record as plain bytes.

use rdkafka::Message;
use rdkafka::message::Headers;

/// A record to write, or one that was read. It can hold whatever Kafka can.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawRecord {
    /// The partition.
    pub partition: i32,
    /// The key; `None` is null.
    pub key: Option<Vec<u8>>,
    /// The value; `None` is a tombstone.
    pub payload: Option<Vec<u8>>,
    /// Names and values, in order.
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Milliseconds since the epoch; `None` is the time of writing.
    pub timestamp: Option<i64>,
}

impl RawRecord {
    /// A record with only a value.
    pub fn new(partition: i32, payload: impl Into<Vec<u8>>) -> Self {
        Self { partition, payload: Some(payload.into()), ..Self::default() }
    }

    /// The same record with a key.
    pub fn with_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub(super) fn copy_of(message: &impl Message) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            key: message.key().map(Vec::from),
            payload: message.payload().map(Vec::from),
            headers: headers.map(|h| (h.key.into(), h.value.map(Vec::from))).collect(),
            timestamp: message.timestamp().to_millis(),
        }
    }
}
