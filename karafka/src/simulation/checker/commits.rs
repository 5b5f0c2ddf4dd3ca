//! What a commit may cover, what the last one must cover, and which value it carries.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use karafka_rules::OffsetMetadataStrategy;

use super::messages::State;
use super::{Checker, Era, read_metadata};
use crate::event::Closed;
use crate::machine::{Commit, Policy};
use crate::simulation::log::Log;

/// The span of offsets whose ranges are promised to fit a commit.
const SPAN_THAT_FITS: i64 = 16_384;

pub struct Values {
    is_exact: bool,
    /// Those that may stand where this era has no checkpoint: several if a seek left it open.
    inherited: Vec<String>,
    given: BTreeMap<i64, String>,
}

impl Values {
    pub fn new(policy: &Policy, stored: String) -> Self {
        let strategy = policy.options.virtual_partitions.map(|l| l.offset_metadata_strategy);
        let is_exact = strategy != Some(OffsetMetadataStrategy::Current);
        Self { is_exact, inherited: vec![stored], given: BTreeMap::new() }
    }

    pub fn end_era(&mut self, commit_point: RangeInclusive<i64>) {
        let mut inherited = self.allowed_at(*commit_point.start()).to_vec();
        inherited.extend(self.given.range(commit_point).map(|(_, value)| value.clone()));
        (self.inherited, self.given) = (inherited, BTreeMap::new());
    }

    fn allowed_at(&self, offset: i64) -> &[String] {
        let newest = self.given.range(..offset).next_back();
        newest.map_or(&self.inherited, |(_, value)| std::slice::from_ref(value))
    }

    /// The first message whose checkpoint a commit at `offset` leaves out.
    fn first_left_out(&self, offset: i64) -> i64 {
        self.given.range(offset..).next().map_or(i64::MAX, |(&offset, _)| offset)
    }
}

impl Checker {
    pub fn checkpointed(&mut self, log: &Log, lane: usize, era: Era, offset: i64, value: &str) {
        self.marked_through(log, lane, era, offset);
        if era == self.era && self.values.is_exact {
            self.values.given.insert(offset, value.to_owned());
        } else if era == self.era {
            self.values.inherited = vec![value.to_owned()];
        }
    }

    pub fn commit_was_stored(&mut self) {
        self.lacks_first_commit = false;
    }

    /// A call has asked for the stored value, which another member may have written.
    pub fn refreshed(&mut self, value: String) {
        self.values.inherited.push(value);
    }

    pub fn metadata_was_refused(&mut self) {
        self.was_metadata_refused = true;
    }

    pub fn commits(&mut self, log: &Log, commit: &Commit) {
        let (offset, metadata) = (commit.offset, read_metadata(commit));
        assert!(self.closing != Some(Closed::Lost), "a lost partition commits");
        assert!(commit.metadata.len() <= 4096, "the metadata is larger than brokers take");
        let most = self.messages.first_owed(log).min(log.end);
        assert!(offset <= most, "loss: the commit of {offset} passes {most}");
        for range in &metadata.finished {
            assert!(range.end <= log.end, "loss: the range {range:?} passes the log's end");
            let owed = log.indices(range.clone()).find(|&index| self.messages.is_owed(log, index));
            let owed = owed.map(|index| log.messages[index].offset);
            assert!(owed.is_none(), "loss: the range {range:?} covers {owed:?}");
            let left_out = self.values.first_left_out(offset);
            assert!(range.end <= left_out, "{range:?} skips the checkpoint of {left_out}");
        }
        let (value, allowed) = (&metadata.value, self.values.allowed_at(offset));
        assert!(allowed.contains(value), "the value at {offset} is {value:.9}, not {allowed:?}");
    }

    /// The coordinator has nothing more to commit, so the next owner must repeat nothing.
    pub fn drained(&self, log: &Log, stored: Option<&Commit>, was_overdue: bool) {
        let is_closed = self.lanes.iter().all(|lane| !lane.has_instance);
        assert!(is_closed || was_overdue || self.closing.is_none(), "an instance was not closed");
        if !was_overdue {
            self.parked.assert_finished_are_deleted();
        }
        if self.destination.is_some() {
            return;
        }
        let offset = stored.map_or(0, |commit| commit.offset);
        let metadata = stored.map(read_metadata).unwrap_or_default();
        let value = &metadata.value;
        assert!(self.values.allowed_at(offset).contains(value), "the last value is {value:.9}");

        // What the broker no longer has cannot come again.
        let is_finished = |index: usize| {
            self.messages.state(index) == State::Finished && !log.messages[index].is_compacted
        };
        let is_behind = log.indices(offset..offset + 1).any(is_finished);
        assert!(!is_behind, "repeat: the last commit stops at {offset}, which is finished");
        if self.was_metadata_refused {
            return;
        }
        let has_window = self.policy.options.virtual_partitions.is_some();
        let fits_below = if has_window { i64::MAX } else { offset + SPAN_THAT_FITS };
        let end = self.values.first_left_out(offset).min(fits_below);
        let mut ranges = metadata.finished.iter().peekable();
        for index in log.indices(offset..end).filter(|&index| is_finished(index)) {
            let finished = log.messages[index].offset;
            while ranges.next_if(|range| range.end <= finished).is_some() {}
            let is_stored = ranges.peek().is_some_and(|range| range.contains(&finished));
            assert!(is_stored, "repeat: the last commit, of {offset}, leaves out {finished}");
        }
    }
}
