//! A listener's connection to a real cluster: a librdkafka client for the group, and a fetcher. Each
//! workaround for librdkafka is in here or in `client`,
//! with a comment on the behaviour that makes it necessary.

mod commits;
mod connection;
#[cfg(feature = "fault-injection")]
pub(crate) mod faults;
mod identity;
mod latest;
mod lookups;
mod member;
mod pacing;
mod responder;
mod sent_commits;
mod setup;
mod storage;
mod subscription;
mod topic_ids;
mod transactions;
mod unassigned;
mod watch;

pub(crate) use connection::KafkaConnector;
pub(crate) use identity::{assign as assign_ids, process_of};
pub(crate) use latest::LatestRoute;
pub(crate) use sent_commits::SentCommits;
pub(crate) use setup::{MemberSetup, Subscribed};
pub(crate) use storage::KafkaStorage;
