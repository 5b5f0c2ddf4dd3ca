//! One partition of the inbox, and one of the store.

use std::collections::{BTreeMap, HashMap};

use crate::machine::timetable::{Change, DueIndex, Schedule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Schedule { due: i64, refusals: u32, size: usize },
    UnknownVersion,
    Tombstone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: u32,
    /// Its offset in the inbox, which tells the schedules of one id apart.
    pub serial: usize,
    pub value: Value,
}

impl Entry {
    pub fn show_to(&self, apply: impl FnOnce(&[u8], Change<'_>)) {
        let mut envelope = self.serial.to_be_bytes().to_vec();
        let change = match self.value {
            Value::Schedule { due, refusals, size } => {
                envelope.resize(size, 0);
                Change::Set { due, refusals, envelope: &envelope }
            }
            Value::UnknownVersion => Change::Hold,
            Value::Tombstone => Change::Remove,
        };
        apply(&self.id.to_be_bytes(), change);
    }
}

impl From<&Schedule> for Entry {
    fn from(schedule: &Schedule) -> Self {
        let (due, refusals, size) = (schedule.due, schedule.refusals, schedule.envelope.len());
        Self {
            id: u32::from_be_bytes(*schedule.id.first_chunk().unwrap()),
            serial: usize::from_be_bytes(*schedule.envelope.first_chunk().unwrap()),
            value: Value::Schedule { due, refusals, size },
        }
    }
}

#[derive(Default)]
pub struct Inbox {
    /// By offset. `None` is a marker, or was aborted.
    entries: Vec<Option<Entry>>,
    /// The offsets that the open transaction has written.
    open: Vec<usize>,
}

impl Inbox {
    pub fn append(&mut self, id: u32, value: Value, in_transaction: bool) -> Entry {
        let entry = Entry { id, serial: self.end(), value };
        self.open.extend(in_transaction.then_some(entry.serial));
        self.entries.push(Some(entry));
        entry
    }

    /// Gives what it has committed.
    pub fn end_transaction(&mut self, commits: bool) -> Vec<Entry> {
        self.entries.extend((!self.open.is_empty()).then_some(None));
        let outcome = |offset: usize| {
            self.entries[offset].take_if(|_| !commits);
            self.entries[offset]
        };
        self.open.drain(..).filter_map(outcome).collect()
    }

    /// The high watermark.
    pub fn end(&self) -> usize {
        self.entries.len()
    }

    /// What a `read_committed` reader gets of `most` offsets, and its next offset.
    pub fn fetch(&self, from: usize, most: usize) -> (Vec<Entry>, usize) {
        let to = self.open.first().copied().unwrap_or(self.end()).min(from + most);
        (self.entries[from..to].iter().flatten().copied().collect(), to)
    }
}

#[derive(Default)]
pub struct Store {
    entries: BTreeMap<usize, Entry>,
    pub end: usize,
    /// The inbox's offset after the last record that was copied.
    pub position: usize,
}

impl Store {
    pub fn commit(&mut self, entries: &[Entry]) {
        self.entries.extend((self.end..).zip(entries.iter().copied()));
        self.end += entries.len() + 1;
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Keeps each id's last record below `below`. A tombstone goes too if it lies below `expired`.
    pub fn compact(&mut self, below: usize, expired: usize) {
        let last: HashMap<_, _> =
            self.entries.range(..below).map(|(offset, entry)| (entry.id, *offset)).collect();
        self.entries.retain(|&offset, entry| {
            let has_expired = entry.value == Value::Tombstone && offset < expired;
            offset >= below || (last[&entry.id] == offset && !has_expired)
        });
    }
}

pub struct Scan {
    pub due_index: DueIndex,
    pub next: usize,
}

impl Scan {
    pub fn read_to(&mut self, store: &Store, end: usize) {
        let end = end.max(self.next);
        for (_, entry) in store.entries.range(self.next..end) {
            entry.show_to(|id, change| self.due_index.apply(id, change));
        }
        self.next = end;
    }
}
