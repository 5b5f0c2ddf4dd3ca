//! Notices a partition that has work and gets nowhere, and says why.

use std::time::{Duration, Instant};

use super::position::Place;
use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::event::{Event, Failure};
use crate::machine::lanes::Lane;
use crate::machine::ledger::Ledger;
use crate::machine::{Job, Work};

pub(super) struct Progress {
    /// A call has returned `Ok` under manual marking.
    pub buffered: bool,
    /// A transactional call has marked a message, which finishes nothing until it commits.
    marked_in_transaction: bool,
    pub last_failure: Option<Failure>,
    /// The highest offset that was marked by itself in this epoch.
    pub highest_mark: Option<i64>,
    /// A call has buffered between the last two checks.
    was_buffering: bool,
    /// At the last check, the partition waited out an outage.
    was_in_outage: bool,
    /// The count of consumed messages at the last check.
    consumed: u64,
    commit_point: Option<i64>,
    pub since: Instant,
    reported: Instant,
}

impl Progress {
    pub fn new(now: Instant) -> Self {
        Self {
            buffered: false,
            marked_in_transaction: false,
            was_buffering: false,
            was_in_outage: false,
            consumed: 0,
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
        let has_moved = commit_point != self.progress.commit_point;
        let is_working = self.count_marks();
        // A buffer is often marked by a `tick`, of which only the commit point tells.
        if has_moved && self.policy.manual_marking {
            self.note_success();
        }
        if self.follow_outages() {
            self.dispatch(now);
        }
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
        let is_held =
            self.is_paused || self.holds.pause.is_on() || self.holds.batch.is_on() || is_filtered;
        let means_to_wait = self.phase != Phase::Active || is_held && !self.has_jobs();
        let is_well = has_moved || is_working || buffered || !has_work || means_to_wait;
        // What the broker will not store is no progress to anyone else.
        if is_well && self.commit_problem.is_none() {
            let last_failure = self.progress.last_failure.take().filter(|_| self.is_backing_off());
            let progress = &mut self.progress;
            (progress.last_failure, progress.commit_point) = (last_failure, commit_point);
            (progress.since, progress.reported) = (now, now);
        }
        let duration = now - self.progress.since;
        let is_in_outage = self.outage().is_some();
        let was_in_outage = std::mem::replace(&mut self.progress.was_in_outage, is_in_outage);
        if now - self.progress.reported >= stall_after || is_in_outage && !was_in_outage {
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

    /// A call waits for its turn under `max_in_flight`, or has got it.
    pub fn set_waits_for_turn(&mut self, lane: usize, waits: bool) {
        self.lanes[lane].waits_for_turn = waits;
    }

    pub fn marked_in_transaction(&mut self) {
        // A retry marks the same messages again, and may do so for ever.
        let is_first_try = |lane: &Lane| lane.job().is_some_and(|job| job.attempt == 1);
        self.progress.marked_in_transaction |= self.lanes.iter().any(is_first_try);
    }

    /// Counts what the running calls have marked since the last check. Returns whether the work
    /// since then is progress though the commit point may stand still: the call that has the first
    /// unfinished message is marking, or that message only waits for lanes that are.
    ///
    /// Other lanes' marks do not count beyond that, or they would hide a key that is stuck.
    fn count_marks(&mut self) -> bool {
        let (commit_point, epoch) = (self.commit_point(), self.epoch);
        let mut is_queued = self.lanes.free() == 0 && !self.is_backing_off();
        let mut is_marking = std::mem::take(&mut self.progress.marked_in_transaction);
        for lane in 0..self.lanes.iter().count() {
            let job = self.lanes[lane].job().filter(|job| job.epoch == epoch);
            let Some(Work::Consume(runs)) = job.map(|job| &job.work) else { continue };
            let unfinished = self.unfinished(runs);
            let count = |runs: &[Run]| runs.iter().map(Run::len).sum::<usize>();
            let has_marked = self.count_handled(lane, count(runs) - count(&unfinished)) > 0;
            if has_marked {
                self.note_success();
            }
            if unfinished.first().map(Run::first_offset) == commit_point {
                is_marking |= has_marked;
                is_queued = self.lanes[lane].waits_for_turn;
            }
        }
        let consumed = std::mem::replace(&mut self.progress.consumed, self.totals.consumed);
        is_marking || is_queued && self.policy.lanes() > 1 && self.totals.consumed > consumed
    }

    /// What fails, if this partition has failed messages while the route withholds dead letters.
    pub(super) fn outage(&self) -> Option<String> {
        let has_failed = !self.tries.is_empty() || !self.prepare_tries.is_empty();
        has_failed.then(|| self.policy.outages.withheld()).flatten()
    }

    /// Lanes overtake each other all the time, and one that skips a mark fills the window instead.
    fn has_skipped_a_mark(&self) -> bool {
        self.policy.lanes() == 1 && self.progress.highest_mark > self.commit_point()
    }

    pub(super) fn is_backing_off(&self) -> bool {
        let holds = [self.holds.retry, self.holds.setup, self.holds.prepare];
        holds.iter().any(|hold| hold.is_on()) || self.ready.next_wake().is_some()
    }

    pub fn stall_cause(&self, fetch_problem: Option<&str>) -> String {
        if let Some(problem) = &self.commit_problem {
            return format!("its commit keeps failing: {problem}");
        }
        if let Some(failing) = self.outage() {
            return format!(
                "nothing has succeeded since the last dead letter, so this is taken for an outage, \
                 and further dead letters wait; {failing}"
            );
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
            _ if self.waits_for_window && self.policy.manual_marking => {
                "the lanes hold this message unmarked, and have had all that their window allows; \
                 flush their buffers on `tick`"
                    .to_owned()
            }
            _ if self.needs_first_commit => "the broker has not taken the first commit".to_owned(),
            (.., Some(problem)) => problem.to_owned(),
            _ => "the broker has not said which offset to read".to_owned(),
        }
    }
}
