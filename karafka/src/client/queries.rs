//! A consumer's calls that wait for a broker. They never run on a listener's thread.

use std::ptr;
use std::time::Duration;

use super::code::c_string;
use super::list::List;
use super::{ClientError, Code, ConsumerClient, Entry, Queue, ffi};

impl ConsumerClient {
    /// The timestamp that asks [`offsets_at`](Self::offsets_at) for the latest offset.
    pub const LATEST: i64 = -1;

    /// The group's commits, with their metadata, in one request.
    pub fn committed(
        &self,
        partitions: &[Entry],
        timeout: Duration,
    ) -> Result<Vec<Entry>, ClientError> {
        let list = List::new(partitions);
        // SAFETY: the handle and the list are live for the call.
        unsafe { ffi::rd_kafka_committed(self.native.ptr(), list.ptr(), ffi::millis(timeout)) }
            .result()?;
        Ok(list.entries())
    }

    /// Commits and waits for the result. Only for partitions that the listener is not committing.
    pub fn commit_and_wait(&self, offsets: &[Entry], timeout: Duration) -> Result<(), ClientError> {
        let results = Queue::private(&self.native);
        let sent = self.leave_state.unless_begun(|| self.commit_to(&results, offsets));
        sent.ok_or(Code::UNKNOWN_MEMBER_ID)??;
        results.poll(timeout).ok_or(Code::TIMED_OUT)?.error().code.result()
    }

    /// Takes each entry's offset as a timestamp, and finds the first message at or after it. The
    /// answer is negative where there is none.
    pub fn offsets_at(
        &self,
        times: &[Entry],
        timeout: Duration,
    ) -> Result<Vec<Entry>, ClientError> {
        let (client, list) = (self.native.ptr(), List::new(times));
        // SAFETY: the handle and the list are live for the call.
        unsafe { ffi::rd_kafka_offsets_for_times(client, list.ptr(), ffi::millis(timeout)) }
            .result()?;
        Ok(list.entries())
    }

    /// Sends a Metadata request for a topic, and returns the topic's error code.
    pub fn topic_status(&self, topic: &str, timeout: Duration) -> Result<Code, ClientError> {
        let name = c_string(topic, "a topic")?;
        // SAFETY: the handle and the name are live; null means the default topic settings.
        let topic =
            unsafe { ffi::rd_kafka_topic_new(self.native.ptr(), name.as_ptr(), ptr::null_mut()) };
        if topic.is_null() {
            return Err(Code::INVALID_ARGUMENT.into());
        }
        let (client, mut metadata) = (self.native.ptr(), ptr::null());
        // SAFETY: the pointers are live, and this reference to the topic is ours to give up. On
        // success the metadata is ours, with `topic_cnt` topics.
        unsafe {
            let asked =
                ffi::rd_kafka_metadata(client, 0, topic, &raw mut metadata, ffi::millis(timeout));
            ffi::rd_kafka_topic_destroy(topic);
            asked.result()?;
            let status = match (*metadata).topic_cnt {
                1.. => ffi::code_at(&raw const (*(*metadata).topics).err),
                _ => Code::UNKNOWN_TOPIC,
            };
            ffi::rd_kafka_metadata_destroy(metadata);
            Ok(status)
        }
    }
}
