//! The commits that may have been stored for another topic than the one they were meant for.
//!
//! Kafka deletes a topic's commits with it, but takes commits by the topic's name. One that is on
//! its way while the topic is deleted and created again is thus stored for the new topic. Only its
//! sender can tell it from another member's, and only by its offsets.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use uuid::Uuid;

use crate::event::PartitionId;
use crate::fetch::TopicState;
use crate::machine::listener::protocol::LATEST_ARRIVAL;
use crate::sync::lock;

/// This long after the new topic was noticed, another member must have taken the partition, so a
/// commit with the same offsets is likelier to be that member's.
const DISTRUSTED_FOR: Duration = Duration::from_secs(120);

/// Shared by the listeners of a consumer group, since a partition can move between them.
#[derive(Default)]
pub(crate) struct SentCommits(Mutex<HashMap<PartitionId, Vec<Sent>>>);

struct Sent {
    /// From the committed offset to the end of the finished ranges.
    offsets: Range<i64>,
    topic_id: Uuid,
    at: Instant,
    stored_at: Option<Instant>,
    /// When another topic was first seen under the name.
    outdated_at: Option<Instant>,
}

impl SentCommits {
    pub(super) fn add(&self, partition: &PartitionId, offsets: Range<i64>, id: Uuid, now: Instant) {
        let mut all = lock(&self.0);
        let sent = all.entry(partition.clone()).or_default();
        // Retries would otherwise pile up during an outage.
        sent.pop_if(|last| last.offsets == offsets && last.topic_id == id);
        sent.push(Sent { offsets, topic_id: id, at: now, stored_at: None, outdated_at: None });
    }

    /// The broker has stored this offset in place of the one before, and no copy of the request is
    /// still on its way.
    pub(super) fn stored(&self, partition: &PartitionId, offset: i64, now: Instant) {
        let mut all = lock(&self.0);
        let Some(sent) = all.get_mut(partition) else { return };
        sent.retain(|it| it.stored_at.is_none());
        if let Some(last) = sent.last_mut().filter(|it| it.offsets.start == offset) {
            last.stored_at = Some(now);
        }
    }

    /// Forgets what a check of the topics' ids rules out.
    pub(super) fn topics_checked(&self, began_at: Instant, states: &HashMap<Arc<str>, TopicState>) {
        lock(&self.0).retain(|partition, sent| {
            let Some(&state) = states.get(partition.topic()) else { return true };
            sent.retain_mut(|it| it.stays_in_doubt(state, began_at));
            !sent.is_empty()
        });
    }

    /// Whether a stored commit was meant for an earlier topic than the one with this id.
    pub(super) fn is_stale(&self, partition: &PartitionId, offsets: Range<i64>, id: Uuid) -> bool {
        let all = lock(&self.0);
        let equal = || all.get(partition).into_iter().flatten().filter(|it| it.offsets == offsets);
        // A broker without topic ids shows no difference.
        !id.is_nil()
            && equal().any(|it| it.topic_id != id)
            && !equal().any(|it| it.topic_id == id && it.stored_at.is_some())
    }
}

impl Sent {
    fn stays_in_doubt(&mut self, topic: TopicState, checked_at: Instant) -> bool {
        let is_recent = checked_at < self.at + LATEST_ARRIVAL;
        match topic {
            // An acknowledged one stays too, since the broker that was asked may lag.
            TopicState::Same(id) | TopicState::Recreated(id) if id == self.topic_id => is_recent,
            TopicState::Disputed => true,
            TopicState::Deleted => is_recent && self.stored_at.is_none_or(|at| at >= checked_at),
            _ => checked_at < *self.outdated_at.get_or_insert(checked_at) + DISTRUSTED_FOR,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TopicState::*;
    use super::*;

    const OLD: Uuid = Uuid::from_u128(1);
    const NEW: Uuid = Uuid::from_u128(2);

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

    /// Each check has its second after the commits.
    fn stale_after(checks: &[(TopicState, u64)]) -> Vec<i64> {
        let now = Instant::now();
        let commits = sent(now);
        for &(state, second) in checks {
            let states = HashMap::from([("orders".into(), state)]);
            commits.topics_checked(now + Duration::from_secs(second), &states);
        }
        stale(&commits, NEW)
    }

    #[test]
    fn only_what_may_be_stored_is_stale_and_only_in_another_topic() {
        let commits = sent(Instant::now());
        assert_eq!((stale(&commits, NEW), stale(&commits, OLD)), (vec![5, 7], vec![]));
        assert!(!commits.is_stale(&orders(), 7..9, NEW));
        assert_eq!(stale(&commits, Uuid::nil()), [0; 0]);
    }

    #[test]
    fn a_broker_that_lags_behind_the_recreation_rules_nothing_out() {
        assert_eq!(stale_after(&[(Same(OLD), 5), (Same(OLD), 100), (Recreated(NEW), 105)]), [5, 7]);
        assert_eq!(stale_after(&[(Same(OLD), 120)]), [0; 0]);
    }

    #[test]
    fn a_deletion_rules_out_what_was_stored_before_it() {
        assert_eq!(stale_after(&[(Deleted, 1)]), [5]);
        assert_eq!(stale_after(&[(Deleted, 120)]), [0; 0]);
    }

    #[test]
    fn distrust_counts_from_when_the_new_topic_is_first_seen() {
        assert_eq!(stale_after(&[(Recreated(NEW), 1000), (Same(NEW), 1119)]), [5, 7]);
        assert_eq!(stale_after(&[(Recreated(NEW), 1000), (Same(NEW), 1120)]), [0; 0]);
    }

    #[test]
    fn a_commit_for_the_new_topic_replaces_all_but_those_that_may_arrive_later() {
        let now = Instant::now();
        let commits = sent(now);
        commits.stored(&orders(), 0, now);
        assert_eq!(stale(&commits, NEW), [5]);
        commits.add(&orders(), 5..5, NEW, now);
        commits.stored(&orders(), 5, now);
        assert_eq!(stale(&commits, NEW), [0; 0]);
    }
}
