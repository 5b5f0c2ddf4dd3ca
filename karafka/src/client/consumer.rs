//! A group member's calls that never wait for a broker.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::code::c_string;
use super::list::{List, entries_at};
use super::native::Native;
use super::{ClientError, Code, Entry, Queue, ffi};
use crate::properties::Properties;

/// How long a dropped client keeps trying to leave its group. librdkafka gives up sooner, at the
/// session timeout, unless that is very long.
const LONGEST_LEAVE: Duration = Duration::from_secs(120);

/// What the client has to tell its listener.
#[derive(Debug)]
pub(crate) enum Notice {
    /// The group waits for [`ConsumerClient::assign`].
    Assign(Vec<Entry>),
    /// The group waits for [`ConsumerClient::unassign`].
    Revoke {
        partitions: Vec<Entry>,
        lost: bool,
    },
    /// The result of the commit in flight, for the whole request and for each partition.
    Committed(Code, Vec<Entry>),
    Error(ClientError),
    /// By its statistics, the member has been steady for this long.
    Steady(Duration),
    /// The client is of no more use.
    Fatal(ClientError),
}

pub(crate) struct ConsumerClient {
    events: Queue,
    pub(super) native: Arc<Native>,
    /// It has no static id, and uses the classic protocol.
    is_classic_dynamic: bool,
}

