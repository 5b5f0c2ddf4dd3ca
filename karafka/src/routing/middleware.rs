//! The middleware of a group, which is named before its routes' types are known.

use crate::consumer::Layer;
use crate::state::FromState;
use crate::{Batch, Ctx, Middleware, Next, Result};

/// Builds one from the state.
pub(super) type BuildUntyped<S> = fn(&S) -> Untyped;

/// A middleware that gets any consumer's offset metadata as the text that is stored.
pub(super) struct Untyped(Box<dyn Layer<String>>);

impl Untyped {
    pub fn of<M: Middleware + FromState<S>, S>(state: &S) -> Self {
        Self(Box::new(M::from_state(state)))
    }
}

impl Middleware for Untyped {
    async fn call<M: 'static>(&mut self, batch: &Batch, ctx: &Ctx<M>, next: Next<'_>) -> Result {
        let ctx = ctx.untyped();
        self.0.wrap(batch, &ctx, next).run().await
    }
}
