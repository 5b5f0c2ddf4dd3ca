//! Code that wraps each `consume`.

use std::fmt;

use super::{Batch, Ctx};
use crate::error::Result;
use crate::state::FromState;
use crate::sync::BoxFuture;

/// Wraps each call of [`consume`](super::Consumer::consume), whatever the consumer's types.
///
/// Implement it with `async fn`, and name it in `#[middleware(..)]`. One is built from the app's
/// state with each consumer instance, and dropped with it. It is part of the call: the call's span,
/// timeout and transaction cover it, and its panic is the call's failure.
///
/// ```
/// use karafka::prelude::*;
/// use karafka::{Middleware, Next};
///
/// #[karafka::component]
/// struct Timed;
///
/// impl Middleware for Timed {
///     async fn call(&mut self, batch: &Batch, ctx: &Ctx, next: Next<'_>) -> karafka::Result {
///         let began = std::time::Instant::now();
///         let result = next.run().await;
///         println!("{} messages of {} took {:?}", batch.len(), ctx.topic(), began.elapsed());
///         result
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a middleware",
    label = "not a middleware",
    note = "write `impl karafka::Middleware for {Self}`"
)]
pub trait Middleware: Send + 'static {
    /// Gets the consumer's messages, undecoded, and its context, in which offset metadata is the
    /// text that is stored.
    ///
    /// What it returns stands for the consumer's result. So `Ok` finishes the batch, unless marking
    /// is manual, even if `next` failed or was never run.
    fn call(
        &mut self,
        batch: &Batch,
        ctx: &Ctx,
        next: Next<'_>,
    ) -> impl Future<Output = Result> + Send;
}

/// The rest of a call: the middleware further in, and then the consumer.
#[must_use = "the consumer is not called unless this is run"]
pub struct Next<'a>(BoxFuture<'a, Result>);

impl<'a> Next<'a> {
    /// Runs it, and gives its result. Dropping the future cancels it, and the consumer is then
    /// built anew, as after a timeout.
    pub async fn run(self) -> Result {
        self.0.await
    }

    /// `consume` inside `layers`, the first of them outermost.
    pub(crate) fn through(
        layers: &'a mut [Box<dyn Layer>],
        batch: &'a Batch,
        ctx: &'a Ctx,
        consume: BoxFuture<'a, Result>,
    ) -> Self {
        layers.iter_mut().rfold(Self(consume), |next, layer| layer.wrap(batch, ctx, next))
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

/// A middleware, with its type erased.
pub(crate) trait Layer: Send {
    fn wrap<'a>(&'a mut self, batch: &'a Batch, ctx: &'a Ctx, next: Next<'a>) -> Next<'a>;
}

/// Builds a middleware from the app's state.
pub(crate) type BuildLayer<S> = fn(&S) -> Box<dyn Layer>;

pub(crate) fn build_layer<M: Middleware + FromState<S>, S>(state: &S) -> Box<dyn Layer> {
    Box::new(M::from_state(state))
}

impl<W: Middleware> Layer for W {
    fn wrap<'a>(&'a mut self, batch: &'a Batch, ctx: &'a Ctx, next: Next<'a>) -> Next<'a> {
        // A `call` that is no `async fn` may do work at once, which has to wait for its turn.
        Next(Box::pin(async move { self.call(batch, ctx, next).await }))
    }
}
