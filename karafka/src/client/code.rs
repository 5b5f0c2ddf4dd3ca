//! librdkafka's errors.

use std::ffi::{CString, c_int};

pub(crate) use super::ffi::Code;
use super::ffi::{self, rd_kafka_resp_err_t as Known};

macro_rules! codes {
    ($($name:ident = $known:ident,)*) => {
        impl Code {
            $(pub const $name: Self = Self(Known::$known as c_int);)*
        }
    };
}

codes! {
    OK = RD_KAFKA_RESP_ERR_NO_ERROR,
    ALL_BROKERS_DOWN = RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN,
    ASSIGN_PARTITIONS = RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS,
    AUTHENTICATION = RD_KAFKA_RESP_ERR__AUTHENTICATION,
    BATCH_REFUSED = RD_KAFKA_RESP_ERR__INVALID_DIFFERENT_RECORD,
    CLUSTER_AUTHORIZATION_FAILED = RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED,
    CORRUPT_MESSAGE = RD_KAFKA_RESP_ERR_INVALID_MSG,
    FAILED = RD_KAFKA_RESP_ERR__FAIL,
    FATAL = RD_KAFKA_RESP_ERR__FATAL,
    FENCED = RD_KAFKA_RESP_ERR__FENCED,
    FENCED_INSTANCE_ID = RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID,
    FENCED_MEMBER_EPOCH = RD_KAFKA_RESP_ERR_FENCED_MEMBER_EPOCH,
    GROUP_AUTHORIZATION_FAILED = RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED,
    GROUP_ID_NOT_FOUND = RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND,
    UNSUPPORTED_FEATURE = RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE,
    ILLEGAL_GENERATION = RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION,
    INVALID_ARGUMENT = RD_KAFKA_RESP_ERR__INVALID_ARG,
    INVALID_CONFIG = RD_KAFKA_RESP_ERR_INVALID_CONFIG,
    INVALID_RECORD = RD_KAFKA_RESP_ERR_INVALID_RECORD,
    INVALID_REQUEST = RD_KAFKA_RESP_ERR_INVALID_REQUEST,
    INVALID_TIMESTAMP = RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP,
    LEADER_NOT_AVAILABLE = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
    MESSAGE_TIMED_OUT = RD_KAFKA_RESP_ERR__MSG_TIMED_OUT,
    MESSAGE_TOO_LARGE = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE,
    METADATA_TOO_LARGE = RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE,
    NO_TOKEN = RD_KAFKA_RESP_ERR__APPLICATION,
    NOT_OPEN = RD_KAFKA_RESP_ERR__NOT_CONFIGURED,
    OFFSET_OUT_OF_RANGE = RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE,
    OUT_OF_ORDER = RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER,
    POLICY_VIOLATION = RD_KAFKA_RESP_ERR_POLICY_VIOLATION,
    PURGED = RD_KAFKA_RESP_ERR__PURGE_QUEUE,
    PURGED_IN_FLIGHT = RD_KAFKA_RESP_ERR__PURGE_INFLIGHT,
    QUEUE_FULL = RD_KAFKA_RESP_ERR__QUEUE_FULL,
    REBALANCE_IN_PROGRESS = RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS,
    RECORD_LIST_TOO_LARGE = RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE,
    REPLICA_NOT_AVAILABLE = RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE,
    RESOLVE = RD_KAFKA_RESP_ERR__RESOLVE,
    SSL = RD_KAFKA_RESP_ERR__SSL,
    STALE_MEMBER_EPOCH = RD_KAFKA_RESP_ERR_STALE_MEMBER_EPOCH,
    TIMED_OUT = RD_KAFKA_RESP_ERR__TIMED_OUT,
    TOPIC_ALREADY_EXISTS = RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS,
    TOPIC_AUTHORIZATION_FAILED = RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    TRANSPORT = RD_KAFKA_RESP_ERR__TRANSPORT,
    UNRELEASED_INSTANCE_ID = RD_KAFKA_RESP_ERR_UNRELEASED_INSTANCE_ID,
    UNKNOWN_MEMBER_ID = RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID,
    UNKNOWN_PARTITION = RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION,
    UNKNOWN_TOPIC = RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC,
    UNKNOWN_TOPIC_ID = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID,
    UNKNOWN_TOPIC_OR_PARTITION = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART,
    UNSTABLE_OFFSET_COMMIT = RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT,
    WRONG_STATE = RD_KAFKA_RESP_ERR__STATE,
}

