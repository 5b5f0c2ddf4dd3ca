//! Metrics that a partition's tasks gather. The coordinator keeps those that need no clock.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use crate::event::{Failure, Hook};
use crate::sync::lock;
use crate::text::shortened;
use crate::time::after;

/// The upper bounds of a histogram's buckets.
const BOUNDS_MS: [u64; 14] =
    [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 120_000];
/// How long after its time a refused schedule's next try may come.
const RETRY_SLACK: Duration = Duration::from_secs(3);
const FAILURES_KEPT: usize = 3;

#[derive(Default)]
pub(crate) struct Histogram {
    /// The last one is for what exceeds all bounds.
    counts: [AtomicU64; BOUNDS_MS.len() + 1],
    micros: AtomicU64,
}

impl Histogram {
    fn observe(&self, time: Duration) {
        let bucket = BOUNDS_MS.partition_point(|&bound| Duration::from_millis(bound) < time);
        self.counts[bucket].fetch_add(1, Relaxed);
        self.micros.fetch_add((time.as_nanos().saturating_add(500) / 1000) as u64, Relaxed);
    }

    /// Each bucket's upper bound in seconds, and its own count.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = BOUNDS_MS.iter().map(|&millis| millis as f64 / 1e3).chain([f64::INFINITY]);
        bounds.zip(self.counts.iter().map(|count| count.load(Relaxed))).collect()
    }

    pub fn seconds(&self) -> f64 {
        self.micros.load(Relaxed) as f64 / 1e6
    }
}

/// The histograms of a topic. They have too many series to be kept for each partition.
#[derive(Default)]
pub(crate) struct Timings {
    pub calls: Histogram,
    pub lateness: Histogram,
}

/// The histograms of a route's topics, each kept while one of its partitions is assigned.
#[derive(Default)]
pub(super) struct TopicTimings(Mutex<HashMap<String, Weak<Timings>>>);

impl TopicTimings {
    pub fn meter(&self, topic: &str) -> Meter {
        let mut topics = lock(&self.0);
        let timings = topics.get(topic).and_then(Weak::upgrade).unwrap_or_else(|| {
            let timings = Arc::default();
            topics.retain(|_, timings| timings.strong_count() > 0);
            topics.insert(topic.to_owned(), Arc::downgrade(&timings));
            timings
        });
        Meter {
            timings,
            schedules: Mutex::default(),
            task: Mutex::default(),
            failures: Mutex::default(),
        }
    }
}

pub(crate) struct Meter {
    pub timings: Arc<Timings>,
    schedules: Mutex<Schedules>,
    task: Mutex<Option<TaskFigures>>,
    /// The newest first.
    failures: Mutex<Vec<RecentFailure>>,
}

/// For status reports. Unlike a [`Failure`], it does not keep the user's error alive.
#[derive(Clone)]
pub(crate) struct RecentFailure {
    /// In milliseconds since 1970.
    pub at: i64,
    pub hook: Hook,
    pub offset: Option<i64>,
    pub attempt: u32,
    pub text: String,
}

impl Meter {
    pub(super) fn failed(&self, failure: &Failure) {
        let Failure { hook, offset, attempt, .. } = *failure;
        let (at, text) = (crate::time::wall_millis(), shortened(failure.to_string(), 500));
        let mut failures = lock(&self.failures);
        failures.truncate(FAILURES_KEPT - 1);
        failures.insert(0, RecentFailure { at, hook, offset, attempt, text });
    }

    pub fn failures(&self) -> Vec<RecentFailure> {
        lock(&self.failures).clone()
    }

    /// The call ends when the result is dropped, so a panic or a cancellation counts too.
    pub fn time_call(&self) -> TimedCall<'_> {
        TimedCall(&self.timings.calls, Instant::now())
    }

    pub fn schedules(&self) -> MutexGuard<'_, Schedules> {
        lock(&self.schedules)
    }

    /// `None` unless this is the partition that runs a recurring task.
    pub fn task(&self) -> MutexGuard<'_, Option<TaskFigures>> {
        lock(&self.task)
    }

    pub fn dispatched(&self, count: usize, lateness: Duration) {
        self.timings.lateness.observe(lateness);
        let mut schedules = self.schedules();
        schedules.dispatched += count as u64;
        schedules.dispatched_at = Some(Instant::now());
    }
}

pub(crate) struct TimedCall<'a>(&'a Histogram, Instant);

impl Drop for TimedCall<'_> {
    fn drop(&mut self) {
        self.0.observe(self.1.elapsed());
    }
}

/// The metrics and health of a recurring task. Times of day are in milliseconds since 1970.
#[derive(Clone, Default)]
pub(crate) struct TaskFigures {
    pub name: String,
    pub runs: u64,
    /// When the last run ended, in any process.
    pub finished_at: Option<i64>,
    /// It lies in the past until that run has succeeded.
    pub next_due: Option<i64>,
    /// Since when, and why, the task's topic cannot be read or written.
    pub blocked: Option<(Instant, String)>,
    /// Why its last run failed, unless one has succeeded since.
    pub failure: Option<String>,
}

/// The metrics and health of a partition's scheduler.
#[derive(Clone, Default)]
pub(crate) struct Schedules {
    /// `None` until it has loaded.
    pub pending: Option<u64>,
    pub dispatched: u64,
    pub dispatched_at: Option<Instant>,
    pub refusals: u64,
    /// Since when nothing can be dispatched, and why.
    blocked: Option<(Instant, String)>,
    /// Since when refusals have followed each other, and the last one's reason.
    refused: Option<(Instant, String)>,
    /// By then each refused schedule has been refused again, or is gone.
    refused_until: Option<Instant>,
}

impl Schedules {
    pub fn block(&mut self, cause: String) {
        let since = self.blocked.take().map_or_else(Instant::now, |(since, _)| since);
        self.blocked = Some((since, cause));
    }

    pub fn unblock(&mut self) {
        self.blocked = None;
    }

    /// A schedule was refused, and is tried again after `wait`.
    pub fn refuse(&mut self, reason: &str, wait: Duration) {
        let now = Instant::now();
        let since = self.refused_at(now).map_or(now, |(since, _)| *since);
        self.refusals += 1;
        self.refused = Some((since, format!("a target refuses schedules: {reason}")));
        self.refused_until = self.refused_until.max(Some(after(now, wait + RETRY_SLACK)));
    }

    /// For how long and why due schedules have not been dispatched.
    pub fn trouble(&self, now: Instant) -> Option<(Duration, &str)> {
        let troubles = self.blocked.iter().chain(self.refused_at(now));
        let (since, cause) = troubles.min_by_key(|(since, _)| since)?;
        Some((now.saturating_duration_since(*since), cause))
    }

    fn refused_at(&self, now: Instant) -> Option<&(Instant, String)> {
        self.refused.as_ref().filter(|_| self.refused_until > Some(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_counts_in_the_first_bucket_that_holds_it() {
        let histogram = Histogram::default();
        for micros in [1000, 1001, 3_600_000_000] {
            histogram.observe(Duration::from_micros(micros));
        }
        let used = histogram.buckets().into_iter().filter(|(_, count)| *count > 0);
        assert_eq!(Vec::from_iter(used), [(0.001, 1), (0.005, 1), (f64::INFINITY, 1)]);
        assert_eq!(histogram.seconds(), 3600.002001);
    }
}
