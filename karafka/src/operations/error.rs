//! Why an operation did not do its work.

use std::fmt::Display;

use karafka_rules::Problem;

use crate::client::ClientError;
use crate::text::Escaped;
use crate::{ConfigError, StartError};

pub type Result<T = ()> = std::result::Result<T, OperationError>;

/// Displays as the cause and a line of help, both escaped.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct OperationError {
    /// The request or the settings are wrong, so trying again cannot help.
    pub is_invalid: bool,
    text: String,
}

impl OperationError {
    pub fn invalid(cause: impl Display, fix: impl Display) -> Self {
        Self { is_invalid: true, ..Self::failed(cause, fix) }
    }

    /// A Kafka request failed. For a refused login or a missing ACL, its own hint replaces `fix`.
    pub fn of_request(what: impl Display, error: &ClientError, fix: &str) -> Self {
        match error.access_fix() {
            Some(fix) => Self::failed(format!("{what}: {error}"), fix),
            None => Self::failed(format!("{what}: {}", error.with_fix()), fix),
        }
    }

    pub fn failed(cause: impl Display, fix: impl Display) -> Self {
        let (cause, fix) = (cause.to_string(), fix.to_string());
        Self { is_invalid: false, text: format!("{}\n  help: {}", Escaped(&cause), Escaped(&fix)) }
    }
}

impl From<Problem> for OperationError {
    fn from(problem: Problem) -> Self {
        Self::invalid(problem.message, problem.hint)
    }
}

impl From<ConfigError> for OperationError {
    fn from(error: ConfigError) -> Self {
        Self { is_invalid: true, text: error.to_string() }
    }
}

impl From<StartError> for OperationError {
    fn from(error: StartError) -> Self {
        let is_invalid = matches!(error, StartError::Config(_) | StartError::Refused { .. });
        Self { is_invalid, text: error.to_string() }
    }
}
