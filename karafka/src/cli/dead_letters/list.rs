//! `dead-letters list`. `docs/commands.md` describes the JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::letter::{self, Letter, Verdict};
use super::queue::{Queue, resumption};
use crate::cli::choice::Chosen;
use crate::cli::clients::Clients;
use crate::cli::deadline::Deadline;
use crate::cli::error::Result;
use crate::cli::output::View;
use crate::text::{Escaped, excerpt, shortened};
use crate::time::rfc3339;

/// Above what the runtime writes, so only a stranger's is cut.
const LONGEST_HEADER: usize = 512;

#[derive(Default, Serialize)]
pub struct Listing {
    letters: Vec<Listed>,
    more: bool,
    missing_topics: BTreeSet<String>,
    open_transaction: bool,
}

#[derive(Serialize)]
struct Listed {
    topic: String,
    partition: i32,
    offset: i64,
    time: String,
    source_topic: Option<String>,
    source_partition: Option<i32>,
    source_offset: Option<i64>,
    group: Option<String>,
    attempts: Option<u64>,
    error: Option<String>,
    key: Option<String>,
    payload: Option<String>,
    payload_bytes: Option<usize>,
    replayed: bool,
    problem: Option<String>,
}

/// Holds no more than one letter beyond `limit`, and of each only excerpts.
pub async fn read(
    clients: &Clients<'_>,
    routes: &[Chosen<'_>],
    limit: usize,
    all: bool,
    deadline: Deadline,
) -> Result<Listing> {
    // By time and then by place, which also merges a stray that several routes come across.
    let (mut oldest, mut listing) = (BTreeMap::new(), Listing::default());
    for route in routes {
        let queue = Queue::open(clients, route, deadline).await?;
        if queue.partitions.is_empty() {
            listing.missing_topics.insert(queue.topic.into());
        }
        for standing in &queue.partitions {
            let (log, partition, mut found) = (standing.online()?, standing.partition, 0);
            let waiting_from = resumption(standing.committed, &log);
            let start = if all { log.start } else { waiting_from };
            let mut scan = queue.scan(partition, start..log.end)?;
            let is_named =
                |topic: &str| route.only.as_ref().is_none_or(|it| it.iter().any(|it| it == topic));
            let (topic, cluster) = (queue.topic, &route.subscription.cluster);
            while found <= limit {
                let visit = |letter: Letter<'_>, verdict: Verdict<'_>| {
                    let problem = match verdict {
                        Verdict::Own { topic, .. } if is_named(topic) => None,
                        Verdict::Stray(problem) => Some(problem),
                        _ => return,
                    };
                    found += 1;
                    let replayed = problem.is_none() && letter.0.offset < waiting_from;
                    let key = (letter.0.timestamp, cluster, topic, partition, letter.0.offset);
                    oldest.insert(key, Listed::new(topic, partition, letter, replayed, problem));
                    if oldest.len() > limit + 1 {
                        oldest.pop_last();
                    }
                };
                if !scan.step(visit).await? {
                    listing.open_transaction |= !scan.rest.is_empty();
                    break;
                }
            }
        }
    }
    listing.more = oldest.len() > limit;
    listing.letters = oldest.into_values().take(limit).collect();
    Ok(listing)
}

impl Listed {
    fn new(
        topic: &str,
        partition: i32,
        letter: Letter<'_>,
        replayed: bool,
        problem: Option<String>,
    ) -> Self {
        let text = |name| {
            let text = String::from_utf8_lossy(letter.header(name)?);
            Some(shortened(text.into_owned(), LONGEST_HEADER))
        };
        Self {
            topic: topic.into(),
            partition,
            offset: letter.0.offset,
            time: rfc3339(letter.0.timestamp),
            source_topic: text(letter::TOPIC),
            source_partition: letter.number(letter::PARTITION),
            source_offset: letter.number(letter::OFFSET),
            group: text(letter::GROUP),
            attempts: letter.number(letter::ATTEMPTS),
            error: text(letter::ERROR),
            key: letter.0.key.map(excerpt),
            payload: letter.0.value.map(excerpt),
            payload_bytes: letter.0.value.map(<[u8]>::len),
            replayed,
            problem,
        }
    }

    fn text(&self) -> String {
        fn known(value: &Option<impl ToString>) -> String {
            value.as_ref().map_or("?".into(), ToString::to_string)
        }
        let source = format!(
            "{}/{} at {}, group {}, attempts {}",
            known(&self.source_topic),
            known(&self.source_partition),
            known(&self.source_offset),
            known(&self.group),
            known(&self.attempts)
        );
        let [key, payload] = [&self.key, &self.payload].map(|it| with_visible_ends(it.as_deref()));
        let lines = [
            ("source", Some(&*source)),
            ("error", self.error.as_deref()),
            ("key", Some(&*key)),
            ("payload", Some(&*payload)),
            ("problem", self.problem.as_deref()),
        ];
        let Self { topic, partition, offset, time, .. } = self;
        let replayed = if self.replayed { ", replayed" } else { "" };
        let mut text = format!("{}/{partition} at {offset}, {time}{replayed}\n", Escaped(topic));
        for (label, value) in lines {
            text.extend(value.map(|value| format!("  {label:8} {}\n", Escaped(value))));
        }
        text
    }
}

/// A space at either end would pass for the listing's own.
fn with_visible_ends(text: Option<&str>) -> String {
    const SPACE: &str = r"\u{20}";
    match text {
        None => "(null)".into(),
        Some("") => "(empty)".into(),
        Some(text) => {
            let text = text.strip_prefix(' ').map_or(text.into(), |rest| format!("{SPACE}{rest}"));
            text.strip_suffix(' ').map(|rest| format!("{rest}{SPACE}")).unwrap_or(text)
        }
    }
}

impl View for Listing {
    fn text(&self) -> String {
        let mut blocks = Vec::from_iter(self.letters.iter().map(Listed::text));
        let notes = [
            self.letters.is_empty().then_some("No dead letter is waiting.\n"),
            self.more.then_some("There are more; raise --limit to see them.\n"),
            self.open_transaction.then_some("An open transaction may hide further letters.\n"),
        ];
        blocks.extend(notes.into_iter().flatten().map(str::to_owned));
        let missing = |topic: &String| format!("The topic `{}` does not exist.\n", Escaped(topic));
        blocks.extend(self.missing_topics.iter().map(missing));
        blocks.join("\n")
    }
}
