//! The route model and its checks, shared by karafka's macros and its runtime.
//!
//! This crate is an implementation detail of `karafka`, with no stable API of its own.
//!
//! A [`Table`] holds consumer groups, which hold subscription groups, which hold routes. It is
//! plain data that may be wrong: change it freely, then ask [`Table::check`] for every mistake, and
//! [`Table::connections`] for what to run.
//!
//! ```
//! use karafka_rules::{ConsumerGroup, Properties, Property, Route, Scope, Setting, Table};
//!
//! # fn main() -> Result<(), karafka_rules::Problem> {
//! let mut billing = ConsumerGroup::new("billing");
//! billing.add_route(Route::new("orders", ()));
//! let mut table = Table { groups: vec![billing] };
//!
//! // Look-ups go by the declared names, so renames and overrides work in any order.
//! table.group_mut("billing")?.id = "staging-billing".into();
//! let route = table.group_mut("billing")?.route_mut("orders")?;
//! route.topic = "staging.orders".into();
//! let setting = Setting::named("batch.max")?;
//! route.options.set(setting, setting.parse("100")?);
//!
//! // Properties of the whole app, such as `-X linger.ms=20`.
//! let mut app = Properties::default();
//! for (name, value) in [("linger.ms", "20"), ("fetch.min.bytes", "1024")] {
//!     Property::check(name, value)?;
//!     app.set(name, value);
//! }
//! assert_eq!(app.for_client(Scope::Producer)["queue.buffering.max.ms"], "20");
//!
//! assert!(table.check(&app).is_empty());
//! let connections = table.connections(&app);
//! assert_eq!(connections[0].group, "staging-billing");
//! assert_eq!(Vec::from_iter(connections[0].properties.keys()), ["fetch.min.bytes"]);
//! assert_eq!(connections[0].routes[0].1.batch_max, 100);
//! # Ok(())
//! # }
//! ```

pub mod avro;
mod check;
mod clashes;
mod cluster;
pub mod dead_letters;
pub mod declare;
mod duration;
mod effective;
mod kind;
mod model;
mod multiplexing;
mod names;
mod options;
pub mod pattern;
mod problem;
mod properties;
pub mod recurring;
pub mod retry_later;
pub mod scheduler;
mod setting;
pub mod topic;
pub mod transactions;
mod value;

pub use check::{Subject, TableLevel, Violation};
pub use cluster::Cluster;
pub use duration::{format_duration, parse_duration};
pub use effective::{
    DeadLetterQueue, Declaration, Effective, InitialOffset, Multiplexing, OffsetMetadataStrategy,
    OnFailure, Throttle, VirtualPartitions,
};
pub use kind::RouteKind;
pub use model::{Connection, ConsumerGroup, Route, SubscriptionGroup, Table};
pub use multiplexing::{MultiplexingKey, MultiplexingLevel, MultiplexingOptions};
pub use names::{check_cluster_name, check_group_id, check_subscription_name, check_topic};
pub use options::Options;
pub use pattern::Pattern;
pub use problem::{Problem, closest, did_you_mean, one_of, quoted};
pub use properties::{Properties, Property, Scope, java_property_hint};
pub use scheduler::SchedulerTopics;
pub use setting::Setting;
pub use value::{Value, ValueKind};
