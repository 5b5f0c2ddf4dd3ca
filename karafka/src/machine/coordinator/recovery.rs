//! The lanes' failures: how often each thing has failed, and how long its retry waits.

use std::sync::Arc;
use std::time::Duration;

use super::attempts::{Attempts, Retry};
use super::collapse::Collapse;
use crate::event::Failure;
use crate::machine::backoff::{Backoff, Wait};
use crate::machine::{Epoch, Job, Policy, Work};

/// How many failures `errors()` keeps.
const ERRORS_KEPT: usize = 32;

/// A recovery lasts from a failure until every message that failed has been finished.
pub(super) struct Recovery {
    backoff: Backoff,
    attempts: Attempts,
    /// The failures in a row of each hook that [`hook_index`] knows.
    hook_failures: [u32; 4],
    /// The latest failures of all lanes, oldest first.
    errors: Arc<[Failure]>,
    collapse: Collapse,
    /// How many of the route's outages had ended when this partition last looked.
    outages_ended: u64,
}

impl Recovery {
    pub fn new(policy: &Policy, seed: u64) -> Self {
        let backoff = Backoff::new(&policy.options, seed);
        let (attempts, hook_failures, errors, collapse, outages_ended) = Default::default();
        Self { backoff, attempts, hook_failures, errors, collapse, outages_ended }
    }

    pub fn attempts(&self) -> &Attempts {
        &self.attempts
    }

    pub fn attempts_mut(&mut self) -> &mut Attempts {
        &mut self.attempts
    }

    pub fn collapse(&self) -> &Collapse {
        &self.collapse
    }

    pub fn collapse_mut(&mut self) -> &mut Collapse {
        &mut self.collapse
    }

    pub fn job(&self, work: Work, epoch: Epoch, attempt: u32) -> Job {
        let (errors, is_collapsed) = (self.errors.clone(), self.collapse.is_on());
        Job { work, epoch, attempt, errors, is_collapsed }
    }

    /// Which attempt comes next of a hook that takes no messages.
    pub fn hook_attempt(&self, work: &Work) -> u32 {
        hook_index(work).map_or(1, |index| self.hook_failures[index].saturating_add(1))
    }

    /// Lanes in which a hook fails side by side count as one failure.
    pub fn job_ended(&mut self, job: &Job, has_failed: bool) {
        if let Some(failures) = hook_index(&job.work).map(|index| &mut self.hook_failures[index]) {
            *failures = if has_failed { job.attempt.max(*failures) } else { 0 };
        }
    }

    pub fn wait_for(&mut self, retry: Retry, failure: &Failure) -> Option<Wait> {
        match retry {
            Retry::Never | Retry::Parked(_) => None,
            Retry::AtOnce => Some(Duration::ZERO.into()),
            Retry::AfterBackoff(number) => Some(self.backoff.after(failure, number)),
        }
    }

    pub fn remember(&mut self, failure: &Failure) {
        let kept = self.errors.iter().skip(self.errors.len().saturating_sub(ERRORS_KEPT - 1));
        self.errors = kept.chain([failure]).cloned().collect();
    }

    /// Whether a success anywhere on the route has ended an outage since the last call.
    pub fn has_outage_ended(&mut self, policy: &Policy) -> bool {
        let ended = policy.outages.ended();
        std::mem::replace(&mut self.outages_ended, ended) != ended
    }

    /// Forgets the attempts below the commit point, and the errors once the recovery is over.
    pub fn forget_finished(&mut self, commit_point: Option<i64>) {
        commit_point.into_iter().for_each(|offset| self.attempts.forget_below(offset));
        if self.attempts.is_empty() && !self.collapse.is_on() && !self.errors.is_empty() {
            self.errors = Arc::default();
        }
    }

    pub fn end_epoch(&mut self) {
        self.attempts = Attempts::default();
        self.collapse.forget_offsets();
    }
}

fn hook_index(work: &Work) -> Option<usize> {
    match work {
        Work::Initialize => Some(0),
        Work::StartOffset => Some(1),
        Work::Tick => Some(2),
        Work::Eof => Some(3),
        _ => None,
    }
}
