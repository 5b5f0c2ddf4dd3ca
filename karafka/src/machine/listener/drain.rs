//! Waits for partitions to end their calls and commit: the step that revoking, going quiet and
//! stopping share.

use std::time::{Duration, Instant};

use super::assignments::Assignments;
use super::commits::Commits;
use super::context::{Action, Context, Notice};
use super::protocol::{AssignmentId, GroupRequest};
use super::stop::Deadlines;
use crate::machine::Partition;
use crate::machine::planted::{self, Planted};

/// How long a drain waits for the check of the topics' ids.
const LONGEST_CHECK: Duration = Duration::from_secs(2);

pub(super) struct Drain {
    all: Vec<AssignmentId>,
    /// Those that have not yet both ended their calls and committed.
    remaining: Vec<AssignmentId>,
    /// Those whose start offset was unknown when the drain began, until they have news.
    unstarted: Vec<AssignmentId>,
    deadlines: Deadlines,
    has_cancelled: bool,
    /// Set while it waits for the check that no topic was recreated. That comes first, since the
    /// next owner would trust a final commit of the old topic's offsets.
    checking_since: Option<Instant>,
}

impl Drain {
    /// The partitions must have been told to go quiet or to close.
    pub fn begin<P: Partition>(
        ids: Vec<AssignmentId>,
        deadlines: Deadlines,
        held: &Assignments<P>,
        commits: &Commits,
        cx: &mut Context,
    ) -> Self {
        ids.iter().for_each(|&id| commits.repeat_if_in_doubt(id, held));
        let checking_since = (!ids.is_empty()).then_some(cx.now);
        if checking_since.is_some() {
            cx.act(Action::Group(GroupRequest::CheckTopics));
        }
        let is_unstarted = |it: &P| it.inspect(|it| it.finished_below().is_none());
        let mut unstarted = ids.clone();
        unstarted.retain(|&id| held.get(id).is_some_and(|it| is_unstarted(it.partition())));
        let remaining = ids.clone();
        Self { remaining, all: ids, unstarted, deadlines, has_cancelled: false, checking_since }
    }

    pub fn topics_checked(&mut self, began_at: Instant) {
        self.checking_since.take_if(|since| began_at >= *since);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match self.checking_since {
            _ if planted::is(Planted::MissedDeadline) => None,
            Some(since) => Some(self.deadlines.cancel.min(since + LONGEST_CHECK)),
            None if self.has_cancelled => Some(self.deadlines.commit),
            None => Some(self.deadlines.cancel),
        }
    }

    /// Returns whether the drain is over.
    pub fn advance<P: Partition>(
        &mut self,
        held: &Assignments<P>,
        commits: &mut Commits,
        cx: &mut Context,
    ) -> bool {
        if self.checking_since.is_some() && self.next_deadline().is_some_and(|at| cx.now < at) {
            return false;
        }
        self.checking_since = None;
        let cancels = !self.has_cancelled && cx.now >= self.deadlines.cancel;
        self.has_cancelled |= cancels;
        self.remaining.retain(|&id| {
            let Some(partition) = held.get(id).map(|it| it.partition()) else { return false };
            if cancels && partition.update(|coordinator, _| coordinator.cancel_jobs()) {
                let cause = format!("a call for {} did not end in time", partition.id());
                cx.tell(Notice::Unclean(cause));
            }
            let (is_drained, is_lost, is_stored) =
                partition.inspect(|it| (it.is_drained(), it.is_lost(), it.uncommitted().is_none()));
            // Past the cancel deadline, commit what is finished even if a seek is still pending.
            if !is_drained && !self.has_cancelled {
                return true;
            }
            let is_in_flight = commits.is_in_flight(id);
            if !is_stored && !is_in_flight {
                commits.hasten(id, Vec::new());
            }
            !is_lost && (!is_stored || is_in_flight) && !planted::is(Planted::ReleaseBeforeCommit)
        });
        if self.remaining.is_empty() && !planted::is(Planted::ReleaseBeforeCommit) {
            // A partition that had nothing to commit may have learnt its start offset since.
            let has_news = |it: &P| it.inspect(|coordinator| coordinator.uncommitted().is_some());
            let ids = self
                .all
                .iter()
                .filter(|&&id| !commits.is_in_doubt(id) || self.unstarted.contains(&id));
            self.remaining
                .extend(ids.filter(|&&id| held.get(id).is_some_and(|it| has_news(it.partition()))));
            self.remaining.iter().for_each(|&id| commits.hasten(id, Vec::new()));
            self.unstarted.retain(|id| !self.remaining.contains(id));
        }
        let Some(late) = self.remaining.first().and_then(|&id| held.get(id)) else { return true };
        let is_overdue = cx.now >= self.deadlines.commit;
        if is_overdue {
            let id = match (late.partition().id(), self.remaining.len() - 1) {
                (id, 0) => id.to_string(),
                (id, others) => format!("{id} and {others} more"),
            };
            let cause = format!("the broker did not acknowledge the last commit of {id} in time");
            let effect = "what finished since the one before may be delivered again";
            cx.tell(Notice::Warning(format!("{cause}; {effect}")));
            cx.tell(Notice::Unclean(cause));
        }
        is_overdue
    }
}
