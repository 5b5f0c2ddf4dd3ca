//! Makes a process's status report for one group. Nothing here runs until someone asks.

use super::{Monitor, diagnosis};
use crate::listener::{ListenerFigures, PartitionFigures};
use crate::lookup::{Phase, Status, TableInfo};
use crate::machine::Partition as _;
use crate::orders::{
    ErrorReport, Follower, HeldPartition, PartitionReport, ProblemReport, Report, Stall,
    TableReport, TaskReport,
};
use crate::time::{now, wall_millis};

impl Monitor {
    pub fn report(&self, follower: &Follower) -> Report {
        let survey = self.survey();
        let (health, published) = (diagnosis::of(&survey), survey.partitions());
        let problems = health.problems().iter().filter(|it| it.group() == follower.topic().group());
        let problems = problems.map(|it| ProblemReport {
            kind: it.kind().name().into(),
            topic: it.topic().map(Into::into),
            partition: it.partition(),
            offset: it.offset(),
            seconds: it.duration().map(|duration| duration.as_secs()),
            cause: it.cause().into(),
        });
        let held = follower.held().all();
        let partitions =
            held.iter().map(|it| partition(it, published.get(it.partition.id()).copied()));
        Report {
            buffered_bytes: survey.buffered_bytes,
            problems: problems.collect(),
            partitions: partitions.collect(),
            tables: survey.tables.iter().map(table).collect(),
            ..Report::default()
        }
    }
}

fn table((info, status): &(TableInfo, Status)) -> TableReport {
    let phase = match status.phase {
        Phase::Loading => "loading",
        Phase::Loaded => "loaded",
        Phase::TooLarge => "too_large",
        Phase::Stopped => "stopped",
    };
    TableReport {
        cluster: info.cluster.clone(),
        topic: info.topic.clone(),
        phase: phase.into(),
        rows: status.size.rows,
        bytes: status.size.bytes,
        max_bytes: info.max_size,
        lag: status.lag,
        undecodable: status.undecodable,
        trouble: status.trouble.as_ref().map(|it| it.cause.clone()),
    }
}

/// Only its listener knows a partition's end and why it stalls, as of half a second ago.
fn partition(
    HeldPartition { partition, assignment, is_paused, .. }: &HeldPartition,
    published: Option<(&PartitionFigures, &ListenerFigures)>,
) -> PartitionReport {
    let (id, now) = (partition.id(), now());
    let (figures, backoff_ends, failing_offset, (timestamp, stood_for)) = partition.inspect(|it| {
        let figures = it.figures(None, std::time::Duration::MAX, now);
        (figures, it.backoff_ends(), it.failing_offset(), it.oldest_message(now))
    });
    let known_end = published.and_then(|(it, listener)| {
        it.high_watermark.max(listener.connection.ends.get(id).copied()).filter(|end| *end >= 0)
    });
    let end = known_end.map(|end| figures.reach.map_or(end, |reach| end.max(reach)));
    let age = timestamp.filter(|at| *at >= 0).map(|at| (wall_millis() - at).max(0) as u64 / 1000);
    let lag_seconds = match end.zip(figures.offset) {
        Some((end, offset)) if offset >= end => Some(0),
        _ => age.max(Some(stood_for.as_secs()).filter(|seconds| *seconds > 0)),
    };
    let stall = published.and_then(|(it, _)| it.figures.stall.as_ref());
    let errors = partition.meter.failures().into_iter().map(|it| ErrorReport {
        at: it.at,
        hook: it.hook.to_string(),
        offset: it.offset,
        attempt: it.attempt,
        text: it.text,
    });
    PartitionReport {
        topic: id.topic().into(),
        partition: id.partition(),
        offset: figures.offset,
        end,
        lag_seconds,
        assignment: *assignment,
        consumed: figures.totals.consumed,
        filtered: figures.totals.filtered,
        failures: figures.totals.failures,
        dead_letters: figures.totals.dead_letters,
        lanes: partition.route.policy.lanes(),
        busy_lanes: figures.busy_lanes,
        parked: figures.parked.as_ref().map(|it| it.messages),
        parked_keys: figures.parked.as_ref().map(|it| it.keys),
        backoff_millis: backoff_ends
            .map(|end| end.saturating_duration_since(now).as_millis() as u64),
        failing_offset,
        paused: *is_paused,
        stall: stall.map(|(time, cause)| Stall { seconds: time.as_secs(), cause: cause.clone() }),
        errors: errors.collect(),
        task: partition.meter.task().clone().map(|it| TaskReport {
            runs: it.runs,
            finished_at: it.finished_at,
            next_due: it.next_due,
            failure: it.failure,
        }),
    }
}
