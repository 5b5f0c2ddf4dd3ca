//! One assignment of a partition: the real coordinator, with simulated workers and a checker.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::checker::{Checker, Era, read_metadata};
use super::consumer::{Lane, Position};
use super::env::{self, Env};
use super::log::Log;
use super::scenario::{Faults, Party, millis};
use crate::chunk::Run;
use crate::event::{Closed, PartitionId};
use crate::machine::{
    Action, Budget, Commit, Coordinator, Job, Order, Partition, PartitionState, Reservation, Work,
    Worker,
};
use crate::memory::MemoryCluster;
use crate::sync::lock;

type Step = Box<dyn FnOnce(&mut Assignment) + Send>;

pub struct Assignment {
    pub env: Arc<Env>,
    pub name: String,
    pub random: Rng,
    pub now: Instant,
    pub log: Arc<Log>,
    pub checker: Checker,
    pub lanes: Vec<Lane>,
    /// Positions that the instances share, and so may mark from anywhere.
    pub shared_positions: Vec<Position>,
    pub checkpoints_given: u64,
    /// The stop signal.
    pub is_stopping: bool,
    /// Workers whose task has been aborted.
    pub aborted: Vec<Worker>,
    /// What it read at first, or the last commit that the broker has acknowledged since.
    pub acknowledged: Option<Commit>,
    /// Its listener has said that its last commit was not acknowledged in time, or a call has marked
    /// after it was cancelled. Either makes the stop an unclean one.
    pub is_overdue: bool,
    was_cancelled: bool,
    state: PartitionState,
    pub member: Member,
    pub reservation: Arc<Reservation>,
    wake_listener: Box<dyn Fn() + Send>,
    this: Weak<Mutex<Self>>,
    pending: BTreeMap<(Instant, u64), Step>,
    steps_planned: u64,
}

/// Who has been assigned what.
pub struct Member {
    pub id: u64,
    pub partition: PartitionId,
    pub cluster: MemoryCluster,
    pub budget: Arc<Budget>,
}

/// What the listener holds.
#[derive(Clone)]
pub struct Handle {
    id: PartitionId,
    reservation: Arc<Reservation>,
    assignment: Arc<Mutex<Assignment>>,
}

pub fn offsets(runs: &[Run]) -> Vec<i64> {
    runs.iter().flat_map(Run::offset_ranges).flatten().collect()
}

impl Handle {
    pub fn new(
        env: &Arc<Env>,
        process: usize,
        log: Arc<Log>,
        member: Member,
        mut random: Rng,
        wake_listener: impl Fn() + Send + 'static,
    ) -> Self {
        let (id, policy, now) = (member.partition.clone(), &env.scenario.policy, env.now());
        let reservation = Arc::new(member.budget.reserve(id.clone(), policy.bookkeeping()));
        let coordinator = Coordinator::new(id.clone(), policy.clone(), 0, random.u64(..), now);
        let assignment = Arc::new_cyclic(|this| {
            Mutex::new(Assignment {
                env: env.clone(),
                name: format!("{process}/{}", id.partition()),
                checker: Checker::new(policy, &log),
                lanes: (0..policy.lanes()).map(|_| Lane::default()).collect(),
                shared_positions: Vec::new(),
                checkpoints_given: random.u64(..1000),
                is_stopping: false,
                aborted: Vec::new(),
                acknowledged: None,
                is_overdue: false,
                was_cancelled: false,
                state: PartitionState::new(coordinator),
                member,
                reservation: reservation.clone(),
                wake_listener: Box::new(wake_listener),
                this: this.clone(),
                pending: BTreeMap::new(),
                steps_planned: 0,
                random,
                now,
                log,
            })
        });
        Self { id, reservation, assignment }
    }

    pub fn lock(&self) -> MutexGuard<'_, Assignment> {
        let mut assignment = lock(&self.assignment);
        assignment.now = assignment.env.now();
        assignment
    }

    fn stop(&self, reason: Option<Closed>) {
        let mut assignment = self.lock();
        trace!(assignment, "STOPS: {reason:?}");
        assignment.is_stopping = true;
        assignment.checker.stops(reason);
        assignment.update(|coordinator, now| match reason {
            Some(reason) => coordinator.close(reason, now),
            None => coordinator.quiet(),
        });
    }
}

impl Partition for Handle {
    fn id(&self) -> &PartitionId {
        &self.id
    }

    fn reservation(&self) -> &Reservation {
        &self.reservation
    }

    fn inspect<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> R {
        look(&self.lock().state.coordinator)
    }

    fn change<R>(&self, change: impl FnOnce(&mut PartitionState, Instant) -> R) -> R {
        self.lock().change(change)
    }

    fn load(&self, commit: Option<Commit>) {
        let assignment = &mut *self.lock();
        trace!(assignment, "loaded {:?}", commit.as_ref().map(|commit| commit.offset));
        if assignment.checker.loaded(&assignment.log, commit.as_ref()) {
            assignment.acknowledged = commit.clone();
        }
        assignment.update(|coordinator, now| coordinator.loaded(commit, now));
    }

    fn quiet(&self) {
        self.stop(None);
    }

    fn close(&self, reason: Closed) {
        self.stop(Some(reason));
    }

    fn release(&self) {
        // A second panic would abort all tests.
        if !std::thread::panicking() {
            let mut assignment = self.lock();
            trace!(assignment, "RELEASED");
            assignment.change(|state, _| state.release());
            assignment.checker.released();
            assignment.pending.clear();
        }
    }

