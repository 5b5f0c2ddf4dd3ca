//! What `#[retry_later]` adds to a coordinator. `docs/retry-later.md` has the design.
//!
//! A message of the log is finished once the store has it. It goes back to a lane only when all
//! earlier messages of the log are finished, so that none that a crash repeats comes after it.

use std::time::{Duration, Instant};

use super::attempts::Retry;
use super::outbox::Step;
use super::parked::Placement;
use super::timers::Timer;
use super::{Coordinator, Phase};
use crate::chunk::Run;
use crate::error::{Blame, Error};
use crate::event::{Cause, Event, Failure, Hook};
use crate::machine::parked::{Change, Failures, MessageId, Request, Response};
use crate::machine::planted::{self, Planted};
use crate::machine::{Epoch, Job, KeyId, Outcome, Work, Worker};
use crate::time::after;

/// For health and metrics.
#[derive(Clone, Debug, Default)]
pub(crate) struct ParkedStats {
    pub messages: usize,
    pub keys: usize,
    /// Why parked messages do not get on, and the offset of the first if one is to blame.
    pub problem: Option<(Option<i64>, String)>,
}

impl Coordinator {
    pub(super) fn wake_parked(&mut self, now: Instant) {
        self.store.wake(now);
        self.parked.wake(now);
        for key in self.parked.take_changed_keys() {
            self.ready.keyed().into_iter().for_each(|keyed| keyed.set_waits(key, false));
        }
    }

    /// Writes go on after the stop signal, or the next owner would repeat what they finish.
    pub(super) fn use_store(&mut self) {
        let request = match () {
            () if self.store.can_write() => self.store.next_write(),
            () if !self.store.is_free() || self.phase != Phase::Active => return,
            () if self.store.needs_load() => Request::Load,
            () => match self.parked.next_read(self.position.handled_below()) {
                Some(wanted) => Request::Read(wanted),
                None => return,
            },
        };
        let (work, attempt) = (Work::Store(request), self.store.begin());
        self.begin(Worker::Store, self.recovery.job(work, self.position.epoch(), attempt));
    }

    /// `None` if the request has seen the stop signal.
    pub fn store_ended(&mut self, result: Option<Result<Response, Failure>>, now: Instant) {
        if !self.store.end() {
            return;
        }
        match result {
            Some(Ok(response)) => self.store_answered(response, now),
            Some(Err(failure)) => {
                self.parked.read(None);
                let retry_in = Some(self.store.failed(&failure, &self.policy, now));
                self.outbox.report(|partition| Event::Failed { partition, failure, retry_in });
            }
            None => _ = self.parked.read(None),
        }
        self.wake(now);
    }

    fn store_answered(&mut self, response: Response, now: Instant) {
        let writes = self.store.succeeded();
        match response {
            Response::Loaded(stored, reservation) => {
                // A restart must not make an outage look like one bad message.
                if stored.iter().any(|it| it.failures > 0) {
                    self.policy.outages.inherit_failures();
                }
                self.parked.load(stored, reservation, now);
            }
            Response::Read(found) => {
                for id in self.parked.read(Some(found)) {
                    let error = Error::permanent(
                        "the message is no longer in the topic where it was parked, and is lost; \
                         that topic must not be deleted or cut",
                    );
                    let failure = Failure::new(Hook::Parking, 1, Cause::Error, error);
                    let (failure, retry_in) = (failure.naming(id.offset), None);
                    self.outbox.report(|partition| Event::Failed { partition, failure, retry_in });
                }
            }
            Response::Written(offsets) => {
                for ((key, change), stored_at) in writes.changes.iter().zip(offsets) {
                    self.parked.written(*key, change, stored_at);
                }
                for (epoch, offset) in writes.finishes {
                    let offsets = self.position.offsets_in(epoch);
                    offsets.into_iter().for_each(|it| it.finish(offset..offset + 1));
                }
            }
        }
    }

