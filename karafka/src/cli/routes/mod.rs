//! The `routes` command. It connects to nothing.

mod graph;
mod tree;

use super::output::{Output, terminal_safe};
use crate::operations::routes::AppDescription;
use crate::operations::{Result, RouteIndex, asyncapi};
use crate::plan::Plan;

#[derive(Debug, clap::Args)]
pub(super) struct RoutesCommand {
    #[command(flatten)]
    output: Output,
    /// Print a Mermaid graph of the topics and their consumers
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
    /// Print an AsyncAPI 3 document of what the app reads and writes
    #[arg(long, conflicts_with_all = ["json", "mermaid"])]
    asyncapi: bool,
}

impl RoutesCommand {
    pub fn run(self, plan: &Plan) -> Result {
        if self.asyncapi {
            let program = std::env::current_exe().unwrap_or_default();
            let title = program.file_stem().unwrap_or_default().to_string_lossy();
            return self
                .output
                .narrate(&terminal_safe(&format!("{:#}\n", asyncapi::document(plan, &title))));
        }
        let app = AppDescription::new(plan);
        match self.mermaid {
            true => self.output.narrate(&graph::mermaid(&app, &RouteIndex::new(plan))),
            false => self.output.show(&app),
        }
    }
}
