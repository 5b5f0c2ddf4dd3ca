//! The commits that may have been stored for another topic than the one they were meant for.
//!
//! Kafka deletes a topic's commits with it, but takes commits by the topic's name. One that is on
//! its way while the topic is deleted and created again is thus stored for the new topic. Only its
//! sender can tell it from another member's, so it is remembered until that is ruled out.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use uuid::Uuid;

use crate::event::PartitionId;
use crate::fetch::TopicState;
use crate::machine::listener::protocol::LATEST_ARRIVAL;
use crate::sync::lock;

/// Shared by the listeners of a consumer group, since a partition can move between them.
#[derive(Default)]
pub(crate) struct SentCommits(Mutex<HashMap<PartitionId, Vec<Sent>>>);

struct Sent {
    /// From the committed offset to the end of the finished ranges.
    offsets: Range<i64>,
    topic_id: Uuid,
    /// After this time it cannot reach the broker any more.
    arrives_by: Instant,
}

impl SentCommits {
    pub(super) fn add(&self, partition: &PartitionId, offsets: Range<i64>, id: Uuid, now: Instant) {
        let sent = Sent { offsets, topic_id: id, arrives_by: now + LATEST_ARRIVAL };
        lock(&self.0).entry(partition.clone()).or_default().push(sent);
    }

    /// The broker has stored this offset in place of all that had arrived, and no copy of the
    /// request is still on its way.
    pub(super) fn stored(&self, partition: &PartitionId, offset: i64, now: Instant) {
        let mut all = lock(&self.0);
        let Some(sent) = all.get_mut(partition) else { return };
        let last = sent.pop_if(|it| it.offsets.start == offset);
        let topic_id = last.as_ref().map(|it| it.topic_id);
        sent.retain(|it| it.arrives_by > now && Some(it.topic_id) == topic_id);
        sent.extend(last.map(|it| Sent { arrives_by: now, ..it }));
    }

    /// Forgets those that had arrived before a check which found no new topic.
    pub(super) fn topics_checked(&self, began_at: Instant, states: &HashMap<Arc<str>, TopicState>) {
        lock(&self.0).retain(|partition, sent| {
            let has_no_new_topic = |it: &Sent| match states.get(partition.topic()) {
                Some(TopicState::Same(id)) => *id == it.topic_id,
                Some(TopicState::Deleted) => true,
                Some(TopicState::Recreated(_)) | None => false,
            };
            sent.retain(|it| it.arrives_by > began_at || !has_no_new_topic(it));
            !sent.is_empty()
        });
    }

    /// Whether a stored commit was meant for an earlier topic than the one with this id.
    pub(super) fn is_stale(&self, partition: &PartitionId, offsets: Range<i64>, id: Uuid) -> bool {
        let is_match = |it: &Sent| it.offsets == offsets && it.topic_id != id;
        lock(&self.0).get(partition).is_some_and(|sent| sent.iter().any(is_match))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const OLD: Uuid = Uuid::from_u128(1);
    const NEW: Uuid = Uuid::from_u128(2);
    const SECOND: Duration = Duration::from_secs(1);

    fn orders() -> PartitionId {
        PartitionId::new("billing".into(), "orders".into(), 0)
    }

    /// The commit of 5 has had no answer, and that of 7 is stored.
    fn sent(now: Instant) -> SentCommits {
        let commits = SentCommits::default();
        for offset in [3, 5, 7] {
            commits.add(&orders(), offset..offset, OLD, now);
            if offset != 5 {
                commits.stored(&orders(), offset, now);
            }
        }
        commits
    }

    fn stale(commits: &SentCommits, topic_id: Uuid) -> Vec<i64> {
        (0..10).filter(|&offset| commits.is_stale(&orders(), offset..offset, topic_id)).collect()
    }

    #[test]
    fn only_what_may_be_stored_is_stale_and_only_in_another_topic() {
        let commits = sent(Instant::now());
        assert_eq!((stale(&commits, NEW), stale(&commits, OLD)), (vec![5, 7], vec![]));
        assert!(!commits.is_stale(&orders(), 7..9, NEW));
    }

    #[test]
    fn a_check_rules_out_what_had_arrived_unless_it_finds_a_new_topic() {
        use TopicState::*;
        let now = Instant::now();
        let after = |state, wait| {
            let commits = sent(now);
            commits.topics_checked(now + wait, &HashMap::from([("orders".into(), state)]));
            stale(&commits, NEW)
        };
        for state in [Same(OLD), Deleted] {
            assert_eq!((after(state, SECOND), after(state, LATEST_ARRIVAL)), (vec![5], vec![]));
        }
        for state in [Same(NEW), Recreated(NEW)] {
            assert_eq!(after(state, 10 * LATEST_ARRIVAL), [5, 7]);
        }
    }

    #[test]
    fn a_commit_for_the_new_topic_replaces_those_for_the_old_one() {
        let now = Instant::now();
        let (started_over, read_on) = (sent(now), sent(now));
        started_over.stored(&orders(), 0, now);
        read_on.add(&orders(), 7..7, NEW, now);
        read_on.stored(&orders(), 7, now);
        assert_eq!((stale(&started_over, NEW), stale(&read_on, NEW)), (vec![], vec![]));
    }
}
