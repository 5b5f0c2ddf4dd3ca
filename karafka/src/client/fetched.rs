//! Reads a partition's queue in batches.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::LazyLock;

use super::{ClientError, Code, Queue, ffi};
use crate::chunk::Parts;

/// The most items that one read takes.
const CAPACITY: usize = 500;

/// What a partition's queue carries, in order.
pub(crate) enum Item<'a> {
    Message(Parts<'a>),
    /// Partition EOF, at this offset.
    End(i64),
    Error(ClientError),
}

/// Items that librdkafka still owns. Each pins a whole fetch response, so copy them and drop this.
pub(crate) struct Fetched<'a> {
    messages: [*mut ffi::rd_kafka_message_t; CAPACITY],
    len: usize,
    /// Each message's header section, where it cannot be borrowed.
    rebuilt_headers: Vec<Vec<u8>>,
    queue: PhantomData<&'a mut Queue>,
}

impl Queue {
    /// Takes what a partition's queue holds, up to a limit, without waiting.
    ///
    /// librdkafka forbids a batch read beside another, a seek, a pause or a change of assignment.
    /// All of those are left to the listener's thread.
    pub fn read(&mut self) -> Fetched<'_> {
        self.read_with(*KNOWN_LAYOUT)
    }

    fn read_with(&mut self, known_layout: bool) -> Fetched<'_> {
        let mut messages = [ptr::null_mut(); CAPACITY];
        // SAFETY: the queue is live, and the array has room for as many as are asked for.
        let len = unsafe {
            ffi::rd_kafka_consume_batch_queue(self.ptr(), 0, messages.as_mut_ptr(), CAPACITY)
        };
        let len = usize::try_from(len).unwrap_or(0);
        let to_rebuild = if known_layout { &[] } else { &messages[..len] };
        // SAFETY: the messages are live, and no other thread has them.
        let rebuilt_headers = to_rebuild.iter().map(|&m| unsafe { rebuild_headers(m) }).collect();
        Fetched { messages, len, rebuilt_headers, queue: PhantomData }
    }
}

impl Fetched<'_> {
    /// Whether the queue was left empty, so that the next item to arrive wakes its reader.
    pub fn emptied_queue(&self) -> bool {
        self.len == 0
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        (0..self.len).map(|index| self.item(index))
    }

    #[inline]
    fn item(&self, index: usize) -> Item<'_> {
        let message = self.messages[index];
        // SAFETY: the message and the bytes that it points to live until `self` is dropped. There
        // are no rebuilt headers only where `KNOWN_LAYOUT` holds.
        unsafe {
            let offset = (*message).offset;
            match ffi::code_at(&raw const (*message).err) {
                Code::OK => Item::Message(Parts {
                    offset,
                    timestamp: ffi::rd_kafka_message_timestamp(message, ptr::null_mut()),
                    key: ffi::bytes_at((*message).key, (*message).key_len),
                    value: ffi::bytes_at((*message).payload, (*message).len),
                    headers: match self.rebuilt_headers.get(index) {
                        Some(section) => section,
                        None => borrow_headers(message),
                    },
                }),
                Code::PARTITION_EOF => Item::End(offset),
                code => {
                    let text = ffi::string_at(ffi::rd_kafka_message_errstr(message));
                    Item::Error(ClientError::new(code, text))
                }
            }
        }
    }
}

impl Drop for Fetched<'_> {
    fn drop(&mut self) {
        for &message in &self.messages[..self.len] {
            // SAFETY: each is ours, and nothing borrows from it any more.
            unsafe { ffi::rd_kafka_message_destroy(message) }
        }
    }
}

/// The start of librdkafka's private `rd_kafka_msg_t`, of which a message is the first field.
///
/// The public call for headers allocates twice for each message, even one without any, which is a
/// quarter of the cost of consuming it. It also cuts names at a NUL. This gives the header section
/// as it came from the broker instead.
#[repr(C)]
struct PrivateMessage {
    public: ffi::rd_kafka_message_t,
    link: [*mut c_void; 2],
    flags: c_int,
    timestamp_type: c_int,
    timestamp: i64,
    parsed_headers: *mut c_void,
    status: c_int,
    broker_id: i32,
    headers_len: i32,
    headers: *const c_void,
}

