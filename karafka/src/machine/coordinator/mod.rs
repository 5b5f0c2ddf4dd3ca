//! One assigned partition: what runs next, what is finished, and what may be committed.

mod commits;
mod dispatch;
mod ending;
mod figures;
mod orders;
mod position;
mod preparing;
mod progress;
mod recovery;
#[cfg(test)]
mod tests;
mod transactions;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(crate) use figures::Figures;
pub(crate) use transactions::{Claim, Void};

use self::figures::Totals;
use self::position::Place;
use self::progress::Progress;
use self::recovery::Recovery;
use super::backlog::Backlog;
use super::batches::{Batches, Step};
use super::checkpoints::Checkpoints;
use super::lanes::{Instance, Lanes};
use super::ledger::Ledger;
use super::queue::Queue;
use super::retry::{Backoff, Hold, Streak};
use super::tries::Tries;
use super::{Action, Commit, Epoch, Job, KeyId, Policy, Ticket, WINDOW, Worker, envelope};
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
    /// By an operator.
    is_paused: bool,
    actions: VecDeque<Action>,

    epoch: Epoch,
    ticket: Ticket,
    place: Place,
    /// `None` until the place to start is known.
    ledger: Option<Ledger>,
    /// What the broker is known to have.
    stored: Option<Commit>,
    /// The last commit that it was known to have, even if one has failed since.
    confirmed: Option<Commit>,
    /// Why the last commit failed.
    commit_problem: Option<String>,
    checkpoints: Checkpoints,
    /// The most metadata that the broker is thought to take.
    metadata_limit: usize,
    /// Reading began at the end of the log, and only a commit keeps a restart from beginning at a
    /// later end.
    needs_first_commit: bool,
    /// The fetch is at the partition's end.
    at_end: bool,
    /// The instances have been told so, and no message has come back since.
    is_end_announced: bool,

    unprepared: Queue,
    preparing: Option<Job>,
    /// That job's messages are being fetched again, so its end must not queue them.
    is_preparing_superseded: bool,
    /// `unprepared` begins beyond the window.
    waits_for_window: bool,
    ready: Backlog,
    /// When `ready` last stopped being empty.
    ready_since: Instant,
    /// What is in `ready` has waited for `batch.min` once, and is being shared among the lanes.
    is_released: bool,
    lanes: Lanes,
    /// Calls of an earlier epoch may be running, on keys that are no longer on record.
    has_void_calls: bool,
    /// When a job with messages last ended.
    active_at: Instant,
    batches: Batches,
    /// `batch.max`, or less while larger batches outlast their transactions.
    batch_limit: usize,

    backoff: Backoff,
    tries: Tries,
    prepare_tries: Tries,
    recovery: Recovery,
    streaks: Streaks,
    holds: Holds,
    progress: Progress,
    totals: Totals,
}

#[derive(Default)]
struct Streaks {
    initialize: Streak,
    start_offset: Streak,
    tick: Streak,
    eof: Streak,
}

/// Everything that waits for a time.
#[derive(Default)]
struct Holds {
    /// On `initialized` and `start_offset`.
    setup: Hold,
    prepare: Hold,
    filter: Hold,
    retry: Hold,
    pause: Hold,
    /// Until a small batch has waited long enough.
    batch: Hold,
    tick: Hold,
}

impl Holds {
    fn all(&mut self) -> [&mut Hold; 7] {
        let Self { setup, prepare, filter, retry, pause, batch, tick } = self;
        [setup, prepare, filter, retry, pause, batch, tick]
    }
}

