//! One connection's membership of its group: rebalances, going quiet, and leaving.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assignments::Assignments;
use super::commits::Commits;
use super::context::{Action, Context, Notice};
use super::drain::Drain;
use super::protocol::{
    AssignmentId, CommitFailureKind, ConnectionError, GroupRequest, GroupResponse,
};
use super::stop::{Deadlines, Goal};
use crate::event::{Closed, Event, ListenerState, PartitionId};
use crate::machine::Partition;
use crate::machine::planted::{self, Planted};

/// How often all partitions are checked for progress, and their figures published.
const ROUND: Duration = Duration::from_millis(500);
/// A round visits every partition, so it is put off by up to this long while none has work.
const IDLE_DELAY: Duration = Duration::from_secs(1);

/// A rebalance event that still awaits our assign or unassign.
enum Rebalance {
    Assign(Vec<PartitionId>),
    /// The unassign is sent once its partitions have drained. The others go on meanwhile.
    Revoke {
        partitions: Vec<PartitionId>,
        ids: Vec<AssignmentId>,
        drain: Drain,
    },
}

/// The session's progress towards closing.
enum Stage {
    Serving,
    /// It has released all partitions, and waits until it has left the group.
    Leaving,
    /// The connection is of no more use. Its partitions are lost, and their calls are ending.
    Broken(ConnectionError),
    Over(Result<(), ConnectionError>),
}

pub(super) struct Session<P: Partition> {
    held: Assignments<P>,
    commits: Commits,
    rebalances: VecDeque<Rebalance>,
    stage: Stage,
    /// The goal that was last passed to the partitions.
    goal: Goal,
    /// A stop of this session alone, after which the listener connects again.
    own_goal: Goal,
    /// The drain of all partitions, while going quiet, stopping, or after a breakdown.
    drain: Option<Drain>,
    next_round: Instant,
    /// No partition has had work since the last round.
    is_idle: bool,
}

impl<P: Partition> Session<P> {
    pub fn new(held: Assignments<P>, cx: &Context) -> Self {
        Self {
            held,
            commits: Commits::new(cx),
            rebalances: VecDeque::new(),
            stage: Stage::Serving,
            goal: Goal::Run,
            own_goal: Goal::Run,
            drain: None,
            next_round: cx.now,
            is_idle: false,
        }
    }

    pub fn held(&self) -> &Assignments<P> {
        &self.held
    }

    pub fn held_mut(&mut self) -> &mut Assignments<P> {
        &mut self.held
    }

    pub fn commit_now(&mut self) {
        self.held.ids().into_iter().for_each(|id| self.commits.hasten(id, Vec::new()));
    }

    pub fn handle_response(&mut self, response: GroupResponse, cx: &mut Context) {
        match response {
            GroupResponse::Assigned(partitions) => {
                self.commits.end_wait(cx.now);
                self.rebalances.push_back(Rebalance::Assign(partitions));
            }
            GroupResponse::Revoked { partitions, are_lost } => {
                self.commits.end_wait(cx.now);
                self.revoke(partitions, are_lost && !planted::is(Planted::CommitAfterLoss), cx);
            }
            GroupResponse::CommitEnded(result) => {
                // A partition that matched the commit before may not match this one.
                self.is_idle = false;
                for (id, kind) in self.commits.ended(result, &self.held, cx) {
                    // Only a closing partition is given up. The others wait for their revocation,
                    // without which they would never be assigned again.
                    let is_closing = |it: &P| it.inspect(|it| it.closing().is_some());
                    match self.held.get(id).is_some_and(|it| is_closing(it.partition())) {
                        // The topic is deleted, so no message can be delivered again.
                        true if kind == CommitFailureKind::TopicMissing => self.release(&[id], cx),
                        true => self.lose(id, cx),
                        false => {}
                    }
                }
            }
            GroupResponse::Committed(query, commit) => {
                let assignment = self.held.get_mut(query.assignment);
                assignment.into_iter().for_each(|it| it.take_commit(query, commit.clone()));
            }
            GroupResponse::CommitIsStale(query) => {
                let assignment = self.held.get_mut(query.assignment);
                assignment.into_iter().for_each(|it| it.take_stale_commit(query, cx));
            }
            GroupResponse::CommitIsPending(query) => {
                let assignment = self.held.get(query.assignment);
                assignment.into_iter().for_each(|it| it.partition().fence_former_owner());
            }
            GroupResponse::Offset(query, offset) => {
                let assignment = self.held.get_mut(query.assignment);
                assignment.into_iter().for_each(|it| it.take_offset(query, offset));
            }
            GroupResponse::TopicsChecked { began_at, recreated } => {
                recreated.iter().for_each(|topic| self.start_over(topic, cx));
                let revocations = self.rebalances.iter_mut().filter_map(Rebalance::drain_mut);
                revocations.chain(&mut self.drain).for_each(|it| it.topics_checked(began_at));
            }
            GroupResponse::Rejected(_) if cx.app.goal.is_stop() => {}
            GroupResponse::Rejected(cause) => cx.tell(Notice::Fatal(cause)),
            GroupResponse::Broken(error) => self.break_down(error, cx),
            GroupResponse::Left(result) => self.stage = Stage::Over(result),
        }
    }