/// The releases whose `rdkafka_msg.h` was compared with [`PrivateMessage`], for 64-bit targets.
const CHECKED_RELEASES: [c_int; 1] = [0x0210_00ff];

static KNOWN_LAYOUT: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: it has no preconditions.
    let version = unsafe { ffi::rd_kafka_version() };
    cfg!(target_pointer_width = "64") && CHECKED_RELEASES.contains(&version)
});

/// # Safety
/// `KNOWN_LAYOUT` must hold, and `message` must be a fetched message that lives for all of `'a`.
#[inline]
unsafe fn borrow_headers<'a>(message: *const ffi::rd_kafka_message_t) -> &'a [u8] {
    let message = message.cast::<PrivateMessage>();
    // SAFETY: the layout is the library's, and the section lies in the message's fetch response.
    unsafe {
        match usize::try_from((*message).headers_len) {
            // A section of one byte holds only a header count of zero.
            Ok(len @ 2..) => ffi::bytes_at((*message).headers, len).unwrap_or_default(),
            _ => &[],
        }
    }
}

/// # Safety
/// `message` must be live, and in use by no other thread: this call parses into it.
unsafe fn rebuild_headers(message: *const ffi::rd_kafka_message_t) -> Vec<u8> {
    const OK: ffi::rd_kafka_resp_err_t = ffi::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
    let (mut parsed, mut name, mut value, mut len) = (ptr::null_mut(), ptr::null(), ptr::null(), 0);
    let mut headers = Vec::new();
    // SAFETY: the message is live, and owns the names and values, which are copied below.
    unsafe {
        if ffi::rd_kafka_message_headers(message, &raw mut parsed) != OK {
            return Vec::new();
        }
        let out = (&raw mut name, &raw mut value, &raw mut len);
        while ffi::rd_kafka_header_get_all(parsed, headers.len(), out.0, out.1, out.2) == OK {
            headers.push((CStr::from_ptr(name).to_bytes(), ffi::bytes_at(value, len)));
        }
    }
    crate::header::encode(&headers)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::client::{Cluster, ConsumerClient, EmbeddedBroker, Entry, Notice};
    use crate::header::Headers;
    use crate::producer::Producer;
    use crate::record::Record;

    #[test]
    fn the_locked_librdkafka_takes_the_fast_path() {
        assert!(*KNOWN_LAYOUT, "compare `PrivateMessage` with this release, then list it");
    }

    #[tokio::test]
    async fn both_ways_to_read_headers_give_what_was_sent() {
        let broker = EmbeddedBroker::start(["orders"]).unwrap();
        let cluster = Cluster::embedded(broker.address());
        let producer = Producer::on_first_use(cluster.producer(&Default::default()), true).unwrap();
        let plain = Record::new("orders").partition(0).payload("p");
        let mut odd = plain.clone().header("a", "1").header("a", "").header("long", [7; 300]);
        odd.headers.push((b"\xff".into(), None));
        producer.send_all([plain.clone(), odd.clone()]).await.unwrap();

        for known_layout in [true, false] {
            let group = format!("group-{known_layout}");
            let properties = cluster.consumer(&group, &Default::default(), 1 << 20);
            let client = ConsumerClient::new(&properties, ["orders".into()], || ()).unwrap();
            let deadline = Instant::now() + Duration::from_secs(30);
            let mut queue = client.partition_queue("orders", 0, || ()).unwrap();
            let mut read = Vec::new();
            while read.len() < 2 {
                assert!(Instant::now() < deadline, "read only {read:?}");
                if let Some(Notice::Assign(_)) = client.poll() {
                    client.assign(&[Entry::new("orders".into(), 0, 0)]).unwrap();
                }
                for item in queue.read_with(known_layout).items() {
                    let Item::Message(message) = item else {
                        continue;
                    };
                    let headers = Headers::parse(message.headers);
                    let owned = headers.map(|h| (h.raw_name().to_vec(), h.value().map(Vec::from)));
                    read.push(owned.collect::<Vec<_>>());
                }
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            assert_eq!(read, [plain.headers.clone(), odd.headers.clone()]);
        }
    }
}
