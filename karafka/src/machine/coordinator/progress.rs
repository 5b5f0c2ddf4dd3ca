//! Notices a partition that has work and gets nowhere, and says why.

use std::time::{Duration, Instant};

use super::position::Place;
use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::event::{Event, Failure};
use crate::machine::Job;
use crate::machine::lanes::Lane;
use crate::machine::ledger::Ledger;

pub(super) struct Progress {
    /// A call has returned `Ok` under manual marking.
    pub buffered: bool,
    pub last_failure: Option<Failure>,
    /// The highest offset that was marked by itself in this epoch.
    pub highest_mark: Option<i64>,
    /// The same, between the last two checks.
    was_buffering: bool,
    commit_point: Option<i64>,
    pub since: Instant,
    reported: Instant,
}

impl Progress {
    pub fn new(now: Instant) -> Self {
        Self {
            buffered: false,
            was_buffering: false,
            last_failure: None,
            highest_mark: None,
            commit_point: None,
            since: now,
            reported: now,
        }
    }
}

impl Coordinator {
    /// How long the partition has had work without progress, to within the time between two of
    /// these checks. Reports a stall once in each `stall_after`.
    ///
    /// `fetch_problem` says why the partition cannot fetch, if it should and cannot.
    pub fn check_progress(
        &mut self,
        fetch_problem: Option<&str>,
        stall_after: Duration,
        now: Instant,
    ) -> Duration {
        let commit_point = self.commit_point();
        // Filling a buffer is progress, unless emptying it fails or leaves a message behind.
        let has_unfinished = self.ledger.as_ref().is_some_and(Ledger::has_unfinished);
        let is_pinned =
            self.has_skipped_a_mark() || has_unfinished && self.progress.last_failure.is_some();
        self.progress.was_buffering = std::mem::take(&mut self.progress.buffered);
        let buffered = self.progress.was_buffering && !is_pinned;
        let has_work = self.queued() > 0
            || self.has_jobs()
            || self.place != Place::Reading
            || fetch_problem.is_some()
            || is_pinned;
        let is_filtered = self.holds.filter.is_on() && !is_pinned && !self.is_backing_off();
        let is_held = self.holds.pause.is_on() || self.holds.batch.is_on() || is_filtered;
        let means_to_wait = self.phase != Phase::Active || is_held && !self.has_jobs();
        let is_well =
            commit_point != self.progress.commit_point || buffered || !has_work || means_to_wait;
        // What the broker will not store is no progress to anyone else.
        if is_well && self.commit_problem.is_none() {
            let last_failure = self.progress.last_failure.take().filter(|_| self.is_backing_off());
            let progress = &mut self.progress;
            (progress.last_failure, progress.commit_point) = (last_failure, commit_point);
            (progress.since, progress.reported) = (now, now);
        }
        let duration = now - self.progress.since;
        if now - self.progress.reported >= stall_after {
            self.progress.reported = now;
            self.report(Event::Stalled {
                partition: self.id.clone(),
                offset: commit_point,
                duration,
                cause: self.stall_cause(fetch_problem),
            });
        }
        duration
    }

    /// Lanes overtake each other all the time, and one that skips a mark fills the window instead.
    fn has_skipped_a_mark(&self) -> bool {
        self.policy.lanes() == 1 && self.progress.highest_mark > self.commit_point()
    }

    fn is_backing_off(&self) -> bool {
        let holds = [self.holds.retry, self.holds.setup, self.holds.prepare];
        holds.iter().any(|hold| hold.is_on()) || self.ready.next_wake().is_some()
    }

    pub fn stall_cause(&self, fetch_problem: Option<&str>) -> String {
        if let Some(problem) = &self.commit_problem {
            return format!("its commit keeps failing: {problem}");
        }
        let running = self.lanes.iter().filter_map(Lane::job).chain(&self.preparing);
        let first_offset =
            |job: &&Job| job.work.messages().first().map_or(i64::MAX, Run::first_offset);
        let running = running.min_by_key(first_offset);
        // A call that returns and buffers is not the cause.
        let running = running.filter(|_| !self.progress.was_buffering);
        // Another lane's failure is not why a first try at the commit point hangs.
        let holds_commit =
            |job: &Job| job.attempt == 1 && Some(first_offset(&job)) <= self.commit_point();
        let hangs = self.policy.lanes() > 1 && running.is_some_and(holds_commit);
        match (self.progress.last_failure.as_ref().filter(|_| !hangs), running, fetch_problem) {
            (Some(failure), ..) => format!("{} keeps failing: {failure}", failure.hook),
            (_, Some(_), _) if self.policy.options.max_in_flight.is_some() => {
                "a call has not returned, or waits for its turn under `max_in_flight`".to_owned()
            }
            (_, Some(job), _) => format!("{} has not returned", job.work.hook()),
            _ if self.has_skipped_a_mark() => {
                "this message was handed out and never marked, though later ones were".to_owned()
            }
            _ if self.needs_first_commit => "the broker has not taken the first commit".to_owned(),
            (.., Some(problem)) => problem.to_owned(),
            _ => "the broker has not said which offset to read".to_owned(),
        }
    }
}
