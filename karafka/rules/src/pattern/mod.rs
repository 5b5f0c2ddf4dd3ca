//! Patterns of topic names.

mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use regex::bytes::{Regex, RegexBuilder};

use crate::{Problem, quoted};

/// A regular expression that librdkafka (POSIX) and the broker (RE2) read the same way.
#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    left_out: BTreeSet<String>,
}

/// Kafka's own topics.
const INTERNAL: [&str; 5] = [
    "__cluster_metadata",
    "__consumer_offsets",
    "__remote_log_metadata",
    "__share_group_state",
    "__transaction_state",
];

impl Pattern {
    /// Reads a pattern, and refuses the syntax that the two do not share.
    pub fn new(text: &str) -> Result<Self, Problem> {
        let about = |Problem { message, hint }| {
            Problem::new(format!("pattern {} {message}", quoted(text)), hint)
        };
        syntax::check(text).map_err(about)?;
        let regex = RegexBuilder::new(&format!("^({text})$")).unicode(false).build();
        let regex = regex.map_err(|_| about(syntax::too_complex()))?;
        Ok(Self { regex, left_out: INTERNAL.map(String::from).into() })
    }

    /// Adds to the topics that it never takes, which at first are Kafka's own.
    pub fn leaving_out(mut self, topics: impl IntoIterator<Item = String>) -> Self {
        self.left_out.extend(topics);
        self
    }

    /// Whether its route reads this topic, unless another route wins.
    pub fn takes(&self, topic: &str) -> bool {
        self.matches(topic) && !self.left_out.contains(topic)
    }

    /// Whether it matches the whole name, as the broker would say.
    pub fn matches(&self, topic: &str) -> bool {
        self.regex.is_match(topic.as_bytes())
    }

    /// What to subscribe to.
    pub fn for_broker(&self) -> String {
        self.regex.as_str().to_owned()
    }
}

/// Why a scheduler's topic cannot be a pattern.
pub fn with_scheduler() -> Problem {
    Problem::new(
        "a scheduler cannot read a pattern, since it names its own topics after the one it reads",
        "write the topic's name, as in `#[scheduled_messages(\"schedules\")]`",
    )
}
