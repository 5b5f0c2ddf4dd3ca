//! karafka on real Apache Kafka. One binary, so that the tests share one broker.

mod cli;
mod connection;
mod crashes;
mod dead_letters;
mod deadlines;
mod delivery;
mod events;
mod failures;
mod filters;
mod finished_ranges;
mod formats;
mod harness;
mod hooks;
mod innocence;
mod lane_failures;
mod lanes;
mod marks;
mod memory;
mod offset_metadata;
mod positions;
mod producer;
mod rebalancing;
mod routing;
mod stopping;
mod support;
