//! Keeps secrets and control characters out of clap's errors.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use karafka_rules::Property;

use crate::text::Escaped;

/// clap quotes an argument that it cannot place. That may hold control characters, or be the part
/// of a password that follows a space.
pub(super) fn safe_to_show(
    mut error: clap::Error,
    grammar: &mut clap::Command,
    arguments: &[OsString],
) -> clap::Error {
    let is_stray =
        matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidSubcommand, ContextKind::InvalidValue]
    {
        let Some(ContextValue::String(text)) = error.get(kind) else {
            continue;
        };
        if is_stray && may_continue_a_secret(text, arguments) {
            return grammar.error(
                error.kind(),
                "unexpected argument behind `-X`, not shown since it may be part of a secret\n\n  \
                 tip: write `-X property=value` with no space around `=`, in quotes if the value \
                 has spaces",
            );
        }
        let shown = match text.split_once('=') {
            Some((name, _)) if is_stray => format!("{}=...", Escaped(name)),
            _ => Escaped(text).to_string(),
        };
        if shown != *text {
            error.insert(kind, ContextValue::String(shown));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

/// Whether `stray` directly follows a `-X` that is anything but a public property with a value.
fn may_continue_a_secret(stray: &str, arguments: &[OsString]) -> bool {
    let words: Vec<_> = arguments.iter().map(|it| it.to_string_lossy()).collect();
    let is_public = |assignment: &str| {
        (assignment.split_once('=').and_then(|(name, _)| Property::find(name)))
            .is_some_and(|property| !property.is_secret())
    };
    let is_stray = |word: &str| word.starts_with(stray) && !word.starts_with("--");
    (0..words.len()).filter(|at| is_stray(&words[*at])).any(|at| match &words[..at] {
        [.., flag, assignment] if flag == "-X" => !is_public(assignment),
        [.., joined] => (joined.strip_prefix("-X")).is_some_and(|it| !is_public(it)),
        [] => false,
    })
}
