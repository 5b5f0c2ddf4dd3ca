//! A framework for Kafka applications.
//!
//! 1. Write a struct with [`#[consumer]`](macro@consumer), and implement [`Consumer`] for it.
//! 2. Give it a topic and a consumer group in a [`#[routes]`](macro@routes) module.
//! 3. Run that table with an [`App`], which takes its settings from a [`Config`].
//!
//! The repository's README has a complete app, and its `docs` folder the manual.
//!
//! # Cargo features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `avro` | off | The `Avro` format, with the Schema Registry client |
//! | `cli` | on | `App::cli`: flags, signals and log output |
//! | `http` | on | The `http` setting: `/live`, `/health` and `/metrics`; `AppHandle::prometheus` |
//! | `opentelemetry` | off | `send` and `process` spans, joined by W3C headers |
//! | `protobuf` | off | The `Protobuf` format, with the Schema Registry client |
//! | `schema-registry` | off | That client, and the `JsonSchema` format |
//! | `testing` | off | The `testing` module, which runs routes without a broker |
//! | `tls` | on | TLS and SCRAM, through the system's OpenSSL |

// Lets the macros' output name this crate in its own tests.
extern crate self as karafka;

mod app;
mod chunk;
#[cfg(feature = "cli")]
mod cli;
mod client;
mod cluster;
mod config;
mod consumer;
mod contract;
mod credentials;
#[cfg(feature = "dashboard")]
mod dashboard;
mod error;
mod event;
mod fetch;
mod format;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod header;
mod kafka;
#[cfg(test)]
mod layers;
mod listener;
mod lookup;
mod machine;
#[cfg(feature = "testing")]
mod memory;
mod monitor;
#[cfg(feature = "cli")]
mod operations;
mod orders;
mod outcome;
mod plan;
mod producer;
#[cfg(test)]
mod promised;
mod properties;
mod record;
mod recurring;
mod registry;
pub mod routing;
mod schedule;
mod scheduler;
mod schema;
#[cfg(all(test, feature = "testing"))]
mod simulation;
mod state;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod time;
#[cfg(feature = "tls")]
mod tls;
mod token;
mod trace;
mod worker;

pub use app::{App, AppHandle, Status};
pub use config::{Config, ConfigError};
pub use consumer::{
    Batch, CommitError, Consumer, Ctx, Decision, Filter, Message, Messages, MetadataError,
    Middleware, Next, Position, Revoked, Shared, Stopping,
};
pub use contract::{Contract, Writable};
pub use error::{Error, Result};
pub use event::{
    Closed, Event, Failure, Hook, ListenerId, ListenerState, PartitionId, ScaleReason,
    SchedulerProblemKind, SchedulerState,
};
#[cfg(feature = "avro")]
pub use format::framed::Avro;
#[cfg(feature = "schema-registry")]
pub use format::framed::JsonSchema;
#[cfg(feature = "protobuf")]
pub use format::framed::Protobuf;
pub use format::{
    BigEndian, DecodeError, Deserializer, Json, MetadataFormat, Raw, Serializer, Target, Text,
};
pub use header::{Header, Headers};
pub use karafka_macros::{FromState, component, consumer, contract, routes};
pub use listener::ListenerStatus;
pub use lookup::{Lookup, Table};
pub use monitor::{Health, HealthProblem, HealthProblemKind, Metric, MetricValue};
pub use orders::{ControlOrder, OrderError};
pub use outcome::{StartError, StopError};
pub use producer::{Delivery, Producer, SendError, Transaction, TransactionError};
pub use record::{EncodeError, Record, TypedRecord};
pub use recurring::Task;
pub use routing::Routes;
pub use state::FromState;
pub use token::Token;

/// The names that nearly every app needs.
pub mod prelude {
    #[cfg(feature = "avro")]
    pub use crate::Avro;
    #[cfg(feature = "schema-registry")]
    pub use crate::JsonSchema;
    #[cfg(feature = "protobuf")]
    pub use crate::Protobuf;
    pub use crate::{App, Batch, Closed, Consumer, Ctx, Error, Message, Record, Table, Task};
    pub use crate::{BigEndian, Json, Text};
    // So that these attributes, outside a route table, can say where they belong.
    #[doc(hidden)]
    pub use karafka_macros::{consumer_group, recurring, scheduled_messages, topic};
}

