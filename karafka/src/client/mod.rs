//! All use of librdkafka, behind small wrappers that are safe to call.
//!
//! The `rdkafka` crate builds the library and declares its functions. Its own clients are not
//! used: they have no batch read, drop the offset of a partition's end, panic on header names and
//! commit metadata that are not UTF-8, and block without a deadline when dropped.

#![allow(unsafe_code)]

mod admin;
mod auth;
mod bearer;
mod code;
mod consumer;
mod defaults;
mod embedded;
mod exit;
mod fetched;
mod ffi;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod heartbeat;
mod interceptor;
mod leave;
mod leave_state;
mod limits;
mod list;
mod native;
#[cfg(feature = "cli")]
mod offsets;
#[cfg(feature = "tls")]
mod openssl;
mod producer;
mod queries;
mod queue;
mod reader;
mod refusal;
mod statistics;
mod storage;
mod transactions;
mod version;

pub(crate) use admin::{AdminClient, TopicId, TopicSettings, TopicShape};
pub(crate) use code::{ClientError, Code};
pub(crate) use consumer::{ConsumerClient, Notice};
pub(crate) use defaults::{
    Cluster, for_large_records, idle_after, is_classic, longest_heartbeat_backoff, request_timeout,
    transaction_timeout, transactional,
};
pub(crate) use embedded::EmbeddedBroker;
#[cfg(feature = "cli")]
pub(crate) use exit::flush_log_at_exit;
pub(crate) use fetched::Item;
pub(crate) use list::Entry;
#[cfg(feature = "cli")]
pub(crate) use offsets::{OffsetsClient, TopicList};
#[cfg(feature = "testing")]
pub(crate) use producer::java_partition;
pub(crate) use producer::{Acknowledged, NoLinger, OnResult, ProducerClient};
pub(crate) use queue::Queue;
pub(crate) use reader::ReaderClient;
pub(crate) use storage::{KafkaStorage, Reader, Reply, Storage};
pub(crate) use transactions::GroupMetadata;
pub(crate) use version::check_version;
