//! One assigned partition: what runs next, what is finished, and what may be committed.
//!
//! [`Coordinator`] only connects its parts, each of which keeps its fields private. This file has
//! its inputs, `jobs` begins and ends the users' calls, `parking` does what `#[retry_later]` adds,
//! and `status` answers questions about it.

mod attempts;
mod bisection;
mod collapse;
mod commits;
mod endings;
mod jobs;
mod keyed;
mod lanes;
mod offsets;
mod orders;
mod outbox;
mod parked;
mod parking;
mod position;
mod preparer;
mod progress;
mod queue;
mod ranges;
mod ready;
mod recovery;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod timers;

use std::ops::Range;
use std::time::Instant;

pub(crate) use orders::MessageState;
pub(crate) use status::PartitionStats;

use self::commits::Commits;
use self::lanes::{Instance, Lanes};
use self::offsets::OffsetTracker;
use self::outbox::Outbox;
use self::parked::Parked;
use self::position::Position;
use self::preparer::Preparer;
use self::progress::Progress;
use self::ready::Ready;
use self::recovery::Recovery;
use self::store::Store;
use self::timers::{Timer, Timers};
use super::{
    Action, Commit, Epoch, FetchId, KeyId, Order, Policy, StaleEpoch, Target, TxnOffsets, Worker,
};
use crate::chunk::Run;
use crate::event::{Closed, Event, Hook, PartitionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Active,
    /// Running jobs end, and no other begins.
    Quiet,
    /// As `Quiet`, and each instance is closed once it is free.
    Closing(Closed),
}

/// Messages go through the `preparer` to `ready`, and from there to one of the `lanes`.
/// After any input, take the actions with [`next_action`](Self::next_action), and call
/// [`wake`](Self::wake) at [`next_wake`](Self::next_wake).
pub(crate) struct Coordinator {
    policy: Policy,
    phase: Phase,
    /// An operator has paused it.
    is_paused: bool,
    /// It is paused only because its group's orders have not been read.
    awaits_orders: bool,
    /// When a job with messages last ended.
    active_at: Instant,
    position: Position,
    commits: Commits,
    preparer: Preparer,
    ready: Ready,
    lanes: Lanes,
    recovery: Recovery,
    parked: Parked,
    store: Store,
    timers: Timers,
    progress: Progress,
    outbox: Outbox,
}

