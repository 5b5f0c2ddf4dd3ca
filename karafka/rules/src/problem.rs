//! How a mistake is worded.

use std::fmt;

/// Longer text from a user is cut, so that a message stays readable.
pub(crate) const LONGEST_QUOTE: usize = 64;

/// One mistake, without its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// What is wrong.
    pub message: String,
    /// What to write instead.
    pub hint: String,
}

impl Problem {
    /// A mistake and its remedy.
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhelp: {}", self.message, self.hint)
    }
}

impl std::error::Error for Problem {}

/// A user's text in double quotes: escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The candidate that `written` is most likely a misspelling of.
pub fn closest<'a>(
    written: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['_', '-'], ".");
    let written = fold(written);
    let len = written.chars().count();
    let allowed = (len / 3).clamp(1, 4);
    candidates
        .into_iter()
        .map(|candidate| (fold(candidate), candidate))
        // The distance is at least this, and costs the product of the lengths.
        .filter(|(folded, _)| folded.chars().count().abs_diff(len) <= allowed)
        .map(|(folded, candidate)| (strsim::osa_distance(&written, &folded), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A hint for an unknown word: the closest candidate, or else all of them.
pub fn did_you_mean(written: &str, candidates: &[&str]) -> String {
    match closest(written, candidates.iter().copied()) {
        Some(candidate) => format!("did you mean `{}`?", candidate.escape_debug()),
        None => format!("write {}", one_of(candidates)),
    }
}

/// Lists words as "`a`, `b` or `c`".
pub fn one_of(words: &[&str]) -> String {
    let words: Vec<_> = words.iter().map(|word| format!("`{}`", word.escape_debug())).collect();
    match words.split_last() {
        None => "nothing".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} or {last}", rest.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let words = ["max", "min", "wait"];
        assert_eq!(did_you_mean("wiat", &words), "did you mean `wait`?");
        assert_eq!(did_you_mean("MAX", &words), "did you mean `max`?");
        assert_eq!(did_you_mean("size", &words), "write `max`, `min` or `wait`");
    }

    #[test]
    fn quotes_are_escaped_and_bounded() {
        assert_eq!(quoted("a\n\u{1b}\""), r#""a\n\u{1b}\"""#);
        assert_eq!(quoted(&"é".repeat(99)), format!("\"{}\"...", "é".repeat(64)));
    }
}