    fn apply_order(&self, order: Order) {
        let assignment = &mut *self.lock();
        let is_effective = assignment.state.coordinator.accepts_order(order);
        trace!(assignment, "is ordered: {order:?}, with effect: {is_effective}");
        if is_effective {
            assignment.checker.ordered(&assignment.log, order);
        }
        assignment.change(|state, now| state.apply_order(order, now));
    }

    fn is_transactional(&self) -> bool {
        false
    }

    fn commit_in_transaction(&self) {
        unreachable!("the simulation has no transactions");
    }

    fn fence_former_owner(&self) {
        unreachable!("the simulation has no transactions");
    }
}

impl Assignment {
    pub fn is_released(&self) -> bool {
        self.state.is_released()
    }

    /// Unless it was lost or its listener has owned up, the next owner must repeat nothing.
    pub fn check_handover(&self) {
        let has_drained = self.state.coordinator.closing().is_some_and(|it| it != Closed::Lost);
        if has_drained && !self.is_overdue {
            self.checker.drained(&self.log, self.acknowledged.as_ref(), self.was_cancelled);
        }
    }

    pub fn next_step(&self) -> Option<Instant> {
        self.pending.keys().next().map(|&(at, _)| at)
    }

    pub fn step(&mut self) {
        let (_, step) = self.pending.pop_first().expect("a step is due");
        step(self);
    }

    /// After a moment, or now and then after a long time.
    pub fn soon(&mut self, party: Party, step: impl FnOnce(&mut Self) + Send + 'static) {
        let at = self.now + self.env.delay(party, &mut self.random);
        self.steps_planned += 1;
        self.pending.insert((at, self.steps_planned), Box::new(step));
    }

    pub fn faults(&self) -> Faults {
        self.env.faults()
    }

    pub fn chance(&mut self, share: f64) -> bool {
        env::chance(&mut self.random, share)
    }

    pub fn up_to_millis(&mut self, most: u64) -> Duration {
        millis(self.random.u64(0..=most))
    }

    pub fn update<R>(&mut self, input: impl FnOnce(&mut Coordinator, Instant) -> R) -> R {
        self.change(|state, now| input(&mut state.coordinator, now))
    }

    /// Gives the coordinator a mark, which starts work only if it has moved the window on.
    pub fn finish(&mut self, mark: impl FnOnce(&mut Coordinator)) {
        mark(&mut self.state.coordinator);
        self.is_overdue |= self.was_cancelled;
        if self.state.coordinator.marks_need_wake() {
            self.update(Coordinator::wake);
        }
    }

    /// What `fetch_offset_metadata` does.
    pub fn refresh_metadata(&mut self) {
        let this = self.this.clone();
        let answer = Box::new(move |commit: Option<Commit>| {
            let value = commit.map(|commit| read_metadata(&commit).value).unwrap_or_default();
            let assignment = this.upgrade().expect("only its listener answers");
            lock(&assignment).soon(Party::Lanes, move |this| {
                trace!(this, "refreshes the value");
                this.update(|coordinator, _| coordinator.refresh(value.as_bytes()));
                this.checker.refreshed(value);
            });
        });
        self.change(|state, _| state.request(|requests| requests.stored_commits.push(answer)));
    }

    fn change<R>(&mut self, change: impl FnOnce(&mut PartitionState, Instant) -> R) -> R {
        let result = change(&mut self.state, self.now);
        while let Some(action) = self.state.next_action() {
            match action {
                Action::Run(worker, job) => self.begin_job(worker, job),
                Action::Cancel(worker) => self.cancel(worker),
                Action::Fetch(fetch) => {
                    trace!(self, "  {fetch:?}");
                    self.checker.fetches_from(&self.log, fetch.offset);
                }
                Action::Locate(_, target) => trace!(self, "  looks up {target:?}"),
                Action::Report(event) => {
                    trace!(self, "  {event:?}");
                    self.checker.reported(&self.log, &event);
                }
            }
        }
        if self.state.needs_listener(self.reservation.held()) {
            (self.wake_listener)();
        }
        result
    }

    fn begin_job(&mut self, worker: Worker, job: Job) {
        let (hook, offsets) = (job.work.hook(), offsets(job.work.messages()));
        let collapsed = if job.is_collapsed { ", collapsed" } else { "" };
        trace!(self, "  {worker:?} begins {hook:?} {offsets:?}, try {}{collapsed}", job.attempt);
        if let Work::Store(request) = job.work.clone() {
            return self.soon(Party::Letters, move |this| this.use_store(&job, &request));
        }
        self.checker.began(&self.log, worker, &job, &offsets, self.now);
        let era = if job.epoch.is_for_parked() { Era::PARKED } else { self.checker.era() };
        let party = match (worker, &job.work) {
            (_, Work::DeadLetter(..)) => Party::Letters,
            (Worker::Preparer, _) => Party::Preparer,
            _ => Party::Lanes,
        };
        self.soon(party, move |this| match (worker, &job.work) {
            _ if this.aborted.contains(&worker) => {}
            (_, Work::DeadLetter(..)) => this.write_dead_letter(worker, &job),
            (Worker::Preparer, _) => this.prepare(&job, &offsets),
            (Worker::Lane(lane), _) => this.call(lane, &job, era, &offsets),
            (Worker::Store, _) => unreachable!("it has no other work"),
        });
    }

    fn cancel(&mut self, worker: Worker) {
        self.checker.cancelled(worker);
        self.was_cancelled = true;
        // Otherwise it blocks its thread, and goes on to its end.
        if self.random.bool() {
            self.aborted.push(worker);
        }
    }
}
