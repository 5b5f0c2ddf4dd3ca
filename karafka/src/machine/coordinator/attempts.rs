//! The failed attempts of each unfinished message, and what its next call is to be.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bisection;
use crate::chunk::Run;
use crate::error::Blame;
use crate::event::{Failure, Hook};
use crate::machine::parked::Failures;
use crate::machine::{KeyId, Policy, Work};

/// After so many tries, the message at fault is searched for on any route.
const LASTING_AFTER: u32 = 4;

pub(super) struct FailedCall<'a> {
    /// The keys and offsets of its unfinished messages, in offset order. A plain route has one key.
    pub unfinished: &'a [(KeyId, i64)],
    /// How many messages it had, the finished ones included.
    pub len: usize,
    pub failure: &'a Failure,
    /// Whether the route's store takes another message.
    pub can_park: bool,
}

/// When the next call comes, after one that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    /// Nothing has to wait: a message is to be dead-lettered, or the hook is not retried.
    Never,
    /// The search for the message at fault goes on, with half of the messages.
    AtOnce,
    /// After the backoff with this number, from 1.
    AfterBackoff(u32),
    /// The message is parked for this long, and nothing else waits.
    Parked(Duration),
}

#[derive(Debug, Default)]
struct History {
    tries: u32,
    backoffs: u32,
    /// The offsets of the first and past the last message that it goes with next time. No other set
    /// of messages has the same bounds.
    retried_with: Range<i64>,
    /// It goes in a call of its own: to find out whether it is at fault, or to be dead-lettered.
    is_alone: bool,
    /// The failures that were certainly its own.
    own_failures: u32,
    /// The number of the outage in which its last such failure fell.
    outage: Option<u64>,
    /// `own_failures` has been reset after an outage once already.
    was_reset: bool,
    /// Why it is to be dead-lettered, and how often writing the dead letter has failed.
    dead_letter: Option<(Failure, u32)>,
    /// Why it is to be parked.
    parking: Option<Failures>,
}

impl History {
    /// Counts a failure of its own. Returns whether the message is to be dead-lettered.
    fn is_given_up(
        &mut self,
        retries: u32,
        failure: &Failure,
        policy: &Policy,
        now: Instant,
    ) -> bool {
        if failure.error().blame() == Blame::Message {
            return true;
        }
        let outages = &policy.outages;
        // The first calls after an outage often meet stale connections, so the count starts again.
        // That happens once, or a bad message that looks like an outage would be retried for ever.
        if self.outage.is_some_and(|outage| outage != outages.ended()) && !self.was_reset {
            (self.own_failures, self.was_reset) = (0, true);
        }
        self.own_failures = self.own_failures.saturating_add(1);
        let is_given_up = self.own_failures > retries && outages.admits_dead_letter(failure, now);
        self.outage = outages.withheld().map(|_| outages.ended());
        is_given_up
    }
}

/// Empty while all is well.
#[derive(Debug, Default)]
pub(super) struct Attempts(BTreeMap<i64, History>);

