//! What the run and its apps agree on: topics, groups and settings.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Holds an app's [`Variant`], as JSON.
pub const VARIANT_VARIABLE: &str = "CHAOS_VARIANT";
/// Holds the path of an app's journal.
pub const JOURNAL_VARIABLE: &str = "CHAOS_JOURNAL";

/// Where the transactional route writes an [`Output`] for each message.
pub const OUTPUTS: &str = "outputs";
/// How many partitions that has.
pub const OUTPUT_PARTITIONS: i32 = 2;
/// Where schedules are sent.
pub const DISPATCHES: &str = "dispatches";
/// The dead-letter topic that the parking routes must name. Their waits outlast their bad luck.
pub const DEAD_LETTERS: &str = "dead-letters";
/// The apps' `shutdown_timeout`.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(12);

/// A route of the app.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// Marks each message.
    Plain,
    /// The same, on virtual partitions.
    Laned,
    /// Checkpoints the sum of its partition's numbers.
    Checkpointing,
    /// The same in transactions, with an output.
    Transactional,
    /// The scheduler, which has no journal.
    Scheduled,
    /// Like the plain one, on a topic that faults cut and create anew.
    Fragile,
    /// The same, on virtual partitions.
    FragileLaned,
    /// Marks each message, fails often, and has `#[retry_later]`.
    Parking,
    /// The same, on virtual partitions.
    ParkingLaned,
}

impl Route {
    /// All of them.
    pub const ALL: [Self; 9] = [
        Self::Plain,
        Self::Laned,
        Self::Checkpointing,
        Self::Transactional,
        Self::Scheduled,
        Self::Fragile,
        Self::FragileLaned,
        Self::Parking,
        Self::ParkingLaned,
    ];
    /// Those whose input is numbers, and stays.
    pub const NUMBERED: [Self; 6] = [
        Self::Plain,
        Self::Laned,
        Self::Checkpointing,
        Self::Transactional,
        Self::Parking,
        Self::ParkingLaned,
    ];
    /// Those of them that park messages.
    pub const PARKING: [Self; 2] = [Self::Parking, Self::ParkingLaned];
    /// Those whose input is numbers, of which faults take some away.
    pub const FRAGILE: [Self; 2] = [Self::Fragile, Self::FragileLaned];

    /// The route of a topic.
    pub fn of(topic: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|route| route.topic() == topic)
    }

    /// What it reads.
    pub const fn topic(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Laned => "laned",
            Self::Checkpointing => "checkpointing",
            Self::Transactional => "transactional",
            Self::Scheduled => "scheduled",
            Self::Fragile => "fragile",
            Self::FragileLaned => "fragile-laned",
            Self::Parking => "parking",
            Self::ParkingLaned => "parking-laned",
        }
    }

    /// Its consumer group.
    pub const fn group(self) -> &'static str {
        match self {
            Self::Plain | Self::Laned | Self::Checkpointing => "workers",
            Self::Transactional => "copiers",
            Self::Scheduled => "timers",
            Self::Fragile | Self::FragileLaned => "survivors",
            Self::Parking | Self::ParkingLaned => "postponers",
        }
    }

    /// Whether it is one of [`FRAGILE`](Self::FRAGILE).
    pub fn is_fragile(self) -> bool {
        Self::FRAGILE.contains(&self)
    }

    /// Whether it is one of [`PARKING`](Self::PARKING).
    pub fn parks(self) -> bool {
        Self::PARKING.contains(&self)
    }

    pub(super) fn first_partitions(self) -> i32 {
        if self == Self::Plain { 5 } else { 2 }
    }

    pub(super) fn keeps_a_sum(self) -> bool {
        matches!(self, Self::Checkpointing | Self::Transactional)
    }
}

/// On a fragile route the number gives the key, so that is known of a message that no log has kept.
pub(super) fn fragile_key(number: u64) -> &'static str {
    ["a", "b", "c", "d", "e", "f", "g"][(number % 7) as usize]
}

/// A partition of a route's topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place(pub Route, pub i32);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.0.topic(), self.1)
    }
}

/// What the transactional route makes of a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    /// The message's partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// The sum of that partition's numbers, up to and with its own.
    pub sum: u64,
}

/// How a group rebalances.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Protocol {
    /// `cooperative-sticky`.
    Cooperative,
    /// `range`.
    Eager,
    /// `group.protocol=consumer`.
    Consumer,
}

/// What the seed chooses for all apps. Six seeds in a row have each combination.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Variant {
    /// That of all groups.
    pub protocol: Protocol,
    /// Whether a failing lane is isolated, or collapses its partition.
    pub isolates: bool,
    /// Whether the runtime is broken on purpose, in this way or in the next.
    pub plants_early_commits: bool,
    /// Whether messages overtake their parked key.
    pub plants_overtaking: bool,
}

impl Variant {
    pub(super) fn of(seed: u64, plants_early_commits: bool, plants_overtaking: bool) -> Self {
        let protocols = [Protocol::Consumer, Protocol::Cooperative, Protocol::Eager];
        let protocol = protocols[(seed % 3) as usize];
        Self { protocol, isolates: seed % 2 == 1, plants_early_commits, plants_overtaking }
    }
}
