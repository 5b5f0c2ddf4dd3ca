//! A producer, and the thread that polls its delivery reports.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::code::c_string;
use super::ffi::{self, rd_kafka_vtype_t as Field, rd_kafka_vu_s__bindgen_ty_1 as Value};
use super::native::Native;
use super::queue::RawEvent;
use super::{ClientError, Code, Queue};
use crate::properties::Properties;
use crate::record::Record;
use crate::sync::lock;
use crate::text::Escaped;
use crate::time::Throttle;

/// How long a dropped producer goes on delivering records that nobody waits for.
const LINGER_AFTER_DROP: Duration = Duration::from_secs(10);

/// How long records may stay queued once a topic is known to have been recreated.
const LINGER_AFTER_RECREATION: Duration = Duration::from_secs(3);

/// Where the broker wrote a record.
pub(crate) struct Acknowledged {
    pub partition: i32,
    pub offset: i64,
}

pub(crate) type OnResult = Box<dyn FnOnce(Result<Acknowledged, ClientError>) + Send>;

pub(crate) struct ProducerClient(Arc<Shared>);

/// While this lives, records are sent without waiting out `linger.ms`.
pub(crate) struct NoLinger(Arc<ProducerClient>);

impl Drop for NoLinger {
    fn drop(&mut self) {
        self.0.0.skip_linger.fetch_sub(1, SeqCst);
    }
}

struct Shared {
    events: Queue,
    native: Arc<Native>,
    /// The queue's capacity in payload bytes.
    capacity: usize,
    has_java_partitioner: bool,
    /// Whether one batch can hold the records of several senders.
    is_shared: bool,
    unanswered: AtomicUsize,
    /// How many `NoLinger` guards exist.
    skip_linger: AtomicUsize,
    dropped: AtomicBool,
    has_gap: AtomicBool,
    /// A record of the open transaction has failed, and others are still queued.
    must_abort: AtomicBool,
}

impl ProducerClient {
    pub fn new(properties: &Properties) -> Result<Self, ClientError> {
        let native = Native::producer(properties)?;
        let (unanswered, skip_linger, dropped, has_gap, must_abort) = Default::default();
        let events = Queue::events(&native);
        let kilobytes = properties.get("queue.buffering.max.kbytes").and_then(|n| n.parse().ok());
        let capacity = kilobytes.unwrap_or(1_usize << 20).saturating_mul(1024);
        let has_java_partitioner =
            properties.get("partitioner").is_some_and(|name| name.starts_with("murmur2"));
        let shared = Arc::new(Shared {
            events,
            native,
            capacity,
            has_java_partitioner,
            is_shared: !properties.contains_key("transactional.id"),
            unanswered,
            skip_linger,
            dropped,
            has_gap,
            must_abort,
        });
        let collector = shared.clone();
        std::thread::Builder::new()
            .name("karafka-producer".into())
            .spawn(move || collector.collect())
            .map_err(|error| ClientError::new(Code::FAILED, error.to_string()))?;
        Ok(Self(shared))
    }

    /// Finds what is wrong with `properties`, without connecting anywhere.
    pub fn check(properties: &Properties) -> Result<(), ClientError> {
        Native::producer(&super::defaults::offline(properties)).map(drop)
    }

    /// Whether it must be replaced. That holds after a topic was recreated too: librdkafka then
    /// ignores the new leaders for as long as their epochs are below those of the old ones.
    pub fn is_broken(&self) -> bool {
        let is_outdated = self.0.native.topic_recreated_at.get().is_some();
        // Not while records are in flight, since a new client's could overtake them.
        is_outdated && (self.unanswered() == 0 || self.0.has_given_up())
            || self.0.native.fatal_error().is_some()
    }

    pub(super) fn ptr(&self) -> *mut ffi::rd_kafka_t {
        self.0.native.ptr()
    }

    pub(super) fn native(&self) -> &Arc<Native> {
        &self.0.native
    }

    /// Whether a TxnOffsetCommit or an EndTxn has ever got no response.
    pub fn is_in_doubt(&self) -> bool {
        self.0.native.is_in_doubt()
    }

    /// Whether a broker has ever refused a record. In transactions, librdkafka then leaves a gap in
    /// the partition's sequence numbers, which fails the next one that writes there.
    pub fn has_gap(&self) -> bool {
        self.0.has_gap.load(SeqCst)
    }

    pub fn unanswered(&self) -> usize {
        self.0.unanswered.load(SeqCst)
    }

