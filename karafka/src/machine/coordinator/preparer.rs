//! The stage before the lanes, which runs formats' `prepare`, filters and `by` in offset order.

use std::sync::Arc;
use std::time::Instant;

use super::attempts::{Attempts, FailedCall, Retry};
use super::outbox::{Outbox, Step};
use super::position::Position;
use super::queue::{Queue, count_messages};
use crate::chunk::Run;
use crate::event::Failure;
use crate::machine::{Epoch, Job, KeyId, Policy, Work};

/// The most messages in one job. With filters it is `batch.max`, to keep their verdicts fresh.
const AT_ONCE: usize = 500;

#[derive(Default)]
pub(super) struct Preparer {
    queue: Queue,
    job: Option<Job>,
    /// The job's messages are being fetched again, so its end must not queue them.
    is_superseded: bool,
    /// The queue begins beyond the lanes' window.
    waits_for_window: bool,
    attempts: Attempts,
}

impl Preparer {
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    pub fn is_superseded(&self) -> bool {
        self.is_superseded
    }

    pub fn has_failures(&self) -> bool {
        !self.attempts.is_empty()
    }

    pub fn waits_for_window(&self) -> bool {
        self.waits_for_window
    }

    pub fn stop_waiting_for_window(&mut self) {
        self.waits_for_window = false;
    }

    pub fn push(&mut self, run: Run) {
        self.queue.push(run);
    }

    /// Takes the messages of the next job, and gives its work and its attempt.
    pub fn next_work(
        &mut self,
        policy: &Policy,
        position: &Position,
        outbox: &mut Outbox,
    ) -> Option<(Work, u32)> {
        let first = self.queue.front()?.first_offset();
        // A dead letter's transaction commits the offset after it, so all before it must be done.
        let is_dead_letter = policy.options.transactional && self.attempts.is_dead_letter(first);
        if is_dead_letter && position.commit_point() < Some(first) {
            return None;
        }
        let most = if policy.filters { policy.options.batch_max } else { AT_ONCE };
        loop {
            let first = self.queue.front()?.first_offset();
            let end = self.attempts.end_of_call(first, position.window_end(policy));
            let taken = self.queue.take(most, end);
            if taken.is_empty() {
                self.waits_for_window = true;
                return None;
            }
            // A message that was fetched again can be finished while it waits.
            let runs = position.unfinished(&taken);
            outbox.track(Step::Skipped, &Run::without(&taken, &runs));
            if !runs.is_empty() {
                return Some(self.attempts.work(Arc::from(runs), Work::Prepare));
            }
        }
    }

    pub fn begin(&mut self, job: Job) {
        (self.job, self.is_superseded) = (Some(job), false);
    }

    pub fn end(&mut self) -> Option<Job> {
        self.job.take()
    }

    /// Queues the messages again that `job` did not get through, and gives the first of them.
    pub fn put_back(&mut self, job: &Job, mut rest: Queue) -> Option<Run> {
        if !self.is_superseded && rest.len() < count_messages(job.work.messages()) {
            self.attempts = Attempts::default();
        }
        let first = rest.pop()?;
        self.queue.put_back(rest.take_all());
        self.queue.put_back(vec![first.clone()]);
        Some(first)
    }

    /// Counts the failure against `message`, and fills in its attempt.
    pub fn failed(
        &mut self,
        job: &Job,
        message: Run,
        failure: &mut Failure,
        policy: &Policy,
        now: Instant,
    ) -> Retry {
        let offset = message.first_offset();
        if let Work::DeadLetter(..) = job.work {
            self.attempts.record_failed_write(offset);
            return Retry::AfterBackoff(failure.attempt);
        }
        failure.attempt = self.attempts.attempt(&[message]);
        let unfinished = &[(KeyId::default(), offset)];
        let call = FailedCall { unfinished, len: 1, failure, can_park: false };
        self.attempts.record(&call, policy, now)
    }

    /// Takes the queued messages, to free their memory. Unless `all`, the first chunk stays.
    pub fn shed(&mut self, all: bool) -> Vec<Run> {
        if all { self.queue.take_all() } else { self.queue.take_later_chunks() }
    }

    /// Forgets all messages, and gives them. Those of a job that runs in `epoch` are included.
    pub fn clear(&mut self, epoch: Epoch) -> Vec<Run> {
        let job = self.job.as_ref().filter(|job| job.epoch == epoch && !self.is_superseded);
        self.is_superseded |= job.is_some();
        self.attempts = Attempts::default();
        [job.map_or(&[][..], |job| job.work.messages()), &self.queue.take_all()].concat()
    }
}
