//! librdkafka's declarations.
//!
//! The generated bindings type error codes as a closed enum, so a code from a newer broker would
//! be undefined behaviour. Functions that return one are declared again here with an integer, and
//! fields that hold one are read through [`code_at`].

use std::ffi::{CStr, c_char, c_int, c_void};

pub use rdkafka_sys::bindings::*;

/// An error code of librdkafka or of a broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Code(pub(super) c_int);

type Client = *mut rd_kafka_t;
type List = *mut rd_kafka_topic_partition_list_t;

unsafe extern "C" {
    #[cfg(feature = "opentelemetry")]
    pub safe fn rd_kafka_err2name(code: Code) -> *const c_char;
    pub safe fn rd_kafka_err2str(code: Code) -> *const c_char;
    pub fn rd_kafka_error_code(error: *const rd_kafka_error_t) -> Code;
    pub fn rd_kafka_event_error(event: *mut rd_kafka_event_t) -> Code;
    pub fn rd_kafka_fatal_error(client: Client, text: *mut c_char, size: usize) -> Code;
    pub fn rd_kafka_topic_result_error(result: *const rd_kafka_topic_result_t) -> Code;
    pub fn rd_kafka_ConfigResource_error(resource: *const rd_kafka_ConfigResource_t) -> Code;
    pub fn rd_kafka_subscribe(client: Client, topics: List) -> Code;
    pub fn rd_kafka_assign(client: Client, partitions: List) -> Code;
    pub fn rd_kafka_committed(client: Client, partitions: List, timeout_ms: c_int) -> Code;
    pub fn rd_kafka_offsets_for_times(client: Client, times: List, timeout_ms: c_int) -> Code;
    pub fn rd_kafka_commit_queue(
        client: Client,
        offsets: List,
        results: *mut rd_kafka_queue_t,
        callback: *const c_void,
        opaque: *mut c_void,
    ) -> Code;
    pub fn rd_kafka_metadata(
        client: Client,
        all_topics: c_int,
        topic: *mut rd_kafka_topic_t,
        metadata: *mut *const rd_kafka_metadata_t,
        timeout_ms: c_int,
    ) -> Code;
}

/// Reads an error code field as an integer.
///
/// # Safety
/// `field` must be valid for reads.
pub unsafe fn code_at(field: *const rd_kafka_resp_err_t) -> Code {
    // SAFETY: the caller vouches for the pointer, and both types are a C `int`.
    unsafe { field.cast::<Code>().read() }
}

/// Copies a C string, which may be null or not UTF-8.
///
/// # Safety
/// `text` must be null or point to a NUL-terminated string.
pub unsafe fn string_at(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: not null, and terminated as the caller vouches.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// Borrows bytes that may be null.
///
/// # Safety
/// `data` must be null, or valid for reads of `len` bytes for all of `'a`.
#[inline]
pub unsafe fn bytes_at<'a>(data: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: not null, and valid as the caller vouches.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), len) })
}

/// A buffer for the text of an error.
pub struct ErrorText([u8; Self::SIZE]);

impl ErrorText {
    pub const SIZE: usize = 512;

    pub fn new() -> Self {
        Self([0; Self::SIZE])
    }

    pub fn as_mut_ptr(&mut self) -> *mut c_char {
        self.0.as_mut_ptr().cast()
    }

    pub fn text(&self) -> String {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default().to_string_lossy().into_owned()
    }
}

pub fn millis(duration: std::time::Duration) -> c_int {
    duration.as_millis().try_into().unwrap_or(c_int::MAX)
}
