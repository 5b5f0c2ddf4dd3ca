//! The rules for `#[declare]`.

use std::collections::BTreeSet;

use crate::{Declaration, Problem, quoted};

/// What stands before the name of a topic's own setting, among the options of a route.
pub const CONFIG_PREFIX: &str = "declare.config.";

/// Checks one of a topic's own settings. Which exist, and what they take, is for the broker to say.
pub fn check_config(name: &str, value: &str) -> Result<(), Problem> {
    let is_legal = |c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-');
    if name.is_empty() || !name.chars().all(is_legal) {
        let message = format!("{} is not the name of a topic's setting", quoted(name));
        return Err(Problem::new(message, "write Kafka's name for it, such as `retention.ms`"));
    }
    if value.contains(char::is_control) || value.len() > i16::MAX as usize {
        let message = format!("`{name}` cannot be {}", quoted(value));
        return Err(Problem::new(message, "write printable text of at most 32767 bytes"));
    }
    Ok(())
}

/// Why a pattern's route cannot have a `#[declare]`.
pub fn with_pattern() -> Problem {
    Problem::new(
        "a pattern names no topic, so its route cannot have `declare`",
        "remove it, or declare each topic on a route of its own",
    )
}

impl Declaration {
    /// The first thing that the two say differently, in words.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let number = |it: Option<i32>| it.map(|number| number.to_string());
        let mut pairs = vec![
            ("partitions", number(self.partitions), number(other.partitions)),
            ("replication", number(self.replication), number(other.replication)),
        ];
        for name in BTreeSet::from_iter(self.config.keys().chain(other.config.keys())) {
            pairs.push((name, self.config.get(name).cloned(), other.config.get(name).cloned()));
        }
        let (name, ours, theirs) = pairs.into_iter().find(|(_, ours, theirs)| ours != theirs)?;
        let [ours, theirs] = [ours, theirs].map(|value| match value {
            Some(number) if number.parse::<i64>().is_ok() => number,
            Some(text) => quoted(&text),
            None => "left to the broker".to_owned(),
        });
        Some(format!("`{}` is {ours} here, and {theirs}", name.escape_debug()))
    }
}
