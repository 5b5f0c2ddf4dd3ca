//! Commits: one request in flight, and a failed one retried for as long as the partition is held.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::assignments::Assignments;
use super::context::{Action, Context, Notice};
use super::protocol::{AssignmentId, CommitFailure, CommitFailureKind, CommitResult, GroupRequest};
use crate::event::Event;
use crate::machine::{Answer, Commit, Partition};
use crate::sync::lock;
use crate::time::after;

/// About as long as TCP tries to deliver what was written to a socket that has been closed.
const LATEST_ARRIVAL: Duration = Duration::from_secs(120);

pub(super) struct Commits {
    /// When all partitions are committed next.
    next_interval: Instant,
    /// Partitions that should not wait for that.
    urgent: BTreeSet<AssignmentId>,
    /// Calls that wait in `commit()` for a partition's next request.
    waiters: HashMap<AssignmentId, Vec<Answer<()>>>,
    in_flight: BTreeMap<AssignmentId, (Commit, Vec<Answer<()>>)>,
    sent_at: Instant,
    retry_at: Instant,
    /// Those of a request with too much metadata. The answer does not say whose it was, so each goes
    /// alone until it is stored.
    oversized: BTreeSet<AssignmentId>,
    /// The one of those that was sent last, while the others wait for their turn.
    last_oversized: Option<AssignmentId>,
    /// Until when a request that was given up may still arrive. Kafka stores commits in the order of
    /// their arrival, so it would undo later ones, and all that helps is to keep committing.
    may_be_undone: BTreeMap<AssignmentId, Instant>,
}

impl Commits {
    pub fn new(cx: &Context) -> Self {
        Self {
            next_interval: after(cx.now, cx.settings.commit_interval),
            urgent: BTreeSet::new(),
            waiters: HashMap::new(),
            in_flight: BTreeMap::new(),
            sent_at: cx.now,
            retry_at: cx.now,
            oversized: BTreeSet::new(),
            last_oversized: None,
            may_be_undone: BTreeMap::new(),
        }
    }

    /// Commits this partition without waiting for the interval, and then answers `waiters`.
    pub fn hasten(&mut self, id: AssignmentId, waiters: Vec<Answer<()>>) {
        self.urgent.insert(id);
        if !waiters.is_empty() {
            self.waiters.entry(id).or_default().extend(waiters);
        }
    }

    /// The group has been heard from, so a refused commit need not wait for that any more.
    pub fn end_wait(&mut self, now: Instant) {
        self.retry_at = self.retry_at.min(now);
    }

    pub fn is_in_flight(&self, id: AssignmentId) -> bool {
        self.in_flight.contains_key(&id)
    }

    /// Whether a request that was given up may still undo its last commit.
    pub fn is_in_doubt(&self, id: AssignmentId) -> bool {
        self.may_be_undone.contains_key(&id)
    }

    /// The partition is lost or released, which fails the calls that wait for its commit.
    pub fn forget(&mut self, id: AssignmentId) {
        self.waiters.remove(&id);
        self.oversized.remove(&id);
        self.may_be_undone.remove(&id);
        self.in_flight.get_mut(&id).into_iter().for_each(|(_, waiters)| waiters.clear());
    }

    /// Has this partition's commit sent even if it has not changed, if a late one may undo it.
    pub fn repeat_if_in_doubt<P: Partition>(&self, id: AssignmentId, held: &Assignments<P>) {
        if let Some(assignment) = held.get(id).filter(|_| self.is_in_doubt(id)) {
            assignment.partition().update(|coordinator, _| coordinator.forget_stored());
        }
    }

    /// When the next request is to be sent. None is while one is in flight, whose result wakes the
    /// listener, or while there is nothing to commit and `is_idle` says that there will not be.
    pub fn next_deadline(&self, is_idle: bool) -> Option<Instant> {
        let due = match self.urgent.is_empty() {
            true if is_idle && self.may_be_undone.is_empty() => return None,
            true => self.next_interval.max(self.retry_at),
            false => self.retry_at,
        };
        self.in_flight.is_empty().then_some(due)
    }

