//! What a consumer implements, and what its calls are given.

mod batch;
mod codec;
mod ctx;
mod declared;
mod filter;
mod message;
mod metadata;
mod middleware;
mod shared;

pub use batch::{Batch, Messages};
pub(crate) use codec::Codec;
pub(crate) use ctx::{Answer, Host};
pub use ctx::{CommitError, Ctx, Revoked, Stopping};
pub use declared::{Construct, Declared};
pub use filter::{Decision, Filter};
pub use message::{Message, Position};
pub use metadata::MetadataError;
pub(crate) use middleware::{BuildLayer, Layer, build_layer};
pub use middleware::{Middleware, Next};
pub use shared::Shared;
pub(crate) use shared::SharedValues;

use crate::error::Result;
use crate::event::Closed;

/// Handles the messages of one partition, or of one lane of it, for one assignment.
///
/// Implement it, with `async fn`, on a struct that has `#[karafka::consumer]`. An instance is
/// never called twice at once. After a panic or a timeout it is dropped without further calls,
/// and a new one is built.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a consumer",
    label = "not a consumer",
    note = "write `#[karafka::consumer]` on its struct, and `impl Consumer for {Self}`"
)]
#[allow(unused_variables)]
pub trait Consumer: Declared {
    /// Handles the next messages, which are in offset order.
    ///
    /// `Ok` finishes the batch, unless marking is manual. After an error, the messages that were
    /// not marked come again once the route's backoff has passed.
    fn consume(
        &mut self,
        batch: &Batch<Self::Payload, Self::Key>,
        ctx: &Ctx<Self::Metadata>,
    ) -> impl Future<Output = Result> + Send;

    /// Runs before an instance's other calls, and is retried with backoff until it succeeds.
    /// A partition's first instance is built when it is assigned, with or without a backlog.
    fn initialized(&mut self, ctx: &Ctx<Self::Metadata>) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// The next offset to read, for consumers that keep offsets in a store of their own. `None`
    /// means the group's committed offset. Like a commit, an offset beyond the log's end is taken
    /// for a sign that the log is a new one, which is then read from its start.
    ///
    /// Runs once for each assignment, before fetching, and is retried with backoff.
    fn start_offset(
        &mut self,
        ctx: &Ctx<Self::Metadata>,
    ) -> impl Future<Output = Result<Option<i64>>> + Send {
        async { Ok(None) }
    }

    /// Runs between batches, as often as the consumer's `tick` argument says.
    fn tick(&mut self, ctx: &Ctx<Self::Metadata>) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// Runs each time the partition's end has been reached and everything before it handled.
    fn eofed(&mut self, ctx: &Ctx<Self::Metadata>) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// The instance's last call. Its marks are committed, unless the partition is lost.
    fn closed(
        &mut self,
        ctx: &Ctx<Self::Metadata>,
        reason: Closed,
    ) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }
}
