//! What a partition has done and is doing, for health and metrics.

use std::time::{Duration, Instant};

use super::Coordinator;
use crate::event::Event;
use crate::machine::ledger::Ledger;

/// Counts since the assignment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// Messages that `consume` has marked, or returned `Ok` for.
    pub consumed: u64,
    pub filtered: u64,
    pub failures: u64,
    pub retries: u64,
    pub dead_letters: u64,
}

impl Totals {
    pub(super) fn count(&mut self, event: &Event) {
        match event {
            Event::Filtered { count, .. } => self.filtered += *count as u64,
            Event::Failed { retry_in, .. } => {
                self.failures += 1;
                self.retries += u64::from(retry_in.is_some());
            }
            Event::DeadLettered { .. } => self.dead_letters += 1,
            _ => {}
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Figures {
    pub totals: Totals,
    /// The first unfinished offset.
    pub offset: Option<i64>,
    /// How far the log is known to go by what has been fetched.
    pub reach: Option<i64>,
    pub busy_lanes: usize,
    /// For how long and why, once it has had work and no progress for `stall_after`, or waits out
    /// an outage.
    pub stall: Option<(Duration, String)>,
}

impl Coordinator {
    /// Counts what `lane`'s call has handled, which is `handled` in all by now. Gives how many of
    /// those are new.
    pub(super) fn count_handled(&mut self, lane: usize, handled: usize) -> usize {
        let new = handled.saturating_sub(self.lanes[lane].counted);
        self.lanes[lane].counted += new;
        self.totals.consumed += new as u64;
        new
    }

    /// Call it after [`check_progress`](Self::check_progress), with the same arguments.
    pub fn figures(&self, problem: Option<&str>, stall_after: Duration, now: Instant) -> Figures {
        let waited = now.saturating_duration_since(self.progress.since);
        Figures {
            totals: self.totals,
            offset: self.commit_point(),
            reach: self.ledger.as_ref().map(Ledger::reach),
            busy_lanes: self.lanes.busy(),
            stall: (waited >= stall_after || self.outage().is_some())
                .then(|| (waited, self.stall_cause(problem))),
        }
    }
}
