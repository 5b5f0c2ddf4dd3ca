//! A group member's calls that never wait for a broker.

use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::code::c_string;
use super::leave_state::LeaveState;
use super::list::{List, entries_at};
use super::native::Native;
use super::queue::RawEvent;
use super::{ClientError, Code, Entry, Queue, ffi};
use crate::properties::Properties;
use crate::sync::lock;

/// An event that the client delivers to its listener.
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
    /// From the statistics: how long there has been no rebalance and no change of a connection.
    Steady(Duration),
    /// A fatal error: the client must be replaced.
    Fatal(ClientError),
}

pub(crate) struct ConsumerClient {
    pub(super) events: Queue,
    pub(super) native: Arc<Native>,
    pub(super) leave_state: LeaveState,
}

impl ConsumerClient {
    /// Joins the group. `wake` is called when [`poll`](Self::poll) has something new.
    pub fn new(
        properties: &Properties,
        topics: impl IntoIterator<Item = String>,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, ClientError> {
        let native = Native::consumer(properties)?;
        let leave_state = LeaveState::new(properties);
        let wake = Arc::new(wake);
        if super::is_classic(properties) {
            native
                .interceptor
                .listings
                .start(properties.text("client.id", "rdkafka"), wake.clone());
        }
        let events = Queue::events(&native).waking(move || wake());
        let client = Self { events, native, leave_state };
        client.subscribe(topics).map(|()| client)
    }

    /// Replaces the subscription, unless the client is leaving its group.
    pub fn subscribe(&self, topics: impl IntoIterator<Item = String>) -> Result<(), ClientError> {
        let topics = Vec::from_iter(topics.into_iter().map(|it| Entry::new(it.into(), -1, -1)));
        let list = List::new(&topics);
        // SAFETY: the handle and the list are live, and the list is copied.
        let subscribe = || unsafe { ffi::rd_kafka_subscribe(self.native.ptr(), list.ptr()) };
        self.leave_state.unless_begun(subscribe).map_or(Ok(()), Code::result)
    }

    /// Finds what is wrong with `properties`, without connecting anywhere.
    pub fn check(properties: &Properties) -> Result<(), ClientError> {
        Native::consumer(&super::defaults::offline(properties)).map(drop)
    }

    /// The next notice, without waiting. Calling it also keeps the client in its group.
    pub fn poll(&self) -> Option<Notice> {
        loop {
            let event = self.events.poll(Duration::ZERO).or_else(|| self.release_listing())?;
            let error = event.error();
            if event.kind() == ffi::RD_KAFKA_EVENT_REBALANCE {
                self.leave_state.note_request();
            }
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

    /// Lets librdkafka have a listing that waits, unless a rebalance event is unanswered. An event
    /// that has just come may be one, and is returned instead.
    fn release_listing(&self) -> Option<RawEvent<'_>> {
        let mut event = None;
        self.native.interceptor.listings.release_if(|| {
            // This call returns only after librdkafka has handled the responses before it.
            let catch_up = || self.leave_state.unless_begun(|| self.is_cooperative());
            if self.leave_state.owes_answer() || catch_up().is_none() {
                return false;
            }
            // Under `debug`, that call writes to the log, so the queue is never empty here.
            event = self.events.poll(Duration::ZERO);
            event.is_none()
        });
        event
    }

    /// Whether a broker's connection waits for the end of a rebalance, with a listing's answer.
    pub fn holds_listing(&self) -> bool {
        self.leave_state.owes_answer() && self.native.interceptor.listings.is_holding()
    }

    fn note_answer(&self) {
        self.leave_state.note_answer();
        self.native.interceptor.listings.wake_if_holding();
    }

    /// When the coordinator last answered a classic member that had joined.
    pub fn last_heartbeat(&self) -> Option<Instant> {
        *lock(&self.native.interceptor.last_heartbeat)
    }

    /// Why the brokers keep refusing this client's connections, if they do.
    pub fn refusal(&self) -> Option<ClientError> {
        self.native.auth.lasting_refusal()
    }

    /// The same, if that is beyond doubt and its settings have never worked.
    pub fn rejection(&self) -> Option<ClientError> {
        self.native.auth.rejection()
    }

    /// Whether a topic has got more partitions since this was last asked.
    pub fn take_topic_growth(&self) -> bool {
        self.native.has_topic_grown.swap(false, std::sync::atomic::Ordering::SeqCst)
    }

    /// Whether the assignment was lost, as after a session timeout, and not revoked in order.
    pub fn assignment_lost(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { ffi::rd_kafka_assignment_lost(self.native.ptr()) != 0 }
    }

    /// Answers [`Notice::Assign`]. The partitions stay paused, so librdkafka never fetches them.
    pub fn assign(&self, partitions: &[Entry]) -> Result<(), ClientError> {
        // librdkafka can pause only a partition that it knows, and asking for a queue makes it known.
        let queue = |it: &Entry| {
            Queue::partition(&self.native, &c_string(&it.topic, "").ok()?, it.partition)
        };
        let _queues = Vec::from_iter(partitions.iter().map(queue));
        let (client, list) = (self.native.ptr(), List::new(partitions));
        if !partitions.is_empty() {
            // SAFETY: the handle and the list are live.
            unsafe { ffi::rd_kafka_pause_partitions(client, list.ptr()) };
        }
        // SAFETY: the handle and the list are live, and the list is copied.
        let answered = unsafe {
            match self.is_cooperative() {
                true => ClientError::take(ffi::rd_kafka_incremental_assign(client, list.ptr())),
                false => ffi::rd_kafka_assign(client, list.ptr()).result(),
            }
        };
        answered.inspect(|()| self.note_answer())
    }

    /// Answers [`Notice::Revoke`].
    pub fn unassign(&self, partitions: &[Entry]) -> Result<(), ClientError> {
        let (client, list) = (self.native.ptr(), List::new(partitions));
        // SAFETY: the handle and the list are live, and the list is copied; null means all.
        let answered = unsafe {
            match self.is_cooperative() {
                true => ClientError::take(ffi::rd_kafka_incremental_unassign(client, list.ptr())),
                false => ffi::rd_kafka_assign(client, ptr::null_mut()).result(),
            }
        };
        answered.inspect(|()| self.note_answer())
    }

    /// True under `cooperative-sticky` and under `group.protocol=consumer`.
    pub(super) fn is_cooperative(&self) -> bool {
        // SAFETY: the handle is live, and the name is static or null.
        let name = unsafe { ffi::string_at(ffi::rd_kafka_rebalance_protocol(self.native.ptr())) };
        name == "COOPERATIVE"
    }

    /// Sends a commit, whose result comes as [`Notice::Committed`]. Keep one in flight: they can
    /// overtake each other.
    pub fn commit(&self, offsets: &[Entry]) -> Result<(), ClientError> {
        self.commit_to(&self.events, offsets)
    }

    pub(super) fn commit_to(&self, results: &Queue, offsets: &[Entry]) -> Result<(), ClientError> {
        let (client, results, list) = (self.native.ptr(), results.ptr(), List::new(offsets));
        // SAFETY: the handle, the queue and the list are live, and the list is copied.
        unsafe {
            ffi::rd_kafka_commit_queue(client, list.ptr(), results, ptr::null(), ptr::null_mut())
        }
        .result()
    }

    #[cfg(feature = "fault-injection")]
    pub fn raise_fatal_error(&self) {
        let code = ffi::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__FAIL;
        // SAFETY: the handle is live, and the reason is copied.
        unsafe { ffi::rd_kafka_test_fatal_error(self.native.ptr(), code, c"injected".as_ptr()) };
    }
}