/// For the macros' output only. Nothing in here is stable.
#[doc(hidden)]
pub mod __private {
    pub use crate::consumer::{Construct, Declared};
    pub use crate::contract::{
        As, AsKey, Checked, Declare, FormatProbe, Linked, NoAbility, PartSpec, Pass, Schemas, Spec,
        SubjectStrategy, Unstated,
    };
    #[cfg(feature = "fault-injection")]
    pub use crate::event::log_inline;
    #[cfg(feature = "protobuf")]
    pub use crate::format::framed::Optional;
    pub use crate::format::{DefaultMetadata, NoFormat};
    pub use crate::lookup::{LookupField, LookupFields, Wanted};
    pub use crate::routing::probe::{ContractProbe, NoConsumer, Probe};
    pub use crate::schema::{Schema, SchemaFile, SchemaKind};
    pub use crate::state::{DefaultField, Dependencies};
    #[cfg(feature = "fault-injection")]
    pub use crate::{
        kafka::faults::plant_early_commits, listener::Fault, machine::planted::plant_overtaking,
    };
    pub use inventory;
    pub use karafka_macros::{ComponentConstructor, ConsumerConstructor};
    pub use karafka_rules::RouteKind;
    pub use karafka_rules::dead_letters::{Link, Visit};
    pub use karafka_rules::topic::{Routed, illegal as illegal_topic};
}

/// Compiles the samples of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}

    #[doc = include_str!("../../docs/consumers.md")]
    mod consumers {}

    #[cfg(feature = "testing")]
    #[doc = include_str!("../../docs/contracts.md")]
    mod contracts {}

    #[cfg(all(feature = "avro", feature = "protobuf"))]
    #[doc = include_str!("../../docs/schemas.md")]
    mod schemas {}

    #[doc = include_str!("../../docs/virtual-partitions.md")]
    mod virtual_partitions {}

    #[doc = include_str!("../../docs/offset-metadata.md")]
    mod offset_metadata {}

    #[doc = include_str!("../../docs/dead-letters.md")]
    mod dead_letters {}

    #[cfg(feature = "testing")]
    #[doc = include_str!("../../docs/retry-later.md")]
    mod retry_later {}

    #[doc = include_str!("../../docs/filters.md")]
    mod filters {}

    #[doc = include_str!("../../docs/middleware.md")]
    mod middleware {}

    #[doc = include_str!("../../docs/patterns-and-clusters.md")]
    mod patterns_and_clusters {}

    #[doc = include_str!("../../docs/multiplexing.md")]
    mod multiplexing {}

    #[doc = include_str!("../../docs/transactions.md")]
    mod transactions {}

    #[doc = include_str!("../../docs/scheduled-messages.md")]
    mod scheduled_messages {}

    #[cfg(feature = "dashboard")]
    #[doc = include_str!("../../docs/dashboard.md")]
    mod dashboard {}

    #[cfg(feature = "testing")]
    #[doc = include_str!("../../docs/lookup-tables.md")]
    mod lookup_tables {}

    #[cfg(feature = "testing")]
    #[doc = include_str!("../../docs/recurring-tasks.md")]
    mod recurring_tasks {}

    #[doc = include_str!("../../docs/live-commands.md")]
    mod live_commands {}

    #[doc = include_str!("../../docs/operations.md")]
    mod operations {}

    #[cfg(feature = "testing")]
    #[doc = include_str!("../../docs/testing.md")]
    mod testing {}

    #[cfg(all(feature = "cli", feature = "http"))]
    #[doc = include_str!("../../docs/services.md")]
    mod services {}

    #[cfg(all(feature = "cli", feature = "opentelemetry"))]
    #[doc = include_str!("../../docs/tracing.md")]
    mod tracing {}

    #[doc = include_str!("../../docs/security.md")]
    mod security {}

    #[doc = include_str!("../../docs/settings.md")]
    mod settings {}

    #[doc = include_str!("../../docs/routing.md")]
    mod routing {}
}
