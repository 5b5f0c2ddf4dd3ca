//! Takes and gives up partitions. A revocation is answered only when its partitions have drained,
//! and the loop goes on meanwhile.

use std::collections::BTreeSet;
use std::time::Instant;

use super::drain::Drain;
use super::feed::Flow;
use super::inbox::SlotId;
use super::lookup::Question;
use super::order::{Deadlines, Order};
use super::session::Session;
use super::slot::Slot;
use crate::client::{ClientError, Entry};
use crate::event::{Closed, PartitionId};
use crate::worker::Partition;

/// What the group waits for.
pub(super) enum Rebalance {
    Assign(Vec<Entry>),
    Revoke { partitions: Vec<Entry>, slots: Vec<SlotId>, drain: Drain },
}

impl Rebalance {
    pub fn next_deadline(&self) -> Option<Instant> {
        match self {
            Self::Assign(_) => None,
            Self::Revoke { drain, .. } => Some(drain.next_deadline()),
        }
    }
}

impl Session {
    pub fn begin_revocation(&mut self, partitions: Vec<Entry>, lost: bool, now: Instant) {
        // An assignment that is not yet answered may hold these very partitions.
        self.rebalance(now);
        let slots = self.slots_of(&partitions);
        for &id in &slots {
            match lost {
                true => self.lose(id),
                false => self.slots[&id].partition.close(Closed::Revoked),
            }
        }
        let deadlines = Deadlines::within(self.listener.control.limits.drain_timeout, now);
        let drain = self.begin_drain(slots.clone(), deadlines);
        self.rebalances.push_back(Rebalance::Revoke { partitions, slots, drain });
    }

    /// Answers the group, in the order of its requests.
    pub fn rebalance(&mut self, now: Instant) {
        while let Some(mut rebalance) = self.rebalances.pop_front() {
            let answered = match &mut rebalance {
                Rebalance::Assign(partitions) => self.assign(partitions),
                Rebalance::Revoke { partitions, slots, drain } => {
                    if !self.advance_drain(drain, now) {
                        return self.rebalances.push_front(rebalance);
                    }
                    self.release(slots);
                    self.client.unassign(partitions)
                }
            };
            if let Err(error) = answered {
                self.break_down(error, now);
            }
            // librdkafka paused all partitions for the rebalance, and may resume them at offsets
            // that we have had already.
            for (&id, slot) in self.slots.iter_mut().filter(|(_, slot)| slot.feed.flow == Flow::On)
            {
                slot.feed.flow = Flow::Due(now);
                self.woken.push(id);
            }
        }
    }

    /// The partitions begin paused, until their coordinators know where to start.
    fn assign(&mut self, partitions: &mut [Entry]) -> Result<(), ClientError> {
        if self.ending.takes_partitions() {
            self.release(&self.slots_of(partitions));
            let first_new = self.next_slot;
            partitions.iter().try_for_each(|entry| self.add_slot(entry))?;
            self.start_slots(first_new);
        }
        // A concrete offset keeps librdkafka from asking a broker for one.
        partitions.iter_mut().for_each(|entry| entry.offset = 0);
        self.client.pause(partitions);
        self.client.assign(partitions)
    }

    fn add_slot(&mut self, entry: &Entry) -> Result<(), ClientError> {
        let listener = self.listener.clone();
        let Some(route) = listener.adopt(&entry.topic) else {
            return Ok(());
        };
        let slot = self.next_slot;
        self.next_slot += 1;
        let inbox = listener.inbox.clone();
        let wake = move || inbox.wake_for(slot);
        let queue = self.client.partition_queue(&entry.topic, entry.partition, wake.clone())?;
        let topic = entry.topic.clone();
        let id = PartitionId::new(listener.id.group.clone(), topic.clone(), entry.partition);
        let (services, group) = (listener.services.clone(), self.membership.clone());
        let partition = Partition::new(id, route, services, group, wake);
        self.slots.insert(slot, Slot::new(listener, partition, topic, queue));
        Ok(())
    }

    fn start_slots(&self, first: SlotId) {
        let new = self.slots.range(first..).map(|(_, slot)| slot);
        match self.ending.order {
            Order::Run => {
                self.lookups
                    .load(new.clone().map(|slot| Question::about(slot, Vec::new())).collect());
                new.for_each(|slot| slot.partition.wake());
            }
            Order::Quiet(_) => new.for_each(|slot| slot.partition.quiet()),
            Order::Stop { .. } => new.for_each(|slot| slot.partition.close(self.reason_to_close())),
        }
    }

    pub fn release(&mut self, ids: &[SlotId]) {
        let released: Vec<_> = ids.iter().filter_map(|id| self.slots.remove(id)).collect();
        ids.iter().for_each(|&id| self.commits.hang_up(id));
        // Nothing may arrive in a queue that nobody reads.
        self.client.pause(&released.iter().map(|slot| slot.entry(0)).collect::<Vec<_>>());
    }

    fn slots_of(&self, partitions: &[Entry]) -> Vec<SlotId> {
        let wanted: BTreeSet<_> = partitions.iter().map(Entry::key).collect();
        let slots = self.slots.iter().filter(|(_, slot)| wanted.contains(&slot.entry(0).key()));
        slots.map(|(&id, _)| id).collect()
    }
}
