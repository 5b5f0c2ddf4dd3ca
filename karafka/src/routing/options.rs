//! The builder of a route's options.

use std::time::Duration;

use karafka_rules::{InitialOffset, Options, Setting, Value};

/// Options for one route, or defaults for a group's routes. Each option is inherited on its own.
///
/// Numbers go from 1 to 1,000,000, and durations from 1 ms to 24 hours; `batch_wait` may be zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct RouteOptions(Options);

impl RouteOptions {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to start in a partition without a committed offset. The default is the earliest.
    pub fn initial_offset(self, offset: InitialOffset) -> Self {
        self.with(Setting::InitialOffset, Value::InitialOffset(offset))
    }

    /// The most messages in one call. The default is 500.
    pub fn batch_max(self, messages: usize) -> Self {
        self.with(Setting::BatchMax, Value::Count(messages as u64))
    }

    /// The messages to wait for, up to [`batch_wait`](Self::batch_wait). The default is 1.
    pub fn batch_min(self, messages: usize) -> Self {
        self.with(Setting::BatchMin, Value::Count(messages as u64))
    }

    /// How long to wait for [`batch_min`](Self::batch_min) messages. The default is not at all.
    pub fn batch_wait(self, wait: Duration) -> Self {
        self.with(Setting::BatchWait, Value::Duration(wait))
    }

    /// The wait before the first retry, which then grows exponentially. The default is 1 s.
    pub fn backoff(self, wait: Duration) -> Self {
        self.with(Setting::Backoff, Value::Duration(wait))
    }

    /// The longest wait before a retry. The default is 30 s.
    pub fn max_backoff(self, wait: Duration) -> Self {
        self.with(Setting::MaxBackoff, Value::Duration(wait))
    }

    /// Cancels a call that runs longer, and counts that as a failure. The default is no limit.
    pub fn timeout(self, limit: Duration) -> Self {
        self.with(Setting::Timeout, Value::Duration(limit))
    }

    /// The most calls at once, over all of the route's partitions in this process. The default is
    /// no limit.
    pub fn max_in_flight(self, calls: usize) -> Self {
        self.with(Setting::MaxInFlight, Value::Count(calls as u64))
    }

    fn with(mut self, setting: Setting, value: Value) -> Self {
        self.0.set(setting, value);
        self
    }

    pub(super) fn lay_over(mut self, earlier: &mut Options) {
        self.0.inherit(earlier);
        *earlier = self.0;
    }
}
