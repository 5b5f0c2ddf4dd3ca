//! Builds Fetch requests. In a fetch session (KIP-227) they name only the partitions that changed,
//! and the broker answers only for those with news.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::{FetchRequest, TopicName};
use uuid::Uuid;

use crate::machine::listener::protocol::AssignmentId;

/// One partition in a request.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub id: AssignmentId,
    /// The partition's version at the time of the request.
    pub version: u64,
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub partition: i32,
    pub offset: i64,
    /// -1 if it is not known.
    pub leader_epoch: i32,
    pub max_bytes: usize,
    /// Its leader may send it to a follower.
    pub takes_follower: bool,
    pub is_from_follower: bool,
}

impl Item {
    pub fn topic_name(&self) -> TopicName {
        TopicName(self.topic.to_string().into())
    }

    fn asks_the_same_as(&self, other: &Self) -> bool {
        let asked = |it: &Self| (it.id, it.topic_id, it.offset, it.leader_epoch, it.max_bytes);
        asked(self) == asked(other)
    }
}

/// Groups by topic, and otherwise keeps the order: only the first partition with data is sure to
/// get a batch that exceeds its size.
pub(super) fn by_topic<'a, T>(
    all: impl IntoIterator<Item = (&'a Item, T)>,
) -> impl Iterator<Item = (&'a Item, Vec<T>)> {
    let (mut topics, mut indices) = (Vec::<(_, Vec<T>)>::new(), HashMap::new());
    for (item, value) in all {
        let index = *indices.entry(&item.topic).or_insert(topics.len());
        topics.extend((index == topics.len()).then(|| (item, Vec::new())));
        topics[index].1.push(value);
    }
    topics.into_iter()
}

/// A request for these partitions, outside any session.
pub(super) fn full_request<'a>(items: impl IntoIterator<Item = &'a Item>) -> FetchRequest {
    let partition = |item: &'a Item| {
        let partition = FetchPartition::default()
            .with_partition(item.partition)
            .with_current_leader_epoch(item.leader_epoch)
            .with_fetch_offset(item.offset)
            .with_partition_max_bytes(item.max_bytes.try_into().unwrap_or(i32::MAX));
        (item, partition)
    };
    let topics = by_topic(items.into_iter().map(partition)).map(|(first, partitions)| {
        let topic = FetchTopic::default().with_topic(first.topic_name());
        topic.with_topic_id(first.topic_id).with_partitions(partitions)
    });
    FetchRequest::default().with_topics(topics.collect()).with_session_epoch(-1)
}

#[derive(Default)]
pub(super) struct Session {
    /// 0 while the broker has given none.
    id: i32,
    /// 0 asks for a new session, and closes the one with `id`.
    epoch: i32,
    version: i16,
    /// What the broker has, in the order of the ids.
    items: Vec<Item>,
}

impl Session {
    /// `items` must be in the order of their ids.
    pub fn request(&mut self, items: &[Item], version: i16) -> FetchRequest {
        if std::mem::replace(&mut self.version, version) != version {
            self.start_afresh();
        }
        let (mut changed, mut gone) = (Vec::new(), Vec::new());
        let mut known = self.items.iter().peekable();
        for item in items {
            gone.extend(std::iter::from_fn(|| known.next_if(|it| it.id < item.id)));
            if !known.next_if(|it| it.id == item.id).is_some_and(|it| it.asks_the_same_as(item)) {
                changed.push(item);
            }
        }
        gone.extend(known);
        if !gone.is_empty() {
            // A partition that is assigned again has a new id, and the broker would forget it last.
            let kept = HashSet::<_>::from_iter(changed.iter().map(|it| (&it.topic, it.partition)));
            gone.retain(|it| !kept.contains(&(&it.topic, it.partition)));
        }
        let forgotten = by_topic(gone.iter().map(|&it| (it, it.partition))).map(|(first, all)| {
            let topic = ForgottenTopic::default().with_topic(first.topic_name());
            topic.with_topic_id(first.topic_id).with_partitions(all)
        });
        full_request(changed)
            .with_forgotten_topics_data(forgotten.collect())
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
    }

    /// The broker has answered the request for `items` without an error, with this session id.
    pub fn answered(&mut self, items: Vec<Item>, session_id: i32) {
        *self = match session_id {
            0 => Self::default(),
            id => Self { id, epoch: self.epoch.checked_add(1).unwrap_or(1), items, ..*self },
        };
    }

    /// After an error, it is not known what the broker has.
    pub fn start_afresh(&mut self) {
        (self.epoch, self.items) = (0, Vec::new());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(id: u64, partition: i32, offset: i64) -> Item {
        let (id, topic, topic_id) = (AssignmentId(id), "orders".into(), Uuid::nil());
        let (version, leader_epoch, max_bytes, takes_follower, is_from_follower) =
            Default::default();
        Item {
            id,
            version,
            topic,
            topic_id,
            partition,
            offset,
            leader_epoch,
            max_bytes,
            takes_follower,
            is_from_follower,
        }
    }

    /// The epoch, the partitions that are named, and those that are forgotten.
    fn send(session: &mut Session, items: &[Item], session_id: i32) -> (i32, Vec<i32>, Vec<i32>) {
        let request = session.request(items, 12);
        session.answered(items.to_vec(), session_id);
        let named = request.topics.iter().flat_map(|it| &it.partitions).map(|it| it.partition);
        let forgotten = request.forgotten_topics_data.iter().flat_map(|it| it.partitions.clone());
        (request.session_epoch, named.collect(), forgotten.collect())
    }

    #[test]
    fn only_changes_are_sent_and_a_partition_that_comes_back_is_not_forgotten() {
        let (session, first) =
            (&mut Session::default(), [item(1, 0, 0), item(2, 1, 0), item(3, 2, 0)]);
        assert_eq!(send(session, &first, 7), (0, vec![0, 1, 2], vec![]));
        assert_eq!(send(session, &first, 7), (1, vec![], vec![]));
        assert_eq!(send(session, &[item(2, 1, 5), item(3, 2, 0)], 7), (2, vec![1], vec![0]));
        assert_eq!(send(session, &[item(4, 1, 5)], 7), (3, vec![1], vec![2]));
        session.start_afresh();
        assert_eq!(send(session, &[item(4, 1, 5)], 7), (0, vec![1], vec![]));
    }

    #[test]
    fn a_broker_that_gives_no_session_gets_full_requests() {
        let (session, items) = (&mut Session::default(), [item(1, 0, 0)]);
        (0..3).for_each(|_| assert_eq!(send(session, &items, 0), (0, vec![0], vec![])));
    }
}
