//! Reads the topics of one scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use karafka_rules::SchedulerTopics;
use tokio::task::JoinSet;

use crate::chunk::Parts;
use crate::client::TopicShape;
use crate::machine::timetable::Change;
use crate::operations::context::TopicReader;
use crate::operations::{OperationError, Result};
use crate::schedule::Envelope;
use crate::scheduler::report::Report;
use crate::scheduler::store::{self, Stored};

/// How many partitions are read at once.
pub const READERS: usize = 4;

pub struct SchedulerReader {
    /// The index of its subscription group in the plan.
    pub subscription: usize,
    pub group: String,
    pub topic: String,
    pub topics: SchedulerTopics,
    pub inbox: TopicShape,
    /// `None` until a scheduler has run.
    pub store: Option<TopicShape>,
    client: TopicReader,
}

/// Where a read of the inbox ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanEnd {
    End,
    Limit,
    OpenTransaction,
}

impl SchedulerReader {
    pub async fn open(
        client: TopicReader,
        subscription: usize,
        group: &str,
        topic: &str,
    ) -> Result<Self> {
        let topics = SchedulerTopics::of(topic);
        let inbox = client.describe(topic).await?.ok_or_else(|| {
            let fix = "create it, or give this command the settings that the app runs with";
            OperationError::failed(format!("the topic `{topic}` does not exist"), fix)
        })?;
        let store = client.describe(&topics.store).await?;
        let (group, topic) = (group.into(), topic.into());
        Ok(Self { subscription, group, topic, topics, inbox, store, client })
    }

    /// `take` gets the results in any order.
    pub async fn each_partition<
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    >(
        self: &Arc<Self>,
        read: impl Fn(Arc<Self>, i32) -> F,
        mut take: impl FnMut(T),
    ) -> Result {
        let count = self.inbox.partitions.max(self.store.map_or(0, |store| store.partitions));
        let (mut waiting, mut running) = (0..count, JoinSet::new());
        loop {
            for partition in waiting.by_ref().take(READERS - running.len()) {
                running.spawn(read(self.clone(), partition));
            }
            let Some(joined) = running.join_next().await else { return Ok(()) };
            take(joined.map_err(|error| OperationError::failed(error, "report this as a bug"))??);
        }
    }

    /// The latest state report of each partition. `None` is a report that cannot be parsed.
    pub async fn reports(&self) -> Result<BTreeMap<i32, Option<Report>>> {
        let (topic, mut reports) = (&self.topics.states, BTreeMap::new());
        if self.client.describe(topic).await?.is_some() {
            let visit = |message: Parts<'_>| {
                let key = message.key.and_then(|key| str::from_utf8(key).ok()?.parse().ok());
                let Some(partition) = key else { return };
                match message.value {
                    Some(json) => reports.insert(partition, Report::read(json)),
                    None => reports.remove(&partition),
                };
            };
            self.client.read(topic, 0, 0..self.client.end_offset(topic, 0).await?, visit).await?;
        }
        Ok(reports)
    }

    /// Calls `apply` for each change in the store, and returns the next inbox offset to copy. It
    /// does not wait for an open transaction: the store has one producer, so no record follows one.
    pub async fn read_store(
        &self,
        partition: i32,
        mut apply: impl FnMut(&[u8], Change<'_>) + Send,
    ) -> Result<i64> {
        let (topic, mut position) = (&self.topics.store, None);
        let end = self.end(topic, self.store, partition).await?;
        let visit = |message: Parts<'_>| match store::read(message) {
            Stored::Change(id, change) => apply(id, change),
            Stored::Position(read) => position = Some(read),
        };
        self.client.read(topic, partition, 0..end, visit).await?;
        Ok(match position {
            Some(Some(position)) if position.is_in(self.inbox.id) => position.offset,
            Some(None) => {
                let cause = format!("`{topic}` is not a store that this release can read");
                return Err(OperationError::failed(cause, "run the release that wrote it"));
            }
            _ => 0,
        })
    }

    /// Reads up to about `most` offsets, beginning at `from`.
    pub async fn read_inbox(
        &self,
        partition: i32,
        from: i64,
        most: i64,
        visit: impl FnMut(Parts<'_>) + Send,
    ) -> Result<ScanEnd> {
        let end = self.end(&self.topic, Some(self.inbox), partition).await?;
        let until = end.min(from.saturating_add(most));
        Ok(match self.client.read(&self.topic, partition, from..until, visit).await? {
            false => ScanEnd::OpenTransaction,
            true if until < end => ScanEnd::Limit,
            true => ScanEnd::End,
        })
    }

    async fn end(&self, topic: &str, shape: Option<TopicShape>, partition: i32) -> Result<i64> {
        match shape.is_some_and(|shape| partition < shape.partitions) {
            true => self.client.end_offset(topic, partition).await,
            false => Ok(0),
        }
    }
}

/// The topic that a scheduled record goes to, or "" if its envelope is invalid.
pub fn target(envelope: &[u8]) -> &str {
    Envelope::open(envelope).map_or("", |envelope| envelope.topic)
}
