//! The chaos run of `docs/chaos.md`. It starts this same program as its apps.

mod app;
mod consumers;
mod witness;

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use karafka_tests::chaos::workload::VARIANT_VARIABLE;
use karafka_tests::chaos::{self, Options};

/// Kills, freezes and cuts off three apps and three brokers on loopback, and checks the promises.
///
/// The exit code is 0 if they held, 1 if not, and 2 if the run itself broke down.
#[derive(Parser)]
struct Arguments {
    /// Chooses the faults, the input and the group protocol.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How long the faults go on, such as `10m`.
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Makes the runtime commit one message too far, so that the run must fail.
    #[arg(long)]
    plant_early_commit: bool,
    /// Makes the runtime hand out messages whose key is parked, so that the run must fail.
    #[arg(long)]
    plant_overtaking: bool,
    /// Runs one of the apps with this `chaos` program, from another build.
    #[arg(long, value_name = "PATH")]
    other_build: Option<PathBuf>,
    /// Keeps the evidence of a run that passes, too.
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    if let Ok(variant) = env::var(VARIANT_VARIABLE) {
        return app::serve(serde_json::from_str(&variant).expect("a variant from the run"));
    }
    run(&Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    let &Arguments { seed, duration, plant_early_commit, plant_overtaking, keep, .. } = arguments;
    // The apps start in folders of their own.
    let other_build = arguments.other_build.as_ref().map(fs::canonicalize).transpose();
    let other_build = other_build.context("cannot find the program of `--other-build`")?;
    let folder =
        tempfile::Builder::new().prefix(&format!("karafka-chaos-{seed}-")).tempdir()?.keep();
    println!("{:<10} {}", "evidence", folder.display());
    // A build during the run replaces this program's file.
    let copy = tempfile::Builder::new().prefix("app-").tempdir_in(&folder)?;
    let app = copy.path().join("chaos");
    fs::hard_link(env::current_exe()?, &app)
        .or_else(|_| fs::copy(env::current_exe()?, &app).map(drop))?;

    let options = Options {
        seed,
        duration,
        plants_early_commits: plant_early_commit,
        plants_overtaking: plant_overtaking,
        app,
        other_build,
    };
    let report = chaos::run(&options, &folder)?;
    println!("{report}");
    if report.has_passed() && !keep {
        fs::remove_dir_all(folder)?;
    }
    Ok(if report.has_passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
