//! An app's figures as series.

use std::collections::BTreeMap;

use super::MetricValue::{Counter, Gauge};
use super::{HealthProblemKind, Metric, MetricValue, Survey, diagnosis};
use crate::event::ListenerState;
use crate::listener::{ListenerFigures, PartitionFigures};
use crate::worker::meter::Histogram;

impl MetricValue {
    fn of(histogram: &Histogram) -> Self {
        Self::Histogram { sum: histogram.seconds(), buckets: histogram.buckets() }
    }
}

type Labels = Vec<(&'static str, String)>;
type Reading = fn(&PartitionFigures, &ListenerFigures) -> Option<MetricValue>;

const OF_PARTITIONS: [(&str, &str, Reading); 18] = [
    ("karafka_consumed_messages_total", "Messages that consumers have handled.", |it, _| {
        Some(Counter(it.figures.totals.consumed))
    }),
    ("karafka_filtered_messages_total", "Messages that filters have dropped.", |it, _| {
        Some(Counter(it.figures.totals.filtered))
    }),
    ("karafka_failures_total", "Calls that returned an error, panicked or timed out.", |it, _| {
        Some(Counter(it.figures.totals.failures))
    }),
    ("karafka_retries_total", "Failures that are followed by a backoff and a retry.", |it, _| {
        Some(Counter(it.figures.totals.retries))
    }),
    ("karafka_dead_letters_total", "Messages that were dead-lettered.", |it, _| {
        Some(Counter(it.figures.totals.dead_letters))
    }),
    ("karafka_offset", "The first unfinished offset.", |it, _| {
        Some(Gauge(it.figures.offset?.try_into().ok()?))
    }),
    ("karafka_lag", "Offsets from the first unfinished one to the log's end.", lag),
    ("karafka_stalled_seconds", "Time without progress, once past stall_after.", |it, _| {
        Some(Gauge(it.figures.stall.as_ref().map_or(0, |(time, _)| time.as_secs())))
    }),
    ("karafka_busy_lanes", "Consumer instances that are in a call.", |it, _| {
        Some(Gauge(it.figures.busy_lanes as u64))
    }),
    ("karafka_partition_buffered_bytes", "The memory of a partition's messages.", |it, _| {
        Some(Gauge(it.buffered_bytes as u64))
    }),
    ("karafka_parked_messages", "Messages that are parked for a later retry.", |it, _| {
        Some(Gauge(it.figures.parked.as_ref()?.messages as u64))
    }),
    ("karafka_parked_keys", "Keys that have parked messages.", |it, _| {
        Some(Gauge(it.figures.parked.as_ref()?.keys as u64))
    }),
    ("karafka_schedules_pending", "Schedules that wait for their dispatch.", |it, _| {
        Some(Gauge(it.schedules.as_ref()?.pending?))
    }),
    ("karafka_schedules_dispatched_total", "Schedules that were dispatched.", |it, _| {
        Some(Counter(it.schedules.as_ref()?.dispatched))
    }),
    ("karafka_schedules_refused_total", "Tries at a schedule that its target refused.", |it, _| {
        Some(Counter(it.schedules.as_ref()?.refusals))
    }),
    ("karafka_task_runs_total", "Runs of a recurring task that succeeded.", |it, _| {
        Some(Counter(it.task.as_ref()?.runs))
    }),
    ("karafka_task_last_run_timestamp_seconds", "When its last run succeeded.", |it, _| {
        Some(Gauge((it.task.as_ref()?.finished_at? / 1000).try_into().ok()?))
    }),
    ("karafka_task_next_due_timestamp_seconds", "The time that it is to run for next.", |it, _| {
        Some(Gauge((it.task.as_ref()?.next_due? / 1000).try_into().ok()?))
    }),
];

const OF_TOPICS: [(&str, &str, Reading); 2] = [
    ("karafka_call_duration_seconds", "How long calls of consume take.", |it, _| {
        it.schedules.is_none().then(|| MetricValue::of(&it.timings.calls))
    }),
    (
        "karafka_schedule_lateness_seconds",
        "How late each dispatch's earliest schedule is.",
        |it, _| it.schedules.is_some().then(|| MetricValue::of(&it.timings.lateness)),
    ),
];

const STATES: [(ListenerState, &str); 7] = [
    (ListenerState::Pending, "pending"),
    (ListenerState::Starting, "starting"),
    (ListenerState::Running, "running"),
    (ListenerState::Quieting, "quieting"),
    (ListenerState::Quiet, "quiet"),
    (ListenerState::Stopping, "stopping"),
    (ListenerState::Stopped, "stopped"),
];

/// `None` until the high watermark and the partition's position are known.
fn lag(partition: &PartitionFigures, listener: &ListenerFigures) -> Option<MetricValue> {
    let asked = listener.connection.ends.get(&partition.id).copied();
    let end = partition.high_watermark.max(asked).filter(|end| *end >= 0)?;
    let lag = end.max(partition.figures.reach?).saturating_sub(partition.figures.offset?);
    Some(Gauge(lag.try_into().unwrap_or(0)))
}

/// The series of one name follow each other.
pub(super) fn of(survey: &Survey) -> Vec<Metric> {
    let mut metrics = Vec::new();
    let mut add = |name, help, labels, value| metrics.push(Metric { name, help, labels, value });
    of_partitions(survey, &mut add);
    of_groups(survey, &mut add);
    let health = diagnosis::of(survey);
    for kind in HealthProblemKind::ALL {
        let count = health.problems().iter().filter(|problem| problem.kind() == kind).count();
        let labels = vec![("kind", kind.name().to_owned())];
        add("karafka_health_problems", "Problems that /health lists.", labels, Gauge(count as u64));
    }
    for (name, help, bytes) in [
        ("karafka_buffered_bytes", "The memory that counts as buffered.", survey.buffered_bytes),
        ("karafka_max_buffered_bytes", "The setting max_buffered.", survey.max_buffered),
    ] {
        add(name, help, Vec::new(), Gauge(bytes as u64));
    }
    let (help, dropped) = ("Lines that a blocked log did not take.", crate::event::dropped_lines());
    add("karafka_dropped_log_lines_total", help, Vec::new(), Counter(dropped));
    metrics.extend(super::tables::metrics(survey));
    metrics
}

type Add<'a> = &'a mut dyn FnMut(&'static str, &'static str, Labels, MetricValue);

fn of_partitions(survey: &Survey, add: Add<'_>) {
    let partitions = survey.partitions();
    let labels = |group: &str, topic: &str| vec![("group", group.into()), ("topic", topic.into())];
    for (name, help, read) in OF_PARTITIONS {
        for (id, (partition, listener)) in &partitions {
            if let Some(value) = read(partition, listener) {
                let mut labels: Labels = labels(id.group(), id.topic());
                labels.push(("partition", id.partition().to_string()));
                add(name, help, labels, value);
            }
        }
    }
    let topics: BTreeMap<_, _> =
        partitions.iter().map(|(id, any)| ((id.group(), id.topic()), any)).collect();
    for (name, help, read) in OF_TOPICS {
        for (&(group, topic), (partition, listener)) in &topics {
            if let Some(value) = read(partition, listener) {
                add(name, help, labels(group, topic), value);
            }
        }
    }
}

fn of_groups(survey: &Survey, add: Add<'_>) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (status, listener) in &survey.listeners {
        groups
            .entry(status.id().group())
            .or_default()
            .push((status.state(), listener.connection.rebalances));
    }
    for (&group, listeners) in &groups {
        let value = Counter(listeners.iter().map(|(_, rebalances)| rebalances).sum());
        let help = "Assignments that the group has given to this process's connections.";
        add("karafka_rebalances_total", help, vec![("group", group.into())], value);
    }
    for (&group, listeners) in &groups {
        for (state, name) in STATES {
            let count = listeners.iter().filter(|(each, _)| *each == state).count();
            let labels = vec![("group", group.into()), ("state", name.into())];
            add("karafka_connections", "Listeners in each state.", labels, Gauge(count as u64));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::event::PartitionId;
    use crate::listener::ListenerStatus;
    use crate::machine::PartitionStats;
    use crate::worker::meter::{Schedules, TaskFigures};

    fn partition(topic: &str, schedules: Option<Schedules>) -> PartitionFigures {
        let (totals, busy_lanes, stall) = Default::default();
        PartitionFigures {
            id: PartitionId::new("billing".into(), topic.into(), 0),
            figures: PartitionStats {
                totals,
                offset: Some(0),
                reach: Some(0),
                busy_lanes,
                stall,
                parked: Some(Default::default()),
            },
            high_watermark: Some(0),
            is_denied: false,
            awaited_table: None,
            buffered_bytes: 0,
            timings: Default::default(),
            schedules,
            task: Some(TaskFigures {
                finished_at: Some(0),
                next_due: Some(0),
                ..Default::default()
            }),
        }
    }

    fn line(metric: &Metric) -> String {
        let labels = metric.labels.iter().map(|(name, value)| match *name {
            "kind" | "state" => format!("{name}={value}"),
            _ => (*name).to_owned(),
        });
        let kind = match metric.value {
            Counter(_) => "counter",
            Gauge(_) => "gauge",
            MetricValue::Histogram { .. } => "histogram",
        };
        format!("{}{{{}}} {kind}", metric.name, Vec::from_iter(labels).join(","))
    }

    #[test]
    fn the_names_types_and_labels_are_the_promised_ones() {
        let mut schedules = Schedules::default();
        schedules.pending = Some(0);
        let partitions = [partition("orders", None), partition("schedules", Some(schedules))];
        let status = ListenerStatus::holding(partitions.iter().map(|it| it.id.clone()).collect());
        let survey = Survey {
            registries: Default::default(),
            tables: vec![(
                crate::lookup::TableInfo {
                    cluster: None,
                    group: "billing".into(),
                    topic: "customers".into(),
                    max_size: 0,
                },
                Default::default(),
            )],
            listeners: vec![(
                status,
                ListenerFigures { partitions: partitions.into(), ..ListenerFigures::default() },
            )],
            buffered_bytes: 0,
            max_buffered: 0,
            stall_after: Duration::MAX,
            now: Instant::now(),
        };
        crate::promised::check("metrics.txt", of(&survey).iter().map(line));
    }
}
