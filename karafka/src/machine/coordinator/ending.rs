//! What follows from a job's end.

use std::time::{Duration, Instant};

use super::Coordinator;
use super::recovery::Setback;
use crate::chunk::Run;
use crate::event::{Event, Failure};
use crate::machine::backlog::Backlog;
use crate::machine::batches::Step;
use crate::machine::lanes::Instance;
use crate::machine::tries::{FailedCall, Retry};
use crate::machine::{Ending, Job, Outcome, Work, Worker};

impl Coordinator {
    pub fn ended(&mut self, worker: Worker, ending: Ending, now: Instant) {
        let is_discarded = self.policy.discards_instance(&ending);
        let Ending { outcome, requests, verdicts, transaction_time, .. } = ending;
        let job = match worker {
            Worker::Preparer => self.preparing.take(),
            Worker::Lane(lane) => self.end_lane_job(lane, &outcome, is_discarded),
        };
        // It was cancelled, but blocked its thread until now.
        let Some(job) = job else { return };
        let is_current = job.epoch == self.epoch;
        // A seek gives up what is unfinished, which a call that was cut short cannot have meant.
        let may_seek = is_current && !matches!(outcome, Outcome::Stopped) && !is_discarded;
        if !job.work.messages().is_empty() {
            self.active_at = now;
        }
        if let (Some(share), Work::Consume(runs)) = (transaction_time, &job.work) {
            self.fit_batches_to_transactions(runs.iter().map(Run::len).sum(), share);
        }
        match worker {
            Worker::Preparer if is_current => self.preparer_ended(&job, &verdicts, outcome, now),
            Worker::Preparer => {}
            Worker::Lane(lane) => self.lane_job_ended(lane, &job, outcome, now),
        }
        if let Some(duration) = requests.pause {
            self.holds.pause.extend(now, duration);
        }
        if let Some(wait) = requests.tick_within {
            // Never at once, or no batch would get a turn.
            self.holds.tick.shorten(now, wait.max(Duration::from_micros(1)));
        }
        if let Some(target) = requests.seek.filter(|_| may_seek) {
            self.seek(target);
        }
        drop(job);
        self.dispatch(now);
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
        let failed_attempt = matches!(outcome, Outcome::Failed(_)).then_some(job.attempt);
        match job.work {
            Work::Initialize => self.streaks.initialize.record(failed_attempt),
            Work::StartOffset => self.streaks.start_offset.record(failed_attempt),
            Work::Eof => self.streaks.eof.record(failed_attempt),
            Work::Tick => {
                self.streaks.tick.record(failed_attempt);
                // Ticks that came due meanwhile are skipped, or a slow one would starve the lane.
                self.lanes[lane].tick_due = false;
            }
            _ => {}
        }
        let is_call = !job.work.messages().is_empty() && job.epoch == self.epoch;
        let (again, retry) = match is_call {
            true => self.call_ended(lane, job, &outcome, now),
            false => (Vec::new(), None),
        };
        let setback = self.requeue(lane, &again);
        match outcome {
            Outcome::StartAt(offset) => self.start_offset_answered(offset),
            Outcome::Failed(mut failure) => {
                failure.offset = failure.offset.or(setback.as_ref().map(|setback| setback.first));
                let is_setup = matches!(job.work, Work::Initialize | Work::StartOffset);
                if setback.is_some() {
                    self.remember(&failure);
                }
                let retry = retry.unwrap_or(match is_setup || setback.is_some() {
                    true => Retry::AfterBackoff(failure.attempt),
                    false => Retry::Never,
                });
                match self.report_failure(failure, retry, now) {
                    Some(wait) if is_setup => self.holds.setup.back_off(now, wait),
                    Some(wait) => self.back_off(job, setback, wait, now),
                    None => {}
                }
            }
            Outcome::Done | Outcome::Stopped | Outcome::Held(_) => {}
        }
    }

    /// Settles a call's messages. Gives those that are to be tried again, and when, if that depends
    /// on what is known against them.
    fn call_ended(
        &mut self,
        lane: usize,
        job: &Job,
        outcome: &Outcome,
        now: Instant,
    ) -> (Vec<Run>, Option<Retry>) {
        let runs = job.work.messages();
        match (&job.work, outcome) {
            (Work::DeadLetter(_, failure), Outcome::Done) => self.dead_lettered(runs, failure),
            (_, Outcome::Done) if self.policy.manual_marking => self.progress.buffered = true,
            (_, Outcome::Done) => self.finish_all(runs),
            _ => {}
        }
        let again =
            if matches!(outcome, Outcome::Done) { Vec::new() } else { self.unfinished(runs) };
        let len = runs.iter().map(Run::len).sum();
        if let Work::Consume(_) = job.work {
            let handled = self.count_handled(lane, len - again.iter().map(Run::len).sum::<usize>());
            // A consumer that only buffers has not yet met what it depends on.
            if handled > 0 && !self.policy.manual_marking {
                self.note_success();
            }
            if matches!(outcome, Outcome::Done) {
                self.recovery.collapse.succeeded(len, job.is_collapsed);
            }
        }
        let mut retry = None;
        match (&job.work, outcome) {
            (Work::DeadLetter(..), Outcome::Failed(_)) => {
                self.tries.record_failed_write(runs[0].first_offset());
            }
            // After the stop signal nothing is handed out again, so the lane keeps its holdings
            // for `closed` to mark.
            (_, Outcome::Failed(failure)) => {
                self.lanes[lane].take_back(runs);
                let call =
                    FailedCall { unfinished: &self.ready.keys_of(lane, &again), len, failure };
                retry = Some(self.tries.record(&call, &self.policy, now));
            }
            _ => {}
        }
        self.track(Step::Requeued, &again);
        self.track(Step::Returned, runs);
        (again, retry)
    }

    pub(super) fn dead_lettered(&mut self, runs: &[Run], failure: &Failure) {
        self.finish_all(runs);
        let (partition, offset, failure) =
            (self.id.clone(), runs[0].first_offset(), failure.clone());
        self.report(Event::DeadLettered { partition, offset, failure });
    }

    /// Queues the unfinished messages of a lane's last call again, and if its instance is gone,
    /// those that the instance held from earlier calls.
    fn requeue(&mut self, lane: usize, again: &[Run]) -> Option<Setback> {
        let mut first = again.first().map(Run::first_offset);
        let mut keys = if again.is_empty() { Vec::new() } else { self.ready.put_back(lane, again) };
        let ledger = self.ledger.as_ref()?;
        self.ready.settle(lane, ledger, &self.policy);
        if let Some(held) = self.lanes[lane].forget_finished(ledger)
            && self.lanes[lane].instance == Instance::Missing
        {
            self.lanes[lane].held.clear();
            first = Some(first.map_or(held, |first| first.min(held)));
            if let Backlog::Keyed(keyed) = &mut self.ready {
                let buffered = keyed.unfinished_of(lane, ledger);
                keys.extend(keyed.put_back(lane, &buffered));
                self.track(Step::Requeued, &buffered);
                // No fetch will reach the end again, and `eofed` may be what empties the buffers.
                self.is_end_announced = false;
            } else {
                self.redeliver_all();
            }
        }
        first.map(|first| Setback { first, keys })
    }
}
