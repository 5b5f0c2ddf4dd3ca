//! Why a command did not do its work.

use std::fmt::Display;

use karafka_rules::Problem;

use super::Exit;
use super::logging::Log;
use crate::client::ClientError;
use crate::text::Escaped;
use crate::{ConfigError, StartError};

pub(super) type Result<T = ()> = std::result::Result<T, CommandError>;

#[derive(Debug)]
pub(super) struct CommandError {
    exit: Exit,
    /// Escaped already.
    text: String,
}

impl CommandError {
    /// The arguments or the settings are wrong.
    pub fn usage(cause: impl Display, fix: impl Display) -> Self {
        Self { exit: Exit::BadUsage, ..Self::failed(cause, fix) }
    }

    /// A request failed. `fix` gives way to what is known about a refused login or a missing ACL.
    pub fn of_request(what: impl Display, error: &ClientError, fix: &str) -> Self {
        match error.access_fix() {
            Some(fix) => Self::failed(format!("{what}: {error}"), fix),
            None => Self::failed(format!("{what}: {}", error.with_fix()), fix),
        }
    }

    /// For a failure that the command outlasts.
    pub fn warn(&self) {
        tracing::warn!(target: "karafka", "{}", self.text.lines().next().unwrap_or_default());
    }

    pub fn failed(cause: impl Display, fix: impl Display) -> Self {
        let (cause, fix) = (cause.to_string(), fix.to_string());
        Self { exit: Exit::Failed, text: format!("{}\n  help: {}", Escaped(&cause), Escaped(&fix)) }
    }
}

impl From<Problem> for CommandError {
    fn from(problem: Problem) -> Self {
        Self::usage(problem.message, problem.hint)
    }
}

impl From<ConfigError> for CommandError {
    fn from(error: ConfigError) -> Self {
        Self { exit: Exit::BadUsage, text: error.to_string() }
    }
}

impl From<StartError> for CommandError {
    fn from(error: StartError) -> Self {
        let exit = match error {
            StartError::Config(_) | StartError::Refused { .. } => Exit::BadUsage,
            _ => Exit::Failed,
        };
        Self { exit, text: error.to_string() }
    }
}

/// Tells the user of a failure.
pub(super) fn conclude(result: Result, log: Log) -> Exit {
    let Err(error) = result else { return Exit::Clean };
    log.fatal(error.text);
    error.exit
}
