//! A broker that falls silent for some clients only, which spares a test a broker of its own.

use std::time::Duration;

use karafka_tests::Proxy;

use super::NEVER;

/// Runs `during` while the proxy takes connections and requests, and passes nothing on.
pub fn in_silence<T>(proxy: &Proxy, during: impl FnOnce() -> T) -> T {
    proxy.delay(NEVER);
    let result = during();
    proxy.delay(Duration::ZERO);
    // What was sent meanwhile blocks its connection.
    proxy.cut();
    result
}
