//! Runs the user's code.

use std::sync::Arc;

use crate::Consumer;

pub(crate) trait Handler: Send + Sync {}

impl Handler for () {}

pub(crate) fn handler<C: Consumer>(
    _build: impl Fn() -> C + Send + Sync + 'static,
    _format: C::Format,
    _key_format: C::KeyFormat,
) -> Arc<dyn Handler> {
    Arc::new(())
}
