//! Requests to the cluster through librdkafka's admin calls.

#[cfg(feature = "cli")]
mod activity;
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only commands change settings"))]
mod alterations;
mod groups;
mod listing;
mod request;
#[cfg(feature = "cli")]
mod retriable;
mod topics;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use groups::GroupMember;
pub(crate) use topics::{TopicId, TopicSettings, TopicShape};

use super::native::Native;
use super::{ClientError, Queue};
use crate::properties::Properties;

/// A client that belongs to no group. Dropping it may block.
pub(crate) struct AdminClient {
    events: Queue,
    native: Arc<Native>,
}

impl AdminClient {
    /// Connects as a consumer with these properties would.
    pub fn new(consumer: &Properties) -> Result<Self, ClientError> {
        let native = Native::consumer(&super::defaults::without_group(consumer))?;
        Ok(Self { events: Queue::events(&native), native })
    }

    /// The handle, for one more request.
    fn client(&self) -> &Arc<Native> {
        // Requests fail with errors of their own, and these would pile up.
        while self.events.poll(Duration::ZERO).is_some() {}
        &self.native
    }
}
