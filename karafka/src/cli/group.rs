//! Where a group stands in its topics, seen from outside.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::choice::Chosen;
use super::clients::{Clients, Topics};
use super::error::{CommandError, Result};
use super::position::Position;
use super::retry::retried;
use crate::StartError;
use crate::client::{AdminClient, Bystander, Catalog, ClientError, Code, Entry};
use crate::plan::{Route, Subscription};
use crate::sync::Detached;

pub(super) struct Group {
    pub id: String,
    pub topics: Topics,
    client: Bystander,
}

/// Where it stands in one partition.
pub(super) struct Standing {
    pub topic: Arc<str>,
    pub partition: i32,
    pub committed: Option<i64>,
    pub metadata: Vec<u8>,
    /// Up to the high watermark. `None` while the partition has no leader.
    pub log: Option<Range<i64>>,
}

/// A topic of a route, or a pattern that matches none.
pub(super) struct Surveyed<'a> {
    pub route: &'a Route,
    pub topic: String,
    /// Empty if there is no such topic.
    pub partitions: Vec<Standing>,
}

type ByPartition = HashMap<(Arc<str>, i32), Entry>;

impl Group {
    /// Connects as `subscription` does, whichever group `id` is.
    pub fn open(clients: &Clients<'_>, subscription: &Subscription, id: &str) -> Result<Self> {
        let topics = clients.topics(subscription)?;
        let client = Bystander::new(topics.properties(), id).map_err(StartError::refused)?;
        Ok(Self { id: id.into(), topics, client })
    }

    pub async fn catalog(&self) -> Result<Catalog> {
        retried(|| self.client.catalog()).await.map_err(|error| failure("list the topics", &error))
    }

