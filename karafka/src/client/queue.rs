//! librdkafka's queues, and the events that they carry.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use super::ClientError;
use super::ffi;
use super::native::Native;
use super::refusal::without_secrets;
use crate::sync::lock;
use crate::text::Escaped;

/// How librdkafka writes the id of a topic that has none, or that it has not seen yet.
const NO_TOPIC_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

type Wake = Box<dyn Fn() + Send + Sync>;

pub(super) struct Queue {
    queue: NonNull<ffi::rd_kafka_queue_t>,
    /// Boxed twice, as librdkafka holds a thin pointer to it.
    wake: Option<Box<Wake>>,
    client: Arc<Native>,
}

// SAFETY: each queue has a lock of its own.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// The queue of a client's own events, which for a consumer includes the group's.
    pub(super) fn events(client: &Arc<Native>) -> Self {
        // SAFETY: the handle is live. A client without a group has no consumer queue.
        let queue = unsafe {
            match ffi::rd_kafka_queue_get_consumer(client.ptr()) {
                queue if queue.is_null() => ffi::rd_kafka_queue_get_main(client.ptr()),
                queue => {
                    ffi::rd_kafka_poll_set_consumer(client.ptr());
                    queue
                }
            }
        };
        let queue = NonNull::new(queue).expect("every client has a main queue");
        Self { queue, wake: None, client: client.clone() }
    }

    /// A new queue, for the results of requests.
    pub(super) fn private(client: &Arc<Native>) -> Self {
        // SAFETY: the handle is live.
        let queue = NonNull::new(unsafe { ffi::rd_kafka_queue_new(client.ptr()) });
        Self {
            queue: queue.expect("it aborts rather than fail"),
            wake: None,
            client: client.clone(),
        }
    }

    pub(super) fn partition(client: &Arc<Native>, topic: &CStr, partition: i32) -> Option<Self> {
        // SAFETY: the handle and the name are live.
        let queue =
            unsafe { ffi::rd_kafka_queue_get_partition(client.ptr(), topic.as_ptr(), partition) };
        Some(Self { queue: NonNull::new(queue)?, wake: None, client: client.clone() })
    }

    /// Calls `wake` whenever the queue stops being empty: on one of librdkafka's threads and under
    /// the queue's lock, so it may only signal.
    pub(super) fn waking(mut self, wake: impl Fn() + Send + Sync + 'static) -> Self {
        unsafe extern "C" fn call(_: *mut ffi::rd_kafka_t, wake: *mut c_void) {
            // SAFETY: the queue owns the box, and removes this callback before freeing it.
            unsafe { (*wake.cast::<Wake>())() }
        }
        let wake: &Wake = self.wake.insert(Box::new(Box::new(wake)));
        let opaque = ptr::from_ref(wake).cast_mut().cast();
        // SAFETY: the queue is live, and `opaque` is what `call` expects.
        unsafe { ffi::rd_kafka_queue_cb_event_enable(self.ptr(), Some(call), opaque) };
        self
    }

    pub(super) fn ptr(&self) -> *mut ffi::rd_kafka_queue_t {
        self.queue.as_ptr()
    }

    /// The next event. Log events are written to the log, and not returned.
    pub(super) fn poll(&self, mut timeout: Duration) -> Option<RawEvent<'_>> {
        loop {
            // SAFETY: the queue is live, and the event that it gives is ours.
            let event = unsafe { ffi::rd_kafka_queue_poll(self.ptr(), ffi::millis(timeout)) };
            let event = RawEvent(NonNull::new(event)?, PhantomData);
            match event.kind() {
                ffi::RD_KAFKA_EVENT_LOG => event.log(&self.client),
                // Ignored: `bearer.rs` sets each new token without being asked.
                ffi::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH => {}
                ffi::RD_KAFKA_EVENT_ERROR => {
                    self.client.auth.note_error(&event.error().text);
                    return Some(event);
                }
                _ => return Some(event),
            }
            timeout = Duration::ZERO;
        }
    }

    /// Fails if the brokers keep refusing this queue's client, whose events it drains to find out.
    /// Does nothing for producers and group members, whose events are needed elsewhere.
    pub(super) fn check_auth(&self) -> Result<(), ClientError> {
        if !self.client.reads_offsets_only {
            return Ok(());
        }
        let events = Self::events(&self.client);
        while events.poll(Duration::ZERO).is_some() {}
        self.client.auth.lasting_refusal().map_or(Ok(()), Err)
    }

    pub(super) fn explain(&self, error: ClientError) -> ClientError {
        self.client.explain(error)
    }

    /// Makes the current or the next `poll` return.
    pub(super) fn interrupt(&self) {
        // SAFETY: the queue is live.
        unsafe { ffi::rd_kafka_queue_yield(self.ptr()) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is live. Removing the callback takes the lock under which it is
        // called, so it cannot be running when the box is freed.
        unsafe {
            if self.wake.is_some() {
                ffi::rd_kafka_queue_cb_event_enable(self.ptr(), None, ptr::null_mut());
            }
            ffi::rd_kafka_queue_destroy(self.ptr());
        }
    }
}

