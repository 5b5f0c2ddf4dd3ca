//! Takes off a variable what env files, secret stores and editors add to it.

use karafka_rules::{Problem, Property};

use super::Key;

/// Without the white space and the byte-order mark around it.
fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Also without a pair of quotes, which a shell drops from an env file, and Docker and
/// `kubectl` keep.
pub(super) fn bare(text: &str) -> &str {
    let text = trimmed(text);
    unquoted(text).map_or(text, trimmed)
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// What a variable for `key` means.
pub(super) fn variable<'a>(key: &Key, text: &'a str) -> Result<&'a str, Problem> {
    let is_password = |name| Property::find(name).is_some_and(Property::is_password);
    match key {
        // It is read again once the routes tell what it sets.
        Key::TableVariable(_) => Ok(text),
        Key::Property(_, name) if is_password(name) => password(key, text),
        _ if !key.may_be_secret() && unquoted(trimmed(text)).is_none() && text.contains(" #") => {
            Err(Problem::new(
                "its value seems to end in a comment",
                "move the comment to a line of its own, or put the value in quotes",
            ))
        }
        _ => Ok(bare(text)),
    }
}

/// Quotes and spaces may be part of a password, so taking them off would be a guess.
fn password<'a>(key: &Key, text: &'a str) -> Result<&'a str, Problem> {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    let fault = match text {
        _ if text.contains(['\r', '\n']) => "has several lines",
        _ if unquoted(text.trim()).is_some() => "is in quotes, which Docker keeps from an env file",
        _ if text.ends_with(char::is_whitespace) => "ends in white space",
        _ => return Ok(text),
    };
    Err(Problem::new(
        format!("the secret {fault}"),
        format!(
            "keep only the secret in it; if that is the secret, put it in a file and name that in \
             `{}_FILE`",
            key.variable()
        ),
    ))
}
