//! The times that a partition waits for.

use std::time::{Duration, Instant};

use crate::machine::backoff::Wait;
use crate::time::after;

#[derive(Clone, Copy)]
pub(super) enum Timer {
    /// The backoff of `initialized` and `start_offset`.
    Setup,
    /// The backoff of the preparer.
    Prepare,
    /// The backoff of the lanes.
    Retry,
    /// A filter holds the next message back.
    Filter,
    /// A call has asked for a pause.
    Pause,
    /// A batch below `batch.min` waits for more messages.
    Batch,
    Tick,
}

#[derive(Default)]
pub(super) struct Timers {
    until: [Option<Instant>; Timer::Tick as usize + 1],
    /// When each expires if the outage that caused it ends.
    at_least_until: [Option<Instant>; Timer::Tick as usize + 1],
}

impl Timers {
    pub fn is_on(&self, timer: Timer) -> bool {
        self.until[timer as usize].is_some()
    }

    pub fn next(&self) -> Option<Instant> {
        self.until.into_iter().flatten().min()
    }

    pub fn first_backoff(&self) -> Option<Instant> {
        let backoffs = [Timer::Setup, Timer::Prepare, Timer::Retry];
        backoffs.into_iter().filter_map(|timer| self.until[timer as usize]).min()
    }

    /// Makes the timer run for at least `wait`.
    pub fn extend(&mut self, timer: Timer, now: Instant, wait: impl Into<Wait>) {
        let (at, wait) = (timer as usize, wait.into());
        self.until[at] = self.until[at].max(Some(after(now, wait.whole)));
        self.at_least_until[at] = self.at_least_until[at].max(Some(after(now, wait.least)));
    }

    /// Makes the timer run for at most `wait`.
    pub fn shorten(&mut self, timer: Timer, now: Instant, wait: Duration) {
        let at = timer as usize;
        self.until[at] = self.until[at].min(Some(after(now, wait)));
        self.at_least_until[at] = self.at_least_until[at].min(self.until[at]);
    }

    pub fn stop(&mut self, timers: &[Timer]) {
        for &timer in timers {
            (self.until[timer as usize], self.at_least_until[timer as usize]) = (None, None);
        }
    }

    /// Shortens each backoff to its minimum, since an outage has ended.
    pub fn cut_short(&mut self) {
        self.until = std::array::from_fn(|at| self.until[at].min(self.at_least_until[at]));
    }

    pub fn expire(&mut self, now: Instant) {
        self.until.iter_mut().for_each(|until| _ = until.take_if(|until| *until <= now));
    }
}
