//! The topic operations that the scheduler needs for its store, and orders for the control topic.

use crate::chunk::Parts;
use crate::client::{ClientError, GroupMember, Reply, TopicSettings, TopicShape};

pub(crate) trait Storage: Send + Sync {
    /// `None` if the topic does not exist.
    fn describe<'a>(&'a self, topic: &'a str) -> Reply<'a, Option<TopicShape>>;
    /// Empty where topics have none.
    fn settings<'a>(&'a self, topic: &'a str) -> Reply<'a, TopicSettings>;
    /// A topic that exists already is no error.
    fn create<'a>(
        &'a self,
        topic: &'a str,
        shape: TopicShape,
        settings: &'a TopicSettings,
    ) -> Reply<'a, ()>;
    /// The high watermark, which lies beyond transactions that are still open.
    fn end_offset<'a>(&'a self, topic: &'a str, partition: i32) -> Reply<'a, i64>;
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
}
