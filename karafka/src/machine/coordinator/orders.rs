//! What an operator's orders and status reports need to know of a partition.

use std::time::{Duration, Instant};

use super::Coordinator;
use super::lanes::Lane;
use crate::chunk::Run;
use crate::machine::Job;

/// After this long without progress, the first unfinished message counts as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MessageState {
    NotFetched,
    Waiting,
    /// It has been in a call that failed, or the partition makes no progress at it.
    Stuck,
    /// Or it is parked behind another, or there is no message at that offset.
    Finished,
}

impl Coordinator {
    /// As [`Order::Pause`](crate::machine::Order), but it begins no job.
    pub fn start_paused(&mut self) {
        self.is_paused = true;
    }

    /// While this holds, its pause counts as a stall, since no operator has asked for it.
    pub fn set_awaits_orders(&mut self, awaits: bool) {
        self.awaits_orders = awaits;
    }

    /// Whether a lane has messages.
    pub fn has_calls(&self) -> bool {
        self.lanes.calls() > 0
    }

    pub fn is_in_call(&self, offset: i64) -> bool {
        let mut runs = self.lanes.iter().filter_map(Lane::job).flat_map(|job| job.work.messages());
        runs.any(|run| run.within(offset..offset + 1).is_some())
    }

    pub fn is_parked(&self, offset: i64) -> bool {
        self.parked.contains(offset)
    }

    pub fn state_of(&self, offset: i64, now: Instant) -> MessageState {
        if self.parked.failed_at(offset).is_some() || self.store.is_deleting(offset) {
            return MessageState::Stuck;
        }
        let offsets = self.position.offsets().filter(|_| self.position.is_reading());
        let offsets = offsets.filter(|_| !self.store.needs_load());
        let Some(offsets) = offsets.filter(|it| offset < it.fetched_end()) else {
            return MessageState::NotFetched;
        };
        let holds_up =
            offsets.commit_point() == offset && self.progress.stalled_for(now) >= STUCK_AFTER;
        let has_failed = self.recovery.attempts().retried_with(offset).is_some()
            || self.failing_offset() == Some(offset);
        match offsets.is_unfinished(offset) {
            false => MessageState::Finished,
            true if has_failed || holds_up => MessageState::Stuck,
            true => MessageState::Waiting,
        }
    }

    /// The message that the last failure names, while that is unfinished.
    pub fn failing_offset(&self) -> Option<i64> {
        let offset = self.progress.last_failure()?.offset?;
        self.position.offsets()?.is_unfinished(offset).then_some(offset)
    }

    /// When the first of its backoffs ends.
    pub fn backoff_ends(&self) -> Option<Instant> {
        self.timers.first_backoff().into_iter().chain(self.ready.next_wake()).min()
    }

    /// The timestamp of the first message that is queued or in a call, and for how long there has
    /// been no progress. Keys that wait out a backoff are not in the queue.
    pub fn oldest_message(&self, now: Instant) -> (Option<i64>, Duration) {
        let jobs = self.lanes.iter().filter_map(Lane::job).chain(self.preparer.job());
        let running = jobs.filter_map(|job: &Job| job.work.messages().first());
        let runs = running.chain(self.ready.lowest()).chain(self.preparer.queue().front());
        let first = runs.min_by_key(|run: &&Run| run.first_offset());
        (
            first.map(|run| run.chunk.get(run.indices.start).timestamp),
            self.progress.stalled_for(now),
        )
    }
}
