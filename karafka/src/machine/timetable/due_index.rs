//! The schedules that are due within a span of time, in bounded memory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::DAY;
use super::counter::{Counts, ScheduleCounter};

/// What the maps and the allocator spend on a schedule.
const OVERHEAD: usize = 240;

/// Due time and id. The id breaks ties, so the horizon can fall between equal due times.
pub(crate) type DueKey = (i64, Arc<[u8]>);

/// What a record of the store does to its id.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change<'a> {
    Set {
        due: i64,
        refusals: u32,
        envelope: &'a [u8],
    },
    /// Its envelope cannot be read, so nothing is dispatched for it.
    Hold,
    Remove,
}

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    pub id: Arc<[u8]>,
    /// Its own time, or that of its next try.
    pub due: i64,
    /// How often its target has refused it.
    pub refusals: u32,
    pub envelope: Arc<[u8]>,
}

/// Holds every pending schedule from `start` up to `horizon`. The horizon moves earlier whenever
/// they outgrow the budget, and schedules beyond it are only counted.
pub(crate) struct DueIndex {
    start: DueKey,
    horizon: DueKey,
    /// The size of the schedule at the horizon if it was evicted, and otherwise 0.
    next_size: usize,
    budget: usize,
    bytes: usize,
    schedules: BTreeMap<DueKey, (u32, Arc<[u8]>)>,
    due_of: HashMap<Arc<[u8]>, i64>,
    per_day: BTreeMap<i64, u64>,
    others: ScheduleCounter,
}

impl DueIndex {
    /// For all that is due before `horizon`.
    pub fn new(horizon: i64, budget: usize) -> Self {
        let (schedules, due_of, per_day, others) = Default::default();
        let (start, horizon) = ((i64::MIN, Arc::default()), (horizon, Arc::default()));
        Self { start, horizon, next_size: 0, budget, bytes: 0, schedules, due_of, per_day, others }
    }

    /// An empty index that starts at this one's horizon, with the budget that this one leaves.
    pub fn successor(&self, horizon: i64) -> Self {
        Self {
            start: self.horizon.clone(),
            ..Self::new(horizon, self.budget.saturating_sub(self.bytes))
        }
    }

    /// Changes must come in the store's order.
    pub fn apply(&mut self, id: &[u8], change: Change<'_>) {
        if let Some((id, due)) = self.due_of.remove_entry(id) {
            self.remove(&(due, id));
        }
        match change {
            Change::Set { due, .. } if (due, id) >= (self.horizon.0, &self.horizon.1) => {
                return self.others.set(id, Some(due));
            }
            Change::Hold => return self.others.set(id, None),
            _ => self.others.remove(id),
        }
        if let Change::Set { due, refusals, envelope } = change
            && (due, id) >= (self.start.0, &self.start.1)
        {
            self.insert((due, id.into()), refusals, envelope.into());
            self.fit_budget();
        }
    }

    pub(super) fn absorb(&mut self, next: Self) -> bool {
        if next.start != self.horizon {
            return false;
        }
        (self.horizon, self.next_size, self.others) = (next.horizon, next.next_size, next.others);
        drop(next.due_of);
        for (place, (refusals, envelope)) in next.schedules {
            self.insert(place, refusals, envelope);
        }
        self.fit_budget();
        true
    }

    /// The key before which no schedule is pending, once those in `retired` are removed.
    pub fn floor(&self, retired: &[Schedule]) -> DueKey {
        let retired: HashSet<_> = retired.iter().map(|schedule| &schedule.id).collect();
        self.schedules.keys().find(|(_, id)| !retired.contains(id)).unwrap_or(&self.horizon).clone()
    }

    /// Moves the horizon up to the stored [`floor`](Self::floor), after a full scan. Before
    /// compaction, sent schedules fill the index until their tombstones are read, so each scan
    /// would otherwise advance the horizon past only one budget's worth of them.
    pub fn skip_to(&mut self, floor: DueKey) {
        if floor > self.horizon {
            (self.horizon, self.next_size) = (floor, 0);
        }
    }

    pub fn set_budget(&mut self, bytes: usize) {
        self.budget = bytes;
        self.fit_budget();
    }

    /// Whether a reload is worthwhile. If its first schedule did not fit, it would only repeat.
    pub(super) fn has_room(&self) -> bool {
        self.bytes == 0 || self.bytes + self.next_size.max(self.budget / 2) <= self.budget
    }

    pub(super) fn first_due(&self) -> Option<i64> {
        self.schedules.first_key_value().map(|((due, _), _)| *due)
    }

    /// The earliest first.
    pub fn schedules(&self) -> impl Iterator<Item = Schedule> {
        self.schedules.iter().map(|((due, id), (refusals, envelope))| Schedule {
            id: id.clone(),
            due: *due,
            refusals: *refusals,
            envelope: envelope.clone(),
        })
    }

    pub fn horizon(&self) -> i64 {
        self.horizon.0
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts all pending schedules, including those beyond the horizon.
    pub fn counts(&self) -> Counts {
        self.others.added_to(self.per_day.clone())
    }

    /// Keeps one schedule whatever its size, so that there is always progress.
    fn fit_budget(&mut self) {
        while self.bytes > self.budget
            && self.schedules.len() > 1
            && let Some(last) = self.schedules.last_key_value().map(|(place, _)| place.clone())
        {
            self.due_of.remove(&last.1);
            let before = self.bytes;
            self.remove(&last);
            self.others.set(&last.1, Some(last.0));
            (self.horizon, self.next_size) = (last, before - self.bytes);
        }
        if self.due_of.capacity() > 1024 + 8 * self.due_of.len() {
            self.due_of.shrink_to_fit();
        }
    }

    fn insert(&mut self, place: DueKey, refusals: u32, envelope: Arc<[u8]>) {
        self.bytes += OVERHEAD + place.1.len() + envelope.len();
        *self.per_day.entry(place.0 / DAY).or_default() += 1;
        self.due_of.insert(place.1.clone(), place.0);
        self.schedules.insert(place, (refusals, envelope));
    }

    fn remove(&mut self, place: &DueKey) {
        let Some((_, envelope)) = self.schedules.remove(place) else { return };
        self.bytes -= OVERHEAD + place.1.len() + envelope.len();
        let day = place.0 / DAY;
        if let Some(count @ 2..) = self.per_day.remove(&day) {
            self.per_day.insert(day, count - 1);
        }
    }
}
