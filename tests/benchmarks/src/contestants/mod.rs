//! Who competes. A new contestant is a variant here, and a module or a program of its own.

mod hashed_tasks;
mod karafka_route;
pub mod parking;
pub mod program;
mod rdkafka_loop;
#[cfg(feature = "ruststream")]
mod ruststream_service;
mod scheduler;
pub mod sender;
mod table;
#[cfg(feature = "opentelemetry")]
mod traced;
mod viewer;

use std::process::Command;

use anyhow::{Result, bail};
use clap::ValueEnum;
use karafka::routing::RouteOptions;

use self::program::Program;
use crate::job::{Job, Outcome};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Contestant {
    /// A `StreamConsumer` loop with librdkafka's defaults
    Loop,
    /// The same loop, tuned: the baseline
    TunedLoop,
    /// A RustStream service that takes batches, with the tuned loop's properties
    Ruststream,
    /// The same with 100 keyed workers
    RuststreamWorkers,
    /// A franz-go loop with its defaults
    FranzGo,
    /// The same with smaller fetches, a lazier collector and a goroutine for each partition
    TunedFranzGo,
    /// The same with fetches of the default size
    LargeFetchFranzGo,
    /// A loop on the Java client
    Java,
    /// A typed route with default settings
    Karafka,
    /// The route, reading Avro
    Avro,
    /// The route, reading Protobuf
    Protobuf,
    /// A producer that sends `Record::json`
    UntypedSend,
    /// The same with a contract
    TypedSend,
    /// The same with a contract in Avro
    AvroSend,
    /// The same with a contract in Protobuf
    ProtobufSend,
    /// The route with `http` on, and a scrape of `/metrics` each second
    Scraped,
    /// The route with the `opentelemetry` feature, and no subscriber
    Untraced,
    /// The same with a layer that samples nothing
    Unsampled,
    /// The same with a layer that samples everything
    Sampled,
    /// The route with its dashboard on, and its page open
    Watched,
    /// The route with 16 lanes and `keys_per_call = 500`
    BulkLanes,
    /// The tuned loop, with keys hashed to 100 tasks
    HashedTasks,
    /// The route with 100 lanes
    Lanes,
    /// The route with two connections
    TwoConnections,
    /// The route with four connections
    FourConnections,
    /// The route with `#[retry_later]`
    RetryLater,
    /// Such a route whose consumer fails for half of the messages
    Parking,
    /// The route, sending each message on
    Copy,
    /// The same in transactions
    TransactionalCopy,
    /// The same with `#[batch(max = 10000)]`
    LargeTransactions,
    /// A `#[scheduled_messages]` route on one partition
    Scheduler,
    /// The same on 16
    SchedulerOf16,
    /// A lookup table
    Table,
}

