//! What a scheduler writes to its states topic. `docs/scheduled-messages.md` has the format.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use crate::event::{SchedulerState, log_line};
use crate::machine::timetable::{Counts, DAY};
use crate::producer::Producer;
use crate::record::Record;
use crate::time::{Throttle, rfc3339, wall_millis};

const VERSION: u32 = 1;
const INTERVAL: Duration = Duration::from_secs(5);
/// How long a stop waits for the last report.
const LAST_WAIT: Duration = Duration::from_secs(2);
/// Later days count towards the last one, so that a report always fits in a record.
const MOST_DAYS: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub version: u32,
    pub partition: i32,
    pub state: String,
    pub reported_at: String,
    /// Missing until it has loaded.
    #[serde(flatten)]
    pub progress: Option<Progress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub inbox_offset: i64,
    pub horizon: String,
    pub pending: u64,
    pub per_day: BTreeMap<String, u64>,
    pub held: u64,
    pub exact: bool,
    pub dispatched: u64,
    pub reloads: u64,
}

impl Report {
    /// `None` if it is damaged, or of another version.
    pub fn read(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|report: &Self| report.version == VERSION)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.state == "stopped"
    }

    pub(super) fn new(partition: i32, state: SchedulerState, progress: Option<Progress>) -> Self {
        let state = match state {
            SchedulerState::Loading => "loading",
            SchedulerState::Loaded => "loaded",
            SchedulerState::Stopped => "stopped",
        };
        Self {
            version: VERSION,
            partition,
            state: state.into(),
            reported_at: rfc3339(wall_millis()),
            progress,
        }
    }
}

impl Progress {
    pub(super) fn new(
        inbox_offset: i64,
        horizon: i64,
        counts: &Counts,
        dispatched: u64,
        reloads: u64,
    ) -> Self {
        let (pending, horizon) = (counts.per_day.values().sum(), rfc3339(horizon));
        let (held, exact) = (counts.held, counts.is_exact);
        Self {
            inbox_offset,
            horizon,
            pending,
            per_day: by_date(counts),
            held,
            exact,
            dispatched,
            reloads,
        }
    }
}

pub(crate) fn by_date(counts: &Counts) -> BTreeMap<String, u64> {
    let last = counts.per_day.keys().nth(MOST_DAYS - 1).copied().unwrap_or(i64::MAX);
    let mut dates = BTreeMap::new();
    for (&day, count) in &counts.per_day {
        *dates.entry(rfc3339(day.min(last) * DAY)[..10].to_owned()).or_default() += count;
    }
    dates
}

/// Sends reports in order from a task of its own, so that they delay no dispatch.
pub(super) struct Reports {
    sender: Option<(mpsc::Sender<Report>, JoinHandle<()>)>,
    sent_at: Instant,
}

impl Reports {
    pub fn start(producer: Producer, topic: String) -> Self {
        let (sender, mut reports) = mpsc::channel::<Report>(8);
        let task = tokio::spawn(async move {
            let mut problems = Throttle::default();
            while let Some(report) = reports.recv().await {
                let json = serde_json::to_vec(&report).expect("its keys are strings");
                let record = Record::new(&topic).partition(0).key(report.partition.to_string());
                if let Err(error) = producer.send_as_it_is(&record.payload(json)).await
                    && problems.admits((), Instant::now().into_std())
                {
                    log_line!(warn, "the scheduler cannot report its state: {error}");
                }
            }
        });
        Self { sender: Some((sender, task)), sent_at: Instant::now() }
    }

    pub fn is_due(&self) -> bool {
        self.sent_at.elapsed() >= INTERVAL
    }

    pub fn send(&mut self, report: Report) {
        self.sent_at = Instant::now();
        // If the queue is full, so that this one is left out, a warning has said why.
        self.sender.iter().for_each(|(sender, _)| _ = sender.try_send(report.clone()));
    }

    /// Closes the queue, and waits up to `LAST_WAIT` for the queued reports to be sent.
    pub async fn finish(&mut self) {
        if let Some((sender, task)) = self.sender.take() {
            drop(sender);
            let _ = timeout(LAST_WAIT, task).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A stored format: this sample must open in every release.
    #[test]
    fn version_1_is_written_and_read_as_the_golden_sample() {
        let golden = r#"{"version":1,"partition":3,"state":"loaded","reported_at":"1970-01-01T00:00:01.000Z","inbox_offset":42,"horizon":"1970-01-02T00:00:00.000Z","pending":7,"per_day":{"1970-01-01":2,"1970-01-03":5},"held":1,"exact":true,"dispatched":9,"reloads":4}"#;
        let counts = Counts { per_day: [(0, 2), (2, 5)].into(), held: 1, is_exact: true };
        let report =
            Report::new(3, SchedulerState::Loaded, Some(Progress::new(42, DAY, &counts, 9, 4)));
        let report = Report { reported_at: rfc3339(1000), ..report };
        assert_eq!(serde_json::to_string(&report).unwrap(), golden);
        assert_eq!(Report::read(golden.as_bytes()), Some(report));
    }

    #[test]
    fn a_report_without_progress_is_a_golden_sample_too_and_another_version_is_not_read() {
        for (state, word) in
            [(SchedulerState::Loading, "loading"), (SchedulerState::Stopped, "stopped")]
        {
            let golden = format!(
                r#"{{"version":1,"partition":0,"state":"{word}","reported_at":"1970-01-01T00:00:01.000Z"}}"#
            );
            let report = Report { reported_at: rfc3339(1000), ..Report::new(0, state, None) };
            assert_eq!(serde_json::to_string(&report).unwrap(), golden);
            assert_eq!(Report::read(golden.as_bytes()), Some(report));
            assert_eq!(Report::read(golden.replacen(":1,", ":2,", 1).as_bytes()), None);
        }
    }
}
