//! Reads the topics of one scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use karafka_rules::SchedulerTopics;
use tokio::task::JoinSet;

use crate::chunk::Parts;
use crate::cli::clients::Topics;
use crate::cli::error::{CommandError, Result};
use crate::client::TopicShape;
use crate::machine::timetable::Change;
use crate::schedule::Envelope;
use crate::scheduler::report::Report;
use crate::scheduler::store::{self, Stored};

/// How many partitions are read at once.
pub const READERS: usize = 4;

pub struct Source {
    /// Its index among those of the plan.
    pub subscription: usize,
    pub group: String,
    pub topic: String,
    pub own: SchedulerTopics,
    pub inbox: TopicShape,
    /// `None` until a scheduler has run.
    pub store: Option<TopicShape>,
    client: Topics,
}

/// Where a read of the inbox ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ended {
    End,
    Limit,
    OpenTransaction,
}

impl Source {
    pub async fn open(
        client: Topics,
        subscription: usize,
        group: &str,
        topic: &str,
    ) -> Result<Self> {
        let own = SchedulerTopics::of(topic);
        let inbox = client.describe(topic).await?.ok_or_else(|| {
            let fix = "create it, or give this command the settings that the app runs with";
            CommandError::failed(format!("the topic `{topic}` does not exist"), fix)
        })?;
        let store = client.describe(&own.store).await?;
        Ok(Self {
            subscription,
            group: group.into(),
            topic: topic.into(),
            own,
            inbox,
            store,
            client,
        })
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
            take(joined.map_err(|error| CommandError::failed(error, "report this as a bug"))??);
        }
    }

    /// The latest of each partition; `None` is one that cannot be read.
    pub async fn reports(&self) -> Result<BTreeMap<i32, Option<Report>>> {
        let (topic, mut reports) = (&self.own.states, BTreeMap::new());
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

    /// Gives the next offset of the inbox to copy. Unlike a scheduler's scan, it does not wait for
    /// a transaction that a crash left open: the store has one writer, so nothing follows that.
    pub async fn read_store(
        &self,
        partition: i32,
        mut apply: impl FnMut(&[u8], Change<'_>) + Send,
    ) -> Result<i64> {
        let (topic, mut position) = (&self.own.store, None);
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
                return Err(CommandError::failed(cause, "run the release that wrote it"));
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
    ) -> Result<Ended> {
        let end = self.end(&self.topic, Some(self.inbox), partition).await?;
        let until = end.min(from.saturating_add(most));
        Ok(match self.client.read(&self.topic, partition, from..until, visit).await? {
            false => Ended::OpenTransaction,
            true if until < end => Ended::Limit,
            true => Ended::End,
        })
    }

    async fn end(&self, topic: &str, shape: Option<TopicShape>, partition: i32) -> Result<i64> {
        match shape.is_some_and(|shape| partition < shape.partitions) {
            true => self.client.end_offset(topic, partition).await,
            false => Ok(0),
        }
    }
}

/// The topic that a sound envelope's record goes to.
pub fn target(envelope: &[u8]) -> &str {
    Envelope::open(envelope).map_or("", |envelope| envelope.topic)
}
