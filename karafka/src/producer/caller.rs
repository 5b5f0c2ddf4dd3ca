//! Decides whose `flush` reports a record that failed after its `send` future was dropped.

use std::sync::{Arc, Mutex};

use super::SendError;
use crate::event::log_line;
use crate::sync::lock;

tokio::task_local! {
    static CURRENT: Caller;
}

/// A consumer's call, or all users of one producer outside calls.
#[derive(Clone, Default)]
pub(crate) struct Caller(Arc<Mutex<Option<SendError>>>);

impl Caller {
    /// Attributes to this caller every record that `work` sends, through any producer.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub(super) fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Keeps the first failure for the next flush. It is logged, since there may be no flush.
    pub(super) fn keep(&self, error: SendError) {
        lock(&self.0).get_or_insert_with(|| {
            log_line!(warn, "a record failed whose `send` was not awaited: {error}");
            error
        });
    }

    pub(super) fn take(&self) -> Result<(), SendError> {
        lock(&self.0).take().map_or(Ok(()), Err)
    }
}
