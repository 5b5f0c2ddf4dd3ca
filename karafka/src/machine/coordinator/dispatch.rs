//! Decides which jobs begin.

use std::sync::Arc;
use std::time::Instant;

use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::machine::backlog::{Backlog, Bounds};
use crate::machine::batches::Step;
use crate::machine::lanes::Instance;
use crate::machine::tries::Tries;
use crate::machine::{Action, Job, Work, Worker};
use crate::time::after;

impl Coordinator {
    /// Begins every job that can begin.
    pub(super) fn dispatch(&mut self, now: Instant) {
        self.follow_outages();
        self.holds.all().into_iter().for_each(|hold| hold.expire(now));
        self.ready.wake(now);
        match self.phase {
            Phase::Active if self.awaits_start_offset() => self.set_up(),
            Phase::Active => {
                self.end_recovery();
                self.tick(now);
                self.consume(now);
                self.set_up();
                self.prepare();
                self.announce_end();
            }
            Phase::Quiet => {}
            Phase::Closing(reason) => {
                while let Some(&lane) = self.lanes.idle().last() {
                    self.run(Worker::Lane(lane), Work::Close(reason), 1);
                }
            }
        }
    }

    /// Sees to it that there is an instance, that it has said where to start, and that there are
    /// more while keys wait for a lane.
    fn set_up(&mut self) {
        if self.holds.setup.is_on() {
            return;
        }
        if let Some(&lane) = self.lanes.idle().last() {
            if self.awaits_start_offset() {
                self.run(
                    Worker::Lane(lane),
                    Work::StartOffset,
                    self.streaks.start_offset.attempt(),
                );
            }
            return;
        }
        let fans_out = self.may_hand_out() && !self.recovery.collapse.is_on();
        let waiting = if fans_out { self.ready.calls_for_any_lane() } else { 0 };
        let wanted = waiting.max((self.lanes.busy() == 0).into());
        while self.lanes.initializing() < wanted
            && let Some(lane) = self.lanes.vacant()
        {
            self.run(Worker::Lane(lane), Work::Initialize, self.streaks.initialize.attempt());
        }
    }

    fn tick(&mut self, now: Instant) {
        let Some(interval) = self.policy.tick else { return };
        if !self.holds.tick.is_on() {
            self.holds.tick.extend(now, interval);
            self.lanes.iter_mut().for_each(|lane| lane.tick_due = lane.instance == Instance::Ready);
        }
        while let Some(&lane) = self.lanes.idle().iter().find(|&&lane| self.lanes[lane].tick_due) {
            self.run(Worker::Lane(lane), Work::Tick, self.streaks.tick.attempt());
        }
    }

    /// Whether a lane that is free may be given messages.
    pub(super) fn may_hand_out(&self) -> bool {
        let is_one_at_a_time = self.recovery.collapse.is_on() || self.has_void_calls;
        let is_held = self.holds.retry.is_on()
            || self.holds.pause.is_on()
            || self.is_paused
            || self.needs_first_commit;
        !(is_held || is_one_at_a_time && self.lanes.calls() > 0)
    }

    fn consume(&mut self, now: Instant) {
        while self.may_hand_out()
            && let Some((lane, runs)) = self.next_call(now)
        {
            self.has_void_calls = false;
            self.track(Step::Handed, &runs);
            let (work, attempt) = dead_letter(&self.tries, &runs).unwrap_or_else(|| {
                self.lanes[lane].hand(&runs);
                (Work::Consume(runs.clone()), self.tries.attempt(&runs))
            });
            self.run(Worker::Lane(lane), work, attempt);
        }
    }

    /// Takes the messages of the next call, if one is due, and names its lane.
    fn next_call(&mut self, now: Instant) -> Option<(usize, Arc<[Run]>)> {
        loop {
            let collapse = &self.recovery.collapse;
            let (lane, front) = self.ready.next_for(self.lanes.idle(), collapse.is_on())?;
            let (first, options) = (front.first_offset(), &self.policy.options);
            let collapsed_until = collapse.end_of_call(first);
            if self.ready.len() < options.batch_min
                && !self.is_released
                && self.tries.retried_with(first).is_none()
            {
                let due = after(front.chunk.arrived().max(self.ready_since), options.batch_wait);
                if now < due {
                    self.holds.batch.extend(now, due - now);
                    return None;
                }
            }
            self.holds.batch = Default::default();
            self.is_released = self.policy.lanes() > 1;
            let (policy, tries, free_lanes) = (&self.policy, &self.tries, self.lanes.free());
            let bounds =
                Bounds { policy, tries, free_lanes, most: self.batch_limit, collapsed_until };
            let taken = self.ready.take(lane, first, &bounds);
            if self.ledger.as_ref()?.has_all_unfinished(&taken) {
                return Some((lane, taken.into()));
            }
            // A message can be marked while it waits for its retry.
            let runs = self.unfinished(&taken);
            self.track(Step::Skipped, &Run::without(&taken, &runs));
            if let (Backlog::Keyed(keyed), Some(ledger)) = (&mut self.ready, &self.ledger) {
                keyed.settle_anew(lane, ledger);
            }
            if !runs.is_empty() {
                return Some((lane, runs.into()));
            }
            self.end_recovery();
        }
    }

    /// Calls `eofed` once everything before the end has been handled: on each instance that has
    /// had messages since its last, or else on any one.
    fn announce_end(&mut self) {
        let handled = self.unprepared.is_empty() && self.ready.is_empty() && !self.has_jobs();
        let is_due = self.at_end && !self.is_end_announced && handled;
        let Some(&any) = self.lanes.idle().last().filter(|_| is_due) else { return };
        self.is_end_announced = true;
        let mut lanes = self.lanes.idle().to_vec();
        lanes.retain(|&lane| std::mem::take(&mut self.lanes[lane].awaits_eof));
        for lane in if lanes.is_empty() { vec![any] } else { lanes } {
            self.run(Worker::Lane(lane), Work::Eof, self.streaks.eof.attempt());
        }
    }

    pub(super) fn run(&mut self, worker: Worker, work: Work, attempt: u32) {
        let (errors, is_collapsed) = (self.recovery.errors.clone(), self.recovery.collapse.is_on());
        let job = Job { work, epoch: self.epoch, attempt, errors, is_collapsed };
        match worker {
            Worker::Lane(lane) => self.lanes.begin(lane, job.clone()),
            Worker::Preparer => self.preparing = Some(job.clone()),
        }
        self.actions.push_back(Action::Run(worker, job));
    }
}

/// The job and its attempt, if `runs` is a message that is to be dead-lettered.
pub(super) fn dead_letter(tries: &Tries, runs: &Arc<[Run]>) -> Option<(Work, u32)> {
    let (failure, attempt) = tries.sentence(runs.first()?.first_offset())?;
    Some((Work::DeadLetter(runs.clone(), Box::new(failure.clone())), attempt))
}