    /// Queues a copy of `record`. Unless this fails, `on_result` is called exactly once.
    pub fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError> {
        if record.needs_java_partitioner && !self.0.has_java_partitioner {
            return Err(ClientError::invalid(
                "with this `partitioner`, a schedule and its cancellation could miss each other; \
                 use a producer without that property",
            ));
        }
        let topic = c_string(&record.topic, "the topic")?;
        let bytes = |bytes: &Option<Vec<u8>>| {
            let (ptr, size) = nullable(bytes.as_deref());
            let size = size.max(0).cast_unsigned();
            Value {
                mem: ffi::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 { ptr: ptr.cast_mut(), size },
            }
        };
        let headers = headers_of(record);
        let on_result = Box::into_raw(Box::new(on_result));
        let fields = [
            (Field::RD_KAFKA_VTYPE_TOPIC, Value { cstr: topic.as_ptr() }),
            (Field::RD_KAFKA_VTYPE_PARTITION, Value { i32_: record.partition.unwrap_or(-1) }),
            (Field::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: ffi::RD_KAFKA_MSG_F_COPY }),
            (Field::RD_KAFKA_VTYPE_KEY, bytes(&record.key)),
            (Field::RD_KAFKA_VTYPE_VALUE, bytes(&record.payload)),
            (Field::RD_KAFKA_VTYPE_TIMESTAMP, Value { i64_: timestamp.unwrap_or(0) }),
            (Field::RD_KAFKA_VTYPE_HEADERS, Value { headers }),
            (Field::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: on_result.cast() }),
        ]
        .map(|(vtype, u)| ffi::rd_kafka_vu_t { vtype, u });
        self.0.unanswered.fetch_add(1, SeqCst);
        // SAFETY: each value has its field's type, and the bytes are copied. On success librdkafka
        // owns the headers and gives `on_result` back in a report; on failure both are still ours.
        let queued = unsafe {
            let error = ffi::rd_kafka_produceva(self.0.native.ptr(), fields.as_ptr(), fields.len());
            ClientError::take(error).inspect_err(|_| {
                self.0.unanswered.fetch_sub(1, SeqCst);
                drop(Box::from_raw(on_result));
                if !headers.is_null() {
                    ffi::rd_kafka_headers_destroy(headers);
                }
            })
        };
        queued.map_err(|error| match error.code {
            // Waiting for room would never end.
            Code::QUEUE_FULL if record.payload.as_ref().map_or(0, Vec::len) > self.0.capacity => {
                let text = "the record is larger than `queue.buffering.max.kbytes`";
                ClientError::new(Code::MESSAGE_TOO_LARGE, text)
            }
            _ => error,
        })
    }

    pub fn skip_linger(self: Arc<Self>) -> NoLinger {
        self.0.skip_linger.fetch_add(1, SeqCst);
        self.0.events.interrupt();
        NoLinger(self)
    }
}

impl Drop for ProducerClient {
    fn drop(&mut self) {
        self.0.dropped.store(true, SeqCst);
        self.0.events.interrupt();
    }
}

impl Shared {
    fn collect(&self) {
        let mut problems = Throttle::default();
        let mut give_up_at = None;
        loop {
            if self.dropped.load(SeqCst) {
                if self.unanswered.load(SeqCst) == 0 {
                    return;
                }
                give_up_at.get_or_insert(Instant::now() + LINGER_AFTER_DROP);
            }
            let is_late = give_up_at.is_some_and(|at| Instant::now() >= at) || self.has_given_up();
            if is_late && self.unanswered.load(SeqCst) > 0 {
                let all = ffi::RD_KAFKA_PURGE_F_QUEUE | ffi::RD_KAFKA_PURGE_F_INFLIGHT;
                // SAFETY: the handle is live. Each purged record still gets its report.
                unsafe { ffi::rd_kafka_purge(self.native.ptr(), all) };
            }
            if self.unanswered.load(SeqCst) == 0 {
                self.must_abort.store(false, SeqCst);
            } else if self.must_abort.load(SeqCst) || self.is_rejected() {
                // SAFETY: the handle is live. Each purged record still gets its report.
                unsafe { ffi::rd_kafka_purge(self.native.ptr(), ffi::RD_KAFKA_PURGE_F_QUEUE) };
            }
            let is_wanted = self.skip_linger.load(SeqCst) > 0
                || self.dropped.load(SeqCst)
                || self.must_abort.load(SeqCst);
            let skips_linger = is_wanted && self.unanswered.load(SeqCst) > 0;
            match self.events.poll(if skips_linger {
                Duration::ZERO
            } else {
                Duration::from_secs(1)
            }) {
                // SAFETY: the handle is live. While this call lasts, nothing lingers.
                None if skips_linger => _ = unsafe { ffi::rd_kafka_flush(self.native.ptr(), 2) },
                Some(event) if event.kind() == ffi::RD_KAFKA_EVENT_DR => self.answer(event),
                Some(event) => {
                    let error = self.native.explain(event.error());
                    if problems.admits(error.code, Instant::now()) {
                        crate::event::log_line!(warn, "producer: {}", Escaped(&error.with_fix()));
                    }
                }
                None => {}
            }
        }
    }

