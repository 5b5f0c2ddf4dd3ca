//! What a group says about its number of connections, and how levels combine.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Multiplexing, Problem, Value, ValueKind, did_you_mean, quoted};

/// One option of `#[multiplexing]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MultiplexingKey {
    /// The most connections.
    Max,
    /// The fewest.
    Min,
    /// How many to start with.
    Boot,
    /// How long the group must be steady before a change.
    ScaleDelay,
}

impl MultiplexingKey {
    /// Every option.
    pub const ALL: [Self; 4] = [Self::Max, Self::Min, Self::Boot, Self::ScaleDelay];

    /// The option with this [`key`](Self::key).
    pub fn named(key: &str) -> Result<Self, Problem> {
        Self::ALL.into_iter().find(|known| known.key() == key).ok_or_else(|| {
            Problem::new(
                format!("unknown multiplexing option {}", quoted(key)),
                did_you_mean(key, &Self::ALL.map(Self::key)),
            )
        })
    }

    /// Its name in messages and in the settings: `multiplexing.max`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Max => "multiplexing.max",
            Self::Min => "multiplexing.min",
            Self::Boot => "multiplexing.boot",
            Self::ScaleDelay => "multiplexing.scale_delay",
        }
    }

    /// Its key inside the attribute: `max`.
    pub fn key(self) -> &'static str {
        self.name().trim_start_matches("multiplexing.")
    }

    /// What it takes.
    pub fn kind(self) -> ValueKind {
        match self {
            Self::Max | Self::Min | Self::Boot => ValueKind::CONNECTIONS,
            Self::ScaleDelay => ValueKind::SCALE_DELAY,
        }
    }

    /// A valid value, as it is written in the attribute.
    pub fn example(self) -> &'static str {
        match self {
            Self::Max => "4",
            Self::Min => "1",
            Self::Boot => "2",
            Self::ScaleDelay => "\"60s\"",
        }
    }

    /// Reads a value from text, and checks its range.
    pub fn parse(self, text: &str) -> Result<Value, Problem> {
        self.kind().parse(self.name(), text)
    }

    pub(crate) fn check(self, value: &Value) -> Result<(), Problem> {
        self.kind().check(self.name(), value)
    }
}

/// The options as they were written, unchecked and without defaults.
pub type MultiplexingOptions = BTreeMap<MultiplexingKey, Value>;

/// What one consumer group or subscription group says about multiplexing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MultiplexingLevel {
    /// From the code. It replaces the consumer group's as a whole: `min` and `boot` only make
    /// sense beside the `max` that they were written for.
    pub declared: Option<MultiplexingOptions>,
    /// From the settings. Each changes one value of what the level would have without it.
    pub overrides: MultiplexingOptions,
    /// What its consumer group declared before a merge. It ranks as the group's, so that the
    /// group's settings still change it.
    handed_down: Option<MultiplexingOptions>,
    /// What the other side of a merge wanted instead, for the check to report.
    rival: Option<Multiplexing>,
}

/// Options that apply to a connection, and whether they count as its subscription group's own.
pub(crate) type Layer<'a> = (bool, &'a MultiplexingOptions);

impl MultiplexingLevel {
    /// What applies to a subscription group of `group`, strongest first.
    pub(crate) fn layers<'a>(&'a self, group: &'a Self) -> Vec<Layer<'a>> {
        let mut layers = vec![(true, &self.overrides)];
        match &self.declared {
            Some(own) => layers.push((true, own)),
            None => {
                layers.push((false, &group.overrides));
                layers.extend(self.handed_down.iter().map(|options| (true, options)));
                layers.extend(group.declared.iter().map(|options| (false, options)));
            }
        }
        layers
    }

    /// The values for a subscription group of `group`.
    pub(crate) fn effective(&self, group: &Self) -> Multiplexing {
        let weakest_first = self.layers(group).into_iter().rev();
        with_defaults(&weakest_first.flat_map(|(_, options)| options.clone()).collect())
    }

    /// Everything that is written at this level.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&MultiplexingKey, &Value)> {
        self.declared.iter().chain(&self.handed_down).chain([&self.overrides]).flatten()
    }

    /// Keeps what the consumer group declares, before a merge takes it from the group.
    pub(crate) fn inherit(&mut self, group: Option<&MultiplexingOptions>) {
        if self.in_code().is_none() {
            self.handed_down = group.cloned();
        }
    }

    /// Unites two subscription groups. A side that says nothing follows the other.
    pub(crate) fn pool(&mut self, other: Self) {
        let (ours, theirs) =
            (self.in_code().map(with_defaults), other.in_code().map(with_defaults));
        let rival = theirs.filter(|theirs| ours.is_some_and(|ours| ours != *theirs));
        self.rival = self.rival.or(rival).or(other.rival);
        if rival.is_none() {
            self.declared = self.declared.take().or(other.declared);
            self.handed_down = self.handed_down.take().or(other.handed_down);
        }
    }

    /// The two sides of a merge, if they disagree.
    pub(crate) fn conflict(&self) -> Option<(Multiplexing, Multiplexing)> {
        self.in_code().map(with_defaults).zip(self.rival)
    }

    fn in_code(&self) -> Option<&MultiplexingOptions> {
        self.declared.as_ref().or(self.handed_down.as_ref())
    }
}

fn with_defaults(options: &MultiplexingOptions) -> Multiplexing {
    let count = |key| match options.get(&key) {
        Some(Value::Count(count)) => usize::try_from(*count).ok(),
        _ => None,
    };
    let single = Multiplexing::default();
    let max = count(MultiplexingKey::Max).unwrap_or(single.max);
    let min = count(MultiplexingKey::Min).unwrap_or(max);
    let scale_delay = match options.get(&MultiplexingKey::ScaleDelay) {
        Some(Value::Duration(delay)) => *delay,
        _ => single.scale_delay,
    };
    let boot = count(MultiplexingKey::Boot).unwrap_or(min.max(max / 2));
    Multiplexing { min, max, boot, scale_delay }
}

/// As the arguments of the attribute.
impl fmt::Display for Multiplexing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { min, max, boot, scale_delay } = *self;
        let delay = Value::Duration(scale_delay);
        write!(f, "max = {max}, min = {min}, boot = {boot}, scale_delay = \"{delay}\"")
    }
}
