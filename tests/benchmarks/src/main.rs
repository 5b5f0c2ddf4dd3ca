//! Compares karafka with hand-written loops on real Kafka. `docs/performance.md` has the method.

mod contestants;
mod job;
mod order;
mod output;
mod report;
mod tally;
mod workloads;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use karafka_tests::{Broker, BrokerOptions, Tuning};

use crate::contestants::Contestant;
use crate::job::Job;
use crate::report::Report;
use crate::workloads::{Name, Workload};

/// Compares karafka with hand-written rdkafka loops, on a broker of its own.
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
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Be one contestant for one run, and print the outcome.
    #[command(hide = true)]
    Compete { contestant: Contestant, job: String },
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(Role::Compete { contestant, job }) = &arguments.role {
        let job: Job = serde_json::from_str(job)?;
        println!("{}", serde_json::to_string(&contestant.compete(&job)?)?);
        return Ok(());
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, whose figures mean nothing: add --release.");
    }

    let nearby =
        Broker::start(BrokerOptions { tuning: Tuning::Throughput, ..BrokerOptions::default() })?;
    for name in or_all(&arguments.workload) {
        let own = name.own_broker()?;
        let workload = name.prepare(own.as_ref().unwrap_or(&nearby), arguments.messages);
        let mut contestants = workload.contestants().to_vec();
        contestants.retain(|contestant| or_all(&arguments.contestant).contains(contestant));
        if !contestants.is_empty() {
            println!("{}", measure(&*workload, &contestants, arguments.rounds)?);
        }
    }
    Ok(())
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn measure(workload: &dyn Workload, contestants: &[Contestant], rounds: u32) -> Result<Report> {
    // Whoever came first would pay for the broker's compiler and for a cold page cache.
    eprintln!("{}: warming up", workload.title());
    let baseline = workload.contestants()[0];
    workload.run(baseline)?;

    let mut report = Report::new(workload.title(), baseline, contestants);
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
