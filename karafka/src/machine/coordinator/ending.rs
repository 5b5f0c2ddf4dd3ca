//! What follows from a job's end.

use std::time::Instant;

use super::{Coordinator, Holds, Phase};
use crate::chunk::Run;
use crate::event::{Event, Failure};
use crate::machine::batches::Step;
use crate::machine::lanes::Instance;
use crate::machine::queue::Queue;
use crate::machine::retry::Hold;
use crate::machine::{Ending, Job, Outcome, Work, Worker};

/// Picks what waits for the retry of a failure.
type Waits = fn(&mut Holds) -> &mut Hold;

impl Coordinator {
    pub fn ended(&mut self, worker: Worker, ending: Ending, now: Instant) {
        let Ending { outcome, requests, prepared } = ending;
        let job = match worker {
            Worker::Preparer => self.preparing.take(),
            Worker::Lane(lane) => self.end_lane_job(lane, &outcome),
        };
        // It was cancelled, but blocked its thread until now.
        let Some(job) = job else { return };
        let is_current = job.epoch == self.epoch;
        // A seek gives up what is unfinished, which a call that was cut short cannot have meant.
        let may_seek = is_current
            && !matches!(outcome, Outcome::Stopped)
            && !self.policy.discards_instance(&outcome);
        match worker {
            Worker::Preparer if is_current => self.prepare_ended(&job, prepared, outcome, now),
            Worker::Preparer => {}
            Worker::Lane(lane) => self.lane_job_ended(lane, &job, outcome, now),
        }
        if let Some(duration) = requests.pause {
            self.holds.pause.extend(now, duration);
        }
        if let Some(target) = requests.seek.filter(|_| may_seek) {
            self.seek(target);
        }
        drop(job);
        self.dispatch(now);
    }

    fn end_lane_job(&mut self, lane: usize, outcome: &Outcome) -> Option<Job> {
        let instance = match (&self.lanes[lane].job()?.work, outcome) {
            (Work::Close(_), _) => Instance::Closed,
            (Work::Initialize, Outcome::Failed(_) | Outcome::Stopped) => Instance::Missing,
            _ if self.policy.discards_instance(outcome) => Instance::Missing,
            _ => Instance::Ready,
        };
        self.lanes.end(lane, instance)
    }

    fn prepare_ended(&mut self, job: &Job, prepared: usize, outcome: Outcome, now: Instant) {
        let mut rest = Queue::default();
        rest.put_back(job.work.messages().to_vec());
        rest.take(prepared, i64::MAX).into_iter().for_each(|run| self.ready.push(run));
        let culprit = rest.front().map(Run::first_offset);
        self.unprepared.put_back(rest.take_all());
        if prepared > 0 {
            self.streaks.prepare.record(false);
        }
        if let (Outcome::Failed(mut failure), Some(offset)) = (outcome, culprit) {
            failure.attempt = self.streaks.prepare.attempt();
            self.streaks.prepare.record(true);
            self.fail(failure.naming(offset), Some(|holds| &mut holds.prepare), now);
        }
    }

    fn lane_job_ended(&mut self, lane: usize, job: &Job, outcome: Outcome, now: Instant) {
        let failed = matches!(outcome, Outcome::Failed(_));
        let mut first_unfinished = None;
        let mut waits: Option<Waits> = None;
        match &job.work {
            Work::Initialize => {
                self.streaks.initialize.record(failed);
                waits = Some(|holds| &mut holds.setup);
            }
            Work::StartOffset => {
                self.streaks.start_offset.record(failed);
                waits = Some(|holds| &mut holds.setup);
            }
            Work::Consume(runs) if job.epoch == self.epoch => {
                first_unfinished = self.call_ended(lane, runs, job.attempt, &outcome);
                waits = Some(|holds| &mut holds.retry);
            }
            Work::Tick => {
                self.streaks.tick.record(failed);
                // Ticks that came due meanwhile are skipped, or a slow one would starve the lane.
                self.lanes[lane].tick_due = false;
            }
            Work::Eof => self.streaks.eof.record(failed),
            Work::Consume(_) | Work::Prepare(_) | Work::Close(_) => {}
        }
        if let Some(offset) = self.forget_finished(lane)
            && self.lanes[lane].instance == Instance::Missing
        {
            self.lanes[lane].held.clear();
            self.redeliver_all();
            first_unfinished = Some(offset);
            waits = Some(|holds| &mut holds.retry);
        }
        match outcome {
            Outcome::StartAt(offset) => self.start_offset_answered(offset),
            Outcome::Failed(mut failure) => {
                failure.offset = failure.offset.or(first_unfinished);
                self.fail(failure, waits, now);
            }
            Outcome::Done | Outcome::Stopped => {}
        }
    }

    /// Settles a call's messages, and gives the first that is to be tried again.
    fn call_ended(
        &mut self,
        lane: usize,
        runs: &[Run],
        attempt: u32,
        outcome: &Outcome,
    ) -> Option<i64> {
        let mut again = Vec::new();
        if matches!(outcome, Outcome::Done) {
            self.progress.buffered = self.policy.manual_marking;
            if !self.policy.manual_marking {
                runs.iter().flat_map(Run::offset_ranges).for_each(|offsets| self.finish(offsets));
            }
        } else {
            again = self.unfinished(runs);
            // After the stop signal nothing is handed out again, and `closed` may yet mark these.
            if matches!(outcome, Outcome::Failed(_)) {
                self.lanes[lane].take_back(runs);
            }
            self.tries.record(&again, attempt);
            self.track(Step::Requeued, &again);
        }
        self.track(Step::Returned, runs);
        let first = again.first().map(Run::first_offset);
        self.ready.put_back(again);
        if let Some(ledger) = &self.ledger {
            self.tries.forget_below(ledger.commit_point());
        }
        first
    }

    /// Drops what has been finished from the front of a lane's holdings, and gives the first
    /// offset that it still holds.
    fn forget_finished(&mut self, lane: usize) -> Option<i64> {
        let (ledger, held) = (self.ledger.as_ref()?, &mut self.lanes[lane].held);
        // One message that is never marked must not keep all behind it on record.
        if held.len() >= 1024 && held.len().is_power_of_two() {
            held.retain(|offsets| ledger.first_unfinished_in(offsets.clone()).is_some());
        }
        loop {
            match ledger.first_unfinished_in(held.front()?.clone()) {
                Some(offset) => return Some(offset),
                None => held.pop_front(),
            };
        }
    }

    fn fail(&mut self, failure: Failure, waits: Option<Waits>, now: Instant) {
        let retry_in = waits.filter(|_| self.phase == Phase::Active).map(|waits| {
            let wait = self.backoff.after(&failure);
            waits(&mut self.holds).extend(now, wait);
            wait
        });
        self.progress.last_failure = Some(failure.clone());
        self.report(Event::Failed { partition: self.id.clone(), failure, retry_in });
    }
}
