//! The `topics` commands.

use super::flags::{CommonFlags, Confirmation};
use super::output::View;
use crate::operations::topics::{self, TopicChange, TopicPlan, TopicRole, TopicsPlan};
use crate::operations::{Context, Result};

use crate::text::Escaped;

#[derive(Debug, clap::Subcommand)]
pub(super) enum TopicsCommand {
    /// Show what `apply` would change
    Plan(CommonFlags),
    /// Create topics, add partitions and change settings
    Apply {
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        flags: CommonFlags,
    },
}

impl TopicsCommand {
    pub async fn run(self, context: &Context<'_>) -> Result {
        let (Self::Plan(flags) | Self::Apply { flags, .. }) = &self;
        let (output, deadline) = (flags.output, flags.deadline());
        let plan = topics::plan(context, &flags.topics, deadline).await?;
        match self {
            Self::Plan(_) => output.show(&plan),
            Self::Apply { .. } if plan.is_empty() => Confirmation::not_needed(output, &plan),
            Self::Apply { confirmation, .. } => {
                confirmation.carry_out(output, &plan, plan.apply(deadline)).await
            }
        }
    }
}

impl View for TopicsPlan {
    fn text(&self) -> String {
        let count = |of: fn(&TopicPlan) -> usize| self.topics.iter().map(of).sum::<usize>();
        let mut summary = match count(|entry| entry.changes.len()) {
            0 => "Nothing to change".into(),
            1 => "1 change".into(),
            changes => format!("{changes} changes"),
        };
        if let impossible @ 1.. = count(|entry| entry.impossible.len()) {
            summary += &format!("; {impossible} cannot be made");
        }
        format!("{}\n{summary}.\n", self.topics.iter().map(TopicPlan::text).collect::<String>())
    }
}

impl View for TopicPlan {
    fn text(&self) -> String {
        let mut lines = Vec::from_iter(self.changes.iter().flat_map(change_lines));
        lines.extend(self.impossible.iter().map(|text| format!("! cannot: {text}")));
        let state = match (&self.state, lines.is_empty()) {
            (TopicRole::Declared, true) => "as declared",
            (TopicRole::Declared, false) if !self.exists => "does not exist",
            (TopicRole::Declared, false) => "not as declared",
            (TopicRole::DeadLetters, _) => "takes dead letters",
            (TopicRole::Control, _) => "takes orders",
            (TopicRole::Undeclared, _) => "not declared",
        };
        lines.extend(self.warnings.iter().map(|text| format!("! warning: {text}")));
        let lines = lines.iter().map(|line| format!("  {}\n", Escaped(line)));
        format!("{}: {state}\n{}", Escaped(&self.title()), lines.collect::<String>())
    }
}

fn change_lines(change: &TopicChange) -> Vec<String> {
    match change {
        TopicChange::Create { partitions, replication, config } => {
            let [partitions, replication] = [partitions, replication]
                .map(|number| number.map_or("default".into(), |it| it.to_string()));
            let first = format!("+ create: partitions={partitions}, replication={replication}");
            let settings = config.iter().map(|(name, value)| format!("    {name}={value}"));
            [first].into_iter().chain(settings).collect()
        }
        TopicChange::AddPartitions { from, to } => vec![format!("~ partitions: {from} -> {to}")],
        TopicChange::Set { name, from, to } => vec![format!("~ {name}: {from} -> {to}")],
    }
}
