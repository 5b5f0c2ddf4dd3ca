//! How a partition is doing: whether it needs messages, is idle, or has stalled, and why.

use std::time::{Duration, Instant};

use super::lanes::Lane;
use super::offsets::OffsetTracker;
use super::outbox::Totals;
use super::parking::ParkedStats;
use super::queue::count_messages;
use super::timers::Timer;
use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::event::Event;
use crate::machine::{Job, WINDOW, Work};

/// For health and metrics.
#[derive(Clone, Debug)]
pub(crate) struct PartitionStats {
    pub totals: Totals,
    /// The first unfinished offset.
    pub offset: Option<i64>,
    /// The offset after the highest one that has been fetched.
    pub reach: Option<i64>,
    pub busy_lanes: usize,
    /// For how long and why, once it has had work and no progress for `stall_after`, or waits out
    /// an outage.
    pub stall: Option<(Duration, String)>,
    /// Only on a route with `#[retry_later]`.
    pub parked: Option<ParkedStats>,
}

impl Coordinator {
    /// Whether the lanes are about to run out of messages.
    pub fn needs_messages(&self) -> bool {
        !self.has_queued_batches(1)
    }

    /// Whether enough is queued for a fetch to pause without starting again at once.
    pub fn has_enough_queued(&self) -> bool {
        self.has_queued_batches(2)
    }

    fn has_queued_batches(&self, count: usize) -> bool {
        match self.policy.options.virtual_partitions {
            // Lanes want their whole window filled, so only what waits outside it counts.
            Some(_) => self.preparer.queue().len() >= count * (WINDOW as usize / 4),
            None => self.queued() >= count * self.policy.options.batch_max,
        }
    }

    /// Whether marks have moved the window on or finished a parked message, so that
    /// [`wake`](Self::wake) is due. Marks are too frequent to begin jobs by themselves.
    pub fn marks_need_wake(&self) -> bool {
        let is_inside = |run: &Run| run.first_offset() < self.position.window_end(&self.policy);
        self.preparer.waits_for_window() && self.preparer.queue().front().is_some_and(is_inside)
            || self.store.can_write()
    }

    /// Whether the log is known to reach `offset`.
    pub fn has_fetched(&self, offset: i64) -> bool {
        self.position.offsets().is_some_and(|offsets| offset <= offsets.fetched_end())
    }

    /// The offset below which every message is finished, unless a seek is under way.
    pub fn finished_below(&self) -> Option<i64> {
        self.position.commit_point().filter(|_| self.position.is_reading())
    }

    /// How long no message has been queued or in a call.
    pub fn idle_for(&self, now: Instant) -> Duration {
        let is_active = self.queued() + self.lanes.calls() > 0 || self.preparer.job().is_some();
        if is_active { Duration::ZERO } else { now.saturating_duration_since(self.active_at) }
    }

    /// Whether it has handled a log that ends at `end`, and waits only for more messages.
    #[cfg(feature = "testing")]
    pub fn is_idle_at(&self, end: i64) -> bool {
        let is_busy = self.timers.is_on(Timer::Setup) || self.has_jobs() || self.queued() > 0;
        self.position.is_reading() && self.position.is_at_end() && self.has_fetched(end) && !is_busy
    }

    /// Whether it needs neither a commit nor a check of its progress before its next wake-up. A
    /// backoff needs checks, since a success on another partition may cut it short.
    pub fn is_dormant(&self, now: Instant) -> bool {
        let longest_backoff = crate::time::after(now, self.policy.options.max_backoff);
        let is_backing_off = self.is_backing_off() && self.next_wake() <= Some(longest_backoff);
        !self.has_jobs() && !is_backing_off && self.uncommitted().is_none()
    }

    /// Whether, after `quiet` or `close`, nothing is left that could change the commit.
    pub fn is_drained(&self) -> bool {
        let is_seeking = self.position.is_seeking() && !self.is_lost();
        self.phase != Phase::Active && !self.has_jobs() && !is_seeking
    }

