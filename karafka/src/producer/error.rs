//! Why a record was not written.

use crate::client::{ClientError, Code};
use crate::text::{Escaped, shortened};

/// A record was refused, or the broker did not acknowledge it in time.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot send to `{}`: {}{}", Escaped(.topic), Escaped(&.cause.text), self.fix())]
pub struct SendError {
    topic: String,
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

    pub(crate) fn blames_record(&self) -> bool {
        matches!(
            self.cause.code,
            Code::MESSAGE_TOO_LARGE | Code::INVALID_ARGUMENT | Code::INVALID_RECORD
        )
    }

    fn fix(&self) -> &'static str {
        match self.cause.code {
            code if code.is_unknown_topic() => "; create the topic, or correct its name",
            Code::UNKNOWN_PARTITION => "; choose a partition that the topic has",
            Code::MESSAGE_TOO_LARGE => {
                "; send less, or raise `message.max.bytes` here and `max.message.bytes` on the topic"
            }
            Code::MESSAGE_TIMED_OUT => {
                "; check that the brokers can be reached. The record may have been written"
            }
            _ => "",
        }
    }
}