impl Contestant {
    pub fn label(self) -> &'static str {
        match self {
            Self::Loop => "rdkafka loop, defaults",
            Self::TunedLoop => "rdkafka loop, tuned",
            Self::Ruststream => "RustStream, tuned",
            Self::RuststreamWorkers => "RustStream, 100 keyed workers",
            Self::FranzGo => "franz-go, defaults",
            Self::TunedFranzGo => "franz-go, tuned",
            Self::LargeFetchFranzGo => "franz-go, tuned, fetches of 1 MiB",
            Self::Java => "Java client, tuned",
            Self::Karafka => "karafka route, defaults",
            Self::Avro => "karafka route, Avro",
            Self::Protobuf => "karafka route, Protobuf",
            Self::UntypedSend => "karafka producer, `Record::json`",
            Self::TypedSend => "karafka producer, a contract in JSON",
            Self::AvroSend => "karafka producer, a contract in Avro",
            Self::ProtobufSend => "karafka producer, a contract in Protobuf",
            Self::Scraped => "karafka route, scraped each second",
            Self::Untraced => "karafka route, `opentelemetry` without a layer",
            Self::Unsampled => "karafka route, traced, nothing sampled",
            Self::Sampled => "karafka route, traced, all sampled",
            Self::Watched => "karafka route, open dashboard",
            Self::BulkLanes => "karafka route, 16 lanes of 500 keys",
            Self::HashedTasks => "rdkafka, keys hashed to 100 tasks",
            Self::Lanes => "karafka route, 100 lanes",
            Self::TwoConnections => "karafka route, 2 connections",
            Self::FourConnections => "karafka route, 4 connections",
            Self::RetryLater => "karafka route, `#[retry_later]`",
            Self::Parking => "karafka route, parking",
            Self::Copy => "karafka route, no transactions",
            Self::TransactionalCopy => "karafka route, transactional",
            Self::LargeTransactions => "karafka route, transactional, batches of 10,000",
            Self::Scheduler => "karafka scheduler, 1 partition",
            Self::SchedulerOf16 => "karafka scheduler, 16 partitions",
            Self::Table => "karafka table",
        }
    }

    /// Those of a scheduler's topic.
    pub fn schedule_partitions(self) -> i32 {
        if self == Self::SchedulerOf16 { 16 } else { 1 }
    }

    pub fn is_ours(self) -> bool {
        self.label().starts_with("karafka")
    }

    pub fn program(self) -> Program {
        match self {
            Self::Ruststream | Self::RuststreamWorkers => Program::With("ruststream"),
            Self::FranzGo | Self::TunedFranzGo | Self::LargeFetchFranzGo => Program::Go,
            Self::Java => Program::Java,
            Self::Untraced | Self::Unsampled | Self::Sampled => Program::With("opentelemetry"),
            _ => Program::This,
        }
    }

    /// The command to run, which takes the job as one more argument.
    pub fn command(self) -> Result<Command> {
        let mut command = self.program().command()?;
        command.arg(self.to_possible_value().expect("no variant is skipped").get_name());
        Ok(command)
    }

    /// Does the job in this process.
    #[tokio::main]
    pub async fn compete(self, job: &Job) -> Result<Outcome> {
        match self {
            Self::Loop => rdkafka_loop::with_defaults(job).await,
            Self::TunedLoop => rdkafka_loop::tuned(job).await,
            Self::Karafka | Self::Copy => {
                karafka_route::run(karafka_route::plain::routes(), job).await
            }
            Self::Avro => {
                karafka_route::run(karafka_route::in_format::<karafka::Avro>(), job).await
            }
            Self::Protobuf => {
                karafka_route::run(karafka_route::in_format::<karafka::Protobuf>(), job).await
            }
            Self::UntypedSend | Self::TypedSend | Self::AvroSend | Self::ProtobufSend => {
                sender::run(self, karafka::Config::new(), job).await
            }
            Self::Scraped => karafka_route::run_scraped(karafka_route::plain::routes(), job).await,
            Self::Watched => karafka_route::run_watched(karafka_route::plain::routes(), job).await,
            Self::BulkLanes => karafka_route::run(karafka_route::bulk_lanes::routes(), job).await,
            Self::TwoConnections => karafka_route::run(karafka_route::multiplexed(2), job).await,
            Self::FourConnections => karafka_route::run(karafka_route::multiplexed(4), job).await,
            Self::RetryLater => karafka_route::run(karafka_route::parking::routes(), job).await,
            Self::Parking => parking::run(job).await,
            Self::TransactionalCopy => {
                karafka_route::run(karafka_route::transactional(RouteOptions::new()), job).await
            }
            Self::LargeTransactions => {
                let options = RouteOptions::new().batch_max(10_000);
                karafka_route::run(karafka_route::transactional(options), job).await
            }
            Self::Scheduler | Self::SchedulerOf16 => {
                scheduler::run(job, self.schedule_partitions()).await
            }
            Self::Table => table::run(job).await,
            Self::HashedTasks => hashed_tasks::run(job).await,
            Self::Lanes => karafka_route::run(karafka_route::lanes::routes(), job).await,
            #[cfg(feature = "ruststream")]
            Self::Ruststream | Self::RuststreamWorkers => ruststream_service::run(job).await,
            #[cfg(feature = "opentelemetry")]
            Self::Untraced => karafka_route::run(karafka_route::plain::routes(), job).await,
            #[cfg(feature = "opentelemetry")]
            Self::Unsampled | Self::Sampled => traced::run(job, self == Self::Sampled).await,
            other => bail!("`{}` runs in another program", other.label()),
        }
    }
}
