//! One assigned partition: what runs next, what is finished, and what may be committed.

mod dispatch;
mod ending;
mod position;
mod progress;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use self::position::Place;
use self::progress::Progress;
use super::batches::{Batches, Step};
use super::lanes::{Instance, Lanes};
use super::ledger::Ledger;
use super::queue::Queue;
use super::retry::{Backoff, Hold, Streak, Tries};
use super::{Action, Commit, Epoch, Job, Policy, Ticket, Worker};
use crate::chunk::Run;
use crate::event::{Closed, Event, PartitionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Active,
    /// Running jobs end, and no other begins.
    Quiet,
    /// The same, but each instance is then closed.
    Closing(Closed),
}

/// Messages go from `unprepared` through the preparer to `ready`, and from there to a lane.
/// After any input, take the actions with [`next_action`](Self::next_action), and call
/// [`wake`](Self::wake) at [`next_wake`](Self::next_wake).
pub(crate) struct Coordinator {
    id: PartitionId,
    policy: Policy,
    phase: Phase,
    actions: VecDeque<Action>,

    epoch: Epoch,
    ticket: Ticket,
    place: Place,
    /// `None` until the place to start is known.
    ledger: Option<Ledger>,
    /// What the broker is known to have.
    stored: Option<Commit>,
    /// Reading began at the end of the log, and only a commit keeps a restart from beginning at a
    /// later end.
    needs_first_commit: bool,
    /// The fetch is at the partition's end, and no instance has been told.
    at_end: bool,

    unprepared: Queue,
    preparing: Option<Job>,
    ready: Queue,
    lanes: Lanes,
    batches: Batches,

    backoff: Backoff,
    tries: Tries,
    streaks: Streaks,
    holds: Holds,
    progress: Progress,
}

#[derive(Default)]
struct Streaks {
    initialize: Streak,
    start_offset: Streak,
    prepare: Streak,
    tick: Streak,
    eof: Streak,
}

/// Everything that waits for a time.
#[derive(Default)]
struct Holds {
    /// On `initialized` and `start_offset`.
    setup: Hold,
    prepare: Hold,
    retry: Hold,
    pause: Hold,
    /// Until a small batch has waited long enough.
    batch: Hold,
    tick: Hold,
}

impl Holds {
    fn all(&mut self) -> [&mut Hold; 6] {
        let Self { setup, prepare, retry, pause, batch, tick } = self;
        [setup, prepare, retry, pause, batch, tick]
    }
}

