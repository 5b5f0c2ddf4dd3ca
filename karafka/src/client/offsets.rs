//! Reads and writes a group's offsets without joining it.
//!
//! It is a consumer that never subscribes. librdkafka's admin calls for the same work can abort the
//! process when the group's coordinator goes away.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::auth::AUTH_CHECK_INTERVAL;
use super::list::{List, entries_at};
use super::native::Native;
use super::{ClientError, Code, Entry, Queue, ffi};
use crate::properties::Properties;
use crate::sync::Detached;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Each topic that the client may describe, with whether each of its partitions has a leader.
pub(crate) type TopicList = BTreeMap<String, BTreeMap<i32, bool>>;

pub(crate) struct OffsetsClient(Detached<Arc<Handle>>);

struct Handle {
    events: Queue,
    native: Arc<Native>,
}

impl OffsetsClient {
    /// The timestamps that ask [`offsets_at`](Self::offsets_at) for the log's start and end.
    pub const EARLIEST: i64 = -2;
    pub const LATEST: i64 = -1;

    /// Connects as a consumer with these properties would, but looks at `group`.
    pub fn new(consumer: &Properties, group: &str) -> Result<Self, ClientError> {
        // With `read_committed`, an open transaction would block OffsetFetch and lower `LATEST`.
        Self::with_isolation(consumer, group, "read_uncommitted")
    }

    /// A client for which [`LATEST`](Self::LATEST) is the last stable offset.
    pub fn read_committed(consumer: &Properties, group: &str) -> Result<Self, ClientError> {
        Self::with_isolation(consumer, group, "read_committed")
    }

    fn with_isolation(
        consumer: &Properties,
        group: &str,
        level: &str,
    ) -> Result<Self, ClientError> {
        let mut properties = super::defaults::without_group(consumer);
        // Only members need these. A commit from outside is the same under either group protocol.
        for name in ["group.protocol", "group.remote.assignor", "max.poll.interval.ms"] {
            properties.remove(name);
        }
        properties.insert("group.id".into(), group.into());
        properties.insert("isolation.level".into(), level.into());
        let native = Native::consumer(&properties)?;
        Ok(Self(Detached::new(Arc::new(Handle { events: Queue::events(&native), native }))))
    }

    pub async fn topic_list(&self) -> Result<TopicList, ClientError> {
        self.call_blocking(topic_list).await
    }

    /// The commits that have taken effect, with their metadata.
    pub async fn committed(&self, partitions: Vec<Entry>) -> Result<Vec<Entry>, ClientError> {
        self.call_for_partitions(partitions, |native, list| {
            // SAFETY: the handle and the list are live for the call.
            unsafe { ffi::rd_kafka_committed(native.ptr(), list.ptr(), ffi::millis(TIMEOUT)) }
                .result()
                .map(|()| list.entries())
        })
        .await
    }

    /// Takes each entry's offset as a timestamp, and finds the first message at or after it. The
    /// answer is negative where there is none.
    pub async fn offsets_at(&self, times: Vec<Entry>) -> Result<Vec<Entry>, ClientError> {
        self.call_for_partitions(times, |native, list| {
            let timeout = ffi::millis(TIMEOUT);
            // SAFETY: the handle and the list are live for the call.
            unsafe { ffi::rd_kafka_offsets_for_times(native.ptr(), list.ptr(), timeout) }
                .result()
                .map(|()| list.entries())
        })
        .await
    }

    /// While the group has members, the broker refuses this with `UNKNOWN_MEMBER_ID`.
    pub async fn commit(&self, offsets: Vec<Entry>) -> Result<(), ClientError> {
        self.call_for_partitions(offsets, commit).await.map(drop)
    }

