//! A route's options once defaults, enclosing modules and settings have been applied.

use std::time::Duration;

/// Where a group without a committed offset starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InitialOffset {
    /// The oldest message that the broker retains.
    #[default]
    Earliest,
    /// The first message written after the assignment.
    Latest,
}

/// Every option of one route, with a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effective {
    /// Where to start without a committed offset.
    pub initial_offset: InitialOffset,
    /// The most messages in one call.
    pub batch_max: usize,
    /// The messages to wait for, up to `batch_wait`.
    pub batch_min: usize,
    /// How long to wait for `batch_min` messages.
    pub batch_wait: Duration,
    /// The wait before the first retry.
    pub backoff: Duration,
    /// The longest wait before a retry.
    pub max_backoff: Duration,
    /// How long one call may run.
    pub timeout: Option<Duration>,
    /// Calls at once over all partitions of the route.
    pub max_in_flight: Option<usize>,
}

impl Default for Effective {
    fn default() -> Self {
        Self {
            initial_offset: InitialOffset::Earliest,
            batch_max: 500,
            batch_min: 1,
            batch_wait: Duration::ZERO,
            backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(30),
            timeout: None,
            max_in_flight: None,
        }
    }
}
