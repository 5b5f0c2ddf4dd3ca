//! A Kafka cluster in memory, on which the test kit and the simulation run the real listener.

mod broker;
mod connection;
mod group;
mod network;
mod producer;
mod storage;
mod topics;
mod written;

pub(crate) use broker::MemoryCluster;
pub(crate) use connection::MemoryConnector;
pub(crate) use producer::MemorySink;
pub(crate) use storage::MemoryStorage;
pub(crate) use topics::Topics;
pub use written::{Scheduled, Written};
#[cfg(test)]
pub(crate) use {
    connection::MemoryConnection,
    group::Protocol,
    network::{CommitFate, Network, Traffic},
};
