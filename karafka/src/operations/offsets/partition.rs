//! What a reset does to one partition.

use std::ops::Range;

use serde::Serialize;

use crate::client::Entry;
use crate::machine::envelope;
use crate::operations::Position;
use crate::operations::group_offsets::PartitionOffsets;

#[derive(Serialize)]
pub struct PartitionReset {
    pub topic: String,
    pub partition: i32,
    pub from: Option<i64>,
    pub to: i64,
    pub start: i64,
    pub end: i64,
    pub clamped: bool,
    pub clears_checkpoint: bool,
    pub clears_finished: bool,
    /// The finished offsets that are delivered again.
    pub repeats: i64,
    /// The unfinished offsets that are passed over.
    pub skipped: i64,
    /// The offsets above `to` that stay finished.
    pub kept_finished: i64,
    #[serde(skip)]
    metadata: Vec<u8>,
}

impl PartitionReset {
    /// `asked` is what `position` means in this partition, and may lie outside the log. A live
    /// reset is a seek, which keeps the checkpoint and no finished range.
    pub fn new(
        current: &PartitionOffsets,
        log: Range<i64>,
        position: Position,
        asked: i64,
        is_live: bool,
    ) -> Self {
        let (from, to) = (current.committed.unwrap_or(log.start), asked.clamp(log.start, log.end));
        let stored = envelope::open(current.committed.unwrap_or(-1), &current.metadata);
        // Ranges that reach beyond the log's end are ignored, as a running consumer ignores them.
        let is_in_log = stored.finished.last().is_some_and(|last| last.end <= log.end);
        let finished = if is_in_log { &stored.finished[..] } else { &[] };
        let finished_above = Vec::from_iter(within(finished, to..log.end));
        // After a move back or to `earliest`, every message from the new offset on runs again.
        let is_forward = to > from && position != Position::Earliest;
        let kept = if is_forward && !is_live { &finished_above[..] } else { &[] };
        let metadata = envelope::seal(to, kept, b"", envelope::LIMIT);
        let kept_finished = count(envelope::open(to, &metadata).finished);
        let (lost_finished, jumped) =
            (count(finished_above) - kept_finished, from.max(log.start)..to);
        Self {
            topic: current.topic.to_string(),
            partition: current.partition,
            from: current.committed,
            to,
            start: log.start,
            end: log.end,
            clamped: to != asked,
            clears_checkpoint: !stored.value.is_empty() && !is_live,
            clears_finished: !stored.finished.is_empty() && kept_finished == 0,
            repeats: count(Some(to..from.min(log.end))) + lost_finished,
            skipped: count(Some(jumped.clone())) - count(within(finished, jumped)),
            kept_finished,
            metadata,
        }
    }

    pub fn commit(&self) -> Entry {
        let entry = Entry::new(self.topic.as_str().into(), self.partition, self.to);
        Entry { metadata: self.metadata.clone(), ..entry }
    }
}

fn within(ranges: &[Range<i64>], bounds: Range<i64>) -> impl Iterator<Item = Range<i64>> {
    let cut = ranges.iter().map(move |it| it.start.max(bounds.start)..it.end.min(bounds.end));
    cut.filter(|range| !range.is_empty())
}

fn count(ranges: impl IntoIterator<Item = Range<i64>>) -> i64 {
    ranges.into_iter().map(|range| (range.end - range.start).max(0)).sum()
}
