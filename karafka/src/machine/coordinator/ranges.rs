//! A set of offsets.

use std::collections::VecDeque;
use std::ops::Range;

/// Sorted ranges that neither touch nor overlap. Changes at either end take constant time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Ranges(VecDeque<Range<i64>>);

impl Ranges {
    pub fn first(&self) -> Option<i64> {
        self.0.front().map(|range| range.start)
    }

    /// The parts of the set that lie in `bounds`.
    pub fn within(&self, bounds: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        self.0
            .range(self.ending_after(bounds.start)..)
            .map(move |range| range.start.max(bounds.start)..range.end.min(bounds.end))
            .take_while(|range| !range.is_empty())
    }

    pub fn insert(&mut self, mut new: Range<i64>) {
        if new.is_empty() {
            return;
        }
        let index = self.ending_after(new.start.saturating_sub(1));
        while let Some(touching) = self.0.get(index).filter(|range| range.start <= new.end) {
            new = new.start.min(touching.start)..new.end.max(touching.end);
            self.0.remove(index);
        }
        self.0.insert(index, new);
    }

    /// Returns whether any of `gone` was in the set.
    pub fn remove(&mut self, gone: Range<i64>) -> bool {
        let mut index = self.ending_after(gone.start);
        let mut changed = false;
        while let Some(range) = self.0.get_mut(index).filter(|range| range.start < gone.end)
            && !gone.is_empty()
        {
            changed = true;
            let (below, above) = (range.start..gone.start, gone.end..range.end);
            match (below.is_empty(), above.is_empty()) {
                (true, true) => drop(self.0.remove(index)),
                (true, false) => *range = above,
                (false, true) => (*range, index) = (below, index + 1),
                (false, false) => {
                    *range = below;
                    index += 1;
                    self.0.insert(index, above);
                }
            }
        }
        changed
    }

    /// Removes ascending ranges in one pass, where `remove` would shift the set for each.
    pub fn remove_ascending(&mut self, gone: impl Iterator<Item = Range<i64>>) {
        let mut gone = gone.peekable();
        for _ in 0..self.0.len() {
            let Some(mut range) = self.0.pop_front() else { break };
            while let Some(next) = gone.peek().filter(|next| next.start < range.end) {
                if next.start > range.start {
                    self.0.push_back(range.start..next.start);
                }
                range.start = range.start.max(next.end);
                if next.end > range.end {
                    break;
                }
                gone.next();
            }
            if !range.is_empty() {
                self.0.push_back(range);
            }
        }
    }

    /// The index of the first range that holds `offset` or lies above it.
    fn ending_after(&self, offset: i64) -> usize {
        match self.0.front() {
            Some(first) if first.end > offset => 0,
            _ => self.0.partition_point(|range| range.end <= offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut ranges, mut plain) = (Ranges::default(), BTreeSet::new());
        for _ in 0..20_000 {
            let start = random.i64(0..100);
            let range = start..start + random.i64(0..8);
            let expected: Vec<_> = plain.range(range.clone()).copied().collect();
            assert_eq!(ranges.within(range.clone()).flatten().collect::<Vec<_>>(), expected);
            if random.u8(..10) == 0 {
                let gone =
                    (0..10).map(|tens| tens * 10 + random.i64(0..5)..tens * 10 + random.i64(5..11));
                let gone: Vec<_> = gone.collect();
                ranges.remove_ascending(gone.iter().cloned());
                plain.retain(|offset| !gone.iter().any(|range| range.contains(offset)));
            } else if random.bool() {
                ranges.insert(range.clone());
                plain.extend(range);
            } else {
                assert_eq!(ranges.remove(range.clone()), !expected.is_empty());
                plain.retain(|offset| !range.contains(offset));
            }
            assert_eq!(ranges.first(), plain.first().copied());
            assert!(ranges.0.iter().zip(ranges.0.iter().skip(1)).all(|(a, b)| a.end < b.start));
        }
    }
}
