//! When a partition last made progress, and what has happened since the last check of that.

use std::time::{Duration, Instant};

use crate::event::Failure;

/// What has happened between two checks.
#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    pub has_moved_commit_point: bool,
    pub has_consumed: bool,
    /// A call has returned `Ok` under manual marking.
    pub has_buffered: bool,
    /// A transactional call has marked a message, which finishes nothing until it commits.
    pub has_marked_in_transaction: bool,
}

pub(super) struct Progress {
    activity: Activity,
    last_failure: Option<Failure>,
    /// These three are as they were at the last check.
    was_buffering: bool,
    was_in_outage: bool,
    consumed: u64,
    /// The commit point and the time of the last progress.
    last: (Option<i64>, Instant),
    reported_at: Instant,
    /// Until then, the running call is expected to show no progress.
    long_call_until: Option<Instant>,
}

impl Progress {
    pub fn new(now: Instant) -> Self {
        let (activity, last_failure, was_buffering, was_in_outage, consumed) = Default::default();
        let (last, reported_at) = ((None, now), now);
        Self {
            activity,
            last_failure,
            was_buffering,
            was_in_outage,
            consumed,
            last,
            reported_at,
            long_call_until: None,
        }
    }

    pub fn expect_long_call(&mut self, until: Option<Instant>) {
        self.long_call_until = until;
    }

    pub fn is_in_long_call(&self, now: Instant) -> bool {
        Some(now) < self.long_call_until
    }

    pub fn buffered(&mut self) {
        self.activity.has_buffered = true;
    }

    pub fn marked_in_transaction(&mut self) {
        self.activity.has_marked_in_transaction = true;
    }

    pub fn failed(&mut self, failure: &Failure) {
        self.last_failure = Some(failure.clone());
    }

    pub fn last_failure(&self) -> Option<&Failure> {
        self.last_failure.as_ref()
    }

    pub fn was_buffering(&self) -> bool {
        self.was_buffering
    }

    pub fn stalled_for(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last.1)
    }

    /// Begins a check. `consumed` is the count of messages since the assignment.
    pub fn take_activity(&mut self, commit_point: Option<i64>, consumed: u64) -> Activity {
        self.was_buffering = self.activity.has_buffered;
        self.activity.has_moved_commit_point = commit_point != self.last.0;
        self.activity.has_consumed = consumed > std::mem::replace(&mut self.consumed, consumed);
        std::mem::take(&mut self.activity)
    }

    /// The check has found progress. A failure stays on record while its backoff lasts.
    pub fn advance(&mut self, commit_point: Option<i64>, is_backing_off: bool, now: Instant) {
        self.last_failure.take_if(|_| !is_backing_off);
        (self.last, self.reported_at) = ((commit_point, now), now);
    }

    /// The partition has waited on purpose until now.
    pub fn end_wait(&mut self, now: Instant) {
        (self.last.1, self.reported_at) = (now, now);
    }

    /// Whether to report a stall now: when an outage begins, and once in each `stall_after`.
    pub fn take_report(&mut self, is_in_outage: bool, stall_after: Duration, now: Instant) -> bool {
        let was_in_outage = std::mem::replace(&mut self.was_in_outage, is_in_outage);
        let is_due = now - self.reported_at >= stall_after || is_in_outage && !was_in_outage;
        if is_due {
            self.reported_at = now;
        }
        is_due
    }
}
