//! Filters, which see messages before a consumer does.

use std::time::SystemTime;

use super::Message;
use crate::error::Result;

/// What a [`Filter`] wants done with a message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decision {
    /// Hand it on.
    Pass,
    /// Finish it without a call.
    Drop,
    /// Keep it in its place, with all behind it, and ask again at this time.
    HoldUntil(SystemTime),
}

/// Passes, drops or holds each message of a partition, in offset order.
///
/// `T` and `K` are the consumer's `payload` and `key` types. One is built from the app's state for
/// each assigned partition, and again after it panics or before it would see a message twice.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a filter for this consumer's messages",
    label = "not a filter",
    note = "write `impl karafka::Filter<{T}, {K}> for {Self}`"
)]
pub trait Filter<T = (), K = ()>: Send + 'static {
    /// Decides about one message. An error is that message's failure: it is retried, and holds
    /// back those behind it.
    fn decide(&mut self, message: Message<'_, T, K>) -> Result<Decision>;
}
