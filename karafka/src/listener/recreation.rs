//! Notices a topic that was deleted and created again. Its offsets then mean other messages, yet
//! the broker accepts them, and librdkafka may skip messages or stall without a word.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Listener;
use super::session::Session;
use crate::client::{ConsumerClient, TopicId};
use crate::consumer::Host;
use crate::event::{Event, PartitionId};
use crate::machine::Commit;
use crate::sync::lock;

/// How long a partition's commit stays suspect. After that another process has had the partition
/// for so long that the commit is likely to be its own.
const SUSPECT_FOR: Duration = Duration::from_secs(120);

/// How long a pattern's topic is still asked about after its deletion. Such topics come and go.
const WATCHED_FOR: Duration = Duration::from_secs(600);

/// What the listeners of a consumer group know of topics that were created anew.
#[derive(Default)]
pub(super) struct Recreated {
    topics: HashSet<String>,
    /// The partitions that were held when that was noticed, and the time. The old topic's offsets
    /// may stand committed for them: the commit that replaces those is not made if they are lost.
    suspects: HashMap<PartitionId, Instant>,
}

impl Recreated {
    pub fn is_suspect(&self, partition: &PartitionId) -> bool {
        self.suspects.get(partition).is_some_and(|since| since.elapsed() < SUSPECT_FOR)
    }

    /// Where a partition starts that has no commit. `initial_offset` does not apply to a new topic.
    pub fn start_of(&self, topic: &str) -> Option<Commit> {
        self.topics.contains(topic).then(Commit::default)
    }

    /// The broker has acknowledged a commit that was sent at this time.
    pub fn committed(&mut self, partition: &PartitionId, sent_at: Instant) {
        if self.suspects.get(partition).is_some_and(|since| sent_at > *since) {
            self.suspects.remove(partition);
        }
    }
}

#[derive(Default)]
pub(super) struct TopicIds {
    known: HashMap<String, TopicId>,
    /// The topics that patterns have brought, and since when each is missing. One that has moved to
    /// another member stays, or its recreation would be taken for news when it comes back.
    watched: HashMap<Arc<str>, Option<Instant>>,
    /// Those that have changed, until the listener has dealt with them.
    pub changed: Vec<String>,
    /// When the last check that has ended began.
    checked_at: Option<Instant>,
}

impl TopicIds {
    /// Whether a check has been made since `time`, and what it found has been dealt with.
    pub fn are_checked_since(&self, time: Instant) -> bool {
        self.checked_at >= Some(time) && self.changed.is_empty()
    }

    pub fn watch(&mut self, topic: &Arc<str>) {
        self.watched.insert(topic.clone(), None);
    }

    pub fn forget_all(&mut self) {
        self.known.clear();
        self.watched.clear();
    }

    fn forget_long_gone(&mut self, current: &[(String, TopicId)], now: Instant) {
        let current: HashSet<_> = current.iter().map(|(topic, _)| topic.as_str()).collect();
        self.watched.retain(|topic, missing| {
            *missing = (!current.contains(&**topic)).then(|| missing.unwrap_or(now));
            let stays = missing.is_none_or(|since| now - since < WATCHED_FOR);
            if !stays {
                self.known.remove(&**topic);
            }
            stays
        });
    }
}

impl Listener {
    /// Blocks. A failure is left for the next time: other errors say what is wrong.
    pub(super) fn check_topic_ids(&self, client: &ConsumerClient, timeout: Duration) {
        let began = Instant::now();
        let mut topics: Vec<_> = self.named_topics().cloned().collect();
        topics.extend(lock(&self.topic_ids).watched.keys().cloned());
        let current = match topics.is_empty() {
            true => None,
            false => client.topic_ids(topics.iter().map(|topic| &**topic), timeout).ok(),
        };
        let mut ids = lock(&self.topic_ids);
        current.iter().for_each(|current| ids.forget_long_gone(current, began));
        for (topic, id) in current.unwrap_or_default() {
            if ids.known.insert(topic.clone(), id).is_some_and(|known| known != id) {
                lock(&self.recreated).topics.insert(topic.clone());
                ids.changed.push(topic);
            }
        }
        ids.checked_at = Some(began);
        self.inbox.wake();
    }
}

impl Session {
    /// Commits the start of each recreated topic, so that whoever gets a partition next reads it
    /// all, and then ends this client, whose idea of the topic cannot be trusted.
    pub fn restart_recreated_topics(&mut self) {
        let changed = std::mem::take(&mut lock(&self.listener.topic_ids).changed);
        for topic in changed {
            for slot in self.slots.values().filter(|slot| *slot.topic == *topic) {
                slot.partition.update(|coordinator, _| coordinator.start_over());
                let id = slot.partition.id().clone();
                lock(&self.listener.recreated).suspects.insert(id, Instant::now());
            }
            self.listener
                .report(Event::TopicRecreated { listener: self.listener.id.clone(), topic });
            self.ending.own_order = self.ending.own_order.and(self.listener.control.orderly_stop());
        }
    }
}