impl Coordinator {
    /// `assignment` must be unique in the process. Nothing runs before the first input.
    pub fn new(id: PartitionId, policy: Policy, assignment: u64, seed: u64, now: Instant) -> Self {
        let mut timers = Timers::default();
        policy.tick.into_iter().for_each(|tick| timers.extend(Timer::Tick, now, tick));
        Self {
            phase: Phase::Active,
            is_paused: false,
            awaits_orders: false,
            active_at: now,
            position: Position::new(assignment),
            commits: Commits::new(&policy),
            preparer: Preparer::default(),
            ready: Ready::new(&policy, now),
            lanes: Lanes::up_to(policy.lanes()),
            recovery: Recovery::new(&policy, seed),
            parked: Parked::default(),
            store: Store::new(&policy),
            timers,
            progress: Progress::new(now),
            outbox: Outbox::new(id, policy.reports_batches),
            policy,
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.outbox.pop()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        let wakes = self.timers.next().into_iter().chain(self.ready.next_wake());
        let wakes = wakes.chain(self.parked.next_wake()).filter(|_| self.phase == Phase::Active);
        wakes.chain(self.store.next_wake()).min()
    }

    /// Takes the group's commit at the time of the assignment.
    pub fn loaded(&mut self, commit: Option<Commit>, now: Instant) {
        if self.position.awaits_commit() {
            self.position.set_committed(commit.as_ref().map(|commit| commit.offset));
            self.commits.load(commit);
            self.position.try_start(&self.policy, &mut self.commits, &mut self.outbox);
        }
        self.wake(now);
    }

    pub fn located(&mut self, fetch_id: FetchId, offset: i64, now: Instant) {
        if self.position.is_current(fetch_id) {
            self.position.located(offset, &mut self.outbox);
            // It is empty, but may remember the count of changes of the old offset tracker.
            self.ready.clear(&self.policy);
            self.wake(now);
        }
    }

    pub fn fetched(&mut self, fetch_id: FetchId, run: Run, now: Instant) {
        let Some(runs) = self.position.fetched(fetch_id, run) else { return };
        self.outbox.begin_batch(&runs, self.recovery.attempts().attempt(&runs));
        for run in runs {
            match self.policy.prepares {
                true => self.preparer.push(run),
                false => self.ready.push(KeyId::default(), run, now),
            }
        }
        self.wake(now);
    }

    /// The fetch came to `offset` over records that are not messages, such as transaction markers.
    pub fn passed(&mut self, fetch_id: FetchId, offset: i64) {
        self.position.passed(fetch_id, offset);
    }

    pub fn reached_end(&mut self, fetch_id: FetchId, offset: i64, now: Instant) {
        if self.position.passed(fetch_id, offset) {
            self.position.reached_end();
            self.wake(now);
        }
    }

    /// The log has lost these offsets, and may have other messages there by now. Reading goes on
    /// below them, and all that was finished out of order is forgotten. It does nothing while the
    /// target of a seek is being looked up.
    pub fn truncated(&mut self, lost: Range<i64>, now: Instant) {
        if let Some(commit_point) = self.finished_below() {
            let (from, to) = (lost.end, lost.start.min(commit_point));
            self.outbox.report(|partition| Event::OffsetReset { partition, from, to });
            self.begin_epoch();
            self.position.read_from(to, false, &mut self.outbox);
            self.wake(now);
        }
    }

    /// The topic was deleted and created again, so nothing that is known of its offsets holds.
    /// Before its commit is read nothing is known, and that commit may be one for the new topic.
    pub fn start_over(&mut self) {
        if self.position.awaits_commit() {
            return;
        }
        self.begin_epoch();
        self.commits.start_over();
        self.position.read_from(0, true, &mut self.outbox);
    }

    /// Drops most queued payloads, to be fetched again when there is a use for them.
    pub fn shed(&mut self) {
        // Whatever is dropped must lie above whatever is kept, a running `Prepare` included.
        // What has passed the filters stays, or they would see it twice.
        let may_drop_ready = self.preparer.job().is_none() && !self.policy.filters;
        let ready = self.ready.plain().filter(|_| may_drop_ready);
        let mut dropped = ready.map_or_else(Vec::new, |ready| ready.take_later_chunks());
        dropped.extend(self.preparer.shed(!dropped.is_empty()));
        if let Some(first) = dropped.first() {
            self.position.refetch(first.first_offset(), &dropped, &mut self.outbox);
        }
    }

    fn seek(&mut self, target: Target) {
        if !self.position.defer_seek(target) {
            self.begin_epoch();
            self.position.go_to(target, &mut self.outbox);
        }
    }

    /// Drops all queued messages, and makes the marks and results of running jobs count no more.
    fn begin_epoch(&mut self) {
        self.position.next_epoch();
        self.preparer.clear(self.position.epoch());
        self.ready.clear(&self.policy);
        self.lanes.end_epoch();
        self.recovery.end_epoch();
        self.parked.drop_payloads();
        self.outbox.abandon_batches();
        self.timers.stop(&[Timer::Prepare, Timer::Filter]);
        if let Some(commit_point) = self.position.commit_point() {
            self.commits.end_epoch(commit_point);
        }
    }

    pub fn mark(&mut self, epoch: Epoch, offset: i64) {
        self.mark_parked(epoch, offset, false);
        if let Some(offsets) = self.position.offsets_in(epoch) {
            offsets.finish(offset..offset + 1);
            self.lanes.marked(offset);
        }
    }

    pub fn mark_through(&mut self, lane: usize, epoch: Epoch, offset: i64) {
        self.mark_parked(epoch, offset, true);
        if let Some(offsets) = self.position.offsets_in(epoch) {
            self.lanes[lane].release_through(offset).for_each(|range| offsets.finish(range));
        }
    }

    pub fn checkpoint(&mut self, lane: usize, epoch: Epoch, offset: i64, value: Vec<u8>) {
        self.mark_through(lane, epoch, offset);
        if let Some(offsets) = self.position.offsets_in(epoch) {
            self.commits.checkpoint(offset, value, offsets.commit_point());
        }
    }

    /// What should be committed now, unless the broker has it already.
    pub fn uncommitted(&self) -> Option<Commit> {
        let offsets = self.position.offsets().filter(|_| !self.is_lost())?;
        let commit = self.commits.build(offsets, self.position.is_reading(), None);
        Some(commit).filter(|commit| !self.commits.is_stored(commit))
    }

    pub fn commit_ended(&mut self, result: Result<Commit, String>, now: Instant) {
        self.commits.ended(result);
        self.wake(now);
    }

    /// The broker may have another commit than the last known one.
    pub fn forget_stored(&mut self) {
        self.commits.forget_stored();
    }

    /// The broker takes less metadata than `refused` has. Returns whether the next can have less.
    pub fn shrink_metadata(&mut self, refused: &Commit) -> bool {
        self.commits.shrink_metadata(refused)
    }

    /// The user's value for the point where a new instance would resume; empty if there is none.
    pub fn offset_metadata(&self) -> &[u8] {
        self.commits.value_at(self.position.commit_point().unwrap_or(0))
    }

    /// Takes the offset metadata that was read from the broker again.
    pub fn refresh(&mut self, value: &[u8]) {
        self.commits.refresh(value);
    }

    /// The commit that a transaction must carry; `None` while the start offset is not known.
    pub fn commit_with(&self, claim: Option<&TxnOffsets>) -> Result<Option<Commit>, StaleEpoch> {
        if self.is_lost() || claim.is_some_and(|claim| claim.epoch != self.position.epoch()) {
            return Err(StaleEpoch);
        }
        let Some(mut offsets) = self.position.offsets().cloned() else { return Ok(None) };
        claim.iter().for_each(|claim| offsets.finish(claim.offsets.clone()));
        let end = offsets.commit_point();
        let checkpoint = claim.and_then(|it| it.checkpoint.as_ref()).filter(|(at, _)| *at < end);
        let value = checkpoint.map_or(self.commits.value_at(end), |(_, value)| value);
        if let Some(offset) = claim.and_then(|claim| claim.seek) {
            offsets = OffsetTracker::starting_at(offset, &[]);
        }
        Ok(Some(self.commits.build(&offsets, self.position.is_reading(), Some(value))))
    }

    /// The broker has `commit`, which [`commit_with`](Self::commit_with) gave for `claim`. On a
    /// transactional route, only this finishes a call's messages.
    pub fn transacted(&mut self, claim: Option<TxnOffsets>, commit: Commit, now: Instant) {
        if let Some(claim) = claim
            && let Some(offsets) = self.position.offsets_in(claim.epoch)
        {
            offsets.finish(claim.offsets);
            let end = offsets.commit_point();
            if let Some((_, value)) = claim.checkpoint.filter(|(at, _)| *at < end) {
                self.commits.checkpoint(end - 1, value, end);
            }
            // The offset has been looked up, so the seek that follows the call need not ask again.
            claim.seek.into_iter().for_each(|offset| offsets.passed(offset));
        }
        self.commit_ended(Ok(commit), now);
    }

    /// Takes the group's commit, read after earlier producers were fenced. Returns whether that
    /// moved the partition, as when a transaction with an unknown outcome was in fact committed.
    pub fn reconcile(&mut self, commit: Option<Commit>, now: Instant) -> bool {
        let Some(commit @ Commit { offset, .. }) = commit else { return false };
        if !self.commits.load_if_new(commit) {
            return false;
        }
        if !self.position.set_committed(Some(offset)) {
            self.begin_epoch();
            self.position.resume_at(offset, &self.commits, &mut self.outbox);
        }
        self.wake(now);
        true
    }

    /// Whether an operator's order has an effect. None has on a partition that is being given up.
    pub fn accepts_order(&self, order: Order) -> bool {
        let offsets = self.position.offsets();
        self.phase == Phase::Active
            && match order {
                Order::Skip(at) => {
                    self.position.is_reading() && offsets.is_some_and(|it| it.is_unfinished(at))
                        || self.parked.failed_at(at).is_some()
                }
                // Until the start offset is decided, the consumer's first hooks could undo it.
                Order::Seek(_) => offsets.is_some(),
                Order::Pause | Order::Resume | Order::EndBackoffs | Order::RetryNow => true,
            }
    }

    pub fn apply_order(&mut self, order: Order, now: Instant) {
        match order {
            _ if !self.accepts_order(order) => return,
            Order::Pause => self.is_paused = true,
            Order::Resume => {
                // The pause has lasted until now, though the last check may be long ago.
                if std::mem::take(&mut self.is_paused) && !self.has_jobs() {
                    self.progress.end_wait(now);
                }
            }
            Order::Skip(offset) => {
                let offsets = self.position.offsets_in(self.position.epoch());
                offsets.into_iter().for_each(|it| it.finish(offset..offset + 1));
                if let Some((key, id)) = self.parked.failed_at(offset) {
                    self.finish_parked(key, id);
                }
            }
            Order::Seek(target) => self.seek(target),
            Order::EndBackoffs | Order::RetryNow => {
                self.timers.stop(&[Timer::Setup, Timer::Prepare, Timer::Retry]);
                self.ready.keyed().into_iter().for_each(|keyed| keyed.end_waits());
                if order == Order::RetryNow {
                    self.parked.end_waits();
                }
            }
        }
        self.wake(now);
    }

    /// Begins no more jobs, but keeps the instances.
    pub fn quiet(&mut self) {
        if self.phase == Phase::Active {
            self.phase = Phase::Quiet;
            self.preparer.stop_waiting_for_window();
        }
    }

    /// Begins no more jobs, and closes each instance when it is free.
    pub fn close(&mut self, reason: Closed, now: Instant) {
        if self.closing().is_none() || reason == Closed::Lost {
            self.phase = Phase::Closing(reason);
            if reason == Closed::Lost {
                self.store.give_up();
            }
            self.preparer.stop_waiting_for_window();
        }
        self.wake(now);
    }

    /// Gives up on the running jobs and the open batches, after `quiet` or `close`. Returns
    /// whether there were any jobs.
    pub fn cancel_jobs(&mut self) -> bool {
        let had_jobs = self.has_jobs();
        let lanes = (0..self.lanes.len())
            .filter_map(|lane| Some((Worker::Lane(lane), self.lanes.end(lane, Instance::Closed)?)));
        let jobs = lanes.chain(self.preparer.end().map(|job| (Worker::Preparer, job)));
        let store = self.store.cancel().then_some((Worker::Store, Hook::Parking));
        for (worker, hook) in jobs.map(|(worker, job)| (worker, job.work.hook())).chain(store) {
            self.outbox.push(Action::Cancel(worker));
            self.outbox.report(|partition| Event::Cancelled { partition, hook });
        }
        self.outbox.abandon_batches();
        had_jobs
    }

    /// Why it is closing, if it is.
    pub fn closing(&self) -> Option<Closed> {
        if let Phase::Closing(reason) = self.phase { Some(reason) } else { None }
    }

    pub fn is_lost(&self) -> bool {
        self.closing() == Some(Closed::Lost)
    }

    pub fn has_jobs(&self) -> bool {
        self.lanes.busy() > 0 || self.preparer.job().is_some() || self.store.has_work()
    }

    fn queued(&self) -> usize {
        self.preparer.queue().len() + self.ready.len()
    }
}
