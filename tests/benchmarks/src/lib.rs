//! Compares karafka with other consumers on real Kafka. `docs/performance.md` has the method.

mod chart;
mod contestants;
mod job;
mod order;
mod output;
mod report;
mod tally;
mod workloads;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, ValueEnum};

use crate::contestants::Contestant;
use crate::job::Job;
use crate::report::Report;
use crate::workloads::{Name, Workload};

/// Compares karafka with other consumers, on a broker of its own.
#[derive(Parser)]
struct Arguments {
    /// The workloads to run [default: all]
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Name>,
    /// The contestants to run [default: all]
    #[arg(long, value_delimiter = ',')]
    contestant: Vec<Contestant>,
    /// Measured runs of each contestant
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Messages in each run [default: depends on the workload]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1000..))]
    messages: Option<u64>,
    /// Also draw the drain and keyed workloads, in this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Be one contestant for one run, and print the outcome.
    #[command(hide = true)]
    Compete { contestant: Contestant, job: String },
}

/// Runs the benchmark, or one contestant, as the arguments say.
pub fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(Role::Compete { contestant, job }) = &arguments.role {
        let job: Job = serde_json::from_str(job)?;
        println!("{}", serde_json::to_string(&contestant.compete(&job)?)?);
        return Ok(());
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, whose figures mean nothing: add --release.");
    }

    let entrants = |name: Name| {
        let is_chosen =
            |contestant: &Contestant| or_all(&arguments.contestant).contains(contestant);
        Vec::from_iter(name.contestants().iter().copied().filter(is_chosen))
    };
    let mut names = or_all(&arguments.workload).to_vec();
    names.retain(|&name| !entrants(name).is_empty());
    let programs = names.iter().flat_map(|&name| entrants(name)).map(Contestant::program);
    BTreeSet::from_iter(programs).into_iter().try_for_each(|program| program.build())?;

    let mut charted = Vec::new();
    for name in names {
        // Each has a broker of its own, so that none is slowed by the topics of another.
        let (broker, entrance) = name.broker()?;
        let workload = name.prepare(&broker, entrance, arguments.messages)?;
        let report = measure(&*workload, &entrants(name), arguments.rounds)?;
        println!("{report}");
        charted.extend(name.is_charted().then_some(report));
    }
    if let Some(path) = &arguments.chart {
        std::fs::write(path, chart::svg(&charted)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn measure(workload: &dyn Workload, contestants: &[Contestant], rounds: u32) -> Result<Report> {
    // Whoever came first would pay for the broker's compiler and for a cold page cache.
    eprintln!("{}: warming up", workload.title());
    workload.run(contestants[0])?;

    let mut report = Report::new(workload.title(), contestants);
    let mut turns = contestants.to_vec();
    for round in 1..=rounds {
        for &contestant in &turns {
            let figures = workload.run(contestant)?;
            eprintln!("round {round}, {}: {}", contestant.label(), figures[0]);
            report.add(contestant, figures);
        }
        turns.rotate_left(1);
    }
    Ok(report)
}
