//! Reads one partition, outside any group.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::code::c_string;
use super::native::Native;
use super::{ClientError, Code, Item, Queue, ffi};
use crate::chunk::Parts;
use crate::properties::Properties;

/// How long the broker may be silent before a read fails.
const PATIENCE: Duration = Duration::from_secs(15);

/// Dropping it may block.
pub(crate) struct ReaderClient {
    topic: NonNull<ffi::rd_kafka_topic_t>,
    partition: i32,
    /// Everything below it has been read.
    position: i64,
    /// Whether it has seen partition EOF: the last stable offset, under `read_committed`.
    has_met_end: bool,
    /// Kept to fail all later reads, since librdkafka would skip a corrupt batch and go on.
    failure: Option<ClientError>,
    arrived: Arc<Notify>,
    messages: Queue,
    events: Queue,
}

// SAFETY: a topic's handle may be used from any thread.
unsafe impl Send for ReaderClient {}

impl ReaderClient {
    /// Connects as a consumer with these properties would.
    pub fn new(consumer: &Properties, topic: &str, partition: i32) -> Result<Self, ClientError> {
        Self::starting_at(consumer, topic, partition, 0)
    }

    /// `position` must not be negative.
    pub fn starting_at(
        consumer: &Properties,
        topic: &str,
        partition: i32,
        position: i64,
    ) -> Result<Self, ClientError> {
        let native = Native::consumer(&super::defaults::without_group(consumer))?;
        let (name, arrived) = (c_string(topic, "a topic")?, Arc::<Notify>::default());
        let wake = arrived.clone();
        let messages = Queue::private(&native).waking(move || wake.notify_one());
        // SAFETY: the handle and the name are live; null means the default topic settings.
        let topic =
            unsafe { ffi::rd_kafka_topic_new(native.ptr(), name.as_ptr(), ptr::null_mut()) };
        let topic = NonNull::new(topic).ok_or(Code::INVALID_ARGUMENT)?;
        let events = Queue::events(&native);
        let reader = Self {
            topic,
            partition,
            position,
            has_met_end: false,
            failure: None,
            arrived,
            messages,
            events,
        };
        // A log that starts later is read from its start, by `auto.offset.reset`.
        // SAFETY: the topic and the queue are live.
        let started = unsafe {
            ffi::rd_kafka_consume_start_queue(
                topic.as_ptr(),
                partition,
                position,
                reader.messages.ptr(),
            )
        };
        if started == 0 { Ok(reader) } else { Err(Code::UNKNOWN_PARTITION.into()) }
    }

    /// Shows `visit` each message up to `end` that it has not seen, and perhaps some beyond.
    pub async fn read_to(
        &mut self,
        end: i64,
        visit: &mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Result<(), ClientError> {
        self.read_until(end, false, visit).await
    }

    /// As `read_to`, but stops at partition EOF. Returns whether it reached `end`.
    #[cfg(feature = "cli")]
    pub async fn read_towards(
        &mut self,
        end: i64,
        visit: &mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Result<bool, ClientError> {
        self.read_until(end, true, visit).await.map(|()| self.position >= end)
    }

    /// Everything below it has been read.
    #[cfg(feature = "cli")]
    pub fn position(&self) -> i64 {
        self.position
    }

    async fn read_until(
        &mut self,
        end: i64,
        or_stable_end: bool,
        visit: &mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Result<(), ClientError> {
        let is_done = |it: &Self| it.position >= end || (or_stable_end && it.has_met_end);
        while !is_done(self) {
            if self.read_some(visit)? {
                tokio::task::yield_now().await;
            } else if !is_done(self)
                && tokio::time::timeout(PATIENCE, self.arrived.notified()).await.is_err()
            {
                let text = format!(
                    "nothing has come after offset {} of {end}; its broker is away, or a transaction is open",
                    self.position
                );
                while self.events.poll(Duration::ZERO).is_some() {}
                return Err(self.events.explain(ClientError::new(Code::TIMED_OUT, text)));
            }
        }
        Ok(())
    }

    /// Returns whether there was anything.
    fn read_some(&mut self, visit: &mut dyn FnMut(Parts<'_>)) -> Result<bool, ClientError> {
        self.failure.clone().map_or(Ok(()), Err)?;
        while self.events.poll(Duration::ZERO).is_some() {}
        let fetched = self.messages.read();
        for item in fetched.items() {
            let position = match item {
                Item::Message(message) => {
                    visit(message);
                    message.offset + 1
                }
                Item::End(offset) => {
                    self.has_met_end = true;
                    offset
                }
                Item::Error(error) => return Err(self.failure.insert(error).clone()),
            };
            if position < self.position {
                return Err(ClientError::new(Code::FAILED, "the log was cut while it was read"));
            }
            self.position = position;
        }
        Ok(!fetched.emptied_queue())
    }
}

impl Drop for ReaderClient {
    fn drop(&mut self) {
        // SAFETY: the topic is live, this reference to it is ours, and the queues keep its client.
        unsafe {
            ffi::rd_kafka_consume_stop(self.topic.as_ptr(), self.partition);
            ffi::rd_kafka_topic_destroy(self.topic.as_ptr());
        }
    }
}
