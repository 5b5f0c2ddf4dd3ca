//! The commands `pause`, `resume`, `retry` and `skip`.

use std::time::Duration;

use super::flags::{Confirmation, SelectionFlags, positive_duration};
use super::output::View;
use crate::operations::orders::{Action, OrderKind, OrderPlan, OrderRecord, OrderRequest};
use crate::operations::{Context, Result};
use crate::text::Escaped;

#[derive(Debug, clap::Subcommand)]
pub(super) enum OrderCommand {
    /// Stop handing out a topic's messages, through restarts too
    Pause {
        #[command(flatten)]
        scope: Scope,
        /// Resume by itself after this long
        #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
        duration: Option<Duration>,
    },
    /// End a pause
    Resume(Scope),
    /// End a topic's backoffs now
    Retry(Scope),
    /// Finish one stuck message, and keep a copy of it
    Skip {
        /// The message's partition
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
        partition: i32,
        /// The message's offset
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
        offset: i64,
        #[command(flatten)]
        flags: SelectionFlags,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

#[derive(Debug, clap::Args)]
pub(super) struct Scope {
    /// Only this partition
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    #[command(flatten)]
    flags: SelectionFlags,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl OrderCommand {
    pub async fn run(self, context: &Context<'_>) -> Result {
        let (kind, flags, confirmation) = match self {
            Self::Pause { scope: Scope { partition, flags, confirmation }, duration } => {
                (OrderKind::Pause { partition, duration }, flags, confirmation)
            }
            Self::Resume(it) => {
                (OrderKind::Resume { partition: it.partition }, it.flags, it.confirmation)
            }
            Self::Retry(it) => {
                (OrderKind::Retry { partition: it.partition }, it.flags, it.confirmation)
            }
            Self::Skip { partition, offset, flags, confirmation } => {
                (OrderKind::Skip { partition, offset }, flags, confirmation)
            }
        };
        let (request, deadline) =
            (OrderRequest { selection: flags.selection(), kind }, flags.common.deadline());
        let plan = request.plan(context, deadline).await?;
        confirmation.carry_out(flags.common.output, &plan, plan.apply(deadline)).await
    }
}

impl View for OrderPlan {
    fn text(&self) -> String {
        let (group, action) = (Escaped(&self.group), self.action.to_string());
        let mut text = format!("Order the group `{group}` to {}.\n", Escaped(&action));
        if let Action::Pause { for_millis: None, .. } = self.action {
            text += "It holds until `resume`, through restarts and rebalances.\n";
        }
        if let Some((message, topic)) = self.message.as_ref().zip(self.kept_in.as_ref()) {
            let (message, topic) = (message.text(), Escaped(topic));
            text +=
                &format!("\n{message}\nThe consumer does not get it. A copy goes to `{topic}`.\n");
        }
        text
    }
}

impl View for OrderRecord {
    fn text(&self) -> String {
        let lines = self.results.iter().map(|it| &it.result).filter_map(|it| {
            let kept = it
                .kept
                .as_ref()
                .map(|it| format!("kept in {}/{} at {}", it.topic, it.partition, it.offset));
            let line = format!("{}/{}: {}.", it.topic, it.partition, kept.or(it.note.clone())?);
            Some(format!("{}\n", Escaped(&line)))
        });
        match self.results.is_empty() {
            true => "No running process holds it now.\n".into(),
            false => lines.collect(),
        }
    }
}
