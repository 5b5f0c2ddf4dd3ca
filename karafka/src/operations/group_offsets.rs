//! Reads and commits a consumer group's offsets without joining the group.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::context::{Context, TopicReader};
use super::error::{OperationError, Result};
use super::position::Position;
use super::retry::retry;
use super::selection::SelectedRoute;
use crate::StartError;
use crate::client::{AdminClient, ClientError, Code, Entry, OffsetsClient, TopicList};
use crate::plan::{Route, Subscription};
use crate::sync::Detached;

pub struct GroupOffsets {
    pub id: String,
    pub reader: TopicReader,
    client: OffsetsClient,
    is_embedded: bool,
}

/// A group's committed offset in one partition, and the bounds of that partition's log.
pub struct PartitionOffsets {
    pub topic: Arc<str>,
    pub partition: i32,
    pub committed: Option<i64>,
    pub metadata: Vec<u8>,
    /// From the log start offset to the high watermark. `None` while the partition has no leader.
    pub log: Option<Range<i64>>,
}

/// A topic of a route, or a pattern that matches none.
pub struct TopicOffsets<'a> {
    pub route: &'a Route,
    pub topic: String,
    /// Empty if there is no such topic.
    pub partitions: Vec<PartitionOffsets>,
}

type ByPartition = HashMap<(Arc<str>, i32), Entry>;

impl GroupOffsets {
    /// Reads the group `id`, with the cluster and the properties of `subscription`.
    pub fn open(context: &Context<'_>, subscription: &Subscription, id: &str) -> Result<Self> {
        let reader = context.topic_reader(subscription)?;
        let client = OffsetsClient::new(reader.properties(), id).map_err(StartError::refused)?;
        Ok(Self { id: id.into(), reader, client, is_embedded: context.is_embedded(subscription) })
    }

    pub async fn topic_list(&self) -> Result<TopicList> {
        retry(|| self.client.topic_list()).await.map_err(|error| failure("list the topics", &error))
    }

