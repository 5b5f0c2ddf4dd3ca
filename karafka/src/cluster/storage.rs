//! The topic operations that the scheduler needs for its store.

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
}