    /// Fails if any partition in the response has an error.
    async fn call_for_partitions(
        &self,
        entries: Vec<Entry>,
        call: fn(&Arc<Native>, &List) -> Result<Vec<Entry>, ClientError>,
    ) -> Result<Vec<Entry>, ClientError> {
        if entries.is_empty() {
            return Ok(entries);
        }
        let answers = self.call_blocking(move |native| call(native, &List::new(&entries))).await?;
        match answers.iter().find(|entry| entry.code != Code::OK) {
            Some(Entry { topic, partition, code, .. }) => {
                Err(ClientError::from(*code).about(&format!("{topic}/{partition}")))
            }
            None => Ok(answers),
        }
    }

    /// Uses a thread of its own, since tokio would wait for a `spawn_blocking` call at shutdown.
    async fn call_blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Arc<Native>) -> Result<T, ClientError> + Send + 'static,
    ) -> Result<T, ClientError> {
        let (handle, (done, mut result)) = (Arc::clone(&self.0), oneshot::channel());
        let work = move || drop(done.send(call(&handle.native)));
        let failed = |text| ClientError::new(Code::FAILED, text);
        let thread = std::thread::Builder::new().name("karafka-offsets".into());
        thread.spawn(work).map_err(|error| failed(error.to_string()))?;
        let mut connection_error = None;
        let result = loop {
            let result = tokio::time::timeout(AUTH_CHECK_INTERVAL, &mut result).await;
            connection_error = self.0.connection_error().or(connection_error);
            match result {
                Ok(result) => break result.map_err(|_| failed("the client stopped".into()))?,
                Err(_) => self.0.native.auth.lasting_refusal().map_or(Ok(()), Err)?,
            }
        };
        result.map_err(|error| match self.0.native.obstacle().or(connection_error) {
            Some(cause) if !error.code.is_from_broker() => {
                ClientError::new(error.code, format!("{error} ({cause})"))
            }
            _ => error,
        })
    }
}

impl Handle {
    /// The latest connection error. It explains a call's failure, which reports only a timeout.
    fn connection_error(&self) -> Option<ClientError> {
        let errors = std::iter::from_fn(|| Some(self.events.poll(Duration::ZERO)?.error()));
        errors.filter(|error| !matches!(error.code, Code::OK | Code::ALL_BROKERS_DOWN)).last()
    }
}

fn commit(native: &Arc<Native>, offsets: &List) -> Result<Vec<Entry>, ClientError> {
    let results = Queue::private(native);
    // SAFETY: the handle, the queue and the list are live, and the list is copied.
    unsafe {
        let (client, list) = (native.ptr(), offsets.ptr());
        ffi::rd_kafka_commit_queue(client, list, results.ptr(), ptr::null(), ptr::null_mut())
    }
    .result()?;
    let event = results.poll(TIMEOUT).ok_or(Code::TIMED_OUT)?;
    event.error().code.result()?;
    // SAFETY: the event is live, and lends its list.
    Ok(unsafe { entries_at(ffi::rd_kafka_event_topic_partition_list(event.ptr())) })
}

fn topic_list(native: &Arc<Native>) -> Result<TopicList, ClientError> {
    let (mut metadata, timeout) = (ptr::null(), ffi::millis(TIMEOUT));
    // SAFETY: the handle is live. On success the metadata is ours, and each of its arrays has the
    // length that stands beside it. No reference is made to a struct that holds an error code.
    unsafe {
        ffi::rd_kafka_metadata(native.ptr(), 1, ptr::null_mut(), &raw mut metadata, timeout)
            .result()?;
        let topic = |index| {
            let topic = (*metadata).topics.offset(index as isize);
            let partition = |index| {
                let partition = (*topic).partitions.offset(index as isize);
                ((*partition).id, (*partition).leader >= 0)
            };
            (ffi::string_at((*topic).topic), (0..(*topic).partition_cnt).map(partition).collect())
        };
        let topic_list = (0..(*metadata).topic_cnt).map(topic).collect();
        ffi::rd_kafka_metadata_destroy(metadata);
        Ok(topic_list)
    }
}
