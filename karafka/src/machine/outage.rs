//! Tells an outage from bad messages, by whether anything on the route succeeds.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::event::Failure;
use crate::sync::lock;
use crate::time::after;

/// Without a success in between, the wait from one dead letter to the next doubles within these.
const FIRST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(16 * 60);
/// Without a success in between, a route parks so many messages that failed, and then one in each
/// `FIRST_WAIT`.
const MOST_PARKED: u64 = 100;
/// The same for the messages that only wait behind those. It does not grow with time.
const MOST_PARKED_BEHIND: u64 = 10_000;

/// Shared by all of a route's partitions in this process.
///
/// An error that is neither permanent nor transient looks the same for a bad message and for a
/// database that is down. So only one message is dead-lettered for such an error until a call
/// succeeds again, or until a long wait has passed.
#[derive(Debug, Default)]
pub(crate) struct Outages {
    /// Lets a success skip the lock while nothing has failed.
    has_failed: AtomicBool,
    ended: AtomicU64,
    since_success: Mutex<SinceSuccess>,
}

#[derive(Debug, Default)]
struct SinceSuccess {
    /// The times of the first and the last failure.
    failures: Option<RangeInclusive<Instant>>,
    /// When the next dead letter may be written, and the wait that led there.
    next_dead_letter: Option<(Instant, Duration)>,
    /// The failure of the last message that was out of retries and had to wait.
    withheld: Option<String>,
    parked: u64,
    parked_behind: u64,
    /// An earlier owner has parked failed messages, and nothing may have succeeded since.
    has_inherited_failures: bool,
}

impl SinceSuccess {
    fn failing_for(&self, now: Instant) -> Duration {
        self.failures
            .as_ref()
            .map_or(Duration::ZERO, |at| now.saturating_duration_since(*at.start()))
    }

    fn withhold(&mut self, failure: &Failure) {
        self.withheld = Some(format!("{} keeps failing: {failure}", failure.hook()));
    }
}

impl Outages {
    pub fn failed(&self, now: Instant) {
        let mut state = lock(&self.since_success);
        let first = state.failures.as_ref().map_or(now, |failures| *failures.start());
        state.failures = Some(first..=now);
        self.has_failed.store(true, Relaxed);
    }

    /// Failures count as an outage if they went on for at least the route's first `backoff`.
    pub fn succeeded(&self, backoff: Duration) {
        if !self.has_failed.load(Relaxed) {
            return;
        }
        let mut state = lock(&self.since_success);
        let SinceSuccess { failures, withheld, .. } = std::mem::take(&mut *state);
        self.has_failed.store(false, Relaxed);
        if withheld.is_some() || failures.is_some_and(|at| *at.end() - *at.start() >= backoff) {
            self.ended.fetch_add(1, Relaxed);
        }
    }

    /// How many outages a success has ended.
    pub fn ended(&self) -> u64 {
        self.ended.load(Relaxed)
    }

    /// Whether a message that is out of retries with this unclassified failure may be
    /// dead-lettered now. If so, the next one has to wait.
    pub fn admits_dead_letter(&self, failure: &Failure, now: Instant) -> bool {
        let mut state = self.since_failure();
        let wait = match state.next_dead_letter {
            Some((at, _)) if now < at => {
                state.withhold(failure);
                return false;
            }
            Some((_, wait)) => (wait * 2).min(LONGEST_WAIT),
            None => FIRST_WAIT,
        };
        state.next_dead_letter = Some((after(now, wait), wait));
        true
    }

    /// Whether a message that has failed on its own may be parked now. If so, it is counted.
    pub fn admits_parking(&self, failure: &Failure, now: Instant) -> bool {
        let mut state = self.since_failure();
        let most = MOST_PARKED + state.failing_for(now).as_secs() / FIRST_WAIT.as_secs();
        let is_admitted = state.parked < most;
        if is_admitted {
            state.parked += 1
        } else {
            state.withhold(failure)
        }
        is_admitted
    }

    /// The same for a message whose key is parked.
    pub fn admits_parking_behind(&self) -> bool {
        let mut state = self.since_failure();
        if state.parked_behind < MOST_PARKED_BEHIND {
            state.parked_behind += 1;
            return true;
        }
        state.withheld.get_or_insert_with(|| "every message waits behind a parked one".into());
        false
    }

    pub fn inherit_failures(&self) {
        self.since_failure().has_inherited_failures = true;
    }

    /// Whether a parked message that has failed after its last `wait`, and has `waited` so long in
    /// all, may be dead-lettered. If there have been only failures during that wait, it is an
    /// outage until it has lasted very long.
    pub fn admits_parked_dead_letter(
        &self,
        failure: &Failure,
        wait: Duration,
        waited: Duration,
        now: Instant,
    ) -> bool {
        let state = self.since_failure();
        let failing_for = state.failing_for(now);
        // Half, since calls that were running when an outage began may still succeed.
        let is_outage = state.has_inherited_failures || failing_for >= wait / 2;
        drop(state);
        !is_outage
            || failing_for.min(waited) >= LONGEST_WAIT && self.admits_dead_letter(failure, now)
    }

    /// The state, for a change that the next success must undo.
    fn since_failure(&self) -> MutexGuard<'_, SinceSuccess> {
        let state = lock(&self.since_success);
        self.has_failed.store(true, Relaxed);
        state
    }

    /// What fails, if a dead letter or a parking has had to wait and nothing has succeeded since.
    pub fn withheld(&self) -> Option<String> {
        self.has_failed.load(Relaxed).then(|| lock(&self.since_success).withheld.clone()).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Cause, Hook};

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn without_a_success_the_wait_for_the_next_letter_doubles_up_to_its_cap() {
        let (outages, start) = (Outages::default(), Instant::now());
        let failure = Failure::new(Hook::Consume, 4, Cause::Error, "the pool is closed".into());
        let admits =
            |minute: &u32| outages.admits_dead_letter(&failure, start + *minute * 60 * SECOND);

        assert_eq!(Vec::from_iter((0..64).filter(admits)), [0, 1, 3, 7, 15, 31, 47, 63]);
        assert_eq!(outages.withheld().unwrap(), "consume keeps failing: the pool is closed");

        outages.succeeded(SECOND);
        assert_eq!((outages.withheld(), outages.ended()), (None, 1));
        assert_eq!(Vec::from_iter((64..68).filter(admits)), [64, 65, 67]);
    }

    #[test]
    fn failures_at_one_moment_are_no_outage() {
        let (outages, start) = (Outages::default(), Instant::now());
        for (lasting, ended) in [(SECOND / 2, 0), (SECOND, 1)] {
            outages.failed(start);
            outages.failed(start + lasting);
            outages.succeeded(SECOND);
            assert_eq!(outages.ended(), ended);
        }
    }
}
