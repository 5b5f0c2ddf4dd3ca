//! The requests that tell whether a partition's position is still in its log. Each returns the
//! time for which the broker throttles, in milliseconds.

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest, OffsetForLeaderEpochRequest};

use super::partition::Partition;
use super::session::{Item, by_topic};
use super::shared::Shared;
use super::wire::Connection;
use crate::client::{ClientError, Code};

const CONSUMER: BrokerId = BrokerId(-1);
const EARLIEST: i64 = -2;

/// Asks where each of these epochs ends in the leader's log.
pub(super) async fn epoch_ends(
    shared: &Shared,
    connection: &mut Connection,
    all: &[(Item, i32)],
) -> Result<i32, ClientError> {
    let items = all.iter().map(|(item, _)| item);
    let Ok(version) = connection.version_of::<OffsetForLeaderEpochRequest>(2..=4) else {
        // A service without this request has no epochs to compare.
        items.for_each(|item| {
            answer(shared, item, Some((0, ())), |it, ()| it.epoch_ends_at(-1, -1))
        });
        return Ok(0);
    };
    let partitions = all.iter().map(|(item, epoch)| {
        let partition = OffsetForLeaderPartition::default().with_partition(item.partition);
        (item, partition.with_current_leader_epoch(item.leader_epoch).with_leader_epoch(*epoch))
    });
    let topics = by_topic(partitions).map(|(first, partitions)| {
        OffsetForLeaderTopic::default().with_topic(first.topic_name()).with_partitions(partitions)
    });
    let request = OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER);
    let response = connection.call(&request.with_topics(topics.collect()), version).await?;
    for item in items {
        let topics = response.topics.iter().filter(|it| **it.topic == *item.topic);
        let found = topics.flat_map(|it| &it.partitions).find(|it| it.partition == item.partition);
        answer(shared, item, found.map(|it| (it.error_code, it)), |partition, found| {
            partition.epoch_ends_at(found.leader_epoch, found.end_offset);
        });
    }
    Ok(response.throttle_time_ms)
}

/// Asks for the oldest offset of each.
pub(super) async fn log_starts(
    shared: &Shared,
    connection: &mut Connection,
    items: &[Item],
) -> Result<i32, ClientError> {
    let version = connection.version_of::<ListOffsetsRequest>(1..=3)?;
    let partitions = items.iter().map(|item| {
        let partition = ListOffsetsPartition::default().with_partition_index(item.partition);
        (item, partition.with_timestamp(EARLIEST))
    });
    let topics = by_topic(partitions).map(|(first, partitions)| {
        ListOffsetsTopic::default().with_name(first.topic_name()).with_partitions(partitions)
    });
    let request = ListOffsetsRequest::default().with_replica_id(CONSUMER);
    let response = connection.call(&request.with_topics(topics.collect()), version).await?;
    for item in items {
        let topics = response.topics.iter().filter(|it| **it.name == *item.topic);
        let mut partitions = topics.flat_map(|it| &it.partitions);
        let found = partitions.find(|it| it.partition_index == item.partition);
        let found = found.filter(|it| it.error_code != 0 || it.offset >= 0);
        answer(shared, item, found.map(|it| (it.error_code, it.offset)), Partition::log_starts_at);
    }
    Ok(response.throttle_time_ms)
}

/// `found` is the partition's error code and its result, unless the response lacks it.
fn answer<T>(
    shared: &Shared,
    item: &Item,
    found: Option<(i16, T)>,
    take: impl FnOnce(&mut Partition, T),
) {
    shared.change(|state| match (state.partitions.asked_in(item), found) {
        (None, _) => {}
        (Some(partition), Some((0, result))) => {
            take(partition, result);
            state.partitions.announce(item.id);
        }
        (Some(_), found) => {
            let code = found.map_or(Code::LEADER_NOT_AVAILABLE, |(code, _)| Code::of_broker(code));
            shared.fail(state, item.id, &code.into());
        }
    });
}
