//! The record of a call that failed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::Hook;
use crate::error::{Blame, Error};
use crate::text::{Escaped, shortened};

/// The most bytes of an error's text that are kept.
const TEXT_LIMIT: usize = 2048;

/// How a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Error,
    Panic,
    Timeout,
}

/// An error, a panic or a timeout of one call. Displays as the error's text, escaped and bounded.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) hook: Hook,
    pub(crate) attempt: u32,
    pub(crate) cause: Cause,
    pub(crate) offset: Option<i64>,
    /// Whether the message at `offset` is known to have caused it.
    pub(crate) names_message: bool,
    error: Arc<UserError>,
    /// Rendered once, on the task of the call: an error's `Display` is the user's code.
    text: Arc<str>,
}

/// Its `Drop` is the user's code, so it runs in a task: never under a lock, or on a listener.
#[derive(Debug)]
struct UserError {
    error: Option<Error>,
    runtime: Option<Handle>,
}

impl Drop for UserError {
    fn drop(&mut self) {
        if let (Some(error), Some(runtime)) = (self.error.take(), &self.runtime) {
            runtime.spawn(async { drop(error) });
        }
    }
}

impl Failure {
    pub(crate) fn new(hook: Hook, attempt: u32, cause: Cause, error: Error) -> Self {
        let text = shortened(error.to_string(), TEXT_LIMIT);
        let text = shortened(Escaped(&text).to_string(), TEXT_LIMIT).into();
        let error = Arc::new(UserError { error: Some(error), runtime: Handle::try_current().ok() });
        Self { hook, attempt, cause, offset: None, names_message: false, error, text }
    }

    /// Says which message caused this.
    pub(crate) fn naming(self, offset: i64) -> Self {
        Self { offset: Some(offset), names_message: true, ..self }
    }

    /// The wait that the error asks for.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        if let Blame::Transient { retry_after } = self.error().blame() { retry_after } else { None }
    }

    /// The hook that failed.
    pub fn hook(&self) -> Hook {
        self.hook
    }

    /// Which try failed, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The message at fault where that is known, or else the call's first unfinished one.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// The error that the call returned, or one that describes its panic or timeout.
    pub fn error(&self) -> &Error {
        self.error.error.as_ref().expect("it is taken only when dropped")
    }

    /// Whether the call panicked.
    pub fn is_panic(&self) -> bool {
        self.cause == Cause::Panic
    }

    /// Whether the call was cancelled by the route's `timeout`.
    pub fn is_timeout(&self) -> bool {
        self.cause == Cause::Timeout
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("declined")]
    struct Declined(oneshot::Sender<()>);

    #[tokio::test]
    async fn the_error_is_not_dropped_by_whoever_drops_the_failure() {
        let (sender, mut dropped) = oneshot::channel();

        drop(Failure::new(Hook::Consume, 1, Cause::Error, Declined(sender).into()));

        assert_eq!(dropped.try_recv(), Err(oneshot::error::TryRecvError::Empty));
        dropped.await.unwrap_err();
    }
}
