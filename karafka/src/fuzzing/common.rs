//! What the checks of several parsers share.

/// Stands for a secret, which no message may show.
pub(crate) const SECRET: &str = "hunter2";

/// Nothing in `message` can drive a terminal.
pub(crate) fn assert_printable(message: &str) {
    let is_unsafe = |c| c != '\n' && crate::text::is_unsafe_to_show(c);
    assert!(!message.contains(is_unsafe), "{message:?}");
}
