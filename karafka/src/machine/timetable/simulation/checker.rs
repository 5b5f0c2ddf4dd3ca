//! Checks what was acknowledged, copied and dispatched, sharing no logic with the due index.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::logs::{Entry, Value};
use crate::machine::timetable::{Counts, DAY, DueIndex};

struct Acknowledged {
    entry: Entry,
    wall: i64,
    /// How many times the clock had jumped forward by then.
    leaps: u32,
}

#[derive(Default)]
pub struct Checker {
    acknowledged: HashMap<u32, Vec<Acknowledged>>,
    /// What each id has by the records that were copied, postponed and retired.
    live: BTreeMap<u32, Entry>,
    dispatched: HashSet<usize>,
    leaps: u32,
    /// The reloads since anything last happened that could call for one.
    idle_reloads: usize,
}

fn due(entry: &Entry) -> Option<i64> {
    match entry.value {
        Value::Schedule { due, .. } => Some(due),
        _ => None,
    }
}

impl Checker {
    pub fn acknowledged(&mut self, entry: Entry, wall: i64) {
        let leaps = self.leaps;
        self.acknowledged.entry(entry.id).or_default().push(Acknowledged { entry, wall, leaps });
    }

    pub fn clock_leapt(&mut self) {
        self.leaps += 1;
    }

    pub fn stored(&mut self, entry: Entry) {
        self.circumstances_changed();
        match entry.value {
            Value::Tombstone => self.live.remove(&entry.id),
            _ => self.live.insert(entry.id, entry),
        };
    }

    /// The timetable wants these sent now.
    pub fn chosen(&self, entries: &[Entry], wall: i64) {
        assert!(!entries.is_empty(), "a dispatch is empty");
        let times = Vec::from_iter(entries.iter().filter_map(due));
        assert!(times.is_sorted(), "a dispatch is out of order");
        for (entry, &due) in entries.iter().zip(&times) {
            assert!(due <= wall, "{entry:?} is early at {wall}");
            assert_eq!(self.live.get(&entry.id), Some(entry), "a dispatched one is not live");
            // A clock that has leapt since may have passed the due time before, and come back.
            let in_time = |later: &&Acknowledged| {
                later.entry.serial > entry.serial && later.wall < due && later.leaps == self.leaps
            };
            if let Some(later) = self.acknowledged[&entry.id].iter().find(in_time) {
                panic!("{entry:?} is dispatched despite {:?} of {}", later.entry, later.wall);
            }
        }
        assert_eq!(self.first_due(), Some(times[0]), "an earlier schedule is passed over");
    }

    pub fn dispatched(&mut self, entry: Entry) {
        assert!(self.dispatched.insert(entry.serial), "{entry:?} is dispatched twice");
    }

    /// The scheduler does nothing before `until`, unless the inbox grows.
    pub fn sleeps(&self, until: i64) {
        assert!(self.first_due().is_none_or(|due| until <= due), "it oversleeps, until {until}");
    }

    pub fn circumstances_changed(&mut self) {
        self.idle_reloads = 0;
    }

    /// Each reload must get past one record of the store at least.
    pub fn reloaded(&mut self, records: usize) {
        self.idle_reloads += 1;
        assert!(self.idle_reloads <= records + 3, "it reloads again and again, to no effect");
    }

    pub fn within_budget(&self, due_index: &DueIndex, budget: usize) {
        let (count, bytes) = (due_index.schedules().count(), due_index.bytes());
        let contents: usize = due_index.schedules().map(|it| it.id.len() + it.envelope.len()).sum();
        assert!(
            (contents..=contents + 500 * count).contains(&bytes),
            "{contents} count as {bytes}"
        );
        assert!(bytes <= budget || count == 1, "{bytes} bytes exceed the budget of {budget}");
    }

    /// The index must hold the earliest pending schedules without a gap, and count all of them.
    pub fn matches(&self, due_index: &DueIndex) {
        let mut live = Vec::from_iter(self.live.values().filter(|it| due(it).is_some()).copied());
        live.sort_by_key(due);
        let kept = Vec::from_iter(due_index.schedules().map(|schedule| Entry::from(&schedule)));
        assert!(live.starts_with(&kept), "the due index has {kept:?} of {live:?}");
        let first_left_out = live.get(kept.len()).and_then(due);
        assert!(
            first_left_out.is_none_or(|due| due >= due_index.horizon()),
            "the due index lacks one"
        );

        let held = (self.live.len() - live.len()) as u64;
        let mut counts = Counts { per_day: BTreeMap::new(), held, is_exact: true };
        for due in live.iter().filter_map(due) {
            *counts.per_day.entry(due / DAY).or_default() += 1;
        }
        assert_eq!(due_index.counts(), counts, "the counts are wrong");
    }

    pub fn first_due(&self) -> Option<i64> {
        self.live.values().filter_map(due).min()
    }

    pub fn at_the_end(&self) {
        for records in self.acknowledged.values() {
            let last = records.iter().map(|it| it.entry).max_by_key(|it| it.serial).unwrap();
            let is_done = due(&last).is_none() || self.dispatched.contains(&last.serial);
            assert!(is_done, "{last:?} was never dispatched");
        }
    }
}
