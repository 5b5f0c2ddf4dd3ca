//! Which messages are finished, and so what may be committed.

use std::ops::Range;

use super::ranges::Ranges;
use crate::chunk::Run;

/// Tracks delivered offsets only, so that gaps in the log need no finishing. It holds no payloads:
/// those may be dropped and fetched again.
#[derive(Clone, Debug, Default)]
pub(super) struct OffsetTracker {
    unfinished: Ranges,
    /// Every offset below it has been delivered at some time, or does not exist.
    fetched_end: i64,
    /// How far the fetch in progress has come. It trails `fetched_end` after a rewind.
    cursor: i64,
    /// The offset after the highest message that has been finished.
    finished_end: i64,
    changes: u64,
}

impl OffsetTracker {
    /// `finished` is what an earlier owner finished above `offset`. The offsets between are taken
    /// to be unfinished until the fetch has passed them.
    pub fn starting_at(offset: i64, finished: &[Range<i64>]) -> Self {
        let fetched_end = finished.last().map_or(offset, |last| last.end);
        let mut unfinished = Ranges::default();
        unfinished.insert(offset..fetched_end);
        finished.iter().for_each(|offsets| _ = unfinished.remove(offsets.clone()));
        Self { unfinished, fetched_end, cursor: offset, finished_end: fetched_end, changes: 0 }
    }

    /// The first offset that is not finished.
    pub fn commit_point(&self) -> i64 {
        self.unfinished.first().unwrap_or(self.fetched_end)
    }

    pub fn has_unfinished(&self) -> bool {
        self.unfinished.first().is_some()
    }

    /// The offsets between the commit point and `end` that need no delivery. Empty unless one of
    /// them is a finished message, since gaps alone are not worth storing.
    pub fn finished_below(&self, end: i64) -> Vec<Range<i64>> {
        let bounds = self.commit_point()..end.min(self.finished_end);
        let mut start = bounds.start;
        let unfinished = self.unfinished.within(bounds.clone()).chain(Some(bounds.end..bounds.end));
        let between = unfinished.map(|next| std::mem::replace(&mut start, next.end)..next.start);
        between.filter(|finished| !finished.is_empty()).collect()
    }

    pub fn is_unfinished(&self, offset: i64) -> bool {
        self.first_unfinished_in(offset..offset + 1).is_some()
    }

    /// Grows whenever a message is finished.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn fetched_end(&self) -> i64 {
        self.fetched_end
    }

    pub fn first_unfinished_in(&self, offsets: Range<i64>) -> Option<i64> {
        self.unfinished.within(offsets).next().map(|range| range.start)
    }

    /// Those messages of `run` that are not finished.
    pub fn unfinished_of(&self, run: &Run) -> impl Iterator<Item = Run> {
        let bounds = run.first_offset()..run.last_offset() + 1;
        self.unfinished.within(bounds).filter_map(|offsets| run.within(offsets))
    }

    pub fn arrived(&mut self, run: &Run) {
        for offsets in run.offset_ranges() {
            self.passed(offsets.start);
            self.unfinished.insert(offsets.start.max(self.fetched_end)..offsets.end);
            self.cursor = offsets.end;
            self.fetched_end = self.fetched_end.max(offsets.end);
        }
    }

    /// The fetch has come to `offset`, and found no more messages below it.
    pub fn passed(&mut self, offset: i64) {
        // What was there before the rewind has since been compacted or deleted.
        self.unfinished.remove(self.cursor..offset.min(self.fetched_end));
        self.cursor = self.cursor.max(offset);
        self.fetched_end = self.fetched_end.max(offset);
    }

    /// Messages from `offset` on will arrive again.
    pub fn rewind(&mut self, offset: i64) {
        self.cursor = self.cursor.min(offset);
    }

    /// Finishes the messages of a call, which are in offset order.
    pub fn finish_all(&mut self, runs: &[Run]) {
        let offsets = runs.iter().flat_map(Run::offset_ranges);
        match runs {
            // A lane's call can be scattered over the whole window.
            [.., last] if runs.len() > 32 => {
                self.unfinished.remove_ascending(offsets);
                self.finished_end = self.finished_end.max(last.last_offset() + 1);
                self.changes += 1;
            }
            _ => offsets.for_each(|offsets| self.finish(offsets)),
        }
    }

    /// Whether none of these messages is finished.
    pub fn has_all_unfinished(&self, runs: &[Run]) -> bool {
        let is_unfinished =
            |offsets: Range<i64>| self.unfinished.within(offsets.clone()).next() == Some(offsets);
        runs.iter().flat_map(Run::offset_ranges).all(is_unfinished)
    }

    pub fn finish(&mut self, offsets: Range<i64>) {
        if self.unfinished.remove(offsets.clone()) {
            self.finished_end = self.finished_end.max(offsets.end);
            self.changes += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    fn run(offsets: &[i64]) -> Run {
        Run::at(offsets.iter().copied(), Instant::now())
    }

    #[test]
    fn the_commit_point_waits_for_the_first_unfinished_message_and_skips_gaps() {
        let mut tracker = OffsetTracker::starting_at(0, &[]);
        tracker.arrived(&run(&[2, 3, 7]));
        tracker.passed(10);
        let points = [3, 2, 7].map(|offset| {
            tracker.finish(offset..offset + 1);
            tracker.commit_point()
        });
        assert_eq!(points, [2, 7, 10]);
    }

    #[test]
    fn a_second_fetch_skips_what_is_finished_and_forgets_what_has_vanished() {
        let mut tracker = OffsetTracker::starting_at(0, &[]);
        tracker.arrived(&run(&[0, 1, 2, 3]));
        tracker.finish(2..3);
        tracker.rewind(0);
        let again = run(&[1, 2, 3, 4]);
        tracker.arrived(&again);
        let unfinished: Vec<_> = tracker.unfinished_of(&again).collect();
        let offsets = unfinished.iter().flat_map(Run::offset_ranges).flatten();
        assert_eq!(offsets.collect::<Vec<_>>(), [1, 3, 4]);
        assert_eq!(tracker.commit_point(), 1);
    }
}
