//! What happens between a member and the brokers.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    Rebalance,
    Commit,
    Query,
    Fetch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(test), expect(dead_code, reason = "only the simulation has faults"))]
pub(crate) enum CommitFate {
    Delivered,
    /// The member is told that it failed, and it never arrives.
    RequestLost,
    /// It is stored, and the member is told that it failed.
    ResponseLost,
    /// The member is told that it failed, and it arrives this much later all the same.
    Late(Duration),
}

/// Without a method of its own, everything arrives at once.
pub(crate) trait Network: Send {
    /// For one way.
    fn delay(&mut self, _: Traffic) -> Duration {
        Duration::ZERO
    }

    fn commit_fate(&mut self) -> CommitFate {
        CommitFate::Delivered
    }

    /// The most messages that a read brings.
    fn fetch_size(&mut self) -> usize {
        500
    }

    /// The broker's `offset.metadata.max.bytes`.
    fn metadata_limit(&self) -> usize {
        4096
    }

    /// After how long the group gives up on a member that has gone without leaving.
    fn session_timeout(&self) -> Duration {
        Duration::ZERO
    }
}

pub(super) struct Perfect;

impl Network for Perfect {}
