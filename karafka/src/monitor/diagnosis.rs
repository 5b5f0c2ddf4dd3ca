//! Finds an app's problems in what its listeners publish.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Health, HealthProblem, HealthProblemKind, Survey};
use crate::cluster::TopicFault;
use crate::event::ListenerState;
use crate::listener::PartitionFigures;

/// Listeners publish twice a second. One is hung after `stall_after`, clamped to these bounds.
const HUNG_AFTER: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));

pub(super) fn of(survey: &Survey) -> Health {
    let mut problems = of_listeners(survey);
    problems.extend(of_topics(survey));
    problems.extend(survey.registries.iter().filter_map(|(group, registry)| {
        let (duration, cause) = registry.outage()?;
        Some(HealthProblem::new(HealthProblemKind::RegistryDown, group, &cause).lasting(duration))
    }));
    let partitions = survey.partitions().into_values();
    problems.extend(partitions.filter_map(|(partition, _)| of_partition(partition, survey)));
    Health::new(problems)
}

fn of_listeners(survey: &Survey) -> Vec<HealthProblem> {
    use HealthProblemKind::{ConnectionDown, ListenerHung};
    let mut problems = Vec::new();
    if survey.listeners.iter().all(|(status, _)| status.state() == ListenerState::Stopped) {
        let stopped = |id| HealthProblem::of_listener(ConnectionDown, id, "the app has stopped");
        problems.extend(survey.listeners.iter().map(|(status, _)| stopped(status.id())));
    }
    for (status, listener) in survey.active() {
        let still_for = listener.turned_at.map(|at| survey.now.saturating_duration_since(at));
        if let Some(still_for) = still_for.filter(|_| status.state() != ListenerState::Starting)
            && still_for >= survey.stall_after.clamp(HUNG_AFTER.0, HUNG_AFTER.1)
        {
            let cause = "its loop does not turn; restart the process";
            let problem = HealthProblem::of_listener(ListenerHung, status.id(), cause);
            problems.push(problem.lasting(still_for));
        }
        let down = listener.connection.down();
        problems
            .extend(down.map(|why| HealthProblem::of_listener(ConnectionDown, status.id(), why)));
    }
    problems
}

/// Reports each topic once per group, however many connections and partitions have the fault.
fn of_topics(survey: &Survey) -> impl Iterator<Item = HealthProblem> {
    let mut faults = BTreeMap::new();
    let denied = survey.partitions().into_iter().filter(|(_, (partition, _))| partition.is_denied);
    faults.extend(denied.map(|(id, _)| ((id.group(), id.topic()), TopicFault::Denied)));
    for (status, listener) in survey.active() {
        let group = status.id().group();
        faults.extend(
            listener.connection.topics.iter().map(|(topic, fault)| ((group, &**topic), *fault)),
        );
    }
    faults.into_iter().map(|((group, topic), fault)| {
        let (kind, cause) = match fault {
            TopicFault::Missing => (
                HealthProblemKind::TopicMissing,
                format!("the topic `{topic}` does not exist; create it, or correct its name"),
            ),
            TopicFault::Denied => (
                HealthProblemKind::TopicDenied,
                format!("authorization failed for the topic `{topic}`; allow this user to use it"),
            ),
        };
        HealthProblem::of_topic(kind, group, topic, &cause)
    })
}

fn of_partition(partition: &PartitionFigures, survey: &Survey) -> Option<HealthProblem> {
    let PartitionFigures { id, figures, schedules, .. } = partition;
    if let Some(schedules) = schedules {
        let trouble = schedules.trouble(survey.now);
        if let Some((duration, why)) = trouble.filter(|(time, _)| *time >= survey.stall_after) {
            let problem = HealthProblem::of_partition(HealthProblemKind::SchedulerBlocked, id, why);
            return Some(problem.lasting(duration));
        }
        // Dispatching due schedules is progress, although it moves no offset.
        if schedules.dispatched_at.is_some_and(|at| at.elapsed() < survey.stall_after) {
            return None;
        }
    }
    let Some((duration, cause)) = &figures.stall else {
        let (offset, cause) = figures.parked.as_ref()?.problem.as_ref()?;
        return Some(HealthProblem::of_partition(HealthProblemKind::Parked, id, cause).at(*offset));
    };
    let problem = HealthProblem::of_partition(HealthProblemKind::Stalled, id, cause);
    Some(problem.at(figures.offset).lasting(*duration))
}
