//! Repeats requests while a leader or a coordinator moves.

use std::time::{Duration, Instant};

use super::error::Result;
use crate::client::ClientError;
use crate::text::Escaped;

/// How long to wait for a connection, a topic or a partition's leader to come back.
const RETRY_FOR: Duration = Duration::from_secs(10);
const BACKOFF: Duration = Duration::from_millis(200);

/// Repeats `request` until it succeeds or fails for good. An error that tells the client to ask
/// again is retried without limit, so the caller must set a deadline.
pub async fn retry<T, F>(request: impl Fn() -> F) -> std::result::Result<T, ClientError>
where
    F: Future<Output = std::result::Result<T, ClientError>>,
{
    let (began, mut has_warned) = (Instant::now(), false);
    loop {
        match request().await {
            Err(error) if error.code.says_ask_again() => {
                // Log the cause now, since the deadline's error will not know it.
                if !has_warned && began.elapsed() > BACKOFF * 2 {
                    has_warned = true;
                    tracing::warn!(target: "karafka", "asking again: {}", Escaped(&error.text));
                }
            }
            Err(error) if error.code.may_be_transient() && began.elapsed() < RETRY_FOR => {}
            result => return result,
        }
        tokio::time::sleep(BACKOFF).await;
    }
}

/// Repeats `fetch` while a leader election may be under way, and returns its last result.
pub async fn until_online<T, F: Future<Output = Result<T>>>(
    fetch: impl Fn() -> F,
    is_online: impl Fn(&T) -> bool,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let seen = fetch().await?;
        if is_online(&seen) || began.elapsed() > RETRY_FOR {
            return Ok(seen);
        }
        tokio::time::sleep(BACKOFF).await;
    }
}
