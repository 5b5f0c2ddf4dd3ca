//! How a test talks to the `scripted-app` binary, for scenarios that need a process of their own.

use serde::{Deserialize, Serialize};

/// Holds the [`AppScript`] as JSON. The arguments belong to the app's command line.
pub const SCRIPT_VARIABLE: &str = "SCRIPTED_APP";
/// In the app's working folder: one [`Note`] as JSON on each line.
pub const JOURNAL_FILE: &str = "journal";
/// In the app's working folder: once it exists, held calls go on.
pub const RELEASE_FILE: &str = "release";

/// The name of the app's recurring task.
pub const TASK: &str = "report";

/// Where the copies of a topic's messages go, each to the partition of its original.
pub fn copy_topic(topic: &str) -> String {
    format!("{topic}.copies")
}

/// The payload of a copy: the original's number, and how many have been copied with it.
pub fn copy_of(number: i64, count: u64) -> String {
    format!("{number}#{count}")
}

/// What the app consumes, and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AppScript {
    /// The topic of the route.
    pub topic: String,
    /// The consumer group.
    pub group: String,
    /// How many connections it has, at all times.
    pub connections: usize,
    /// What the consumers do.
    pub behaviour: Behaviour,
    /// How many virtual partitions a route has, if any. A failure holds up only its own key.
    pub lanes: Option<usize>,
}

/// What a consumer does with a batch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Behaviour {
    /// Decodes each message as a number, works on it for about a millisecond, and marks it.
    Work,
    /// Fails the message at this offset every time, and marks the others.
    Refuse(i64),
    /// Waits for the release, deaf to the stop signal, then takes whole batches.
    Hold,
    /// Never gets past the message at this offset, and marks the others.
    HangAt(i64),
    /// Fails every call of partition 0 that begins at an even offset, and takes the other batches.
    RefuseEven,
    /// Counts the messages in the offset metadata and nowhere else, and panics now and then.
    Count,
    /// Is the scheduler of the topic.
    Schedule,
    /// On a transactional route, sends each message's [`copy_of`] to the [`copy_topic`], in batches
    /// of at most 5, and counts in the offset metadata.
    Copy {
        /// The call with this offset waits for the release, with its records sent.
        hold_at: i64,
    },
    /// Is a task of every second, which sends its due time to the topic and then takes a while.
    Recur {
        /// Whether its route is.
        transactional: bool,
    },
    /// Like `Work`, but stops at the release, takes no flags, and then notes its CPU load.
    WorkThenIdle,
}

/// A line of the journal. It is written before the runtime hears of the work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// A call of this partition waits for the release.
    Held(i32),
    /// These offsets of this partition were handled.
    Handled(i32, std::ops::Range<i64>),
    /// The run of this due time has sent its output. Times are in milliseconds since 1970.
    Began(u64),
    /// The run of this due time has ended, and lasted from and to these times.
    Ran(u64, std::ops::Range<u64>),
    /// This partition's consumer was closed as lost.
    Lost(i32),
    /// Asking for the offset metadata after that gave this error.
    NoMetadata(String),
    /// The percentage of a core that the process took after the app had stopped.
    IdleLoad(u32),
    /// A periodic sample of the process's resident set, in bytes.
    Memory {
        /// At present.
        now: u64,
        /// The most so far.
        peak: u64,
    },
}
