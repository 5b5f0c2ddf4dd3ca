//! Which schedules of one partition are to be dispatched, and when.

mod counter;
mod due_index;
#[cfg(test)]
mod simulation;

use std::time::Duration;

pub(crate) use counter::Counts;
pub(crate) use due_index::{Change, DueIndex, DueKey, Schedule};

pub(crate) const DAY: i64 = 24 * 3600 * 1000;
/// The most schedules, and about the most bytes, of one dispatch.
const AT_ONCE: (usize, usize) = (2000, 4 << 20);

/// Two readings in milliseconds, of which only `wall` can jump.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clocks {
    /// Since 1970.
    pub wall: i64,
    pub steady: i64,
}

#[derive(Debug)]
pub(crate) enum Step {
    /// Nothing is due for this long.
    Sleep(Duration),
    /// Fetch the inbox's high watermark, and pass it to [`Timetable::watermark`].
    AskWatermark,
    /// The inbox has yet to be read up to this offset, and has been waited for this long.
    AwaitInbox(i64, Duration),
    /// Send these. They stay in the due index until a change removes or postpones them.
    Dispatch(Vec<Schedule>),
}

/// Whatever the broker had acknowledged by `taken` lies below `offset` in the inbox.
#[derive(Clone, Copy)]
struct Watermark {
    offset: i64,
    taken: Clocks,
}

pub(crate) struct Timetable {
    due_index: DueIndex,
    watermark: Option<Watermark>,
}

impl Timetable {
    /// `due_index` must have seen the whole store.
    pub fn new(due_index: DueIndex) -> Self {
        Self { due_index, watermark: None }
    }

    pub fn due_index(&self) -> &DueIndex {
        &self.due_index
    }

    /// Takes a change that the store has committed.
    pub fn apply(&mut self, id: &[u8], change: Change<'_>) {
        self.due_index.apply(id, change);
    }

    pub fn set_budget(&mut self, bytes: usize) {
        self.due_index.set_budget(bytes);
    }

    /// `asked` is the time just before the ListOffsets request was sent.
    pub fn watermark(&mut self, offset: i64, asked: Clocks) {
        self.watermark = Some(Watermark { offset, taken: asked });
    }

    /// `inbox_read` is the offset below which all of the inbox has been applied.
    pub fn next_step(&mut self, inbox_read: Option<i64>, now: Clocks) -> Step {
        let first = self.due_index.first_due().unwrap_or(i64::MAX);
        // After a jump backwards, the watermark is older than its time says. The 1 is for rounding.
        let covered_until =
            |taken: Clocks| taken.wall.min(now.wall - (now.steady - taken.steady - 1).max(0));
        self.watermark = self.watermark.filter(|mark| first <= covered_until(mark.taken));
        match self.watermark {
            None if first > now.wall => Step::Sleep(millis(first.saturating_sub(now.wall))),
            None => Step::AskWatermark,
            Some(Watermark { offset, taken }) if inbox_read < Some(offset) => {
                Step::AwaitInbox(offset, millis(now.steady - taken.steady))
            }
            Some(Watermark { taken, .. }) => {
                let (until, mut bytes) = (covered_until(taken), 0);
                let due = self.due_index.schedules().take(AT_ONCE.0).take_while(|schedule| {
                    let has_room = bytes < AT_ONCE.1;
                    bytes += schedule.envelope.len();
                    has_room && schedule.due <= until
                });
                Step::Dispatch(due.collect())
            }
        }
    }

    /// An empty index for the schedules beyond the horizon, if it is time to reload them.
    pub fn next_index(&self, now: Clocks) -> Option<DueIndex> {
        let is_near = self.due_index.horizon() < now.wall + DAY / 2;
        (is_near && self.due_index.has_room()).then(|| self.due_index.successor(now.wall + DAY))
    }

    /// `next` must have read the store up to its very last change: after compaction, a tombstone
    /// can be the only sign that an older schedule with its id was replaced. Returns false, and
    /// discards `next`, if the horizon has moved since `next` was created.
    pub fn extend(&mut self, next: DueIndex) -> bool {
        self.due_index.absorb(next)
    }
}

fn millis(count: i64) -> Duration {
    Duration::from_millis(count.max(0).cast_unsigned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_that_does_not_fit_is_not_reloaded_until_there_is_room() {
        let now = Clocks { wall: 0, steady: 0 };
        let mut timetable = Timetable::new(DueIndex::new(DAY, 2000));
        timetable.apply(b"small", Change::Set { due: 10, refusals: 0, envelope: &[0; 10] });
        timetable.apply(b"large", Change::Set { due: 20, refusals: 0, envelope: &[0; 3000] });
        assert!(timetable.next_index(now).is_none());
        timetable.apply(b"small", Change::Remove);
        assert!(timetable.next_index(now).is_some());
    }
}
