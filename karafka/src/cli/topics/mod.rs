//! The `topics` command, which brings each cluster to the declared state.

mod apply;
mod difference;
mod survey;
mod view;
mod wanted;

use clap::Command;

use super::arguments::Levels;
use super::clients::Clients;
use super::confirmation::Confirmation;
use super::deadline::Deadline;
use super::error::Result;
use super::output::Output;
use super::selection::Selection;
use crate::ConfigError;
use crate::plan::Plan;

pub(super) const NAME: &str = "topics";
const APPLY: &str = "apply";
const TOPIC: &str = "topic";

pub(super) fn grammar() -> Command {
    let shared = || [Selection::flag(TOPIC), Output::flag(), Deadline::flag()];
    let plan = Command::new("plan").about("Show what `apply` would change").args(shared());
    let apply = Command::new(APPLY).about("Create topics, add partitions and change settings");
    (Command::new(NAME).about("Bring the topics to their declared state"))
        .subcommand_required(true)
        .subcommands([plan, apply.arg(Confirmation::flag()).args(shared())])
}

#[derive(Debug)]
pub(super) struct Request {
    topics: Selection,
    /// `None` for `plan`.
    apply: Option<Confirmation>,
    output: Output,
    deadline: Deadline,
}

impl Request {
    pub fn read(arguments: Levels<'_>) -> Self {
        Self {
            topics: Selection::read(TOPIC, arguments),
            apply: (arguments.subcommand() == Some(APPLY)).then(|| Confirmation::read(arguments)),
            output: Output::read(arguments),
            deadline: Deadline::read(arguments),
        }
    }
}

pub(super) async fn run(plan: std::result::Result<Plan, ConfigError>, request: Request) -> Result {
    let Request { topics, apply, output, deadline } = request;
    let plan = plan?;
    let clients = Clients::of(&plan)?;
    let wanted = topics.choose("topic", wanted::all(&plan), |it| &it.topic)?;
    let admins = survey::Admins::connect(&clients, &wanted)?;
    let changes = deadline.bound("the topics are not described", admins.survey(&wanted)).await?;
    match apply {
        None => output.show(&changes),
        Some(_) if changes.is_empty() => Confirmation::not_needed(output, &changes),
        Some(confirmation) => {
            let unfinished = "not all changes are confirmed; `topics plan` shows what is left";
            let change = deadline.bound(unfinished, apply::all(&admins, &changes));
            confirmation.carry_out(output, &changes, change).await
        }
    }
}
