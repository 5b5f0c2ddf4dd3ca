//! What the runtime needs of a Kafka cluster. `kafka` gives it on real brokers, and `memory` for
//! the test kit and the simulation.

mod health;
pub(crate) mod own_topics;
mod storage;

use std::sync::Arc;
use std::time::{Duration, Instant};

use karafka_rules::RouteKind;

pub(crate) use health::{ConnectionHealth, SharedHealth, TopicFault};
pub(crate) use storage::{Followed, Follower, Reader, Storage};

use crate::client::Reply;
use crate::event::PartitionId;
use crate::machine::listener::protocol::{
    AssignmentId, ConnectionError, Credit, FetchRequest, GroupRequest, GroupResponse, Read,
};
use crate::producer::TxnProducer;

/// Tells a listener that its connection has something for it. It is called from any thread, perhaps
/// under a lock, so it only signals.
pub(crate) type Wake = Arc<dyn Fn() + Send + Sync>;

/// Makes one listener's connections, one after the other.
pub(crate) trait Connector: Send + Sync {
    /// Joins the group. It may wait for a broker, for a few seconds.
    fn connect(&self, wake: Wake) -> Result<Box<dyn Connection>, ConnectionError>;

    /// The listener was stopped, and starts again. What it knew of the topics is out of date.
    fn start_afresh(&self) {}
}

pub(crate) trait Connection: GroupMember + Fetcher + Send {
    fn transactions(&self) -> Arc<dyn Transactions>;

    /// Frees the connection, and waits for that no longer than `timeout`.
    fn close(self: Box<Self>, timeout: Duration);

    #[cfg(feature = "fault-injection")]
    fn raise_fatal_error(&self) {}
}

/// A member of a consumer group. No method waits for a broker.
pub(crate) trait GroupMember {
    fn send(&mut self, request: GroupRequest, now: Instant);

    /// It must be called twice a second, which keeps the member in its group.
    fn poll(&mut self, now: Instant) -> Option<GroupResponse>;
}

/// Reads the messages of a member's partitions. No method waits for a broker.
pub(crate) trait Fetcher {
    fn control(&mut self, request: FetchRequest, now: Instant);

    /// The partitions that have got something to read. Each is named once, and again only after a
    /// start, or after a read that left nothing.
    fn readable(&mut self, now: Instant) -> Vec<AssignmentId>;

    fn read(&mut self, id: AssignmentId, credit: Credit, now: Instant) -> Read;

    /// Ends one pass of the listener's loop. Gives the time by which it needs another, if it does.
    fn flush(&mut self, now: Instant) -> Option<Instant>;

    /// As far as it is known.
    fn high_watermark(&self, id: AssignmentId) -> Option<i64>;
}

/// Builds the producers whose transactions commit a member's offsets.
pub(crate) trait Transactions: Send + Sync {
    /// The new producer fences all earlier ones with its id. So the group must first have
    /// acknowledged this member, at `confirmed_since` or later.
    fn producer(
        &self,
        spec: ProducerSpec,
        confirmed_since: Instant,
    ) -> Reply<'_, Arc<dyn TxnProducer>>;

    /// After how long the broker aborts a transaction, if it does.
    fn timeout(&self) -> Option<Duration>;

    /// After how long without work a partition's producer is closed, if it is.
    fn idle_limit(&self) -> Option<Duration>;

    /// The broker has taken an offset that was sent at this time, and so acknowledged the member.
    fn committed(&self, partition: &PartitionId, offset: i64, sent_at: Instant);
}

pub(crate) struct ProducerSpec {
    /// Whose offsets it commits.
    pub partition: PartitionId,
    pub kind: RouteKind,
    /// It copies records into a topic of the runtime's own.
    pub is_for_store: bool,
    /// It is to write a dead letter that was too large for the usual one.
    pub is_for_large_records: bool,
    /// The broker takes a member's offsets for any partition, so ownership is checked with this.
    pub is_owned: Arc<dyn Fn() -> bool + Send + Sync>,
}
