//! The operations on topics that the runtime reads or keeps outside a group.

use crate::chunk::Parts;
use crate::client::{ClientError, GroupMember, Reply, TopicSettings, TopicShape};
use crate::machine::listener::protocol::Fetched;

pub(crate) trait Storage: Send + Sync {
    /// `None` if the topic does not exist.
    fn describe<'a>(&'a self, topic: &'a str) -> Reply<'a, Option<TopicShape>>;
    /// Unlike `describe`, it does not depend on the broker that is named as the controller.
    fn exists<'a>(&'a self, topic: &'a str) -> Reply<'a, bool> {
        Box::pin(async { Ok(self.describe(topic).await?.is_some()) })
    }
    /// Empty where topics have none.
    fn settings<'a>(&'a self, topic: &'a str) -> Reply<'a, TopicSettings>;
    /// A topic that exists already is no error.
    fn create<'a>(
        &'a self,
        topic: &'a str,
        shape: TopicShape,
        settings: &'a TopicSettings,
    ) -> Reply<'a, ()>;
    /// Adds partitions, up to this many in all.
    fn grow<'a>(&'a self, topic: &'a str, partitions: i32) -> Reply<'a, ()>;
    /// The high watermark, which lies beyond transactions that are still open.
    fn end_offset<'a>(&'a self, topic: &'a str, partition: i32) -> Reply<'a, i64>;
    fn follower(&self, topic: &str) -> Result<Box<dyn Follower>, ClientError>;

    fn reader(&self, topic: &str, partition: i32) -> Result<Box<dyn Reader>, ClientError> {
        self.reader_at(topic, partition, 0)
    }

    fn reader_at(
        &self,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<Box<dyn Reader>, ClientError>;

    /// `None` while the group rebalances, or where groups cannot be described.
    fn members<'a>(&'a self, _group: &'a str) -> Reply<'a, Option<Vec<GroupMember>>> {
        Box::pin(async { Ok(None) })
    }
}

/// Reads a partition's committed messages.
pub(crate) trait Reader: Send {
    /// Shows `visit` the next messages, and waits without a limit if there are none. It may miss
    /// what is written meanwhile on a cluster in memory. Cancelling it loses nothing.
    fn follow<'a>(&'a mut self, visit: &'a mut (dyn FnMut(Parts<'_>) + Send)) -> Reply<'a, ()>;

    /// Shows `visit` each message up to `end` that it has not seen, and perhaps some beyond.
    fn read_to<'a>(
        &'a mut self,
        end: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, ()>;

    /// As `read_to`, but stops at an open transaction. Returns whether it reached `end`.
    fn read_towards<'a>(
        &'a mut self,
        end: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, bool>;

    /// The offset that it reads next.
    fn position(&self) -> i64;

    fn seek(&mut self, offset: i64);
}

/// Reads the committed messages of all partitions of a topic, from their starts and without end.
pub(crate) trait Follower: Send {
    /// Waits for news of a partition, of which there are at least `partitions`. Dropping the future
    /// loses nothing. After an error, what it has given may not be in the log any more.
    fn read(&mut self, partitions: i32) -> Reply<'_, Followed>;
}

pub(crate) struct Followed {
    pub partition: i32,
    pub high_watermark: Option<i64>,
    pub items: Vec<Fetched>,
}
