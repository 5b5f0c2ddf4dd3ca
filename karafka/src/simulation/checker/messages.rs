//! The state of every message, by its index in the log.

use std::ops::RangeInclusive;

use crate::simulation::log::{Flaw, Log};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    HeldBy(usize),
    /// A filter has dropped it, or it is parked. It may be committed, but need not be.
    Excused,
    Finished,
}

#[derive(Clone, Default)]
struct Key {
    /// None of its messages before this one is due.
    first_due: usize,
    holder: usize,
    held: usize,
}

pub struct Messages {
    states: Vec<State>,
    key_of: Vec<usize>,
    next_of_key: Vec<usize>,
    keys: Vec<Key>,
    /// None before this one is due, and none before that one is owed.
    first_due: usize,
    first_owed: usize,
    finished_count: usize,
}

impl Messages {
    pub fn starting_at(log: &Log, offset: i64) -> Self {
        let (count, first) = (log.messages.len(), log.index(offset));
        let key_of: Vec<_> = log.messages.iter().map(|message| message.key).collect();
        let key_count = key_of.iter().max().map_or(0, |key| key + 1);
        let mut keys = vec![Key { first_due: count, ..Key::default() }; key_count];
        let (mut states, mut next_of_key) = (vec![State::Finished; count], vec![count; count]);
        for index in (first..count).rev() {
            next_of_key[index] = std::mem::replace(&mut keys[key_of[index]].first_due, index);
            states[index] = State::Waiting;
        }
        let (first_due, first_owed, finished_count) = (first, first, first);
        Self { states, key_of, next_of_key, keys, first_due, first_owed, finished_count }
    }

    pub fn state(&self, index: usize) -> State {
        self.states[index]
    }

    pub fn finished_count(&self) -> usize {
        self.finished_count
    }

    /// Whether committing past it would lose it.
    pub fn is_owed(&self, log: &Log, index: usize) -> bool {
        matches!(self.states[index], State::Waiting | State::HeldBy(_))
            && !log.messages[index].is_compacted
    }

    /// Whether it must yet be handed out.
    fn is_due(&self, log: &Log, index: usize) -> bool {
        let message = &log.messages[index];
        self.states[index] == State::Waiting
            && !message.is_compacted
            && message.flaw != Some(Flaw::Unwanted)
    }

    /// The offset of the first message that is owed, or else the log's end.
    pub fn first_owed(&mut self, log: &Log) -> i64 {
        while self.first_owed < self.states.len() && !self.is_owed(log, self.first_owed) {
            self.first_owed += 1;
        }
        log.messages.get(self.first_owed).map_or(log.final_end, |message| message.offset)
    }

    /// The coordinator need not know yet that a message was dropped or compacted.
    pub fn commit_bounds(&mut self, log: &Log) -> RangeInclusive<i64> {
        let first_open = self.states.iter().position(|&state| state != State::Finished);
        first_open.map_or(log.final_end, |index| log.messages[index].offset)..=self.first_owed(log)
    }

    /// `in_offset_order` asks for the order of the whole partition too.
    pub fn hand(&mut self, log: &Log, index: usize, lane: usize, in_offset_order: bool) {
        let (offset, key) = (log.messages[index].offset, self.key_of[index]);
        let state = self.states[index];
        // After a seek, one that was parked comes from the log again.
        assert!(
            matches!(state, State::Waiting | State::Excused),
            "repeat: {offset} is handed out, but is {state:?}"
        );
        assert!(log.messages[index].flaw != Some(Flaw::Unwanted), "{offset} evaded the filter");
        while self.keys[key].first_due < index {
            let earlier = self.keys[key].first_due;
            let skipped = log.messages[earlier].offset;
            assert!(!self.is_due(log, earlier), "order: {offset} is handed out before {skipped}");
            self.keys[key].first_due = self.next_of_key[earlier];
        }
        while in_offset_order && self.first_due < index {
            let skipped = log.messages[self.first_due].offset;
            assert!(
                !self.is_due(log, self.first_due),
                "order: a collapsed call has {offset} before {skipped}"
            );
            self.first_due += 1;
        }
        let Key { holder, held, .. } = &mut self.keys[key];
        assert!(
            *held == 0 || *holder == lane,
            "order: lane {lane} gets {offset}, whose key lane {holder} holds"
        );
        (*holder, *held) = (lane, *held + 1);
        (self.states[index], self.first_owed) = (State::HeldBy(lane), self.first_owed.min(index));
    }

    pub fn take_back(&mut self, index: usize, lane: usize) {
        if self.states[index] == State::HeldBy(lane) {
            self.set(index, State::Waiting);
            let key = &mut self.keys[self.key_of[index]];
            key.first_due = key.first_due.min(index);
            self.first_due = self.first_due.min(index);
        }
    }

    pub fn finish(&mut self, index: usize) {
        self.set(index, State::Finished);
    }

    pub fn excuse(&mut self, index: usize) {
        self.set(index, State::Excused);
    }

    fn set(&mut self, index: usize, state: State) {
        let before = self.states[index];
        if before == State::Finished || before == state {
            return;
        }
        if let State::HeldBy(_) = before {
            self.keys[self.key_of[index]].held -= 1;
        }
        self.finished_count += usize::from(state != State::Waiting);
        self.states[index] = state;
    }
}
