//! The `offsets reset` command.

use super::flags::{Confirmation, SelectionFlags};
use super::output::View;
use super::table::Table;
use crate::operations::offsets::{LeftOutTopic, PartitionReset, ResetPlan, ResetRequest};
use crate::operations::{Context, Position, Result};
use crate::text::Escaped;

#[derive(Debug, clap::Subcommand)]
pub(super) enum OffsetsCommand {
    /// Move a group's offsets, whether it runs or not
    Reset {
        /// Where to: earliest, latest, an offset, or a time with its zone
        #[arg(long, value_name = "POSITION", value_parser = Position::parse)]
        #[arg(allow_negative_numbers = true)]
        to: Position,
        #[command(flatten)]
        flags: SelectionFlags,
        /// Only this partition of each topic; may be repeated
        #[arg(long = "partition", value_name = "N", value_delimiter = ',')]
        #[arg(value_parser = clap::value_parser!(i32).range(0..))]
        partitions: Vec<i32>,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

impl OffsetsCommand {
    pub async fn run(self, context: &Context<'_>) -> Result {
        let Self::Reset { to, flags, partitions, confirmation } = self;
        let request = ResetRequest { selection: flags.selection(), to, partitions };
        let deadline = flags.common.deadline();
        let plan = request.plan(context, deadline).await?;
        confirmation.carry_out(flags.common.output, &plan, plan.apply(deadline)).await
    }
}

impl View for ResetPlan {
    fn text(&self) -> String {
        let mut table = Table::new(["TOPIC", "PARTITION", "FROM", "TO", "LAG AFTER", "NOTE"]);
        for it in &self.partitions {
            let from = it.from.map_or("none".into(), |from| from.to_string());
            table.row([&it.topic, &it.partition, &from, &it.to, &(it.end - it.to), &notes(it)]);
        }
        let total = |of: fn(&PartitionReset) -> i64| {
            self.partitions.iter().map(of).fold(0, i64::saturating_add)
        };
        let mut text = format!(
            "Move the group `{}` to {}:\n\n{table}\n\
             Finished messages that will run again: {}.\n\
             Unfinished messages that will be skipped: {}.\n",
            Escaped(&self.group),
            self.position,
            total(|it| it.repeats),
            total(|it| it.skipped)
        );
        if self.live {
            text += "The group is running, so the owner of each partition moves it.\n";
        }
        for LeftOutTopic { topic, reason } in &self.left_out {
            text += &format!("`{}` is left out: {reason}.\n", Escaped(topic));
        }
        text
    }
}

fn notes(reset: &PartitionReset) -> String {
    let edge = if reset.to == reset.end { "clamped to the end" } else { "clamped to the start" };
    let kept = format!("keeps {} finished", reset.kept_finished);
    let notes = [
        reset.clamped.then_some(edge),
        reset.clears_checkpoint.then_some("loses its checkpoint"),
        (reset.clears_finished && reset.repeats > 0).then_some("loses its finished ranges"),
        (reset.kept_finished > 0).then_some(&*kept),
    ];
    Vec::from_iter(notes.into_iter().flatten()).join(", ")
}
