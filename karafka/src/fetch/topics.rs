//! The ids of a fetcher's topics (KIP-516), and when they were last checked.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use crate::client::Code;

/// A topic's id, and whether it is still the one that the fetcher saw first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TopicState {
    /// Nil if the brokers have no ids.
    Same(Uuid),
    /// It has been seen, and is gone now.
    Deleted,
    /// With the new id.
    Recreated(Uuid),
}

#[derive(Default)]
pub(super) struct Topics {
    /// The first id that was seen of each, and what has become of it.
    known: HashMap<Arc<str>, (Uuid, TopicState)>,
    /// What the last answer has said of those that it could not describe.
    pub errors: HashMap<Arc<str>, Code>,
    /// The partition counts of the others.
    pub sizes: HashMap<Arc<str>, i32>,
    /// Those to check even without a partition.
    watched: Vec<Arc<str>>,
    /// When the last check began, and the last one that was answered.
    check_began: Option<Instant>,
    checked_at: Option<Instant>,
    has_new_recreation: bool,
}

impl Topics {
    pub fn watch(&mut self, topics: Vec<Arc<str>>) {
        self.watched = topics;
    }

    /// Returns the topics to ask about, and forgets all others.
    pub fn begin_check<'a>(
        &mut self,
        now: Instant,
        assigned: impl Iterator<Item = &'a Arc<str>>,
    ) -> BTreeSet<Arc<str>> {
        self.check_began = Some(now);
        let mut wanted = BTreeSet::from_iter(self.watched.iter().cloned());
        wanted.extend(assigned.cloned());
        self.known.retain(|topic, _| wanted.contains(topic));
        wanted
    }

    pub fn state(&self, topic: &str) -> Option<TopicState> {
        self.known.get(topic).map(|&(_, state)| state)
    }

    /// Takes a topic's present id, or `None` if there is no such topic.
    pub fn update(&mut self, topic: &Arc<str>, id: Option<Uuid>) {
        if let Some(id) = id.filter(|_| !self.known.contains_key(topic)) {
            self.known.insert(topic.clone(), (id, TopicState::Same(id)));
        }
        let Some((first, state)) = self.known.get_mut(topic) else { return };
        *state = match (*state, id) {
            // A broker that lags may still have the old one.
            (TopicState::Recreated(_), _) => return,
            (_, None) => TopicState::Deleted,
            // From no id to an id is an upgrade of the brokers.
            (_, Some(id)) if id == *first || id.is_nil() || first.is_nil() => {
                *first = id.max(*first);
                TopicState::Same(*first)
            }
            (_, Some(id)) => {
                self.has_new_recreation = true;
                TopicState::Recreated(id)
            }
        };
    }

    pub fn take_recreation(&mut self) -> bool {
        std::mem::take(&mut self.has_new_recreation)
    }

    pub fn checked(&mut self, began_at: Instant) {
        self.checked_at = Some(began_at);
    }

    pub fn check_began(&self) -> Option<Instant> {
        self.check_began
    }

    pub fn were_checked_since(&self, time: Instant) -> bool {
        self.checked_at >= Some(time)
    }
}

#[cfg(test)]
mod tests {
    use super::TopicState::*;
    use super::*;

    fn after(ids: &[Option<u128>]) -> (Option<TopicState>, bool) {
        let (mut topics, name) = (Topics::default(), Arc::from("orders"));
        ids.iter().for_each(|id| topics.update(&name, id.map(Uuid::from_u128)));
        (topics.state(&name), topics.take_recreation())
    }

    #[test]
    fn only_another_id_makes_another_topic() {
        let [one, two] = [1, 2].map(Uuid::from_u128);
        assert_eq!(after(&[None]), (None, false));
        assert_eq!(after(&[Some(0), Some(1), Some(0)]), (Some(Same(one)), false));
        assert_eq!(after(&[Some(1), None]), (Some(Deleted), false));
        assert_eq!(after(&[Some(1), None, Some(1)]), (Some(Same(one)), false));
        assert_eq!(after(&[Some(1), None, Some(2), Some(1)]), (Some(Recreated(two)), true));
    }
}
