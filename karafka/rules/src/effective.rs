//! A route's options once defaults, enclosing modules and settings have been applied.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::RouteKind;
use crate::recurring::Recurrence;

/// Where a group without a committed offset starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InitialOffset {
    /// The oldest message that the broker retains.
    #[default]
    Earliest,
    /// The first message written after the assignment.
    Latest,
}

/// What a partition with lanes does when a call fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnFailure {
    /// Works on one lane, in offset order, until it is one batch past the failure.
    #[default]
    Collapse,
    /// Makes only the failed keys wait.
    Isolate,
}

/// Which checkpoint a partition with lanes commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OffsetMetadataStrategy {
    /// That of the newest message below the committed offset.
    #[default]
    Exact,
    /// The one that was given last.
    Current,
}

/// The options of `#[virtual_partitions]`, but for `by`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VirtualPartitions {
    /// The most lanes on one partition.
    pub max: usize,
    /// The most keys in one call.
    pub keys_per_call: usize,
    /// What a failure does to the other lanes.
    pub on_failure: OnFailure,
    /// Which checkpoint is committed.
    pub offset_metadata_strategy: OffsetMetadataStrategy,
}

impl Default for VirtualPartitions {
    fn default() -> Self {
        Self {
            max: 16,
            keys_per_call: 1,
            on_failure: OnFailure::default(),
            offset_metadata_strategy: OffsetMetadataStrategy::default(),
        }
    }
}

/// The options of `#[dead_letter_queue]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetterQueue {
    /// The topic's name on the broker.
    pub topic: String,
    /// After how many retries an error that blames nobody is dead-lettered; never, if `None`.
    pub max_retries: Option<u32>,
}

/// The options of `#[throttle]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle {
    /// The most messages of one partition in any stretch of `per`.
    pub limit: usize,
    /// The length of that stretch.
    pub per: Duration,
}

/// The options of `#[declare]`. What is not given is left to the broker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declaration {
    /// The number of partitions.
    pub partitions: Option<i32>,
    /// The replicas of each partition.
    pub replication: Option<i32>,
    /// The topic's own settings, such as `retention.ms`.
    pub config: BTreeMap<String, String>,
}

/// How many connections a subscription group has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplexing {
    /// The fewest.
    pub min: usize,
    /// The most.
    pub max: usize,
    /// How many it starts with.
    pub boot: usize,
    /// How long the consumer group must have been steady before the number changes.
    pub scale_delay: Duration,
}

impl Default for Multiplexing {
    fn default() -> Self {
        Self { min: 1, max: 1, boot: 1, scale_delay: Duration::from_secs(60) }
    }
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
    /// The waits of a parked message, if messages that fail are parked.
    pub retry_later: Option<Vec<Duration>>,
    /// How long one call may run.
    pub timeout: Option<Duration>,
    /// Calls at once over all partitions of the route.
    pub max_in_flight: Option<usize>,
    /// Lanes, unless the route is a plain one.
    pub virtual_partitions: Option<VirtualPartitions>,
    /// Where messages that are at fault go.
    pub dead_letter_queue: Option<DeadLetterQueue>,
    /// Whether `offset_metadata()` answers without asking the broker.
    pub offset_metadata_cache: bool,
    /// A limit on the rate of messages.
    pub throttle: Option<Throttle>,
    /// How old a message must be before it is handed out.
    pub delay: Option<Duration>,
    /// How old a message may be before it is dropped.
    pub expire: Option<Duration>,
    /// Whether what a call sends and the offsets it consumed commit together.
    pub transactional: bool,
    /// What handles the route's messages.
    pub kind: RouteKind,
    /// The name and the times of a recurring task.
    pub recurring: Option<Recurrence>,
    /// Whether the route's topic is the text of a [`Pattern`](crate::Pattern).
    pub pattern: bool,
    /// What the `topics` command makes of the topic.
    pub declare: Option<Declaration>,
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
            retry_later: None,
            timeout: None,
            max_in_flight: None,
            virtual_partitions: None,
            dead_letter_queue: None,
            offset_metadata_cache: true,
            throttle: None,
            delay: None,
            expire: None,
            transactional: false,
            kind: RouteKind::Consumer,
            recurring: None,
            pattern: false,
            declare: None,
        }
    }
}
