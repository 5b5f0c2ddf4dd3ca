//! The flags that several commands share.

use std::time::Duration;

use karafka_rules::parse_duration;
use serde::Serialize;

use super::output::{Output, View};
use crate::operations::{Deadline, Result, Selection};
use crate::text::Escaped;

#[derive(Debug, clap::Args)]
pub(super) struct CommonFlags {
    /// Only this topic, by its name on the broker; may be repeated
    #[arg(long = "topic", value_name = "NAME")]
    pub topics: Vec<String>,
    #[command(flatten)]
    pub output: Output,
    /// Give up after this long [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    timeout: Option<Duration>,
}

impl CommonFlags {
    /// Starts the timeout now.
    pub fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout.unwrap_or(Duration::from_secs(30)))
    }

    /// Merges the flags before a subcommand with those after it.
    pub fn followed_by(mut self, later: Self) -> Self {
        self.topics.extend(later.topics);
        self.output.json |= later.output.json;
        Self { timeout: later.timeout.or(self.timeout), ..self }
    }
}

pub(super) fn positive_duration(text: &str) -> std::result::Result<Duration, String> {
    match parse_duration(text) {
        Ok(Duration::ZERO) => Err("give a duration above zero, such as `30s`".to_owned()),
        result => result.map_err(|it| format!("{}; {}", Escaped(&it.message), Escaped(&it.hint))),
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct SelectionFlags {
    /// Only this group, by its name on the broker; may be repeated
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    #[command(flatten)]
    pub common: CommonFlags,
}

impl SelectionFlags {
    pub fn selection(&self) -> Selection {
        Selection { groups: self.groups.clone(), topics: self.common.topics.clone() }
    }
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Confirmation {
    /// Carry out the plan; without this, it is only shown
    #[arg(long)]
    yes: bool,
}

#[derive(Serialize)]
struct Outcome<'a, P> {
    plan: &'a P,
    applied: bool,
    /// What carrying it out gave, unless that is `()`.
    #[serde(skip_serializing_if = "serde_json::Value::is_null")]
    result: serde_json::Value,
    #[serde(skip)]
    closing_line: String,
}

impl Confirmation {
    /// Shows a plan that has nothing to carry out.
    pub fn not_needed(output: Output, plan: &impl View) -> Result {
        output.narrate(&plan.text())?;
        output.show(&Outcome {
            plan,
            applied: false,
            result: ().into(),
            closing_line: String::new(),
        })
    }

    /// Shows `plan`, and awaits `change` only with `--yes`.
    pub async fn carry_out<R: View>(
        self,
        output: Output,
        plan: &impl View,
        change: impl Future<Output = Result<R>>,
    ) -> Result {
        output.narrate(&plan.text())?;
        let (result, closing_line) = match self.yes {
            true => {
                change.await.map(|it| (serde_json::json!(it), format!("\n{}Done.\n", it.text())))?
            }
            false => (().into(), "\nNothing was changed. Add --yes to carry this out.\n".into()),
        };
        output.show(&Outcome { plan, applied: self.yes, result, closing_line })
    }
}

impl View for () {
    fn text(&self) -> String {
        String::new()
    }
}

impl<P: Serialize> View for Outcome<'_, P> {
    fn text(&self) -> String {
        self.closing_line.clone()
    }
}
