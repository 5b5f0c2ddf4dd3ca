//! The `dead-letters` commands.

mod copies;
pub(super) mod letter;
mod list;
mod queue;
mod replay;
mod sending;

use clap::{Arg, ArgAction, Command, value_parser};

use super::arguments::Levels;
use super::choice::{Choice, Routes};
use super::clients::Clients;
use super::confirmation::Confirmation;
use super::deadline::Deadline;
use super::error::{CommandError, Result};
use super::output::Output;
use super::position::Position;
use crate::ConfigError;
use crate::plan::Plan;

pub(super) const NAME: &str = "dead-letters";
const REPLAY: &str = "replay";
const LIMIT: &str = "limit";
const ALL: &str = "all";
const FROM: &str = "from";

pub(super) fn grammar() -> Command {
    let limit = (Arg::new(LIMIT).long(LIMIT).value_name("N"))
        .value_parser(value_parser!(u32).range(1..=100_000))
        .help("List this many, the oldest first [default: 50]");
    let all = (Arg::new(ALL).long(ALL).action(ArgAction::SetTrue))
        .help("Include the letters that a replay has passed");
    let from = Position::flag(FROM, "Begin here, and not where the last replay ended");
    let commands = [
        Command::new("list").about("Show the letters that wait for a replay").args([limit, all]),
        (Command::new(REPLAY).about("Send them back to where they came from"))
            .args([from, Confirmation::flag()]),
    ];
    let shared = |it: Command| it.args(Choice::flags()).args([Output::flag(), Deadline::flag()]);
    (Command::new(NAME).about("Show failed messages, and send them back"))
        .subcommand_required(true)
        .subcommands(commands.map(shared))
}

#[derive(Debug)]
pub(super) struct Request {
    action: Action,
    choice: Choice,
    output: Output,
    deadline: Deadline,
}

#[derive(Debug)]
enum Action {
    List { limit: usize, all: bool },
    Replay { from: Option<Position>, confirmation: Confirmation },
}

impl Request {
    pub fn read(arguments: Levels<'_>) -> Self {
        let action = match arguments.subcommand() {
            Some(REPLAY) => Action::Replay {
                from: arguments.last(FROM),
                confirmation: Confirmation::read(arguments),
            },
            _ => Action::List {
                limit: arguments.last::<u32>(LIMIT).unwrap_or(50) as usize,
                all: arguments.is_set(ALL),
            },
        };
        Self {
            action,
            choice: Choice::read(arguments),
            output: Output::read(arguments),
            deadline: Deadline::read(arguments),
        }
    }
}

pub(super) async fn run(plan: std::result::Result<Plan, ConfigError>, request: Request) -> Result {
    let (plan, Request { action, choice, output, deadline }) = (plan?, request);
    let (clients, routes) = (Clients::of(&plan)?, Routes::of(&plan)?);
    let mut chosen = choice.among(&routes)?;
    chosen.retain(|it| it.route.options.dead_letter_queue.is_some());
    if chosen.is_empty() {
        return Err(CommandError::usage(
            "none of the chosen routes has a dead-letter topic",
            "choose one that has a `#[dead_letter_queue]`, by the topic that it reads",
        ));
    }
    match action {
        Action::List { limit, all } => {
            output.show(&list::read(&clients, &chosen, limit, all, deadline).await?)
        }
        Action::Replay { from, confirmation } => {
            let replay =
                replay::plan(&clients, &chosen, choice.names_topics(), from, deadline).await?;
            let change = sending::send(&clients, &replay, deadline);
            confirmation.carry_out(output, &replay, change).await
        }
    }
}
