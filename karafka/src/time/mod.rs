//! The clocks, and time arithmetic that no input can overflow.

#[cfg(feature = "testing")]
mod simulated;

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

#[cfg(feature = "testing")]
pub(crate) use simulated::SimulatedClock;

/// Longer than any process lives, and short enough to add to any `Instant`.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// The last millisecond of the year 9999.
pub(crate) const LATEST: i64 = 253_402_300_799_999;

/// The time for a coordinator and its workers.
#[inline]
pub(crate) fn now() -> Instant {
    #[cfg(feature = "testing")]
    if simulated::is_on() {
        return tokio::time::Instant::now().into_std();
    }
    Instant::now()
}

/// The time of day.
pub(crate) fn wall() -> SystemTime {
    #[cfg(feature = "testing")]
    if let Some(time) = simulated::wall() {
        return time;
    }
    SystemTime::now()
}

/// Whether the test kit has tied the wall clock to tokio's, so that it cannot jump.
pub(crate) fn is_simulated() -> bool {
    #[cfg(feature = "testing")]
    return simulated::is_on();
    #[cfg(not(feature = "testing"))]
    false
}

pub(crate) fn after(now: Instant, wait: Duration) -> Instant {
    now + wait.min(FOREVER)
}

/// A Kafka timestamp as a time. Negative ones mean that there is none.
pub(crate) fn from_millis(millis: i64) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_millis(millis.try_into().ok()?))
}

/// A time as a Kafka timestamp, if it can be one.
pub(crate) fn to_millis(time: SystemTime) -> Option<i64> {
    time.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
}

/// The present, as a Kafka timestamp.
pub(crate) fn wall_millis() -> i64 {
    to_millis(wall()).unwrap_or(0).min(LATEST)
}

/// A Kafka timestamp in UTC, as in `2031-05-09T09:00:00.000Z`.
pub(crate) fn rfc3339(millis: i64) -> String {
    let time = from_millis(millis.clamp(0, LATEST)).unwrap_or(UNIX_EPOCH);
    humantime::format_rfc3339_millis(time).to_string()
}

/// Lets each kind of problem be reported at a bounded rate.
pub(crate) struct Throttle<K>(HashMap<K, Instant>);

impl<K: Hash + Eq> Throttle<K> {
    const INTERVAL: Duration = Duration::from_secs(30);

    /// Whether `problem` is due for a report, which it then counts as made.
    pub fn admits(&mut self, problem: K, now: Instant) -> bool {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, due| now < *due);
        }
        let due = self.0.entry(problem).or_insert(now);
        let admitted = now >= *due;
        if admitted {
            *due = now + Self::INTERVAL;
        }
        admitted
    }
}

impl<K> Default for Throttle<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}