impl Code {
    /// From a response. A number below -1 would pass for one of librdkafka's own codes.
    pub fn of_broker(code: i16) -> Self {
        Self(code.max(-1).into())
    }

    /// Such as `MSG_SIZE_TOO_LARGE`.
    #[cfg(feature = "opentelemetry")]
    pub fn name(self) -> String {
        // SAFETY: `err2name` gives a static or thread-local string for any integer.
        let name = unsafe { ffi::string_at(ffi::rd_kafka_err2name(self)) };
        name.trim_start_matches('_').to_owned()
    }

    /// Whether a fetch that failed like this only met a change of leader, or a topic's creation or
    /// deletion.
    pub fn needs_new_metadata(self) -> bool {
        const CODES: [Known; 10] = [
            Known::RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH,
            Known::RD_KAFKA_RESP_ERR_INCONSISTENT_TOPIC_ID,
            Known::RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR,
            Known::RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
            Known::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
            Known::RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE,
            Known::RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE,
            Known::RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH,
            Known::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID,
            Known::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART,
        ];
        CODES.iter().any(|&code| self.0 == code as c_int)
    }

    /// Whether a send failed for something in its record, so that it will fail again.
    pub fn blames_record(self) -> bool {
        matches!(
            self,
            Self::MESSAGE_TOO_LARGE
                | Self::RECORD_LIST_TOO_LARGE
                | Self::INVALID_ARGUMENT
                | Self::INVALID_RECORD
                | Self::INVALID_TIMESTAMP
                | Self::CORRUPT_MESSAGE
        )
    }

    pub fn is_too_large(self) -> bool {
        matches!(self, Self::MESSAGE_TOO_LARGE | Self::RECORD_LIST_TOO_LARGE)
    }

    pub fn result(self) -> Result<(), ClientError> {
        if self == Self::OK { Ok(()) } else { Err(self.into()) }
    }

    /// Whether a commit that failed like this only met a rebalance.
    pub fn is_routine_for_commits(self) -> bool {
        matches!(
            self,
            Self::ILLEGAL_GENERATION
                | Self::REBALANCE_IN_PROGRESS
                | Self::STALE_MEMBER_EPOCH
                | Self::FENCED_MEMBER_EPOCH
        )
    }

    /// Whether a commit that fails with this code makes librdkafka delay its next heartbeat, under
    /// `group.protocol=consumer`.
    pub fn puts_off_heartbeat(self) -> bool {
        matches!(self, Self::UNKNOWN_MEMBER_ID | Self::STALE_MEMBER_EPOCH)
    }

    /// Whether a record with this error failed only because its transaction did.
    pub fn follows_from_transaction(self) -> bool {
        matches!(
            self,
            Self::PURGED | Self::PURGED_IN_FLIGHT | Self::WRONG_STATE | Self::FATAL | Self::FENCED
        )
    }

    /// Whether an OffsetFetch may have failed with this code because a transaction is open.
    pub fn is_waiting_for_transaction(self) -> bool {
        matches!(self, Self::TIMED_OUT | Self::UNSTABLE_OFFSET_COMMIT)
    }

    pub fn is_from_broker(self) -> bool {
        // -1 is the broker's "unknown error", and librdkafka's own codes are below it.
        self.0 >= -1 && self != Self::OK
    }