impl ConsumerClient {
    /// Joins the group. `wake` is called when [`poll`](Self::poll) has something new.
    pub fn new<'a>(
        properties: &Properties,
        topics: impl IntoIterator<Item = &'a str>,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, ClientError> {
        let native = Native::consumer(properties)?;
        let is_classic_dynamic =
            super::is_classic(properties) && !properties.contains_key("group.instance.id");
        let client =
            Self { events: Queue::events(&native).waking(wake), native, is_classic_dynamic };
        let topics: Vec<_> = topics.into_iter().map(|t| Entry::new(t.into(), -1, -1)).collect();
        // SAFETY: the handle and the list are live, and the list is copied.
        unsafe { ffi::rd_kafka_subscribe(client.native.ptr(), List::new(&topics).ptr()) }
            .result()?;
        Ok(client)
    }

    /// Finds what is wrong with `properties`, without connecting anywhere.
    pub fn check(properties: &Properties) -> Result<(), ClientError> {
        Native::consumer(&super::defaults::offline(properties)).map(drop)
    }

    /// The next notice, without waiting. Calling it also keeps the client in its group.
    pub fn poll(&self) -> Option<Notice> {
        loop {
            let event = self.events.poll(Duration::ZERO)?;
            let error = event.error();
            // SAFETY: the event is live, and lends its list, or null where it has none.
            let partitions =
                unsafe { entries_at(ffi::rd_kafka_event_topic_partition_list(event.ptr())) };
            return Some(match event.kind() {
                ffi::RD_KAFKA_EVENT_REBALANCE if error.code == Code::ASSIGN_PARTITIONS => {
                    Notice::Assign(partitions)
                }
                ffi::RD_KAFKA_EVENT_REBALANCE => {
                    Notice::Revoke { partitions, lost: self.assignment_lost() }
                }
                ffi::RD_KAFKA_EVENT_OFFSET_COMMIT => Notice::Committed(error.code, partitions),
                ffi::RD_KAFKA_EVENT_ERROR => match self.native.fatal_error() {
                    Some(fatal) => Notice::Fatal(fatal),
                    None => Notice::Error(self.native.explain(error)),
                },
                ffi::RD_KAFKA_EVENT_STATS => {
                    // SAFETY: the event is live, and its text is copied.
                    let json = unsafe { ffi::string_at(ffi::rd_kafka_event_stats(event.ptr())) };
                    Notice::Steady(super::statistics::steady_for(&json))
                }
                _ => continue,
            });
        }
    }

    /// Why the brokers keep turning this client away, if they do.
    pub fn refusal(&self) -> Option<ClientError> {
        self.native.admission.lasting_refusal()
    }

    /// The same, if that is beyond doubt and its settings have never worked.
    pub fn rejection(&self) -> Option<ClientError> {
        self.native.admission.rejection()
    }

    /// Whether the group has given up on this member.
    pub fn assignment_lost(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { ffi::rd_kafka_assignment_lost(self.native.ptr()) != 0 }
    }

    /// Gives a partition a queue of its own. Call it before assigning the partition, and only
    /// after its earlier queue is dropped: dropping that one would disable this one's `wake`.
    pub fn partition_queue(
        &self,
        topic: &str,
        partition: i32,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Queue, ClientError> {
        let queue = Queue::partition(&self.native, &c_string(topic, "a topic")?, partition);
        Ok(queue.ok_or(Code::UNKNOWN_PARTITION)?.waking(wake))
    }

    /// Answers [`Notice::Assign`], with the offsets to fetch from.
    pub fn assign(&self, partitions: &[Entry]) -> Result<(), ClientError> {
        let (client, list) = (self.native.ptr(), List::new(partitions));
        // SAFETY: the handle and the list are live, and the list is copied.
        unsafe {
            match self.is_cooperative() {
                true => ClientError::take(ffi::rd_kafka_incremental_assign(client, list.ptr())),
                false => ffi::rd_kafka_assign(client, list.ptr()).result(),
            }
        }
    }

    /// Answers [`Notice::Revoke`].
    pub fn unassign(&self, partitions: &[Entry]) -> Result<(), ClientError> {
        let (client, list) = (self.native.ptr(), List::new(partitions));
        // SAFETY: the handle and the list are live, and the list is copied; null means all.
        unsafe {
            match self.is_cooperative() {
                true => ClientError::take(ffi::rd_kafka_incremental_unassign(client, list.ptr())),
                false => ffi::rd_kafka_assign(client, ptr::null_mut()).result(),
            }
        }
    }

    /// True under `cooperative-sticky` and under `group.protocol=consumer`.
    fn is_cooperative(&self) -> bool {
        // SAFETY: the handle is live, and the name is static or null.
        let name = unsafe { ffi::string_at(ffi::rd_kafka_rebalance_protocol(self.native.ptr())) };
        name == "COOPERATIVE"
    }

    /// Stops fetching, and voids what the partitions' queues hold. A pause outlasts a revocation.
    pub fn pause(&self, partitions: &[Entry]) {
        if partitions.is_empty() {
            return;
        }
        // SAFETY: the handle and the list are live.
        unsafe { ffi::rd_kafka_pause_partitions(self.native.ptr(), List::new(partitions).ptr()) };
    }

    /// Fetches from these offsets on, whether paused or not, and voids what the queues hold.
    /// Returns the partitions that could not start, as happens right after an assignment.
    pub fn fetch_from(&self, partitions: &[Entry]) -> Vec<Entry> {
        // The first seek keeps the resume from fetching at the old position. The second wakes the
        // broker's thread, which a resume leaves asleep for up to a second.
        let (moved, mut failed) = self.seek(partitions);
        if !moved.is_empty() {
            // SAFETY: the handle and the list are live.
            unsafe { ffi::rd_kafka_resume_partitions(self.native.ptr(), List::new(&moved).ptr()) };
            failed.extend(self.seek(&moved).1);
        }
        failed
    }

    fn seek(&self, partitions: &[Entry]) -> (Vec<Entry>, Vec<Entry>) {
        if partitions.is_empty() {
            return Default::default();
        }
        let list = List::new(partitions);
        // It waits only for librdkafka's main thread. Each entry's code tells what an error would.
        // SAFETY: the handle and the list are live, and the error object is ours.
        let _ = unsafe {
            ClientError::take(ffi::rd_kafka_seek_partitions(self.native.ptr(), list.ptr(), 5000))
        };
        list.entries().into_iter().partition(|entry| entry.code == Code::OK)
    }

    /// The offset after the last record taken from each queue, transaction markers included.
    /// The answer keeps the order of the question.
    pub fn positions(&self, partitions: &[Entry]) -> Vec<Entry> {
        let list = List::new(partitions);
        // SAFETY: the handle and the list are live.
        unsafe { ffi::rd_kafka_position(self.native.ptr(), list.ptr()) };
        list.entries()
    }

    /// The log's offsets, as of the last fetch; negative before one.
    pub fn watermarks(&self, topic: &str, partition: i32) -> Range<i64> {
        let (mut low, mut high) = (-1, -1);
        if let Ok(topic) = c_string(topic, "a topic") {
            let (client, topic) = (self.native.ptr(), topic.as_ptr());
            // SAFETY: all pointers are live for the call.
            unsafe {
                ffi::rd_kafka_get_watermark_offsets(
                    client,
                    topic,
                    partition,
                    &raw mut low,
                    &raw mut high,
                )
            };
        }
        low..high
    }

    /// Sends a commit, whose result comes as [`Notice::Committed`]. Keep one in flight: they can
    /// overtake each other.
    pub fn commit(&self, offsets: &[Entry]) -> Result<(), ClientError> {
        let (client, results, list) = (self.native.ptr(), self.events.ptr(), List::new(offsets));
        // SAFETY: the handle, the queue and the list are live, and the list is copied.
        unsafe {
            ffi::rd_kafka_commit_queue(client, list.ptr(), results, ptr::null(), ptr::null_mut())
        }
        .result()
    }

    /// Begins to leave the group. Keep polling and answering until [`has_left`](Self::has_left).
    pub fn leave(&self) -> Result<(), ClientError> {
        let (client, events) = (self.native.ptr(), self.events.ptr());
        // A cooperative member that closes while it holds nothing does not tell the group, whose
        // next rebalance then waits a session timeout for it. One that unsubscribes does.
        if self.is_classic_dynamic && self.holds_nothing() {
            // SAFETY: the handle is live.
            unsafe { ffi::rd_kafka_unsubscribe(client) };
        }
        // SAFETY: the handle and the queue are live, and the error object is ours.
        unsafe { ClientError::take(ffi::rd_kafka_consumer_close_queue(client, events)) }
    }

    #[cfg(feature = "fault-injection")]
    pub fn raise_fatal_error(&self) {
        let code = ffi::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__FAIL;
        // SAFETY: the handle is live, and the reason is copied.
        unsafe { ffi::rd_kafka_test_fatal_error(self.native.ptr(), code, c"injected".as_ptr()) };
    }

    fn holds_nothing(&self) -> bool {
        let mut list = ptr::null_mut();
        // SAFETY: the handle is live. The list stays null on failure, and is otherwise ours.
        unsafe {
            ffi::rd_kafka_assignment(self.native.ptr(), &raw mut list);
            let is_empty = list.as_ref().is_some_and(|list| list.cnt == 0);
            if !list.is_null() {
                ffi::rd_kafka_topic_partition_list_destroy(list);
            }
            is_empty
        }
    }

    pub fn has_left(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { ffi::rd_kafka_consumer_closed(self.native.ptr()) != 0 }
    }
}

/// Leaves the group first, which can take a session timeout. A handle that is destroyed with a
/// commit or a leave unanswered waits just as long, but with a thread that spins.
impl Drop for ConsumerClient {
    fn drop(&mut self) {
        let deadline = Instant::now() + LONGEST_LEAVE;
        // It fails after a fatal error, and does nothing a second time.
        if self.has_left() || self.leave().is_err() && self.native.fatal_error().is_some() {
            return;
        }
        // The listener may have taken a request of the group's, and left it unanswered.
        let _ = self.unassign(&[]);
        while !self.has_left() && Instant::now() < deadline {
            match self.poll() {
                Some(Notice::Assign(_) | Notice::Revoke { .. }) => _ = self.unassign(&[]),
                Some(_) => {}
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }
}
