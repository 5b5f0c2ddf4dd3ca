//! Remembers topics' ids from one of a listener's connections to the next, to notice a topic that
//! was deleted and created again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::setup::MemberSetup;
use crate::event::PartitionId;
use crate::fetch::TopicState;

/// How long a deleted topic that matched a pattern is still checked. Such topics come and go.
const WATCHED_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct TopicIds {
    known: HashMap<Arc<str>, Uuid>,
    /// The topics assigned through patterns, and since when each is missing. One that moves to
    /// another member stays here, or a recreation meanwhile would be reported late, on its return.
    watched: HashMap<Arc<str>, Option<Instant>>,
    /// The partitions of each topic when the listener started, if a route needs to know. A topic
    /// that was created anew is no longer among them.
    pub sizes_at_start: Option<HashMap<String, i32>>,
}

impl TopicIds {
    pub fn watch(&mut self, assigned: &[PartitionId], setup: &MemberSetup) {
        let topics = HashSet::<_>::from_iter(assigned.iter().map(PartitionId::topic));
        let unnamed =
            topics.into_iter().filter(|it| setup.named_topics().all(|named| **named != **it));
        self.watched.extend(unnamed.map(|topic| (topic.into(), None)));
    }

    /// The last id that was seen of each topic.
    pub fn known(&self) -> impl Iterator<Item = (Arc<str>, Uuid)> {
        self.known.iter().map(|(topic, id)| (topic.clone(), *id))
    }

    /// The topics to ask about.
    pub fn topics(&self, setup: &MemberSetup) -> Vec<Arc<str>> {
        setup.named_topics().chain(self.watched.keys()).cloned().collect()
    }

    /// Takes what the fetcher has seen of the topics, and gives those whose id has changed.
    pub fn update(
        &mut self,
        current: HashMap<Arc<str>, TopicState>,
        now: Instant,
    ) -> Vec<Arc<str>> {
        self.watched.retain(|topic, missing| {
            let exists = current.get(topic).is_some_and(|state| *state != TopicState::Deleted);
            *missing = (!exists).then(|| missing.unwrap_or(now));
            let stays = missing.is_none_or(|since| now - since < WATCHED_FOR);
            if !stays {
                self.known.remove(&**topic);
            }
            stays
        });
        let mut changed = Vec::new();
        for (topic, state) in current {
            if let TopicState::Same(id) | TopicState::Recreated(id) = state {
                self.known.insert(topic.clone(), id);
            }
            changed.extend(matches!(state, TopicState::Recreated(_)).then_some(topic));
        }
        let is_kept = |topic: &String, _: &mut i32| !changed.iter().any(|it| **it == **topic);
        self.sizes_at_start.iter_mut().for_each(|sizes| sizes.retain(is_kept));
        changed
    }
}
