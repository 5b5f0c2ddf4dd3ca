//! Waiting for a condition, with a deadline.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// How long anything may take before a test gives up. It is generous, since only failures pay it.
pub const DEADLINE: Duration = Duration::from_secs(60);

const PROBE_INTERVAL: Duration = Duration::from_millis(20);

/// Repeats `probe` until it gives `Ok`. At the [`DEADLINE`] it panics with the last `Err`, which
/// should say what was seen instead.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, probe: impl FnMut() -> Result<T, E>) -> T {
    eventually_within(DEADLINE, what, probe)
}

/// [`eventually`], for work that needs another deadline.
#[track_caller]
pub fn eventually_within<T, E: Debug>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + limit;
    loop {
        match probe() {
            Ok(value) => return value,
            Err(seen) if Instant::now() >= deadline => {
                panic!("waited {limit:?} for {what}; last saw {seen:?}")
            }
            Err(_) => sleep(PROBE_INTERVAL),
        }
    }
}

/// Repeats `probe` until it gives `expected`.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq>(what: &str, expected: T, mut probe: impl FnMut() -> T) {
    eventually(&format!("{what} to be {expected:?}"), || {
        let seen = probe();
        if seen == expected { Ok(()) } else { Err(seen) }
    });
}

/// Repeats the assertions in `check` for `period`: the way to show that something does not happen.
pub fn throughout(period: Duration, mut check: impl FnMut()) {
    let end = Instant::now() + period;
    while Instant::now() < end {
        check();
        sleep(PROBE_INTERVAL);
    }
    check();
}

/// Runs a future to its end from synchronous code, within the [`DEADLINE`].
#[track_caller]
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a tokio runtime"));
    RUNTIME
        .block_on(async { tokio::time::timeout(DEADLINE, future).await })
        .expect("the future should end before the deadline")
}
