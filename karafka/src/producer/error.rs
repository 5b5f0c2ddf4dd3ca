//! Why a record was not written, or a transaction not committed.

use crate::client::{ClientError, Code};
use crate::text::{Escaped, shortened};

/// A record was refused, or the broker did not acknowledge it in time.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot send to `{}`: {}{}", Escaped(.topic), Escaped(&.cause.text), self.fix())]
pub struct SendError {
    topic: String,
    #[source]
    cause: ClientError,
}

impl SendError {
    pub(super) fn new(topic: &str, cause: ClientError) -> Self {
        Self { topic: shortened(topic.to_owned(), 256), cause }
    }

    /// The record's topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    pub(crate) fn code(&self) -> Code {
        self.cause.code
    }

    pub(crate) fn blames_record(&self) -> bool {
        self.cause.code.blames_record()
    }

    /// Whether it may succeed compressed and in a batch of its own.
    pub(crate) fn may_fit_alone(&self) -> bool {
        self.cause.code.is_too_large() || self.cause.code == Code::BATCH_REFUSED
    }

    /// Whether the record itself failed, and was not just failed along with its transaction.
    pub(crate) fn is_own(&self) -> bool {
        !self.cause.code.follows_from_transaction()
    }

    fn fix(&self) -> String {
        match (self.cause.code, self.cause.access_fix()) {
            (Code::TOPIC_AUTHORIZATION_FAILED, _) | (_, None) => self.fix_for_code().to_owned(),
            (Code::MESSAGE_TIMED_OUT, Some(fix)) => {
                format!("; {fix}. The record may have been written")
            }
            (_, Some(fix)) => format!("; {fix}"),
        }
    }

    fn fix_for_code(&self) -> &'static str {
        match self.cause.code {
            Code::TOPIC_AUTHORIZATION_FAILED => {
                "; give this app's principal the ACL Write on the topic"
            }
            code if code.is_unknown_topic() => "; create the topic, or correct its name",
            Code::UNKNOWN_PARTITION => "; choose a partition that the topic has",
            Code::MESSAGE_TOO_LARGE => {
                "; send less, or raise `message.max.bytes` here and `max.message.bytes` on the topic"
            }
            Code::MESSAGE_TIMED_OUT => {
                "; check that the brokers can be reached. The record may have been written"
            }
            _ if !self.is_own() => "; its transaction has failed, or its producer has stopped",
            _ => "",
        }
    }
}

/// A transaction could not begin, or was not committed as far as is known.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the transaction {}: {}",
    if *.may_have_committed { "may or may not be committed" } else { "is not committed" },
    Escaped(&.cause.with_fix())
)]
pub struct TransactionError {
    #[source]
    pub(crate) cause: ClientError,
    may_have_committed: bool,
}

impl TransactionError {
    pub(crate) fn aborted(cause: ClientError) -> Self {
        Self { cause, may_have_committed: false }
    }

    pub(crate) fn unknown(cause: ClientError) -> Self {
        Self { cause, may_have_committed: true }
    }

    /// Whether the outcome is unknown, as after a timeout: all records are committed, or none.
    /// Otherwise none is, and they can be sent again without a duplicate.
    pub fn may_have_committed(&self) -> bool {
        self.may_have_committed
    }
}
