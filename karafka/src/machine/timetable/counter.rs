//! Counts schedules that are not kept in memory.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::DAY;

/// Up to this many are counted exactly, and more to within a few percent.
const SAMPLE: usize = 14_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    /// By days since 1970, in UTC.
    pub per_day: BTreeMap<i64, u64>,
    /// How many ids are held back because their envelope cannot be read.
    pub held: u64,
    pub is_exact: bool,
}

/// Counting a replaced schedule only once means remembering its id. To bound memory, this samples
/// the ids whose hash begins with `halvings` zero bits, and scales the counts up.
#[derive(Default)]
pub(super) struct ScheduleCounter {
    halvings: u32,
    /// The due day by hash of the id, or `None` if the id is held back.
    sample: HashMap<u64, Option<i32>>,
}

impl ScheduleCounter {
    pub fn set(&mut self, id: &[u8], due: Option<i64>) {
        let hash = hash(id);
        if hash.leading_zeros() >= self.halvings {
            self.sample.insert(hash, due.map(|due| (due / DAY) as i32));
        }
        if self.sample.len() > SAMPLE {
            self.halvings += 1;
            self.sample.retain(|hash, _| hash.leading_zeros() >= self.halvings);
        }
    }

    pub fn remove(&mut self, id: &[u8]) {
        if !self.sample.is_empty() {
            self.sample.remove(&hash(id));
        }
    }

    pub fn added_to(&self, per_day: BTreeMap<i64, u64>) -> Counts {
        let mut counts = Counts { per_day, held: 0, is_exact: self.halvings == 0 };
        for day in self.sample.values() {
            let count = match *day {
                Some(day) => counts.per_day.entry(day.into()).or_default(),
                None => &mut counts.held,
            };
            *count += 1 << self.halvings;
        }
        counts
    }
}

fn hash(id: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_schedules_are_counted_closely_in_bounded_memory() {
        let mut counter = ScheduleCounter::default();
        let ids = || (0..200_000_u32).map(u32::to_be_bytes);
        ids().for_each(|id| counter.set(&id, Some(0)));
        ids().step_by(2).for_each(|id| counter.set(&id, Some(DAY)));
        ids().step_by(4).for_each(|id| counter.remove(&id));
        let Counts { per_day, is_exact, .. } = counter.added_to(BTreeMap::new());
        assert!(per_day[&0].abs_diff(100_000) < 5000 && per_day[&1].abs_diff(50_000) < 2500);
        assert!(!is_exact && counter.sample.len() <= SAMPLE);
    }
}
