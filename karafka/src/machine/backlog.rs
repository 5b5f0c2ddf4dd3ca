//! The messages that are ready for a lane, and which of them the next call gets.

use std::time::Instant;

use super::keyed::Keyed;
use super::ledger::Ledger;
use super::queue::Queue;
use super::tries::Tries;
use super::{KeyId, Policy};
use crate::chunk::Run;

/// With one lane, keys do not matter, and no work is needed for each message.
pub(super) enum Backlog {
    Plain(Queue),
    Keyed(Box<Keyed>),
}

/// What bounds the next call.
pub(super) struct Bounds<'a> {
    pub policy: &'a Policy,
    pub tries: &'a Tries,
    /// The lanes that have no job, built or not.
    pub free_lanes: usize,
    /// The most messages.
    pub most: usize,
    /// The offset at which a collapsed call ends.
    pub collapsed_until: Option<i64>,
}

impl Backlog {
    pub fn new(policy: &Policy) -> Self {
        match policy.options.virtual_partitions {
            Some(_) => Self::Keyed(Box::default()),
            None => Self::Plain(Queue::default()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Plain(queue) => queue.len(),
            Self::Keyed(keyed) => keyed.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many more lanes could be given a call now.
    pub fn calls_for_any_lane(&self) -> usize {
        match self {
            Self::Plain(queue) => queue.len().min(1),
            Self::Keyed(keyed) => keyed.free_keys(),
        }
    }

    /// With lanes, `run` must be one message.
    pub fn push(&mut self, key: KeyId, run: Run) {
        match self {
            Self::Plain(queue) => queue.push(run),
            Self::Keyed(keyed) => keyed.push(key, run),
        }
    }

    pub fn lowest_offset(&self) -> Option<i64> {
        match self {
            Self::Plain(queue) => queue.front().map(Run::first_offset),
            Self::Keyed(keyed) => keyed.lowest().map(|(_, run)| run.first_offset()),
        }
    }

    /// The one of the `idle` lanes that gets the next call, and that call's first messages.
    pub fn next_for(&self, idle: &[usize], is_collapsed: bool) -> Option<(usize, &Run)> {
        let any = *idle.last()?;
        match self {
            Self::Plain(queue) => Some((any, queue.front()?)),
            Self::Keyed(keyed) if is_collapsed => {
                let (owner, run) = keyed.lowest()?;
                Some((owner.unwrap_or(any), run)).filter(|(lane, _)| idle.contains(lane))
            }
            Self::Keyed(keyed) => keyed.next_for(idle),
        }
    }

    /// Takes the call that [`next_for`](Self::next_for) named, which begins at the offset `first`.
    pub fn take(&mut self, lane: usize, first: i64, bounds: &Bounds<'_>) -> Vec<Run> {
        let Bounds { policy, tries, most, .. } = *bounds;
        let keys = policy.options.virtual_partitions.map_or(1, |lanes| lanes.keys_per_call);
        match (self, bounds.collapsed_until, tries.retried_with(first)) {
            (Self::Plain(queue), _, retry) => {
                let end = retry.map_or(i64::MAX, |offsets| offsets.end);
                queue.take(most, tries.end_before_loners(first, end))
            }
            (Self::Keyed(keyed), Some(until), _) => {
                keyed.take_in_order(lane, most, tries.end_before_loners(first, until))
            }
            (Self::Keyed(keyed), None, Some(offsets)) => {
                keyed.take_retry(lane, &offsets, keys, most, tries)
            }
            (Self::Keyed(keyed), None, None) => {
                let even_share = keyed.free_keys().div_ceil(bounds.free_lanes).max(1);
                keyed.take_keys(lane, keys.min(even_share), most, tries)
            }
        }
    }

    /// Queues messages again that `lane` was handed, and gives their keys.
    pub fn put_back(&mut self, lane: usize, runs: &[Run]) -> Vec<KeyId> {
        match self {
            Self::Plain(queue) => {
                queue.put_back(runs.to_vec());
                Vec::new()
            }
            Self::Keyed(keyed) => keyed.put_back(lane, runs),
        }
    }

    /// Frees the keys of which `lane` holds nothing unfinished.
    pub fn settle(&mut self, lane: usize, ledger: &Ledger, policy: &Policy) {
        match self {
            Self::Keyed(keyed) if policy.manual_marking => keyed.settle(lane, ledger),
            // A call's messages are finished or put back when it ends, so there is no need to look.
            Self::Keyed(keyed) => keyed.release_all(lane),
            Self::Plain(_) => {}
        }
    }

    /// The key and the offset of each of `runs`, which `lane` was handed.
    pub fn keys_of(&self, lane: usize, runs: &[Run]) -> Vec<(KeyId, i64)> {
        match self {
            Self::Plain(_) => {
                let offsets = runs.iter().flat_map(Run::offset_ranges).flatten();
                offsets.map(|offset| (KeyId::default(), offset)).collect()
            }
            Self::Keyed(keyed) => keyed.keys_of(lane, runs),
        }
    }

    pub fn cut_waits_short(&mut self) {
        if let Self::Keyed(keyed) = self {
            keyed.cut_waits_short();
        }
    }

    pub fn end_waits(&mut self) {
        if let Self::Keyed(keyed) = self {
            keyed.end_waits();
        }
    }

    pub fn wake(&mut self, now: Instant) {
        if let Self::Keyed(keyed) = self {
            keyed.wake(now);
        }
    }

    /// When the next isolated key may be tried again.
    pub fn next_wake(&self) -> Option<Instant> {
        match self {
            Self::Plain(_) => None,
            Self::Keyed(keyed) => keyed.next_wake(),
        }
    }
}
