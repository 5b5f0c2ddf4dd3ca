//! The values that options take, and their ranges.

use std::fmt;
use std::time::Duration;

use crate::{
    InitialOffset, OffsetMetadataStrategy, OnFailure, Problem, check_topic, did_you_mean,
    format_duration, one_of, parse_duration, quoted, recurring,
};

const MILLION: u64 = 1_000_000;
const MILLISECOND: Duration = Duration::from_millis(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_WAITS: usize = 100;

/// What a [`Setting`](crate::Setting) takes. Ranges include both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// A whole number from the first to the second.
    Count(u64, u64),
    /// A duration from the first to the second.
    Duration(Duration, Duration),
    /// A list of durations, with commas between.
    Waits,
    /// One of these, written as it displays.
    OneOf(&'static [Value]),
    /// The name of a topic.
    Topic,
    /// A cron expression.
    Cron,
    /// The name of a time zone.
    Zone,
}

/// The value of a [`Setting`](crate::Setting).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// For [`ValueKind::Count`].
    Count(u64),
    /// For [`ValueKind::Duration`].
    Duration(Duration),
    /// For [`ValueKind::Waits`].
    Waits(Vec<Duration>),
    /// For [`ValueKind::Topic`].
    Topic(String),
    /// For [`ValueKind::Cron`] and [`ValueKind::Zone`].
    Text(String),
    /// `true` or `false`.
    Switch(bool),
    /// `earliest` or `latest`.
    InitialOffset(InitialOffset),
    /// `collapse` or `isolate`.
    OnFailure(OnFailure),
    /// `exact` or `current`.
    Strategy(OffsetMetadataStrategy),
}

impl ValueKind {
    /// A duration that cannot be zero, of at most a day.
    pub const PERIOD: Self = Self::Duration(MILLISECOND, DAY);
    pub(crate) const WAIT: Self = Self::Duration(Duration::ZERO, DAY);
    /// Up to a year, leap or not.
    pub const AGE: Self = Self::Duration(MILLISECOND, DAY.saturating_mul(366));
    pub(crate) const COUNT: Self = Self::Count(1, MILLION);
    pub(crate) const RETRIES: Self = Self::Count(0, MILLION);
    pub(crate) const LANES: Self = Self::Count(1, 16_384);
    pub(crate) const REPLICAS: Self = Self::Count(1, i16::MAX as u64);
    pub(crate) const CONNECTIONS: Self = Self::Count(1, 64);
    pub(crate) const SCALE_DELAY: Self = Self::Duration(Duration::from_millis(100), DAY);
    pub(crate) const SWITCH: Self = Self::OneOf(&[Value::Switch(true), Value::Switch(false)]);
    pub(crate) const INITIAL_OFFSET: Self = Self::OneOf(&[
        Value::InitialOffset(InitialOffset::Earliest),
        Value::InitialOffset(InitialOffset::Latest),
    ]);
    pub(crate) const ON_FAILURE: Self =
        Self::OneOf(&[Value::OnFailure(OnFailure::Collapse), Value::OnFailure(OnFailure::Isolate)]);
    pub(crate) const STRATEGY: Self = Self::OneOf(&[
        Value::Strategy(OffsetMetadataStrategy::Exact),
        Value::Strategy(OffsetMetadataStrategy::Current),
    ]);

    /// Reads and checks the value of the option `name`.
    pub fn parse(self, name: &str, text: &str) -> Result<Value, Problem> {
        let trimmed = text.trim();
        let refuse = || self.refuse(name, quoted(trimmed));
        let value = match self {
            Self::Count(..) => Value::Count(trimmed.parse().map_err(|_| refuse())?),
            Self::Duration(..) => Value::Duration(parse_duration(trimmed)?),
            Self::Waits => {
                // A variable's value is often pasted from an attribute or a TOML array.
                let is_wrapping = |c: char| c.is_whitespace() || "[]\"'".contains(c);
                let waits = text.split(',').map(|wait| wait.trim_matches(is_wrapping));
                let waits = waits.filter(|wait| !wait.is_empty()).map(parse_duration);
                Value::Waits(waits.collect::<Result<_, _>>()?)
            }
            Self::Topic => Value::Topic(text.to_owned()),
            Self::Cron | Self::Zone => Value::Text(trimmed.to_owned()),
            Self::OneOf(choices) => {
                let chosen = choices.iter().find(|choice| choice.to_string() == trimmed);
                chosen.cloned().ok_or_else(|| {
                    let hint = with_words(choices, |words| did_you_mean(trimmed, words));
                    Problem { hint, ..refuse() }
                })?
            }
        };
        self.check(name, &value).map(|()| value)
    }

