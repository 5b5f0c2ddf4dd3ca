//! The test broker, for a user to try things on.

use std::convert::Infallible;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use karafka_tests::{Broker, BrokerOptions, Tuning};

/// Runs Apache Kafka on loopback until Ctrl-C. Its data goes with it.
#[derive(Parser)]
struct Arguments {
    /// The port for clients; 0 takes any free one.
    #[arg(long, default_value_t = 9092)]
    port: u16,
}

fn main() -> ExitCode {
    let Err(error) = serve(&Arguments::parse());
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn serve(arguments: &Arguments) -> Result<Infallible> {
    let broker = Broker::start(BrokerOptions {
        port: Some(arguments.port),
        settings: vec!["auto.create.topics.enable=true".into(), "num.partitions=4".into()],
        tuning: Tuning::Throughput,
        ..BrokerOptions::default()
    })?;
    println!("Kafka is listening on {}", broker.address());
    println!("Its log and data are in {}", broker.folder().display());
    println!("Writing to a topic creates it. Ctrl-C stops the broker and removes its data.");
    bail!("the broker ended by itself:\n{}", broker.wait()?)
}
