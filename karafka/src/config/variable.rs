//! The value of one `KARAFKA_*` variable.

use karafka_rules::{Problem, Property};

use super::Key;
use super::pasted::{bare, trimmed, unquoted};

/// What a variable for `key` means.
pub(super) fn value<'a>(key: &Key, text: &'a str) -> Result<&'a str, Problem> {
    let is_password = |name| Property::find(name).is_some_and(Property::is_password);
    match key {
        // It is read again once the routes tell what it sets.
        Key::TableVariable(_) => Ok(text),
        Key::Property(_, name) if is_password(name) => password(key, text),
        Key::Registry(_, option) if super::registry::is_secret(option) => password(key, text),
        Key::Dashboard(super::dashboard::TOKEN) => password(key, text),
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
