//! What events are about: partitions, listeners and hooks.

use std::fmt;
use std::sync::Arc;

/// A partition as one consumer group reads it. Displays as `orders[3]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    group: Arc<str>,
    pub(crate) topic: Arc<str>,
    partition: i32,
}

impl PartitionId {
    pub(crate) fn new(group: Arc<str>, topic: Arc<str>, partition: i32) -> Self {
        Self { group, topic, partition }
    }

    /// The consumer group's id on the broker.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The topic's name on the broker.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.topic, self.partition)
    }
}

/// Names a listener: one connection of a subscription group, and the thread that serves it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListenerId {
    pub(crate) group: Arc<str>,
    pub(crate) subscription_group: Option<Arc<str>>,
    pub(crate) connection: usize,
}

impl ListenerId {
    /// The consumer group's id on the broker.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The subscription group's name; `None` for the topics directly in the consumer group.
    pub fn subscription_group(&self) -> Option<&str> {
        self.subscription_group.as_deref()
    }

    /// Which of the subscription group's connections it is, from 0.
    pub fn connection(&self) -> usize {
        self.connection
    }
}

impl fmt::Display for ListenerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.group)?;
        self.subscription_group.iter().try_for_each(|name| write!(f, "/{name}"))?;
        write!(f, "#{}", self.connection)
    }
}

/// Where a listener is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ListenerState {
    /// It has not been started.
    Pending,
    /// It is building its client, or waiting to build another after a failure.
    Starting,
    /// It takes part in the group and hands out messages.
    Running,
    /// It hands out nothing new, and waits for running calls and their commit.
    Quieting,
    /// It keeps its partitions and takes no work.
    Quiet,
    /// It is leaving the group.
    Stopping,
    /// Its client is closed. Multiplexing may start it again.
    Stopped,
}

/// Why a consumer instance is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Closed {
    /// The group is moving the partition. Marks are still committed.
    Revoked,
    /// The partition may have a new owner already. Nothing more is committed.
    Lost,
    /// The app is stopping. Marks are still committed.
    Shutdown,
}

/// Why a subscription group's number of connections changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleReason {
    /// One is added, since a connection holds several partitions of a topic.
    Sharing,
    /// One is removed, since it has held nothing for `scale_delay`.
    Idle,
    /// One is removed, since another process holds nothing.
    Yielding,
}

/// Where a partition's scheduler is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SchedulerState {
    /// It is reading its store, and dispatches nothing.
    Loading,
    /// It dispatches schedules as they come due.
    Loaded,
    /// It has given the partition up.
    Stopped,
}

/// What keeps schedules from being dispatched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SchedulerProblemKind {
    /// A record is no envelope, and was set aside.
    Invalid,
    /// An envelope is of a newer version. Its id is held back.
    UnknownVersion,
    /// A target topic is missing, or refused a record. The schedule is tried again.
    Refused,
    /// Dispatching waits for an open transaction on the schedules topic, or for its backlog.
    Waiting,
    /// The schedules topic has another number of partitions than its store. Dispatching waits.
    PartitionsChanged,
    /// The store was deleted, or belongs to another copy of the schedules topic. It was filled
    /// again, and the schedules that may have been sent were set aside.
    StoreLost,
}

/// A step in handling a partition that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Hook {
    /// The constructor and [`Consumer::initialized`](crate::Consumer::initialized).
    Initialized,
    /// [`Consumer::start_offset`](crate::Consumer::start_offset).
    StartOffset,
    /// [`Deserializer::prepare`](crate::Deserializer::prepare).
    Prepare,
    /// [`Filter::decide`](crate::Filter::decide).
    Filter,
    /// The `by` of `#[virtual_partitions]`.
    By,
    /// [`Consumer::consume`](crate::Consumer::consume).
    Consume,
    /// Writing to the dead-letter topic.
    DeadLetter,
    /// [`Consumer::tick`](crate::Consumer::tick).
    Tick,
    /// [`Consumer::eofed`](crate::Consumer::eofed).
    Eofed,
    /// [`Consumer::closed`](crate::Consumer::closed).
    Closed,
    /// The work of a `#[scheduled_messages]` route.
    Scheduler,
    /// Reading or writing the topic in which `#[retry_later]` parks messages.
    Parking,
    /// A recurring task's `run`, or the runtime's work for it.
    Task,
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Initialized => "initialized",
            Self::StartOffset => "start_offset",
            Self::Prepare => "prepare",
            Self::Filter => "a filter",
            Self::By => "`by`",
            Self::DeadLetter => "dead-lettering",
            Self::Consume => "consume",
            Self::Tick => "tick",
            Self::Eofed => "eofed",
            Self::Closed => "closed",
            Self::Scheduler => "the scheduler",
            Self::Parking => "parking",
            Self::Task => "the task",
        })
    }
}
