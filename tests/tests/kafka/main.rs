//! karafka on real Apache Kafka. One binary, so that the tests share one broker.

mod cli;
mod connection;
mod crashes;
mod deadlines;
mod delivery;
mod events;
mod failures;
mod formats;
mod harness;
mod hooks;
mod marks;
mod memory;
mod positions;
mod producer;
mod rebalancing;
mod routing;
mod stopping;
mod support;