    fn has_given_up(&self) -> bool {
        let recreated_at = self.native.topic_recreated_at.get();
        recreated_at.is_some_and(|at| at.elapsed() >= LINGER_AFTER_RECREATION)
    }

    /// Whether the brokers refuse it for good, so that queued records would only time out.
    fn is_rejected(&self) -> bool {
        self.native.auth.rejection().is_some()
    }

    /// Adds the real cause to the error of a record that was purged or timed out.
    fn explain(&self, error: ClientError) -> ClientError {
        match error.code {
            Code::PURGED | Code::PURGED_IN_FLIGHT if self.has_given_up() => ClientError::new(
                Code::FAILED,
                "a topic was recreated, so the producer is replaced; send the record again. It may \
                 have been written",
            ),
            Code::PURGED => match lock(&self.native.auth.denial).clone() {
                Some(denial) => ClientError::new(error.code, denial),
                None => self.native.auth.rejection().unwrap_or(error),
            },
            Code::MESSAGE_TIMED_OUT => match self.native.obstacle() {
                Some(obstacle) => ClientError::new(error.code, format!("{error}: {obstacle}")),
                None => error,
            },
            _ => error,
        }
    }

    fn answer(&self, reports: RawEvent<'_>) {
        let mut answers = Vec::new();
        // SAFETY: the event is live and lends each message once. Its opaque is the box from `send`.
        unsafe {
            while let Some(report) =
                ptr::NonNull::new(ffi::rd_kafka_event_message_next(reports.ptr()).cast_mut())
            {
                let report = report.as_ptr();
                let written =
                    Acknowledged { partition: (*report).partition, offset: (*report).offset };
                let code = ffi::code_at(&raw const (*report).err);
                if code.is_from_broker() && !code.is_unknown_topic() {
                    self.has_gap.store(true, SeqCst);
                }
                let result = code.result().map(|()| written).map_err(|error| self.explain(error));
                answers.push((Box::from_raw((*report)._private.cast::<OnResult>()), result));
            }
        }
        if !self.is_shared {
            // librdkafka queues the batches that were in flight behind a refused one again, where
            // they would wait out the transaction's timeout.
            let has_failed = self.must_abort.load(SeqCst) || answers.iter().any(|it| it.1.is_err());
            self.must_abort
                .store(has_failed && answers.len() < self.unanswered.load(SeqCst), SeqCst);
        }
        // Frees the records' room in the queue, before any sender that waits for room is woken.
        drop(reports);
        // A broker refuses a batch as a whole, and librdkafka may give each record that error.
        let blames = |result: &Result<_, ClientError>| {
            result.as_ref().is_err_and(|error| error.code.blames_record())
        };
        let is_ambiguous =
            self.is_shared && answers.len() > 1 && answers.iter().all(|it| blames(&it.1));
        for (on_result, mut result) in answers {
            if let (true, Err(error)) = (is_ambiguous, &mut result) {
                let text = format!("the broker refused its whole batch: {error}");
                *error = ClientError::new(Code::BATCH_REFUSED, text);
            }
            on_result(result);
            self.unanswered.fetch_sub(1, SeqCst);
        }
    }
}

/// The partition that the Java client chooses for a key.
#[cfg(feature = "testing")]
pub(crate) fn java_partition(key: &[u8], partitions: i32) -> i32 {
    let (bytes, none) = (key.as_ptr().cast(), ptr::null_mut());
    // SAFETY: the key is live for its length, and this partitioner reads no other pointer.
    unsafe {
        ffi::rd_kafka_msg_partitioner_murmur2(
            ptr::null(),
            bytes,
            key.len(),
            partitions.max(1),
            none,
            none,
        )
    }
}

/// A pointer and a length, where null has the length -1.
fn nullable(bytes: Option<&[u8]>) -> (*const c_void, isize) {
    bytes.map_or((ptr::null(), -1), |bytes| (bytes.as_ptr().cast(), bytes.len().cast_signed()))
}

/// A new header list that the caller owns, or null for a record without headers.
fn headers_of(record: &Record) -> *mut ffi::rd_kafka_headers_t {
    if record.headers.is_empty() {
        return ptr::null_mut();
    }
    // SAFETY: the list is new, and each name and value is copied by its given length.
    unsafe {
        let headers = ffi::rd_kafka_headers_new(record.headers.len());
        for (name, value) in &record.headers {
            let ((name, name_len), (value, len)) =
                (nullable(Some(name)), nullable(value.as_deref()));
            ffi::rd_kafka_header_add(headers, name.cast(), name_len, value, len.max(0));
        }
        headers
    }
}
