//! Chooses the partitions of a broker's next request, within the memory budget.

use std::time::{Duration, Instant};

use super::partition::{Need, Partition};
use super::partitions::Partitions;
use super::replicas::NodeId;
use super::session::Item;
use super::shared::Shared;
use crate::machine::listener::protocol::AssignmentId;

/// What a connection to a broker is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// For requests that are answered at once, or soon.
    Backlog,
    /// For the long poll of the partitions that are caught up, in a fetch session.
    Tail,
}

/// The wait for partitions that have missed the long poll. It delays any that get room meanwhile.
const SHORT_WAIT: Duration = Duration::from_millis(10);
/// Other fetchers free memory without a signal, so it is looked for again after this time.
const MEMORY_RETRY: Duration = Duration::from_millis(20);
/// No memory is set aside during a long poll, so its response is kept small.
const TAIL_BYTES: usize = 1 << 20;

pub(super) enum Plan {
    /// There is nothing to ask before this time, or before a signal.
    Wait(Option<Instant>),
    /// OffsetForLeaderEpoch, with the epoch to ask about.
    EpochEnds(Vec<(Item, i32)>),
    LogStarts(Vec<Item>),
    Fetch(Fetch),
}

pub(super) struct Fetch {
    pub items: Vec<Item>,
    pub max_wait: Duration,
    pub min_bytes: usize,
    pub max_bytes: usize,
    /// The partition to begin the next request with.
    pub next_first: AssignmentId,
}

/// `first` is where to begin among the partitions with a backlog, so that all get their turn.
pub(super) fn plan(
    shared: &Shared,
    partitions: &mut Partitions,
    (node, role): (NodeId, Role),
    first: AssignmentId,
) -> Plan {
    let (now, limits, settings) = (Instant::now(), shared.limits(), &shared.settings);
    let (mut epoch_ends, mut log_starts, mut items, mut leases_ended) =
        (vec![], vec![], vec![], vec![]);
    let (mut retry_at, mut max_wait) = (None, settings.max_wait);
    for (id, partition) in partitions.iter() {
        if partition.replicas().to_fetch_from() != Some(node) {
            continue;
        }
        if let Some(at) = partition.retry_at().filter(|&at| at > now) {
            retry_at = Some(retry_at.map_or(at, |other| at.min(other)));
            continue;
        }
        leases_ended.extend(partition.replicas().has_lease_ended(now).then_some(id));
        let item = |max_bytes| item(id, partition, max_bytes, now);
        match (role, partition.need(limits)) {
            // One size for all, since a session must name each partition whose size changes.
            (Role::Tail, Some(Need::Tail(_))) => {
                items.push(item(limits.target().min(limits.partition_max_bytes)));
            }
            (Role::Tail, _) | (_, None) => {}
            (_, Some(Need::EpochEnd(epoch))) => epoch_ends.push((item(0), epoch)),
            (_, Some(Need::LogStart)) => log_starts.push(item(0)),
            (_, Some(Need::Backlog(bytes))) => {
                max_wait = if partition.is_starting() { Duration::ZERO } else { max_wait };
                items.push(item(bytes));
            }
            (_, Some(Need::Tail(bytes))) => {
                if partitions.has_missed_poll(node, id, partition.version()) {
                    max_wait = max_wait.min(SHORT_WAIT);
                    items.push(item(bytes));
                }
            }
        }
    }
    if !leases_ended.is_empty() {
        for id in leases_ended {
            partitions.get_mut(id).map(Partition::return_to_leader);
            partitions.schedule(id, limits);
        }
        return Plan::Wait(Some(now));
    }
    let room = shared.budget.fetch_room().min(settings.max_bytes);
    match role {
        _ if !epoch_ends.is_empty() => Plan::EpochEnds(epoch_ends),
        _ if !log_starts.is_empty() => Plan::LogStarts(log_starts),
        _ if items.is_empty() => Plan::Wait(retry_at),
        _ if room == 0 => {
            shared.budget.note_shortage();
            (shared.hooks.wake)();
            Plan::Wait(Some(now + MEMORY_RETRY))
        }
        Role::Tail => {
            let max_bytes = room.min(TAIL_BYTES.max(settings.min_bytes));
            Plan::Fetch(Fetch {
                items,
                max_wait,
                min_bytes: settings.min_bytes,
                max_bytes,
                next_first: first,
            })
        }
        Role::Backlog => {
            let start = items.partition_point(|item| item.id < first);
            items.rotate_left(start);
            let mut max_bytes = items[0].max_bytes;
            let fits = |item: &&Item| {
                let fits = max_bytes + item.max_bytes <= room;
                max_bytes += if fits { item.max_bytes } else { 0 };
                fits
            };
            let is_alone =
                |item: &Item| partitions.get(item.id).is_some_and(Partition::is_fetched_alone);
            let others = items[1..].iter().take_while(|it| !is_alone(&items[0]) && !is_alone(it));
            let count = 1 + others.take_while(fits).count();
            // If all fit, the order still rotates, since only the first may exceed its size.
            let next_first = items.get(count).or(items.get(1)).map_or(first, |item| item.id);
            items.truncate(count);
            Plan::Fetch(Fetch { items, max_wait, min_bytes: 1, max_bytes, next_first })
        }
    }
}

fn item(id: AssignmentId, partition: &Partition, max_bytes: usize, now: Instant) -> Item {
    Item {
        id,
        version: partition.version(),
        topic: partition.id().topic.clone(),
        topic_id: partition.topic_id().unwrap_or_default(),
        partition: partition.id().partition(),
        offset: partition.fetch_offset(),
        leader_epoch: partition.replicas().leader().epoch.unwrap_or(-1),
        max_bytes,
        takes_follower: partition.takes_follower(now),
        is_from_follower: partition.replicas().follower().is_some(),
    }
}
