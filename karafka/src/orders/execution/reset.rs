//! Moves partitions of a running group.

use super::{Step, wait_until};
use crate::machine::{Order, Target};
use crate::orders::follower::Follower;
use crate::orders::format::{PartitionResult, State};
use crate::orders::ledger::Recorded;
use crate::orders::topic::Result;

impl Follower {
    /// A step that it leaves without a last answer is tried again.
    pub(super) async fn reset(&self, recorded: &Recorded, mut steps: Vec<Step<'_>>) -> Result {
        let first = |step: &Step<'_>| step.earlier.is_none().then(|| step.result(State::Begun));
        self.begin(recorded, &mut steps, first).await?;
        // A call that outlasts this goes on, but its marks no longer count.
        wait_until(|| steps.iter().all(|it| !it.inspect(|it| it.has_calls()) && it.is_committed()))
            .await;

        let mut refusals = Vec::new();
        steps.retain(|step| match step.inspect(|it| it.finished_below()) {
            None => false,
            Some(at) if self.may_seek(step, at) => true,
            Some(at) => {
                let why =
                    format!("it was interrupted, and the partition has gone on to {at} since");
                refusals.push(step.refusal(why));
                false
            }
        });
        self.answer_any(recorded, refusals).await?;
        let from = |step: &Step<'_>| {
            let from = step.inspect(|it| it.finished_below());
            Some(PartitionResult { from, ..step.result(State::Begun) })
        };
        self.begin(recorded, &mut steps, from).await?;

        steps.retain(|step| {
            let seek = Order::Seek(Target::Offset(step.target.offset));
            step.held.partition.update(|coordinator, now| {
                let is_accepted = coordinator.accepts_order(seek);
                coordinator.apply_order(seek, now);
                // The failures that they wait out are of messages that no longer count.
                coordinator.apply_order(Order::RetryNow, now);
                is_accepted
            })
        });
        wait_until(|| steps.iter().filter(|it| !it.is_committed()).count() == 0).await;
        let done = steps.iter().filter(|it| it.is_committed()).map(|it| it.result(State::Done));
        self.answer_any(recorded, done.collect()).await
    }

    /// After an attempt that may have moved the partition, moving it again is safe only if no
    /// message has run since. A process that does not follow the control topic may have run some.
    fn may_seek(&self, step: &Step<'_>, at: i64) -> bool {
        let Some((earlier, from)) = step.earlier.and_then(|it| Some((it, it.result.from?))) else {
            return true;
        };
        at == step.target.offset
            || at == from && (earlier.process == self.process || !step.held.has_run)
    }
}
