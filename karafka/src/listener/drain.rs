//! Waits for partitions to end their calls and commit: the step that revoking, quieting and
//! stopping share.

use std::time::{Duration, Instant};

use super::inbox::SlotId;
use super::order::Deadlines;
use super::session::Session;
use crate::consumer::Host;
use crate::event::Closed;
use crate::sync::lock;

/// How long a drain waits for the check of the topics' ids.
const LONGEST_CHECK: Duration = Duration::from_secs(2);

pub(super) struct Drain {
    /// Those that have not yet both settled and committed.
    remaining: Vec<SlotId>,
    deadlines: Deadlines,
    has_cancelled: bool,
    /// The topics' ids are being checked. Whoever comes next would trust a last commit that has an
    /// old topic's offsets.
    checking_since: Option<Instant>,
}

impl Drain {
    pub fn next_deadline(&self) -> Instant {
        match self.checking_since {
            Some(since) => self.deadlines.cancel.min(since + LONGEST_CHECK),
            None if self.has_cancelled => self.deadlines.commit,
            None => self.deadlines.cancel,
        }
    }
}

impl Session {
    /// The partitions must have been told to go quiet or to close.
    pub fn begin_drain(&mut self, slots: Vec<SlotId>, deadlines: Deadlines) -> Drain {
        self.distrust_commits(|id| slots.contains(id), Instant::now());
        let checking_since = (!slots.is_empty()).then(Instant::now);
        if checking_since.is_some() {
            self.lookups.check_topic_ids();
        }
        Drain { remaining: slots, deadlines, has_cancelled: false, checking_since }
    }

    /// Returns whether the drain is over.
    pub fn advance_drain(&mut self, drain: &mut Drain, now: Instant) -> bool {
        if let Some(since) = drain.checking_since {
            if now < drain.next_deadline()
                && !lock(&self.listener.topic_ids).are_checked_since(since)
            {
                return false;
            }
            drain.checking_since = None;
        }
        let cancels = !drain.has_cancelled && now >= drain.deadlines.cancel;
        drain.has_cancelled |= cancels;
        let unanswered = self.commits.unanswered();
        let mut undone = None;
        drain.remaining.retain(|id| {
            let Some(slot) = self.slots.get(id) else {
                return false;
            };
            if cancels && slot.partition.update(|coordinator, _| coordinator.cancel_jobs()) {
                undone = Some(format!("a call for {} did not end in time", slot.partition.id()));
            }
            let (is_settled, is_lost, is_committed) = slot
                .partition
                .inspect(|c| (c.is_settled(), c.is_lost(), c.uncommitted().is_none()));
            // A seek may still wait for its broker. What was finished before it need not.
            let is_settled = is_settled || drain.has_cancelled;
            if is_settled && !is_committed && !unanswered.contains(id) {
                self.commits.hasten(*id);
            }
            !(is_settled && (is_lost || is_committed && !unanswered.contains(id)))
        });
        let overdue = drain.remaining.first().filter(|_| now >= drain.deadlines.commit);
        if let Some(id) = overdue.map(|id| self.slots[id].partition.id()) {
            let reason = format!("the broker did not acknowledge the last commit of {id} in time");
            tracing::warn!(
                target: "karafka",
                listener = self.listener.id.to_string(),
                "{reason}; what finished since the one before may be delivered again"
            );
            undone = undone.or(Some(reason));
        }
        let is_over = drain.remaining.is_empty() || overdue.is_some();
        undone.into_iter().for_each(|reason| self.listener.note_if_app_stops(reason));
        is_over
    }

    /// Closes a partition that may have a new owner already.
    pub fn lose(&mut self, id: SlotId) {
        let Some(slot) = self.slots.get_mut(&id) else {
            return;
        };
        let had_more = slot.partition.inspect(|c| c.uncommitted().is_some() || !c.is_settled());
        slot.partition.close(Closed::Lost);
        slot.commit_waiters.clear();
        self.commits.hang_up(id);
        if had_more {
            let reason = format!("{} was lost before its last commit", slot.partition.id());
            self.listener.note_if_app_stops(reason);
        }
    }
}
