//! A record as plain bytes.

use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::Message;
use rdkafka::bindings as sys;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;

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

    /// The text of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(found, _)| found == name.as_bytes())?;
        str::from_utf8(value.as_deref()?).ok()
    }

    pub(crate) fn copy_of(message: &BorrowedMessage<'_>) -> Self {
        Self {
            partition: message.partition(),
            key: message.key().map(Vec::from),
            payload: message.payload().map(Vec::from),
            headers: headers_of(message),
            timestamp: message.timestamp().to_millis(),
        }
    }
}

/// rdkafka's own iterator panics at a name that is not UTF-8.
#[allow(unsafe_code)]
fn headers_of(message: &BorrowedMessage<'_>) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
    const FOUND: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
    let mut copies = Vec::new();
    let (mut list, mut name, mut value, mut len) = (ptr::null_mut(), ptr::null(), ptr::null(), 0);

    // SAFETY: the list belongs to `message`, which outlives this call. Each pointer is read only
    // after librdkafka has set it: a name ends with NUL, and a value is null or has `len` bytes.
    unsafe {
        if sys::rd_kafka_message_headers(message.ptr(), &mut list) != FOUND {
            return copies;
        }
        while sys::rd_kafka_header_get_all(list, copies.len(), &mut name, &mut value, &mut len)
            == FOUND
        {
            let value =
                (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), len).to_vec());
            copies.push((CStr::from_ptr(name).to_bytes().to_vec(), value));
        }
    }
    copies
}