    /// The routes must belong to the subscription group that was passed to `open`.
    pub async fn topic_offsets<'a>(
        &self,
        routes: &[SelectedRoute<'a>],
    ) -> Result<Vec<TopicOffsets<'a>>> {
        let (topic_list, mut found, mut names) = (self.topic_list().await?, Vec::new(), Vec::new());
        for selected in routes {
            let mut topics = selected.topics(&topic_list);
            names.extend(topics.clone());
            if topics.is_empty() {
                topics.push(selected.route.topic.clone());
            }
            let route = selected.route;
            found.extend(topics.into_iter().map(|topic| (route, topic)));
        }
        let mut offsets = self.partition_offsets(&topic_list, &names).await?.into_iter().peekable();
        let with_partitions = |(route, topic): (_, String)| {
            let partitions = std::iter::from_fn(|| offsets.next_if(|it| *it.topic == topic));
            TopicOffsets { partitions: partitions.collect(), route, topic }
        };
        Ok(found.into_iter().map(with_partitions).collect())
    }

    /// In the order of `topics`, and then of partitions.
    pub async fn partition_offsets(
        &self,
        topic_list: &TopicList,
        topics: &[String],
    ) -> Result<Vec<PartitionOffsets>> {
        let (mut all, mut online) = (Vec::new(), Vec::new());
        for topic in topics {
            let Some(partitions) = topic_list.get(topic) else {
                // Metadata omits a denied topic too. Describing it turns that into an error.
                self.reader.describe(topic).await?;
                continue;
            };
            let topic = Arc::<str>::from(&**topic);
            for (&partition, &has_leader) in partitions {
                all.push(Entry::new(topic.clone(), partition, -1));
                online.extend(has_leader.then(|| (topic.clone(), partition)));
            }
        }
        // Read the commits first, or a running group's commit could be ahead of the high watermark.
        let mut commits = self.commits(all.clone()).await?;
        let starts = self.offsets_at(&online, OffsetsClient::EARLIEST).await?;
        let ends = self.offsets_at(&online, OffsetsClient::LATEST).await?;
        let current = |entry: Entry| {
            let key = entry.key();
            let commit = commits.remove(&key).filter(|commit| commit.offset >= 0);
            let log = starts.get(&key).zip(ends.get(&key));
            PartitionOffsets {
                topic: entry.topic,
                partition: entry.partition,
                committed: commit.as_ref().map(|commit| commit.offset),
                metadata: commit.map(|commit| commit.metadata).unwrap_or_default(),
                log: (log.map(|(start, end)| start.offset..end.offset))
                    .filter(|log| 0 <= log.start && log.start <= log.end),
            }
        };
        Ok(all.into_iter().map(current).collect())
    }

    /// A negative offset stands for no commit.
    pub async fn commits(&self, partitions: Vec<Entry>) -> Result<ByPartition> {
        let commits = retry(|| self.client.committed(partitions.clone())).await;
        let what = || format!("read the offsets of the group `{}`", self.id);
        commits.map(by_partition).map_err(|error| failure(&what(), &error))
    }

    /// The offset of `position` in each partition, which may lie outside the log. A time after the
    /// last message gives the high watermark.
    pub async fn locate(
        &self,
        position: Position,
        partitions: &[PartitionOffsets],
    ) -> Result<Vec<i64>> {
        let logs =
            partitions.iter().map(PartitionOffsets::require_log).collect::<Result<Vec<_>>>()?;
        let keys = Vec::from_iter(partitions.iter().map(|it| (it.topic.clone(), it.partition)));
        let found = match position {
            Position::Time(_) if self.is_embedded => {
                let cause = "the embedded broker cannot look up a time";
                return Err(OperationError::invalid(
                    cause,
                    "give an offset, `earliest` or `latest`",
                ));
            }
            Position::Time(millis) => self.offsets_at(&keys, millis).await?,
            _ => ByPartition::new(),
        };
        let locate = |(key, log): (_, Range<i64>)| match position {
            Position::Earliest => log.start,
            Position::Latest => log.end,
            Position::Offset(offset) => offset,
            Position::Time(_) => (found.get(key).filter(|entry| entry.offset >= 0))
                .map_or(log.end, |entry| entry.offset.clamp(log.start, log.end)),
        };
        Ok(keys.iter().zip(logs).map(locate).collect())
    }

    /// The offset up to which a `read_committed` consumer can read, by partition.
    pub async fn last_stable_offsets(
        &self,
        partitions: &[PartitionOffsets],
    ) -> Result<HashMap<i32, i64>> {
        let client = OffsetsClient::read_committed(self.reader.properties(), &self.id)
            .map_err(StartError::refused)?;
        let online = partitions.iter().filter(|it| it.log.is_some());
        let ends =
            online.map(|it| Entry::new(it.topic.clone(), it.partition, OffsetsClient::LATEST));
        let ends = retry(|| client.offsets_at(ends.clone().collect())).await;
        let ends = ends.map_err(|error| failure("look up offsets", &error))?;
        Ok(ends.into_iter().map(|end| (end.partition, end.offset)).collect())
    }

    /// False also where the brokers do not say. They then refuse a commit for a running group.
    pub async fn has_members(&self) -> Result<bool> {
        let admin = AdminClient::new(self.reader.properties()).map_err(StartError::refused)?;
        let admin = Detached::new(admin);
        let has_members = retry(|| admin.is_known_to_have_members(&self.id)).await;
        has_members.map_err(|error| failure("list the groups", &error))
    }

    pub async fn commit(&self, offsets: &[Entry]) -> Result {
        let stored = retry(|| self.client.commit(offsets.to_vec())).await;
        stored.map_err(|error| match error.code {
            Code::UNKNOWN_MEMBER_ID => self.has_members_error(),
            code if code.is_routine_for_commits() => self.has_members_error(),
            _ => failure(&format!("store all offsets of the group `{}`", self.id), &error),
        })
    }

    pub fn has_members_error(&self) -> OperationError {
        OperationError::failed(
            format!("the group `{}` has members, which would overwrite its offsets", self.id),
            "stop every instance of the app first; a member that crashed or has a \
             `group.instance.id` stays until its session times out",
        )
    }

    async fn offsets_at(&self, partitions: &[(Arc<str>, i32)], time: i64) -> Result<ByPartition> {
        let times = partitions.iter().map(|(topic, at)| Entry::new(topic.clone(), *at, time));
        let found = retry(|| self.client.offsets_at(times.clone().collect())).await;
        found.map(by_partition).map_err(|error| failure("look up offsets", &error))
    }
}

impl PartitionOffsets {
    /// The bounds of the log, or an error if the partition has no leader.
    pub fn require_log(&self) -> Result<Range<i64>> {
        self.log.clone().ok_or_else(|| {
            let cause = format!("partition {} of `{}` has no leader", self.partition, self.topic);
            OperationError::failed(cause, "try again when one of its replicas is back")
        })
    }
}

fn by_partition(entries: Vec<Entry>) -> ByPartition {
    entries.into_iter().map(|entry| (entry.key(), entry)).collect()
}

fn failure(what: &str, error: &ClientError) -> OperationError {
    let fix = match error.code.is_from_broker() {
        true => "check that this app may describe and read the group and its topics, and try again",
        false => "check that the brokers can be reached with these settings",
    };
    OperationError::of_request(format!("cannot {what}"), error, fix)
}
