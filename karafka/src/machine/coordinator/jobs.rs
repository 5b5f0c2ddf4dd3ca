//! Which jobs begin.

use std::sync::Arc;
use std::time::Instant;

use super::outbox::Step;
use super::timers::Timer;
use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::machine::{Action, Job, Work, Worker};

impl Coordinator {
    /// Begins every job that can begin.
    pub fn wake(&mut self, now: Instant) {
        self.follow_outages();
        self.timers.expire(now);
        self.ready.keyed().into_iter().for_each(|keyed| keyed.wake(now));
        self.wake_parked(now);
        match self.phase {
            Phase::Active if self.position.awaits_start_offset() => self.set_up(),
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
                    self.run_hook(lane, Work::Close(reason));
                }
            }
        }
        self.use_store();
    }

    /// Builds the first instance and asks it where to start. Builds more while keys wait for a lane.
    fn set_up(&mut self) {
        if self.timers.is_on(Timer::Setup) {
            return;
        }
        if let Some(&lane) = self.lanes.idle().last() {
            if self.position.awaits_start_offset() {
                self.run_hook(lane, Work::StartOffset);
            }
            return;
        }
        let fans_out = self.may_hand_out() && !self.recovery.collapse().is_on();
        let calls = || self.ready.calls_for_any_lane() + self.parked.ready_keys();
        let waiting = if fans_out { calls() } else { 0 };
        let wanted = waiting.max((self.lanes.busy() == 0).into());
        while self.lanes.initializing() < wanted
            && let Some(lane) = self.lanes.vacant()
        {
            self.run_hook(lane, Work::Initialize);
        }
    }

    fn tick(&mut self, now: Instant) {
        let Some(interval) = self.policy.tick else { return };
        if !self.timers.is_on(Timer::Tick) {
            self.timers.extend(Timer::Tick, now, interval);
            self.lanes.make_ticks_due();
        }
        while let Some(lane) = self.lanes.next_to_tick() {
            self.run_hook(lane, Work::Tick);
        }
    }

    /// Whether a lane that is free may be given messages, parked or not.
    pub(super) fn may_call(&self) -> bool {
        let is_one_at_a_time = self.recovery.collapse().is_on() || self.lanes.has_stale_calls();
        let is_held =
            self.timers.is_on(Timer::Pause) || self.is_paused || self.commits.needs_first();
        !(is_held || is_one_at_a_time && self.lanes.calls() > 0) && self.store.keeps_up()
    }

    /// Whether it may be given the log's next messages.
    fn may_hand_out(&self) -> bool {
        self.may_call() && !self.timers.is_on(Timer::Retry)
    }

    /// Parked messages and the log's take turns, so that neither starves the other.
    fn consume(&mut self, now: Instant) {
        while self.parked.has_turn() && self.call_with_parked()
            || self.call(now)
            || self.call_with_parked()
        {}
    }

    fn call(&mut self, now: Instant) -> bool {
        let Some((lane, runs)) = self.next_call(now) else { return false };
        self.outbox.track(Step::Handed, &runs);
        let (work, attempt) = self.recovery.attempts().work(runs, Work::Consume);
        self.run(Worker::Lane(lane), work, attempt);
        self.parked.give_turn();
        true
    }

    fn next_call(&mut self, now: Instant) -> Option<(usize, Arc<[Run]>)> {
        while self.may_hand_out() {
            let Self { ready, lanes, recovery, policy, timers, position, .. } = self;
            let (lane, mut runs) = ready.take_call(lanes, recovery, policy, timers, now)?;
            let offsets = position.offsets()?;
            // A message can be marked while it waits for its retry.
            if !offsets.has_all_unfinished(&runs) {
                let unfinished = position.unfinished(&runs);
                self.outbox.track(Step::Skipped, &Run::without(&runs, &unfinished));
                ready.keyed().into_iter().for_each(|it| it.release_finished_now(lane, offsets));
                runs = unfinished;
            }
            let runs = self.without_parked(lane, runs, now)?;
            if !runs.is_empty() {
                return Some((lane, runs.into()));
            }
            self.end_recovery();
        }
        None
    }

    fn prepare(&mut self) {
        self.preparer.stop_waiting_for_window();
        let is_held = self.timers.is_on(Timer::Prepare) || self.timers.is_on(Timer::Filter);
        // Filters run only when a lane needs messages, since a verdict goes stale in a queue: a
        // throttle would let a burst through, and an expiry old messages.
        if self.preparer.job().is_none()
            && !is_held
            && (!self.policy.filters || self.lane_needs_messages())
            && let Some((work, attempt)) =
                self.preparer.next_work(&self.policy, &self.position, &mut self.outbox)
        {
            self.run(Worker::Preparer, work, attempt);
        }
    }

    fn lane_needs_messages(&self) -> bool {
        let is_collapsed = self.recovery.collapse().is_on();
        let calls = if is_collapsed { self.ready.len() } else { self.ready.calls_for_any_lane() };
        let lacks_call = calls == 0 || self.timers.is_on(Timer::Batch);
        self.may_hand_out() && self.lanes.free() > 0 && lacks_call
    }

    /// Calls `eofed` once everything before the end has been handled.
    fn announce_end(&mut self) {
        let is_idle = self.queued() == 0 && !self.has_jobs() && !self.lanes.idle().is_empty();
        if is_idle && self.position.take_eof() {
            self.lanes.take_eof_lanes().into_iter().for_each(|lane| self.run_hook(lane, Work::Eof));
        }
    }

    fn run_hook(&mut self, lane: usize, work: Work) {
        let attempt = self.recovery.hook_attempt(&work);
        self.run(Worker::Lane(lane), work, attempt);
    }

    fn run(&mut self, worker: Worker, work: Work, attempt: u32) {
        self.begin(worker, self.recovery.job(work, self.position.epoch(), attempt));
    }

    pub(super) fn begin(&mut self, worker: Worker, job: Job) {
        match worker {
            Worker::Lane(lane) => self.lanes.begin(lane, job.clone()),
            Worker::Preparer => self.preparer.begin(job.clone()),
            Worker::Store => {}
        }
        self.outbox.push(Action::Run(worker, job));
    }
}
