//! The time within which an operation ends, whatever the brokers do.

use std::time::{Duration, Instant};

use karafka_rules::format_duration;

use super::error::{OperationError, Result};

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    timeout: Duration,
    at: Instant,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { timeout, at: crate::time::after(Instant::now(), timeout) }
    }

    pub fn left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// Gives one step the whole timeout, for work that may go on as long as it makes progress.
    pub async fn bound_step<T>(
        self,
        state: &str,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        Self::after(self.timeout).bound(state, step).await
    }

    /// Fails when the time runs out. `state` tells the user what is then left undone or uncertain.
    pub async fn bound<T>(self, state: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout_at(self.at.into(), work).await.map_err(|_| {
            OperationError::failed(
                format!("after {}, {state}", format_duration(self.timeout)),
                "check that the brokers can be reached, or raise `--timeout`",
            )
        })?
    }
}
