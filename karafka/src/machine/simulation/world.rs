//! The clock, the agenda, and the shell that carries out the coordinator's actions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::checker::Checker;
use super::consumer::{Lane, Position};
use super::feed::{Feed, Move};
use super::group::Drain;
use super::log::Log;
use super::scenario::{Faults, Party, Scenario, millis};
use crate::chunk::Run;
use crate::event::PartitionId;
use crate::machine::{Action, Commit, Coordinator, Job, Work, Worker};

/// How long work may stand still once the faults have ended. It is long, since a failed batch is
/// tried in parts, and a consumer that buffers starts over after each failure.
const PATIENCE: Duration = Duration::from_secs(1000);
const MOST_STEPS: u64 = 2_000_000;

type Step = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub scenario: Scenario,
    pub random: Rng,
    pub is_traced: bool,
    pub began: Instant,
    pub now: Instant,
    pub log: Log,
    /// What the broker has.
    pub stored: Option<Commit>,
    pub checker: Checker,
    pub assignment: Assignment,
    /// None, once they have ended.
    pub faults: Faults,
    pub is_calm: bool,
    pub is_over: bool,
    pub checkpoints_given: u64,
    steps_planned: u64,
}

/// All that ends with one ownership of the partition.
pub struct Assignment {
    pub number: u64,
    pub coordinator: Coordinator,
    pub feed: Feed,
    pub is_committing: bool,
    pub lanes: Vec<Lane>,
    /// Positions that the instances share, and so may mark from anywhere.
    pub shared_positions: Vec<Position>,
    /// It stands for the stop signal too.
    pub drain: Option<Drain>,
    /// Workers whose task has been aborted.
    pub aborted: Vec<Worker>,
    alarm: Option<Instant>,
    agenda: BTreeMap<(Instant, u64), Step>,
}

impl Assignment {
    pub fn new(number: u64, scenario: &Scenario, random: &mut Rng, now: Instant) -> Self {
        let id = PartitionId::new("billing".into(), "orders".into(), 0);
        Self {
            number,
            coordinator: Coordinator::new(id, scenario.policy.clone(), number, random.u64(..), now),
            feed: Feed::default(),
            is_committing: false,
            lanes: (0..scenario.policy.lanes()).map(|_| Lane::default()).collect(),
            shared_positions: Vec::new(),
            drain: None,
            aborted: Vec::new(),
            alarm: None,
            agenda: BTreeMap::new(),
        }
    }
}

