//! The plan of `offsets reset`. `docs/commands.md` describes the JSON.

use std::ops::Range;

use serde::Serialize;

use crate::cli::group::Standing;
use crate::cli::output::View;
use crate::cli::position::Position;
use crate::cli::table::Table;
use crate::client::Entry;
use crate::machine::envelope;
use crate::text::Escaped;

#[derive(Serialize)]
pub struct Reset {
    pub group: String,
    pub position: String,
    pub partitions: Vec<Move>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Serialize)]
pub struct Move {
    topic: String,
    partition: i32,
    from: Option<i64>,
    to: i64,
    start: i64,
    end: i64,
    clamped: bool,
    clears_checkpoint: bool,
    clears_finished: bool,
    /// The finished offsets that are delivered again.
    repeats: i64,
    /// The unfinished offsets that are passed over.
    skipped: i64,
    /// The offsets above `to` that stay finished.
    kept_finished: i64,
    #[serde(skip)]
    metadata: Vec<u8>,
}

#[derive(Serialize)]
pub struct LeftOut {
    pub topic: String,
    pub reason: &'static str,
}

impl Move {
    /// `asked` is what `position` means in this partition, and may lie outside the log.
    pub fn new(standing: &Standing, log: Range<i64>, position: Position, asked: i64) -> Self {
        let (from, to) = (standing.committed.unwrap_or(log.start), asked.clamp(log.start, log.end));
        let stored = envelope::open(standing.committed.unwrap_or(-1), &standing.metadata);
        // A member would not trust ranges that reach beyond the log either.
        let is_in_log = stored.finished.last().is_some_and(|last| last.end <= log.end);
        let finished = if is_in_log { &stored.finished[..] } else { &[] };
        let finished_above = Vec::from_iter(within(finished, to..log.end));
        // Whoever goes back, or to the start, wants all from there on to run again.
        let is_forward = to > from && position != Position::Earliest;
        let kept = if is_forward { &finished_above[..] } else { &[] };
        let metadata = envelope::seal(to, kept, b"", envelope::LIMIT);
        let kept_finished = count(envelope::open(to, &metadata).finished);
        let (lost_finished, passed) =
            (count(finished_above) - kept_finished, from.max(log.start)..to);
        Self {
            topic: standing.topic.to_string(),
            partition: standing.partition,
            from: standing.committed,
            to,
            start: log.start,
            end: log.end,
            clamped: to != asked,
            clears_checkpoint: !stored.value.is_empty(),
            clears_finished: !stored.finished.is_empty() && kept_finished == 0,
            repeats: count(Some(to..from.min(log.end))) + lost_finished,
            skipped: count(Some(passed.clone())) - count(within(finished, passed)),
            kept_finished,
            metadata,
        }
    }

    pub fn commit(&self) -> Entry {
        let entry = Entry::new(self.topic.as_str().into(), self.partition, self.to);
        Entry { metadata: self.metadata.clone(), ..entry }
    }

    fn notes(&self) -> String {
        let edge = if self.to == self.end { "clamped to the end" } else { "clamped to the start" };
        let kept = format!("keeps {} finished", self.kept_finished);
        let notes = [
            self.clamped.then_some(edge),
            self.clears_checkpoint.then_some("loses its checkpoint"),
            (self.clears_finished && self.repeats > 0).then_some("loses its finished ranges"),
            (self.kept_finished > 0).then_some(&*kept),
        ];
        Vec::from_iter(notes.into_iter().flatten()).join(", ")
    }
}

fn within(ranges: &[Range<i64>], bounds: Range<i64>) -> impl Iterator<Item = Range<i64>> {
    let cut = ranges.iter().map(move |it| it.start.max(bounds.start)..it.end.min(bounds.end));
    cut.filter(|range| !range.is_empty())
}

fn count(ranges: impl IntoIterator<Item = Range<i64>>) -> i64 {
    ranges.into_iter().map(|range| (range.end - range.start).max(0)).sum()
}

impl View for Reset {
    fn text(&self) -> String {
        let mut table = Table::new(["TOPIC", "PARTITION", "FROM", "TO", "LAG AFTER", "NOTE"]);
        for it in &self.partitions {
            let from = it.from.map_or("none".into(), |from| from.to_string());
            table.row([&it.topic, &it.partition, &from, &it.to, &(it.end - it.to), &it.notes()]);
        }
        let total =
            |of: fn(&Move) -> i64| self.partitions.iter().map(of).fold(0, i64::saturating_add);
        let mut text = format!(
            "Move the group `{}` to {}:\n\n{table}\n\
             Finished messages that will run again: {}.\n\
             Unfinished messages that will be skipped: {}.\n",
            Escaped(&self.group),
            self.position,
            total(|it| it.repeats),
            total(|it| it.skipped)
        );
        for LeftOut { topic, reason } in &self.left_out {
            text += &format!("`{}` is left out: {reason}.\n", Escaped(topic));
        }
        text
    }
}
