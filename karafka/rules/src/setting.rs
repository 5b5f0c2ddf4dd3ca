//! The options that a route, or any level above it, may set.
//!
//! `docs/architecture.md` has the steps to add one.

use crate::{Effective, Problem, Value, ValueKind, did_you_mean, quoted};

/// One option of a route. Each sets one field of [`Effective`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    /// `#[initial_offset(..)]`
    InitialOffset,
    /// `#[batch(max = ..)]`
    BatchMax,
    /// `#[batch(min = ..)]`
    BatchMin,
    /// `#[batch(wait = ..)]`
    BatchWait,
    /// `#[retry(backoff = ..)]`
    Backoff,
    /// `#[retry(max_backoff = ..)]`
    MaxBackoff,
    /// `#[retry_later(..)]`
    RetryLater,
    /// `#[timeout(..)]`
    Timeout,
    /// `#[max_in_flight(..)]`
    MaxInFlight,
    /// `#[virtual_partitions(max = ..)]`
    MaxLanes,
    /// `#[virtual_partitions(keys_per_call = ..)]`
    KeysPerCall,
    /// `#[virtual_partitions(on_failure = ..)]`
    OnFailure,
    /// `#[virtual_partitions(offset_metadata_strategy = ..)]`
    Strategy,
    /// `#[dead_letter_queue(..)]`
    DeadLetterTopic,
    /// `#[dead_letter_queue(max_retries = ..)]`
    MaxRetries,
    /// `#[offset_metadata(cache = ..)]`
    MetadataCache,
    /// `#[throttle(limit = ..)]`
    ThrottleLimit,
    /// `#[throttle(per = ..)]`
    ThrottlePer,
    /// `#[delay(..)]`
    Delay,
    /// `#[expire(..)]`
    Expire,
    /// `#[declare(partitions = ..)]`
    Partitions,
    /// `#[declare(replication = ..)]`
    Replication,
    /// `#[recurring(cron = ..)]`
    Cron,
    /// `#[recurring(zone = ..)]`
    Zone,
}

struct Spec {
    name: &'static str,
    kind: ValueKind,
    example: &'static str,
}

impl Setting {
    /// Every setting.
    pub const ALL: [Self; 24] = [
        Self::InitialOffset,
        Self::BatchMax,
        Self::BatchMin,
        Self::BatchWait,
        Self::Backoff,
        Self::MaxBackoff,
        Self::RetryLater,
        Self::Timeout,
        Self::MaxInFlight,
        Self::MaxLanes,
        Self::KeysPerCall,
        Self::OnFailure,
        Self::Strategy,
        Self::DeadLetterTopic,
        Self::MaxRetries,
        Self::MetadataCache,
        Self::ThrottleLimit,
        Self::ThrottlePer,
        Self::Delay,
        Self::Expire,
        Self::Partitions,
        Self::Replication,
        Self::Cron,
        Self::Zone,
    ];

    #[rustfmt::skip]
    fn spec(self) -> Spec {
        use ValueKind as Kind;
        let (name, kind, example) = match self {
            Self::InitialOffset => ("initial_offset", Kind::INITIAL_OFFSET, "latest"),
            Self::BatchMax => ("batch.max", Kind::COUNT, "500"),
            Self::BatchMin => ("batch.min", Kind::COUNT, "10"),
            Self::BatchWait => ("batch.wait", Kind::WAIT, "\"250ms\""),
            Self::Backoff => ("retry.backoff", Kind::PERIOD, "\"1s\""),
            Self::MaxBackoff => ("retry.max_backoff", Kind::PERIOD, "\"30s\""),
            Self::RetryLater => ("retry_later", Kind::Waits, "\"10s\", \"1m\", \"10m\""),
            Self::Timeout => ("timeout", Kind::PERIOD, "\"30s\""),
            Self::MaxInFlight => ("max_in_flight", Kind::COUNT, "200"),
            Self::MaxLanes => ("virtual_partitions.max", Kind::LANES, "16"),
            Self::KeysPerCall => ("virtual_partitions.keys_per_call", Kind::COUNT, "1"),
            Self::OnFailure => ("virtual_partitions.on_failure", Kind::ON_FAILURE, "isolate"),
            Self::Strategy => ("virtual_partitions.offset_metadata_strategy", Kind::STRATEGY, "current"),
            Self::DeadLetterTopic => ("dead_letter_queue.topic", Kind::Topic, "\"orders.dlq\""),
            Self::MaxRetries => ("dead_letter_queue.max_retries", Kind::RETRIES, "3"),
            Self::MetadataCache => ("offset_metadata.cache", Kind::SWITCH, "false"),
            Self::ThrottleLimit => ("throttle.limit", Kind::COUNT, "100"),
            Self::ThrottlePer => ("throttle.per", Kind::PERIOD, "\"1s\""),
            Self::Delay => ("delay", Kind::AGE, "\"30s\""),
            Self::Expire => ("expire", Kind::AGE, "\"1h\""),
            Self::Partitions => ("declare.partitions", Kind::COUNT, "12"),
            Self::Replication => ("declare.replication", Kind::REPLICAS, "3"),
            Self::Cron => ("recurring.cron", Kind::Cron, "\"0 3 * * *\""),
            Self::Zone => ("recurring.zone", Kind::Zone, "\"Europe/Warsaw\""),
        };
        Spec { name, kind, example }
    }

