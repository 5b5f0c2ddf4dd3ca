//! What is wrong with an app now.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::Survey;
use crate::event::{ListenerId, ListenerState, PartitionId};
use crate::listener::{PartitionVitals, TopicFault};
use crate::text::Escaped;

/// A loop turns twice a second. It counts as hung after `stall_after`, kept within these bounds.
const HUNG_AFTER: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));

/// What is wrong with an app at one moment. It serializes as the body of `/health`.
#[derive(Clone, Debug, Serialize)]
pub struct Health {
    healthy: bool,
    live: bool,
    problems: Vec<HealthProblem>,
}

impl Health {
    /// Whether there is no problem.
    pub fn is_healthy(&self) -> bool {
        self.healthy
    }

    /// Whether every running listener's loop turns. Only if not would a restart help.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// All problems. Each goes away by itself once its cause has.
    pub fn problems(&self) -> &[HealthProblem] {
        &self.problems
    }

    pub(super) fn of(survey: &Survey) -> Self {
        let mut problems = of_listeners(survey);
        problems.extend(of_topics(survey));
        let partitions = survey.partitions().into_values();
        problems.extend(partitions.filter_map(|(partition, _)| of_partition(partition, survey)));
        let live = problems.iter().all(|problem| problem.kind != HealthProblemKind::ListenerHung);
        Self { healthy: problems.is_empty(), live, problems }
    }
}

/// One reason why an app is not healthy. Displays as one line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HealthProblem {
    /// What sort of problem it is.
    pub kind: HealthProblemKind,
    /// The consumer group's id on the broker.
    pub group: String,
    /// The listener, as its [`ListenerId`] displays, if the problem is a listener's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener: Option<String>,
    /// The topic, if it concerns one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// The partition, if it concerns one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<i32>,
    /// That partition's first unfinished offset, once it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    /// For how long there has been no progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
    /// The cause, on one line and with control characters escaped.
    pub error: String,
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
    /// A listener's loop no longer turns.
    ListenerHung,
}

impl HealthProblemKind {
    pub(super) const ALL: [Self; 6] = [
        Self::Stalled,
        Self::ConnectionDown,
        Self::TopicMissing,
        Self::TopicDenied,
        Self::SchedulerBlocked,
        Self::ListenerHung,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Stalled => "stalled",
            Self::ConnectionDown => "connection_down",
            Self::TopicMissing => "topic_missing",
            Self::TopicDenied => "topic_denied",
            Self::SchedulerBlocked => "scheduler_blocked",
            Self::ListenerHung => "listener_hung",
        }
    }
}

impl Serialize for HealthProblemKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl HealthProblem {
    fn new(kind: HealthProblemKind, group: &str, error: &str) -> Self {
        let (listener, topic, partition, offset, seconds) = Default::default();
        let (group, error) = (group.to_owned(), Escaped(error).to_string());
        Self { kind, group, listener, topic, partition, offset, seconds, error }
    }

    fn of_listener(kind: HealthProblemKind, id: &ListenerId, error: &str) -> Self {
        Self { listener: Some(id.to_string()), ..Self::new(kind, id.group(), error) }
    }

    fn of_partition(kind: HealthProblemKind, id: &PartitionId, error: &str) -> Self {
        let (topic, partition) = (Some(id.topic().to_owned()), Some(id.partition()));
        Self { topic, partition, ..Self::new(kind, id.group(), error) }
    }

    fn lasting(self, duration: Duration) -> Self {
        Self { seconds: Some(duration.as_secs()), ..self }
    }
}

impl fmt::Display for HealthProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Escaped(self.listener.as_ref().unwrap_or(&self.group)))?;
        self.topic.iter().try_for_each(|topic| write!(f, " {}", Escaped(topic)))?;
        self.partition.iter().try_for_each(|partition| write!(f, "[{partition}]"))?;
        self.offset.iter().try_for_each(|offset| write!(f, " at {offset}"))?;
        write!(f, ": {}", self.error)
    }
}

fn of_listeners(survey: &Survey) -> Vec<HealthProblem> {
    use HealthProblemKind::{ConnectionDown, ListenerHung};
    let mut problems = Vec::new();
    if survey.listeners.iter().all(|(status, _)| status.state() == ListenerState::Stopped) {
        let stopped = |id| HealthProblem::of_listener(ConnectionDown, id, "the app has stopped");
        problems.extend(survey.listeners.iter().map(|(status, _)| stopped(status.id())));
    }
    for (status, vitals) in survey.active() {
        let still_for = vitals.turned_at.map(|at| survey.now.saturating_duration_since(at));
        if let Some(still_for) = still_for.filter(|_| status.state() != ListenerState::Starting)
            && still_for >= survey.stall_after.clamp(HUNG_AFTER.0, HUNG_AFTER.1)
        {
            let error = "its loop does not turn; check that something reads the process's log";
            let problem = HealthProblem::of_listener(ListenerHung, status.id(), error);
            problems.push(problem.lasting(still_for));
        }
        let down = vitals.down();
        problems
            .extend(down.map(|why| HealthProblem::of_listener(ConnectionDown, status.id(), why)));
    }
    problems
}

/// Each topic once, however many connections and partitions tell of it.
fn of_topics(survey: &Survey) -> impl Iterator<Item = HealthProblem> {
    let mut faults = BTreeMap::new();
    let denied = survey.partitions().into_iter().filter(|(_, (partition, _))| partition.is_denied);
    faults.extend(denied.map(|(id, _)| ((id.group(), id.topic()), TopicFault::Denied)));
    for (status, vitals) in survey.active() {
        let group = status.id().group();
        faults.extend(vitals.topics.iter().map(|(topic, fault)| ((group, &**topic), *fault)));
    }
    faults.into_iter().map(|((group, topic), fault)| {
        let (kind, error) = match fault {
            TopicFault::Missing => (
                HealthProblemKind::TopicMissing,
                format!("the topic `{topic}` does not exist; create it, or correct its name"),
            ),
            TopicFault::Denied => (
                HealthProblemKind::TopicDenied,
                format!("authorization failed for the topic `{topic}`; allow this user to read it"),
            ),
        };
        HealthProblem { topic: Some(topic.to_owned()), ..HealthProblem::new(kind, group, &error) }
    })
}

fn of_partition(partition: &PartitionVitals, survey: &Survey) -> Option<HealthProblem> {
    let PartitionVitals { id, figures, schedules, .. } = partition;
    if let Some(schedules) = schedules {
        let trouble = schedules.trouble(survey.now);
        if let Some((duration, why)) = trouble.filter(|(time, _)| *time >= survey.stall_after) {
            let problem = HealthProblem::of_partition(HealthProblemKind::SchedulerBlocked, id, why);
            return Some(problem.lasting(duration));
        }
        // Working off due schedules is progress, though it moves no offset.
        if schedules.dispatched_at.is_some_and(|at| at.elapsed() < survey.stall_after) {
            return None;
        }
    }
    let (duration, cause) = figures.stall.as_ref()?;
    let problem = HealthProblem::of_partition(HealthProblemKind::Stalled, id, cause);
    Some(HealthProblem { offset: figures.offset, ..problem.lasting(*duration) })
}
