//! How often things have failed, and how long to wait before the next try.

use std::time::{Duration, Instant};

use karafka_rules::Effective;

use crate::error::Blame;
use crate::event::Failure;
use crate::time::after;

/// Exponential backoff with jitter.
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    random: fastrand::Rng,
}

impl Backoff {
    pub fn new(options: &Effective, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { first: options.backoff, longest: options.max_backoff, random }
    }

    /// The backoff with this number, unless `failure` names its own wait.
    pub(super) fn after(&mut self, failure: &Failure, number: u32) -> Wait {
        if let Blame::World { retry_after: Some(wait) } = failure.error().blame() {
            // A `Retry-After: 0` must not become a busy loop.
            return Wait::exactly(wait.max(self.first.min(Duration::from_millis(100))));
        }
        Wait { whole: self.after_attempt(number), least: self.first }
    }

    /// Never below `backoff`, and never above `max_backoff`.
    pub fn after_attempt(&mut self, attempt: u32) -> Duration {
        let doublings = attempt.saturating_sub(1).min(31);
        let wait = self.first.saturating_mul(1 << doublings).min(self.longest);
        // Partitions that failed together should not all come back together.
        let spread = wait / 5;
        let shortest = (wait - spread).max(self.first);
        let longest = wait.saturating_add(spread).min(self.longest).max(shortest);
        shortest + (longest - shortest).mul_f64(self.random.f64())
    }
}

/// The wait before a retry.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub whole: Duration,
    /// What is left of it if the outage that caused it ends meanwhile.
    pub least: Duration,
}

impl Wait {
    pub fn exactly(wait: Duration) -> Self {
        Self { whole: wait, least: wait }
    }
}

/// A time before which something must not happen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hold {
    until: Option<Instant>,
    at_least_until: Option<Instant>,
}

impl Hold {
    /// Makes it last for at least `wait`.
    pub fn extend(&mut self, now: Instant, wait: Duration) {
        self.back_off(now, Wait::exactly(wait));
    }

    pub fn back_off(&mut self, now: Instant, wait: Wait) {
        self.until = self.until.max(Some(after(now, wait.whole)));
        self.at_least_until = self.at_least_until.max(Some(after(now, wait.least)));
    }

    /// Makes it last for at most `wait`.
    pub fn shorten(&mut self, now: Instant, wait: Duration) {
        self.until = self.until.min(Some(after(now, wait)));
        self.at_least_until = self.at_least_until.min(self.until);
    }

    /// Leaves only the least of each backoff.
    pub fn cut_short(&mut self) {
        self.until = self.until.min(self.at_least_until);
    }

    pub fn expire(&mut self, now: Instant) {
        self.until = self.until.filter(|&until| until > now);
    }

    pub fn is_on(self) -> bool {
        self.until.is_some()
    }

    pub fn until(self) -> Option<Instant> {
        self.until
    }
}

/// The failures in a row of one hook.
#[derive(Debug, Default)]
pub(super) struct Streak(u32);

impl Streak {
    pub fn attempt(&self) -> u32 {
        self.0.saturating_add(1)
    }

    /// Lanes that fail side by side count once.
    pub fn record(&mut self, failed_attempt: Option<u32>) {
        self.0 = failed_attempt.map_or(0, |attempt| attempt.max(self.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::event::{Cause, Hook};

    fn wait_after(attempt: u32, error: Error, seed: u64) -> Duration {
        let failure = Failure::new(Hook::Consume, attempt, Cause::Error, error);
        Backoff::new(&Effective::default(), seed).after(&failure, attempt).whole
    }

    #[test]
    fn the_backoff_doubles_within_its_bounds_and_varies() {
        let bounds = [(1, 1000..=1200), (3, 3200..=4800), (u32::MAX, 24_000..=30_000)];
        for (attempt, millis) in bounds {
            let waits = (0..100).map(|seed| wait_after(attempt, "no".into(), seed).as_millis());
            let waits: std::collections::BTreeSet<_> = waits.collect();
            assert!(waits.len() > 50 && waits.iter().all(|wait| millis.contains(wait)));
        }
    }

    #[test]
    fn retry_after_replaces_the_backoff() {
        let hour = Duration::from_secs(3600);
        assert_eq!(wait_after(1, Error::retry_after(hour, "later"), 0), hour);
        assert!(!wait_after(1, Error::retry_after(Duration::ZERO, "now"), 0).is_zero());
    }
}
