//! Notices requests of a transaction that went unanswered, which librdkafka repeats without a word.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::ffi::{self, rd_kafka_resp_err_t as Known};

const NAME: &CStr = c"karafka";
const END_TXN: i16 = 26;
const TXN_OFFSET_COMMIT: i16 = 28;

/// Raised for good once such a request may still reach the broker, during a later transaction.
#[derive(Default)]
pub(super) struct Doubt(Arc<AtomicBool>);

impl Doubt {
    /// # Safety
    /// `conf` must be live, and this must outlive it and the handle that is made of it.
    pub unsafe fn watch(&self, conf: *mut ffi::rd_kafka_conf_t) {
        let flag = Arc::as_ptr(&self.0).cast_mut().cast();
        // SAFETY: the caller vouches for `conf`, and for the flag's life.
        unsafe {
            ffi::rd_kafka_conf_interceptor_add_on_new(conf, NAME.as_ptr(), Some(on_new), flag)
        };
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(SeqCst)
    }
}

unsafe extern "C" fn on_new(
    client: *mut ffi::rd_kafka_t,
    _conf: *const ffi::rd_kafka_conf_t,
    flag: *mut c_void,
    _error: *mut c_char,
    _error_size: usize,
) -> Known {
    // SAFETY: librdkafka gives a live handle, and takes interceptors during this very call.
    unsafe {
        ffi::rd_kafka_interceptor_add_on_response_received(
            client,
            NAME.as_ptr(),
            Some(on_end),
            flag,
        )
    }
}

/// Runs before librdkafka reads the answer or repeats the request, so `result` is its own code.
unsafe extern "C" fn on_end(
    _client: *mut ffi::rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker_id: i32,
    api: i16,
    _version: i16,
    _correlation_id: i32,
    _size: usize,
    _round_trip: i64,
    result: Known,
    flag: *mut c_void,
) -> Known {
    if matches!(api, END_TXN | TXN_OFFSET_COMMIT) && result != Known::RD_KAFKA_RESP_ERR_NO_ERROR {
        // SAFETY: this is the flag from `watch`, which outlives the handle.
        unsafe { &*flag.cast::<AtomicBool>() }.store(true, SeqCst);
    }
    Known::RD_KAFKA_RESP_ERR_NO_ERROR
}
