//! What a connector knows of how its connections fare.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::event::PartitionId;

/// A connector's own threads write it, so it stays current while its listener hangs.
pub(crate) type SharedHealth = Arc<Mutex<ConnectionHealth>>;

#[derive(Clone, Default)]
pub(crate) struct ConnectionHealth {
    /// Why no broker answers.
    pub outage: Option<String>,
    /// Why the last connection was given up, until the next one has lasted a while.
    pub breakdown: Option<String>,
    /// Why the group does not let it in.
    pub refusal: Option<String>,
    /// The topics that cannot be read, by what the brokers say of them.
    pub topics: BTreeMap<String, TopicFault>,
    /// The high watermarks of the partitions that are not being fetched.
    pub ends: Arc<HashMap<PartitionId, i64>>,
    /// How many assignments it has been given.
    pub rebalances: u64,
    /// When the client's statistics last came, and for how long it had been steady by them.
    pub steady: Option<(Instant, Duration)>,
}

impl ConnectionHealth {
    /// Why the connection is of no use now.
    pub fn down(&self) -> Option<&String> {
        self.outage.as_ref().or(self.breakdown.as_ref()).or(self.refusal.as_ref())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TopicFault {
    Missing,
    Denied,
}