    pub fn is_unreachable(self) -> bool {
        matches!(self, Self::TRANSPORT | Self::RESOLVE | Self::ALL_BROKERS_DOWN)
    }

    pub fn is_unknown_topic(self) -> bool {
        matches!(self, Self::UNKNOWN_TOPIC | Self::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub(crate) struct ClientError {
    pub code: Code,
    pub text: String,
}

impl ClientError {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }

    pub fn invalid(why: impl ToString) -> Self {
        Self::new(Code::INVALID_ARGUMENT, why.to_string())
    }

    /// Prefixes the text with `subject`.
    pub fn about(self, subject: &str) -> Self {
        Self { text: format!("{subject}: {self}"), ..self }
    }

    /// The text, and what to do about it where librdkafka's words would mislead.
    pub fn with_fix(&self) -> String {
        const FIXES: [(&str, &str); 8] = [
            (
                "Inconsistent group protocol",
                "the group's running members use other assignors. Set \
                 `partition.assignment.strategy` to theirs, which for librdkafka is \
                 `range,roundrobin`, and replace them one by one. To move to `cooperative-sticky` \
                 afterwards, stop all members, remove the setting and start them again",
            ),
            ("OpenSSL not available at build time", "build karafka with its `tls` feature"),
            (
                "Offset metadata string too large",
                "store smaller checkpoints, or raise the broker's `offset.metadata.max.bytes`",
            ),
            (
                "fenced by a newer instance",
                "another member has taken the partition over, or the transaction outlasted \
                 `transaction.timeout.ms`",
            ),
            ("mechanism GSSAPI", "set `sasl.mechanism` to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"),
            (
                "`enable.idempotence` is true",
                "karafka's producer is idempotent, so remove the property or set \
                 `enable.idempotence=false`",
            ),
            (
                ".location failed",
                "check that the file exists, can be read and is PEM, and that a key has the right \
                 `ssl.key.password`",
            ),
            (
                "Invalid session timeout",
                "keep `session.timeout.ms` between the broker's `group.min.session.timeout.ms` \
                 and `group.max.session.timeout.ms`",
            ),
        ];
        let fix = FIXES.iter().find(|(sign, _)| self.text.contains(sign)).map(|(_, fix)| *fix);
        match self.access_fix().or(fix) {
            Some(fix) => format!("{self}; {fix}"),
            None => self.text.clone(),
        }
    }

    /// Reads and frees an error object; null means success.
    ///
    /// # Safety
    /// `error` must be null, or an error object that the caller owns.
    pub(super) unsafe fn take(error: *mut ffi::rd_kafka_error_t) -> Result<(), Self> {
        // SAFETY: the object is null, or live and ours, and it is read before it is freed.
        unsafe { Self::read(error).inspect_err(|_| ffi::rd_kafka_error_destroy(error)) }
    }

    /// # Safety
    /// `error` must be null, which means success, or a live error object.
    pub(super) unsafe fn read(error: *const ffi::rd_kafka_error_t) -> Result<(), Self> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the object is live, and its text is copied.
        unsafe {
            Err(Self::new(
                ffi::rd_kafka_error_code(error),
                ffi::string_at(ffi::rd_kafka_error_string(error)),
            ))
        }
    }
}

impl From<Code> for ClientError {
    fn from(code: Code) -> Self {
        // SAFETY: `err2str` gives a static or thread-local string for any integer.
        let text = unsafe { ffi::string_at(ffi::rd_kafka_err2str(code)) };
        Self { code, text }
    }
}

/// `what` names the text in the error, which never quotes it: it may be a secret.
pub(super) fn c_string(text: &str, what: &str) -> Result<CString, ClientError> {
    CString::new(text).map_err(|_| ClientError::invalid(format!("{what} contains a NUL")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_from_a_newer_broker_is_an_ordinary_error() {
        assert!(Code(9999).result().unwrap_err().text.contains("9999"));
    }
}
