//! The ids of a fetcher's topics (KIP-516), and when they were last checked.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use uuid::Uuid;

use super::witnesses::{Origin, Witnesses};
use crate::client::Code;

/// A topic's id, and whether it is still the one that the fetcher saw first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TopicState {
    /// Nil if the brokers have no ids.
    Same(Uuid),
    /// It has been seen, and is gone now.
    Deleted,
    /// A broker has named another id or none, and may only lag.
    Disputed,
    /// With the new id.
    Recreated(Uuid),
}

#[derive(Default)]
struct Known {
    /// The first id that was seen.
    id: Uuid,
    /// `None` until this fetcher has found one.
    state: Option<TopicState>,
    /// How many more answers must name the id before anything is done under it.
    confirmations: u8,
    /// Those that name the id, and those that do not.
    dispute: Option<[Witnesses; 2]>,
}

impl Known {
    /// Ids have no order, so either of two may be an earlier topic's.
    fn hear(&mut self, id: Option<Uuid>, origin: &Origin) -> TopicState {
        // From no id to an id is an upgrade of the brokers.
        let is_same = id.is_some_and(|id| id == self.id || id.is_nil() || self.id.is_nil());
        let is_news = if self.state == Some(TopicState::Deleted) { id.is_some() } else { !is_same };
        if is_news || self.dispute.is_some() {
            let [same, other] = self.dispute.get_or_insert_default();
            let (joined, left) = if is_same { (same, other) } else { (other, same) };
            left.remove(origin);
            if !joined.add(origin) {
                return TopicState::Disputed;
            }
        }
        self.dispute = None;
        let Some(id) = id else { return TopicState::Deleted };
        match (is_same, std::mem::take(&mut self.confirmations) > 0) {
            (true, _) => self.id = id.max(self.id),
            (false, true) => self.id = id,
            (false, false) => return TopicState::Recreated(id),
        }
        TopicState::Same(self.id)
    }
}

#[derive(Default)]
pub(super) struct Topics {
    known: HashMap<Arc<str>, Known>,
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
    /// A group member commits a topic's start when its id changes, so the first id must be right.
    is_members: bool,
}

impl Topics {
    pub fn watch(&mut self, topics: Vec<Arc<str>>) {
        self.watched = topics;
    }

    /// Takes the ids that a group member's earlier fetchers have seen, and watches those topics.
    pub fn expect(&mut self, ids: impl Iterator<Item = (Arc<str>, Uuid)>) {
        self.known.extend(ids.map(|(topic, id)| (topic, Known { id, ..Known::default() })));
        self.is_members = true;
        self.watched = self.known.keys().cloned().collect();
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
        self.known.get(topic)?.state
    }

    /// Takes a topic's present id, or `None` if there is no such topic.
    pub fn update(&mut self, topic: &Arc<str>, id: Option<Uuid>, origin: &Origin) {
        if let Some(id) = id.filter(|_| !self.known.contains_key(topic)) {
            let confirmations = match self.is_members && origin.cluster_size > 1 && !id.is_nil() {
                // The next broker may be the one behind this seed.
                true if origin.nodes.is_empty() => 2,
                is_needed => is_needed.into(),
            };
            self.known.insert(topic.clone(), Known { id, confirmations, ..Known::default() });
            if confirmations > 0 {
                return;
            }
        }
        let Some(known) = self.known.get_mut(topic) else { return };
        match (known.state, id) {
            // A broker that lags may still have the old one.
            (Some(TopicState::Recreated(_)), _) => {}
            (_, None) if known.confirmations > 0 => _ = self.known.remove(topic),
            (None, Some(id)) if known.confirmations > 1 && id == known.id => {
                known.confirmations -= 1
            }
            _ => {
                known.state = Some(known.hear(id, origin));
                self.has_new_recreation |= matches!(known.state, Some(TopicState::Recreated(_)));
            }
        }
    }

