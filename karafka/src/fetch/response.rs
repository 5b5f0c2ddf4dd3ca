//! Passes a Fetch response on to its partitions.

use std::time::{Duration, Instant};

use kafka_protocol::messages::FetchResponse;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use nohash_hasher::IntMap;

use super::partition::Records;
use super::records::Scan;
use super::replicas::{Leader, NodeId, Update};
use super::session::Item;
use super::settings::Settings;
use super::shared::{Shared, State};
use crate::client::{ClientError, Code};

/// Too short for a topic to be deleted, created again and filled beyond a partition's position.
const CHECK_HOLDS_FOR: Duration = Duration::from_millis(100);

/// `node` has answered the request for `items`. In a session, it leaves out those without news.
pub(super) fn apply(shared: &Shared, node: NodeId, items: &[Item], response: &FetchResponse) {
    let (mut by_number, mut is_first) = (IntMap::<i32, Vec<_>>::default(), true);
    for topic in &response.responses {
        for data in &topic.partitions {
            by_number.entry(data.partition_index).or_default().push((topic, data, is_first));
            is_first &= data.records.as_ref().is_none_or(|records| records.is_empty());
        }
    }
    for item in items {
        let mut answers = by_number.get(&item.partition).into_iter().flatten();
        if let Some(&(_, data, is_first)) = answers.find(|(topic, ..)| is_of(topic, item)) {
            // The checksums are worked out before the lock is taken.
            let records = scan(&shared.settings, item, data, is_first);
            shared.change(|state| {
                if let Err(error) = take(shared, state, node, item, data, records) {
                    shared.fail(state, item.id, &error);
                }
            });
        }
    }
}

/// A response by name may be of a new topic under that name. Gives the time since which a check of
/// the topics' ids must have begun, if the response would move a partition.
pub(super) fn needs_check_since(response: &FetchResponse, now: Instant) -> Option<Instant> {
    let since = |data: &PartitionData| match Code::of_broker(data.error_code) {
        Code::OFFSET_OUT_OF_RANGE => Some(now),
        _ if data.records.as_ref().is_none_or(|it| it.is_empty()) => None,
        _ => now.checked_sub(CHECK_HOLDS_FOR),
    };
    response.responses.iter().flat_map(|topic| &topic.partitions).filter_map(since).max()
}

fn is_of(topic: &FetchableTopicResponse, item: &Item) -> bool {
    if topic.topic.is_empty() {
        topic.topic_id == item.topic_id
    } else {
        **topic.topic == *item.topic
    }
}

fn scan(settings: &Settings, item: &Item, data: &PartitionData, is_first: bool) -> Records {
    let (bytes, high_watermark) =
        (data.records.as_deref().unwrap_or_default(), data.high_watermark);
    let aborted = data.aborted_transactions.iter().flatten().filter(|_| settings.reads_committed);
    let aborted = aborted.map(|it| (it.first_offset, it.producer_id.0)).collect();
    let scan =
        Scan { offset: item.offset, high_watermark, aborted, checks_crcs: settings.checks_crcs };
    let stable_end =
        Some(data.last_stable_offset).filter(|&end| settings.reads_committed && end >= 0);
    let readable_end = stable_end.unwrap_or(high_watermark);
    Records {
        scanned: scan.run(bytes),
        high_watermark,
        readable_end,
        is_empty: bytes.is_empty(),
        is_first,
    }
}

fn take(
    shared: &Shared,
    state: &mut State,
    node: NodeId,
    item: &Item,
    data: &PartitionData,
    records: Records,
) -> Result<(), ClientError> {
    let (settings, now) = (&shared.settings, Instant::now());
    let hint = Leader::new(data.current_leader.leader_id.0, data.current_leader.leader_epoch);
    let [knows_hinted, knows_preferred] =
        [data.current_leader.leader_id, data.preferred_read_replica]
            .map(|named| named.0 != node && state.partitions.has_broker(named.0));
    let Some(partition) = state.partitions.asked_in(item) else { return Ok(()) };
    let is_hint_newer = knows_hinted && hint.epoch > partition.replicas().leader().epoch;
    match Code::of_broker(data.error_code) {
        Code::OK if records.is_empty && knows_preferred => {
            partition.prefer(data.preferred_read_replica.0, now);
        }
        // The leader has sent no records, and names a replica that Metadata has not.
        Code::OK if records.is_empty && ![-1, node].contains(&data.preferred_read_replica.0) => {
            partition.avoid_followers(now);
            return Err(Code::REPLICA_NOT_AVAILABLE.into());
        }
        Code::OK => {
            if records.is_empty && !records.is_first && item.offset < records.readable_end {
                partition.expect_larger_batch(item.max_bytes, settings.max_bytes);
            }
            if partition.fetched(records, now)? {
                state.partitions.announce(item.id);
            }
        }
        Code::OFFSET_OUT_OF_RANGE => {
            partition.out_of_range(now, settings.retry_backoff.after(1));
            state.partitions.announce(item.id);
        }
        // The broker names the new leader (KIP-951), which spares a Metadata request.
        _ if is_hint_newer && partition.set_leader(hint) == Update::Changed => {}
        code => return Err(code.into()),
    }
    state.partitions.schedule(item.id, shared.limits());
    Ok(())
}