impl Attempts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records a failure, and decides which of the call's messages go together next time.
    pub fn record(&mut self, call: &FailedCall<'_>, policy: &Policy, now: Instant) -> Retry {
        let FailedCall { unfinished, len, failure, can_park } = *call;
        let offsets = Vec::from_iter(unfinished.iter().map(|&(_, offset)| offset));
        let Some(first) = offsets.first() else { return Retry::AfterBackoff(failure.attempt) };
        let is_first_failure = !self.0.contains_key(first);
        // Before `consume`, a message has no key yet, or the failure is not the consumer's.
        let parks = policy.parks()
            && failure.hook == Hook::Consume
            && failure.error().blame() != Blame::Message;
        let retries = if parks { Some(0) } else { retries_allowed(failure, policy) };
        let is_named = |offset| failure.names_message && failure.offset == Some(offset);
        // A search would either call again too early, or make the partition wait at each step.
        let is_first = len == 1 || parks && failure.retry_after().is_some();
        let at_fault = offsets.iter().copied().find(|&offset| is_first || is_named(offset));
        // Where no message is ever given up, an operator still needs to know which one to skip.
        let is_lasting = self.0.get(first).is_some_and(|history| history.tries >= LASTING_AFTER)
            && offsets.len() > 1
            && failure.hook == Hook::Consume
            && !failure.error().is_transient()
            && !policy.manual_marking;

        let halves = match (at_fault, retries.is_some() || at_fault.is_none() && is_lasting) {
            (Some(_), true) => None,
            (_, false) => bisection::by_key(unfinished),
            (None, true) => bisection::by_key(unfinished).or_else(|| {
                // A consumer that marks as it goes has most likely failed at the next message.
                let has_marked = is_first_failure && offsets.len() < len;
                let cut = if has_marked { 1 } else { offsets.len().div_ceil(2) };
                Some([offsets[..cut].to_vec(), offsets[cut..].to_vec()])
            }),
        };
        // The first failure gets a backoff before any bisection, since it is most often transient.
        // A route that parks must not wait, unless it has found an outage.
        let is_bisecting = halves.is_some()
            && match parks {
                true => policy.outages.withheld().is_none(),
                false => !is_first_failure && !failure.error().is_transient(),
            };
        let mut backoffs = 0;
        for together in halves.unwrap_or([offsets, Vec::new()]) {
            for &offset in &together {
                let history = self.0.entry(offset).or_default();
                history.tries = history.tries.saturating_add(1);
                history.backoffs = history.backoffs.saturating_add((!is_bisecting).into());
                history.retried_with = together[0]..together[together.len() - 1] + 1;
                history.is_alone |= retries.is_some() && together.len() == 1;
                backoffs = backoffs.max(history.backoffs);
            }
        }
        if let (Some(offset), Some(retries)) = (at_fault, retries) {
            let history = self.0.entry(offset).or_default();
            history.is_alone = true;
            if parks && can_park && policy.outages.admits_parking(failure, now) {
                history.parking = Some(Failures { count: 1, last: failure.clone(), last_at: now });
                return Retry::Parked(policy.parked_wait(1, failure.retry_after()));
            }
            if !parks && history.is_given_up(retries, failure, policy, now) {
                let mut failure = failure.clone().naming(offset);
                failure.attempt = history.tries;
                history.dead_letter = Some((failure, 0));
                return Retry::Never;
            }
        }
        if is_bisecting { Retry::AtOnce } else { Retry::AfterBackoff(backoffs) }
    }

    /// Why this message is to be parked, if it is.
    pub fn parking(&self, offset: i64) -> Option<Failures> {
        self.0.get(&offset)?.parking.clone()
    }

    pub fn is_dead_letter(&self, offset: i64) -> bool {
        self.0.get(&offset).is_some_and(|history| history.dead_letter.is_some())
    }

    /// The work for `runs` and its attempt: a dead letter if one is due, or else the `usual` work.
    pub fn work(&self, runs: Arc<[Run]>, usual: fn(Arc<[Run]>) -> Work) -> (Work, u32) {
        let first = runs.first().and_then(|run| self.0.get(&run.first_offset()));
        if let Some((failure, failed)) = first.and_then(|history| history.dead_letter.clone()) {
            return (Work::DeadLetter(runs, Box::new(failure)), failed.saturating_add(1));
        }
        let attempt = self.attempt(&runs);
        (usual(runs), attempt)
    }

    pub fn record_failed_write(&mut self, offset: i64) {
        if let Some((_, failed)) = self.0.get_mut(&offset).and_then(|r| r.dead_letter.as_mut()) {
            *failed = failed.saturating_add(1);
        }
    }

    /// Which try a call with these messages is.
    pub fn attempt(&self, runs: &[Run]) -> u32 {
        let runs = if self.is_empty() { &[] } else { runs };
        let records =
            runs.iter().flat_map(|run| self.0.range(run.first_offset()..=run.last_offset()));
        records.map(|(_, history)| history.tries).max().unwrap_or(0).saturating_add(1)
    }

    /// The bounds of the messages that this one is retried with, which also tell that set from
    /// others. `None` if it has been in no failed call.
    pub fn retried_with(&self, offset: i64) -> Option<Range<i64>> {
        let history = self.0.get(&offset)?;
        Some(if history.is_alone { offset..offset + 1 } else { history.retried_with.clone() })
    }

    pub fn is_alone(&self, offset: i64) -> bool {
        self.0.get(&offset).is_some_and(|history| history.is_alone)
    }

    /// Whether this message has failed in a call of its own, in a way that counts against it.
    pub fn has_failed_alone(&self, offset: i64) -> bool {
        self.0.get(&offset).is_some_and(|history| history.own_failures > 0)
    }

    /// Lowers `end`, the bound of a call that starts at `first`, so that each message that must go
    /// alone does.
    pub fn end_of_call(&self, first: i64, end: i64) -> i64 {
        let alone = self.0.range(first..end.max(first)).find(|(_, history)| history.is_alone);
        alone.map_or(end, |(&offset, _)| offset.max(first + 1))
    }

    pub fn forget(&mut self, runs: &[Run]) {
        if !self.is_empty() {
            let offsets = runs.iter().flat_map(Run::offset_ranges).flatten();
            offsets.for_each(|offset| _ = self.0.remove(&offset));
        }
    }

    pub fn forget_below(&mut self, offset: i64) {
        while let Some(first) = self.0.first_entry().filter(|first| *first.key() < offset) {
            first.remove();
        }
    }
}

/// How often a message is retried after this failure before it is dead-lettered, if it ever is.
fn retries_allowed(failure: &Failure, policy: &Policy) -> Option<u32> {
    let queue = policy.options.dead_letter_queue.as_ref()?;
    match failure.error().blame() {
        Blame::Message => Some(0),
        Blame::Unknown => queue.max_retries,
        Blame::Transient { .. } => None,
    }
}
