//! Which errors of a request are worth a retry.

use crate::client::Code;
use crate::client::ffi::{self, rd_kafka_resp_err_t as Known};

/// Retriable broker errors. librdkafka's admin and offset calls pass most of them on to the caller.
const ASK_AGAIN: [Known; 19] = [
    Known::RD_KAFKA_RESP_ERR_BROKER_NOT_AVAILABLE,
    Known::RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS,
    Known::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS,
    Known::RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE,
    Known::RD_KAFKA_RESP_ERR_FENCED_LEADER_EPOCH,
    Known::RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR,
    Known::RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
    Known::RD_KAFKA_RESP_ERR_NETWORK_EXCEPTION,
    Known::RD_KAFKA_RESP_ERR_NOT_CONTROLLER,
    Known::RD_KAFKA_RESP_ERR_NOT_COORDINATOR,
    Known::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
    Known::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    Known::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
    Known::RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE,
    Known::RD_KAFKA_RESP_ERR_REPLICA_NOT_AVAILABLE,
    Known::RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
    Known::RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED,
    Known::RD_KAFKA_RESP_ERR_UNKNOWN_LEADER_EPOCH,
    Known::RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT,
];

/// These come from a broker that restarts or has not heard of a new topic yet, but also from a
/// wrong address or a deleted topic.
const MAY_PASS: [Known; 6] = [
    Known::RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN,
    Known::RD_KAFKA_RESP_ERR__TRANSPORT,
    Known::RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION,
    Known::RD_KAFKA_RESP_ERR__WAIT_COORD,
    Known::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_ID,
    Known::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART,
];

impl Code {
    /// Whether a broker has answered that the same request should be made again.
    pub fn says_ask_again(self) -> bool {
        self.is_among(&ASK_AGAIN)
    }

    /// Whether the same request may succeed in a moment, though it may as well never do so.
    pub fn may_be_transient(self) -> bool {
        self.is_among(&MAY_PASS)
    }

    fn is_among(self, codes: &[Known]) -> bool {
        // SAFETY: a reference is valid for reads.
        codes.iter().any(|known| self == unsafe { ffi::code_at(known) })
    }
}
