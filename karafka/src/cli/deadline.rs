//! `--timeout`, within which a command ends whatever the brokers do.

use std::time::{Duration, Instant};

use clap::Arg;
use karafka_rules::{format_duration, parse_duration};

use super::arguments::Levels;
use super::error::{CommandError, Result};
use crate::text::Escaped;

const FLAG: &str = "timeout";
const DEFAULT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(super) struct Deadline {
    timeout: Duration,
    at: Instant,
}

impl Deadline {
    pub fn flag() -> Arg {
        (Arg::new(FLAG).long(FLAG).value_name("DURATION").value_parser(positive_duration))
            .help(format!("Give up after this long [default: {}]", format_duration(DEFAULT)))
    }

    /// It runs from now.
    pub fn read(arguments: Levels<'_>) -> Self {
        let timeout = arguments.last(FLAG).unwrap_or(DEFAULT);
        Self { timeout, at: crate::time::after(Instant::now(), timeout) }
    }

    /// The same timeout from now on, for one step of work that may last for as long as it advances.
    pub fn renewed(self) -> Self {
        Self { at: crate::time::after(Instant::now(), self.timeout), ..self }
    }

    /// `unfinished` says what is the case if the time runs out.
    pub async fn bound<T>(
        self,
        unfinished: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::time::timeout_at(self.at.into(), work).await.map_err(|_| {
            CommandError::failed(
                format!("after {}, {unfinished}", format_duration(self.timeout)),
                "check that the brokers can be reached, or raise `--timeout`",
            )
        })?
    }
}

/// Reads a flag's value.
pub(super) fn positive_duration(text: &str) -> std::result::Result<Duration, String> {
    match parse_duration(text) {
        Ok(Duration::ZERO) => Err("give a duration above zero, such as `30s`".to_owned()),
        result => result.map_err(|it| format!("{}; {}", Escaped(&it.message), Escaped(&it.hint))),
    }
}
