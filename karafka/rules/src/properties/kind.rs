//! The values that a librdkafka property takes.

use crate::{did_you_mean, one_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    /// Text that is never shown.
    Secret,
    Boolean,
    Integer(i32, i32),
    Decimal(i32, i32),
    OneOf(&'static [&'static str]),
    /// Any of these words, separated by commas.
    Flags(&'static [&'static str]),
    /// A number of replicas, or `all`.
    Acks,
    Assignors,
    /// A callback or an object, which only C code can set.
    Pointer,
}

impl Kind {
    /// What to write instead of `value`, if it is not of this kind.
    pub(super) fn correction(self, value: &str) -> Option<String> {
        let unless = |fits: bool, hint: String| (!fits).then_some(hint);
        match self {
            Self::Text | Self::Secret | Self::Pointer => None,
            Self::Boolean => unless(
                is_among(value, &["true", "false", "t", "f", "1", "0"]),
                "write `true` or `false`".to_owned(),
            ),
            Self::Integer(min, max) => unless(
                integer(value).is_some_and(|number| (min..=max).contains(&number)),
                format!("write a whole number from {min} to {max}"),
            ),
            Self::Decimal(min, max) => unless(
                value.parse().is_ok_and(|n: f64| (f64::from(min)..=f64::from(max)).contains(&n)),
                format!("write a number from {min} to {max}"),
            ),
            Self::OneOf(words) => unless(is_among(value, words), did_you_mean(value, words)),
            Self::Flags(words) => list(value)
                .map(|flag| flag.strip_prefix(['+', '-']).unwrap_or(flag))
                .find(|flag| !is_among(flag, words))
                .map(|flag| did_you_mean(flag, words)),
            Self::Acks if is_among(value, &["all"]) => None,
            Self::Acks => Self::Integer(-1, 1000).correction(value).map(|hint| hint + ", or `all`"),
            Self::Assignors => assignors_correction(value),
        }
    }
}

/// librdkafka takes any text as a static member's id, but Kafka's rule is that of topic names.
pub(super) fn instance_id_correction(value: &str) -> Option<String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let fits = (1..=249).contains(&value.len()) && value.chars().all(is_legal);
    (!fits).then(|| "write 1 to 249 of the characters A-Z, a-z, 0-9, `.`, `_` and `-`".to_owned())
}

/// Stricter than librdkafka, which reads `10s` as 10 and `010` as 8.
fn integer(value: &str) -> Option<i32> {
    value.parse().ok().filter(|number: &i32| number.to_string() == value)
}

fn is_among(value: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(value))
}

pub(super) fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|word| !word.is_empty())
}

fn assignors_correction(value: &str) -> Option<String> {
    const COOPERATIVE: &str = "cooperative-sticky";
    const ASSIGNORS: &[&str] = &[COOPERATIVE, "range", "roundrobin"];
    let written: Vec<_> = list(value).collect();
    if let Some(unknown) = written.iter().find(|word| !ASSIGNORS.contains(word)) {
        Some(did_you_mean(super::java::assignor(unknown).unwrap_or(unknown), ASSIGNORS))
    } else if written.is_empty() {
        Some(format!("write {}", one_of(ASSIGNORS)))
    } else if written.contains(&COOPERATIVE) && written.iter().any(|word| *word != COOPERATIVE) {
        Some(format!("write `{COOPERATIVE}` alone: it does not mix with eager assignors"))
    } else {
        None
    }
}
