//! What a process says of itself when its status is asked for.
//!
//! To add a field, give it a default here and fill it in `monitor/report.rs`. It then reaches
//! `status --json`, and processes of other releases leave it out or ignore it.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::format::{VERSION, Versioned};
use crate::text::shortened;

const MOST_PARTITIONS: usize = 20_000;
/// Of problems, of errors and of stalls' causes, each.
const MOST_TEXTS: usize = 200;
const LONGEST_TEXT: usize = 500;
/// Far above what the limits allow, for a record that no process wrote.
const MOST_UNPACKED: u64 = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    /// It is part of the `client.id` of each of the process's members.
    pub process: String,
    pub host: String,
    pub pid: u32,
    /// The release of karafka.
    pub release: String,
    /// When it was made, in milliseconds since 1970 by the process's clock.
    pub at: i64,
    pub buffered_bytes: usize,
    pub problems: Vec<ProblemReport>,
    pub partitions: Vec<PartitionReport>,
    pub tables: Vec<TableReport>,
    /// Some partitions or texts were left out, to keep the report small.
    pub cut: bool,
}

/// As in `/health`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProblemReport {
    pub kind: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub seconds: Option<u64>,
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PartitionReport {
    pub topic: String,
    pub partition: i32,
    /// The first unfinished offset.
    pub offset: Option<i64>,
    pub end: Option<i64>,
    /// The age of the oldest message that waits or is in a call, by its timestamp.
    pub lag_seconds: Option<u64>,
    /// The counters begin at zero with each assignment, which this tells apart within a process.
    pub assignment: u64,
    pub consumed: u64,
    pub filtered: u64,
    pub failures: u64,
    pub dead_letters: u64,
    pub lanes: usize,
    pub busy_lanes: usize,
    /// The numbers of messages and of keys, on a route with `#[retry_later]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parked: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parked_keys: Option<usize>,
    /// How long until the next retry.
    pub backoff_millis: Option<u64>,
    /// The offset of the message that keeps failing, which `skip` takes.
    pub failing_offset: Option<i64>,
    /// It hands out no messages, because of an order.
    pub paused: bool,
    pub stall: Option<Stall>,
    /// The newest first.
    pub errors: Vec<ErrorReport>,
    pub task: Option<TaskReport>,
}

/// A recurring task. Times are in milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TaskReport {
    pub runs: u64,
    pub finished_at: Option<i64>,
    pub next_due: Option<i64>,
    /// Why its last run failed, unless one has succeeded since.
    pub failure: Option<String>,
}

/// The process's copy of a lookup table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TableReport {
    pub cluster: Option<String>,
    pub topic: String,
    /// `loading`, `loaded`, `too_large` or `stopped`.
    pub phase: String,
    pub rows: usize,
    pub bytes: usize,
    pub max_bytes: usize,
    pub lag: u64,
    pub undecodable: u64,
    /// Why it cannot read on.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stall {
    pub seconds: u64,
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ErrorReport {
    /// In milliseconds since 1970.
    pub at: i64,
    pub hook: String,
    pub offset: Option<i64>,
    pub attempt: u32,
    pub text: String,
}

impl Report {
    /// JSON in gzip, cut so that it fits in one record.
    pub(super) fn encode(mut self) -> Vec<u8> {
        self.bound();
        let json = serde_json::to_vec(&Versioned { version: VERSION, body: self });
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        let written = packed.write_all(&json.expect("it is plain data"));
        written.and_then(|()| packed.finish()).expect("a `Vec` takes any write")
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut json = Vec::new();
        GzDecoder::new(bytes).take(MOST_UNPACKED).read_to_end(&mut json).ok()?;
        let Versioned { version, body } = serde_json::from_slice(&json).ok()?;
        (version == VERSION).then_some(body)
    }

    fn bound(&mut self) {
        let shorten = |text: &mut String| *text = shortened(std::mem::take(text), LONGEST_TEXT);
        self.cut = self.partitions.len() > MOST_PARTITIONS || self.problems.len() > MOST_TEXTS;
        self.partitions.truncate(MOST_PARTITIONS);
        self.problems.truncate(MOST_TEXTS);
        self.problems.iter_mut().for_each(|problem| shorten(&mut problem.cause));
        let tasks = self.partitions.iter_mut().flat_map(|it| &mut it.task);
        let troubles = self.tables.iter_mut().flat_map(|it| &mut it.trouble);
        tasks.flat_map(|task| &mut task.failure).chain(troubles).for_each(shorten);

        for (index, stall) in self.partitions.iter_mut().flat_map(|it| &mut it.stall).enumerate() {
            shorten(&mut stall.cause);
            if index >= MOST_TEXTS {
                (stall.cause, self.cut) = (String::new(), true);
            }
        }

        // Partitions that fail now come first, and then those that failed last.
        let mut failed =
            Vec::from_iter(self.partitions.iter_mut().filter(|it| !it.errors.is_empty()));
        failed.sort_by_key(|it| (it.failing_offset.is_none(), std::cmp::Reverse(it.errors[0].at)));
        let each = (MOST_TEXTS / failed.len().max(1)).max(1);
        for (index, partition) in failed.into_iter().enumerate() {
            let kept = if index < MOST_TEXTS { each } else { 0 };
            self.cut |= partition.errors.len() > kept;
            partition.errors.truncate(kept);
            partition.errors.iter_mut().for_each(|error| shorten(&mut error.text));
        }
    }
}
