//! What a failure holds up, and for how long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use karafka_rules::OnFailure;

use super::{Coordinator, Phase};
use crate::event::{Event, Failure, Hook};
use crate::machine::backlog::Backlog;
use crate::machine::collapse::{Collapse, ParallelFailure};
use crate::machine::retry::Wait;
use crate::machine::tries::Retry;
use crate::machine::{Job, KeyId};

/// How many failures `errors()` keeps.
const ERRORS_KEPT: usize = 32;

/// Lasts from a failure until every message that failed has been finished.
#[derive(Default)]
pub(super) struct Recovery {
    /// The latest failures of all lanes, oldest first.
    pub errors: Arc<[Failure]>,
    pub collapse: Collapse,
    /// How many of the route's outages had ended when this partition last looked.
    outages_ended: u64,
}

/// Messages that went back into the queue.
pub(super) struct Setback {
    pub first: i64,
    pub keys: Vec<KeyId>,
}

impl Coordinator {
    /// Reports a failure, and gives the wait before the retry, if one is wanted and will come.
    pub(super) fn report_failure(
        &mut self,
        failure: Failure,
        retry: Retry,
        now: Instant,
    ) -> Option<Wait> {
        if failure.hook != Hook::DeadLetter {
            self.policy.outages.failed(now);
        }
        let wait = match retry {
            _ if self.phase != Phase::Active => None,
            Retry::Never => None,
            Retry::AtOnce => Some(Wait::exactly(Duration::ZERO)),
            Retry::AfterBackoff(number) => Some(self.backoff.after(&failure, number)),
        };
        self.progress.last_failure = Some(failure.clone());
        let retry_in = wait.map(|wait| wait.whole);
        self.report(Event::Failed { partition: self.id.clone(), failure, retry_in });
        wait
    }

    pub(super) fn remember(&mut self, failure: &Failure) {
        let errors = &self.recovery.errors;
        let kept = errors.iter().skip(errors.len().saturating_sub(ERRORS_KEPT - 1));
        self.recovery.errors = kept.chain([failure]).cloned().collect();
    }

    /// Makes the partition wait, or only the failed keys.
    pub(super) fn back_off(
        &mut self,
        job: &Job,
        setback: Option<Setback>,
        wait: Wait,
        now: Instant,
    ) {
        if job.is_collapsed && setback.is_some() {
            self.recovery.collapse.failed_collapsed();
        }
        if wait.whole.is_zero() {
            return;
        }
        let on_failure = self.policy.options.virtual_partitions.map(|lanes| lanes.on_failure);
        if let (Backlog::Keyed(keyed), Some(OnFailure::Isolate)) = (&mut self.ready, on_failure) {
            let keys = setback.map_or_else(Vec::new, |setback| setback.keys);
            return keyed.make_wait(&keys, wait, now);
        }
        self.holds.retry.back_off(now, wait);
        let collapses = on_failure.is_some() && !job.is_collapsed;
        let Some(Setback { first, .. }) = setback.filter(|_| collapses) else { return };
        let is_repeated = job.attempt > 1 || self.tries.has_failed_alone(first);
        let failure = ParallelFailure { first, is_repeated };
        if self.recovery.collapse.failed_in_parallel(&failure, self.policy.options.batch_max) {
            self.report(Event::Collapsed { partition: self.id.clone() });
        }
    }

    /// Messages have been handled, so what the route depends on is up.
    pub(super) fn note_success(&mut self) {
        self.policy.outages.succeeded(self.policy.options.backoff);
    }

    /// Cuts the backoffs short if a success anywhere on the route has ended an outage. Returns
    /// whether one has.
    pub(super) fn follow_outages(&mut self) -> bool {
        let ended = self.policy.outages.ended();
        let has_ended = std::mem::replace(&mut self.recovery.outages_ended, ended) != ended;
        if has_ended {
            self.holds.all().into_iter().for_each(|hold| hold.cut_short());
            self.ready.cut_waits_short();
        }
        has_ended
    }

    /// Fans out again, and forgets the errors, once the failures are behind.
    pub(super) fn end_recovery(&mut self) {
        if self.recovery.collapse.is_on() && self.lanes.calls() == 0 {
            let has_more = !self.unprepared.is_empty() || self.preparing.is_some();
            let next = self.ready.lowest_offset();
            if (next.is_some() || !has_more)
                && self.recovery.collapse.fans_out(next, self.policy.options.batch_max)
            {
                self.report(Event::FannedOut { partition: self.id.clone() });
            }
        }
        if let Some(ledger) = &self.ledger {
            self.tries.forget_below(ledger.commit_point());
        }
        let is_over = self.tries.is_empty() && !self.recovery.collapse.is_on();
        if is_over && !self.recovery.errors.is_empty() {
            self.recovery.errors = Arc::default();
        }
    }
}
