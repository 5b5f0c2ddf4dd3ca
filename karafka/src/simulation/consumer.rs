//! The user's consumer: it marks, buffers, fails, pauses and seeks.

use super::assignment::Assignment;
use super::checker::Era;
use super::log::{Flaw, any_target};
use super::scenario::{Marking, Party, pick};
use crate::error::Error;
use crate::event::{Cause, Failure, Hook};
use crate::machine::{Ending, Epoch, Job, Outcome, Requests, Work, Worker};

#[derive(Clone, Copy)]
pub struct Position {
    epoch: Epoch,
    era: Era,
    offset: i64,
}

#[derive(Default)]
pub struct Lane {
    /// What its instance has handled and not yet marked.
    buffer: Vec<Position>,
}

impl Assignment {
    /// Does a job's work at once. Its end comes later, so other lanes get in between.
    pub fn call(&mut self, lane: usize, job: &Job, era: Era, offsets: &[i64]) {
        let sees_stop = self.is_stopping && self.random.bool();
        let position = |&offset| Position { epoch: job.epoch, era, offset };
        let outcome = match job.work {
            Work::Consume(_) => {
                self.consume(lane, job, offsets.iter().map(position).collect(), sees_stop)
            }
            _ if self.chance(self.faults().hook_fails) => match sees_stop {
                true => Outcome::Stopped,
                false => Outcome::Failed(self.any_failure(job)),
            },
            Work::Initialize => {
                self.lanes[lane].buffer.clear();
                Outcome::Done
            }
            Work::StartOffset => {
                let chooses = self.chance(self.faults().seek);
                Outcome::StartAt(chooses.then(|| self.random.i64(0..=self.log.end)))
            }
            _ => {
                self.flush(lane);
                Outcome::Done
            }
        };
        self.do_odd_things(lane);
        let requests = match job.work {
            Work::StartOffset | Work::Close(_) => Requests::default(),
            _ => self.requests(),
        };
        self.end_soon(Worker::Lane(lane), Ending { requests, ..outcome.into() });
    }

    pub fn end_soon(&mut self, worker: Worker, ending: Ending) {
        let party = if worker == Worker::Preparer { Party::Preparer } else { Party::Lanes };
        self.soon(party, move |this| {
            if !this.aborted.contains(&worker) {
                trace!(this, "{worker:?} ends: {ending:?}");
                this.checker.ended(&this.log, worker, &ending, this.now);
                this.update(|coordinator, now| coordinator.ended(worker, ending, now));
            }
        });
    }

    fn consume(
        &mut self,
        lane: usize,
        job: &Job,
        mut batch: Vec<Position>,
        sees_stop: bool,
    ) -> Outcome {
        let shared = batch[self.random.usize(..batch.len())];
        self.shared_positions.push(shared);
        let flawed = batch.iter().enumerate().find_map(|(index, position)| {
            let flaw = self.flaw_of(position.offset)?;
            matches!(flaw, Flaw::Undecodable | Flaw::Poisonous).then_some((index, flaw))
        });
        let reachable = flawed.map_or(batch.len(), |(index, _)| index);
        let (handled, outcome) = match flawed {
            _ if sees_stop => (self.random.usize(..=reachable), Outcome::Stopped),
            _ if self.chance(self.faults().call_fails) => {
                (self.random.usize(..=reachable), Outcome::Failed(self.any_failure(job)))
            }
            Some((index, Flaw::Undecodable)) => {
                (index, Outcome::Failed(self.failure_by_flaw(job).naming(batch[index].offset)))
            }
            Some((index, _)) => (index, Outcome::Failed(self.failure_by_flaw(job))),
            None => (batch.len(), Outcome::Done),
        };
        batch.truncate(handled);
        if self.env.scenario.policy.manual_marking {
            self.lanes[lane].buffer.extend(batch);
            if self.lanes[lane].buffer.len() >= self.env.scenario.buffer_size
                || self.must_not_buffer()
            {
                self.flush(lane);
            }
        } else {
            if self.env.scenario.marking == Marking::Each {
                batch.retain(|_| self.random.bool());
            }
            self.mark_all(lane, batch);
        }
        outcome
    }

    /// Without a tick, only `eofed` empties a buffer, and a full window keeps that from coming.
    fn must_not_buffer(&self) -> bool {
        let policy = &self.env.scenario.policy;
        let has_window = policy.options.virtual_partitions.is_some();
        policy.tick.is_none() && has_window && self.log.final_end > 16_384
    }