pub fn offsets(runs: &[Run]) -> Vec<i64> {
    runs.iter().flat_map(|run| run.indices.clone().map(|index| run.chunk.offset(index))).collect()
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let (mut random, now) = (Rng::with_seed(seed), Instant::now());
        let scenario = Scenario::new(seed, &mut random);
        let log = Log::new(&scenario, &mut random);
        Self {
            checker: Checker::new(&scenario.policy, &log, None),
            assignment: Assignment::new(0, &scenario, &mut random, now),
            faults: scenario.faults,
            began: now,
            stored: None,
            is_calm: false,
            is_over: false,
            checkpoints_given: 0,
            steps_planned: 0,
            scenario,
            random,
            is_traced,
            now,
            log,
        }
    }

    /// Panics if a promise is broken.
    pub fn run(mut self) {
        trace!(self, "{:?}", self.scenario);
        self.begin_assignment();
        let (mut progress, mut progressed_at) = (0, self.now);
        while !self.is_over {
            let ((at, _), step) = self.assignment.agenda.pop_first().expect("rounds never end");
            self.now = at;
            step(&mut self);
            self.advance_drain();
            if !self.is_calm || progress != self.checker.finished_count() {
                (progress, progressed_at) = (self.checker.finished_count(), self.now);
            }
            assert!(
                self.now - progressed_at < PATIENCE && self.steps_planned < MOST_STEPS,
                "the faults have ended, but the commit stays at {:?} of {}",
                self.stored.as_ref().map(|commit| commit.offset),
                self.log.end
            );
        }
    }

    /// The step is dropped if the assignment ends first.
    pub fn after(&mut self, wait: Duration, step: impl FnOnce(&mut Self) + 'static) {
        self.steps_planned += 1;
        self.assignment.agenda.insert((self.now + wait, self.steps_planned), Box::new(step));
    }

    /// After a moment, or now and then after a long time.
    pub fn soon(&mut self, party: Party, step: impl FnOnce(&mut Self) + 'static) {
        let usual = if self.scenario.laggard == Some(party) { 50_000 } else { 5000 };
        let longest = if self.chance(self.faults.slowness) { 400_000 } else { usual };
        let wait = Duration::from_micros(self.random.u64(0..longest));
        self.after(wait, step);
    }

    pub fn chance(&mut self, share: f64) -> bool {
        share > 0.0 && self.random.f64() < share
    }

    pub fn up_to_millis(&mut self, most: u64) -> Duration {
        millis(self.random.u64(0..=most))
    }

    /// Gives the coordinator an input, as `Partition::update` does.
    pub fn update<R>(&mut self, input: impl FnOnce(&mut Coordinator, Instant) -> R) -> R {
        let result = input(&mut self.assignment.coordinator, self.now);
        while let Some(action) = self.assignment.coordinator.next_action() {
            match action {
                Action::Run(worker, job) => self.begin_job(worker, job),
                Action::Cancel(worker) => self.cancel(worker),
                Action::Fetch(fetch) => self.order(Move::Fetch(fetch)),
                Action::Locate(ticket, target) => self.order(Move::Locate(ticket, target)),
                Action::Report(event) => {
                    trace!(self, "  {event:?}");
                    self.checker.reported(&event);
                }
            }
        }
        self.set_alarm();
        self.refill_if_hungry();
        result
    }

    /// Gives it a mark, as `Partition::finish` does.
    pub fn finish(&mut self, mark: impl FnOnce(&mut Coordinator)) {
        mark(&mut self.assignment.coordinator);
        if self.assignment.coordinator.window_has_opened() {
            self.update(Coordinator::wake);
        }
    }

    fn set_alarm(&mut self) {
        let Assignment { coordinator, alarm, .. } = &mut self.assignment;
        let Some(due) = coordinator.next_wake().filter(|&due| alarm.is_none_or(|at| due < at))
        else {
            return;
        };
        *alarm = Some(due);
        self.after(due.saturating_duration_since(self.now), move |world| {
            if world.assignment.alarm.take_if(|at| *at == due).is_some() {
                trace!(world, "alarm");
                world.update(Coordinator::wake);
            }
        });
    }

    fn begin_job(&mut self, worker: Worker, job: Job) {
        let (hook, offsets) = (job.work.hook(), offsets(job.work.messages()));
        let collapsed = if job.is_collapsed { ", collapsed" } else { "" };
        trace!(self, "  {worker:?} begins {hook:?} {offsets:?}, try {}{collapsed}", job.attempt);
        self.checker.began(&self.log, worker, &job, &offsets, self.now);
        let era = self.checker.era();
        let party = match (worker, &job.work) {
            (_, Work::DeadLetter(..)) => Party::Letters,
            (Worker::Preparer, _) => Party::Preparer,
            (Worker::Lane(_), _) => Party::Lanes,
        };
        self.soon(party, move |world| match (worker, &job.work) {
            _ if world.assignment.aborted.contains(&worker) => {}
            (_, Work::DeadLetter(..)) => world.write_dead_letter(worker, &job),
            (Worker::Preparer, _) => world.prepare(&job, &offsets),
            (Worker::Lane(lane), _) => world.call(lane, &job, era, &offsets),
        });
    }

    fn cancel(&mut self, worker: Worker) {
        self.checker.cancelled(worker);
        // Otherwise it blocks its thread, and goes on to its end.
        if self.random.bool() {
            self.assignment.aborted.push(worker);
        }
    }
}
