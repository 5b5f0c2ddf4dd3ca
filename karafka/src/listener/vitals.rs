//! What a listener publishes for health and metrics.
//!
//! Readers get a copy from its last round, and never lock a coordinator: whatever holds a listener
//! up must not hold up the probe that is to tell of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::session::Session;
use super::slot::Slot;
use crate::consumer::Host;
use crate::event::PartitionId;
use crate::machine::Figures;
use crate::worker::meter::{Schedules, Timings};

#[derive(Clone, Default)]
pub(crate) struct Vitals {
    /// When its loop last made a round.
    pub turned_at: Option<Instant>,
    pub partitions: Arc<[PartitionVitals]>,
    pub rebalances: u64,
    /// Why no broker answers.
    pub outage: Option<String>,
    /// Why its last client was given up, until the next one has lasted a while.
    pub breakdown: Option<String>,
    /// Why the group does not let it in.
    pub refusal: Option<String>,
    /// The topics that cannot be read, by what the brokers say of them.
    pub topics: BTreeMap<String, TopicFault>,
    /// The ends of the partitions that are not being fetched.
    pub ends: Arc<HashMap<PartitionId, i64>>,
}

impl Vitals {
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

pub(crate) struct PartitionVitals {
    pub id: PartitionId,
    pub figures: Figures,
    /// The log's end as of the last fetch; negative before one.
    pub end: i64,
    pub is_fetching: bool,
    pub is_denied: bool,
    pub buffered_bytes: usize,
    pub timings: Arc<Timings>,
    /// Only for a scheduler.
    pub schedules: Option<Schedules>,
}

impl Session {
    pub fn publish_vitals(&self, now: Instant) {
        let (control, id) = (&self.listener.control, &self.listener.id);
        let vitals = |slot| self.vitals_of(slot, control.limits.stall_after, now);
        let partitions = self.slots.values().map(vitals).collect();
        control.with_post(id, |post| {
            (post.vitals.turned_at, post.vitals.partitions) = (Some(now), partitions);
        });
    }

    fn vitals_of(&self, slot: &Slot, stall_after: Duration, now: Instant) -> PartitionVitals {
        let (partition, id) = (&slot.partition, slot.partition.id());
        let is_scheduler = partition.policy().options.is_scheduler;
        PartitionVitals {
            id: id.clone(),
            figures: partition.inspect(|it| it.figures(slot.fetch_problem(), stall_after, now)),
            end: slot.feed.log_end,
            is_fetching: slot.feed.is_fetching,
            is_denied: slot.feed.is_denied,
            buffered_bytes: partition.reservation().held(),
            timings: partition.meter.timings.clone(),
            schedules: is_scheduler.then(|| partition.meter.schedules().clone()),
        }
    }
}