    /// The routes must be of the subscription that it was opened with.
    pub async fn survey<'a>(&self, routes: &[Chosen<'a>]) -> Result<Vec<Surveyed<'a>>> {
        let (catalog, mut surveyed, mut names) = (self.catalog().await?, Vec::new(), Vec::new());
        for chosen in routes {
            let mut topics = chosen.topics(&catalog);
            names.extend(topics.clone());
            if topics.is_empty() {
                topics.push(chosen.route.topic.clone());
            }
            let route = chosen.route;
            surveyed.extend(topics.into_iter().map(|topic| (route, topic)));
        }
        let mut standings = self.standings(&catalog, &names).await?.into_iter().peekable();
        let with_partitions = |(route, topic): (_, String)| {
            let partitions = std::iter::from_fn(|| standings.next_if(|it| *it.topic == topic));
            Surveyed { partitions: partitions.collect(), route, topic }
        };
        Ok(surveyed.into_iter().map(with_partitions).collect())
    }

    /// In the order of `topics`, and then of partitions.
    pub async fn standings(&self, catalog: &Catalog, topics: &[String]) -> Result<Vec<Standing>> {
        let (mut all, mut online) = (Vec::new(), Vec::new());
        for topic in topics {
            let Some(partitions) = catalog.get(topic) else {
                // The catalog also leaves out a topic that is denied, for which this fails.
                self.topics.describe(topic).await?;
                continue;
            };
            let topic = Arc::<str>::from(&**topic);
            for (&partition, &has_leader) in partitions {
                all.push(Entry::new(topic.clone(), partition, -1));
                online.extend(has_leader.then(|| (topic.clone(), partition)));
            }
        }
        // The commits come first, so that none is ahead of an end that was read before it.
        let mut commits = self.commits(all.clone()).await?;
        let starts = self.offsets_at(&online, Bystander::EARLIEST).await?;
        let ends = self.offsets_at(&online, Bystander::LATEST).await?;
        let standing = |entry: Entry| {
            let key = entry.key();
            let commit = commits.remove(&key).filter(|commit| commit.offset >= 0);
            let log = starts.get(&key).zip(ends.get(&key));
            Standing {
                topic: entry.topic,
                partition: entry.partition,
                committed: commit.as_ref().map(|commit| commit.offset),
                metadata: commit.map(|commit| commit.metadata).unwrap_or_default(),
                log: (log.map(|(start, end)| start.offset..end.offset))
                    .filter(|log| 0 <= log.start && log.start <= log.end),
            }
        };
        Ok(all.into_iter().map(standing).collect())
    }

    /// A negative offset stands for no commit.
    pub async fn commits(&self, partitions: Vec<Entry>) -> Result<ByPartition> {
        let commits = retried(|| self.client.committed(partitions.clone())).await;
        let what = || format!("read the offsets of the group `{}`", self.id);
        commits.map(by_partition).map_err(|error| failure(&what(), &error))
    }

    /// What `position` means in each partition, which may lie outside the log. A time after the
    /// last message means the end.
    pub async fn locate(&self, position: Position, partitions: &[Standing]) -> Result<Vec<i64>> {
        let logs = partitions.iter().map(Standing::online).collect::<Result<Vec<_>>>()?;
        let keys = Vec::from_iter(partitions.iter().map(|it| (it.topic.clone(), it.partition)));
        let found = match position {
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

    /// How far a reader of committed messages can get in each partition, by its number.
    pub async fn stable_ends(&self, partitions: &[Standing]) -> Result<HashMap<i32, i64>> {
        let client =
            Bystander::stable(self.topics.properties(), &self.id).map_err(StartError::refused)?;
        let online = partitions.iter().filter(|it| it.log.is_some());
        let ends = online.map(|it| Entry::new(it.topic.clone(), it.partition, Bystander::LATEST));
        let ends = retried(|| client.offsets_at(ends.clone().collect())).await;
        let ends = ends.map_err(|error| failure("look up offsets", &error))?;
        Ok(ends.into_iter().map(|end| (end.partition, end.offset)).collect())
    }

    /// An early warning only: it is [`commit`](Self::commit) that a running group cannot get past.
    pub async fn check_stopped(&self) -> Result {
        let admin = AdminClient::new(self.topics.properties()).map_err(StartError::refused)?;
        let admin = Detached::new(admin);
        match retried(|| admin.is_known_to_have_members(&self.id)).await {
            Ok(true) => Err(self.is_running()),
            Ok(false) => Ok(()),
            Err(error) => Err(failure("list the groups", &error)),
        }
    }

    pub async fn commit(&self, offsets: Vec<Entry>) -> Result {
        let stored = retried(|| self.client.commit(offsets.clone())).await;
        stored.map_err(|error| match error.code {
            Code::UNKNOWN_MEMBER_ID => self.is_running(),
            code if code.is_routine_for_commits() => self.is_running(),
            _ => failure(&format!("store all offsets of the group `{}`", self.id), &error),
        })
    }

    fn is_running(&self) -> CommandError {
        CommandError::failed(
            format!("the group `{}` has members, which would overwrite its offsets", self.id),
            "stop every instance of the app first; a member that crashed or has a \
             `group.instance.id` stays until its session times out",
        )
    }

    async fn offsets_at(&self, partitions: &[(Arc<str>, i32)], time: i64) -> Result<ByPartition> {
        let times = partitions.iter().map(|(topic, at)| Entry::new(topic.clone(), *at, time));
        let found = retried(|| self.client.offsets_at(times.clone().collect())).await;
        found.map(by_partition).map_err(|error| failure("look up offsets", &error))
    }
}

impl Standing {
    /// The log, for work that cannot do without it.
    pub fn online(&self) -> Result<Range<i64>> {
        self.log.clone().ok_or_else(|| {
            let cause = format!("partition {} of `{}` has no leader", self.partition, self.topic);
            CommandError::failed(cause, "try again when one of its replicas is back")
        })
    }
}

fn by_partition(entries: Vec<Entry>) -> ByPartition {
    entries.into_iter().map(|entry| (entry.key(), entry)).collect()
}

fn failure(what: &str, error: &ClientError) -> CommandError {
    let fix = match error.code.is_from_broker() {
        true => "check that this app may describe and read the group and its topics, and try again",
        false => "check that the brokers can be reached with these settings",
    };
    CommandError::of_request(format!("cannot {what}"), error, fix)
}
