//! The checks of single values, which settings and attributes share.

use karafka_rules::{
    MultiplexingKey, Pattern, Problem, Setting, check_group_id, check_topic, format_duration,
    parse_duration,
};

use super::common::assert_printable;

/// Takes `bytes` as a duration, a pattern, a name, and the value of each option.
pub fn values(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    if let Some(duration) = accepted(parse_duration(text)) {
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }
    for setting in Setting::ALL {
        if let Some(value) = accepted(setting.parse(text)) {
            assert_eq!(setting.parse(&value.to_string()), Ok(value));
        }
    }
    for key in MultiplexingKey::ALL {
        if let Some(value) = accepted(key.parse(text)) {
            assert_eq!(key.parse(&value.to_string()), Ok(value));
        }
    }
    let is_topic = accepted(check_topic(text)).is_some();
    let is_legal = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let is_reserved = matches!(text, "." | "..");
    assert_eq!(
        is_topic,
        (1..250).contains(&bytes.len()) && bytes.iter().all(is_legal) && !is_reserved
    );
    if accepted(check_group_id(text)).is_some() {
        assert!(!text.contains('\0') && text.trim() == text);
    }
    match accepted(Pattern::new(text)) {
        Some(pattern) => {
            assert!(text.bytes().all(|byte| byte.is_ascii_graphic()));
            assert!(!is_topic || pattern.matches(text) && !pattern.matches(&format!("{text}a")));
        }
        None => assert!(!is_topic, "a name is a pattern too"),
    }
}

/// A refusal has a cause and a fix, and is short however long the text was.
fn accepted<T>(verdict: Result<T, Problem>) -> Option<T> {
    let judge = |Problem { message, hint }| {
        for part in [message, hint] {
            assert!((1..1000).contains(&part.len()) && !part.contains('\n'), "{part:?}");
            assert_printable(&part);
        }
    };
    verdict.map_err(judge).ok()
}
