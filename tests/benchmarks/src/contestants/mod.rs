//! Who competes. A new contestant is a variant here, and a module or a program of its own.

mod karafka_route;
mod rdkafka_loop;

use std::env;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::job::{Job, Outcome};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Contestant {
    /// A `StreamConsumer` loop with librdkafka's defaults
    Loop,
    /// The same loop, tuned: the baseline
    TunedLoop,
    /// A typed route with default settings
    Karafka,
}

impl Contestant {
    pub const BASELINE: Self = Self::TunedLoop;

    pub fn label(self) -> &'static str {
        match self {
            Self::Loop => "rdkafka loop, defaults",
            Self::TunedLoop => "rdkafka loop, tuned (baseline)",
            Self::Karafka => "karafka route, defaults",
        }
    }

    /// The program to run, which takes the job as one more argument.
    pub fn command(self) -> Result<Command> {
        let name = self.to_possible_value().expect("no variant is skipped");
        let mut command = Command::new(env::current_exe()?);
        command.args(["compete", name.get_name()]);
        Ok(command)
    }

    /// Does the job in this process.
    #[tokio::main]
    pub async fn compete(self, job: &Job) -> Result<Outcome> {
        match self {
            Self::Loop => rdkafka_loop::with_defaults(job).await,
            Self::TunedLoop => rdkafka_loop::tuned(job).await,
            Self::Karafka => karafka_route::with_defaults(job).await,
        }
    }
}
