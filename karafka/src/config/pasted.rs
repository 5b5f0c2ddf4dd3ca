//! Strips from a variable's value what env files, secret stores and editors add to it.

/// Without the white space and the byte-order mark around it.
pub(super) fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Also without a pair of quotes, which a shell drops from an env file, and Docker and
/// `kubectl` keep.
pub(super) fn bare(text: &str) -> &str {
    let text = trimmed(text);
    unquoted(text).map_or(text, trimmed)
}

pub(super) fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}
