//! How many connections each subscription group of one consumer group should have.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use karafka_rules::Multiplexing;

use crate::event::ScaleReason;
use crate::time::after;

/// The delay before an addition grows to at most two to this power times `scale_delay`.
const MOST_DOUBLINGS: u32 = 10;

/// One of this process's connections that has not stopped.
#[derive(Clone, Debug)]
pub(crate) struct Connection {
    /// The index of its subscription group.
    pub subscription: usize,
    pub number: usize,
    /// How long it, its group and its brokers have been unchanged. Zero if that is not known.
    pub steady_for: Duration,
    pub partitions: usize,
    /// Whether it holds several partitions of one topic.
    pub could_share: bool,
}

/// A member of the consumer group as the broker describes it, in this process or another.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub process: String,
    pub subscription: usize,
    pub partitions: usize,
}

/// The broker's answer to DescribeGroups for the consumer group.
#[derive(Clone, Debug)]
pub(crate) enum GroupDescription {
    Stable(Vec<Member>),
    Rebalancing,
    /// The request failed, so other processes are not taken into account.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub subscription: usize,
    /// The connection to start or to stop.
    pub number: usize,
    pub reason: ScaleReason,
}

struct Subscription {
    limits: Multiplexing,
    /// The group is described once in each `scale_delay`.
    next_describe: Instant,
    /// The connection that was added last, until it is known whether it got partitions.
    last_added: Option<usize>,
    doublings: u32,
    next_addition: Instant,
    /// The partitions that the process held when it last added a connection.
    held_at_addition: usize,
    /// The descriptions in a row in which another process had no partitions.
    rounds_with_idle_process: usize,
}

/// Makes one change at a time, and only after the whole consumer group has been steady.
pub(crate) struct Scaler {
    process: String,
    subscriptions: Vec<Subscription>,
    last_change: Instant,
    random: fastrand::Rng,
}

impl Scaler {
    /// `process` is this process's name among the [`Member`]s.
    pub fn new(process: String, limits: &[Multiplexing], seed: u64, now: Instant) -> Self {
        let subscription = |&limits| Subscription {
            limits,
            next_describe: now,
            last_added: None,
            doublings: 0,
            next_addition: now,
            held_at_addition: 0,
            rounds_with_idle_process: 0,
        };
        let subscriptions = limits.iter().map(subscription).collect();
        Self { process, subscriptions, last_change: now, random: fastrand::Rng::with_seed(seed) }
    }

    /// Whether a change is possible now, so that the group should be described for
    /// [`decide`](Self::decide).
    pub fn wants_description(&self, connections: &[Connection], now: Instant) -> bool {
        (0..self.subscriptions.len()).any(|index| self.is_due(index, connections, now))
    }

    /// `connections` must be as they are after the group was described.
    pub fn decide(
        &mut self,
        connections: &[Connection],
        description: &GroupDescription,
        now: Instant,
    ) -> Option<Change> {
        let change = (0..self.subscriptions.len()).find_map(|index| {
            if !self.is_due(index, connections, now) {
                return None;
            }
            let subscription = &mut self.subscriptions[index];
            subscription.next_describe = after(now, subscription.limits.scale_delay);
            let members = match description {
                GroupDescription::Stable(members) => &members[..],
                GroupDescription::Rebalancing => return None,
                GroupDescription::Unknown => &[],
            };
            let own: Vec<_> = connections.iter().filter(|c| c.subscription == index).collect();
            let members: Vec<_> = members.iter().filter(|m| m.subscription == index).collect();
            subscription.review_addition(&own, self.random.f64(), now);
            let (number, reason) = subscription.choose(&own, &members, &self.process, now)?;
            Some(Change { subscription: index, number, reason })
        })?;
        self.last_change = now;
        Some(change)
    }

    fn is_due(&self, index: usize, connections: &[Connection], now: Instant) -> bool {
        let subscription @ Subscription { limits, next_describe, .. } = &self.subscriptions[index];
        let steady_for =
            connections.iter().map(|c| c.steady_for).fold(now - self.last_change, Duration::min);
        let own: Vec<_> = connections.iter().filter(|c| c.subscription == index).collect();
        let could_change = own.len() > limits.min || subscription.could_add(&own, now);
        steady_for >= limits.scale_delay && now >= *next_describe && could_change
    }
}

impl Subscription {
    /// If its partitions have doubled, members have left, and an addition is worth a try at once.
    fn could_add(&self, own: &[&Connection], now: Instant) -> bool {
        let has_waited = now >= self.next_addition || held(own) >= 2 * self.held_at_addition;
        own.len() < self.limits.max && has_waited && own.iter().any(|c| c.could_share)
    }

    /// An addition that left a connection idle delays the next one, so the count does not flap.
    fn review_addition(&mut self, own: &[&Connection], jitter: f64, now: Instant) {
        let Some(number) = self.last_added.take() else { return };
        if own.iter().any(|c| c.number == number) && own.iter().all(|c| c.partitions > 0) {
            (self.doublings, self.next_addition) = (0, now);
        } else {
            self.doublings = (self.doublings + 1).min(MOST_DOUBLINGS);
            let delay = self.limits.scale_delay * (1 << self.doublings);
            self.next_addition = after(now, delay.mul_f64(1.0 + jitter / 2.0));
        }
    }

    fn choose(
        &mut self,
        own: &[&Connection],
        members: &[&Member],
        process: &str,
        now: Instant,
    ) -> Option<(usize, ScaleReason)> {
        let must_yield = self.must_yield(members, process);
        // The one that holds least, and of those the newest.
        let lightest = own.iter().min_by_key(|c| (c.partitions, std::cmp::Reverse(c.number)))?;
        if own.len() > self.limits.min && (lightest.partitions == 0 || must_yield) {
            self.rounds_with_idle_process = 0;
            let is_idle = lightest.partitions == 0;
            let reason = if is_idle { ScaleReason::Idle } else { ScaleReason::Yielding };
            return Some((lightest.number, reason));
        }
        let anyone_is_idle = lightest.partitions == 0 || members.iter().any(|m| m.partitions == 0);
        if anyone_is_idle || !self.could_add(own, now) {
            return None;
        }
        self.held_at_addition = held(own);
        self.last_added =
            (0..self.limits.max).find(|&number| own.iter().all(|c| c.number != number));
        Some((self.last_added?, ScaleReason::Sharing))
    }

    /// All processes see the same members, so they agree without talking: for each idle process,
    /// one of those with the most connections gives one up. If that does not help, as when their
    /// settings differ, the next ones in line do.
    fn must_yield(&mut self, members: &[&Member], process: &str) -> bool {
        let mut processes = BTreeMap::<&str, (usize, usize)>::new();
        for member in members {
            let (connections, partitions) = processes.entry(&member.process).or_default();
            (*connections, *partitions) = (*connections + 1, *partitions + member.partitions);
        }
        let Some((own_connections, _)) = processes.remove(process) else { return false };
        let idle = processes.values().filter(|(_, partitions)| *partitions == 0).count();
        self.rounds_with_idle_process =
            if idle > 0 { self.rounds_with_idle_process + 1 } else { 0 };
        let ahead = processes.iter().filter(|&(&other, &(connections, partitions))| {
            partitions > 0 && (connections, other) > (own_connections, process)
        });
        ahead.count() < idle * self.rounds_with_idle_process
    }
}

fn held(connections: &[&Connection]) -> usize {
    connections.iter().map(|connection| connection.partitions).sum()
}
