//! The builder of a route's options.

use std::fmt::Display;
use std::time::Duration;

use karafka_rules::{InitialOffset, OffsetMetadataStrategy, OnFailure, Options, Setting, Value};

/// Options for one route, or defaults for a group's routes. Each option is inherited on its own.
///
/// A method is named for its attribute and option: `#[batch(max = 100)]` is `batch_max(100)`.
///
/// Numbers go from 1 to 1,000,000, and durations from 1 ms to 24 hours, unless a method says
/// otherwise.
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

    /// How long to wait for [`batch_min`](Self::batch_min) messages. The default is zero.
    pub fn batch_wait(self, wait: Duration) -> Self {
        self.with(Setting::BatchWait, Value::Duration(wait))
    }

    /// The wait before the first retry, which then grows exponentially. The default is 1 s.
    pub fn retry_backoff(self, wait: Duration) -> Self {
        self.with(Setting::Backoff, Value::Duration(wait))
    }

    /// The longest wait before a retry. The default is 30 s.
    pub fn retry_max_backoff(self, wait: Duration) -> Self {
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

    /// Lets a partition work on several keys at once, each in order. The key is the message's raw
    /// one, unless the route has a [`by`](super::TypedRoute::by).
    ///
    /// Setting any option of virtual partitions does this too.
    pub fn virtual_partitions(mut self) -> Self {
        self.0.enable_lanes();
        self
    }

    /// The most [virtual partitions](Self::virtual_partitions) of one partition, up to 16,384. The
    /// default is 16.
    pub fn virtual_partitions_max(self, lanes: usize) -> Self {
        self.with(Setting::MaxLanes, Value::Count(lanes as u64))
    }

    /// The most keys in one call of a [lane](Self::virtual_partitions). The default is 1.
    pub fn virtual_partitions_keys_per_call(self, keys: usize) -> Self {
        self.with(Setting::KeysPerCall, Value::Count(keys as u64))
    }

    /// What a failure does to the other [lanes](Self::virtual_partitions). The default is to
    /// collapse them.
    pub fn virtual_partitions_on_failure(self, then: OnFailure) -> Self {
        self.with(Setting::OnFailure, Value::OnFailure(then))
    }

    /// Which checkpoint of the [lanes](Self::virtual_partitions) is committed. The default is the
    /// exact one.
    pub fn virtual_partitions_offset_metadata_strategy(
        self,
        strategy: OffsetMetadataStrategy,
    ) -> Self {
        self.with(Setting::Strategy, Value::Strategy(strategy))
    }

    /// Parks a message that fails on its own, with the later ones of its key, and hands it out
    /// again after each of these waits. It needs a [`dead_letter_queue`](Self::dead_letter_queue).
    pub fn retry_later(self, waits: impl IntoIterator<Item = Duration>) -> Self {
        self.with(Setting::RetryLater, Value::Waits(waits.into_iter().collect()))
    }

    /// Moves a message that fails with a permanent error to this topic. Without one, such a
    /// message holds its partition.
    pub fn dead_letter_queue(self, topic: impl AsRef<str>) -> Self {
        self.with(Setting::DeadLetterTopic, Value::Topic(topic.as_ref().to_owned()))
    }

    /// Sends a message to the [`dead_letter_queue`](Self::dead_letter_queue) also for an error that
    /// is neither permanent nor transient, after this many retries, which may be 0.
    pub fn dead_letter_queue_max_retries(self, retries: u32) -> Self {
        self.with(Setting::MaxRetries, Value::Count(retries.into()))
    }

    /// Whether `ctx.offset_metadata()` may answer without asking the broker. By default it may.
    pub fn offset_metadata_cache(self, cache: bool) -> Self {
        self.with(Setting::MetadataCache, Value::Switch(cache))
    }

    /// The most messages of one partition in any stretch of [`throttle_per`](Self::throttle_per).
    /// The default is no limit.
    pub fn throttle_limit(self, messages: usize) -> Self {
        self.with(Setting::ThrottleLimit, Value::Count(messages as u64))
    }

    /// The time that [`throttle_limit`](Self::throttle_limit) is for. The default is 1 s.
    pub fn throttle_per(self, period: Duration) -> Self {
        self.with(Setting::ThrottlePer, Value::Duration(period))
    }

    /// Holds each message back until it is this old, which may be up to a year.
    pub fn delay(self, age: Duration) -> Self {
        self.with(Setting::Delay, Value::Duration(age))
    }

    /// Drops messages that are older than this, which may be up to a year and must be more than
    /// the [`delay`](Self::delay).
    pub fn expire(self, age: Duration) -> Self {
        self.with(Setting::Expire, Value::Duration(age))
    }

    /// Commits what a call sends and the offsets it consumed together, or not at all. It cannot go
    /// with manual marking or [virtual partitions](Self::virtual_partitions).
    pub fn transactional(mut self) -> Self {
        self.0.enable_transactions();
        self
    }

    /// The time zone of a [recurring task](super::Route::recurring)'s cron expression, by its IANA
    /// name, such as `Europe/Warsaw`. The default is UTC.
    pub fn recurring_zone(self, zone: impl AsRef<str>) -> Self {
        self.with(Setting::Zone, Value::Text(zone.as_ref().to_owned()))
    }

    /// Declares the topic, for the `topics` command to create, with the broker's defaults.
    ///
    /// Setting any of its options does this too. As a default it passes over patterns.
    pub fn declare(mut self) -> Self {
        self.0.declare();
        self
    }

    /// The number of partitions of the [declared](Self::declare) topic.
    pub fn declare_partitions(self, partitions: u32) -> Self {
        self.with(Setting::Partitions, Value::Count(partitions.into()))
    }

    /// The replicas of each partition of the [declared](Self::declare) topic, up to 32,767.
    pub fn declare_replication(self, replicas: u32) -> Self {
        self.with(Setting::Replication, Value::Count(replicas.into()))
    }

    /// One of the [declared](Self::declare) topic's own settings, such as `retention.ms`.
    pub fn declare_config(mut self, name: impl AsRef<str>, value: impl Display) -> Self {
        self.0.set_topic_config(name.as_ref(), &value.to_string());
        self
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
