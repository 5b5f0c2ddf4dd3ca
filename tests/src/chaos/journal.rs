//! What one process of the app writes down, a line of JSON at a time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::workload::{Place, Route};

/// Milliseconds since 1970, on the clock that the apps and the brokers share.
pub type Time = i64;

pub(super) fn now() -> Time {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock after 1970").as_millis() as Time
}

/// A note and when it was written.
pub type Line = (Time, Note);

/// Numbers a process's assignments, of all partitions.
pub type TenureId = u32;

/// Numbers a process's connections to its groups.
pub type Connection = u32;

/// Something that a handler did, or that the runtime logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Note {
    /// The app runs, and obeys signals.
    Up,
    /// The runtime got a partition, and has not yet asked for its commit.
    Assigned(Place, Connection),
    /// An assignment's first consumer is ready. The runtime reads the commit at about this time.
    Began(Place, TenureId),
    /// A handler took up a message. If it keeps a sum, `sum` is that of the messages before.
    Started { tenure: TenureId, offset: i64, number: u64, sum: Option<u64> },
    /// It is about to mark that message. Builds without the fragile routes leave the number out.
    Finished {
        tenure: TenureId,
        offset: i64,
        #[serde(default)]
        number: u64,
    },
    /// It failed, panicked or was cancelled instead.
    Dropped {
        tenure: TenureId,
        offset: i64,
        #[serde(default)]
        number: u64,
    },
    /// The runtime warned that a drain of this consumer group ran out of time.
    Overdue { group: String },
    /// The runtime let go of a partition.
    Released { place: Place, connection: Connection, is_lost: bool },
    /// The app got the signal to stop.
    Stopping,
    /// Multiplexing added or removed a connection.
    Scaled,
    /// The runtime reported that a log of this route was cut or created anew.
    Rewound(Route),
    /// It warned that this log was cut at this offset or somewhere below.
    UnknownCut(Place, usize),
    /// Something that no fault of the run can explain, such as a panic in the runtime.
    Alarm(String),
}

/// The writing end.
#[derive(Debug)]
pub struct Journal(Mutex<File>);

impl Journal {
    /// Starts an empty one.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        File::create(path).map(Mutex::new).map(Self)
    }

    /// One unbuffered write, so that the kernel has the line before the caller goes on.
    pub fn write(&self, note: Note) {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let line = serde_json::to_string(&(now(), note)).expect("a note is plain data") + "\n";
        file.write_all(line.as_bytes()).expect("a writable journal");
    }
}

/// A kill can cut the last line short at a page's end. Its writer then never went on.
pub(super) fn read(path: &Path) -> Result<Vec<Line>> {
    let text = fs::read_to_string(path)?;
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines = whole.map(serde_json::from_str).collect::<Result<_, _>>();
    lines.with_context(|| format!("{} is damaged", path.display()))
}
