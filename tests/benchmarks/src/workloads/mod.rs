//! What the contestants are given to do. A new workload is a module and a [`Name`].

mod check;
mod connections;
mod drain;
mod formats;
mod idle;
mod keyed;
mod latency;
mod pages;
mod parked;
mod scale;
mod schedules;
mod slow;
mod tables;
mod tls;
mod transactions;

use anyhow::Result;
use clap::ValueEnum;
use karafka_tests::{Broker, BrokerOptions, MIB, Tuning};

use self::drain::Drain;
use crate::contestants::Contestant;
use crate::job::{Entrance, Outcome, Work};
use crate::report::Figure;

/// How a backlog is written. Batches close by count rather than by time, so the log is alike on
/// every machine.
const BACKLOG: [(&str, &str); 5] = [
    ("compression.type", "lz4"),
    ("batch.num.messages", "1000"),
    ("linger.ms", "3000"),
    // Room for a full batch of each of 1,000 partitions.
    ("queue.buffering.max.messages", "2000000"),
    ("queue.buffering.max.kbytes", "1048576"),
];

pub trait Workload {
    fn title(&self) -> String;

    /// Runs one contestant once. The headline figure comes first.
    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>>;
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Name {
    /// Messages a second from a backlog
    Drain,
    /// Drain, over TLS
    DrainTls,
    /// Drain, of batches that are compressed with zstd
    DrainZstd,
    /// Drain, without decoding
    DrainRaw,
    /// Drain, of messages with a trace context, with and without OpenTelemetry
    Traces,
    /// Drain, of JSON, Avro and Protobuf
    Formats,
    /// Messages a second from a producer, with and without a contract
    Sends,
    /// Bytes fetched for each byte of the log, by slow consumers on 64 partitions and on 256
    Slow,
    /// From the send to the start of the call, at 1,000 messages a second
    Latency,
    /// One partition of messages that sleep, over 1,000 equally likely keys
    KeyedUniform,
    /// The same, with keys by Zipf 0.7
    KeyedSkewed,
    /// The same, with keys by Zipf 1.0
    KeyedHot,
    /// Drain, with a backlog and with ten times as much
    Backlog,
    /// Drain, over 16 partitions and over 1,000
    Partitions,
    /// CPU time with 1,000 partitions and no messages
    Idle,
    /// The time of the dashboard's pages, with 2,000 partitions
    Pages,
    /// What 200 routes add to `cargo check`
    Check,
    /// Drain, through a proxy that adds 20 ms, with 1, 2 and 4 connections
    Connections,
    /// Drain, with and without `#[retry_later]`
    RetryLater,
    /// Parking 100,000 messages, a new owner's start, and their return
    Parked,
    /// Drain's input, copied to another topic
    Transactions,
    /// Lateness and time to load, with a million pending and 1,000 due each second
    Schedules,
    /// Load time, memory and lookup time of a table, with a million rows and with ten million
    Tables,
}

impl Name {
    /// Those that can do it. The others are compared with the first that is chosen.
    pub fn contestants(self) -> &'static [Contestant] {
        use Contestant::*;
        match self {
            Self::Drain => &[
                TunedLoop,
                Loop,
                Ruststream,
                Java,
                TunedFranzGo,
                FranzGo,
                Karafka,
                Scraped,
                Watched,
                BulkLanes,
            ],
            Self::DrainTls | Self::DrainZstd | Self::DrainRaw => {
                &[TunedFranzGo, LargeFetchFranzGo, FranzGo, Karafka]
            }
            Self::Traces => &[Karafka, Untraced, Unsampled, Sampled],
            Self::Formats => &[Karafka, Avro, Protobuf],
            Self::Sends => &[UntypedSend, TypedSend, AvroSend, ProtobufSend],
            Self::Latency => &[TunedLoop, Loop, Karafka],
            Self::KeyedUniform | Self::KeyedSkewed | Self::KeyedHot => {
                &[HashedTasks, RuststreamWorkers, Lanes]
            }
            Self::Backlog | Self::Partitions => &[Karafka, Lanes],
            Self::Idle => &[TunedLoop, Loop, Karafka],
            Self::Pages => &[Watched],
            Self::Check | Self::Slow => &[Karafka],
            Self::Connections => {
                &[TunedFranzGo, LargeFetchFranzGo, Karafka, TwoConnections, FourConnections]
            }
            Self::RetryLater => &[Karafka, RetryLater],
            Self::Parked => &[Parking],
            Self::Transactions => &[Copy, TransactionalCopy, LargeTransactions],
            Self::Schedules => &[Scheduler, SchedulerOf16],
            Self::Tables => &[Table],
        }
    }

