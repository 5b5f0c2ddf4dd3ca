//! One admin call, and the wait for its result.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::client::auth::AUTH_CHECK_INTERVAL;
use crate::client::ffi::{self, ErrorText};
use crate::client::native::Native;
use crate::client::queue::RawEvent;
use crate::client::{ClientError, Code, Queue};

pub(super) use crate::client::ffi::rd_kafka_admin_op_t as Operation;

/// The arguments that every admin call takes. The pointers are live while this is borrowed.
pub(super) struct Call {
    pub client: *mut ffi::rd_kafka_t,
    pub options: *mut ffi::rd_kafka_AdminOptions_t,
    pub results: *mut ffi::rd_kafka_queue_t,
}

/// A result always comes, at the request's timeout if not before.
pub(super) struct Request {
    results: Queue,
    arrived: Arc<Notify>,
}

impl Request {
    /// `send` must make one call of this operation.
    pub fn send(
        client: &Arc<Native>,
        operation: Operation,
        timeout: Duration,
        send: impl FnOnce(&Call),
    ) -> Self {
        let arrived = Arc::<Notify>::default();
        let wake = arrived.clone();
        let results = Queue::private(client).waking(move || wake.notify_one());
        // SAFETY: the handle is live, the operation is a known one, and the buffer has its size.
        // The call copies the options.
        unsafe {
            let options = ffi::rd_kafka_AdminOptions_new(client.ptr(), operation);
            ffi::rd_kafka_AdminOptions_set_request_timeout(
                options,
                ffi::millis(timeout),
                ErrorText::new().as_mut_ptr(),
                ErrorText::SIZE,
            );
            send(&Call { client: client.ptr(), options, results: results.ptr() });
            ffi::rd_kafka_AdminOptions_destroy(options);
        }
        Self { results, arrived }
    }

    /// Blocks. Gives up once `is_wanted` is false.
    pub fn wait(&self, is_wanted: impl Fn() -> bool) -> Result<RawEvent<'_>, ClientError> {
        while is_wanted() {
            if let Some(event) = self.results.poll(AUTH_CHECK_INTERVAL) {
                return self.successful(event);
            }
            self.results.check_auth()?;
        }
        Err(ClientError::new(Code::FAILED, "the answer is no longer needed"))
    }

    pub async fn answer(&self) -> Result<RawEvent<'_>, ClientError> {
        loop {
            if let Some(event) = self.results.poll(Duration::ZERO) {
                return self.successful(event);
            }
            if tokio::time::timeout(AUTH_CHECK_INTERVAL, self.arrived.notified()).await.is_err() {
                self.results.check_auth()?;
            }
        }
    }

    fn successful<'a>(&self, event: RawEvent<'a>) -> Result<RawEvent<'a>, ClientError> {
        let error = event.error();
        if error.code == Code::OK { Ok(event) } else { Err(self.results.explain(error)) }
    }
}

/// # Safety
/// `get` must give an array that lives for all of `'a`, and store its length.
pub(super) unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut len = 0;
    let first = get(&raw mut len);
    // SAFETY: the caller vouches for a length above zero.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, len) } }
}

/// The only element of such an array.
///
/// # Safety
/// As for [`array()`].
pub(super) unsafe fn only<T: Copy>(
    get: impl FnOnce(*mut usize) -> *mut T,
) -> Result<T, ClientError> {
    // SAFETY: the caller vouches for the array.
    let first = unsafe { array(get) }.first().copied();
    first.ok_or_else(|| ClientError::new(Code::FAILED, "the broker's answer is empty"))
}
