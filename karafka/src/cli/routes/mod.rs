//! The `routes` command. It connects to nothing.

mod graph;
mod outline;
mod tree;

use clap::{Arg, ArgAction, Command};

use self::outline::Outline;
use super::arguments::Levels;
use super::error::Result;
use super::output::Output;
use crate::ConfigError;
use crate::plan::Plan;

pub(super) const NAME: &str = "routes";
const MERMAID: &str = "mermaid";

pub(super) fn grammar() -> Command {
    let json = Output::flag();
    let mermaid = (Arg::new(MERMAID).long(MERMAID).action(ArgAction::SetTrue))
        .conflicts_with(json.get_id())
        .help("Print a Mermaid graph of the topics and their consumers");
    Command::new(NAME).about("Show the routes, with their effective options").args([json, mermaid])
}

#[derive(Debug)]
pub(super) struct Request {
    is_graph: bool,
    output: Output,
}

impl Request {
    pub fn read(arguments: Levels<'_>) -> Self {
        Self { is_graph: arguments.is_set(MERMAID), output: Output::read(arguments) }
    }
}

pub(super) fn run(plan: std::result::Result<Plan, ConfigError>, request: Request) -> Result {
    let plan = plan?;
    let outline = Outline::of(&plan);
    match request.is_graph {
        true => request.output.narrate(&graph::mermaid(&outline)),
        false => request.output.show(&outline),
    }
}
