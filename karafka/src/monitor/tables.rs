//! The health and the metrics of lookup tables.

use super::HealthProblemKind::{TableLoading, TableStale, TableTooLarge};
use super::MetricValue::{Counter, Gauge};
use super::{HealthProblem, Metric, MetricValue, Survey};
use crate::lookup::{Phase, Status, TableInfo};

type Reading = fn(&TableInfo, &Status) -> MetricValue;

const SERIES: [(&str, &str, Reading); 6] = [
    ("karafka_table_loaded", "1 if the table holds its whole topic, and follows it.", |_, it| {
        Gauge((it.phase == Phase::Loaded).into())
    }),
    ("karafka_table_rows", "The table's rows.", |_, it| Gauge(it.size.rows as u64)),
    ("karafka_table_bytes", "The size that counts against max_size.", |_, it| {
        Gauge(it.size.bytes as u64)
    }),
    ("karafka_table_max_bytes", "The setting max_size.", |info, _| Gauge(info.max_size as u64)),
    ("karafka_table_lag", "Offsets that the table has yet to read.", |_, it| Gauge(it.lag)),
    ("karafka_table_undecodable_total", "Records that did not decode.", |_, it| {
        Counter(it.undecodable)
    }),
];

pub(super) fn metrics(survey: &Survey) -> impl Iterator<Item = Metric> {
    // Several contracts may have one topic, and a series may not be there twice.
    let mut tables = Vec::from_iter(&survey.tables);
    tables.sort_by_key(|(info, _)| (&info.cluster, &info.topic));
    tables.dedup_by(|a, b| (&a.0.cluster, &a.0.topic) == (&b.0.cluster, &b.0.topic));
    SERIES.into_iter().flat_map(move |(name, help, read)| {
        tables.clone().into_iter().map(move |(info, status)| {
            let cluster = info.cluster.clone().unwrap_or_default();
            let labels = vec![("cluster", cluster), ("topic", info.topic.clone())];
            Metric { name, help, labels, value: read(info, status) }
        })
    })
}

pub(super) fn problems(survey: &Survey) -> impl Iterator<Item = HealthProblem> {
    survey.tables.iter().filter_map(|(info, status)| {
        let problem =
            |kind, cause: &str| HealthProblem::of_topic(kind, &info.group, &info.topic, cause);
        match (status.phase, &status.trouble) {
            (Phase::Loading, _) => Some(problem(TableLoading, &status.progress())),
            (Phase::TooLarge, Some(trouble)) => Some(problem(TableTooLarge, &trouble.cause)),
            (Phase::Loaded, Some(trouble)) => {
                let duration = survey.now.saturating_duration_since(trouble.since);
                let cause = format!("the table does not follow its topic: {}", trouble.cause);
                (duration >= survey.stall_after)
                    .then(|| problem(TableStale, &cause).lasting(duration))
            }
            _ => None,
        }
    })
}
