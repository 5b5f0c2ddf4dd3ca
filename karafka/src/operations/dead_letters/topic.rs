//! Reads a dead-letter topic for one route.
//!
//! A replay's progress is stored as the offsets of a consumer group. Routes may share a dead-letter
//! topic, so each route has its own such group and skips the letters of the others.

use std::collections::HashMap;
use std::ops::Range;

use super::letter::{DeadLetter, Ownership};
use crate::chunk::Parts;
use crate::client::TopicList;
use crate::fetch::PartitionReader;
use crate::operations::context::{Context, cannot_read};
use crate::operations::group_offsets::{GroupOffsets, PartitionOffsets};
use crate::operations::retry::until_online;
use crate::operations::selection::SelectedRoute;
use crate::operations::{Deadline, Result};

pub const UNREAD: &str = "the dead letters are not read";

pub struct DeadLetterTopic<'a> {
    pub route: SelectedRoute<'a>,
    pub topic: &'a str,
    pub progress: GroupOffsets,
    /// The offsets at the time of `open`. Empty if the topic does not exist.
    pub partitions: Vec<PartitionOffsets>,
    pub topic_list: TopicList,
    last_stable_offsets: HashMap<i32, i64>,
    deadline: Deadline,
}

/// Reads the committed letters in an offset range of one partition, a few hundred at a time.
pub struct Scan<'a> {
    dlq: &'a DeadLetterTopic<'a>,
    /// `None` once it has ended.
    reader: Option<PartitionReader>,
    /// The unread offsets. After the last step, these are the ones behind an open transaction.
    pub rest: Range<i64>,
}

fn progress_group(group: &str, topic: &str) -> String {
    format!("{group}.replay.{topic}")
}

/// All replays of a route share this id, so a new one fences any that still runs.
pub fn transactional_id(progress_group: &str) -> String {
    format!("karafka:{progress_group}")
}

impl<'a> DeadLetterTopic<'a> {
    pub async fn open(
        context: &Context<'_>,
        route: SelectedRoute<'a>,
        deadline: Deadline,
    ) -> Result<Self> {
        let id = progress_group(route.group(), &route.route.topic);
        let progress = GroupOffsets::open(context, route.subscription, &id)?;
        let topic = route.dead_letter_topic().unwrap_or_default();
        let fetch = || async {
            let topic_list = progress.topic_list().await?;
            Ok((progress.partition_offsets(&topic_list, &[topic.into()]).await?, topic_list))
        };
        let is_online =
            |seen: &(Vec<PartitionOffsets>, _)| seen.0.iter().all(|it| it.log.is_some());
        let opening = async {
            let (partitions, topic_list) = until_online(fetch, is_online).await?;
            Ok((progress.last_stable_offsets(&partitions).await?, partitions, topic_list))
        };
        let (last_stable_offsets, partitions, topic_list) =
            deadline.bound_step(UNREAD, opening).await?;
        Ok(Self { route, topic, progress, partitions, topic_list, last_stable_offsets, deadline })
    }

    pub fn scan(&self, partition: i32, offsets: Range<i64>) -> Result<Scan<'_>> {
        let properties = self.progress.reader.properties();
        let start = || PartitionReader::new(properties, self.topic, partition, offsets.start);
        // A reader that starts past the last stable offset gets neither records nor an end.
        let is_hidden =
            self.last_stable_offsets.get(&partition).is_some_and(|&end| end <= offsets.start);
        let reader = (!offsets.is_empty() && !is_hidden).then(start).transpose();
        let reader = reader.map_err(|error| cannot_read(self.topic, &error))?;
        Ok(Scan { dlq: self, reader, rest: offsets })
    }
}

impl Scan<'_> {
    /// Calls `visit` for the next letters, or returns false if none are left.
    pub async fn step(
        &mut self,
        mut visit: impl FnMut(DeadLetter<'_>, Ownership<'_>) + Send,
    ) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let (DeadLetterTopic { route, topic, topic_list, deadline, .. }, end) =
            (self.dlq, self.rest.end);
        let mut visit = |message: Parts<'_>| {
            if message.offset < end {
                visit(DeadLetter(message), DeadLetter(message).ownership(route, topic_list));
            }
        };
        let reading = reader.read_towards(self.rest.start + 1, &mut visit);
        let reading = async { reading.await.map_err(|error| cannot_read(topic, &error)) };
        let has_moved = deadline.bound_step(UNREAD, reading).await?;
        self.rest.start = reader.position().min(end);
        if !has_moved || self.rest.is_empty() {
            self.reader = None;
        }
        Ok(true)
    }
}

/// Where the next replay begins. A commit beyond the end is from a deleted topic, and is ignored.
pub fn resume_offset(committed: Option<i64>, log: &Range<i64>) -> i64 {
    committed.filter(|&offset| offset <= log.end).unwrap_or(0).max(log.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored on the brokers: under other names, every letter would be sent again.
    #[test]
    fn the_names_of_a_replays_progress_are_the_golden_samples() {
        let group = progress_group("billing", "orders");
        assert_eq!(group, "billing.replay.orders");
        assert_eq!(transactional_id(&group), "karafka:billing.replay.orders");
    }
}