impl Coordinator {
    /// `assignment` must be unique in the process. Nothing runs before the first input.
    pub fn new(id: PartitionId, policy: Policy, assignment: u64, seed: u64, now: Instant) -> Self {
        let mut holds = Holds::default();
        if let Some(tick) = policy.tick {
            holds.tick.extend(now, tick);
        }
        Self {
            phase: Phase::Active,
            actions: VecDeque::new(),
            epoch: Epoch { assignment, seeks: 0 },
            ticket: Ticket::default(),
            place: Place::default(),
            ledger: None,
            stored: None,
            needs_first_commit: false,
            at_end: false,
            unprepared: Queue::default(),
            preparing: None,
            ready: Queue::default(),
            lanes: Lanes::up_to(1),
            batches: Batches::new(policy.reports_batches.then(|| id.clone())),
            backoff: Backoff::new(&policy.options, seed),
            tries: Tries::default(),
            streaks: Streaks::default(),
            holds,
            progress: Progress::new(now),
            id,
            policy,
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn next_wake(&mut self) -> Option<Instant> {
        let holds = self.holds.all().into_iter().filter_map(|hold| hold.until());
        holds.min().filter(|_| self.phase == Phase::Active)
    }

    pub fn wake(&mut self, now: Instant) {
        self.dispatch(now);
    }

    pub fn fetched(&mut self, ticket: Ticket, run: Run, now: Instant) {
        let Some(ledger) = self.ledger_for(ticket) else {
            return;
        };
        ledger.arrived(&run);
        let mut runs = Vec::new();
        for part in ledger.unfinished_of(&run) {
            Run::append(&mut runs, part);
        }
        self.batches.enqueue(&runs, self.tries.attempt(&runs), &mut self.actions);
        let queue = if self.policy.prepares { &mut self.unprepared } else { &mut self.ready };
        runs.into_iter().for_each(|run| queue.push(run));
        self.at_end = false;
        self.dispatch(now);
    }

    /// The fetch came to `offset` over records that are not messages, such as transaction markers.
    pub fn passed(&mut self, ticket: Ticket, offset: i64) {
        if let Some(ledger) = self.ledger_for(ticket) {
            ledger.passed(offset);
        }
    }

    pub fn reached_end(&mut self, ticket: Ticket, offset: i64, now: Instant) {
        let Some(ledger) = self.ledger_for(ticket) else {
            return;
        };
        ledger.passed(offset);
        self.at_end = true;
        self.dispatch(now);
    }

    /// Whether the lanes are about to run out of messages.
    pub fn is_hungry(&self) -> bool {
        self.unprepared.len() + self.ready.len() < self.policy.options.batch_max
    }

    pub fn mark(&mut self, epoch: Epoch, offset: i64) {
        if epoch == self.epoch {
            self.finish(offset..offset + 1);
        }
    }

    pub fn mark_through(&mut self, lane: usize, epoch: Epoch, offset: i64) {
        if let Some(ledger) = self.ledger.as_mut().filter(|_| epoch == self.epoch) {
            for offsets in self.lanes[lane].release_through(offset) {
                ledger.finish(offsets);
            }
        }
    }

    /// What should be committed now, unless the broker has it already.
    pub fn uncommitted(&self) -> Option<Commit> {
        let commit = Commit { offset: self.ledger.as_ref()?.commit_point() };
        (!self.is_lost() && self.stored.as_ref() != Some(&commit)).then_some(commit)
    }

    /// `stored` is the commit if it was acknowledged. A failed one may or may not have been written.
    pub fn commit_ended(&mut self, stored: Option<Commit>, now: Instant) {
        self.needs_first_commit &= stored.is_none();
        self.stored = stored;
        self.dispatch(now);
    }

    /// Begins no more jobs, but keeps the instances.
    pub fn quiet(&mut self) {
        if self.phase == Phase::Active {
            self.phase = Phase::Quiet;
        }
    }

    /// Begins no more jobs, and closes each instance when it is free.
    pub fn close(&mut self, reason: Closed, now: Instant) {
        if !matches!(self.phase, Phase::Closing(_)) || reason == Closed::Lost {
            self.phase = Phase::Closing(reason);
        }
        self.dispatch(now);
    }

    /// Why it is closing, if it is.
    pub fn closing(&self) -> Option<Closed> {
        match self.phase {
            Phase::Closing(reason) => Some(reason),
            Phase::Active | Phase::Quiet => None,
        }
    }

    pub fn is_lost(&self) -> bool {
        self.closing() == Some(Closed::Lost)
    }

    /// Gives up on the running jobs after `quiet` or `close`. Returns whether there were any.
    pub fn cancel_jobs(&mut self) -> bool {
        let lanes = (0..self.lanes.iter().count())
            .filter_map(|lane| Some((Worker::Lane(lane), self.lanes.end(lane, Instance::Closed)?)));
        let preparer = self.preparing.take().map(|job| (Worker::Preparer, job));
        let overdue: Vec<_> = lanes.chain(preparer).collect();
        for (worker, job) in &overdue {
            self.actions.push_back(Action::Cancel(*worker));
            self.report(Event::Cancelled { partition: self.id.clone(), hook: job.work.hook() });
        }
        !overdue.is_empty()
    }

    /// Whether, after `quiet` or `close`, nothing is left that could change the commit.
    pub fn is_settled(&self) -> bool {
        let seeking = self.place == Place::Locating && self.ledger.is_some() && !self.is_lost();
        self.phase != Phase::Active && !self.has_jobs() && !seeking
    }

    fn has_jobs(&self) -> bool {
        self.lanes.busy() > 0 || self.preparing.is_some()
    }

    fn ledger_for(&mut self, ticket: Ticket) -> Option<&mut Ledger> {
        self.ledger.as_mut().filter(|_| ticket == self.ticket)
    }

    fn finish(&mut self, offsets: Range<i64>) {
        if let Some(ledger) = &mut self.ledger {
            ledger.finish(offsets);
        }
    }

    /// Those of `runs` that are not finished.
    fn unfinished(&self, runs: &[Run]) -> Vec<Run> {
        let mut unfinished = Vec::with_capacity(runs.len());
        if let Some(ledger) = &self.ledger {
            for part in runs.iter().flat_map(|run| ledger.unfinished_of(run)) {
                Run::append(&mut unfinished, part);
            }
        }
        unfinished
    }

    fn track(&mut self, step: Step, runs: &[Run]) {
        self.batches.step(step, runs, &mut self.actions);
    }

    fn report(&mut self, event: Event) {
        self.actions.push_back(Action::Report(event));
    }
}
