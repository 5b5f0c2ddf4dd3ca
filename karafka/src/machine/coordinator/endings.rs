//! What follows from a job's end: progress, a retry, or a dead letter.

use std::time::{Duration, Instant};

use karafka_rules::OnFailure;

use super::attempts::{FailedCall, Retry};
use super::lanes::Instance;
use super::outbox::Step;
use super::queue::{Queue, count_messages};
use super::timers::Timer;
use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::event::{Event, Failure, Hook};
use crate::machine::backoff::Wait;
use crate::machine::{Ending, Epoch, Job, KeyId, Outcome, Verdict, Work, Worker};

/// Messages that went back into the queue.
struct Requeued {
    first_offset: i64,
    keys: Vec<KeyId>,
}

impl Coordinator {
    pub fn ended(&mut self, worker: Worker, ending: Ending, now: Instant) {
        let is_discarded = self.policy.discards_instance(&ending);
        let Ending { outcome, requests, verdicts, transaction_time, .. } = ending;
        let job = match worker {
            Worker::Preparer => self.preparer.end(),
            Worker::Lane(lane) => self.end_lane_job(lane, &outcome, is_discarded),
            Worker::Store => None,
        };
        // A job that was cancelled can block its thread, and so end much later.
        let Some(job) = job else { return };
        let is_current = job.epoch.for_parked() == self.position.epoch().for_parked();
        // A seek gives up what is unfinished, which a call that was cut short cannot have meant.
        let may_seek = is_current && !matches!(outcome, Outcome::Stopped) && !is_discarded;
        if !job.work.messages().is_empty() {
            self.active_at = now;
        }
        if let (Some(share), Work::Consume(runs)) = (transaction_time, &job.work) {
            self.ready.fit_to_transactions(count_messages(runs), share, &self.policy);
        }
        match worker {
            Worker::Preparer if is_current => self.preparer_ended(&job, &verdicts, outcome, now),
            Worker::Preparer | Worker::Store => {}
            Worker::Lane(lane) if job.epoch.is_for_parked() => {
                self.parked_call_ended(lane, &job, outcome, now)
            }
            Worker::Lane(lane) => self.lane_job_ended(lane, &job, outcome, now),
        }
        if let Some(duration) = requests.pause {
            self.timers.extend(Timer::Pause, now, duration);
        }
        if let Some(wait) = requests.tick_within {
            // Ticks that were due at once could keep every batch from running.
            self.timers.shorten(Timer::Tick, now, wait.max(Duration::from_micros(1)));
        }
        if let Some(target) = requests.seek.filter(|_| may_seek) {
            self.seek(target);
        }
        drop(job);
        self.wake(now);
    }

    fn preparer_ended(&mut self, job: &Job, verdicts: &[Verdict], outcome: Outcome, now: Instant) {
        let is_superseded = self.preparer.is_superseded();
        let mut rest = Queue::default();
        // A dead letter counts even if its job is superseded, or it would be written again.
        if let (Work::DeadLetter(runs, failure), Outcome::Done) = (&job.work, &outcome) {
            self.outbox.track(Step::Skipped, if is_superseded { &[] } else { runs });
            self.dead_lettered(runs, failure);
        } else if !is_superseded {
            rest.put_back(job.work.messages().to_vec());
            self.apply(verdicts, &mut rest, now);
        }
        let Some(next) = self.preparer.put_back(job, rest) else { return };
        match outcome {
            // The minimum keeps a filter that names a past time from causing a busy loop.
            Outcome::Held(wait) => {
                self.timers.extend(Timer::Filter, now, wait.max(Duration::from_millis(1)))
            }
            Outcome::Failed(failure) => {
                let mut failure = failure.naming(next.first_offset());
                let retry = self.preparer.failed(job, next, &mut failure, &self.policy, now);
                if let Some(wait) = self.report_failure(failure, retry, now) {
                    self.timers.extend(Timer::Prepare, now, wait);
                }
            }
            Outcome::Done | Outcome::StartAt(_) | Outcome::Stopped => {}
        }
    }

    /// Takes a message from `messages` for each verdict.
    fn apply(&mut self, verdicts: &[Verdict], messages: &mut Queue, now: Instant) {
        let mut dropped = Vec::new();
        for (verdict, message) in verdicts.iter().zip(std::iter::from_fn(|| messages.pop())) {
            match *verdict {
                Verdict::Pass(key) => self.ready.push(key, message, now),
                Verdict::Drop => Run::append(&mut dropped, message),
            }
        }
        if let count @ 1.. = count_messages(&dropped) {
            self.finish(&dropped);
            self.outbox.track(Step::Skipped, &dropped);
            self.outbox.report(|partition| Event::Filtered { partition, count });
        }
    }