    /// Whether it has the peers.
    pub fn is_charted(self) -> bool {
        matches!(self, Self::Drain | Self::KeyedUniform | Self::KeyedSkewed | Self::KeyedHot)
    }

    pub fn broker(self) -> Result<(Broker, Entrance)> {
        let tuned = |tuning| Broker::start(BrokerOptions { tuning, ..BrokerOptions::default() });
        let broker = match self {
            Self::DrainTls => return tls::broker(),
            Self::Connections => connections::distant_broker()?,
            Self::Schedules => tuned(Tuning::ShortPauses)?,
            _ => tuned(Tuning::Throughput)?,
        };
        let entrance = Entrance::plaintext(broker.address());
        Ok((broker, entrance))
    }

    pub fn prepare(
        self,
        broker: &Broker,
        entrance: Entrance,
        messages: Option<u64>,
    ) -> Result<Box<dyn Workload + '_>> {
        Ok(match self {
            Self::Drain => Box::new(Drain::new("drain", broker, messages)),
            Self::DrainTls => Box::new(Drain::new("drain over TLS", broker, messages).at(entrance)),
            Self::DrainZstd => Box::new(Drain::zstd(broker, messages)),
            Self::Traces => Box::new(Drain::traced(broker, messages)),
            Self::DrainRaw => {
                Box::new(Drain::new("drain of raw bytes", broker, messages).doing(Work::Raw))
            }
            Self::Formats => {
                Box::new(formats::Formats::new(broker, messages.unwrap_or(Drain::MESSAGES))?)
            }
            Self::Sends => Box::new(formats::Sends::new(broker, messages.unwrap_or(1_000_000))),
            Self::Slow => Box::new(slow::Slow::new(broker, messages)?),
            Self::Latency => Box::new(latency::Latency::new(broker, messages.unwrap_or(10_000))),
            Self::KeyedUniform => Box::new(keyed::Keyed::new(broker, &keyed::UNIFORM, messages)),
            Self::KeyedSkewed => Box::new(keyed::Keyed::new(broker, &keyed::SKEWED, messages)),
            Self::KeyedHot => Box::new(keyed::Keyed::new(broker, &keyed::HOT, messages)),
            Self::Backlog => Box::new(scale::Scale::backlog(broker, messages)),
            Self::Partitions => Box::new(scale::Scale::partitions(broker, messages)),
            Self::Idle => Box::new(idle::Idle::new(broker)),
            Self::Pages => Box::new(pages::Pages::new(broker)),
            Self::Check => Box::new(check::Check::new()?),
            Self::Connections => Box::new(Drain::new("connections", broker, messages)),
            Self::RetryLater => Box::new(Drain::new("retry later", broker, messages)),
            Self::Parked => {
                Box::new(parked::Parked { broker, parked: messages.unwrap_or(100_000) })
            }
            Self::Transactions => {
                Box::new(transactions::Transactions(Drain::new("transactions", broker, messages)))
            }
            Self::Schedules => Box::new(schedules::Schedules::new(broker, messages)),
            Self::Tables => Box::new(tables::Tables::new(broker, messages)),
        })
    }
}

fn with_rate(outcome: &Outcome) -> Vec<Figure> {
    let value = outcome.thousands_a_second();
    with_costs([Figure { unit: "thousand msg/s", decimals: 0, value }], outcome)
}

/// A workload's own figures, followed by what the run cost.
fn with_costs(figures: impl IntoIterator<Item = Figure>, outcome: &Outcome) -> Vec<Figure> {
    let value = outcome.cpu_seconds * 1e6 / outcome.count as f64;
    let cpu = Figure { unit: "CPU µs/msg", decimals: 2, value };
    figures.into_iter().chain([cpu, peak_memory(outcome)]).collect()
}

fn peak_memory(outcome: &Outcome) -> Figure {
    let value = outcome.peak_resident_bytes as f64 / MIB as f64;
    Figure { unit: "peak RSS MiB", decimals: 0, value }
}