    /// Whether the last answer has described the topic, and another is to confirm its id.
    pub fn awaits_confirmation(&self, topic: &str) -> bool {
        let is_first = |it: &Known| it.confirmations > 0 && it.state.is_none();
        self.known.get(topic).is_some_and(is_first) && self.sizes.contains_key(topic)
    }

    /// Whether another broker must be asked about an id.
    pub fn need_witness(&self) -> bool {
        let is_open = |it: &Arc<str>| {
            self.awaits_confirmation(it) || self.state(it) == Some(TopicState::Disputed)
        };
        let missing = self.errors.iter().filter(|(_, code)| code.is_unknown_topic());
        self.sizes.keys().chain(missing.map(|(topic, _)| topic)).any(is_open)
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

    const SEED: i32 = -1;

    /// Each id comes from the broker with that number.
    fn after(mut topics: Topics, ids: &[(i32, Option<u128>)]) -> (Option<TopicState>, bool) {
        for &(node, id) in ids {
            let mut origin = Origin::one_of_three(node);
            origin.nodes.retain(|&it| it != SEED);
            topics.update(&"orders".into(), id.map(Uuid::from_u128), &origin);
        }
        (topics.state("orders"), topics.take_recreation())
    }

    const ONE: Uuid = Uuid::from_u128(1);
    const TWO: Uuid = Uuid::from_u128(2);

    #[test]
    fn only_another_id_makes_another_topic() {
        let after = |ids: &[Option<u128>]| {
            after(Topics::default(), &Vec::from_iter((0..).zip(ids.iter().copied())))
        };
        assert_eq!(after(&[None]), (None, false));
        assert_eq!(after(&[Some(0), Some(1), Some(0)]), (Some(Same(ONE)), false));
        assert_eq!(after(&[Some(1), None]), (Some(Disputed), false));
        assert_eq!(after(&[Some(1), None, None, None]), (Some(Deleted), false));
        assert_eq!(after(&[Some(1), None, None, Some(1)]), (Some(Disputed), false));
        assert_eq!(after(&[Some(1), None, Some(1), Some(1)]), (Some(Same(ONE)), false));
        let swapped = [Some(1), None, Some(2), Some(2), Some(1)];
        assert_eq!(after(&swapped), (Some(Recreated(TWO)), true));
    }

    #[test]
    fn one_broker_alone_does_not_change_the_id_that_an_earlier_fetcher_saw() {
        let after = |ids: &[_]| {
            let mut topics = Topics::default();
            topics.expect([("orders".into(), TWO)].into_iter());
            after(topics, ids)
        };
        assert_eq!(after(&[]), (None, false));
        assert_eq!(after(&[(0, Some(1)), (0, Some(1))]), (Some(Disputed), false));
        assert_eq!(after(&[(0, Some(1)), (1, Some(2))]), (Some(Disputed), false));
        assert_eq!(after(&[(0, Some(1)), (1, Some(2)), (2, Some(2))]), (Some(Same(TWO)), false));
        assert_eq!(after(&[(0, Some(1)), (1, Some(1))]), (Some(Recreated(ONE)), true));
    }

    #[test]
    fn a_members_first_id_is_the_one_that_a_second_answer_or_most_brokers_name() {
        let after = |ids: &[_]| {
            let mut topics = Topics::default();
            topics.expect([].into_iter());
            after(topics, ids)
        };
        assert_eq!(after(&[(0, Some(1))]), (None, false));
        assert_eq!(after(&[(0, Some(1)), (1, Some(1))]), (Some(Same(ONE)), false));
        let by_seed = [(SEED, Some(1)), (0, Some(1)), (1, Some(2)), (2, Some(2))];
        assert_eq!(after(&by_seed[..2]), (None, false));
        assert_eq!(after(&by_seed), (Some(Same(TWO)), false));
        assert_eq!(after(&[(0, Some(1)), (1, Some(2)), (2, Some(2))]), (Some(Same(TWO)), false));
    }
}
