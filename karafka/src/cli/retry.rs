//! Repeats requests while a leader or a coordinator moves.

use std::time::{Duration, Instant};

use super::error::Result;
use crate::client::ClientError;
use crate::text::Escaped;

/// For how long to hope that a connection, a topic or a partition's leader comes back.
const PATIENCE: Duration = Duration::from_secs(10);
const BACKOFF: Duration = Duration::from_millis(200);

/// Makes `request` until it succeeds or fails for good. Where the brokers keep saying to ask again,
/// it is the command's `--timeout` that ends this.
pub(super) async fn retried<T, F>(request: impl Fn() -> F) -> std::result::Result<T, ClientError>
where
    F: Future<Output = std::result::Result<T, ClientError>>,
{
    let (began, mut has_warned) = (Instant::now(), false);
    loop {
        match request().await {
            Err(error) if error.code.says_ask_again() => {
                // The error at the timeout cannot name the cause.
                if !has_warned && began.elapsed() > BACKOFF * 2 {
                    has_warned = true;
                    tracing::warn!(target: "karafka", "asking again: {}", Escaped(&error.text));
                }
            }
            Err(error) if error.code.may_pass() && began.elapsed() < PATIENCE => {}
            result => return result,
        }
        tokio::time::sleep(BACKOFF).await;
    }
}

/// Looks again while an election may be under way, and gives what it saw last.
pub(super) async fn until_online<T, F: Future<Output = Result<T>>>(
    look: impl Fn() -> F,
    is_online: impl Fn(&T) -> bool,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let seen = look().await?;
        if is_online(&seen) || began.elapsed() > PATIENCE {
            return Ok(seen);
        }
        tokio::time::sleep(BACKOFF).await;
    }
}
