//! Decides which jobs begin.

use std::sync::Arc;
use std::time::Instant;

use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::machine::batches::Step;
use crate::machine::lanes::Instance;
use crate::machine::{Action, Job, Work, Worker};
use crate::time::after;

impl Coordinator {
    /// Begins every job that can begin.
    pub(super) fn dispatch(&mut self, now: Instant) {
        self.holds.all().into_iter().for_each(|hold| hold.expire(now));
        match self.phase {
            Phase::Active => {
                self.set_up();
                if !self.awaits_start_offset() {
                    self.prepare();
                    self.tick(now);
                    self.consume(now);
                    self.announce_end();
                }
            }
            Phase::Quiet => {}
            Phase::Closing(reason) => {
                while let Some(&lane) = self.lanes.idle().last() {
                    self.run(lane, Work::Close(reason), 1);
                }
            }
        }
    }

    /// Sees to it that there is an instance, and that it has said where to start.
    fn set_up(&mut self) {
        if self.holds.setup.is_on() || self.lanes.busy() > 0 {
            return;
        }
        match self.lanes.idle().last() {
            Some(&lane) if self.awaits_start_offset() => {
                self.run(lane, Work::StartOffset, self.streaks.start_offset.attempt());
            }
            Some(_) => {}
            None => {
                if let Some(lane) = self.lanes.vacant() {
                    self.run(lane, Work::Initialize, self.streaks.initialize.attempt());
                }
            }
        }
    }

    fn prepare(&mut self) {
        if self.preparing.is_some() || self.holds.prepare.is_on() || self.unprepared.is_empty() {
            return;
        }
        let runs = self.unprepared.take(self.policy.options.batch_max, i64::MAX);
        let attempt = self.streaks.prepare.attempt();
        let job = Job { work: Work::Prepare(runs.into()), epoch: self.epoch, attempt };
        self.preparing = Some(job.clone());
        self.actions.push_back(Action::Run(Worker::Preparer, job));
    }

    fn tick(&mut self, now: Instant) {
        let Some(interval) = self.policy.tick else {
            return;
        };
        if !self.holds.tick.is_on() {
            self.holds.tick.extend(now, interval);
            self.lanes.iter_mut().for_each(|lane| lane.tick_due = lane.instance == Instance::Ready);
        }
        while let Some(&lane) = self.lanes.idle().iter().find(|&&lane| self.lanes[lane].tick_due) {
            self.run(lane, Work::Tick, self.streaks.tick.attempt());
        }
    }

    fn consume(&mut self, now: Instant) {
        while !self.holds.retry.is_on()
            && !self.holds.pause.is_on()
            && !self.needs_first_commit
            && let Some(&lane) = self.lanes.idle().last()
            && let Some(runs) = self.next_call(now)
        {
            self.lanes[lane].hand(&runs);
            self.track(Step::Handed, &runs);
            self.run(lane, Work::Consume(runs.clone()), self.tries.attempt(&runs));
        }
    }

    /// Takes the messages of the next call, if one is due.
    fn next_call(&mut self, now: Instant) -> Option<Arc<[Run]>> {
        loop {
            let options = &self.policy.options;
            let front = self.ready.front()?;
            let end = self.tries.end_of_call(front.first_offset());
            let due = after(front.chunk.arrived(), options.batch_wait);
            let is_retry = end != i64::MAX;
            if self.ready.len() < options.batch_min && now < due && !is_retry {
                self.holds.batch.extend(now, due - now);
                return None;
            }
            self.holds.batch = Default::default();
            let taken = self.ready.take(options.batch_max, end);
            // A message can be marked while it waits for its retry.
            let runs = self.unfinished(&taken);
            self.track(Step::Skipped, &Run::without(&taken, &runs));
            if !runs.is_empty() {
                return Some(runs.into());
            }
        }
    }

    /// Calls `eofed` once everything before the end has been handled.
    fn announce_end(&mut self) {
        let handled = self.unprepared.is_empty() && self.ready.is_empty() && !self.has_jobs();
        if self.at_end && handled && !self.lanes.idle().is_empty() {
            self.at_end = false;
            while let Some(&lane) = self.lanes.idle().last() {
                self.run(lane, Work::Eof, self.streaks.eof.attempt());
            }
        }
    }

    fn run(&mut self, lane: usize, work: Work, attempt: u32) {
        let job = Job { work, epoch: self.epoch, attempt };
        self.lanes.begin(lane, job.clone());
        self.actions.push_back(Action::Run(Worker::Lane(lane), job));
    }
}
