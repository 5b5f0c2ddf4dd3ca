//! The built-in scheduler.

use std::sync::Arc;

use crate::worker::Handler;

pub(crate) fn handler() -> Arc<dyn Handler> {
    todo!()
}
