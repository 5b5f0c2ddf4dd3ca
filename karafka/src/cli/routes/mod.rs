//! The `routes` command. It connects to nothing.

mod graph;
mod tree;

use super::output::Output;
use crate::operations::routes::AppDescription;
use crate::operations::{Result, RouteIndex};
use crate::plan::Plan;

#[derive(Debug, clap::Args)]
pub(super) struct RoutesCommand {
    #[command(flatten)]
    output: Output,
    /// Print a Mermaid graph of the topics and their consumers
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
}

impl RoutesCommand {
    pub fn run(self, plan: &Plan) -> Result {
        let app = AppDescription::new(plan);
        match self.mermaid {
            true => self.output.narrate(&graph::mermaid(&app, &RouteIndex::new(plan))),
            false => self.output.show(&app),
        }
    }
}
