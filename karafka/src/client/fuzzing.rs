//! Fuzzes the parsers of librdkafka's logs and statistics, which can contain text from brokers.

use super::refusal::{Cause, without_secrets};
use crate::fuzzing::common::SECRET;

/// Takes `bytes` as a log line, and as statistics.
pub fn client_text(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    if let Some(cause) = Cause::of(text, 62).or_else(|| Cause::of_hang_up(text, false, false)) {
        assert!(cause.error(text).access_fix().is_some());
    }
    let shown = without_secrets(text.to_owned());
    assert!(shown == text || shown.strip_suffix("<hidden>").is_some_and(|it| text.starts_with(it)));
    for lead in
        ["  sasl.password = ", "Authenticated as ", "sasl.oauthbearer.config beginning at: "]
    {
        let shown = without_secrets(format!("{lead}{SECRET}{text}"));
        assert!(!shown.contains(SECRET), "{shown}");
    }
    assert!(super::statistics::steady_for(text).is_zero() || text.contains("up"));
}
