//! Drives the timetable as a scheduler's run does.

use super::super::logs::{Entry, Scan, Value};
use super::World;
use crate::machine::timetable::{DAY, DueIndex, Schedule, Step, Timetable};

/// The longest sleep. A real one is shorter, and so has more chances to notice what is due.
const HEARTBEAT: i64 = DAY / 8;

pub struct SchedulerRun {
    pub timetable: Timetable,
    /// Unknown until the first fetch.
    inbox_read: Option<usize>,
    /// The offset in the store after the last change.
    written_to: usize,
    pub reload: Option<Reload>,
}

pub struct Reload {
    pub scan: Scan,
    /// The store's end offset when the scan began.
    end: usize,
    budget: usize,
}

impl World {
    fn load(&mut self) -> SchedulerRun {
        trace!(self, "load");
        let due_index = DueIndex::new(self.clock.read().wall + DAY, self.budget);
        let mut scan = Scan { due_index, next: 0 };
        while scan.next < self.store.end {
            let end = (scan.next + self.rng.usize(1..=self.pace * 4)).min(self.store.end);
            scan.read_to(&self.store, end);
            if self.chance(self.rates.compaction) {
                self.compact(true);
            }
        }
        self.checker.circumstances_changed();
        let timetable = Timetable::new(scan.due_index);
        SchedulerRun { timetable, inbox_read: None, written_to: 0, reload: None }
    }

    /// One job of the scheduler. Returns whether it has nothing to do but sleep.
    pub fn work(&mut self) -> bool {
        let mut run = self.run.take().unwrap_or_else(|| self.load());
        run.timetable.set_budget(self.budget);
        let outcome = match self.rng.u32(..100) < self.rates.fetch {
            true => self.copy(&mut run).map(|()| false),
            false => self.tick(&mut run),
        };
        self.run = outcome.map(|_| run);
        outcome == Some(true)
    }

    /// `None` if the scheduler has crashed in it, before or after the commit.
    fn transact(&mut self, run: &mut SchedulerRun, commit: impl FnOnce(&mut Self)) -> Option<()> {
        self.meanwhile();
        let crashes = self.chance(self.rates.crash);
        if !crashes || self.rng.bool() {
            commit(self);
        }
        run.written_to = self.store.end;
        (!crashes).then_some(())
    }

    fn write(&mut self, entries: &[Entry]) {
        trace!(self, "store at {}: {entries:?}", self.store.end);
        self.store.commit(entries);
        entries.iter().for_each(|entry| self.checker.stored(*entry));
    }

    fn copy(&mut self, run: &mut SchedulerRun) -> Option<()> {
        let from = run.inbox_read.unwrap_or(self.store.position);
        let (entries, next) = self.inbox.fetch(from, self.rng.usize(1..=self.pace));
        if let Some(last) = entries.last() {
            self.transact(run, |world| {
                world.write(&entries);
                world.store.position = last.serial + 1;
            })?;
        }
        run.apply(&entries);
        run.inbox_read = Some(next);
        Some(())
    }

    fn tick(&mut self, run: &mut SchedulerRun) -> Option<bool> {
        self.move_horizon(run);
        let (inbox_read, now) = (run.inbox_read.map(|read| read as i64), self.clock.read());
        match run.timetable.next_step(inbox_read, now) {
            Step::Sleep(wait) if run.reload.is_none() => {
                let wait = wait.as_millis().min(HEARTBEAT as u128) as i64;
                assert!(wait > 0, "it sleeps for no time");
                self.checker.sleeps(now.wall + wait);
                let is_idle = run.inbox_read == Some(self.inbox.end());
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
                run.timetable.watermark(end as i64, now);
            }
            Step::Dispatch(due) => self.dispatch(run, &due)?,
        }
        Some(false)
    }

    fn dispatch(&mut self, run: &mut SchedulerRun, due: &[Schedule]) -> Option<()> {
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
            self.transact(run, |world| {
                retired.iter().for_each(|entry| world.checker.dispatched(*entry));
                world.write(&retired);
            })?;
            run.apply(&retired);
        }
        if !postponed.is_empty() {
            self.transact(run, |world| world.write(&postponed))?;
            run.apply(&postponed);
        }
        Some(())
    }

    fn move_horizon(&mut self, run: &mut SchedulerRun) {
        if run.reload.is_some() && self.chance(self.rates.stall) {
            return;
        }
        if let Some(Reload { scan, budget, .. }) = &mut run.reload {
            let end = (scan.next + self.rng.usize(..=self.scan_pace)).min(self.store.end);
            scan.read_to(&self.store, end);
            self.checker.within_budget(&scan.due_index, *budget);
        }
        if let Some(Reload { mut scan, .. }) = run.reload.take_if(|it| it.scan.next >= it.end) {
            scan.read_to(&self.store, run.written_to);
            let is_used = run.timetable.extend(scan.due_index);
            trace!(self, "reloaded up to offset {}; used: {is_used}", scan.next);
            self.checker.reloaded(self.store.len());
        }
        if run.reload.is_none()
            && let Some(due_index) = run.timetable.next_index(self.clock.read())
        {
            trace!(self, "reload from {}", run.timetable.due_index().horizon());
            let budget = self.budget.saturating_sub(run.timetable.due_index().bytes());
            run.reload =
                Some(Reload { scan: Scan { due_index, next: 0 }, end: self.store.end, budget });
        }
    }
}

impl SchedulerRun {
    fn apply(&mut self, entries: &[Entry]) {
        for entry in entries {
            entry.show_to(|id, change| self.timetable.apply(id, change));
        }
    }
}