    /// Does all that is due. Gives the session's result once it is over.
    pub fn tick(&mut self, cx: &mut Context) -> Option<Result<(), ConnectionError>> {
        self.pursue_goal(cx);
        self.answer_group(cx);
        // Before the timers fire, since progress is judged by the state that has held until now.
        if cx.now >= self.next_round && !self.may_put_off_round(cx) {
            self.make_round(cx);
        }
        if let Some(gathered) = self.held.attend(cx) {
            self.is_idle = false;
            gathered.commits.into_iter().for_each(|(id, waiters)| self.commits.hasten(id, waiters));
            if !gathered.offsets.is_empty() {
                cx.act(Action::Group(GroupRequest::ListOffsets(gathered.offsets)));
            }
            if !gathered.committed.is_empty() {
                cx.act(Action::Group(GroupRequest::FetchCommitted(gathered.committed)));
            }
        }
        self.wind_down(cx);
        if let Stage::Over(result) = &self.stage {
            return Some(result.clone());
        }
        self.commits.send_if_due(&self.held, self.is_idle, cx);
        None
    }

    pub fn next_deadline(&self, cx: &Context) -> Option<Instant> {
        let stop = match (self.goal, &self.stage) {
            (Goal::Stop { leave_by, .. }, Stage::Leaving) => Some(leave_by),
            (Goal::Stop { drain, .. }, _) if self.drain.is_none() => Some(drain.commit),
            _ => None,
        };
        let sleeps = self.is_idle && cx.settings.sleeps_when_idle;
        let poll = if self.is_idle { cx.now + ROUND } else { self.next_round };
        let deadlines = [
            (!sleeps).then_some(poll),
            self.held.next_deadline(cx.now),
            self.commits.next_deadline(sleeps),
            self.rebalances.front().and_then(Rebalance::next_deadline),
            self.drain.as_ref().and_then(Drain::next_deadline),
            stop,
        ];
        deadlines.into_iter().flatten().min()
    }

    /// By when the connection must be closed, if the session has a deadline.
    pub fn leave_by(&self) -> Option<Instant> {
        if let Goal::Stop { leave_by, .. } = self.goal { Some(leave_by) } else { None }
    }

    fn may_put_off_round(&self, cx: &Context) -> bool {
        let is_early = !cx.settings.sleeps_when_idle && cx.now < self.next_round + IDLE_DELAY;
        self.is_idle && is_early && !self.held.needs_attention(cx.now)
    }

    fn make_round(&mut self, cx: &mut Context) {
        self.next_round = cx.now + ROUND;
        self.held.check_progress(cx);
        self.is_idle = self.held.iter().all(|it| it.is_dormant(cx.now));
        cx.act(Action::PublishFigures);
    }

    fn revoke(&mut self, partitions: Vec<PartitionId>, are_lost: bool, cx: &mut Context) {
        // A queued assign may cover these very partitions, so it is handled first.
        self.answer_group(cx);
        let ids = self.held.ids_of(&partitions);
        for &id in &ids {
            match are_lost {
                true => self.lose(id, cx),
                false => self.held.get_mut(id).into_iter().for_each(|it| it.close(Closed::Revoked)),
            }
        }
        let deadlines = Deadlines::within(cx.settings.drain_timeout, cx.now);
        let drain = Drain::begin(ids.clone(), deadlines, &self.held, &self.commits, cx);
        self.rebalances.push_back(Rebalance::Revoke { partitions, ids, drain });
    }

    /// Responds to the queued rebalance events in order, up to the first that is still draining.
    fn answer_group(&mut self, cx: &mut Context) {
        while let Some(rebalance) = self.rebalances.pop_front_if(|rebalance| {
            rebalance.drain_mut().is_none_or(|it| it.advance(&self.held, &mut self.commits, cx))
        }) {
            let answer = match rebalance {
                Rebalance::Assign(partitions) => {
                    self.assign(&partitions, cx);
                    GroupRequest::Assign(partitions)
                }
                Rebalance::Revoke { partitions, ids, .. } => {
                    self.release(&ids, cx);
                    GroupRequest::Unassign(partitions)
                }
            };
            cx.act(Action::Group(answer));
        }
    }

