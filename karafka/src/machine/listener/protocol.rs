//! The requests and responses between a listener and a Kafka cluster, independent of any client
//! library.

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::chunk::{Run, Source};
use crate::event::PartitionId;
use crate::machine::{Commit, Target};

/// How late a request can still reach the broker: about as long as TCP tries to deliver what was
/// written to a socket that has been closed.
pub(crate) const LATEST_ARRIVAL: Duration = Duration::from_secs(120);

/// Names one assignment of a partition to a listener. A partition that comes back gets a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AssignmentId(pub u64);

/// What a listener asks of its consumer group. No request waits for a broker.
#[derive(Debug)]
pub(crate) enum GroupRequest {
    /// Answers [`GroupResponse::Assigned`].
    Assign(Vec<PartitionId>),
    /// Answers [`GroupResponse::Revoked`], after which the partitions can go to another member.
    Unassign(Vec<PartitionId>),
    /// Answered by [`GroupResponse::CommitEnded`]. Only one is in flight, as two could overtake
    /// each other.
    Commit(Vec<(PartitionId, Commit)>),
    /// Each is answered by [`GroupResponse::Committed`].
    FetchCommitted(Vec<Query<CommittedFor>>),
    /// Each is answered by [`GroupResponse::Offset`].
    ListOffsets(Vec<Query<Target>>),
    /// Answered by [`GroupResponse::TopicsChecked`], which also comes periodically.
    CheckTopics,
    /// Answered by [`GroupResponse::Left`], and by nothing else from then on.
    Leave,
}

/// An OffsetFetch or ListOffsets for one partition, retried until it succeeds or is withdrawn.
#[derive(Debug)]
pub(crate) struct Query<T> {
    pub id: QueryId,
    pub partition: PartitionId,
    pub detail: T,
    pub(super) wanted: Weak<()>,
}

impl<T> Query<T> {
    pub fn is_wanted(&self) -> bool {
        self.wanted.strong_count() > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueryId {
    pub assignment: AssignmentId,
    pub(super) number: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CommittedFor {
    /// The assignment is new, so topic ids are checked first: a recreation usually causes one.
    pub is_new: bool,
    /// A former owner may have left a transaction with offsets open.
    pub is_transactional: bool,
}

/// What the consumer group tells a listener.
#[derive(Debug)]
pub(crate) enum GroupResponse {
    /// The group waits for [`GroupRequest::Assign`].
    Assigned(Vec<PartitionId>),
    /// The group waits for [`GroupRequest::Unassign`]. Lost partitions may already be reassigned.
    Revoked {
        partitions: Vec<PartitionId>,
        are_lost: bool,
    },
    CommitEnded(CommitResult),
    Committed(QueryId, Option<Commit>),
    /// Answers a query whose commit was meant for an earlier topic of that name.
    CommitIsStale(QueryId),
    /// An open transaction keeps the commit from being read. The query stays open.
    CommitIsPending(QueryId),
    Offset(QueryId, i64),
    /// `recreated` has the topics whose ids have changed since the last check.
    TopicsChecked {
        began_at: Instant,
        recreated: Vec<Arc<str>>,
    },
    /// The brokers refuse settings that have never worked.
    Rejected(String),
    /// The connection is of no more use, and its partitions are lost.
    Broken(ConnectionError),
    Left(Result<(), ConnectionError>),
}

#[derive(Debug, Default)]
pub(crate) struct CommitResult {
    /// Partitions not listed here are committed. A listed one may be too, as after a timeout.
    pub failures: Vec<(PartitionId, CommitFailure)>,
    /// How long the next commit must wait.
    pub retry_after: Duration,
    /// A copy of the request may still be on its way to the broker.
    pub may_arrive_late: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct CommitFailure {
    pub kind: CommitFailureKind,
    /// For the user, with the fix.
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommitFailureKind {
    /// This and the next two may be about another partition of the same request.
    MetadataTooLarge,
    TopicMissing,
    TopicDenied,
    /// The group has removed this member.
    UnknownMember,
    /// The usual refusal while the group rebalances, which loses nothing.
    Rebalancing,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct ConnectionError {
    pub kind: ConnectionErrorKind,
    pub cause: String,
    /// The same, with the fix.
    pub advice: String,
}

impl ConnectionError {
    pub fn other(cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self { kind: ConnectionErrorKind::Other, advice: cause.clone(), cause }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ConnectionErrorKind {
    /// A newer member has taken this static id.
    StaticIdFenced(String),
    /// An older member has this static id. It may have crashed.
    StaticIdInUse(String),
    Other,
}

/// What a listener asks of its fetcher.
#[derive(Debug)]
pub(crate) enum FetchRequest {
    /// The partition begins stopped. Its messages' memory is counted against the source.
    Add {
        id: AssignmentId,
        source: Arc<Source>,
        /// Its route writes in transactions, so a repeat would be a second output.
        is_transactional: bool,
    },
    /// Fetches from this offset on, and forgets what was fetched and not read.
    Start(AssignmentId, i64),
    /// Forgets what was fetched and not read. A partition that is only full needs no stop, since a
    /// fetcher keeps within its own part of the budget.
    Stop(AssignmentId),
    Remove(Vec<AssignmentId>),
}

/// How much one read may bring.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Credit {
    /// By [`Source::footprint`].
    pub bytes: usize,
    /// The first message may have any size, or a large one would never fit.
    pub admits_any_first: bool,
}

impl Credit {
    /// Takes a message's size off, if it fits.
    #[inline]
    pub fn spend(&mut self, size: usize) -> bool {
        let fits = size <= self.bytes || self.admits_any_first && self.bytes > 0;
        if fits {
            *self = Self { bytes: self.bytes.saturating_sub(size), admits_any_first: false };
        }
        fits
    }
}

/// What one read brought, in order.
#[derive(Default)]
pub(crate) struct Read {
    pub items: Vec<Fetched>,
    /// If so, the listener reads again when it has room, and is not told that it can.
    pub may_have_more: bool,
}

pub(crate) enum Fetched {
    Messages(Run),
    /// Every message below this offset has been delivered; the gap is markers or aborted records.
    Passed(i64),
    /// As `Passed`, and this offset is the partition's EOF.
    End(i64),
    /// Retention removed these offsets before they were read.
    Removed(RangeInclusive<i64>),
    /// The next message has this size, and does not fit in the credit.
    TooLarge(usize),
    /// These offsets are no longer in the log as they were read. Nothing more comes until a start.
    Truncated(Range<i64>),
    /// The fetcher keeps trying. Any other item shows that it has got over it.
    Failed(FetchFailure),
}

#[derive(Clone, Debug)]
pub(crate) struct FetchFailure {
    pub cause: String,
    /// Whether it is an authorization failure.
    pub is_denied: bool,
}