    fn flush(&mut self, lane: usize) {
        let buffer = std::mem::take(&mut self.lanes[lane].buffer);
        self.mark_all(lane, buffer);
    }

    fn mark_all(&mut self, lane: usize, mut positions: Vec<Position>) {
        use Marking::*;
        let Some(&last) = positions.last() else { return };
        let marking = match self.env.scenario.marking {
            Mixed => pick(&mut self.random, &[Each, Through, Checkpoint]),
            marking => marking,
        };
        match marking {
            Never | Mixed => {}
            Each => {
                self.random.shuffle(&mut positions);
                positions.into_iter().for_each(|position| self.mark(position));
            }
            Through => self.mark_through(lane, last),
            Checkpoint => {
                let earlier = pick(&mut self.random, &positions);
                self.checkpoint(lane, earlier);
                match self.random.bool() {
                    true => self.checkpoint(lane, last),
                    false => self.mark_through(lane, last),
                }
            }
        }
    }

    fn mark(&mut self, Position { epoch, era, offset }: Position) {
        trace!(self, "marks {offset} of {era:?}");
        self.checker.marked(&self.log, era, offset);
        self.finish(|coordinator| coordinator.mark(epoch, offset));
    }

    fn mark_through(&mut self, lane: usize, Position { epoch, era, offset }: Position) {
        trace!(self, "Lane({lane}) marks through {offset} of {era:?}");
        self.checker.marked_through(&self.log, lane, era, offset);
        self.finish(|coordinator| coordinator.mark_through(lane, epoch, offset));
    }

    fn checkpoint(&mut self, lane: usize, Position { epoch, era, offset }: Position) {
        self.checkpoints_given += 1;
        let number = self.checkpoints_given % self.env.scenario.distinct_values;
        trace!(self, "Lane({lane}) checkpoints {offset} of {era:?} with v{number}");
        let value =
            format!("v{number}{}", ":".repeat(self.env.scenario.value_len.saturating_sub(7)));
        self.checker.checkpointed(&self.log, lane, era, offset, &value);
        self.finish(|coordinator| coordinator.checkpoint(lane, epoch, offset, value.into()));
    }

    /// Marks a message of some earlier call, of any lane, and asks the broker for its value.
    fn do_odd_things(&mut self, lane: usize) {
        if self.chance(self.faults().stray_mark) {
            let recent = self.shared_positions.iter().rev().take(8);
            match (self.random.choice(recent).copied(), self.random.u8(..4)) {
                (Some(position), 0 | 1) => self.mark(position),
                (Some(position), 2) => self.mark_through(lane, position),
                _ => self.refresh_metadata(),
            }
        }
    }

    fn requests(&mut self) -> Requests {
        let pause = self.chance(self.faults().pause).then(|| self.up_to_millis(100));
        let seek = self.chance(self.faults().seek).then(|| any_target(&mut self.random, &self.log));
        Requests { pause, seek, tick_within: None }
    }

    /// Without a dead-letter topic, a flaw is a fault like any other, and ends with them.
    pub fn flaw_of(&self, offset: i64) -> Option<Flaw> {
        let lasts =
            !self.env.is_calm() || self.env.scenario.policy.options.dead_letter_queue.is_some();
        self.log.at(offset).flaw.filter(|_| lasts)
    }

    /// Of a kind that leads to a dead letter, if the route has those.
    pub fn failure_by_flaw(&mut self, job: &Job) -> Failure {
        let queue = self.env.scenario.policy.options.dead_letter_queue.as_ref();
        let parks = self.env.scenario.policy.parks() && job.work.hook() == Hook::Consume;
        let counts_tries = parks || queue.is_none_or(|queue| queue.max_retries.is_some());
        let error = match counts_tries && self.random.bool() {
            true => "flawed".into(),
            false => Error::permanent("flawed"),
        };
        Failure::new(job.work.hook(), job.attempt, Cause::Error, error)
    }

    pub fn any_failure(&mut self, job: &Job) -> Failure {
        let (cause, error) = match self.random.u8(..8) {
            0 => (Cause::Panic, "panicked".into()),
            1 => (Cause::Timeout, "timed out".into()),
            2 => (Cause::Error, Error::permanent("never")),
            3 => (Cause::Error, Error::retry_after(self.up_to_millis(100), "later")),
            4 | 5 => (Cause::Error, Error::transient("away")),
            _ => (Cause::Error, "no".into()),
        };
        Failure::new(job.work.hook(), job.attempt, cause, error)
    }
}
