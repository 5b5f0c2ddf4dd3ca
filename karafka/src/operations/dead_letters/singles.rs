//! Letters that were replayed by name, ahead of a replay's progress.
//!
//! They are stored as the finished ranges of the progress's commit, so that no later replay sends
//! them again.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use serde::Serialize;

use crate::client::Entry;
use crate::machine::envelope;

/// A letter's place in its dead-letter topic, written as `0@12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LetterId {
    pub partition: i32,
    pub offset: i64,
}

impl LetterId {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parts = text.trim().split_once('@');
        let id = parts
            .and_then(|(a, b)| Some(Self { partition: a.parse().ok()?, offset: b.parse().ok()? }));
        id.filter(|id| id.partition >= 0 && (0..i64::MAX).contains(&id.offset)).ok_or_else(|| {
            "write the letter's partition and offset in the dead-letter topic, such as `0@12`"
                .into()
        })
    }
}

impl fmt::Display for LetterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.partition, self.offset)
    }
}

/// Those of one partition.
#[derive(Clone, Default)]
pub struct Singles(BTreeSet<i64>);

impl Singles {
    /// Ranges beyond the log's end are from a deleted topic, and are ignored.
    pub fn of(committed: Option<i64>, metadata: &[u8], log: &Range<i64>) -> Self {
        let ranges = envelope::open(committed.unwrap_or(-1), metadata).finished;
        let is_in_log = ranges.last().is_some_and(|last| last.end <= log.end);
        Self(ranges.into_iter().filter(|_| is_in_log).flatten().collect())
    }

    pub fn has(&self, offset: i64) -> bool {
        self.0.contains(&offset)
    }

    /// From the first to the last.
    pub fn bounds(&self) -> Range<i64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| *first..last + 1)
    }

    pub fn add(&mut self, offset: i64) {
        self.0.insert(offset);
    }

    /// The progress at `entry`'s offset, with the letters from there on. `None` if they do not fit.
    pub fn progress(&self, mut entry: Entry) -> Option<Entry> {
        while self.has(entry.offset) {
            entry.offset += 1;
        }
        let mut ranges = Vec::<Range<i64>>::new();
        for &offset in self.0.range(entry.offset..) {
            match ranges.last_mut() {
                Some(last) if last.end == offset => last.end += 1,
                _ => ranges.push(offset..offset + 1),
            }
        }
        entry.metadata = envelope::seal(entry.offset, &ranges, b"", envelope::LIMIT);
        (envelope::open(entry.offset, &entry.metadata).finished == ranges).then_some(entry)
    }
}
