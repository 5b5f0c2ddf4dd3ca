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
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod leaks;
mod listener_states;
mod marks;
mod memory;
mod multiplexing;
mod offset_metadata;
mod positions;
mod producer;
mod rebalancing;
mod recovery;
mod recreated_topics;
mod routing;
mod stale_commits;
mod static_membership;
mod stopping;
mod support;