    fn assign(&mut self, partitions: &[PartitionId], cx: &mut Context) {
        if !matches!(self.stage, Stage::Serving) {
            return;
        }
        self.release(&self.held.ids_of(partitions), cx);
        let mut queries = Vec::new();
        for partition in partitions {
            match (self.held.add(partition, cx), self.goal) {
                (Some(new), Goal::Run) => queries.push(new.start()),
                (Some(new), Goal::Quiet(_)) => new.quiet(),
                (Some(new), Goal::Stop { .. }) => new.close(cx.reason_to_close()),
                (None, _) => {}
            }
        }
        if !queries.is_empty() {
            cx.act(Action::Group(GroupRequest::FetchCommitted(queries)));
        }
    }

    fn lose(&mut self, id: AssignmentId, cx: &mut Context) {
        self.held.get_mut(id).into_iter().for_each(|assignment| assignment.lose(cx));
        self.commits.forget(id);
    }

    fn release(&mut self, ids: &[AssignmentId], cx: &mut Context) {
        self.held.release(ids, cx);
        ids.iter().for_each(|&id| self.commits.forget(id));
    }

    /// Commits the start offset of a recreated topic, so that a partition's next owner reads it
    /// all. Then it reconnects, since the client's cached state of the topic cannot be trusted.
    fn start_over(&mut self, topic: &Arc<str>, cx: &mut Context) {
        let partitions = self.held.iter().map(|assignment| assignment.partition());
        let of_topic = partitions.filter(|it| it.id().topic() == &**topic);
        of_topic.for_each(|it| it.update(|coordinator, _| coordinator.start_over()));
        cx.report(Event::TopicRecreated { listener: cx.id(), topic: topic.to_string() });
        let stop = Goal::stop(cx.settings.drain_timeout, cx.settings.shutdown_timeout, cx.now);
        self.own_goal = self.own_goal.and(stop);
    }

    /// Tells the partitions of a new goal.
    fn pursue_goal(&mut self, cx: &mut Context) {
        let goal = cx.app.goal.and(self.own_goal);
        let (Goal::Quiet(deadlines) | Goal::Stop { drain: deadlines, .. }) = goal else { return };
        if goal == std::mem::replace(&mut self.goal, goal) {
            return;
        }
        for id in self.held.ids() {
            match self.held.get_mut(id) {
                Some(assignment) if goal.is_stop() => assignment.close(cx.reason_to_close()),
                Some(assignment) => assignment.quiet(),
                None => {}
            }
        }
        self.drain = Some(Drain::begin(self.held.ids(), deadlines, &self.held, &self.commits, cx));
        if cx.state() == ListenerState::Running {
            cx.enter(ListenerState::Quieting);
        }
    }

    fn break_down(&mut self, error: ConnectionError, cx: &mut Context) {
        if !matches!(self.stage, Stage::Serving) {
            return;
        }
        self.stage = Stage::Broken(error);
        self.held.ids().into_iter().for_each(|id| self.lose(id, cx));
        if self.drain.is_none() {
            let deadlines = Deadlines::within(cx.settings.drain_timeout, cx.now);
            self.drain =
                Some(Drain::begin(self.held.ids(), deadlines, &self.held, &self.commits, cx));
        }
    }

    /// Takes the next step of going quiet or of closing the session.
    fn wind_down(&mut self, cx: &mut Context) {
        if let Some(drain) = &mut self.drain {
            if !drain.advance(&self.held, &mut self.commits, cx) {
                return;
            }
            self.drain = None;
            if cx.state() == ListenerState::Quieting {
                cx.enter(ListenerState::Quiet);
            }
        }
        match (&self.stage, self.goal) {
            (Stage::Broken(error), _) => self.stage = Stage::Over(Err(error.clone())),
            (Stage::Serving, Goal::Stop { drain, .. })
                if cx.now >= drain.commit || !cx.app.group_is_working =>
            {
                cx.enter(ListenerState::Stopping);
                self.release(&self.held.ids(), cx);
                self.rebalances.clear();
                self.stage = Stage::Leaving;
                cx.act(Action::Group(GroupRequest::Leave));
            }
            // Everything is committed, so the stop is still a clean one.
            (Stage::Leaving, Goal::Stop { leave_by, .. }) if cx.now >= leave_by => {
                let effect = "it may wait a session timeout for this member";
                cx.tell(Notice::Warning(format!("the group could not be left in time; {effect}")));
                self.stage = Stage::Over(Ok(()));
            }
            _ => {}
        }
    }
}

impl Rebalance {
    fn drain_mut(&mut self) -> Option<&mut Drain> {
        if let Self::Revoke { drain, .. } = self { Some(drain) } else { None }
    }

    fn next_deadline(&self) -> Option<Instant> {
        if let Self::Revoke { drain, .. } = self { drain.next_deadline() } else { None }
    }
}