    /// Parks those of a call's messages that have failed or whose key is parked, puts back those
    /// that must wait, and gives the rest. `None` if the whole partition must wait.
    pub(super) fn without_parked(
        &mut self,
        lane: usize,
        runs: Vec<Run>,
        now: Instant,
    ) -> Option<Vec<Run>> {
        if !self.policy.parks() || self.parked.is_empty() && self.recovery.attempts().is_empty() {
            return Some(runs);
        }
        let has_lanes = self.ready.keyed().is_some();
        let lane_keys = if has_lanes { self.ready.keys_of(lane, &runs) } else { Vec::new() };
        let messages = runs.iter().flat_map(|Run { chunk, indices }| {
            indices.clone().map(|index| Run { chunk: chunk.clone(), indices: index..index + 1 })
        });
        let (mut call, mut back, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for (number, message) in messages.enumerate() {
            let parts = message.chunk.get(message.indices.start);
            let key =
                lane_keys.get(number).map_or_else(|| self.policy.raw_key_id(parts), |it| it.0);
            let placement = match waiting.iter().any(|&(other, _)| other == key) {
                true => None,
                false => Some(self.place(key, &message)),
            };
            match placement {
                Some(Placement::Call) => Run::append(&mut call, message),
                Some(Placement::Duplicate { .. }) => {}
                Some(why) if !has_lanes => {
                    let rest = message.first_offset()..i64::MAX;
                    back.extend(runs.iter().filter_map(|run| run.within(rest.clone())));
                    waiting.push((key, why));
                    break;
                }
                why => {
                    back.push(message);
                    waiting.extend(why.map(|why| (key, why)));
                }
            }
        }
        self.ready.put_back(lane, &back);
        let wait = self.policy.options.backoff;
        for &(key, why) in &waiting {
            match (self.ready.keyed(), why) {
                // Earlier messages of the key are in this call, and must come again if it fails.
                (Some(keyed), Placement::Wait) if keyed.is_in_call(key) => {}
                (Some(keyed), Placement::Wait) => keyed.set_waits(key, true),
                (Some(keyed), _) => keyed.make_wait(&[key], wait.into(), now),
                (None, Placement::Park) if call.is_empty() => {
                    self.timers.extend(Timer::Retry, now, wait)
                }
                (None, _) => {}
            }
        }
        if let Some(keyed) = self.ready.keyed().filter(|_| call.is_empty()) {
            keyed.release_all(lane);
        }
        Some(call).filter(|call| has_lanes || !call.is_empty() || back.is_empty())
    }

    /// Parks one message of the log if that is due and allowed, after which it is a `Duplicate`.
    fn place(&mut self, key: KeyId, message: &Run) -> Placement {
        let (parts, runs) =
            (message.chunk.get(message.indices.start), std::slice::from_ref(message));
        let failures = self.recovery.attempts().parking(parts.offset);
        let is_stored = match self.parked.placement(key, parts) {
            Placement::Duplicate { is_stored } => is_stored,
            Placement::Park if planted::is(Planted::Overtaking) => return Placement::Call,
            Placement::Wait => return Placement::Wait,
            Placement::Call if failures.is_none() => return Placement::Call,
            Placement::Park
                if !self.parked.has_room_for(parts.offset)
                    || !self.policy.outages.admits_parking_behind() =>
            {
                self.parked.refused = Some(parts.offset);
                return Placement::Park;
            }
            Placement::Call | Placement::Park => {
                let due = failures.as_ref().map(|failures| self.due(failures));
                let id = self.parked.park(key, parts, due);
                self.store.queue(key, Change::Put(id, message.clone(), failures));
                false
            }
        };
        self.outbox.track(Step::Skipped, runs);
        self.recovery.attempts_mut().forget(runs);
        match is_stored {
            true => self.finish(runs),
            false => self.store.finish_later(self.position.epoch(), parts.offset),
        }
        Placement::Duplicate { is_stored }
    }

    /// The time of a failed message's next call.
    fn due(&self, Failures { count, last, last_at }: &Failures) -> Instant {
        after(*last_at, self.policy.parked_wait(*count, last.retry_after()))
    }

    pub(super) fn is_parking_refused(&self) -> bool {
        let refused = self.parked.refused.zip(self.position.offsets());
        refused.is_some_and(|(offset, offsets)| offsets.is_unfinished(offset))
    }

    /// Begins a call with parked messages, if one can begin.
    pub(super) fn call_with_parked(&mut self) -> bool {
        let Some(&lane) =
            self.lanes.idle().last().filter(|_| self.parked.ready_keys() > 0 && self.may_call())
        else {
            return false;
        };
        let (end, most) = (self.position.handled_below(), self.policy.options.batch_max);
        let keyed = self.ready.keyed();
        let is_free = |key| keyed.as_ref().is_none_or(|keyed| !keyed.is_in_call(key));
        let Some((work, attempt)) = self.parked.next_call(lane, end, most, is_free) else {
            return false;
        };
        let job = self.recovery.job(work, self.position.epoch().for_parked(), attempt);
        self.begin(Worker::Lane(lane), job);
        true
    }

    pub(super) fn mark_parked(&mut self, epoch: Epoch, offset: i64, through: bool) {
        if epoch.is_for_parked()
            && epoch.assignment == self.position.epoch().assignment
            && let Some((key, ids)) = self.parked.marked(offset, through)
        {
            ids.into_iter().for_each(|id| self.finish_parked(key, id));
        }
    }

    pub(super) fn finish_parked(&mut self, key: KeyId, id: MessageId) {
        if self.parked.finish(key, id) {
            self.store.queue(key, Change::Delete(id));
        }
    }

    pub(super) fn parked_call_ended(
        &mut self,
        lane: usize,
        job: &Job,
        outcome: Outcome,
        now: Instant,
    ) {
        let Some((key, mut unfinished)) = self.parked.unfinished(lane) else { return };
        let (runs, mut call_limit) = (job.work.messages(), None);
        if matches!(outcome, Outcome::Done) {
            unfinished.drain(..).for_each(|(id, _)| self.finish_parked(key, id));
        }
        if matches!(job.work, Work::Consume(_))
            && self.count_handled(lane, runs.len() - unfinished.len())
        {
            self.policy.note_success();
        }
        match (&job.work, outcome, unfinished.first()) {
            (Work::DeadLetter(_, failure), Outcome::Done, _) => {
                let (offset, failure) = (runs[0].first_offset(), (**failure).clone());
                self.outbox.report(|partition| Event::DeadLettered { partition, offset, failure });
            }
            (Work::DeadLetter(_, why), Outcome::Failed(failure), Some(&(id, _))) => {
                self.parked.dead_letter(key, id, (**why).clone(), job.attempt);
                let wait = self.report_failure(failure, Retry::AfterBackoff(job.attempt), now);
                self.parked.delay(key, id, after(now, wait.map_or(Duration::ZERO, |it| it.whole)));
            }
            (_, Outcome::Failed(failure), None) => {
                _ = self.report_failure(failure, Retry::Never, now)
            }
            (_, Outcome::Failed(mut failure), Some(&(first, failures))) => {
                let is_named =
                    |id: MessageId| failure.names_message && failure.offset == Some(id.offset);
                let at_fault =
                    unfinished.iter().position(|&(id, _)| runs.len() == 1 || is_named(id));
                failure.offset.get_or_insert(first.offset);
                // As in the log, the call is halved, or cut before the message that most likely failed.
                let has_marked = unfinished.len() < runs.len();
                let half = if has_marked { 1 } else { unfinished.len().div_ceil(2) };
                call_limit = Some(at_fault.unwrap_or(half).max(1));
                let retry = match (at_fault, failure.retry_after()) {
                    (Some(0), _) => {
                        let last = failure.clone().naming(first.offset);
                        let failures =
                            Failures { count: failures.saturating_add(1), last, last_at: now };
                        self.parked_message_failed(key, first, runs, failures)
                    }
                    (_, Some(wait)) => {
                        self.parked.delay(key, first, after(now, wait));
                        Retry::Parked(wait)
                    }
                    (_, None) => Retry::AtOnce,
                };
                self.report_failure(failure, retry, now);
            }
            _ => {}
        }
        self.parked.end_call(lane, call_limit);
    }

    /// Dead-letters the message `id` of `runs`, or parks it for its next wait.
    fn parked_message_failed(
        &mut self,
        key: KeyId,
        id: MessageId,
        runs: &[Run],
        failures: Failures,
    ) -> Retry {
        let (due, now) = (self.due(&failures), failures.last_at);
        let is_out_of_waits = self.policy.is_out_of_waits(failures.count);
        let is_given_up = match failures.last.error().blame() {
            Blame::Message => true,
            Blame::Unknown => {
                let (policy, waits) = (&self.policy, failures.count - 1);
                let (wait, waited) = (policy.parked_wait(waits, None), policy.parked_waits(waits));
                is_out_of_waits
                    && policy.outages.admits_parked_dead_letter(&failures.last, wait, waited, now)
            }
            Blame::Transient { .. } => false,
        };
        if is_given_up {
            self.parked.dead_letter(key, id, failures.last, 0);
            return Retry::Never;
        }
        self.parked.count_failure(key, id, is_out_of_waits.then(|| failures.last.to_string()));
        self.parked.delay(key, id, due);
        let message =
            runs.iter().find(|run| run.first_offset() == id.offset).expect("it was in the call");
        self.store.queue(key, Change::Put(id, message.clone(), Some(failures)));
        Retry::Parked(due - now)
    }

    pub(super) fn parked_stats(&self, stall_after: Duration, now: Instant) -> ParkedStats {
        let has_lasted =
            |(since, _): &&(Instant, _)| now.saturating_duration_since(*since) >= stall_after;
        let store = self.store.problem().filter(has_lasted);
        let overdue = self.parked.overdue().first_key_value().map(|(id, error)| {
            let count = self.parked.overdue().len();
            let cause = format!(
                "a parked message still fails after its last wait ({count} in all), and is kept with \
                 its key since its error is transient or nothing else succeeds: {error}"
            );
            (Some(id.offset), cause)
        });
        let problem =
            store.map(|(_, why)| (None, format!("parking keeps failing: {why}"))).or(overdue);
        let (messages, keys) = self.parked.counts();
        ParkedStats { messages, keys, problem }
    }
}
