//! How long to wait after a commit that failed.
//!
//! Under `group.protocol=consumer`, only a heartbeat tells a member of its new epoch or of its
//! removal. A commit refused for either reason makes librdkafka delay the next heartbeat by a
//! growing backoff, so retrying faster than that would starve the heartbeat for ever.

use std::time::Duration;

use crate::client::{Code, is_classic, longest_heartbeat_backoff};
use crate::properties::Properties;

const FIRST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub(super) struct Pacing {
    last_wait: Duration,
    /// A wait in which a heartbeat is sure to go out.
    heartbeat_gap: Duration,
}

impl Pacing {
    pub fn new(consumer: &Properties) -> Self {
        let heartbeat_gap = match is_classic(consumer) {
            true => LONGEST_WAIT,
            false => LONGEST_WAIT + longest_heartbeat_backoff(consumer),
        };
        Self { last_wait: Duration::ZERO, heartbeat_gap }
    }

    pub fn reset(&mut self) {
        self.last_wait = Duration::ZERO;
    }

    /// `failures` has a code for each partition whose commit was not stored.
    pub fn wait_after(&mut self, failures: &[Code]) -> Duration {
        let longest = match failures {
            [] => Duration::ZERO,
            // These concern one topic, and the others must not wait for it.
            _ if failures
                .iter()
                .all(|it| it.is_unknown_topic() || *it == Code::TOPIC_AUTHORIZATION_FAILED) =>
            {
                FIRST_WAIT
            }
            _ if failures.iter().any(|code| code.puts_off_heartbeat()) => self.heartbeat_gap,
            _ => LONGEST_WAIT,
        };
        self.last_wait = (self.last_wait * 2).max(FIRST_WAIT).min(longest);
        self.last_wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pacing(properties: &[(&str, &str)]) -> Pacing {
        let mut consumer = Properties::default();
        consumer.extend(properties.iter().map(|&(name, value)| (name.into(), value.into())));
        Pacing::new(&consumer)
    }

    /// The first and the twentieth, in milliseconds.
    fn waits(pacing: &mut Pacing, code: Code) -> (u128, u128) {
        let waits = Vec::from_iter((0..20).map(|_| pacing.wait_after(&[code]).as_millis()));
        (waits[0], waits[19])
    }

    #[test]
    fn waits_grow_past_the_heartbeats_backoff_only_where_a_commit_puts_that_off() {
        let protocol = ("group.protocol", "consumer");
        for code in [Code::UNKNOWN_MEMBER_ID, Code::STALE_MEMBER_EPOCH] {
            assert_eq!(waits(&mut pacing(&[]), code), (20, 500));
            let mut slow = pacing(&[protocol, ("retry.backoff.max.ms", "10000")]);
            assert_eq!(waits(&mut slow, code), (20, 10_500));

            let mut usual = pacing(&[protocol]);
            assert_eq!(waits(&mut usual, code), (20, 1500));
            assert_eq!(waits(&mut usual, Code::TIMED_OUT), (500, 500));
            assert_eq!(usual.wait_after(&[]), Duration::ZERO);
            assert_eq!(waits(&mut usual, Code::TIMED_OUT), (20, 500));
        }
    }
}
