//! The report of what is wrong with an app.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::event::{ListenerId, PartitionId};
use crate::text::Escaped;

/// What is wrong with an app at one moment. It serializes as the body of `/health`.
#[derive(Clone, Debug, Serialize)]
pub struct Health {
    healthy: bool,
    live: bool,
    problems: Vec<HealthProblem>,
}

impl Health {
    pub(super) fn new(problems: Vec<HealthProblem>) -> Self {
        let live = problems.iter().all(|problem| problem.kind != HealthProblemKind::ListenerHung);
        Self { healthy: problems.is_empty(), live, problems }
    }

    /// Whether there is no problem.
    pub fn is_healthy(&self) -> bool {
        self.healthy
    }

    /// Whether every running listener is still polling. Only if not would a restart help.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// All problems. Each goes away by itself once its cause has.
    pub fn problems(&self) -> &[HealthProblem] {
        &self.problems
    }
}

/// One reason why an app is not healthy. Displays as one line.
#[derive(Clone, Debug, Serialize)]
pub struct HealthProblem {
    kind: HealthProblemKind,
    group: String,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    listener: Option<ListenerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<u64>,
    cause: String,
}

impl HealthProblem {
    /// What sort of problem it is.
    pub fn kind(&self) -> HealthProblemKind {
        self.kind
    }

    /// The consumer group's id on the broker.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The listener, if the problem is a listener's.
    pub fn listener(&self) -> Option<&ListenerId> {
        self.listener.as_ref()
    }

    /// The topic, if it concerns one.
    pub fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }

    /// The partition, if it concerns one.
    pub fn partition(&self) -> Option<i32> {
        self.partition
    }

    /// That partition's first unfinished offset, once it is known.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// For how long there has been no progress, in whole seconds.
    pub fn duration(&self) -> Option<Duration> {
        self.seconds.map(Duration::from_secs)
    }

    /// The cause, on one line and with control characters escaped.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub(super) fn new(kind: HealthProblemKind, group: &str, cause: &str) -> Self {
        let (listener, topic, partition, offset, seconds) = Default::default();
        let (group, cause) = (group.to_owned(), Escaped(cause).to_string());
        Self { kind, group, listener, topic, partition, offset, seconds, cause }
    }

    pub(super) fn of_listener(kind: HealthProblemKind, id: &ListenerId, cause: &str) -> Self {
        Self { listener: Some(id.clone()), ..Self::new(kind, id.group(), cause) }
    }

    pub(super) fn of_topic(kind: HealthProblemKind, group: &str, topic: &str, cause: &str) -> Self {
        Self { topic: Some(topic.to_owned()), ..Self::new(kind, group, cause) }
    }

    pub(super) fn of_partition(kind: HealthProblemKind, id: &PartitionId, cause: &str) -> Self {
        let partition = Some(id.partition());
        Self { partition, ..Self::of_topic(kind, id.group(), id.topic(), cause) }
    }

    pub(super) fn at(self, offset: Option<i64>) -> Self {
        Self { offset, ..self }
    }

    pub(super) fn lasting(self, duration: Duration) -> Self {
        Self { seconds: Some(duration.as_secs()), ..self }
    }
}

fn as_text<S: Serializer>(listener: &Option<ListenerId>, serializer: S) -> Result<S::Ok, S::Error> {
    listener.as_ref().map(ListenerId::to_string).serialize(serializer)
}

/// The sorts of [`HealthProblem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HealthProblemKind {
    /// A partition has had work and made no progress for `stall_after`.
    Stalled,
    /// A listener cannot reach a broker, log in or join its group, or has not yet.
    ConnectionDown,
    /// A route's topic does not exist.
    TopicMissing,
    /// The brokers do not let the app read a route's topic.
    TopicDenied,
    /// A scheduler has been unable to dispatch some or all due schedules for `stall_after`.
    SchedulerBlocked,
    /// A listener has stopped polling.
    ListenerHung,
    /// The latest request to a schema registry met an outage, or the registry seems the wrong one.
    RegistryDown,
    /// A parked message still fails after its last wait, or the topic of parked messages has not
    /// been usable for `stall_after`.
    Parked,
    /// A lookup table does not hold its whole topic yet. The cause says how far it has come.
    TableLoading,
    /// A lookup table has been unable to follow its topic for `stall_after`.
    TableStale,
    /// A lookup table has outgrown its `max_size`, so its routes get no messages.
    TableTooLarge,
    /// A recurring task has kept failing for `stall_after`, or its run has lasted until that long
    /// after the next due time.
    TaskOverdue,
}

impl HealthProblemKind {
    pub(super) const ALL: [Self; 12] = [
        Self::Stalled,
        Self::ConnectionDown,
        Self::TopicMissing,
        Self::TopicDenied,
        Self::SchedulerBlocked,
        Self::ListenerHung,
        Self::RegistryDown,
        Self::Parked,
        Self::TableLoading,
        Self::TableStale,
        Self::TableTooLarge,
        Self::TaskOverdue,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Stalled => "stalled",
            Self::ConnectionDown => "connection_down",
            Self::TopicMissing => "topic_missing",
            Self::TopicDenied => "topic_denied",
            Self::SchedulerBlocked => "scheduler_blocked",
            Self::ListenerHung => "listener_hung",
            Self::RegistryDown => "registry_down",
            Self::Parked => "parked",
            Self::TableLoading => "table_loading",
            Self::TableStale => "table_stale",
            Self::TableTooLarge => "table_too_large",
            Self::TaskOverdue => "task_overdue",
        }
    }
}

impl Serialize for HealthProblemKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for HealthProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listener = self.listener.as_ref().map(ListenerId::to_string);
        write!(f, "{}", Escaped(listener.as_ref().unwrap_or(&self.group)))?;
        self.topic.iter().try_for_each(|topic| write!(f, " {}", Escaped(topic)))?;
        self.partition.iter().try_for_each(|partition| write!(f, "[{partition}]"))?;
        self.offset.iter().try_for_each(|offset| write!(f, " at {offset}"))?;
        write!(f, ": {}", self.cause)
    }
}
