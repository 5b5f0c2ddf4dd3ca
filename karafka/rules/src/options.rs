//! The options that a route, or any level above it, may set.
//!
//! To add one: give it a [`Setting`] with its row in `Setting::spec`, a field of [`Effective`],
//! and a method of the same name on karafka's `RouteOptions`. The macro, the settings and the
//! checks all work from the row.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::{
    Effective, InitialOffset, Problem, did_you_mean, format_duration, parse_duration, quoted,
};

const LARGEST_COUNT: u64 = 1_000_000;
const LONGEST_DURATION: Duration = Duration::from_secs(24 * 60 * 60);

/// One option of a route. Each sets the field of [`Effective`] that has its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    /// `#[initial_offset(..)]`
    InitialOffset,
    /// `#[batch(max = ..)]`
    BatchMax,
    /// `#[batch(min = ..)]`
    BatchMin,
    /// `#[batch(wait = ..)]`
    BatchWait,
    /// `#[retry(backoff = ..)]`
    Backoff,
    /// `#[retry(max_backoff = ..)]`
    MaxBackoff,
    /// `#[timeout(..)]`
    Timeout,
    /// `#[max_in_flight(..)]`
    MaxInFlight,
}

/// What a [`Setting`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    /// A whole number from 1 to a million.
    Count,
    /// A duration of at most a day.
    Duration {
        /// The least that makes sense.
        shortest: Duration,
    },
    /// `earliest` or `latest`.
    InitialOffset,
}

/// The value of a [`Setting`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// For [`ValueKind::Count`].
    Count(u64),
    /// For [`ValueKind::Duration`].
    Duration(Duration),
    /// For [`ValueKind::InitialOffset`].
    InitialOffset(InitialOffset),
}

struct Spec {
    name: &'static str,
    method: &'static str,
    kind: ValueKind,
    example: &'static str,
}

impl Setting {
    /// Every setting.
    pub const ALL: [Self; 8] = [
        Self::InitialOffset,
        Self::BatchMax,
        Self::BatchMin,
        Self::BatchWait,
        Self::Backoff,
        Self::MaxBackoff,
        Self::Timeout,
        Self::MaxInFlight,
    ];

    /// Pairs of which the first may not exceed the second.
    pub(crate) const ORDERED: [(Self, Self); 2] =
        [(Self::BatchMin, Self::BatchMax), (Self::Backoff, Self::MaxBackoff)];

    #[rustfmt::skip]
    fn spec(self) -> Spec {
        use ValueKind::{Count, InitialOffset};
        const WAIT: ValueKind = ValueKind::Duration { shortest: Duration::ZERO };
        let (name, method, kind, example) = match self {
            Self::InitialOffset => ("initial_offset", "initial_offset", InitialOffset, "latest"),
            Self::BatchMax => ("batch.max", "batch_max", Count, "500"),
            Self::BatchMin => ("batch.min", "batch_min", Count, "10"),
            Self::BatchWait => ("batch.wait", "batch_wait", WAIT, "\"250ms\""),
            Self::Backoff => ("retry.backoff", "backoff", ValueKind::PERIOD, "\"1s\""),
            Self::MaxBackoff => ("retry.max_backoff", "max_backoff", ValueKind::PERIOD, "\"30s\""),
            Self::Timeout => ("timeout", "timeout", ValueKind::PERIOD, "\"30s\""),
            Self::MaxInFlight => ("max_in_flight", "max_in_flight", Count, "200"),
        };
        Spec { name, method, kind, example }
    }

    /// The setting with this [`name`](Self::name).
    pub fn named(name: &str) -> Result<Self, Problem> {
        Self::ALL.into_iter().find(|setting| setting.name() == name).ok_or_else(|| {
            Problem::new(
                format!("unknown route option {}", quoted(name)),
                did_you_mean(name, &Self::ALL.map(Self::name)),
            )
        })
    }

    /// The attribute, and its option after a dot if it has several: `batch.max`, `timeout`.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The attribute that sets it: `batch`, `timeout`.
    pub fn attribute(self) -> &'static str {
        self.name().split_once('.').map_or(self.name(), |(attribute, _)| attribute)
    }

    /// Its key inside the attribute, unless it is the attribute's only value.
    pub fn key(self) -> Option<&'static str> {
        self.name().split_once('.').map(|(_, key)| key)
    }

    /// The builder's method that sets it.
    pub fn method(self) -> &'static str {
        self.spec().method
    }

    /// What it takes.
    pub fn kind(self) -> ValueKind {
        self.spec().kind
    }

    /// A valid value, as it is written in an attribute.
    pub fn example(self) -> &'static str {
        self.spec().example
    }

    /// Reads a value from text, and checks its range.
    pub fn parse(self, text: &str) -> Result<Value, Problem> {
        self.kind().parse(self.name(), text)
    }

    /// Checks the kind and the range of a value.
    pub fn check(self, value: Value) -> Result<(), Problem> {
        self.kind().check(self.name(), value)
    }

    /// Its value in `options`, or `None` if it is off.
    pub fn get(self, options: &Effective) -> Option<Value> {
        let count = |count: usize| Value::Count(count as u64);
        match self {
            Self::InitialOffset => Some(Value::InitialOffset(options.initial_offset)),
            Self::BatchMax => Some(count(options.batch_max)),
            Self::BatchMin => Some(count(options.batch_min)),
            Self::BatchWait => Some(Value::Duration(options.batch_wait)),
            Self::Backoff => Some(Value::Duration(options.backoff)),
            Self::MaxBackoff => Some(Value::Duration(options.max_backoff)),
            Self::Timeout => options.timeout.map(Value::Duration),
            Self::MaxInFlight => options.max_in_flight.map(count),
        }
    }
}

