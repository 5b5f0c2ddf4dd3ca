//! What a failure holds up, and for how long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use karafka_rules::OnFailure;

use super::{Coordinator, Phase};
use crate::event::{Event, Failure};
use crate::machine::KeyId;
use crate::machine::backlog::Backlog;

/// How many failures `errors()` keeps.
const ERRORS_KEPT: usize = 32;

/// Lasts from a failure until every message that failed has been finished.
#[derive(Default)]
pub(super) struct Recovery {
    /// The latest failures of all lanes, oldest first.
    pub errors: Arc<[Failure]>,
    /// One call runs at a time, in offset order, until this offset is the next.
    pub collapse: Option<i64>,
}

/// Messages that went back into the queue.
pub(super) struct Setback {
    pub first: i64,
    pub keys: Vec<KeyId>,
}

impl Coordinator {
    /// Reports a failure, and gives the wait before the retry, if one is wanted and will come.
    pub(super) fn report_failure(&mut self, failure: Failure, retries: bool) -> Option<Duration> {
        let retry_in =
            (retries && self.phase == Phase::Active).then(|| self.backoff.after(&failure));
        self.progress.last_failure = Some(failure.clone());
        self.report(Event::Failed { partition: self.id.clone(), failure, retry_in });
        retry_in
    }

    pub(super) fn remember(&mut self, failure: &Failure) {
        let errors = &self.recovery.errors;
        let kept = errors.iter().skip(errors.len().saturating_sub(ERRORS_KEPT - 1));
        self.recovery.errors = kept.chain([failure]).cloned().collect();
    }

    /// Makes the partition wait, or only the failed keys.
    pub(super) fn back_off(
        &mut self,
        setback: Option<Setback>,
        was_collapsed: bool,
        wait: Duration,
        now: Instant,
    ) {
        let on_failure = self.policy.options.virtual_partitions.map(|lanes| lanes.on_failure);
        if let (Backlog::Keyed(keyed), Some(OnFailure::Isolate)) = (&mut self.ready, on_failure) {
            let keys = setback.map_or_else(Vec::new, |setback| setback.keys);
            return keyed.make_wait(&keys, crate::time::after(now, wait));
        }
        self.holds.retry.extend(now, wait);
        let Some(Setback { first, .. }) = setback.filter(|_| on_failure.is_some()) else { return };
        let until = first.saturating_add(self.policy.options.batch_max as i64);
        self.recovery.collapse = Some(match self.recovery.collapse {
            // Calls that ran side by side can fail in any order.
            Some(earlier) if !was_collapsed => earlier.min(until),
            Some(earlier) => earlier.max(until),
            None => {
                self.report(Event::Collapsed { partition: self.id.clone() });
                until
            }
        });
    }

    /// Fans out again, and forgets the errors, once the failures are behind.
    pub(super) fn end_recovery(&mut self) {
        if let Some(until) = self.recovery.collapse.filter(|_| self.lanes.calls() == 0) {
            let has_more = !self.unprepared.is_empty() || self.preparing.is_some();
            if self.ready.lowest_offset().map_or(!has_more, |next| next >= until) {
                self.recovery.collapse = None;
                self.report(Event::FannedOut { partition: self.id.clone() });
            }
        }
        if let Some(ledger) = &self.ledger {
            self.tries.forget_below(ledger.commit_point());
        }
        let is_over = self.tries.is_empty() && self.recovery.collapse.is_none();
        if is_over && !self.recovery.errors.is_empty() {
            self.recovery.errors = Arc::default();
        }
    }
}
