//! Orders and status reports, which reach all processes of a group through its control topic.
//!
//! Whoever gives an order writes it there (`sender`). Each process follows the topic (`follower`),
//! and acts on the partitions that it holds (`execution`). `docs/live-commands.md` has the format.

#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod execution;
mod follower;
mod format;
mod held;
mod ledger;
mod pauses;
mod public;
mod record;
mod report;
mod sender;
#[cfg(test)]
mod tests;
mod topic;

pub(crate) use follower::Follower;
pub(crate) use format::{Action, TopicReset, topic_id};
pub(crate) use held::{HeldPartition, HeldPartitions};
pub(crate) use pauses::Pause;
pub use public::{ControlOrder, OrderError};
pub(crate) use record::OrderRecord;
pub(crate) use report::{
    ErrorReport, PartitionReport, ProblemReport, Report, Stall, TableReport, TaskReport,
};
pub(crate) use sender::{StatusPoll, process_of, user};
pub(crate) use topic::{ControlTopic, control_topic, declaration};
