//! Finds what an operator should look at in a group's status.

use serde::Serialize;

use super::figures::is_failing;
use crate::operations::status::{GroupStatus, PartitionStatus};

/// `kind` is one of `/health`, or `failing`, `silent` or `stopped`.
#[derive(Default, Serialize)]
pub struct Problem<'a> {
    kind: &'a str,
    group: &'a str,
    route: Option<&'a str>,
    topic: Option<&'a str>,
    partition: Option<i32>,
    offset: Option<i64>,
    /// Whether the message at `offset` is known to be at fault.
    can_skip: bool,
    seconds: Option<u64>,
    attempt: Option<u32>,
    backoff_millis: Option<u64>,
    lag: Option<i64>,
    /// A host, or the client id of a silent member.
    process: Option<&'a str>,
    cause: &'a str,
}

/// Those of the whole group come first, since they may explain those of its partitions.
pub fn of(status: &GroupStatus) -> Vec<Problem<'_>> {
    let of_group = |kind| Problem { kind, group: &status.group, ..Problem::default() };
    let mut problems = Vec::new();
    if status.processes.is_empty() && status.silent.is_empty() {
        problems.push(of_group("stopped"));
    }
    for member in &status.silent {
        problems.push(Problem { process: Some(&member.client_id), ..of_group("silent") });
    }
    for process in &status.processes {
        // A stall is told below, with its partition's figures.
        for it in process.problems.iter().filter(|it| it.kind != "stalled") {
            problems.push(Problem {
                topic: it.topic.as_deref(),
                partition: it.partition,
                // A route that parks has no pattern, so its topic names it.
                route: it.topic.as_deref().filter(|_| it.kind == "parked"),
                offset: it.offset,
                can_skip: it.kind == "parked" && it.offset.is_some(),
                seconds: it.seconds,
                process: Some(&process.host),
                cause: &it.cause,
                ..of_group(&it.kind)
            });
        }
    }
    for PartitionStatus { route, holder, lag, figures: it, .. } in
        status.partitions.iter().filter(|it| is_failing(it))
    {
        let is_retried = it.failing_offset.is_some() || it.backoff_millis.is_some();
        let error = it.errors.first().filter(|_| is_retried);
        let holder = status.processes.iter().find(|process| Some(&process.id) == holder.as_ref());
        let stall = it.stall.as_ref();
        problems.push(Problem {
            route: Some(route),
            topic: Some(&it.topic),
            partition: Some(it.partition),
            offset: it.failing_offset.or(it.offset),
            can_skip: it.failing_offset.is_some(),
            seconds: stall.map(|stall| stall.seconds),
            attempt: error.map(|error| error.attempt),
            backoff_millis: it.backoff_millis,
            lag: *lag,
            process: holder.map(|process| &*process.host),
            cause: error.map(|it| &*it.text).or(stall.map(|it| &*it.cause)).unwrap_or_default(),
            ..of_group(if is_retried { "failing" } else { "stalled" })
        });
    }
    problems
}
