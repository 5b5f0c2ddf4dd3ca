//! The plan of `offsets reset`. `docs/commands.md` describes the JSON.

use std::ops::Range;

use serde::Serialize;

use crate::cli::group::Standing;
use crate::cli::output::View;
use crate::cli::table::Table;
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
}

#[derive(Serialize)]
pub struct LeftOut {
    pub topic: String,
    pub reason: &'static str,
}

impl Move {
    pub fn new(standing: &Standing, log: Range<i64>, to: i64, clamped: bool) -> Self {
        let stored = envelope::open(standing.committed.unwrap_or(-1), &standing.metadata);
        Self {
            topic: standing.topic.to_string(),
            partition: standing.partition,
            from: standing.committed,
            to,
            start: log.start,
            end: log.end,
            clamped,
            clears_checkpoint: !stored.value.is_empty(),
            clears_finished: !stored.finished.is_empty(),
        }
    }

    fn notes(&self) -> String {
        let edge = if self.to == self.end { "clamped to the end" } else { "clamped to the start" };
        let notes = [
            self.clamped.then_some(edge),
            self.clears_checkpoint.then_some("loses its checkpoint"),
            self.clears_finished.then_some("loses its finished ranges"),
        ];
        Vec::from_iter(notes.into_iter().flatten()).join(", ")
    }
}

impl View for Reset {
    fn text(&self) -> String {
        let mut table = Table::new(["TOPIC", "PARTITION", "FROM", "TO", "LAG AFTER", "NOTE"]);
        for it in &self.partitions {
            let from = it.from.map_or("none".into(), |from| from.to_string());
            table.row([&it.topic, &it.partition, &from, &it.to, &(it.end - it.to), &it.notes()]);
        }
        let mut text = format!(
            "Move the group `{}` to {}:\n\n{table}\n\
             The checkpoints and finished ranges of these partitions are cleared.\n",
            Escaped(&self.group),
            self.position
        );
        for LeftOut { topic, reason } in &self.left_out {
            text += &format!("`{}` is left out: {reason}.\n", Escaped(topic));
        }
        text
    }
}