/// An event, which must not outlive its client.
pub(super) struct RawEvent<'a>(NonNull<ffi::rd_kafka_event_t>, PhantomData<&'a Queue>);

impl RawEvent<'_> {
    pub fn ptr(&self) -> *mut ffi::rd_kafka_event_t {
        self.0.as_ptr()
    }

    pub fn kind(&self) -> c_int {
        // SAFETY: the event is live.
        unsafe { ffi::rd_kafka_event_type(self.ptr()) }
    }

    /// The event's code, which is `OK` where all went well, and its text.
    pub fn error(&self) -> ClientError {
        // SAFETY: the event is live, and its text is copied.
        unsafe {
            let text = ffi::string_at(ffi::rd_kafka_event_error_string(self.ptr()));
            ClientError::new(ffi::rd_kafka_event_error(self.ptr()), without_secrets(text))
        }
    }

    fn log(&self, client: &Native) {
        let (mut facility, mut text, mut level) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the event is live, and the strings that it lends are copied.
        let (facility, text) = unsafe {
            ffi::rd_kafka_event_log(self.ptr(), &raw mut facility, &raw mut text, &raw mut level);
            (ffi::string_at(facility), ffi::string_at(text))
        };
        let text = without_secrets(text);
        // A broker that hangs up causes no error event.
        if facility == "FAIL" && level <= 6 {
            client.auth.note_error(&text);
        } else if facility == "ADDPARTS" && text.ends_with("Topic authorization failed") {
            let denial = text.find("Failed to add").map(|start| text[start..].to_owned());
            *lock(&client.auth.denial) = denial;
        } else if facility == "PARTCNT" && level <= 6 {
            client.has_topic_grown.store(true, SeqCst);
        } else if text.contains(" changed id from ") && !text.contains(NO_TOPIC_ID) {
            client.topic_recreated_at.get_or_init(Instant::now);
        }
        if level == 7 && !client.logs_debug {
            return;
        }
        // These have events of their own, which say more.
        let reported = matches!(&*facility, "FAIL" | "FATAL" | "OFFSET" | "COMMITFAIL")
            || text.contains("verification callback failed");
        crate::event::defer(move || {
            let text = Escaped(&text);
            match level {
                ..=4 if !reported => warn!(target: "librdkafka", facility, "{text}"),
                5 | 6 if !reported => info!(target: "librdkafka", facility, "{text}"),
                _ => debug!(target: "librdkafka", facility, "{text}"),
            }
        });
    }
}

impl Drop for RawEvent<'_> {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and nothing borrows from it any more.
        unsafe { ffi::rd_kafka_event_destroy(self.ptr()) }
    }
}
