//! Finishes one stuck message, once a copy of it is safe.

use std::time::Duration;

use tokio::time::timeout;

use super::{Step, wait_until};
use crate::chunk::Parts;
use crate::client::{ClientError, Code};
use crate::error::Error;
use crate::event::{Cause, Failure, Hook};
use crate::machine::{MessageState, Order, Partition as _};
use crate::orders::follower::Follower;
use crate::orders::format::{Kept, PartitionResult, State, kept_key};
use crate::orders::ledger::Recorded;
use crate::orders::topic::{Result, bulk_partition, unsent};
use crate::record::Record;
use crate::worker::dead_letter;

/// Takes the message's key in the control topic, where the key is the order's.
const KEY_HEADER: &str = "karafka-source-key";
const LONGEST_KEEPING: Duration = Duration::from_secs(30);

impl Follower {
    /// If it returns without a last answer, it is tried again.
    pub(super) async fn skip(&self, recorded: &Recorded, step: Step<'_>) -> Result {
        let (offset, is_paused) = (step.target.offset, step.held.is_paused);
        let state = |step: &Step<'_>| step.inspect(|it| it.state_of(offset, crate::time::now()));
        let is_running = |step: &Step<'_>| step.inspect(|it| it.is_in_call(offset));
        if step.earlier.is_none() {
            // A new owner has yet to fail at it.
            let is_stuck =
                |state| state == MessageState::Stuck || is_paused && state == MessageState::Waiting;
            let mut seen = MessageState::NotFetched;
            wait_until(|| {
                seen = state(&step);
                is_stuck(seen) || seen == MessageState::Finished
            })
            .await;
            if !is_stuck(seen) {
                return self.refuse(recorded, &step, seen).await;
            }
        }

        let mut steps = vec![step];
        self.begin(recorded, &mut steps, |step| Some(step.result(State::Begun))).await?;
        let [step] = &steps[..] else { return Ok(()) };
        wait_until(|| !is_running(step) && state(step) != MessageState::NotFetched).await;

        let is_kept = step.earlier.is_some_and(|it| it.result.kept.is_some());
        match state(step) {
            _ if is_running(step) => return self.refuse(recorded, step, state(step)).await,
            MessageState::Finished | MessageState::Waiting | MessageState::Stuck if is_kept => {}
            MessageState::Waiting | MessageState::Stuck => {
                let kept = timeout(LONGEST_KEEPING, self.keep(recorded, step)).await;
                let answer = match kept.unwrap_or_else(|_| Err(Code::TIMED_OUT.into())) {
                    Ok(kept) => PartitionResult { kept: Some(kept), ..step.result(State::Begun) },
                    Err(error) => {
                        step.refusal(format!("no copy can be kept: {}", error.with_fix()))
                    }
                };
                self.begin(recorded, &mut steps, |_| Some(answer.clone())).await?;
            }
            other => return self.refuse(recorded, step, other).await,
        }

        let [step] = &steps[..] else { return Ok(()) };
        step.held.partition.apply_order(Order::Skip(offset));
        step.held.partition.apply_order(Order::EndBackoffs);
        if wait_until(|| state(step) == MessageState::Finished && step.is_committed()).await {
            self.answer_any(recorded, vec![step.result(State::Done)]).await?;
        }
        Ok(())
    }

    async fn refuse(&self, recorded: &Recorded, step: &Step<'_>, state: MessageState) -> Result {
        // A partition that is being given up is for its next owner to judge.
        if !step.held.partition.is_owned() || !step.inspect(|it| it.accepts_order(Order::Resume)) {
            return Ok(());
        }
        let why = match state {
            MessageState::Finished if step.inspect(|it| it.is_parked(step.target.offset)) => {
                "that message is parked behind an earlier one of its key, and has not failed itself"
            }
            MessageState::Finished => "that message is finished already",
            _ if step.inspect(|it| it.is_in_call(step.target.offset)) => {
                "a call with that message is running; if it hangs, pause the partition, restart \
                 the process, and skip then"
            }
            MessageState::NotFetched => "the partition has not come to that message",
            MessageState::Waiting | MessageState::Stuck => {
                "that message has not failed; to skip it anyway, pause the partition first"
            }
        };
        self.answer_any(recorded, vec![step.refusal(why)]).await
    }

    /// Writes the message as a dead letter: to its route's topic, or else to the control topic.
    async fn keep(&self, recorded: &Recorded, step: &Step<'_>) -> Result<Kept> {
        let (control, partition, target) = (self.topic(), &step.held.partition, step.target);
        let failures = partition.meter.failures();
        let last = failures.iter().find(|it| it.offset == Some(target.offset)).or(failures.first());
        let reason = match last {
            Some(last) => format!("skipped by {}, after: {}", recorded.order.by, last.text),
            None => format!("skipped by {}", recorded.order.by),
        };
        let attempts = last.map_or(0, |last| last.attempt);
        let reason = Failure::new(Hook::Consume, attempts, Cause::Error, Error::from(reason));

        let mut letter = None;
        let mut visit = |message: Parts<'_>| {
            if message.offset == target.offset {
                letter =
                    Some(dead_letter::letter(control.name(), partition.id(), message, &reason));
            }
        };
        let mut reader =
            control.storage.reader_at(target.topic, target.partition, target.offset)?;
        reader.read_to(target.offset + 1, &mut visit).await?;
        let mut letter =
            letter.ok_or_else(|| ClientError::new(Code::FAILED, "the log no longer has it"))?;

        if let Some(queue) = &partition.route.policy.options.dead_letter_queue {
            // A dead-letter topic that is missing or refuses it may be why the message is stuck.
            match self.send(Record { topic: queue.topic.clone(), ..letter.clone() }).await {
                Err(error) if error.code != Code::MESSAGE_TIMED_OUT => {}
                result => return result,
            }
        }
        let shape = control.storage.describe(control.name()).await?;
        let key = letter.key.replace(kept_key(&recorded.order.id).into_bytes());
        letter.headers.push((KEY_HEADER.into(), key));
        // Compaction would take a message without a payload for a tombstone.
        letter.payload.get_or_insert_default();
        self.send(letter.partition(shape.as_ref().map_or(0, bulk_partition))).await
    }

    async fn send(&self, letter: Record) -> Result<Kept> {
        let producer = &self.topic().producer;
        producer.require_topic(&letter.topic).await.map_err(unsent)?;
        let delivery = producer.resend(|| letter.clone()).await.map_err(unsent)?;
        Ok(Kept { topic: letter.topic, partition: delivery.partition(), offset: delivery.offset() })
    }
}
