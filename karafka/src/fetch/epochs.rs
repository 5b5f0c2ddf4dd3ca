//! The leader epochs of what has been read from a partition (KIP-320). After a change of leader,
//! they tell whether its log still holds all of that.

use std::collections::BTreeMap;
use std::ops::Range;

/// Older epochs are forgotten, which only makes a rewind to them less exact.
const MOST_EPOCHS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct LeaderEpochs {
    /// The lowest offset at which each epoch was seen.
    starts: BTreeMap<i32, i64>,
    /// The offset after the highest one that has been read, here or by an earlier owner.
    end: i64,
    /// An epoch in which the log reached `end`.
    last: Option<i32>,
    /// That of the commit from which reading went on.
    committed: Option<i32>,
}

impl LeaderEpochs {
    pub fn last(&self) -> Option<i32> {
        self.last
    }

    /// Takes what a commit says, unless more is known already. Returns whether it did.
    pub fn resume(&mut self, end: i64, epoch: i32) -> bool {
        let is_new = self.last.is_none();
        if is_new {
            (self.end, self.last, self.committed) = (end, Some(epoch), Some(epoch));
        }
        is_new
    }

    /// The log reaches `end` under the leader of `leader_epoch`. `epochs` are those of the batches
    /// just read, each with its first offset.
    pub fn advance(&mut self, epochs: &[(Option<i32>, i64)], end: i64, leader_epoch: Option<i32>) {
        // No checksum covers a batch's epoch. One above the leader's can only be damage.
        let sound = |epoch: Option<i32>| epoch.filter(|&it| it <= leader_epoch.unwrap_or(it));
        for (epoch, offset) in epochs.iter().filter_map(|&(epoch, at)| Some((sound(epoch)?, at))) {
            self.starts.entry(epoch).and_modify(|it| *it = offset.min(*it)).or_insert(offset);
        }
        while self.starts.len() > MOST_EPOCHS {
            self.starts.pop_first();
        }
        // A batch's epoch is better than the leader's, which may end without any batch of its own.
        let of_batch = epochs.last().and_then(|(epoch, _)| sound(*epoch));
        if end > self.end || self.last.is_none() || end == self.end && of_batch.is_some() {
            (self.end, self.last) = (end, of_batch.or(leader_epoch));
        }
    }

    /// The epoch to commit with offsets that are finished up to `end`.
    pub fn before(&self, end: i64) -> Option<i32> {
        let seen = self.starts.iter().rev().find(|(_, start)| **start < end).map(|it| *it.0);
        let epoch = if end < self.end { seen.or(self.last) } else { self.last };
        epoch.filter(|_| (1..=self.end).contains(&end))
    }

    /// The offsets that are gone, if OffsetForLeaderEpoch for [`last`](Self::last) has answered
    /// with this epoch and its end offset. An undefined answer shows no loss.
    pub fn lost(&self, epoch: i32, end_offset: i64) -> Option<Range<i64>> {
        // The leader lacks any later epoch, also where its own goes on for longer than ours did.
        let ours = self.starts.range(epoch.saturating_add(1)..).map(|(_, start)| *start).min();
        let lost = end_offset.min(ours.unwrap_or(i64::MAX))..self.end;
        (epoch >= 0 && end_offset >= 0 && !lost.is_empty()).then_some(lost)
    }

    /// Whether it is known where this epoch ended in the log that was read. If not, the leader may
    /// have more of it than that log had, and [`lost`](Self::lost) begins too high.
    pub fn reaches_back_to(&self, epoch: i32) -> bool {
        let first = self.starts.keys().next().copied();
        [first, self.committed, self.last].into_iter().flatten().any(|known| known <= epoch)
    }

    /// Forgets all from `offset` on.
    pub fn truncate(&mut self, offset: i64) {
        self.starts.retain(|_, start| *start < offset);
        (self.end, self.last) = (offset, self.starts.keys().next_back().copied());
        self.committed = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Epoch 0 from offset 0, and epoch 2 from 100 to 200.
    fn read() -> LeaderEpochs {
        let mut epochs = LeaderEpochs::default();
        epochs.advance(&[(Some(0), 0), (Some(2), 100)], 200, Some(3));
        epochs
    }

    #[test]
    fn a_commit_gets_the_epoch_of_its_last_finished_offset() {
        let found = [0, 1, 100, 101, 200, 201].map(|end| read().before(end));
        assert_eq!(found, [None, Some(0), Some(0), Some(2), Some(2), None]);
    }

    #[test]
    fn the_log_is_cut_where_either_side_ends_the_common_epoch() {
        assert_eq!(read().lost(2, 200), None);
        assert_eq!(read().lost(2, 150), Some(150..200));
        assert_eq!(read().lost(0, 40), Some(40..200));
        assert_eq!(read().lost(0, 300), Some(100..200));
        assert_eq!(read().lost(-1, -1), None);
    }

    #[test]
    fn the_end_of_an_epoch_is_known_only_if_reading_began_in_it_or_before() {
        assert!(read().reaches_back_to(0) && read().reaches_back_to(1));
        let mut epochs = LeaderEpochs::default();
        epochs.resume(500, 2);
        epochs.advance(&[(Some(4), 500)], 600, Some(4));
        assert_eq!([1, 2, 3].map(|it| epochs.reaches_back_to(it)), [false, true, true]);
    }

    #[test]
    fn a_damaged_epoch_makes_no_cut() {
        let mut epochs = LeaderEpochs::default();
        epochs.advance(&[(Some(5), 0), (Some(0x4000_0005), 100), (Some(5), 110)], 200, Some(5));
        assert_eq!((epochs.lost(5, 200), epochs.before(150)), (None, Some(5)));
    }

    #[test]
    fn a_position_without_batches_is_checked_by_the_epoch_of_the_leader_that_had_it() {
        let mut epochs = LeaderEpochs::default();
        epochs.advance(&[], 500, Some(4));
        epochs.advance(&[], 500, Some(5));
        assert_eq!(epochs.before(500), Some(4));
        assert_eq!((epochs.lost(3, 500), epochs.lost(3, 499)), (None, Some(499..500)));
    }

    #[test]
    fn reading_below_an_earlier_owners_finished_ranges_keeps_their_end() {
        let mut epochs = LeaderEpochs::default();
        assert!(epochs.resume(500, 2));
        epochs.advance(&[(Some(1), 100)], 200, Some(2));
        assert_eq!((epochs.before(200), epochs.before(500)), (Some(1), Some(2)));
        epochs.truncate(150);
        assert_eq!((epochs.end, epochs.last()), (150, Some(1)));
    }
}
