//! What the checker knows of a partition's log. All of it is made at the start, and appending only reveals more.

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::scenario::{Scenario, pick};
use super::store::Store;
use crate::machine::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A filter drops it.
    Unwanted,
    /// It fails in the preparer.
    Unpreparable,
    /// It fails in `consume`, with an error that names it.
    Undecodable,
    /// It fails in `consume`, with an error that does not.
    Poisonous,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub offset: i64,
    /// Without lanes or parking all have the same, which makes the order of a key that of the partition.
    pub key: usize,
    pub flaw: Option<Flaw>,
    pub is_compacted: bool,
}

#[derive(Clone)]
pub struct Log {
    pub messages: Vec<Message>,
    /// The high watermark.
    pub end: i64,
    pub final_end: i64,
    /// Shared by all copies of the log.
    pub store: Arc<Mutex<Store>>,
}

impl Log {
    pub fn new(scenario: &Scenario, random: &mut Rng) -> Self {
        let has_keys =
            scenario.policy.options.virtual_partitions.is_some() || scenario.policy.parks();
        let keys = if has_keys { pick(random, &[1, 3, 10, scenario.messages]) } else { 1 };
        let hot_share = pick(random, &[0.0, 0.0, 0.5]);
        let gap_share = pick(random, &[0.0, 0.05, 0.5]);
        // Wide gaps bring a short log to the edge of the window.
        let widest_gap = if scenario.is_long { 2 } else { pick(random, &[2, 2, 5, 3000, 20_000]) };
        let flawed_share = pick(random, &[0.0, 2.0, 8.0]) / scenario.messages.max(20) as f64;
        let mut next = 0;
        let message = |_| {
            if random.f64() < gap_share {
                next += random.i64(1..widest_gap);
            }
            next += 1;
            let flaw = if scenario.policy.filters && random.u8(..6) == 0 {
                Some(Flaw::Unwanted)
            } else {
                let flaws = [Flaw::Unpreparable, Flaw::Undecodable, Flaw::Poisonous];
                (random.f64() < flawed_share).then(|| pick(random, &flaws))
            };
            let key = if random.f64() < hot_share { 0 } else { random.usize(..keys) };
            Message { offset: next - 1, key, flaw, is_compacted: false }
        };
        let messages = (0..scenario.messages).map(message).collect();
        let final_end = next + random.i64(0..3);
        let end = if scenario.is_long { final_end } else { random.i64(0..=final_end) };
        Self { messages, end, final_end, store: Arc::default() }
    }

    /// The index of the first message at or above `offset`.
    pub fn index(&self, offset: i64) -> usize {
        self.messages.partition_point(|message| message.offset < offset)
    }

    pub fn indices(&self, offsets: Range<i64>) -> Range<usize> {
        self.index(offsets.start)..self.index(offsets.end)
    }

    pub fn at(&self, offset: i64) -> Message {
        self.messages[self.index(offset)]
    }

    /// Where a seek to `target` may lead that was asked for when the log ended at `end`. A message's
    /// timestamp is its offset.
    pub fn offset_of(&self, target: Target, end: i64) -> RangeInclusive<i64> {
        match target {
            Target::Offset(offset) => offset.min(end)..=offset.min(self.end),
            Target::Time(time) => {
                let kept = self.messages[self.index(time)..].iter().find(|it| !it.is_compacted);
                time.min(end)..=kept.map_or(self.end, |message| message.offset.min(self.end))
            }
            Target::End => end..=self.end,
        }
    }

    pub fn append(&mut self, random: &mut Rng) {
        self.end = self.final_end.min(self.end + random.i64(0..=self.final_end / 8 + 1));
    }

    /// Removes a message, and gives its offset.
    pub fn compact(&mut self, random: &mut Rng) -> Option<i64> {
        let index = random.choice(0..self.index(self.end))?;
        self.messages[index].is_compacted = true;
        Some(self.messages[index].offset)
    }
}

pub fn any_target(random: &mut Rng, log: &Log) -> Target {
    let place = random.i64(0..log.end + 5);
    let targets = [Target::Offset(place), Target::Time(place), Target::End];
    targets[pick(random, &[0, 0, 0, 1, 1, 2])]
}