    /// The setting with this [`name`](Self::name).
    pub fn named(name: &str) -> Result<Self, Problem> {
        Self::ALL.into_iter().find(|setting| setting.name() == name).ok_or_else(|| {
            Problem::new(
                format!("unknown route option {}", quoted(name)),
                did_you_mean(name, &Self::ALL.map(Self::name)),
            )
        })
    }

    /// The attribute, and its option after a dot if it has several: `batch.max`, `timeout`.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The attribute that sets it: `batch`, `timeout`.
    pub fn attribute(self) -> &'static str {
        self.name().split_once('.').map_or(self.name(), |(attribute, _)| attribute)
    }

    /// Its key inside the attribute, unless it is the attribute's only value.
    pub fn key(self) -> Option<&'static str> {
        self.name().split_once('.').map(|(_, key)| key)
    }

    /// The builder's method that sets it.
    pub fn method(self) -> String {
        match self {
            Self::DeadLetterTopic => self.attribute().to_owned(),
            _ => self.name().replace('.', "_"),
        }
    }

    /// What it takes.
    pub fn kind(self) -> ValueKind {
        self.spec().kind
    }

    /// A valid value, as it is written in an attribute.
    pub fn example(self) -> &'static str {
        self.spec().example
    }

    /// Reads a value from text, and checks its range.
    pub fn parse(self, text: &str) -> Result<Value, Problem> {
        self.kind().parse(self.name(), text)
    }

    /// Checks the kind and the range of a value.
    pub fn check(self, value: &Value) -> Result<(), Problem> {
        self.kind().check(self.name(), value)
    }

    /// Its value in `options`, or `None` if it is off.
    pub fn get(self, options: &Effective) -> Option<Value> {
        let count = |count: usize| Value::Count(count as u64);
        let (lanes, dead_letters) = (options.virtual_partitions, &options.dead_letter_queue);
        Some(match self {
            Self::InitialOffset => Value::InitialOffset(options.initial_offset),
            Self::BatchMax => count(options.batch_max),
            Self::BatchMin => count(options.batch_min),
            Self::BatchWait => Value::Duration(options.batch_wait),
            Self::Backoff => Value::Duration(options.backoff),
            Self::MaxBackoff => Value::Duration(options.max_backoff),
            Self::RetryLater => Value::Waits(options.retry_later.clone()?),
            Self::Timeout => Value::Duration(options.timeout?),
            Self::MaxInFlight => count(options.max_in_flight?),
            Self::MaxLanes => count(lanes?.max),
            Self::KeysPerCall => count(lanes?.keys_per_call),
            Self::OnFailure => Value::OnFailure(lanes?.on_failure),
            Self::Strategy => Value::Strategy(lanes?.offset_metadata_strategy),
            Self::DeadLetterTopic => Value::Topic(dead_letters.as_ref()?.topic.clone()),
            Self::MaxRetries => Value::Count(dead_letters.as_ref()?.max_retries?.into()),
            Self::MetadataCache => Value::Switch(options.offset_metadata_cache),
            Self::ThrottleLimit => count(options.throttle?.limit),
            Self::ThrottlePer => Value::Duration(options.throttle?.per),
            Self::Delay => Value::Duration(options.delay?),
            Self::Expire => Value::Duration(options.expire?),
            Self::Partitions => count(options.declare.as_ref()?.partitions?.try_into().ok()?),
            Self::Replication => count(options.declare.as_ref()?.replication?.try_into().ok()?),
            Self::Cron => Value::Text(options.recurring.as_ref()?.cron.clone()),
            Self::Zone => Value::Text(options.recurring.as_ref()?.zone.clone()),
        })
    }

    /// Whether it is an option of `#[declare]`.
    pub fn declares(self) -> bool {
        matches!(self, Self::Partitions | Self::Replication)
    }

    /// Whether it is an option of `#[recurring]`.
    pub fn recurs(self) -> bool {
        matches!(self, Self::Cron | Self::Zone)
    }

    /// For an option of a feature that a route may lack, the setting that has a value exactly
    /// when the route has the feature.
    pub fn feature(self) -> Option<Self> {
        match self {
            Self::MaxLanes | Self::KeysPerCall | Self::OnFailure | Self::Strategy => {
                Some(Self::MaxLanes)
            }
            Self::DeadLetterTopic | Self::MaxRetries => Some(Self::DeadLetterTopic),
            Self::ThrottleLimit | Self::ThrottlePer => Some(Self::ThrottleLimit),
            Self::RetryLater | Self::Delay | Self::Expire => Some(self),
            Self::Cron | Self::Zone => Some(Self::Cron),
            _ => None,
        }
    }
}
