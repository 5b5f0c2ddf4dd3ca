//! One partition, for as long as a listener holds it.

use std::time::{Duration, Instant};

use super::context::{Context, Notice};
use super::fetch::Fetch;
use super::protocol::{AssignmentId, CommittedFor, Credit, Fetched, Query, QueryId};
use super::queries::{Queries, Waiter};
use crate::event::Closed;
use crate::machine::{Answer, Commit, Move, Partition, PartitionStats, Target};

/// After this long without progress, a partition gives back the memory that it borrowed.
const STUCK_AFTER: Duration = Duration::from_secs(2);

/// Dropping it cancels what still runs, also when the listener panics.
pub(crate) struct Assignment<P: Partition> {
    id: AssignmentId,
    partition: P,
    fetch: Fetch,
    queries: Queries,
    /// It has been told to go quiet or to close, and so fetches no more.
    is_ending: bool,
}

/// The partitions' requests to their listener, batched so that one Kafka request serves them all.
#[derive(Default)]
pub(super) struct Gathered {
    pub committed: Vec<Query<CommittedFor>>,
    pub offsets: Vec<Query<Target>>,
    /// The partitions to commit without waiting for the interval, each with its waiting calls.
    pub commits: Vec<(AssignmentId, Vec<Answer<()>>)>,
}

impl<P: Partition> Assignment<P> {
    pub(super) fn new(id: AssignmentId, partition: P) -> Self {
        let (fetch, queries, is_ending) = Default::default();
        Self { id, partition, fetch, queries, is_ending }
    }

    pub fn id(&self) -> AssignmentId {
        self.id
    }

    pub fn partition(&self) -> &P {
        &self.partition
    }

    pub fn is_denied(&self) -> bool {
        self.fetch.is_denied()
    }

    pub fn figures(&self, stall_after: Duration, now: Instant) -> PartitionStats {
        let problem = self.fetch.problem(self.partition.reservation());
        self.partition.inspect(|coordinator| coordinator.figures(problem, stall_after, now))
    }

    /// Lets its first job begin, and returns the query for its committed offset.
    pub(super) fn start(&mut self) -> Query<CommittedFor> {
        self.partition.wake();
        self.ask_for_commit(Vec::new())
    }

    fn ask_for_commit(&mut self, waiters: Vec<Answer<Option<Commit>>>) -> Query<CommittedFor> {
        let is_transactional = self.partition.is_transactional();
        let detail = CommittedFor { is_new: waiters.is_empty(), is_transactional };
        self.queries.ask(self.id, self.partition.id(), detail, Waiter::Commit(waiters))
    }

    pub(super) fn quiet(&mut self) {
        self.is_ending = true;
        self.partition.quiet();
    }

    pub(super) fn close(&mut self, reason: Closed) {
        self.is_ending = true;
        self.partition.close(reason);
    }

    /// Closes a partition that may have a new owner already.
    pub(super) fn lose(&mut self, cx: &mut Context) {
        let had_more = self.partition.inspect(|it| it.uncommitted().is_some() || !it.is_drained());
        self.close(Closed::Lost);
        if had_more {
            let id = self.partition.id();
            cx.tell(Notice::Unclean(format!("{id} was lost before its last commit")));
        }
    }

    /// Moves the partition's requests into `gathered`. Returns its next wake-up time, if that has
    /// changed.
    pub(super) fn take_requests(&mut self, gathered: &mut Gathered) -> Option<Instant> {
        let requests = self.partition.take_requests();
        // A new position is worth storing at once.
        if !requests.commits.is_empty() || matches!(requests.movement, Some(Move::Fetch(_))) {
            gathered.commits.push((self.id, requests.commits));
        }
        if !requests.stored_commits.is_empty() {
            gathered.committed.push(self.ask_for_commit(requests.stored_commits));
        }
        let mut list_offset = |target, waiter| {
            gathered.offsets.push(self.queries.ask(self.id, self.partition.id(), target, waiter));
        };
        requests.seeks.into_iter().for_each(|(target, to)| list_offset(target, Waiter::Seek(to)));
        match requests.movement {
            Some(Move::Fetch(fetch)) => self.fetch.begin(fetch),
            Some(Move::Locate(fetch_id, target)) => {
                list_offset(target, Waiter::Position(fetch_id));
                self.fetch.end();
            }
            None => {}
        }
        requests.alarm
    }

    /// Handles an OffsetFetch result.
    pub(super) fn take_commit(&mut self, query: QueryId, commit: Option<Commit>) {
        let Some(Waiter::Commit(waiters)) = self.queries.answered(query) else { return };
        self.partition.load(commit.clone());
        waiters.into_iter().for_each(|answer| answer(commit.clone()));
    }

    /// Starts from offset 0 instead, and has that committed.
    pub(super) fn take_stale_commit(&mut self, query: QueryId, cx: &mut Context) {
        cx.tell(Notice::Warning(format!(
            "the commit of {} was meant for an earlier topic of that name; it is read from its start",
            self.partition.id()
        )));
        self.take_commit(query, Some(Commit::default()));
        self.partition.update(|coordinator, _| coordinator.forget_stored());
    }

    pub(super) fn take_offset(&mut self, query: QueryId, offset: i64) {
        match self.queries.answered(query) {
            Some(Waiter::Position(fetch_id)) => {
                self.partition
                    .update(|coordinator, now| coordinator.located(fetch_id, offset, now));
            }
            Some(Waiter::Seek(answer)) => answer(offset),
            Some(Waiter::Commit(_)) | None => {}
        }
    }

    pub(super) fn credit(&self) -> Option<Credit> {
        self.fetch.credit(self.partition.reservation()).filter(|_| !self.is_ending)
    }

    pub(super) fn take_read(&mut self, items: Vec<Fetched>, cx: &mut Context) {
        self.fetch.take(items, &self.partition, cx);
    }

    /// As [`Fetch::advance`].
    pub(super) fn advance_fetch(&mut self, cx: &mut Context) -> bool {
        if self.is_ending {
            self.fetch.end();
        }
        self.fetch.advance(self.id, &self.partition, cx)
    }

    pub(super) fn is_starved(&self) -> bool {
        self.fetch.is_starved(self.partition.reservation())
    }

    pub(super) fn waits_for_memory(&self) -> bool {
        self.fetch.is_full()
    }

    /// Reports a stall, and frees a stuck partition's buffered messages if others need the memory.
    pub(super) fn check_progress(&mut self, stall_after: Duration) {
        let reservation = self.partition.reservation();
        let problem = self.fetch.problem(reservation);
        let is_stuck = self.partition.update(|coordinator, now| {
            let is_stuck = coordinator.check_progress(problem, stall_after, now) >= STUCK_AFTER;
            if is_stuck && reservation.holds_what_others_need() {
                coordinator.shed();
            }
            is_stuck
        });
        // A partition that holds nothing is only waiting for its fetch, so it may still borrow.
        self.fetch.set_stuck(is_stuck && reservation.held() > 0);
    }

    /// Whether only a message, a response or its own timer can change its state.
    pub(super) fn is_dormant(&self, now: Instant) -> bool {
        self.fetch.problem(self.partition.reservation()).is_none()
            && self.partition.inspect(|coordinator| coordinator.is_dormant(now))
    }
}

impl<P: Partition> Drop for Assignment<P> {
    fn drop(&mut self) {
        self.partition.release();
    }
}
