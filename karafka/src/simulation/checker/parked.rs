//! Holds parked messages to the promises, key by key, as far as this assignment has seen the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use super::Checker;
use crate::error::Blame;
use crate::event::Hook;
use crate::machine::Outcome;
use crate::simulation::log::Log;
use crate::simulation::store::{Record, Store};

#[derive(Default)]
pub struct Parked {
    is_loaded: bool,
    /// By key and offset.
    stored: BTreeMap<(usize, i64), Record>,
    /// Those of them that a call has finished.
    finished: BTreeSet<i64>,
    ever_finished: BTreeSet<i64>,
    /// The offsets of the running calls, by lane.
    calls: BTreeMap<usize, Vec<i64>>,
    /// Whom each message's last failure of its own has blamed.
    blames: HashMap<i64, Blame>,
    /// An operator may have skipped them.
    skipped: BTreeSet<i64>,
    /// An operator has cut waits short.
    may_be_early: bool,
}

impl Parked {
    pub fn finished_count(&self) -> usize {
        self.ever_finished.len()
    }

    pub fn end_waits(&mut self) {
        self.may_be_early = true;
    }

    /// Returns whether the message is parked.
    pub fn skip(&mut self, log: &Log, offset: i64) -> bool {
        self.skipped.insert(offset);
        self.stored.contains_key(&(log.at(offset).key, offset))
    }

    pub fn marked(&mut self, offset: i64, through: bool) {
        let call = self.calls.values().find(|offsets| offsets.contains(&offset));
        let is_marked = |other: &&i64| **other == offset || through && **other < offset;
        let marked = Vec::from_iter(call.into_iter().flatten().filter(is_marked).copied());
        self.finish(&marked);
    }

    fn finish(&mut self, offsets: &[i64]) {
        self.finished.extend(offsets);
        self.ever_finished.extend(offsets);
    }

    pub fn ended(&mut self, lane: usize, outcome: &Outcome) {
        let offsets = self.calls.remove(&lane).unwrap_or_default();
        match outcome {
            Outcome::Done => self.finish(&offsets),
            Outcome::Failed(failure) if failure.hook() == Hook::Consume => {
                let culprit = if let [only] = offsets[..] { Some(only) } else { failure.offset() };
                self.blames.extend(culprit.map(|offset| (offset, failure.error().blame())));
            }
            _ => {}
        }
    }

    pub fn assert_finished_are_deleted(&self) {
        let left = self.stored.keys().find(|(_, offset)| self.finished.contains(offset));
        assert!(left.is_none(), "repeat: {left:?} is finished, and stays parked");
    }

    fn earlier_of_key(&self, log: &Log, offset: i64) -> impl Iterator<Item = i64> {
        let key = log.at(offset).key;
        self.stored.range((key, 0)..(key, offset)).map(|(&(_, earlier), _)| earlier)
    }
}

impl Checker {
    pub fn parked_loaded(&mut self, log: &Log, store: &Store) {
        self.parked.is_loaded = true;
        store.records.iter().for_each(|(&offset, &record)| self.parked_put(log, offset, record));
    }

    pub fn parked_put(&mut self, log: &Log, offset: i64, record: Record) {
        if self.parked.stored.insert((log.at(offset).key, offset), record).is_none() {
            self.parked.finished.remove(&offset);
        }
        self.messages.excuse(log.index(offset));
    }

    pub fn parked_deleted(&mut self, log: &Log, offset: i64) {
        let is_finished =
            self.parked.ever_finished.contains(&offset) || self.parked.skipped.contains(&offset);
        assert!(is_finished, "loss: {offset} is deleted from the store, but is not finished");
        self.parked.stored.remove(&(log.at(offset).key, offset));
    }

    /// A commit may pass what the store has.
    pub(super) fn excuse_parked(&mut self, log: &Log) {
        self.parked.stored.keys().for_each(|&(_, offset)| self.messages.excuse(log.index(offset)));
    }

    /// For a call with messages of the log.
    pub(super) fn check_not_parked(&self, log: &Log, offsets: &[i64]) {
        assert!(self.parked.is_loaded, "order: a call begins before the store is read");
        for &offset in offsets {
            let is_stored = self.parked.stored.contains_key(&(log.at(offset).key, offset));
            assert!(!is_stored, "repeat: {offset} is handed out from the log, but is parked");
            let earlier = self.parked.earlier_of_key(log, offset).next();
            assert!(earlier.is_none(), "order: {offset} overtakes the parked {earlier:?}");
        }
    }

    pub(super) fn began_with_parked(
        &mut self,
        log: &Log,
        lane: usize,
        hook: Hook,
        offsets: &[i64],
        now: Instant,
    ) {
        let Parked { stored, finished, blames, may_be_early, .. } = &self.parked;
        for &offset in offsets {
            let record = stored.get(&(log.at(offset).key, offset)).expect("it is not parked");
            assert!(!finished.contains(&offset), "repeat: the parked {offset} is finished");
            assert!(
                *may_be_early || record.due <= Some(now),
                "{offset} comes before its wait is over"
            );
            let mut earlier = self
                .parked
                .earlier_of_key(log, offset)
                .filter(|it| !self.parked.skipped.contains(it));
            let skipped = earlier.find(|it| !finished.contains(it) && !offsets.contains(it));
            assert!(skipped.is_none(), "order: the parked {offset} comes before {skipped:?}");
            let owed = self.messages.first_owed(log);
            assert!(offset < owed, "order: the parked {offset} comes before the log's {owed}");
            let is_to_blame = match blames.get(&offset) {
                Some(Blame::Message) => true,
                Some(Blame::Unknown) => self.policy.is_out_of_waits(record.failures + 1),
                _ => false,
            };
            assert!(hook == Hook::Consume || is_to_blame, "{offset} is dead-lettered too early");
        }
        self.parked.calls.insert(lane, offsets.to_vec());
    }
}
