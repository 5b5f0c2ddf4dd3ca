//! The messages that are ready for a lane, and which of them the next call gets.

use std::time::Instant;

use super::keyed::KeyQueues;
use super::lanes::Lanes;
use super::offsets::OffsetTracker;
use super::queue::Queue;
use super::recovery::Recovery;
use super::timers::{Timer, Timers};
use crate::chunk::Run;
use crate::machine::{KeyId, Policy};
use crate::time::after;

/// Without virtual partitions keys do not matter, which spares all work for each message.
enum Queues {
    Plain(Queue),
    Keyed(Box<KeyQueues>),
}

pub(super) struct Ready {
    queues: Queues,
    /// When it last stopped being empty.
    since: Instant,
    /// The messages have waited for `batch.min` once, and are being shared among the lanes.
    is_released: bool,
    /// `batch.max`, or less while larger batches outlast their transactions.
    batch_limit: usize,
}

impl Ready {
    pub fn new(policy: &Policy, now: Instant) -> Self {
        let queues = match policy.options.virtual_partitions {
            Some(_) => Queues::Keyed(Box::default()),
            None => Queues::Plain(Queue::default()),
        };
        Self { queues, since: now, is_released: false, batch_limit: policy.options.batch_max }
    }

    pub fn clear(&mut self, policy: &Policy) {
        self.queues = Self::new(policy, self.since).queues;
    }

    /// The one queue of a route without virtual partitions.
    pub fn plain(&mut self) -> Option<&mut Queue> {
        if let Queues::Plain(queue) = &mut self.queues { Some(queue) } else { None }
    }

    /// The queues of a route with virtual partitions.
    pub fn keyed(&mut self) -> Option<&mut KeyQueues> {
        if let Queues::Keyed(keyed) = &mut self.queues { Some(keyed) } else { None }
    }

    pub fn len(&self) -> usize {
        match &self.queues {
            Queues::Plain(queue) => queue.len(),
            Queues::Keyed(keyed) => keyed.len(),
        }
    }

    /// How many more lanes could be given a call now.
    pub fn calls_for_any_lane(&self) -> usize {
        match &self.queues {
            Queues::Plain(queue) => queue.len().min(1),
            Queues::Keyed(keyed) => keyed.free_keys(),
        }
    }

    pub fn lowest_offset(&self) -> Option<i64> {
        self.lowest().map(Run::first_offset)
    }

    pub fn lowest(&self) -> Option<&Run> {
        match &self.queues {
            Queues::Plain(queue) => queue.front(),
            Queues::Keyed(keyed) => keyed.lowest().map(|(_, run)| run),
        }
    }

    /// When the backoff of the next isolated key ends.
    pub fn next_wake(&self) -> Option<Instant> {
        if let Queues::Keyed(keyed) = &self.queues { keyed.next_wake() } else { None }
    }

    /// With virtual partitions, `run` must be one message.
    pub fn push(&mut self, key: KeyId, run: Run, now: Instant) {
        if self.len() == 0 {
            (self.since, self.is_released) = (now, false);
        }
        match &mut self.queues {
            Queues::Plain(queue) => queue.push(run),
            Queues::Keyed(keyed) => keyed.push(key, run),
        }
    }

    /// Takes the messages of the next call, if one is due, and names the idle lane that gets it.
    pub fn take_call(
        &mut self,
        lanes: &Lanes,
        recovery: &Recovery,
        policy: &Policy,
        timers: &mut Timers,
        now: Instant,
    ) -> Option<(usize, Vec<Run>)> {
        let (options, attempts) = (&policy.options, recovery.attempts());
        let (lane, front) = self.next_for(lanes.idle(), recovery.collapse().is_on())?;
        let (first, most) = (front.first_offset(), self.batch_limit);
        let retry = attempts.retried_with(first);
        if self.len() < options.batch_min && !self.is_released && retry.is_none() {
            let due = after(front.chunk.arrived().max(self.since), options.batch_wait);
            if now < due {
                timers.extend(Timer::Batch, now, due - now);
                return None;
            }
        }
        timers.stop(&[Timer::Batch]);
        self.is_released = policy.lanes() > 1;
        let keys = options.virtual_partitions.map_or(1, |lanes| lanes.keys_per_call);
        let taken = match (&mut self.queues, recovery.collapse().end_of_call(first), retry) {
            (Queues::Plain(queue), _, retry) => {
                queue.take(most, attempts.end_of_call(first, retry.map_or(i64::MAX, |it| it.end)))
            }
            (Queues::Keyed(keyed), Some(until), _) => {
                keyed.take_in_order(lane, most, attempts.end_of_call(first, until))
            }
            (Queues::Keyed(keyed), None, Some(offsets)) => {
                keyed.take_retry(lane, &offsets, keys, most, attempts)
            }
            (Queues::Keyed(keyed), None, None) => {
                let even_share = keyed.free_keys().div_ceil(lanes.free()).max(1);
                keyed.take_keys(lane, keys.min(even_share), most, attempts)
            }
        };
        Some((lane, taken))
    }

    /// The one of the `idle` lanes that gets the next call, and that call's first messages.
    fn next_for(&self, idle: &[usize], is_collapsed: bool) -> Option<(usize, &Run)> {
        let any = *idle.last()?;
        match &self.queues {
            Queues::Plain(queue) => Some((any, queue.front()?)),
            Queues::Keyed(keyed) if is_collapsed => {
                let (owner, run) = keyed.lowest()?;
                Some((owner.unwrap_or(any), run)).filter(|(lane, _)| idle.contains(lane))
            }
            Queues::Keyed(keyed) => keyed.next_for(idle),
        }
    }

    /// Queues messages again that `lane` was handed, and gives their keys.
    pub fn put_back(&mut self, lane: usize, runs: &[Run]) -> Vec<KeyId> {
        match &mut self.queues {
            Queues::Plain(queue) => queue.put_back(runs.to_vec()),
            Queues::Keyed(keyed) => return keyed.put_back(lane, runs),
        }
        Vec::new()
    }

    /// Frees the keys of which `lane` holds nothing unfinished.
    pub fn release_keys(&mut self, lane: usize, offsets: &OffsetTracker, policy: &Policy) {
        match self.keyed() {
            Some(keyed) if policy.manual_marking => keyed.release_finished(lane, offsets),
            // A call's messages are finished or put back when it ends, so there is no need to look.
            Some(keyed) => keyed.release_all(lane),
            None => {}
        }
    }

    /// The key and the offset of each of `runs`, which `lane` was handed.
    pub fn keys_of(&self, lane: usize, runs: &[Run]) -> Vec<(KeyId, i64)> {
        let offsets = runs.iter().flat_map(Run::offset_ranges).flatten();
        match &self.queues {
            Queues::Plain(_) => offsets.map(|offset| (KeyId::default(), offset)).collect(),
            Queues::Keyed(keyed) => keyed.keys_of(lane, runs),
        }
    }

    /// A call of `len` messages kept its transaction open for this `share` of its timeout.
    pub fn fit_to_transactions(&mut self, len: usize, share: f64, policy: &Policy) {
        if share > 1.0 {
            // Aims at half of the timeout, since messages do not all take equally long.
            self.batch_limit = ((len as f64 / share / 2.0) as usize).max(1);
        } else if share < 0.25 && len == self.batch_limit {
            self.batch_limit = (2 * len).min(policy.options.batch_max);
        }
    }
}
