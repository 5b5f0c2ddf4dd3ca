//! Carries orders out on the partitions that this process holds.
//!
//! A skip or a reset is first answered as begun. From then until its last answer, whoever holds the
//! partition hands out no message. So an owner that dies midway has changed nothing that the next
//! one cannot see, and no message runs twice because the order is taken up again.

mod reset;
mod skip;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::follower::Follower;
use super::format::{Action, PartitionResult, State, Target, topic_id};
use super::held::{HeldPartition, is_scheduler};
use super::ledger::Recorded;
use super::record::OwnerResult;
use super::topic::Result;
use crate::client::Code;
use crate::event::log_line;
use crate::machine::{Coordinator, Order, Partition as _};
use crate::text::Escaped;
use crate::time::{Throttle, wall_millis};
use crate::worker::Partition;

/// The longest wait for calls to end, for a message to fail, or for a commit.
const PATIENCE: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(20);
const RETRY_WAIT: Duration = Duration::from_secs(1);
/// The steps have their own bounds, and this one is for a request that has none.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(90);

/// One partition of a skip or a reset, which this process holds.
struct Step<'a> {
    target: Target<'a>,
    held: HeldPartition,
    /// How far an earlier attempt has come, perhaps in another process.
    earlier: Option<&'a OwnerResult>,
}

impl Follower {
    /// Answers pauses and resumes, which are in force once they are read, and carries out retries.
    pub(super) async fn confirm_orders(&self) {
        let (mut view, mut warnings) = (self.view.subscribe(), Throttle::default());
        let mut attended = BTreeSet::new();
        loop {
            let active = view.borrow_and_update().active.clone();
            attended.retain(|id| active.iter().any(|it| it.order.id == *id));
            for recorded in active {
                let Some(scope) = recorded.order.action.scope() else { continue };
                if recorded.is_open(wall_millis())
                    && attended.insert(recorded.order.id.clone())
                    && let Err(error) = self.confirm(&recorded, scope).await
                {
                    self.warn(&mut warnings, &error);
                }
            }
            _ = view.changed().await;
        }
    }

    async fn confirm(&self, recorded: &Recorded, (topic, only): (&str, Option<i32>)) -> Result {
        let mut partitions = Vec::from_iter(self.held.all().into_iter().map(|it| it.partition));
        partitions
            .retain(|it| it.id().topic() == topic && only.is_none_or(|n| n == it.id().partition()));
        log(recorded);
        let is_pause = matches!(recorded.order.action, Action::Pause { .. });
        let is_busy = |it: &Arc<Partition>| is_pause && it.inspect(Coordinator::has_calls);
        if let Action::Retry { .. } = recorded.order.action {
            partitions.iter().for_each(|it| it.apply_order(Order::RetryNow));
        }
        wait_until(|| !partitions.iter().any(is_busy)).await;
        let results = Vec::from_iter(partitions.iter().map(|it| PartitionResult {
            note: is_busy(it).then(|| "a call that began before is still running".into()),
            ..result(it, State::Done)
        }));
        self.answer(&recorded.order.id, &results).await
    }

    /// Carries out skips and resets, each partition's in their order.
    pub(super) async fn move_partitions(&self) {
        let (mut view, mut warnings) = (self.view.subscribe(), Throttle::default());
        loop {
            let ids = Vec::from_iter(
                view.borrow_and_update().active.iter().map(|it| it.order.id.clone()),
            );
            let mut unfinished = BTreeSet::new();
            for id in ids {
                let Some(recorded) = self.active(&id) else { continue };
                let mut steps = self.steps(&recorded);
                steps.retain(|step| !unfinished.contains(step.held.partition.id()));
                if steps.is_empty() {
                    continue;
                }
                let attempt = timeout(LONGEST_ATTEMPT, self.attempt(&recorded, steps)).await;
                if let Err(error) = attempt.unwrap_or_else(|_| Err(Code::TIMED_OUT.into())) {
                    self.warn(&mut warnings, &error);
                }
                if let Some(recorded) = self.active(&id) {
                    let left = self.steps(&recorded).into_iter();
                    unfinished.extend(left.map(|step| step.held.partition.id().clone()));
                }
            }
            match unfinished.is_empty() {
                true => _ = view.changed().await,
                false => sleep(RETRY_WAIT).await,
            }
        }
    }