impl Coordinator {
    /// `assignment` must be unique in the process. Nothing runs before the first input.
    pub fn new(id: PartitionId, policy: Policy, assignment: u64, seed: u64, now: Instant) -> Self {
        let mut holds = Holds::default();
        if let Some(tick) = policy.tick {
            holds.tick.extend(now, tick);
        }
        let lanes = policy.options.virtual_partitions;
        let strategy = lanes.map(|lanes| lanes.offset_metadata_strategy).unwrap_or_default();
        Self {
            phase: Phase::Active,
            is_paused: false,
            actions: VecDeque::new(),
            epoch: Epoch { assignment, seeks: 0 },
            ticket: Ticket::default(),
            place: Place::default(),
            ledger: None,
            stored: None,
            confirmed: None,
            commit_problem: None,
            checkpoints: Checkpoints::new(strategy),
            metadata_limit: envelope::LIMIT,
            needs_first_commit: false,
            at_end: false,
            is_end_announced: false,
            unprepared: Queue::default(),
            preparing: None,
            is_preparing_superseded: false,
            waits_for_window: false,
            ready: Backlog::new(&policy),
            ready_since: now,
            is_released: false,
            lanes: Lanes::up_to(policy.lanes()),
            has_void_calls: false,
            active_at: now,
            batches: Batches::new(policy.reports_batches.then(|| id.clone())),
            batch_limit: policy.options.batch_max,
            backoff: Backoff::new(&policy.options, seed),
            tries: Tries::default(),
            prepare_tries: Tries::default(),
            recovery: Recovery::default(),
            streaks: Streaks::default(),
            holds,
            progress: Progress::new(now),
            totals: Totals::default(),
            id,
            policy,
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        let Holds { setup, prepare, filter, retry, pause, batch, tick } = self.holds;
        let holds =
            [setup, prepare, filter, retry, pause, batch, tick].into_iter().filter_map(Hold::until);
        holds.chain(self.ready.next_wake()).min().filter(|_| self.phase == Phase::Active)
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
        for run in runs {
            match self.policy.prepares {
                true => self.unprepared.push(run),
                false => self.make_ready(KeyId::default(), run, now),
            }
        }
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
        (self.at_end, self.is_end_announced) = (true, false);
        self.dispatch(now);
    }

    /// Whether the lanes are about to run out of messages.
    pub fn is_hungry(&self) -> bool {
        self.supply() < self.appetite()
    }

    /// Whether they have enough for a fetch to pause without starting again at once.
    pub fn is_sated(&self) -> bool {
        self.supply() >= 2 * self.appetite()
    }

    fn supply(&self) -> usize {
        // Lanes want their whole window filled, so only what waits outside it counts.
        if self.policy.options.virtual_partitions.is_some() {
            self.unprepared.len()
        } else {
            self.queued()
        }
    }

    fn appetite(&self) -> usize {
        self.policy
            .options
            .virtual_partitions
            .map_or(self.policy.options.batch_max, |_| WINDOW as usize / 4)
    }

    /// How long no message has been queued or in a call.
    pub fn idle_for(&self, now: Instant) -> Duration {
        let is_active = self.queued() > 0 || self.lanes.calls() > 0 || self.preparing.is_some();
        if is_active { Duration::ZERO } else { now.saturating_duration_since(self.active_at) }
    }

    /// Whether it has handled a log that ends at `end`, and waits for nothing but more.
    #[cfg(feature = "testing")]
    pub fn is_idle_at(&self, end: i64) -> bool {
        let is_waiting = self.holds.setup.is_on() || self.has_jobs() || self.queued() > 0;
        self.place == Place::Reading && self.at_end && self.has_fetched(end) && !is_waiting
    }

    /// Whether it needs neither a commit nor a check of its progress before its next alarm. A backoff
    /// needs checks, since a success on another partition may cut it short.
    pub fn is_dormant(&self, now: Instant) -> bool {
        let longest_backoff = crate::time::after(now, self.policy.options.max_backoff);
        let is_backing_off = self.is_backing_off() && self.next_wake() <= Some(longest_backoff);
        !self.has_jobs() && !is_backing_off && self.uncommitted().is_none()
    }

    /// Begins no more jobs, but keeps the instances.
    pub fn quiet(&mut self) {
        if self.phase == Phase::Active {
            self.phase = Phase::Quiet;
            self.waits_for_window = false;
        }
    }

    /// Begins no more jobs, and closes each instance when it is free.
    pub fn close(&mut self, reason: Closed, now: Instant) {
        if !matches!(self.phase, Phase::Closing(_)) || reason == Closed::Lost {
            self.phase = Phase::Closing(reason);
            self.waits_for_window = false;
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

    /// Gives up on the running jobs and the open batches, after `quiet` or `close`. Returns
    /// whether there were any jobs.
    pub fn cancel_jobs(&mut self) -> bool {
        let lanes = (0..self.lanes.iter().count())
            .filter_map(|lane| Some((Worker::Lane(lane), self.lanes.end(lane, Instance::Closed)?)));
        let preparer = self.preparing.take().map(|job| (Worker::Preparer, job));
        let overdue: Vec<_> = lanes.chain(preparer).collect();
        for (worker, job) in &overdue {
            self.actions.push_back(Action::Cancel(*worker));
            self.report(Event::Cancelled { partition: self.id.clone(), hook: job.work.hook() });
        }
        self.batches.clear(&mut self.actions);
        !overdue.is_empty()
    }

    /// Whether, after `quiet` or `close`, nothing is left that could change the commit.
    pub fn is_settled(&self) -> bool {
        let seeking = self.place == Place::Locating && self.ledger.is_some() && !self.is_lost();
        self.phase != Phase::Active && !self.has_jobs() && !seeking
    }

    pub fn has_jobs(&self) -> bool {
        self.lanes.busy() > 0 || self.preparing.is_some()
    }

    fn ledger_for(&mut self, ticket: Ticket) -> Option<&mut Ledger> {
        self.ledger.as_mut().filter(|_| ticket == self.ticket)
    }

    fn commit_point(&self) -> Option<i64> {
        self.ledger.as_ref().map(Ledger::commit_point)
    }

    fn queued(&self) -> usize {
        self.unprepared.len() + self.ready.len()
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
        self.totals.count(&event);
        self.actions.push_back(Action::Report(event));
    }
}
