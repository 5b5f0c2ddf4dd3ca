//! The stage before the lanes: formats' `prepare`, filters and `by`, in offset order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Coordinator;
use super::dispatch::dead_letter;
use crate::chunk::Run;
use crate::event::Event;
use crate::machine::backlog::Backlog;
use crate::machine::batches::Step;
use crate::machine::queue::Queue;
use crate::machine::tries::{FailedCall, Retry, Tries};
use crate::machine::{Epoch, Job, KeyId, Outcome, Verdict, WINDOW, Work, Worker};

/// The messages of one job, unless filters are to see them only as a lane needs them.
const AT_ONCE: usize = 500;

impl Coordinator {
    pub(super) fn prepare(&mut self) {
        self.waits_for_window = false;
        let is_held = self.holds.prepare.is_on() || self.holds.filter.is_on();
        if self.preparing.is_some() || is_held || self.policy.filters && !self.lane_is_waiting() {
            return;
        }
        // A letter's transaction can finish its message only by an offset that passes it.
        if self.policy.options.transactional
            && let Some(first) = self.unprepared.front().map(Run::first_offset)
            && self.prepare_tries.sentence(first).is_some()
            && self.commit_point() < Some(first)
        {
            return;
        }
        let Some(runs) = self.next_to_prepare() else {
            self.waits_for_window = !self.unprepared.is_empty();
            return;
        };
        let (work, attempt) = dead_letter(&self.prepare_tries, &runs)
            .unwrap_or_else(|| (Work::Prepare(runs.clone()), self.prepare_tries.attempt(&runs)));
        self.is_preparing_superseded = false;
        self.run(Worker::Preparer, work, attempt);
    }

    fn next_to_prepare(&mut self) -> Option<Arc<[Run]>> {
        let most = if self.policy.filters { self.policy.options.batch_max } else { AT_ONCE };
        loop {
            let first = self.unprepared.front()?.first_offset();
            let end = self.prepare_tries.end_before_loners(first, self.window_end());
            let taken = Some(self.unprepared.take(most, end)).filter(|runs| !runs.is_empty())?;
            // A message that was fetched again can be finished while it waits.
            let runs = self.unfinished(&taken);
            self.track(Step::Skipped, &Run::without(&taken, &runs));
            if !runs.is_empty() {
                return Some(runs.into());
            }
        }
    }

    /// Lanes work only below this offset, so that what they finish always fits in a commit.
    pub(super) fn window_end(&self) -> i64 {
        match (&self.ready, &self.ledger) {
            (Backlog::Keyed(_), Some(ledger)) => ledger.commit_point().saturating_add(WINDOW),
            _ => i64::MAX,
        }
    }

    /// A verdict goes stale in a queue: a throttle would let a burst through, and an expiry old
    /// messages.
    fn lane_is_waiting(&self) -> bool {
        let has_call = match self.recovery.collapse.is_on() {
            true => !self.ready.is_empty(),
            false => self.ready.calls_for_any_lane() > 0,
        };
        self.may_hand_out() && self.lanes.free() > 0 && (!has_call || self.holds.batch.is_on())
    }

    pub(super) fn preparer_ended(
        &mut self,
        job: &Job,
        verdicts: &[Verdict],
        outcome: Outcome,
        now: Instant,
    ) {
        if self.is_preparing_superseded {
            // A letter that was written must not be written again.
            if let (Work::DeadLetter(runs, failure), Outcome::Done) = (&job.work, outcome) {
                self.dead_lettered(runs, failure);
            }
            return;
        }
        let mut rest = Queue::default();
        rest.put_back(job.work.messages().to_vec());
        match (&job.work, &outcome) {
            (Work::DeadLetter(_, failure), Outcome::Done) => {
                let runs = rest.take_all();
                self.skip(&runs);
                self.dead_lettered(&runs, failure);
            }
            _ => self.apply(verdicts, &mut rest, now),
        }
        if rest.len() < job.work.messages().iter().map(Run::len).sum() {
            self.prepare_tries = Tries::default();
        }
        let culprit = rest.take(1, i64::MAX);
        self.unprepared.put_back(rest.take_all());
        self.unprepared.put_back(culprit.clone());
        let Some(offset) = culprit.first().map(Run::first_offset) else { return };
        match outcome {
            // The floor keeps a filter that names a past time from spinning.
            Outcome::Held(wait) => {
                self.holds.filter.extend(now, wait.max(Duration::from_millis(1)))
            }
            Outcome::Failed(failure) => {
                let mut failure = failure.naming(offset);
                let retry = if let Work::DeadLetter(..) = job.work {
                    self.prepare_tries.record_failed_write(offset);
                    Retry::AfterBackoff(failure.attempt)
                } else {
                    failure.attempt = self.prepare_tries.attempt(&culprit);
                    let unfinished = &[(KeyId::default(), offset)];
                    let call = FailedCall { unfinished, len: 1, failure: &failure };
                    self.prepare_tries.record(&call, &self.policy, now)
                };
                if let Some(wait) = self.report_failure(failure, retry, now) {
                    self.holds.prepare.back_off(now, wait);
                }
            }
            Outcome::Done | Outcome::StartAt(_) | Outcome::Stopped => {}
        }
    }

    /// Takes a message from `messages` for each verdict.
    fn apply(&mut self, verdicts: &[Verdict], messages: &mut Queue, now: Instant) {
        let mut dropped = Vec::new();
        for verdict in verdicts {
            let Some(message) = messages.pop() else { break };
            match *verdict {
                Verdict::Pass(key) => self.make_ready(key, message, now),
                Verdict::Drop => Run::append(&mut dropped, message),
            }
        }
        if let count @ 1.. = dropped.iter().map(Run::len).sum() {
            self.skip(&dropped);
            self.report(Event::Filtered { partition: self.id.clone(), count });
        }
    }

    pub(super) fn make_ready(&mut self, key: KeyId, run: Run, now: Instant) {
        if self.ready.is_empty() {
            (self.ready_since, self.is_released) = (now, false);
        }
        self.ready.push(key, run);
    }

    /// Finishes those of a lane's call that have expired since they passed the filters, and that the
    /// consumer will therefore not see.
    pub fn expired(&mut self, lane: usize, epoch: Epoch, runs: &[Run]) {
        if epoch == self.epoch {
            let count = runs.iter().map(Run::len).sum();
            self.finish_all(runs);
            self.lanes[lane].counted += count;
            self.report(Event::Filtered { partition: self.id.clone(), count });
        }
    }

    /// Finishes messages that no lane has seen.
    fn skip(&mut self, runs: &[Run]) {
        self.finish_all(runs);
        self.track(Step::Skipped, runs);
    }
}