    /// Finishes the messages of a lane's call that have expired since they passed the filters, and
    /// that the consumer will therefore not see.
    pub fn expired(&mut self, lane: usize, epoch: Epoch, runs: &[Run]) {
        if epoch == self.position.epoch() || epoch.is_for_parked() {
            let count = count_messages(runs);
            match epoch.is_for_parked() {
                true => runs.iter().for_each(|run| self.mark(epoch, run.first_offset())),
                false => self.finish(runs),
            }
            self.lanes[lane].count_expired(count);
            self.outbox.report(|partition| Event::Filtered { partition, count });
        }
    }

    fn end_lane_job(&mut self, lane: usize, outcome: &Outcome, is_discarded: bool) -> Option<Job> {
        let instance = match (&self.lanes[lane].job()?.work, outcome) {
            (Work::Close(_), _) => Instance::Closed,
            (Work::Initialize, Outcome::Failed(_) | Outcome::Stopped) => Instance::Missing,
            _ if is_discarded => Instance::Missing,
            _ => Instance::Ready,
        };
        self.lanes.end(lane, instance)
    }

    fn lane_job_ended(&mut self, lane: usize, job: &Job, outcome: Outcome, now: Instant) {
        self.recovery.job_ended(job, matches!(outcome, Outcome::Failed(_)));
        let is_call = !job.work.messages().is_empty() && job.epoch == self.position.epoch();
        let (again, retry) =
            if is_call { self.call_ended(lane, job, &outcome, now) } else { (Vec::new(), None) };
        let requeued = self.requeue(lane, &again);
        match outcome {
            Outcome::StartAt(offset) => {
                self.position.set_start_offset(offset);
                self.position.try_start(&self.policy, &mut self.commits, &mut self.outbox);
            }
            Outcome::Failed(mut failure) => {
                if let Some(requeued) = &requeued {
                    failure.offset.get_or_insert(requeued.first_offset);
                    self.recovery.remember(&failure);
                }
                let is_setup = matches!(job.work, Work::Initialize | Work::StartOffset);
                let retry = retry.unwrap_or(match is_setup || requeued.is_some() {
                    true => Retry::AfterBackoff(failure.attempt),
                    false => Retry::Never,
                });
                match self.report_failure(failure, retry, now) {
                    Some(wait) if is_setup => self.timers.extend(Timer::Setup, now, wait),
                    Some(wait) => self.back_off(job, requeued, wait, now),
                    None => {}
                }
            }
            Outcome::Done | Outcome::Stopped | Outcome::Held(_) => {}
        }
    }

    /// Finishes a call's messages or counts its failure against them. Gives those to try again,
    /// and when, if their earlier attempts decide that.
    fn call_ended(
        &mut self,
        lane: usize,
        job: &Job,
        outcome: &Outcome,
        now: Instant,
    ) -> (Vec<Run>, Option<Retry>) {
        let (runs, is_done) = (job.work.messages(), matches!(outcome, Outcome::Done));
        let again = if is_done { Vec::new() } else { self.position.unfinished(runs) };
        let (len, mut retry) = (count_messages(runs), None);
        match (&job.work, outcome) {
            (Work::DeadLetter(_, failure), Outcome::Done) => self.dead_lettered(runs, failure),
            (_, Outcome::Done) if self.policy.manual_marking => self.progress.buffered(),
            (_, Outcome::Done) => self.finish(runs),
            _ => {}
        }
        if let Work::Consume(_) = job.work {
            // A consumer that only buffers has not yet called the service that may be down.
            if self.count_handled(lane, len - count_messages(&again)) && !self.policy.manual_marking
            {
                self.policy.note_success();
            }
            if is_done {
                self.recovery.collapse_mut().succeeded(len, job.is_collapsed);
            }
        }
        match (&job.work, outcome) {
            (Work::DeadLetter(..), Outcome::Failed(_)) => {
                self.recovery.attempts_mut().record_failed_write(runs[0].first_offset());
            }
            (_, Outcome::Failed(failure)) => {
                self.lanes[lane].take_back(runs);
                let unfinished = &self.ready.keys_of(lane, &again);
                let can_park = self.parked.has_room_for(runs[0].first_offset());
                let call = FailedCall { unfinished, len, failure, can_park };
                retry = Some(self.recovery.attempts_mut().record(&call, &self.policy, now));
            }
            // After the stop signal nothing is handed out again, so the lane keeps its messages
            // for `closed` to mark.
            _ => {}
        }
        self.outbox.track(Step::Requeued, &again);
        self.outbox.track(Step::Returned, runs);
        (again, retry)
    }

