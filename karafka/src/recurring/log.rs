//! The records of a task's topic, which are a stored format. Times are milliseconds since 1970.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::chunk::Parts;
use crate::record::Record;

const VERSION: u32 = 1;
const DUE: &[u8] = b"due";
const DONE: &[u8] = b"done";
const NOW: &[u8] = b"now";

/// A time has come.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct Due {
    pub due: i64,
}

/// How far a task has come. Unlike the group's commit, it neither expires nor lags behind a run.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct Done {
    /// No time up to this one is left to run.
    pub through: i64,
    /// The offset of the record that asked for the last run, or -1 before the first.
    pub offset: i64,
    pub finished_at: Option<i64>,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

#[derive(Debug, PartialEq)]
pub(super) enum Entry {
    Due(Due),
    Done(Done),
    /// Someone has asked for an extra run, at this time.
    Now(i64),
    /// One of the runtime's keys, with a value that this release cannot read.
    Unreadable,
    Other,
}

impl Entry {
    pub fn read(record: Parts<'_>) -> Self {
        match (record.key, record.value) {
            (Some(DUE), Some(value)) => open(value).map_or(Self::Unreadable, Self::Due),
            (Some(DONE), Some(value)) => open(value).map_or(Self::Unreadable, Self::Done),
            (Some(NOW), _) => Self::Now(record.timestamp),
            _ => Self::Other,
        }
    }
}

fn open<T: DeserializeOwned>(value: &[u8]) -> Option<T> {
    let Versioned { version, contents } = serde_json::from_slice(value).ok()?;
    (version == VERSION).then_some(contents)
}

fn record(topic: &str, key: &[u8], contents: impl Serialize) -> Record {
    let value = serde_json::to_vec(&Versioned { version: VERSION, contents });
    Record::new(topic).partition(0).key(key).payload(value.expect("numbers can be written"))
}

/// The record that asks for an extra run.
#[cfg(feature = "dashboard")]
pub(crate) fn run_now(topic: &str) -> Record {
    record(topic, NOW, serde_json::Map::new())
}

impl Due {
    pub fn record(self, topic: &str) -> Record {
        record(topic, DUE, self)
    }
}

impl Done {
    pub fn record(self, topic: &str) -> Record {
        record(topic, DONE, self)
    }
}

/// What a task's topic says.
#[derive(Debug, Default)]
pub(super) struct History {
    /// `None` until the task has first been assigned.
    pub done: Option<Done>,
    /// The latest time that has been written as due, with that record's offset.
    pub announced: Option<(i64, i64)>,
    /// The offset of a record that cannot be read, unless a later one has replaced it.
    unreadable: [Option<i64>; 2],
}

impl History {
    pub fn add(&mut self, record: Parts<'_>) {
        let entry = Entry::read(record);
        if let Some(key) = [DUE, DONE].iter().position(|key| Some(*key) == record.key) {
            self.unreadable[key] = (entry == Entry::Unreadable).then_some(record.offset);
        }
        match entry {
            Entry::Due(Due { due }) => self.announce(due, record.offset),
            // A topic that was mirrored or restored has other offsets than the record speaks of.
            Entry::Done(done) if done.offset >= record.offset => {
                self.finish(Done { offset: -1, ..done })
            }
            Entry::Done(done) => self.finish(done),
            Entry::Now(_) | Entry::Unreadable | Entry::Other => {}
        }
    }

    pub fn announce(&mut self, due: i64, offset: i64) {
        self.announced = self.announced.max(Some((due, offset)));
    }

    /// A former owner that wakes up may write an older state, which must undo nothing.
    pub fn finish(&mut self, new: Done) {
        self.done = Some(self.done.map_or(new, |old| Done {
            through: old.through.max(new.through),
            offset: old.offset.max(new.offset),
            finished_at: old.finished_at.max(new.finished_at),
        }));
    }

    pub fn unreadable(&self) -> Option<i64> {
        self.unreadable.into_iter().flatten().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN_DUE: &str = r#"{"version":1,"due":1900000000000}"#;
    const GOLDEN_DONE: &str =
        r#"{"version":1,"through":1900000000000,"offset":7,"finished_at":1900000004200}"#;

    fn parts<'a>(offset: i64, key: &'a str, value: Option<&'a str>) -> Parts<'a> {
        let (key, value) = (Some(key.as_bytes()), value.map(str::as_bytes));
        Parts { offset, timestamp: 5, key, value, headers: &[] }
    }

    #[test]
    fn the_records_are_the_golden_samples() {
        let due = Due { due: 1_900_000_000_000 };
        let done = Done { through: due.due, offset: 7, finished_at: Some(due.due + 4200) };
        for (written, key, value, entry) in [
            (due.record("t"), "due", GOLDEN_DUE, Entry::Due(due)),
            (done.record("t"), "done", GOLDEN_DONE, Entry::Done(done)),
        ] {
            assert_eq!(written.key.as_deref(), Some(key.as_bytes()));
            assert_eq!(written.payload.as_deref(), Some(value.as_bytes()));
            assert_eq!(Entry::read(parts(0, key, Some(value))), entry);
        }
        assert_eq!(Entry::read(parts(0, "now", Some("anything"))), Entry::Now(5));
    }

    #[test]
    fn another_version_is_not_guessed_at_and_an_older_state_undoes_nothing() {
        let mut history = History::default();
        history.add(parts(8, "done", Some(GOLDEN_DONE)));
        history.add(parts(9, "done", Some(&GOLDEN_DONE.replace(":1,", ":2,"))));
        assert_eq!(history.unreadable(), Some(9));
        let older = r#"{"version":1,"through":3,"offset":1,"finished_at":4}"#;
        history.add(parts(10, "done", Some(older)));
        assert_eq!((history.unreadable(), history.done.unwrap().offset), (None, 7));
    }

    #[test]
    fn in_a_copied_topic_the_old_offsets_hold_back_no_run() {
        let done = Done { through: 9, offset: 700, finished_at: None };
        let mut history = History::default();
        history.add(crate::memory::Written::new(&done.record("t"), 0, 1, 0).parts());
        assert_eq!(history.done.map(|it| (it.through, it.offset)), Some((9, -1)));
    }
}
