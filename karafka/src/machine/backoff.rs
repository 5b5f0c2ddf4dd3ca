//! How long to wait before a retry.

use std::time::Duration;

use karafka_rules::Effective;

use crate::event::Failure;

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
        if let Some(wait) = failure.retry_after() {
            // A `Retry-After: 0` must not become a busy loop.
            return wait.max(self.first.min(Duration::from_millis(100))).into();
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
    /// The shorter wait that applies if the outage that caused the failure ends meanwhile.
    pub least: Duration,
}

impl From<Duration> for Wait {
    fn from(wait: Duration) -> Self {
        Self { whole: wait, least: wait }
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
