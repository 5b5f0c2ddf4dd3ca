//! Patterns of topic names.

mod syntax;
#[cfg(test)]
mod tests;

use regex::bytes::{Regex, RegexBuilder};

use crate::{Problem, quoted};

/// A regular expression that librdkafka (POSIX) and the broker (RE2) read the same way.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    /// Reads a pattern, and refuses the syntax that the two do not share.
    pub fn new(text: &str) -> Result<Self, Problem> {
        let about = |Problem { message, hint }| {
            Problem::new(format!("pattern {} {message}", quoted(text)), hint)
        };
        syntax::check(text).map_err(about)?;
        let regex = RegexBuilder::new(&format!("^({text})$")).unicode(false).build();
        regex.map(Self).map_err(|_| about(syntax::too_complex()))
    }

    /// Whether it matches the whole name.
    pub fn matches(&self, topic: &str) -> bool {
        self.0.is_match(topic.as_bytes())
    }

    /// What to subscribe to.
    pub fn for_broker(&self) -> String {
        self.0.as_str().to_owned()
    }
}

/// Why a scheduler's topic cannot be a pattern.
pub fn with_scheduler() -> Problem {
    Problem::new(
        "a scheduler cannot read a pattern, since it names its own topics after the one it reads",
        "write the topic's name, as in `#[scheduled_messages(\"schedules\")]`",
    )
}
