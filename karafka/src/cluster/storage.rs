//! The operations on the topics that the runtime keeps for itself.

use crate::chunk::Parts;
use crate::client::{ClientError, Reply, TopicSettings, TopicShape};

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
    /// Adds partitions, up to this many in all.
    fn grow<'a>(&'a self, topic: &'a str, partitions: i32) -> Reply<'a, ()>;
    /// The high watermark, which lies beyond transactions that are still open.
    fn end_offset<'a>(&'a self, topic: &'a str, partition: i32) -> Reply<'a, i64>;
    fn reader(&self, topic: &str, partition: i32) -> Result<Box<dyn Reader>, ClientError>;
}

/// Reads a partition's committed messages, from its start.
pub(crate) trait Reader: Send {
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
