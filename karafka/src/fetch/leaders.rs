//! Passes a Metadata response on to the topics and their partitions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;

use super::partition::Partition;
use super::replicas::{Leader, NodeId, Update};
use super::shared::{Shared, State};
use super::topics::TopicState;
use super::witnesses::Origin;
use crate::client::{ClientError, Code};

/// `origin` has answered the request for `asked`. If another broker is to be asked next, it returns
/// those whose answer a partition waits for.
pub(super) fn apply(
    shared: &Shared,
    state: &mut State,
    asked: &BTreeSet<Arc<str>>,
    response: &MetadataResponse,
    origin: &Origin,
) -> Option<Vec<NodeId>> {
    let mut described = HashMap::new();
    state.topics.errors.clear();
    state.topics.sizes.clear();
    for topic in &response.topics {
        let Some(name) = topic.name.as_ref().and_then(|name| asked.get(name.as_str())) else {
            continue;
        };
        match Code::of_broker(topic.error_code) {
            Code::OK => {
                state.topics.sizes.insert(name.clone(), topic.partitions.len() as i32);
                state.topics.update(name, Some(topic.topic_id), origin);
            }
            code => {
                state.topics.errors.insert(name.clone(), code);
                code.is_unknown_topic().then(|| state.topics.update(name, None, origin));
            }
        }
        described.extend(topic.partitions.iter().map(|it| ((name, it.partition_index), it)));
    }

    let (limits, mut wanted) = (shared.limits(), state.topics.need_witness().then(Vec::new));
    for id in state.partitions.ids() {
        let Some(partition) = state.partitions.get_mut(id) else { continue };
        let (topic, number) = (partition.id().topic.clone(), partition.id().partition());
        match state.topics.state(&topic) {
            // The owner hears of it, and starts over with a new fetcher.
            Some(TopicState::Recreated(_)) => {
                partition.set_topic_id(None);
                continue;
            }
            Some(TopicState::Disputed) => {
                partition.set_topic_id(None);
                let text = "a broker names another id for the topic or none, and too few others have answered";
                shared.fail(state, id, &ClientError::new(Code::UNKNOWN_TOPIC_ID, text));
                continue;
            }
            Some(TopicState::Same(topic_id)) => partition.set_topic_id(Some(topic_id)),
            // A Fetch by name could otherwise reach the next topic of that name.
            Some(TopicState::Deleted) => partition.set_topic_id(None),
            None if !asked.contains(&topic) || state.topics.awaits_confirmation(&topic) => continue,
            None => {}
        }
        let stale = described.get(&(&topic, number)).and_then(|it| {
            leave_lost_follower(partition, it, response);
            let error = follow_leader(partition, it, origin).err()?;
            let replicas = it.replica_nodes.iter().map(|it| it.0);
            let unheard = replicas.filter(|&node| partition.replicas().waits_for(node));
            wanted.get_or_insert_default().extend(unheard);
            Some(error)
        });
        let node = partition.topic_id().and(partition.replicas().to_fetch_from());
        if node.is_some_and(|node| state.partitions.has_broker(node)) {
            state.partitions.schedule(id, limits);
        } else {
            let code = state.topics.errors.get(&topic).unwrap_or(&Code::LEADER_NOT_AVAILABLE);
            shared.fail(state, id, &stale.unwrap_or_else(|| (*code).into()));
        }
    }
    wanted
}

/// A follower that has stopped replicating goes on answering, as if the log had ended.
fn leave_lost_follower(
    partition: &mut Partition,
    described: &MetadataResponsePartition,
    response: &MetadataResponse,
) {
    let is_usable = |node| {
        described.isr_nodes.iter().any(|it| it.0 == node)
            && response.brokers.iter().any(|it| it.node_id.0 == node)
    };
    if partition.replicas().follower().is_some_and(|node| !is_usable(node)) {
        partition.avoid_followers(Instant::now());
    }
}

/// It fails if the leader is older than the known one.
fn follow_leader(
    partition: &mut Partition,
    described: &MetadataResponsePartition,
    origin: &Origin,
) -> Result<(), ClientError> {
    let leader = Leader::new(described.leader_id.0, described.leader_epoch);
    if partition.set_leader(leader) == Update::Stale {
        partition.doubt_epoch(origin, described.replica_nodes.iter().map(|it| it.0));
        if partition.set_leader(leader) == Update::Stale {
            let known = partition.replicas().leader().epoch.unwrap_or(-1);
            let text = format!(
                "the brokers that answer do not know of its leader epoch {known}; bring its other \
                 replicas within reach"
            );
            return Err(ClientError::new(Code::LEADER_NOT_AVAILABLE, text));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::BrokerId;
    use kafka_protocol::messages::metadata_response::MetadataResponseBroker;

    use super::*;
    use crate::chunk::Source;

    #[test]
    fn a_follower_is_left_once_it_is_out_of_sync_or_gone() {
        let read_from = |in_sync: &[i32], alive: &[i32]| {
            let mut partition = Partition::new(Source::example(), false);
            partition.set_leader(Leader::new(1, 0));
            partition.prefer(2, Instant::now());
            let described = MetadataResponsePartition::default()
                .with_isr_nodes(in_sync.iter().copied().map(BrokerId).collect());
            let broker = |&it| MetadataResponseBroker::default().with_node_id(BrokerId(it));
            let response =
                MetadataResponse::default().with_brokers(alive.iter().map(broker).collect());
            leave_lost_follower(&mut partition, &described, &response);
            partition.replicas().to_fetch_from()
        };
        assert_eq!(read_from(&[1, 2], &[1, 2]), Some(2));
        assert_eq!([read_from(&[1], &[1, 2]), read_from(&[1, 2], &[1])], [Some(1); 2]);
    }
}
