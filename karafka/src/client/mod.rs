//! All use of librdkafka, behind small wrappers that are safe to call.
//!
//! The `rdkafka` crate builds the library and declares its functions. Its own clients are not
//! used: they know no leader epochs, panic on commit metadata that is not UTF-8, and block without
//! a deadline when dropped. librdkafka fetches nothing; `fetch` does that.

#![allow(unsafe_code)]

mod admin;
mod auth;
mod bearer;
mod code;
mod consumer;
mod defaults;
mod embedded;
mod exit;
mod ffi;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
#[cfg(feature = "tls")]
mod handshake;
mod heartbeat;
mod interceptor;
mod leave;
mod leave_state;
mod limits;
mod list;
mod listing_guard;
mod login;
mod native;
#[cfg(feature = "cli")]
mod offsets;
#[cfg(feature = "tls")]
mod openssl;
mod producer;
mod queries;
mod queue;
mod refusal;
mod silence;
mod statistics;
mod transactions;
mod version;

pub(crate) use admin::{AdminClient, GroupMember, TopicId, TopicSettings, TopicShape};
pub(crate) use code::{ClientError, Code};
pub(crate) use consumer::{ConsumerClient, Notice};
pub(crate) use defaults::{
    Cluster, for_large_records, for_member, heartbeat_interval, idle_after, is_classic,
    longest_heartbeat_backoff, refresh_interval, request_timeout, transaction_timeout,
    transactional,
};
pub(crate) use embedded::EmbeddedBroker;
#[cfg(feature = "cli")]
pub(crate) use exit::flush_log_at_exit;
pub(crate) use list::Entry;
#[cfg(feature = "cli")]
pub(crate) use offsets::{OffsetsClient, TopicList};
#[cfg(feature = "testing")]
pub(crate) use producer::java_partition;
pub(crate) use producer::{Acknowledged, NoLinger, OnResult, ProducerClient};
pub(crate) use transactions::GroupMetadata;
pub(crate) use version::check_version;

use self::queue::Queue;

pub(crate) type Reply<'a, T> = crate::sync::BoxFuture<'a, Result<T, ClientError>>;
