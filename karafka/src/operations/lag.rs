//! Each partition's committed offset, lag and commit metadata.

use std::collections::HashSet;
use std::ptr;

use karafka_rules::InitialOffset;
use serde::Serialize;

use super::context::TopicReader;
use super::group_offsets::{GroupOffsets, PartitionOffsets, TopicOffsets};
use super::selection::SelectedRoute;
use super::{Context, Deadline, Result, Selection};
use crate::chunk::Parts;
use crate::machine::envelope;
use crate::plan::Route;
use crate::time::{rfc3339, wall_millis};

#[derive(Serialize)]
pub struct LagReport {
    pub at: String,
    pub groups: Vec<GroupLag>,
}

#[derive(Serialize)]
pub struct GroupLag {
    pub group: String,
    pub lag: i64,
    pub topics: Vec<TopicLag>,
}

#[derive(Serialize)]
pub struct TopicLag {
    pub topic: String,
    pub pattern: Option<String>,
    pub exists: bool,
    pub partitions: Vec<PartitionLag>,
}

#[derive(Serialize)]
pub struct PartitionLag {
    pub partition: i32,
    pub committed: Option<i64>,
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub lag: Option<i64>,
    /// The messages that `#[retry_later]` holds. They do not count as lag.
    pub parked: Option<usize>,
    pub metadata: Option<String>,
    /// The first and the last offset of each range.
    pub finished: Vec<[i64; 2]>,
}

/// Keeps its connections open, so that the lag can be read repeatedly.
pub struct LagReader<'a>(Vec<(GroupOffsets, Vec<SelectedRoute<'a>>)>);

impl<'a> LagReader<'a> {
    pub fn new(context: &'a Context<'a>, selection: &Selection) -> Result<Self> {
        let mut sources = Vec::new();
        for routes in context.routes.select(selection)?.chunk_by(SelectedRoute::shares_connection) {
            let group = GroupOffsets::open(context, routes[0].subscription, routes[0].group())?;
            sources.push((group, routes.to_vec()));
        }
        Ok(Self(sources))
    }

    pub async fn read(&self, deadline: Deadline) -> Result<LagReport> {
        let mut groups = Vec::new();
        for sources in self.0.chunk_by(|a, b| a.0.id == b.0.id) {
            let mut topics = Vec::new();
            for (group, routes) in sources {
                let offsets =
                    deadline.bound("the offsets are not read", group.topic_offsets(routes));
                let offsets = offsets.await?;
                for of_topic in &offsets {
                    let mut topic = TopicLag::new(of_topic, &offsets);
                    if let Some(store) = &of_topic.route.parked_in {
                        let counted = topic.count_parked(&group.reader, store);
                        deadline.bound("the parked messages are not counted", counted).await?;
                    }
                    topics.push(topic);
                }
            }
            let lags = topics.iter().flat_map(|it| &it.partitions).filter_map(|it| it.lag);
            let lag = lags.fold(0, i64::saturating_add);
            groups.push(GroupLag { group: sources[0].0.id.clone(), lag, topics });
        }
        Ok(LagReport { at: rfc3339(wall_millis()), groups })
    }
}

/// Whether a partition without a commit would start at its end: `latest` holds only until the
/// route has committed somewhere.
fn starts_at_end(route: &Route, all: &[TopicOffsets<'_>]) -> bool {
    let mut own = all.iter().filter(|it| ptr::eq(it.route, route)).flat_map(|it| &it.partitions);
    route.options.initial_offset == InitialOffset::Latest && own.all(|it| it.committed.is_none())
}

impl TopicLag {
    fn new(TopicOffsets { route, topic, partitions }: &TopicOffsets, all: &[TopicOffsets]) -> Self {
        let starts_at_end = starts_at_end(route, all);
        Self {
            topic: topic.clone(),
            pattern: route.options.pattern.then(|| route.topic.clone()),
            exists: !partitions.is_empty(),
            partitions: partitions.iter().map(|it| PartitionLag::new(it, starts_at_end)).collect(),
        }
    }

    async fn count_parked(&mut self, reader: &TopicReader, store: &str) -> Result {
        let stored = reader.describe(store).await?.map_or(0, |shape| shape.partitions);
        for it in &mut self.partitions {
            let mut keys = HashSet::new();
            if it.partition < stored {
                let end = reader.end_offset(store, it.partition).await?;
                let visit = |record: Parts<'_>| {
                    let key = record.key.map(Vec::from);
                    if record.value.is_some() {
                        keys.insert(key)
                    } else {
                        keys.remove(&key)
                    };
                };
                reader.read(store, it.partition, 0..end, visit).await?;
            }
            it.parked = Some(keys.len());
        }
        Ok(())
    }
}

impl PartitionLag {
    fn new(current: &PartitionOffsets, starts_at_end: bool) -> Self {
        let PartitionOffsets { partition, committed, ref metadata, ref log, .. } = *current;
        let contents = envelope::open(committed.unwrap_or(-1), metadata);
        let lag = log.as_ref().and_then(|log| {
            let offset = committed.unwrap_or(if starts_at_end { log.end } else { log.start });
            (offset <= log.end).then(|| log.end - offset.max(log.start))
        });
        let finished = contents.finished.iter().filter(|range| !range.is_empty());
        Self {
            partition,
            committed,
            start: log.as_ref().map(|log| log.start),
            end: log.as_ref().map(|log| log.end),
            lag,
            parked: None,
            metadata: (!contents.value.is_empty())
                .then(|| String::from_utf8_lossy(contents.value).into_owned()),
            finished: finished.map(|range| [range.start, range.end - 1]).collect(),
        }
    }
}