impl ValueKind {
    /// A duration that cannot be zero.
    pub const PERIOD: Self = Self::Duration { shortest: Duration::from_millis(1) };

    /// Reads and checks the value of the option `name`.
    pub fn parse(self, name: &str, text: &str) -> Result<Value, Problem> {
        let text = text.trim();
        let value = match (self, text) {
            (Self::Count, _) => {
                Value::Count(text.parse().map_err(|_| self.refuse(name, quoted(text)))?)
            }
            (Self::Duration { .. }, _) => Value::Duration(parse_duration(text)?),
            (Self::InitialOffset, "earliest") => Value::InitialOffset(InitialOffset::Earliest),
            (Self::InitialOffset, "latest") => Value::InitialOffset(InitialOffset::Latest),
            (Self::InitialOffset, _) => {
                let hint = did_you_mean(text, &["earliest", "latest"]);
                return Err(Problem { hint, ..self.refuse(name, quoted(text)) });
            }
        };
        self.check(name, value).map(|()| value)
    }

    fn check(self, name: &str, value: Value) -> Result<(), Problem> {
        let fits = match (self, value) {
            (Self::Count, Value::Count(count)) => (1..=LARGEST_COUNT).contains(&count),
            (Self::Duration { shortest }, Value::Duration(duration)) => {
                (shortest..=LONGEST_DURATION).contains(&duration)
            }
            (Self::InitialOffset, Value::InitialOffset(_)) => true,
            _ => false,
        };
        if fits { Ok(()) } else { Err(self.refuse(name, value)) }
    }

    fn refuse(self, name: &str, value: impl fmt::Display) -> Problem {
        let hint = match self {
            Self::Count => format!("write a whole number from 1 to {LARGEST_COUNT}"),
            Self::Duration { shortest } => format!(
                "write a duration from \"{}\" to \"{}\"",
                format_duration(shortest),
                format_duration(LONGEST_DURATION)
            ),
            Self::InitialOffset => "write `earliest` or `latest`".to_owned(),
        };
        Problem::new(format!("`{name}` cannot be {value}"), hint)
    }
}

impl Value {
    pub(crate) fn exceeds(self, other: Self) -> bool {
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
            Self::InitialOffset(InitialOffset::Earliest) => f.write_str("earliest"),
            Self::InitialOffset(InitialOffset::Latest) => f.write_str("latest"),
        }
    }
}

/// The options that one level of the table sets itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(BTreeMap<Setting, Value>);

impl Options {
    /// Sets or replaces an option. [`Table::check`](crate::Table::check) reports a wrong value.
    pub fn set(&mut self, setting: Setting, value: Value) {
        self.0.insert(setting, value);
    }

    /// The value that this level gives the option.
    pub fn get(&self, setting: Setting) -> Option<Value> {
        self.0.get(&setting).copied()
    }

    /// What this level sets.
    pub fn iter(&self) -> impl Iterator<Item = (Setting, Value)> {
        self.0.iter().map(|(setting, value)| (*setting, *value))
    }

    /// Takes from `outer` what this level does not set.
    pub fn inherit(&mut self, outer: &Self) {
        for (setting, value) in outer.iter() {
            self.0.entry(setting).or_insert(value);
        }
    }

    /// These options, with the built-in defaults for the rest.
    pub fn effective(&self) -> Effective {
        let mut options = Effective::default();
        let size = |count| usize::try_from(count).unwrap_or(usize::MAX);
        for entry in self.iter() {
            match entry {
                (Setting::InitialOffset, Value::InitialOffset(at)) => options.initial_offset = at,
                (Setting::BatchMax, Value::Count(count)) => options.batch_max = size(count),
                (Setting::BatchMin, Value::Count(count)) => options.batch_min = size(count),
                (Setting::BatchWait, Value::Duration(wait)) => options.batch_wait = wait,
                (Setting::Backoff, Value::Duration(wait)) => options.backoff = wait,
                (Setting::MaxBackoff, Value::Duration(wait)) => options.max_backoff = wait,
                (Setting::Timeout, Value::Duration(limit)) => options.timeout = Some(limit),
                (Setting::MaxInFlight, Value::Count(count)) => {
                    options.max_in_flight = Some(size(count));
                }
                // A value of the wrong kind, which the check reports.
                _ => {}
            }
        }
        options
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_reaches_its_own_field() {
        for setting in Setting::ALL {
            assert!(setting.parse(setting.example().trim_matches('"')).is_ok());
            let value = ["7", "7s", "latest"].iter().find_map(|text| setting.parse(text).ok());
            let mut options = Options::default();
            options.set(Setting::named(setting.name()).unwrap(), value.unwrap());
            for other in Setting::ALL {
                let expected =
                    if other == setting { value } else { other.get(&Effective::default()) };
                assert_eq!(other.get(&options.effective()), expected);
            }
        }
    }

    #[test]
    fn ranges_include_their_ends() {
        for (setting, good, bad) in [
            (Setting::BatchMax, ["1", "1000000"], ["0", "1000001"]),
            (Setting::BatchWait, ["0ms", "24h"], ["-1ms", "25h"]),
            (Setting::Timeout, ["1ms", "24h"], ["0s", "24h 1ms"]),
        ] {
            assert!(good.iter().all(|text| setting.parse(text).is_ok()));
            assert!(bad.iter().all(|text| setting.parse(text).is_err()));
        }
    }
}
