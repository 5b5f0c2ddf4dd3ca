//! A real Apache Kafka broker for tests, and plain clients to set up and judge what happens on it.
//!
//! This library does not use karafka, so a fault in the framework cannot hide itself. The helpers block,
//! and panic with the cause when the broker does not do what was asked.

pub mod app_script;
mod broker;
pub mod chaos;
mod client;
pub mod http;
mod port;
mod proxy;
mod registry;
mod relay;
mod sandbox;
mod usage;
mod wait;

pub use broker::{
    Broker, BrokerOptions, CODECS, Cluster, Door, Election, SecuredBroker, StoredBatch, Tuning,
    Version, kafka_class_path,
};
pub use client::{
    Commit, Follower, Group, GroupMember, RawRecord, Right, Topic, Writer, fresh_name,
};
pub use port::HeldPort;
pub use proxy::{Fetches, Proxy, Request, Trap};
pub use registry::{Gateway, Registry, Reply};
pub use relay::Relay;
pub use sandbox::{Sandbox, send_signal};
pub use usage::{MIB, cpu_time, peak_resident_bytes, resident_bytes};
pub use wait::{DEADLINE, block_on, eventually, eventually_eq, eventually_within, throughout};
