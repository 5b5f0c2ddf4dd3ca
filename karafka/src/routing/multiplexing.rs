//! The builder of a group's number of connections.

use std::time::Duration;

use karafka_rules::{MultiplexingKey, MultiplexingOptions, Value};

/// How many connections a subscription group has in each process: `min <= boot <= max`.
///
/// Each connection is a member of the consumer group, with partitions of its own.
///
/// ```
/// use karafka::routing::{ConsumerGroup, Multiplexing};
///
/// let billing: ConsumerGroup =
///     ConsumerGroup::new("billing").multiplexing(Multiplexing::new(4).min(1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Multiplexing(pub(super) MultiplexingOptions);

impl Multiplexing {
    /// `max` connections, from 1 to 64. The number is fixed unless [`min`](Self::min) is lower.
    pub fn new(max: usize) -> Self {
        Self(MultiplexingOptions::new()).with(MultiplexingKey::Max, Value::Count(max as u64))
    }

    /// The fewest connections. The default is `max`, and static membership allows nothing else.
    pub fn min(self, connections: usize) -> Self {
        self.with(MultiplexingKey::Min, Value::Count(connections as u64))
    }

    /// The connections to start with. The default is half of `max`, rounded down, and at least
    /// [`min`](Self::min).
    pub fn boot(self, connections: usize) -> Self {
        self.with(MultiplexingKey::Boot, Value::Count(connections as u64))
    }

    /// How long the consumer group must be steady before a connection is added or removed, from
    /// 100 ms to 24 hours. The default is 60 s.
    pub fn scale_delay(self, delay: Duration) -> Self {
        self.with(MultiplexingKey::ScaleDelay, Value::Duration(delay))
    }

    fn with(mut self, key: MultiplexingKey, value: Value) -> Self {
        self.0.insert(key, value);
        self
    }
}
