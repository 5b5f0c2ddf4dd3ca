//! Finds a group member's connection whose broker has stopped answering.
//!
//! librdkafka asks the broker that it used last for metadata, and keeps to it for all of
//! `socket.timeout.ms`. If that broker was the coordinator too, the member hears of the next one
//! only after its session has ended.

use std::cell::Cell;
use std::time::{Duration, Instant};

const SHORTEST_PATIENCE: Duration = Duration::from_secs(10);

thread_local! {
    /// Each of librdkafka's connections has a thread of its own.
    static THIS_CONNECTIONS: Cell<Silence> = const { Cell::new(Silence::NONE) };
}

#[derive(Clone, Copy)]
pub(super) struct Silence {
    /// When the first Metadata request since the last answer was sent.
    since: Option<Instant>,
    /// It grows, so that a broker which is only slow gets its answer through.
    patience: Duration,
}

impl Silence {
    const NONE: Self = Self { since: None, patience: SHORTEST_PATIENCE };

    pub fn of_this_thread<T>(change: impl FnOnce(&mut Self) -> T) -> T {
        let mut silence = THIS_CONNECTIONS.get();
        let result = change(&mut silence);
        THIS_CONNECTIONS.set(silence);
        result
    }

    /// Takes a Metadata request, and returns whether to give up the connection.
    pub fn asked(&mut self, now: Instant) -> bool {
        let is_too_long = self.since.take_if(|since| now - *since >= self.patience).is_some();
        match is_too_long {
            true => self.patience = self.patience.saturating_mul(2),
            false => _ = self.since.get_or_insert(now),
        }
        is_too_long
    }

    pub fn answered(&mut self, now: Instant) {
        if let Some(since) = self.since.take() {
            self.patience = SHORTEST_PATIENCE.max(2 * (now - since));
        }
    }

    pub fn connected(&mut self) {
        self.since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_broker_is_given_up_and_a_slow_one_gets_more_time() {
        let (mut silence, start) = (Silence::NONE, Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!([0, 9, 10].map(|it| silence.asked(at(it))), [false, false, true]);
        assert_eq!([10, 24].map(|it| silence.asked(at(it))), [false; 2]);
        silence.answered(at(25));
        assert_eq!([30, 59].map(|it| silence.asked(at(it))), [false; 2]);
        silence.connected();
        assert!(!silence.asked(at(60)));
        silence.answered(at(60));
        assert_eq!([70, 80].map(|it| silence.asked(at(it))), [false, true]);
    }
}
