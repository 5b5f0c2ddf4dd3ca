//! The `schemas` commands.

use super::flags::{CommonFlags, Confirmation};
use super::output::View;
use crate::operations::Result;
use crate::operations::schemas::{self, SchemasPlan, SubjectPlan, SubjectState};
use crate::plan::Plan;
use crate::text::Escaped;

#[derive(Debug, clap::Subcommand)]
pub(super) enum SchemasCommand {
    /// Show what `apply` would register, and fail if a contract does not fit
    Plan(CommonFlags),
    /// Register the schemas of the contracts that the app writes
    Apply {
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        flags: CommonFlags,
    },
}

impl SchemasCommand {
    pub async fn run(self, plan: &Plan) -> Result {
        let (Self::Plan(flags) | Self::Apply { flags, .. }) = &self;
        let (output, deadline) = (flags.output, flags.deadline());
        let plan = schemas::plan(plan, &flags.topics, deadline).await?;
        match self {
            Self::Plan(_) => output.show(&plan)?,
            Self::Apply { .. } if plan.changes() == 0 || plan.problems() > 0 => {
                Confirmation::not_needed(output, &plan)?;
            }
            Self::Apply { confirmation, .. } => {
                confirmation.carry_out(output, &plan, plan.apply(deadline)).await?;
            }
        }
        plan.verdict()
    }
}

impl View for SchemasPlan {
    fn text(&self) -> String {
        let mut text = String::from_iter(self.subjects.iter().map(SubjectPlan::text));
        for name in &self.unused {
            text +=
                &format!("{name}: left out, since no route reads it or has it in `#[produces]`\n");
        }
        let plural =
            |count, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let summary = match (self.changes(), self.problems()) {
            (_, problems @ 1..) => plural(problems, "problem"),
            (0, _) => "Nothing to register".into(),
            (changes, _) => plural(changes, "schema") + " to register",
        };
        format!("{text}\n{summary}.\n")
    }
}

impl View for SubjectPlan {
    fn text(&self) -> String {
        let state = match (self.state, self.version, &self.compatibility) {
            (SubjectState::Read, ..) => "only read".into(),
            (SubjectState::Registered, version, _) => {
                format!("registered as version {}", version.unwrap_or_default())
            }
            (SubjectState::New, _, Some(rule)) => format!("a new version, under the rule {rule}"),
            (SubjectState::New, ..) => "a new subject".into(),
            (SubjectState::Incompatible, ..) => "incompatible".into(),
        };
        let cluster = self.cluster.as_ref().map(|name| format!(" on cluster {name}"));
        let subject = self.subject.as_ref().unwrap_or(&self.topic);
        let title =
            format!("{subject}{} ({}): {state}", cluster.unwrap_or_default(), self.contract);
        let problems = self.problems.iter().map(|text| format!("  ! {text}"));
        let warnings = self.warnings.iter().map(|text| format!("  ! warning: {text}"));
        let lines = [title].into_iter().chain(problems).chain(warnings);
        lines.map(|line| format!("{}\n", Escaped(&line))).collect()
    }
}