    fn active(&self, id: &str) -> Option<Arc<Recorded>> {
        self.view.borrow().active.iter().find(|it| it.order.id == id).cloned()
    }

    fn steps<'a>(&self, recorded: &'a Recorded) -> Vec<Step<'a>> {
        let steps = recorded.unended().into_iter().filter_map(|target| {
            let earlier = recorded.result(target.topic, target.partition);
            let held = self.held.get(target.topic, target.partition)?;
            let may_go_on = earlier.is_some() || recorded.is_open(wall_millis());
            may_go_on.then_some(Step { target, held, earlier })
        });
        steps.collect()
    }

    async fn attempt(&self, recorded: &Recorded, mut steps: Vec<Step<'_>>) -> Result {
        let (mut refusals, mut recreated) = (Vec::new(), BTreeSet::new());
        for (topic, id) in
            BTreeSet::from_iter(steps.iter().map(|it| (it.target.topic, it.target.topic_id)))
        {
            let shape = self.topic().storage.describe(topic).await?;
            recreated.extend(shape.is_none_or(|shape| topic_id(&shape) != id).then_some(topic));
        }
        steps.retain(|step| {
            let refusal = match step.target {
                _ if is_scheduler(&step.held.partition) => "a scheduler takes only `retry`",
                Target { offset: ..0 | i64::MAX, .. } => "no log has that offset",
                Target { topic, .. } if recreated.contains(topic) => {
                    "the topic has been deleted since the order was planned"
                }
                _ => return true,
            };
            refusals.push(step.refusal(refusal));
            false
        });
        self.answer_any(recorded, refusals).await?;
        match recorded.order.action {
            Action::Skip { .. } if let Some(step) = steps.pop() => self.skip(recorded, step).await,
            _ => self.reset(recorded, steps).await,
        }
    }

    async fn answer_any(&self, recorded: &Recorded, results: Vec<PartitionResult>) -> Result {
        if results.iter().any(|it| it.state == State::Done) {
            log(recorded);
        }
        if results.is_empty() { Ok(()) } else { self.answer(&recorded.order.id, &results).await }
    }

    /// Answers that these steps have begun, and keeps those for which that counts: the order was
    /// not closed before, and no other process has ended them.
    async fn begin(
        &self,
        recorded: &Recorded,
        steps: &mut Vec<Step<'_>>,
        progress: impl Fn(&Step<'_>) -> Option<PartitionResult>,
    ) -> Result {
        self.answer_any(recorded, steps.iter().filter_map(progress).collect()).await?;
        let now = self.active(&recorded.order.id);
        steps.retain(|Step { target, .. }| {
            let result = now.as_ref().and_then(|now| now.result(target.topic, target.partition));
            result.is_some_and(|it| it.result.state == State::Begun)
        });
        Ok(())
    }
}

impl Step<'_> {
    fn result(&self, state: State) -> PartitionResult {
        result(&self.held.partition, state)
    }

    fn refusal(&self, why: impl Into<String>) -> PartitionResult {
        PartitionResult { note: Some(why.into()), ..self.result(State::Refused) }
    }

    fn inspect<R>(&self, look: impl FnOnce(&Coordinator) -> R) -> R {
        self.held.partition.inspect(look)
    }

    /// Whether the broker has all that is finished. If not, it asks for a commit.
    fn is_committed(&self) -> bool {
        let partition = &self.held.partition;
        let is_stored =
            self.inspect(|it| it.finished_below().is_some() && it.uncommitted().is_none());
        if !is_stored {
            partition.change(|state, _| {
                state.request(|requests| requests.commits.push(Box::new(|()| ())));
            });
        }
        is_stored && partition.is_owned()
    }
}

fn result(partition: &Arc<Partition>, state: State) -> PartitionResult {
    let (topic, partition) = (partition.id().topic().to_owned(), partition.id().partition());
    PartitionResult { topic, partition, state, from: None, kept: None, note: None }
}

/// Returns whether it came true in time.
async fn wait_until(mut is_so: impl FnMut() -> bool) -> bool {
    let until = Instant::now() + PATIENCE;
    while !is_so() {
        if Instant::now() >= until {
            return false;
        }
        sleep(GLANCE).await;
    }
    true
}

fn log(Recorded { order, .. }: &Recorded) {
    let (id, by) = (Escaped(&order.id).to_string(), Escaped(&order.by).to_string());
    log_line!(info, order = id, by = by, "order: {}", Escaped(&order.action.to_string()));
}
