//! What the contestants are given to do. A new workload is a module and a [`Name`].

mod connections;
mod drain;
mod keyed;
mod latency;
mod schedules;
mod transactions;

use anyhow::Result;
use clap::ValueEnum;
use karafka_tests::{Broker, BrokerOptions, MIB, Tuning};

use self::drain::Drain;
use crate::contestants::Contestant;
use crate::job::Outcome;
use crate::report::Figure;

/// How a backlog is written. Batches close by count rather than by time, so the log is alike on
/// every machine.
const BACKLOG: [(&str, &str); 3] =
    [("compression.type", "lz4"), ("batch.num.messages", "1000"), ("linger.ms", "1000")];

pub trait Workload {
    fn title(&self) -> String;

    /// Those that can do it. The first is the baseline.
    fn contestants(&self) -> &'static [Contestant];

    /// Runs one contestant once. The headline figure comes first.
    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>>;
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Name {
    /// Messages a second from a backlog
    Drain,
    /// From the send to the start of the call, at 1,000 messages a second
    Latency,
    /// One partition of messages that sleep, over 1,000 equally likely keys
    KeyedUniform,
    /// The same, with keys by Zipf 0.7
    KeyedSkewed,
    /// The same, with keys by Zipf 1.0
    KeyedHot,
    /// Drain, through a proxy that adds 20 ms, with 1, 2 and 4 connections
    Connections,
    /// Drain's input, copied to another topic
    Transactions,
    /// Lateness and time to load, with a million pending and 1,000 due each second
    Schedules,
}

impl Name {
    /// The broker of a workload that cannot use the common one.
    pub fn own_broker(self) -> Result<Option<Broker>> {
        match self {
            Self::Connections => connections::distant_broker().map(Some),
            Self::Schedules => {
                Broker::start(BrokerOptions { tuning: Tuning::ShortPauses, ..Default::default() })
                    .map(Some)
            }
            _ => Ok(None),
        }
    }

    pub fn prepare(self, broker: &Broker, messages: Option<u64>) -> Box<dyn Workload + '_> {
        match self {
            Self::Drain => Box::new(Drain::new("drain", drain::CONTESTANTS, broker, messages)),
            Self::Connections => {
                Box::new(Drain::new("connections", connections::CONTESTANTS, broker, messages))
            }
            Self::Transactions => {
                let input = Drain::new("transactions", transactions::CONTESTANTS, broker, messages);
                Box::new(transactions::Transactions(input))
            }
            Self::Schedules => Box::new(schedules::Schedules::new(broker, messages)),
            Self::Latency => Box::new(latency::Latency::new(broker, messages.unwrap_or(10_000))),
            Self::KeyedUniform => Box::new(keyed::Keyed::new(broker, &keyed::UNIFORM, messages)),
            Self::KeyedSkewed => Box::new(keyed::Keyed::new(broker, &keyed::SKEWED, messages)),
            Self::KeyedHot => Box::new(keyed::Keyed::new(broker, &keyed::HOT, messages)),
        }
    }
}

/// A workload's own figures, followed by what the run cost.
fn with_costs(figures: impl IntoIterator<Item = Figure>, outcome: &Outcome) -> Vec<Figure> {
    let cpu = outcome.cpu_seconds * 1e6 / outcome.count as f64;
    let memory = outcome.peak_resident_bytes as f64 / MIB as f64;
    let costs = [
        Figure { unit: "CPU µs/msg", decimals: 2, value: cpu },
        Figure { unit: "peak RSS MiB", decimals: 0, value: memory },
    ];
    figures.into_iter().chain(costs).collect()
}
