//! The events that the runtime reports, and their logging.

mod failure;
mod log;
mod log_queue;
mod reporter;
mod subject;

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

pub(crate) use failure::Cause;
pub use failure::Failure;
#[cfg(any(feature = "cli", feature = "fault-injection"))]
pub use log_queue::log_inline;
#[cfg(feature = "cli")]
pub(crate) use log_queue::{Origin, STDERR};
pub(crate) use log_queue::{defer, dropped_lines, flush_log, log_line};
pub(crate) use reporter::{EventHandler, Reporter};
pub use subject::{
    Closed, Hook, ListenerId, ListenerState, PartitionId, ScaleReason, SchedulerProblemKind,
    SchedulerState,
};

/// Something that happened in the runtime. Each event is also a `tracing` log line.
///
/// Events and their fields may be added, so patterns need `..` and a `_` arm.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A listener entered a state.
    #[non_exhaustive]
    ListenerChanged {
        /// The listener.
        listener: ListenerId,
        /// Its new state.
        state: ListenerState,
    },
    /// A listener is about to poll a new client.
    #[non_exhaustive]
    FetchLoopStarted {
        /// The listener.
        listener: ListenerId,
    },
    /// A listener is done with a client, after a stop, a fatal error or a panic.
    #[non_exhaustive]
    FetchLoopEnded {
        /// The listener.
        listener: ListenerId,
    },
    /// Multiplexing is starting or stopping a listener.
    #[non_exhaustive]
    Scaled {
        /// The listener.
        listener: ListenerId,
        /// Which of the two, and why.
        reason: ScaleReason,
    },
    /// A topic was deleted and created again. It is read from its start, with a new client.
    #[non_exhaustive]
    TopicRecreated {
        /// The listener.
        listener: ListenerId,
        /// The topic's name.
        topic: String,
    },
    /// A listener's client has a problem, such as a broker that it cannot reach. It keeps trying.
    /// One problem is reported at most twice a minute.
    #[non_exhaustive]
    ClientError {
        /// The listener.
        listener: ListenerId,
        /// The cause, and what may fix it.
        cause: String,
    },
    /// A route's topic does not exist. The route starts when it does.
    #[non_exhaustive]
    TopicMissing {
        /// The listener.
        listener: ListenerId,
        /// The topic's name.
        topic: String,
    },
    /// The group gave this process a partition.
    #[non_exhaustive]
    Assigned {
        /// The partition.
        partition: PartitionId,
    },
    /// This process has let go of a partition.
    #[non_exhaustive]
    Revoked {
        /// The partition.
        partition: PartitionId,
        /// Why.
        reason: Closed,
    },
    /// A fetched batch, or what is left of it after a failure, waits for its turn.
    #[non_exhaustive]
    BatchEnqueued {
        /// The partition.
        partition: PartitionId,
        /// The fetched batch's first and last offset.
        offsets: RangeInclusive<i64>,
        /// Which try this is, from 1.
        attempt: u32,
    },
    /// The first call with messages of a fetched batch began.
    #[non_exhaustive]
    BatchStarted {
        /// The partition.
        partition: PartitionId,
        /// The fetched batch's first and last offset.
        offsets: RangeInclusive<i64>,
        /// Which try this is, from 1.
        attempt: u32,
    },
    /// The last call of this try at a fetched batch ended.
    #[non_exhaustive]
    BatchFinished {
        /// The partition.
        partition: PartitionId,
        /// The fetched batch's first and last offset.
        offsets: RangeInclusive<i64>,
        /// Which try this was, from 1.
        attempt: u32,
        /// Whether all of its messages were handled, without a failure.
        succeeded: bool,
    },
    /// A call returned an error, panicked or timed out.
    #[non_exhaustive]
    Failed {
        /// The partition.
        partition: PartitionId,
        /// What went wrong.
        failure: Failure,
        /// The wait before the next try, if there will be one.
        retry_in: Option<Duration>,
    },
    /// The dead-letter topic has acknowledged a message, which is now finished.
    #[non_exhaustive]
    DeadLettered {
        /// The message's partition.
        partition: PartitionId,
        /// Its offset there.
        offset: i64,
        /// The failure that showed it to be at fault.
        failure: Failure,
    },
    /// Filters dropped messages, which are now finished.
    #[non_exhaustive]
    Filtered {
        /// The partition.
        partition: PartitionId,
        /// How many.
        count: usize,
    },
    /// A failure has narrowed a partition to one lane.
    #[non_exhaustive]
    Collapsed {
        /// The partition.
        partition: PartitionId,
    },
    /// A collapsed partition uses all its lanes again.
    #[non_exhaustive]
    FannedOut {
        /// The partition.
        partition: PartitionId,
    },
    /// A call outlasted the deadline of a revocation, a quiet or a stop, and was cancelled.
    #[non_exhaustive]
    Cancelled {
        /// The partition.
        partition: PartitionId,
        /// The call's hook.
        hook: Hook,
    },
    /// The broker acknowledged a commit.
    #[non_exhaustive]
    Committed {
        /// The partition.
        partition: PartitionId,
        /// The next offset that the group will read.
        offset: i64,
    },
    /// A commit failed. It is retried while the partition is owned.
    #[non_exhaustive]
    CommitFailed {
        /// The partition.
        partition: PartitionId,
        /// The offset that was not committed.
        offset: i64,
        /// The cause.
        cause: String,
        /// Whether the cause needs no attention, as a rebalance does not.
        routine: bool,
    },
    /// The broker removed messages before they were read. Reading goes on after them.
    #[non_exhaustive]
    RetentionGap {
        /// The partition.
        partition: PartitionId,
        /// The offsets that are gone.
        offsets: RangeInclusive<i64>,
    },
    /// The log has lost offsets that were read from it, so reading starts again lower down.
    #[non_exhaustive]
    OffsetReset {
        /// The partition.
        partition: PartitionId,
        /// The offset that was to be read.
        from: i64,
        /// Where reading continues.
        to: i64,
    },
    /// A partition has had work and made no progress for `stall_after`. Repeats at that interval.
    #[non_exhaustive]
    Stalled {
        /// The partition.
        partition: PartitionId,
        /// The first unfinished offset, once it is known.
        offset: Option<i64>,
        /// The time since the last progress.
        duration: Duration,
        /// What it is waiting for.
        cause: String,
    },
    /// A partition's scheduler entered a state.
    #[non_exhaustive]
    SchedulerChanged {
        /// The partition of the schedules topic.
        partition: PartitionId,
        /// Its new state.
        state: SchedulerState,
    },
    /// A scheduler has committed the dispatch of schedules.
    #[non_exhaustive]
    Dispatched {
        /// The partition of the schedules topic.
        partition: PartitionId,
        /// How many.
        count: usize,
        /// The time from the earliest one's due time until now.
        lateness: Duration,
    },
    /// A scheduler cannot dispatch some schedules, or none for now.
    #[non_exhaustive]
    SchedulerProblem {
        /// The partition of the schedules topic.
        partition: PartitionId,
        /// The kind of problem.
        kind: SchedulerProblemKind,
        /// The cause, and what may fix it.
        cause: String,
    },
    /// A lookup table holds its whole topic, and follows it from now on.
    #[non_exhaustive]
    TableLoaded {
        /// The topic's name.
        topic: String,
        /// How many rows it has.
        rows: usize,
        /// How long the load took.
        duration: Duration,
    },
    /// A lookup table cannot be read, lacks a row that does not decode, has outgrown its
    /// `max_size`, or has a topic that is not compacted.
    #[non_exhaustive]
    TableProblem {
        /// The topic's name.
        topic: String,
        /// The cause, and what may fix it.
        cause: String,
    },
    /// A recurring task has run, and the broker has the record of that.
    #[non_exhaustive]
    TaskRan {
        /// The partition of the task's topic.
        partition: PartitionId,
        /// The task's name.
        task: String,
        /// The time that it ran for.
        due: SystemTime,
    },
    /// The event handlers fell too far behind, and missed events. The log has them all.
    #[non_exhaustive]
    EventsDropped {
        /// How many were missed.
        count: u64,
    },
}
