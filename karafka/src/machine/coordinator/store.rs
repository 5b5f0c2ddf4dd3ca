//! The requests to a partition's store of parked messages: one at a time, and writes in order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::event::Failure;
use crate::machine::parked::{Change, Request};
use crate::machine::{Epoch, KeyId, Policy};
use crate::time::after;

/// With so many changes waiting for their turn, no more calls begin.
const MOST_QUEUED: usize = 5000;
/// Short, since a rebalance fails a write as a matter of course.
const FIRST_WAIT: Duration = Duration::from_millis(20);

/// What one transaction writes.
#[derive(Default)]
pub(super) struct Writes {
    pub changes: Vec<(KeyId, Change)>,
    /// The messages of the log that are finished once these and all earlier changes are stored.
    pub finishes: Vec<(Epoch, i64)>,
}

#[derive(Default)]
pub(super) struct Store {
    needs_load: bool,
    is_running: bool,
    /// The partition is no longer this member's to write for.
    has_given_up: bool,
    /// Sent and not acknowledged. A failed write may have been stored, so it is never dropped or
    /// overtaken, but repeated.
    writing: Option<Writes>,
    queued: Writes,
    failures: u32,
    retry_at: Option<Instant>,
    /// Since when the requests fail, and why.
    problem: Option<(Instant, String)>,
}

impl Store {
    pub fn new(policy: &Policy) -> Self {
        Self { needs_load: policy.parks(), ..Self::default() }
    }

    /// Whether it is known which keys are parked, and more can be.
    pub fn keeps_up(&self) -> bool {
        let is_failing = self.writing.is_some() && self.problem.is_some();
        !self.needs_load && !is_failing && self.queued.changes.len() < MOST_QUEUED
    }

    /// Whether a request runs, or a change is still to be written.
    pub fn has_work(&self) -> bool {
        self.is_running || self.has_writes()
    }

    fn has_writes(&self) -> bool {
        !self.has_given_up && (self.writing.is_some() || !self.queued.changes.is_empty())
    }

    /// Whether the tombstone of the message at `offset` is still to be stored.
    pub fn is_deleting(&self, offset: i64) -> bool {
        let mut changes = self.writing.iter().chain([&self.queued]).flat_map(|it| &it.changes);
        changes.any(|(_, change)| matches!(change, Change::Delete(id) if id.offset == offset))
    }

    pub fn is_free(&self) -> bool {
        !self.is_running && self.retry_at.is_none() && !self.has_given_up
    }

    pub fn can_write(&self) -> bool {
        self.has_writes() && self.is_free()
    }

    pub fn needs_load(&self) -> bool {
        self.needs_load
    }

    pub fn problem(&self) -> Option<&(Instant, String)> {
        self.problem.as_ref()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.retry_at
    }

    pub fn wake(&mut self, now: Instant) {
        self.retry_at.take_if(|at| *at <= now);
    }

    pub fn queue(&mut self, key: KeyId, change: Change) {
        self.queued.changes.push((key, change));
    }

    /// Finishes a message of the log when all changes so far are stored. There must be one.
    pub fn finish_later(&mut self, epoch: Epoch, offset: i64) {
        let last = self.writing.as_mut().filter(|_| self.queued.changes.is_empty());
        last.unwrap_or(&mut self.queued).finishes.push((epoch, offset));
    }

    /// Call it only if it [can write](Self::can_write).
    pub fn next_write(&mut self) -> Request {
        let writes = self.writing.get_or_insert_with(|| std::mem::take(&mut self.queued));
        Request::Write(Arc::from_iter(writes.changes.iter().map(|(_, change)| change.clone())))
    }

    /// Gives the number of the attempt.
    pub fn begin(&mut self) -> u32 {
        self.is_running = true;
        self.failures.saturating_add(1)
    }

    /// Returns false if the request has been cancelled.
    pub fn end(&mut self) -> bool {
        std::mem::take(&mut self.is_running)
    }

    /// Gives what was written, if that is what has succeeded.
    pub fn succeeded(&mut self) -> Writes {
        (self.needs_load, self.failures, self.problem) = (false, 0, None);
        self.writing.take().unwrap_or_default()
    }

    /// Gives the wait before the next request.
    pub fn failed(&mut self, failure: &Failure, policy: &Policy, now: Instant) -> Duration {
        let wait = FIRST_WAIT.saturating_mul(1 << self.failures.min(31));
        let wait = wait.min(policy.options.max_backoff);
        let since = self.problem.as_ref().map_or(now, |(since, _)| *since);
        self.problem = Some((since, failure.to_string()));
        (self.failures, self.retry_at) = (self.failures.saturating_add(1), Some(after(now, wait)));
        wait
    }

    pub fn give_up(&mut self) {
        (self.has_given_up, self.retry_at) = (true, None);
    }

    /// Returns whether it had work.
    pub fn cancel(&mut self) -> bool {
        let had_work = self.has_work();
        self.give_up();
        self.is_running = false;
        had_work
    }
}