    pub fn send_if_due<P: Partition>(&mut self, held: &Assignments<P>, cx: &mut Context) {
        if self.next_deadline(false).is_none_or(|due| cx.now < due) {
            return;
        }
        if cx.now >= self.next_interval {
            self.next_interval = after(cx.now, cx.settings.commit_interval);
            self.urgent.extend(held.ids());
            self.may_be_undone.keys().for_each(|&id| self.repeat_if_in_doubt(id, held));
            self.may_be_undone.retain(|_, until| cx.now < *until);
        }
        let mut commits = Vec::new();
        for id in self.take_urgent() {
            let waiters = self.waiters.remove(&id).unwrap_or_default();
            let Some(partition) = held.get(id).map(|it| it.partition()) else { continue };
            if partition.is_transactional() {
                partition.commit_in_transaction();
                continue;
            }
            match partition.inspect(|it| (it.uncommitted(), it.is_lost())) {
                (Some(commit), _) => {
                    commits.push((partition.id().clone(), commit.clone()));
                    self.in_flight.insert(id, (commit, waiters));
                }
                (None, false) => waiters.into_iter().for_each(|answer| answer(())),
                (None, true) => drop(waiters),
            }
        }
        if !commits.is_empty() {
            self.sent_at = cx.now;
            cx.act(Action::Group(GroupRequest::Commit(commits)));
        }
    }

    /// Takes the partitions of the next request: each oversized one in turn, then all others.
    fn take_urgent(&mut self) -> BTreeSet<AssignmentId> {
        let is_next =
            |id: &&AssignmentId| Some(**id) > self.last_oversized && self.urgent.contains(id);
        self.last_oversized = self.oversized.iter().find(is_next).copied();
        let goes = |id: &AssignmentId| match self.last_oversized {
            Some(oversized) => *id == oversized,
            None => !self.oversized.contains(id),
        };
        self.urgent.extract_if(.., goes).collect()
    }

    /// Gives the partitions whose commit was refused because the group no longer has this member.
    pub fn ended<P: Partition>(
        &mut self,
        result: CommitResult,
        held: &Assignments<P>,
        cx: &mut Context,
    ) -> Vec<AssignmentId> {
        let mut failures = HashMap::<_, _>::from_iter(result.failures);
        let (was_alone, mut disowned) = (self.in_flight.len() == 1, Vec::new());
        for (id, (commit, waiters)) in std::mem::take(&mut self.in_flight) {
            let Some(partition) = held.get(id).map(|it| it.partition()) else { continue };
            if result.may_arrive_late {
                self.may_be_undone.insert(id, after(cx.now, LATEST_ARRIVAL));
            }
            if let Some(failure) = failures.remove(partition.id()) {
                disowned.extend((failure.kind == CommitFailureKind::UnknownMember).then_some(id));
                self.waiters.entry(id).or_default().extend(waiters);
                self.failed(id, partition, &commit, failure, was_alone, cx);
                continue;
            }
            self.oversized.remove(&id);
            lock(&cx.settings.recreated).committed(partition.id(), self.sent_at);
            cx.report(Event::Committed {
                partition: partition.id().clone(),
                offset: commit.offset,
            });
            partition.update(|coordinator, now| coordinator.commit_ended(Ok(commit), now));
            waiters.into_iter().for_each(|answer| answer(()));
        }
        self.retry_at = after(cx.now, result.retry_after);
        disowned
    }

    fn failed(
        &mut self,
        id: AssignmentId,
        partition: &impl Partition,
        commit: &Commit,
        CommitFailure { kind, cause }: CommitFailure,
        was_alone: bool,
        cx: &mut Context,
    ) {
        let is_too_large = kind == CommitFailureKind::MetadataTooLarge;
        let shrinks = partition.update(|coordinator, now| {
            let shrinks = is_too_large && was_alone && coordinator.shrink_metadata(commit);
            coordinator.commit_ended(Err(cause.clone()), now);
            shrinks
        });
        if shrinks && cx.is_news("ranges") {
            cx.tell(Notice::Warning(
                "the broker takes too little metadata for all finished ranges, so finished \
                 messages may be delivered again; set its `offset.metadata.max.bytes` to 4096"
                    .into(),
            ));
        }
        let routine =
            shrinks || is_too_large && !was_alone || kind == CommitFailureKind::Rebalancing;
        if is_too_large {
            self.oversized.insert(id);
        }
        // A value that cannot fit waits for the next interval, so that it slows no other commit.
        if routine || !is_too_large {
            self.urgent.insert(id);
        }
        let (partition, offset) = (partition.id().clone(), commit.offset);
        if routine || cx.is_news(format!("{partition}: {cause}")) {
            cx.report(Event::CommitFailed { partition, offset, cause, routine });
        }
    }
}
