//! Lists the oldest dead letters of the selected routes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::letter::{self, DeadLetter, Ownership};
use super::singles::Singles;
use super::topic::{DeadLetterTopic, resume_offset};
use crate::operations::{Context, Deadline, Result, Selection};
use crate::text::{excerpt, shortened};
use crate::time::rfc3339;

/// Headers are cut at this length. Those that karafka writes are shorter.
const LONGEST_HEADER: usize = 512;

#[derive(Default, Serialize)]
pub struct Listing {
    pub letters: Vec<ListedLetter>,
    pub more: bool,
    pub missing_topics: BTreeSet<String>,
    pub open_transaction: bool,
}

#[derive(Serialize)]
pub struct ListedLetter {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub time: String,
    pub source_topic: Option<String>,
    pub source_partition: Option<i32>,
    pub source_offset: Option<i64>,
    pub group: Option<String>,
    pub attempts: Option<u64>,
    pub error: Option<String>,
    pub key: Option<String>,
    pub payload: Option<String>,
    pub payload_bytes: Option<usize>,
    pub replayed: bool,
    pub problem: Option<String>,
}

/// Keeps excerpts of at most `limit + 1` letters in memory. The extra one shows that there are
/// more.
pub async fn read(
    context: &Context<'_>,

    selection: &Selection,
    limit: usize,
    include_replayed: bool,
    deadline: Deadline,
) -> Result<Listing> {
    // The key sorts by time, and lists a stray letter once even if several routes read it.
    let (mut oldest, mut listing) = (BTreeMap::new(), Listing::default());
    let routes = super::select(context, selection)?;
    for route in &routes {
        let dlq = DeadLetterTopic::open(context, route.clone(), deadline).await?;
        if dlq.partitions.is_empty() {
            listing.missing_topics.insert(dlq.topic.into());
        }
        for current in &dlq.partitions {
            let (log, partition, mut found) = (current.require_log()?, current.partition, 0);
            let waiting_from = resume_offset(current.committed, &log);
            let singles = Singles::of(current.committed, &current.metadata, &log);
            let start = if include_replayed { log.start } else { waiting_from };
            let mut scan = dlq.scan(partition, start..log.end)?;
            let is_named =
                |topic: &str| route.only.as_ref().is_none_or(|it| it.iter().any(|it| it == topic));
            let (topic, cluster) = (dlq.topic, &route.subscription.cluster);
            while found <= limit {
                let visit = |letter: DeadLetter<'_>, ownership: Ownership<'_>| {
                    let problem = match ownership {
                        Ownership::Own { topic, .. } if is_named(topic) => None,
                        Ownership::Stray(problem) => Some(problem),
                        _ => return,
                    };
                    let is_passed = letter.0.offset < waiting_from || singles.has(letter.0.offset);
                    let replayed = problem.is_none() && is_passed;
                    if replayed && !include_replayed {
                        return;
                    }
                    found += 1;
                    let key = (letter.0.timestamp, cluster, topic, partition, letter.0.offset);
                    oldest.insert(
                        key,
                        ListedLetter::new(topic, partition, letter, replayed, problem),
                    );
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

impl ListedLetter {
    fn new(
        topic: &str,
        partition: i32,
        letter: DeadLetter<'_>,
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
}
