//! One route's view of its dead-letter topic.
//!
//! How far it is replayed is kept as the offsets of a group of its own. Routes may share a
//! dead-letter topic, so each has such a group and passes over the letters of the others.

use std::collections::HashMap;
use std::ops::Range;

use super::letter::{Letter, Verdict};
use crate::chunk::Parts;
use crate::cli::choice::Chosen;
use crate::cli::clients::{Clients, cannot_read};
use crate::cli::deadline::Deadline;
use crate::cli::error::Result;
use crate::cli::group::{Group, Standing};
use crate::cli::retry::until_online;
use crate::client::{Catalog, ReaderClient};
use crate::sync::Detached;

pub const UNREAD: &str = "the dead letters are not read";

pub struct Queue<'a> {
    pub route: &'a Chosen<'a>,
    pub topic: &'a str,
    pub progress: Group,
    /// As they were when it was opened. Empty if the topic does not exist.
    pub partitions: Vec<Standing>,
    pub catalog: Catalog,
    stable_ends: HashMap<i32, i64>,
    deadline: Deadline,
}

/// Reads the committed letters in a stretch of one partition, a few hundred at a time.
pub struct Scan<'a> {
    queue: &'a Queue<'a>,
    /// `None` once it has ended.
    reader: Option<Detached<ReaderClient>>,
    /// What is not read yet. It is left with what an open transaction hides.
    pub rest: Range<i64>,
}

pub fn topic_of<'a>(route: &Chosen<'a>) -> &'a str {
    route.route.options.dead_letter_queue.as_ref().map_or("", |queue| &queue.topic)
}

fn progress_group(group: &str, topic: &str) -> String {
    format!("{group}.replay.{topic}")
}

/// The id under which one replay fences another.
pub fn transactional_id(progress_group: &str) -> String {
    format!("karafka:{progress_group}")
}

impl<'a> Queue<'a> {
    pub async fn open(
        clients: &Clients<'_>,
        route: &'a Chosen<'a>,
        deadline: Deadline,
    ) -> Result<Self> {
        let id = progress_group(route.group(), &route.route.topic);
        let (progress, topic) = (Group::open(clients, route.subscription, &id)?, topic_of(route));
        let look = || async {
            let catalog = progress.catalog().await?;
            Ok((progress.standings(&catalog, &[topic.into()]).await?, catalog))
        };
        let is_online = |seen: &(Vec<Standing>, _)| seen.0.iter().all(|it| it.log.is_some());
        let opening = async {
            let (partitions, catalog) = until_online(look, is_online).await?;
            Ok((progress.stable_ends(&partitions).await?, partitions, catalog))
        };
        let (stable_ends, partitions, catalog) = deadline.renewed().bound(UNREAD, opening).await?;
        Ok(Self { route, topic, progress, partitions, catalog, stable_ends, deadline })
    }

    pub fn scan(&self, partition: i32, offsets: Range<i64>) -> Result<Scan<'_>> {
        let properties = self.progress.topics.properties();
        let start = || ReaderClient::starting_at(properties, self.topic, partition, offsets.start);
        // A reader that starts behind an open transaction gets no answer, not even an end.
        let is_hidden = self.stable_ends.get(&partition).is_some_and(|&end| end <= offsets.start);
        let reader = (!offsets.is_empty() && !is_hidden).then(start).transpose();
        let reader = reader.map_err(|error| cannot_read(self.topic, &error))?.map(Detached::new);
        Ok(Scan { queue: self, reader, rest: offsets })
    }
}

impl Scan<'_> {
    /// Shows `visit` the next letters, and returns false if there were none left to read. Each step
    /// has the whole timeout.
    pub async fn step(
        &mut self,
        mut visit: impl FnMut(Letter<'_>, Verdict<'_>) + Send,
    ) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let (Queue { route, topic, catalog, deadline, .. }, end) = (self.queue, self.rest.end);
        let mut visit = |message: Parts<'_>| {
            if message.offset < end {
                visit(Letter(message), Letter(message).judge(route, catalog));
            }
        };
        let reading = reader.read_towards(self.rest.start + 1, &mut visit);
        let reading = async { reading.await.map_err(|error| cannot_read(topic, &error)) };
        let has_moved = deadline.renewed().bound(UNREAD, reading).await?;
        self.rest.start = reader.position().min(end);
        if !has_moved || self.rest.is_empty() {
            self.reader = None;
        }
        Ok(true)
    }
}

/// Where the next replay begins. A commit beyond the end is not from this log.
pub fn resumption(committed: Option<i64>, log: &Range<i64>) -> i64 {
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