    pub(crate) fn check(self, name: &str, value: &Value) -> Result<(), Problem> {
        let fits = match (self, value) {
            (Self::Count(least, most), Value::Count(count)) => (least..=most).contains(count),
            (Self::Duration(least, most), Value::Duration(time)) => (least..=most).contains(time),
            (Self::Waits, Value::Waits(waits)) if waits.is_empty() => {
                return Err(self.refuse(name, "empty"));
            }
            (Self::Waits, Value::Waits(waits)) => {
                let fits = |wait: &Duration| Self::AGE.check(name, &Value::Duration(*wait)).is_ok();
                waits.len() <= MOST_WAITS && waits.iter().all(fits)
            }
            (Self::OneOf(choices), _) => choices.contains(value),
            (Self::Topic, Value::Topic(topic)) => return check_topic(topic),
            (Self::Cron, Value::Text(cron)) => return recurring::pattern(cron).map(drop),
            (Self::Zone, Value::Text(zone)) => return recurring::time_zone(zone).map(drop),
            _ => false,
        };
        if fits { Ok(()) } else { Err(self.refuse(name, value)) }
    }

    fn refuse(self, name: &str, value: impl fmt::Display) -> Problem {
        Problem::new(format!("`{name}` cannot be {value}"), format!("write {self}"))
    }
}

fn with_words(choices: &[Value], phrase: impl FnOnce(&[&str]) -> String) -> String {
    let words: Vec<_> = choices.iter().map(Value::to_string).collect();
    phrase(&Vec::from_iter(words.iter().map(String::as_str)))
}

/// What to write, in words.
impl fmt::Display for ValueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Count(least, most) => write!(f, "a whole number from {least} to {most}"),
            Self::Duration(least, most) => {
                let (least, most) = (format_duration(least), format_duration(most));
                write!(f, "a duration from \"{least}\" to \"{most}\"")
            }
            Self::Waits => write!(f, "1 to {MOST_WAITS} waits, each {}", Self::AGE),
            Self::OneOf(choices) => f.write_str(&with_words(choices, one_of)),
            Self::Topic => f.write_str("a topic's name"),
            Self::Cron => f.write_str("a cron expression"),
            Self::Zone => f.write_str("a time zone's name"),
        }
    }
}

impl Value {
    pub(crate) fn exceeds(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Count(ours), Self::Count(theirs)) => ours > theirs,
            (Self::Duration(ours), Self::Duration(theirs)) => ours > theirs,
            _ => false,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Duration(duration) => f.write_str(&format_duration(*duration)),
            Self::Waits(waits) => {
                f.write_str(&Vec::from_iter(waits.iter().copied().map(format_duration)).join(", "))
            }
            Self::Topic(text) | Self::Text(text) => f.write_str(text),
            Self::Switch(switch) => switch.fmt(f),
            Self::InitialOffset(InitialOffset::Earliest) => f.write_str("earliest"),
            Self::InitialOffset(InitialOffset::Latest) => f.write_str("latest"),
            Self::OnFailure(OnFailure::Collapse) => f.write_str("collapse"),
            Self::OnFailure(OnFailure::Isolate) => f.write_str("isolate"),
            Self::Strategy(OffsetMetadataStrategy::Exact) => f.write_str("exact"),
            Self::Strategy(OffsetMetadataStrategy::Current) => f.write_str("current"),
        }
    }
}