    /// Says whether `lane`'s call waits for a slot under `max_in_flight`.
    pub fn set_waits_for_slot(&mut self, lane: usize, waits: bool) {
        self.lanes[lane].set_waits_for_slot(waits);
    }

    /// The running call does not count as a stall before `until`. `None` ends that.
    pub fn expect_long_call(&mut self, until: Option<Instant>) {
        self.progress.expect_long_call(until);
    }

    pub fn marked_in_transaction(&mut self) {
        // A retry marks the same messages again, and may do so for ever.
        if self.lanes.iter().filter_map(Lane::job).any(|job| job.attempt == 1) {
            self.progress.marked_in_transaction();
        }
    }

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
        let offset = self.position.commit_point();
        let (is_marking, waits_for_lane) = self.count_marks();
        let activity = self.progress.take_activity(offset, self.outbox.totals().consumed);
        // Other lanes count only while the first unfinished message waits for one of them, or they
        // would hide a key that is stuck.
        let has_unfinished = self.position.offsets().is_some_and(OffsetTracker::has_unfinished);
        let is_working = is_marking
            || self.parked.take_progress(has_unfinished)
            || activity.has_marked_in_transaction
            || self.progress.is_in_long_call(now)
            || activity.has_moved_commit_point
            || waits_for_lane && self.policy.lanes() > 1 && activity.has_consumed;
        // A `tick` often marks a buffer, and only the commit point shows that success.
        if activity.has_moved_commit_point && self.policy.manual_marking {
            self.policy.note_success();
        }
        if self.follow_outages() {
            self.wake(now);
        }
        // Filling a buffer is progress, unless emptying it fails or leaves a message behind.
        let is_stuck =
            self.has_skipped_a_mark() || has_unfinished && self.progress.last_failure().is_some();
        let cannot_fetch = !self.position.is_reading() || fetch_problem.is_some();
        let has_work = self.queued() > 0 || self.has_jobs() || cannot_fetch || is_stuck;
        let is_on = |timer| self.timers.is_on(timer);
        let is_filtered = is_on(Timer::Filter) && !is_stuck && !self.is_backing_off();
        let is_paused = self.is_paused && !self.awaits_orders;
        let is_held = is_paused || is_on(Timer::Pause) || is_on(Timer::Batch) || is_filtered;
        let means_to_wait = self.phase != Phase::Active || is_held && !self.has_jobs();
        let is_well =
            is_working || activity.has_buffered && !is_stuck || !has_work || means_to_wait;
        // Work that cannot be committed would be repeated by the next owner, so it does not count.
        if is_well && self.commits.problem().is_none() {
            self.progress.advance(offset, self.is_backing_off(), now);
        }
        let duration = self.progress.stalled_for(now);
        if self.progress.take_report(self.outage().is_some(), stall_after, now) {
            let cause = self.stall_cause(fetch_problem);
            self.outbox.report(|partition| Event::Stalled { partition, offset, duration, cause });
        }
        duration
    }

    /// Counts what the running calls have marked since the last check. Returns whether the call
    /// with the first unfinished message has marked, and whether that message waits for a lane.
    fn count_marks(&mut self) -> (bool, bool) {
        let (mut is_marking, mut waits) = (false, self.lanes.free() == 0 && !self.is_backing_off());
        for lane in 0..self.lanes.len() {
            let job = self.lanes[lane].job().filter(|job| job.epoch == self.position.epoch());
            let Some(Work::Consume(runs)) = job.map(|job| &job.work) else { continue };
            let unfinished = self.position.unfinished(runs);
            let has_marked =
                self.count_handled(lane, count_messages(runs) - count_messages(&unfinished));
            if has_marked {
                self.policy.note_success();
            }
            if unfinished.first().map(Run::first_offset) == self.position.commit_point() {
                is_marking |= has_marked;
                waits = self.lanes[lane].waits_for_slot();
            }
        }
        (is_marking, waits)
    }

    /// What fails, if this partition has failed messages while the route withholds dead letters.
    fn outage(&self) -> Option<String> {
        let has_failed = !self.recovery.attempts().is_empty() || self.preparer.has_failures();
        (has_failed || self.is_parking_refused()).then(|| self.policy.outages.withheld()).flatten()
    }

    /// Several lanes mark out of order anyway. There, a skipped mark shows as a full window.
    fn has_skipped_a_mark(&self) -> bool {
        self.policy.lanes() == 1 && self.lanes.highest_mark() > self.position.commit_point()
    }

    fn is_backing_off(&self) -> bool {
        [Timer::Retry, Timer::Setup, Timer::Prepare].into_iter().any(|it| self.timers.is_on(it))
            || self.ready.next_wake().is_some()
    }

    pub fn stall_cause(&self, fetch_problem: Option<&str>) -> String {
        if self.awaits_orders {
            return "it may be paused, and the group's control topic cannot be read; bring that \
                    topic's broker back, or start the app with `control = \"off\"`"
                .into();
        }
        if let Some(problem) = self.commits.problem() {
            return format!("its commit keeps failing: {problem}");
        }
        if let Some((_, problem)) = self.store.problem() {
            return format!("parking keeps failing: {problem}");
        }
        if let Some(failing) = self.outage() {
            let (since, what) = match self.policy.parks() {
                true => ("many messages were parked", "parking waits"),
                false => ("the last dead letter", "dead letters wait"),
            };
            return format!(
                "nothing has succeeded since {since}, so this is taken for an outage, and further \
                 {what}; {failing}"
            );
        }
        if !self.parked.has_room() {
            return "the index of parked messages has filled its quarter of `max_buffered`; mend \
                    what they fail for, or raise that setting"
                .into();
        }
        let running = self.lanes.iter().filter_map(Lane::job).chain(self.preparer.job());
        let first_offset =
            |job: &&Job| job.work.messages().first().map_or(i64::MAX, Run::first_offset);
        // Calls that return and buffer are not the cause.
        let running = running.min_by_key(first_offset).filter(|_| !self.progress.was_buffering());
        // Another lane's failure is not why a first try at the commit point hangs.
        let holds_commit = |job: &Job| {
            job.attempt == 1 && Some(first_offset(&job)) <= self.position.commit_point()
        };
        let hangs = self.policy.lanes() > 1 && running.is_some_and(holds_commit);
        match (self.progress.last_failure().filter(|_| !hangs), running, fetch_problem) {
            (Some(failure), ..) => format!("{} keeps failing: {failure}", failure.hook),
            (_, Some(_), _) if self.policy.options.max_in_flight.is_some() => {
                "a call has not returned, or waits for its turn under `max_in_flight`".to_owned()
            }
            (_, Some(job), _) => format!("{} has not returned", job.work.hook()),
            _ if self.has_skipped_a_mark() => {
                "this message was handed out and never marked, though later ones were".to_owned()
            }
            _ if self.preparer.waits_for_window() && self.policy.manual_marking => {
                "the lanes hold this message unmarked, and have had all that their window allows; \
                 flush their buffers on `tick`"
                    .to_owned()
            }
            _ if self.store.has_work() => "the parked messages are being read or written".into(),
            _ if self.commits.needs_first() => "the broker has not taken the first commit".into(),
            (.., Some(problem)) => problem.to_owned(),
            _ => "the broker has not said which offset to read".to_owned(),
        }
    }

    /// Call it after [`check_progress`](Self::check_progress), with the same arguments.
    pub fn figures(
        &self,
        problem: Option<&str>,
        stall_after: Duration,
        now: Instant,
    ) -> PartitionStats {
        let waited = self.progress.stalled_for(now);
        PartitionStats {
            totals: self.outbox.totals(),
            offset: self.position.commit_point(),
            reach: self.position.offsets().map(OffsetTracker::fetched_end),
            busy_lanes: self.lanes.busy(),
            stall: (waited >= stall_after || self.outage().is_some())
                .then(|| (waited, self.stall_cause(problem))),
            parked: self.policy.parks().then(|| self.parked_stats(stall_after, now)),
        }
    }
}
