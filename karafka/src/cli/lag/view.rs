//! What `lag` prints. `docs/commands.md` describes the JSON.

use karafka_rules::InitialOffset;
use serde::Serialize;

use crate::cli::group::{Standing, Surveyed};
use crate::cli::output::View;
use crate::cli::table::Table;
use crate::machine::envelope;
use crate::text::{Escaped, shortened};

/// Of a value or of the ranges, in the text. The JSON has all.
const LONGEST_CELL: usize = 80;

#[derive(Serialize)]
pub struct Report {
    pub at: String,
    pub groups: Vec<GroupLag>,
}

#[derive(Serialize)]
pub struct GroupLag {
    pub group: String,
    lag: i64,
    topics: Vec<TopicLag>,
}

#[derive(Serialize)]
pub struct TopicLag {
    topic: String,
    pattern: Option<String>,
    exists: bool,
    partitions: Vec<PartitionLag>,
}

#[derive(Serialize)]
struct PartitionLag {
    partition: i32,
    committed: Option<i64>,
    start: Option<i64>,
    end: Option<i64>,
    lag: Option<i64>,
    metadata: Option<String>,
    /// The first and the last offset of each range.
    finished: Vec<[i64; 2]>,
}

impl GroupLag {
    pub fn new(group: &str, topics: impl Iterator<Item = TopicLag>) -> Self {
        let mut new = Self { group: group.into(), lag: 0, topics: Vec::new() };
        new.add(topics);
        new
    }

    pub fn add(&mut self, topics: impl Iterator<Item = TopicLag>) {
        self.topics.extend(topics);
        let lags = self.topics.iter().flat_map(|it| &it.partitions).filter_map(|it| it.lag);
        self.lag = lags.fold(0, i64::saturating_add);
    }

    fn text(&self) -> String {
        let mut table =
            Table::new(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "FINISHED", "METADATA"]);
        let mut notes = String::new();
        for TopicLag { topic, pattern, exists, partitions } in &self.topics {
            if !exists {
                notes += &match pattern.as_ref() == Some(topic) {
                    true => format!("No topic matches `{}`.\n", Escaped(topic)),
                    false => format!("The topic `{}` does not exist.\n", Escaped(topic)),
                };
            }
            for it in partitions {
                let or = |number: Option<i64>, word: &str| {
                    number.map_or(word.to_owned(), |number| number.to_string())
                };
                let cell = |text: String| match text.is_empty() {
                    true => "-".into(),
                    false => shortened(text, LONGEST_CELL),
                };
                let (committed, end) = (or(it.committed, "none"), or(it.end, "?"));
                let (finished, value) =
                    (cell(it.ranges()), cell(it.metadata.clone().unwrap_or_default()));
                let lag = or(it.lag, "?");
                table.row([topic, &it.partition, &committed, &end, &lag, &finished, &value]);
                if let Some(note) = it.note() {
                    notes += &format!("{}/{}: {note}.\n", Escaped(topic), it.partition);
                }
            }
        }
        let title = format!("{}: lag {}\n", Escaped(&self.group), self.lag);
        let table = self.topics.iter().any(|it| it.exists).then(|| table.to_string());
        let blocks = [Some(title), table, Some(notes).filter(|notes| !notes.is_empty())];
        Vec::from_iter(blocks.into_iter().flatten()).join("\n")
    }
}

impl TopicLag {
    pub fn new(Surveyed { route, topic, partitions }: Surveyed<'_>) -> Self {
        let lag = |standing| PartitionLag::new(standing, route.options.initial_offset);
        Self {
            topic,
            pattern: route.options.pattern.then(|| route.topic.clone()),
            exists: !partitions.is_empty(),
            partitions: partitions.iter().map(lag).collect(),
        }
    }
}

impl PartitionLag {
    fn new(standing: &Standing, initial: InitialOffset) -> Self {
        let Standing { partition, committed, ref metadata, ref log, .. } = *standing;
        let contents = envelope::open(committed.unwrap_or(-1), metadata);
        let lag = log.as_ref().and_then(|log| match (committed, initial) {
            (Some(offset), _) => (offset <= log.end).then(|| log.end - offset.max(log.start)),
            (None, InitialOffset::Latest) => Some(0),
            (None, _) => Some(log.end - log.start),
        });
        let finished = contents.finished.iter().filter(|range| !range.is_empty());
        Self {
            partition,
            committed,
            start: log.as_ref().map(|log| log.start),
            end: log.as_ref().map(|log| log.end),
            lag,
            metadata: (!contents.value.is_empty())
                .then(|| String::from_utf8_lossy(contents.value).into_owned()),
            finished: finished.map(|range| [range.start, range.end - 1]).collect(),
        }
    }

    fn ranges(&self) -> String {
        let range = |&[first, last]: &[i64; 2]| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        };
        Vec::from_iter(self.finished.iter().map(range)).join(",")
    }

    fn note(&self) -> Option<String> {
        let Some((start, end)) = self.start.zip(self.end) else {
            return Some("it has no leader".into());
        };
        match self.committed? {
            offset if offset < start => {
                Some(format!("the log starts at {start}, so what lay between was deleted unread"))
            }
            offset if offset > end => Some("the commit lies beyond the log's end".into()),
            _ => None,
        }
    }
}

impl View for Report {
    fn text(&self) -> String {
        Vec::from_iter(self.groups.iter().map(GroupLag::text)).join("\n")
    }
}