    /// `lane`'s call has handled `total` messages so far. Returns whether any of them are new.
    pub(super) fn count_handled(&mut self, lane: usize, total: usize) -> bool {
        let new = self.lanes[lane].count_handled(total);
        self.outbox.count_consumed(new);
        new > 0
    }

    pub(super) fn finish(&mut self, runs: &[Run]) {
        if let Some(offsets) = self.position.offsets_in(self.position.epoch()) {
            offsets.finish_all(runs);
        }
        self.recovery.attempts_mut().forget(runs);
    }

    fn dead_lettered(&mut self, runs: &[Run], failure: &Failure) {
        self.finish(runs);
        let (offset, failure) = (runs[0].first_offset(), failure.clone());
        self.outbox.report(|partition| Event::DeadLettered { partition, offset, failure });
    }

    /// Queues the unfinished messages of a lane's last call again, and if its instance is gone,
    /// those that the instance held from earlier calls.
    fn requeue(&mut self, lane: usize, again: &[Run]) -> Option<Requeued> {
        let mut keys = if again.is_empty() { Vec::new() } else { self.ready.put_back(lane, again) };
        let offsets = self.position.offsets()?;
        self.ready.release_keys(lane, offsets, &self.policy);
        let lost = self.lanes[lane].take_lost(offsets);
        if let Some(keyed) = self.ready.keyed().filter(|_| lost.is_some()) {
            let buffered = keyed.unfinished_of(lane, offsets);
            keys.extend(keyed.put_back(lane, &buffered));
            self.outbox.track(Step::Requeued, &buffered);
            // No fetch will reach the end again, and `eofed` may be what empties the buffers.
            self.position.repeat_eof();
        } else if let Some(ready) = self.ready.plain().filter(|_| lost.is_some())
            && self.position.is_reading()
        {
            // Only keyed queues keep the payloads that they hand out, so these are fetched again.
            let dropped = [ready.take_all(), self.preparer.clear(self.position.epoch())].concat();
            self.position.refetch(offsets.commit_point(), &dropped, &mut self.outbox);
        }
        let first_offset = again.first().map(Run::first_offset).into_iter().chain(lost).min()?;
        Some(Requeued { first_offset, keys })
    }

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
        let retry = if self.phase == Phase::Active { retry } else { Retry::Never };
        let wait = self.recovery.wait_for(retry, &failure);
        self.progress.failed(&failure);
        let retry_in =
            if let Retry::Parked(wait) = retry { Some(wait) } else { wait.map(|it| it.whole) };
        self.outbox.report(|partition| Event::Failed { partition, failure, retry_in });
        wait
    }

    /// Makes the partition wait, or only the failed keys.
    fn back_off(&mut self, job: &Job, requeued: Option<Requeued>, wait: Wait, now: Instant) {
        if job.is_collapsed && requeued.is_some() {
            self.recovery.collapse_mut().failed_collapsed();
        }
        if wait.whole.is_zero() {
            return;
        }
        let on_failure = self.policy.options.virtual_partitions.map(|lanes| lanes.on_failure);
        if let (Some(keyed), Some(OnFailure::Isolate)) = (self.ready.keyed(), on_failure) {
            return keyed.make_wait(&requeued.map_or_else(Vec::new, |it| it.keys), wait, now);
        }
        self.timers.extend(Timer::Retry, now, wait);
        let collapses = on_failure.is_some() && !job.is_collapsed;
        let Some(first) = requeued.filter(|_| collapses).map(|it| it.first_offset) else { return };
        let is_repeated = job.attempt > 1 || self.recovery.attempts().has_failed_alone(first);
        let batch_max = self.policy.options.batch_max;
        if self.recovery.collapse_mut().failed_in_parallel(first, is_repeated, batch_max) {
            self.outbox.report(|partition| Event::Collapsed { partition });
        }
    }

    /// Cuts the backoffs short if an outage of the route has ended. Returns whether one has.
    pub(super) fn follow_outages(&mut self) -> bool {
        let has_ended = self.recovery.has_outage_ended(&self.policy);
        if has_ended {
            self.timers.cut_short();
            self.ready.keyed().into_iter().for_each(|keyed| keyed.cut_waits_short());
        }
        has_ended
    }

    /// Fans out again, and forgets the errors, once the failed messages are finished.
    pub(super) fn end_recovery(&mut self) {
        if self.recovery.collapse().is_on() && self.lanes.calls() == 0 {
            let has_more = self.preparer.queue().len() > 0 || self.preparer.job().is_some();
            let next = self.ready.lowest_offset();
            if (next.is_some() || !has_more)
                && self.recovery.collapse_mut().fans_out(next, self.policy.options.batch_max)
            {
                self.outbox.report(|partition| Event::FannedOut { partition });
            }
        }
        self.recovery.forget_finished(self.position.commit_point());
    }
}
