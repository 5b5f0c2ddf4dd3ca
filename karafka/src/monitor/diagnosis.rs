//! Finds an app's problems in what its listeners publish.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Health, HealthProblem, HealthProblemKind, Survey, tables};
use crate::cluster::TopicFault;
use crate::event::ListenerState;
use crate::listener::PartitionFigures;
use crate::worker::meter::TaskFigures;

/// Listeners publish at least every 2 s. One is hung after `stall_after`, clamped to these bounds.
const HUNG_AFTER: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));

pub(super) fn of(survey: &Survey) -> Health {
    let mut problems = of_listeners(survey);
    problems.extend(of_topics(survey));
    problems.extend(tables::problems(survey));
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
    // A first connection is pending while it waits for tables, or for the topics of its tasks.
    if tables::problems(survey).next().is_none() {
        let pending = survey.listeners.iter().filter(|it| it.0.state() == ListenerState::Pending);
        problems.extend(pending.filter_map(|(status, listener)| {
            Some(HealthProblem::of_listener(
                ConnectionDown,
                status.id(),
                listener.connection.down()?,
            ))
        }));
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
    if let Some((table, (duration, _))) = partition.awaited_table.zip(figures.stall.as_ref()) {
        let cause = format!("it waits for the table `{table}`");
        let problem = HealthProblem::of_partition(HealthProblemKind::Stalled, id, &cause);
        return Some(problem.at(figures.offset).lasting(*duration));
    }
    if let Some(task) = &partition.task {
        return of_task(task, partition, survey);
    }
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

fn of_task(
    task: &TaskFigures,
    partition: &PartitionFigures,
    survey: &Survey,
) -> Option<HealthProblem> {
    let blocked = task.blocked.as_ref();
    let blocked = blocked.map(|(since, why)| (survey.now.saturating_duration_since(*since), why));
    let (duration, cause) = match blocked.filter(|(duration, _)| *duration >= survey.stall_after) {
        Some((duration, why)) => (duration, format!("cannot keep time: {why}")),
        None => {
            let (duration, why) = partition.figures.stall.as_ref()?;
            let cause = match &task.failure {
                Some(failure) => format!("keeps failing: {failure}"),
                None if why.starts_with("consume") => "is still running, and due again".into(),
                None => format!("is held up: {why}"),
            };
            (*duration, cause)
        }
    };
    let (kind, cause) =
        (HealthProblemKind::TaskOverdue, format!("the task `{}` {cause}", task.name));
    Some(HealthProblem::of_partition(kind, &partition.id, &cause).lasting(duration))
}
