//! Drives the timetable as a scheduler's shift does.

use super::logs::{Entry, Scan, Value};
use super::world::World;
use crate::machine::timetable::{DAY, Schedule, Shelf, Step, Timetable};

/// The longest sleep. A real one is shorter, and so has more chances to notice what is due.
const HEARTBEAT: i64 = DAY / 8;

pub struct Shift {
    pub timetable: Timetable,
    /// Unknown until the first fetch.
    inbox_read: Option<usize>,
    /// The offset in the store after the last change.
    written_to: usize,
    pub reload: Option<Reload>,
}

pub struct Reload {
    pub scan: Scan,
    /// The store's end when the scan began.
    end: usize,
    budget: usize,
}

impl World {
    fn load(&mut self) -> Shift {
        trace!(self, "load");
        let shelf = Shelf::new(self.clock.read().wall + DAY, self.budget);
        let mut scan = Scan { shelf, next: 0 };
        while scan.next < self.store.end {
            let end = (scan.next + self.rng.usize(1..=self.pace * 4)).min(self.store.end);
            scan.read_to(&self.store, end);
            if self.chance(self.rates.compaction) {
                self.compact(true);
            }
        }
        self.checker.circumstances_changed();
        let timetable = Timetable::new(scan.shelf);
        Shift { timetable, inbox_read: None, written_to: 0, reload: None }
    }

    /// One job of the scheduler. Returns whether it has nothing to do but sleep.
    pub fn work(&mut self) -> bool {
        let mut shift = self.shift.take().unwrap_or_else(|| self.load());
        shift.timetable.set_budget(self.budget);
        let outcome = match self.rng.u32(..100) < self.rates.fetch {
            true => self.copy(&mut shift).map(|()| false),
            false => self.tick(&mut shift),
        };
        self.shift = outcome.map(|_| shift);
        outcome == Some(true)
    }

    /// `None` if the scheduler has crashed in it, before or after the commit.
    fn transact(&mut self, shift: &mut Shift, commit: impl FnOnce(&mut Self)) -> Option<()> {
        self.meanwhile();
        let crashes = self.chance(self.rates.crash);
        if !crashes || self.rng.bool() {
            commit(self);
        }
        shift.written_to = self.store.end;
        (!crashes).then_some(())
    }

    fn write(&mut self, entries: &[Entry]) {
        trace!(self, "store at {}: {entries:?}", self.store.end);
        self.store.commit(entries);
        entries.iter().for_each(|entry| self.checker.stored(*entry));
    }

    fn copy(&mut self, shift: &mut Shift) -> Option<()> {
        let from = shift.inbox_read.unwrap_or(self.store.position);
        let (entries, next) = self.inbox.fetch(from, self.rng.usize(1..=self.pace));
        if let Some(last) = entries.last() {
            self.transact(shift, |world| {
                world.write(&entries);
                world.store.position = last.serial + 1;
            })?;
        }
        shift.apply(&entries);
        shift.inbox_read = Some(next);
        Some(())
    }

    fn tick(&mut self, shift: &mut Shift) -> Option<bool> {
        self.move_horizon(shift);
        let (inbox_read, now) = (shift.inbox_read.map(|read| read as i64), self.clock.read());
        match shift.timetable.next_step(inbox_read, now) {
            Step::Sleep(wait) if shift.reload.is_none() => {
                let wait = wait.as_millis().min(HEARTBEAT as u128) as i64;
                assert!(wait > 0, "it sleeps for no time");
                self.checker.sleeps(now.wall + wait);
                let is_idle = shift.inbox_read == Some(self.inbox.end());
                if is_idle {
                    self.sleep(wait);
                }
                return Some(is_idle);
            }
            Step::Sleep(_) | Step::AwaitInbox(..) => {}
            Step::AskWatermark => {
                self.meanwhile();
                let end = self.inbox.end();
                self.meanwhile();
                trace!(self, "watermark {end}, asked for at {now:?}");
                shift.timetable.watermark(end as i64, now);
            }
            Step::Dispatch(due) => self.dispatch(shift, &due)?,
        }
        Some(false)
    }

    fn dispatch(&mut self, shift: &mut Shift, due: &[Schedule]) -> Option<()> {
        let due = Vec::from_iter(due.iter().map(Entry::from));
        trace!(self, "dispatch {due:?}");
        self.checker.chosen(&due, self.clock.read().wall);
        let (mut retired, mut postponed) = (Vec::new(), Vec::new());
        for entry in due {
            match entry.value {
                Value::Schedule { refusals, size, .. } if self.chance(self.rates.refusal) => {
                    let due = self.clock.read().wall + self.rng.i64(1..=self.spread);
                    let value = Value::Schedule { due, refusals: refusals + 1, size };
                    postponed.push(Entry { value, ..entry });
                }
                _ => retired.push(Entry { value: Value::Tombstone, ..entry }),
            }
        }
        if !retired.is_empty() {
            self.transact(shift, |world| {
                retired.iter().for_each(|entry| world.checker.dispatched(*entry));
                world.write(&retired);
            })?;
            shift.apply(&retired);
        }
        if !postponed.is_empty() {
            self.transact(shift, |world| world.write(&postponed))?;
            shift.apply(&postponed);
        }
        Some(())
    }

    fn move_horizon(&mut self, shift: &mut Shift) {
        if shift.reload.is_some() && self.chance(self.rates.stall) {
            return;
        }
        if let Some(Reload { scan, budget, .. }) = &mut shift.reload {
            let end = (scan.next + self.rng.usize(..=self.scan_pace)).min(self.store.end);
            scan.read_to(&self.store, end);
            self.checker.within_budget(&scan.shelf, *budget);
        }
        if let Some(Reload { mut scan, .. }) = shift.reload.take_if(|it| it.scan.next >= it.end) {
            scan.read_to(&self.store, shift.written_to);
            let is_used = shift.timetable.extend(scan.shelf);
            trace!(self, "reloaded up to offset {}; used: {is_used}", scan.next);
            self.checker.reloaded(self.store.len());
        }
        if shift.reload.is_none()
            && let Some(shelf) = shift.timetable.next_shelf(self.clock.read())
        {
            trace!(self, "reload from {}", shift.timetable.shelf().horizon());
            let budget = self.budget.saturating_sub(shift.timetable.shelf().bytes());
            shift.reload =
                Some(Reload { scan: Scan { shelf, next: 0 }, end: self.store.end, budget });
        }
    }
}

impl Shift {
    fn apply(&mut self, entries: &[Entry]) {
        for entry in entries {
            entry.show_to(|id, change| self.timetable.apply(id, change));
        }
    }
}
