//! Commits: one request in flight, and a failed one retried for as long as the partition is held.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::assignments::Assignments;
use super::context::{Action, Context, Notice};
use super::protocol::{
    AssignmentId, CommitFailure, CommitFailureKind, CommitResult, GroupRequest, LATEST_ARRIVAL,
};
use crate::event::Event;
use crate::machine::{Answer, Commit, Partition};
use crate::time::after;

pub(super) struct Commits {
    /// When all partitions are committed next.
    next_interval: Instant,
    /// Partitions that should not wait for that.
    urgent: BTreeSet<AssignmentId>,
    /// Calls that wait in `commit()` for a partition's next request.
    waiters: HashMap<AssignmentId, Vec<Answer<()>>>,
    in_flight: BTreeMap<AssignmentId, (Commit, Vec<Answer<()>>)>,
    retry_at: Instant,
    /// The partitions of a request that failed because of one partition or topic. The response does
    /// not say which, so they are committed in separate requests until they succeed.
    apart: HashMap<AssignmentId, CommitBatching>,
    /// The `CommitBatching` of the last request, so that they are served round-robin.
    last_company: CommitBatching,
    /// Until when a request that timed out may still reach the broker. Kafka stores commits in
    /// order of arrival, so it would undo later ones, and the only remedy is to keep committing.
    may_be_undone: BTreeMap<AssignmentId, Instant>,
}

/// Which partitions a partition shares its commit requests with.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum CommitBatching {
    #[default]
    All,
    Topic(Arc<str>),
    Nobody(AssignmentId),
}

impl Commits {
    pub fn new(cx: &Context) -> Self {
        Self {
            next_interval: after(cx.now, cx.settings.commit_interval),
            urgent: BTreeSet::new(),
            waiters: HashMap::new(),
            in_flight: BTreeMap::new(),
            retry_at: cx.now,
            apart: HashMap::new(),
            last_company: CommitBatching::All,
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

    /// Ends the retry backoff, since a rebalance has probably removed the cause of the failure.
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
        self.apart.remove(&id);
        self.may_be_undone.remove(&id);
        self.in_flight.get_mut(&id).into_iter().for_each(|(_, waiters)| waiters.clear());
    }

    /// Has this partition's commit sent even if it has not changed, if a late one may undo it.
    pub fn repeat_if_in_doubt<P: Partition>(&self, id: AssignmentId, held: &Assignments<P>) {
        if let Some(assignment) = held.get(id).filter(|_| self.is_in_doubt(id)) {
            assignment.partition().update(|coordinator, _| coordinator.forget_stored());
        }
    }

    /// When to send the next request. `None` while one is in flight, since its result wakes the
    /// listener, or while there is nothing to commit and the listener `is_idle`.
    pub fn next_deadline(&self, is_idle: bool) -> Option<Instant> {
        let due = match self.urgent.is_empty() {
            true if is_idle && self.may_be_undone.is_empty() => return None,
            true => self.next_interval.max(self.retry_at),
            false => self.retry_at,
        };
        self.in_flight.is_empty().then_some(due)
    }

    /// While the listener `is_idle`, no partition has anything new to commit.
    pub fn send_if_due<P: Partition>(
        &mut self,
        held: &Assignments<P>,
        is_idle: bool,
        cx: &mut Context,
    ) {
        if self.next_deadline(false).is_none_or(|due| cx.now < due) {
            return;
        }
        if cx.now >= self.next_interval {
            self.next_interval = after(cx.now, cx.settings.commit_interval);
            match is_idle {
                true => self.urgent.extend(self.may_be_undone.keys()),
                false => self.urgent.extend(held.ids()),
            }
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
            cx.act(Action::Group(GroupRequest::Commit(commits)));
        }
    }

    /// Takes the partitions of the next request.
    fn take_urgent(&mut self) -> BTreeSet<AssignmentId> {
        let company = |id: &AssignmentId| self.apart.get(id).unwrap_or(&CommitBatching::All);
        let next =
            self.urgent.iter().map(company).min_by_key(|it| (**it <= self.last_company, *it));
        self.last_company = next.cloned().unwrap_or_default();
        self.urgent.extract_if(.., |id| *company(id) == self.last_company).collect()
    }

    /// Handles a commit's result. Returns the partitions for which a retry is unlikely to help.
    pub fn ended<P: Partition>(
        &mut self,
        result: CommitResult,
        held: &Assignments<P>,
        cx: &mut Context,
    ) -> Vec<(AssignmentId, CommitFailureKind)> {
        let mut failures = HashMap::<_, _>::from_iter(result.failures);
        let topics = BTreeSet::from_iter(failures.keys().map(|partition| partition.topic()));
        let (was_one_topic, was_one_partition) = (topics.len() == 1, self.in_flight.len() == 1);
        let mut hopeless = Vec::new();
        for (id, (commit, waiters)) in std::mem::take(&mut self.in_flight) {
            let Some(partition) = held.get(id).map(|it| it.partition()) else { continue };
            if result.may_arrive_late {
                self.may_be_undone.insert(id, after(cx.now, LATEST_ARRIVAL));
            }
            let Some(failure) = failures.remove(partition.id()) else {
                self.apart.remove(&id);
                cx.report(Event::Committed {
                    partition: partition.id().clone(),
                    offset: commit.offset,
                });
                partition.update(|coordinator, now| coordinator.commit_ended(Ok(commit), now));
                waiters.into_iter().for_each(|answer| answer(()));
                continue;
            };
            use CommitFailureKind::*;
            let (company, is_own) = match failure.kind {
                MetadataTooLarge => (Some(CommitBatching::Nobody(id)), was_one_partition),
                TopicMissing | TopicDenied => {
                    (Some(CommitBatching::Topic(partition.id().topic.clone())), was_one_topic)
                }
                UnknownMember | Rebalancing | Other => (None, true),
            };
            if is_own && matches!(failure.kind, UnknownMember | TopicMissing | TopicDenied) {
                hopeless.push((id, failure.kind));
            }
            // A partition at fault waits for the next interval, so that it delays no other commit.
            if report_failure(partition, &commit, failure, is_own, cx) || company.is_none() {
                self.urgent.insert(id);
            }
            self.apart.extend(company.map(|company| (id, company)));
            self.waiters.entry(id).or_default().extend(waiters);
        }
        self.retry_at = after(cx.now, result.retry_after);
        hopeless
    }
}

/// Returns whether the failure is a routine one, which the next try is likely to get over.
fn report_failure(
    partition: &impl Partition,
    commit: &Commit,
    CommitFailure { kind, cause }: CommitFailure,
    is_own: bool,
    cx: &mut Context,
) -> bool {
    let shrinks = partition.update(|coordinator, now| {
        let is_too_large = is_own && kind == CommitFailureKind::MetadataTooLarge;
        let shrinks = is_too_large && coordinator.shrink_metadata(commit);
        coordinator.commit_ended(Err(cause.clone()), now);
        shrinks
    });
    if shrinks && cx.is_report_due("ranges") {
        cx.tell(Notice::Warning(
            "the broker takes too little metadata for all finished ranges, so finished messages \
             may be delivered again; set its `offset.metadata.max.bytes` to 4096"
                .into(),
        ));
    }
    let routine = shrinks || !is_own || kind == CommitFailureKind::Rebalancing;
    let (partition, offset) = (partition.id().clone(), commit.offset);
    if routine || cx.is_report_due(format!("{partition}: {cause}")) {
        cx.report(Event::CommitFailed { partition, offset, cause, routine });
    }
    routine
}
