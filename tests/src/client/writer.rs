//! A producer that writes any bytes, and checks that all of them arrive.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Field};
use rdkafka::error::KafkaError;
use rdkafka::producer::{DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafkaErrorCode;

use super::client_config;
use crate::{DEADLINE, RawRecord, eventually, fresh_name};

/// Writes records to one topic, in order.
pub struct Writer {
    producer: ThreadedProducer<Receipts>,
    topic: CString,
    sent: AtomicU64,
    init: Once,
}

#[derive(Default)]
struct Receipts {
    count: AtomicU64,
    first_error: OnceLock<KafkaError>,
}

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first_error.get_or_init(|| error.clone());
        }
        self.count.fetch_add(1, Ordering::SeqCst);
    }
}

impl Writer {
    /// A writer with these librdkafka properties.
    pub fn new(address: &str, topic: &str, properties: &[(&str, &str)]) -> Self {
        let mut config = client_config(address);
        // One request at a time keeps the order, without the wait for a producer id.
        config.set("max.in.flight", "1").set("queue.buffering.max.kbytes", "131072");
        for (name, value) in properties {
            config.set(*name, *value);
        }
        Self {
            producer: config.create_with_context(Receipts::default()).expect("valid settings"),
            topic: CString::new(topic).expect("a topic name without NUL"),
            sent: AtomicU64::new(0),
            init: Once::new(),
        }
    }

    /// Writes `records` in one transaction, then commits or aborts it.
    pub(super) fn transaction(address: &str, topic: &str, records: &[RawRecord], commit: bool) {
        let writer = Self::new(address, topic, &[("transactional.id", &fresh_name())]);
        writer.begin();
        records.iter().for_each(|record| writer.write(record));
        writer.end(commit);
    }

    /// Begins a transaction. The writer must have a `transactional.id`.
    pub fn begin(&self) {
        let init = || self.producer.init_transactions(DEADLINE).expect("a transactional producer");
        self.init.call_once(init);
        self.producer.begin_transaction().expect("a new transaction");
    }

    /// Commits or aborts the transaction. The broker writes the marker a moment later.
    pub fn end(&self, commit: bool) {
        self.flush();
        let ended = match commit {
            true => self.producer.commit_transaction(DEADLINE),
            false => self.producer.abort_transaction(DEADLINE),
        };
        ended.expect("the transaction's end");
    }

    /// Queues a record, waiting for room if need be.
    #[track_caller]
    pub fn write(&self, record: &RawRecord) {
        let deadline = Instant::now() + DEADLINE;
        loop {
            match enqueue(&self.producer, &self.topic, record) {
                RDKafkaErrorCode::NoError => break,
                RDKafkaErrorCode::QueueFull if Instant::now() < deadline => {
                    sleep(Duration::from_millis(2));
                }
                refusal => panic!("cannot write to {:?}: {refusal}", self.topic),
            }
        }
        self.sent.fetch_add(1, Ordering::SeqCst);
    }

    /// Waits until the broker has everything that was written so far.
    #[track_caller]
    pub fn flush(&self) {
        let receipts: &Arc<Receipts> = self.producer.context();
        let sent = self.sent.load(Ordering::SeqCst);
        eventually("the broker to acknowledge every record", || {
            match sent.saturating_sub(receipts.count.load(Ordering::SeqCst)) {
                0 => Ok(()),
                missing => Err(format!("{missing} outstanding")),
            }
        });
        assert_eq!(receipts.first_error.get(), None, "a write to {:?} failed", self.topic);
    }
}

/// rdkafka's own `send` cannot give a header a name that is not UTF-8.
#[allow(unsafe_code)]
fn enqueue(
    producer: &ThreadedProducer<Receipts>,
    topic: &CStr,
    record: &RawRecord,
) -> RDKafkaErrorCode {
    fn parts(bytes: Option<&[u8]>) -> (*const u8, usize) {
        bytes.map_or((std::ptr::null(), 0), |bytes| (bytes.as_ptr(), bytes.len()))
    }
    let (key, key_len) = parts(record.key.as_deref());
    let (payload, payload_len) = parts(record.payload.as_deref());

    // SAFETY: every pointer is null or valid for its length, and librdkafka copies the bytes before
    // it returns. Each field's tag is followed by the C types that the tag calls for. The header
    // list passes to librdkafka on success, and is otherwise freed here, once.
    unsafe {
        let headers = sys::rd_kafka_headers_new(record.headers.len());
        for (name, value) in &record.headers {
            let (value, value_len) = parts(value.as_deref());
            let (name, name_len) = (name.as_ptr().cast(), name.len() as isize);
            sys::rd_kafka_header_add(headers, name, name_len, value.cast(), value_len as isize);
        }
        let code = RDKafkaErrorCode::from(sys::rd_kafka_producev(
            producer.client().native_ptr(),
            Field::RD_KAFKA_VTYPE_TOPIC,
            topic.as_ptr(),
            Field::RD_KAFKA_VTYPE_PARTITION,
            record.partition,
            Field::RD_KAFKA_VTYPE_MSGFLAGS,
            sys::RD_KAFKA_MSG_F_COPY,
            Field::RD_KAFKA_VTYPE_KEY,
            key,
            key_len,
            Field::RD_KAFKA_VTYPE_VALUE,
            payload,
            payload_len,
            Field::RD_KAFKA_VTYPE_TIMESTAMP,
            record.timestamp.unwrap_or(0),
            Field::RD_KAFKA_VTYPE_HEADERS,
            headers,
            Field::RD_KAFKA_VTYPE_END,
        ));
        if code != RDKafkaErrorCode::NoError {
            sys::rd_kafka_headers_destroy(headers);
        }
        code
    }
}
