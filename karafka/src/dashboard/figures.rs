//! Sums a group's partitions up for each route, and makes rates of their counters.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::operations::status::{GroupStatus, PartitionStatus};

/// Rates are for a second, and are `None` until a partition has been reported twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub partitions: usize,
    pub failing: usize,
    pub paused: usize,
    /// The partitions that no process has reported.
    pub unreported: usize,
    /// `None` if no partition has a holder or a commit.
    pub lag: Option<i64>,
    /// That of the partition which is furthest behind.
    pub lag_seconds: Option<u64>,
    pub rate: Option<f64>,
    pub failure_rate: Option<f64>,
    /// Since each partition was assigned.
    pub failures: u64,
    pub dead_letters: u64,
}

/// What the charts show of one moment.
#[derive(Serialize)]
pub struct Point {
    at: i64,
    pub rate: Option<f64>,
    failure_rate: Option<f64>,
    lag: Option<i64>,
    lag_seconds: Option<u64>,
}

pub fn of_routes(now: &GroupStatus, before: Option<&GroupStatus>) -> BTreeMap<String, Figures> {
    let earlier = before.iter().flat_map(|it| &it.partitions).filter(|it| it.reported);
    let earlier: HashMap<_, _> = earlier.map(|it| (assignment(it), it)).collect();
    let reported_at = |status: &GroupStatus, holder: &Option<String>| {
        status.processes.iter().find(|it| Some(&it.id) == holder.as_ref()).map(|it| it.reported_at)
    };
    let mut routes = BTreeMap::<String, Figures>::new();
    for it in &now.partitions {
        // Both times are by the holder's own clock.
        let since = earlier.get(&assignment(it)).and_then(|&earlier| {
            let (now, then) = (reported_at(now, &it.holder)?, reported_at(before?, &it.holder)?);
            (now > then).then(|| (earlier, now.abs_diff(then) as f64 / 1000.0))
        });
        let sum = routes.entry(it.route.clone()).or_default();
        *sum = sum.plus(&Figures::of(it, since));
    }
    routes
}

/// Counters begin at zero with each of these.
fn assignment(it: &PartitionStatus) -> (Option<&str>, &str, i32, u64) {
    (it.holder.as_deref(), &it.figures.topic, it.figures.partition, it.figures.assignment)
}

/// Whether it waits for a retry, or makes no progress for another reason than a pause.
pub fn is_failing(PartitionStatus { figures: it, .. }: &PartitionStatus) -> bool {
    it.failing_offset.is_some() || !it.paused && (it.backoff_millis.is_some() || it.stall.is_some())
}

impl Figures {
    /// `since` is an earlier report of the same assignment, with its age in seconds.
    fn of(status: &PartitionStatus, since: Option<(&PartitionStatus, f64)>) -> Self {
        let rate = |count: fn(&PartitionStatus) -> u64| {
            since.map(|(then, seconds)| count(status).saturating_sub(count(then)) as f64 / seconds)
        };
        Self {
            partitions: 1,
            failing: is_failing(status).into(),
            paused: status.figures.paused.into(),
            unreported: (!status.reported).into(),
            lag: status.lag,
            lag_seconds: status.figures.lag_seconds.or((status.lag == Some(0)).then_some(0)),
            rate: rate(|it| it.figures.consumed),
            failure_rate: rate(|it| it.figures.failures),
            failures: status.figures.failures,
            dead_letters: status.figures.dead_letters,
        }
    }

    pub fn plus(self, other: &Self) -> Self {
        let sum = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(|a, b| a + b);
        Self {
            partitions: self.partitions + other.partitions,
            failing: self.failing + other.failing,
            paused: self.paused + other.paused,
            unreported: self.unreported + other.unreported,
            lag: self.lag.into_iter().chain(other.lag).reduce(i64::saturating_add),
            lag_seconds: self.lag_seconds.max(other.lag_seconds),
            rate: sum(self.rate, other.rate),
            failure_rate: sum(self.failure_rate, other.failure_rate),
            failures: self.failures.saturating_add(other.failures),
            dead_letters: self.dead_letters.saturating_add(other.dead_letters),
        }
    }

    pub fn point(&self, at: i64) -> Point {
        let Self { rate, failure_rate, lag, lag_seconds, .. } = *self;
        Point { at, rate, failure_rate, lag, lag_seconds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operations::status::{PartitionReport, ProcessStatus};

    /// One process, with the assignment and the count of consumed messages of each partition.
    fn status(reported_at: i64, counters: [(u64, u64); 2]) -> GroupStatus {
        let partition = |(partition, (assignment, consumed))| PartitionStatus {
            route: "orders".into(),
            holder: Some("p".into()),
            reported: true,
            lag: Some(3),
            figures: PartitionReport { partition, assignment, consumed, ..Default::default() },
        };
        GroupStatus {
            processes: vec![ProcessStatus { id: "p".into(), reported_at, ..Default::default() }],
            partitions: (0..).zip(counters).map(partition).collect(),
            ..Default::default()
        }
    }

    #[test]
    fn a_rate_compares_only_the_counters_of_one_assignment() {
        let first = status(1000, [(1, 100), (2, 5)]);
        assert_eq!(of_routes(&first, None)["orders"].rate, None);
        assert_eq!(of_routes(&first, Some(&first))["orders"].rate, None);
        let figures = of_routes(&status(3000, [(1, 150), (3, 900)]), Some(&first))["orders"];
        assert_eq!((figures.rate, figures.lag, figures.partitions), (Some(25.0), Some(6), 2));
    }
}
