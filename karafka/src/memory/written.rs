//! Records, as a test looks at them.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;

use crate::chunk::Parts;
use crate::header::{self, Headers};
use crate::record::Record;
use crate::time::from_millis;

/// A record in a topic.
#[derive(Clone, PartialEq, Eq)]
pub struct Written {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    timestamp: i64,
    key: Option<Vec<u8>>,
    payload: Option<Vec<u8>>,
    headers: Vec<u8>,
}

impl Written {
    pub(crate) fn new(record: &Record, partition: i32, offset: i64, timestamp: i64) -> Self {
        let headers = record.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        let headers = header::encode(&headers.collect::<Vec<_>>());
        let Record { topic, key, payload, .. } = record.clone();
        Self { topic, partition, offset, timestamp, key, payload, headers }
    }

    pub(crate) fn parts(&self) -> Parts<'_> {
        let Self { offset, timestamp, .. } = *self;
        Parts {
            offset,
            timestamp,
            key: self.raw_key(),
            value: self.raw_payload(),
            headers: &self.headers,
        }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number; -1 for a [`Scheduled`] record that leaves it to its key.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The offset; -1 for a [`Scheduled`] record.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The record's own, or the time when it was sent.
    pub fn timestamp(&self) -> SystemTime {
        from_millis(self.timestamp).unwrap_or(UNIX_EPOCH)
    }

    /// The key's bytes.
    pub fn raw_key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The payload's bytes, or `None` for a tombstone.
    pub fn raw_payload(&self) -> Option<&[u8]> {
        self.payload.as_deref()
    }

    /// The key as text. It panics on other bytes.
    #[track_caller]
    pub fn key(&self) -> Option<&str> {
        Some(self.text_of("key", self.raw_key()?))
    }

    /// The payload as text, which is empty for a tombstone. It panics on other bytes.
    #[track_caller]
    pub fn text(&self) -> &str {
        self.text_of("payload", self.raw_payload().unwrap_or_default())
    }

    /// The payload as JSON, where a tombstone is `null`. It panics if that does not decode.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_slice(self.raw_payload().unwrap_or(b"null")) {
            Ok(value) => value,
            Err(error) => panic!("the payload of {self:?} does not decode: {error}"),
        }
    }

    /// The last header of this name, as text. It panics on other bytes.
    #[track_caller]
    pub fn header(&self, name: impl AsRef<str>) -> Option<&str> {
        Some(self.text_of("header", self.headers().last_value(name.as_ref())?))
    }

    /// All headers, in the order they were written.
    pub fn headers(&self) -> Headers<'_> {
        Headers::parse(&self.headers)
    }

    #[track_caller]
    fn text_of<'a>(&self, part: &str, bytes: &'a [u8]) -> &'a str {
        let Ok(text) = str::from_utf8(bytes) else { panic!("a {part} of {self:?} is not UTF-8") };
        text
    }
}

impl fmt::Debug for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, payload) = (self.raw_key(), self.raw_payload());
        let [key, payload] = [key, payload].map(|bytes| bytes.map(String::from_utf8_lossy));
        let Self { topic, partition, offset, .. } = self;
        write!(f, "{topic}[{partition}]@{offset} (key {key:?}, payload {payload:?})")
    }
}

/// A schedule that has been neither dispatched nor cancelled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scheduled {
    pub(crate) id: String,
    pub(crate) at: SystemTime,
    pub(crate) record: Written,
}

impl Scheduled {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// When it is due.
    pub fn at(&self) -> SystemTime {
        self.at
    }

    /// What will be sent.
    pub fn record(&self) -> &Written {
        &self.record
    }
}
