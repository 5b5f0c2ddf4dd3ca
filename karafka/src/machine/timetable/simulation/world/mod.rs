//! The clocks, the producers and the faults around a scheduler.

mod scheduler;

use fastrand::Rng;

use self::scheduler::SchedulerRun;
use super::checker::Checker;
use super::logs::{Inbox, Store, Value};
use crate::machine::timetable::{Clocks, DAY};

/// The jobs that a scheduler gets to finish, once the faults have ended.
const CALM_JOBS: usize = 100_000;

/// In microseconds, so that the two readings are rounded apart.
pub struct Clock {
    steady: i64,
    wall_ahead: i64,
}

impl Clock {
    pub fn read(&self) -> Clocks {
        Clocks { wall: (self.steady + self.wall_ahead) / 1000, steady: self.steady / 1000 }
    }
}

/// Each in percent.
#[derive(Debug, Default)]
pub struct Rates {
    /// The share of jobs that read the inbox. A low one builds a backlog.
    pub fetch: u32,
    pub crash: u32,
    pub refusal: u32,
    pub compaction: u32,
    /// The share of ticks in which a reload makes no progress.
    pub stall: u32,
    write: u32,
    transaction: u32,
    jump: u32,
    new_budget: u32,
    large: u32,
}

pub struct World {
    pub rng: Rng,
    pub is_traced: bool,
    pub clock: Clock,
    pub inbox: Inbox,
    pub store: Store,
    pub checker: Checker,
    pub run: Option<SchedulerRun>,
    pub rates: Rates,
    pub budget: usize,
    /// Due times, jumps and backoffs lie within this many milliseconds.
    pub spread: i64,
    /// The most offsets of one fetch from the inbox, and of one from the store.
    pub pace: usize,
    pub scan_pace: usize,
    /// Due times are multiples of this.
    grain: i64,
    /// The longest that a step takes, in microseconds.
    latency: i64,
    ids: u32,
    /// Whether more are due at one time than a dispatch takes.
    is_crowded: bool,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut one_of = |choices: &[u32]| choices[rng.usize(..choices.len())];
        let rates = Rates {
            fetch: one_of(&[10, 30, 60]),
            crash: one_of(&[0, 2, 15]),
            refusal: one_of(&[0, 10, 60]),
            compaction: one_of(&[0, 3, 40]),
            stall: one_of(&[0, 95]),
            write: one_of(&[5, 20, 50]),
            transaction: one_of(&[0, 5, 40]),
            jump: one_of(&[0, 1, 10]),
            new_budget: one_of(&[0, 1, 10]),
            large: one_of(&[0, 10]),
        };
        let spread = i64::from(one_of(&[20, 300, 60_000, 3 * DAY as u32]));
        let grain = (spread / i64::from(one_of(&[1, 4, u32::MAX]))).max(1);
        let latency = one_of(&[200, 1500, 10_000]).into();
        let (ids, budget) = (one_of(&[2, 8, 40]), one_of(&[0, 600, 1500, 4000, 1 << 20]) as usize);
        let (pace, scan_pace) = (one_of(&[1, 4, 30]) as usize, one_of(&[3, 20, 1000]) as usize);
        let clock = Clock { steady: 0, wall_ahead: 20_000 * DAY * 1000 + rng.i64(0..DAY * 1000) };
        let (inbox, store, checker, run) = Default::default();
        let is_crowded = seed % 250 == 249;
        Self {
            rng,
            is_traced,
            clock,
            inbox,
            store,
            checker,
            run,
            rates,
            budget,
            spread,
            pace,
            scan_pace,
            grain,
            latency,
            ids,
            is_crowded,
        }
    }

    pub fn run(mut self) {
        trace!(self, "{:?}, budget {}", self.rates, self.budget);
        if self.is_crowded {
            self.crowd();
        }
        for _ in 0..if self.is_crowded { 50 } else { self.rng.u32(50..400) } {
            self.disturb();
            self.job();
        }

        trace!(self, "the faults end");
        self.end_transaction();
        self.rates = Rates { fetch: 40, ..Rates::default() };
        self.scan_pace = self.scan_pace.max(100);
        let has_ended = (0..CALM_JOBS).any(|_| self.job() && self.checker.first_due().is_none());
        assert!(has_ended, "it is stuck, with a schedule due at {:?}", self.checker.first_due());
        self.checker.at_the_end();
    }

    fn crowd(&mut self) {
        (self.ids, self.pace, self.scan_pace) = (2500, 2000, 5000);
        (self.budget, self.rates.new_budget) = (self.rng.usize(200_000..1_000_000), 0);
        let due = self.clock.read().wall + self.spread;
        (0..self.ids).for_each(|id| self.send(id, Value::Schedule { due, refusals: 0, size: 8 }));
    }

    /// Returns whether the scheduler is idle.
    fn job(&mut self) -> bool {
        self.clock.steady += self.rng.i64(0..self.latency);
        let is_idle = self.work();
        if let Some(run) = &self.run {
            self.checker.within_budget(run.timetable.due_index(), self.budget);
            self.checker.matches(run.timetable.due_index());
        }
        is_idle
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// While the inbox is written to, a record can end the sleep at any time.
    pub fn sleep(&mut self, millis: i64) {
        let is_woken = self.chance(self.rates.write * 2);
        let micros = millis.min(if self.rates.write > 0 { self.spread / 4 } else { millis }) * 1000;
        self.clock.steady += if is_woken { self.rng.i64(0..micros) } else { micros };
        self.checker.circumstances_changed();
    }

    /// What happens between jobs.
    fn disturb(&mut self) {
        self.meanwhile();
        if self.chance(self.rates.compaction) {
            self.compact(self.run.as_ref().is_some_and(|run| run.reload.is_some()));
        }
        if self.chance(self.rates.new_budget) {
            self.budget = self.rng.usize(..5000);
            trace!(self, "budget {}", self.budget);
            self.checker.circumstances_changed();
        }
        if self.chance(self.rates.crash / 5) {
            self.run = None;
        }
    }

    /// What happens while the scheduler waits for the broker.
    pub fn meanwhile(&mut self) {
        self.clock.steady += self.rng.i64(0..self.latency);
        if self.chance(self.rates.jump) {
            self.jump();
        }
        while self.chance(self.rates.write) {
            let (id, value) = (self.rng.u32(..self.ids), self.any_value());
            self.send(id, value);
        }
        if self.chance(10) {
            self.end_transaction();
        }
    }

    /// Tombstones outlast any scan that has begun.
    pub fn compact(&mut self, is_scanned: bool) {
        let below = self.rng.usize(..=self.store.end * 2).min(self.store.end);
        let expired = if is_scanned { 0 } else { self.rng.usize(..=below) };
        trace!(self, "compact below {below}, tombstones below {expired}");
        self.store.compact(below, expired);
    }

    fn jump(&mut self) {
        let micros = self.rng.i64(-self.spread * 1000..self.spread * 1000);
        // Within 2 ms of asking for the watermark, the timetable cannot tell a jump from rounding.
        self.clock.steady += 3000;
        self.clock.wall_ahead += micros;
        trace!(self, "the clock has jumped by {micros} µs");
        self.checker.circumstances_changed();
        if micros > 0 {
            self.checker.clock_leapt();
        }
    }

    fn any_value(&mut self) -> Value {
        let due = self.clock.read().wall + self.rng.i64(-self.spread / 4..=self.spread);
        let size = if self.chance(self.rates.large) { 3000 } else { self.rng.usize(8..60) };
        match self.rng.u32(..20) {
            0 => Value::UnknownVersion,
            1..5 => Value::Tombstone,
            5 => Value::Schedule { due: 0, refusals: 0, size },
            _ => Value::Schedule { due: due - due % self.grain, refusals: 0, size },
        }
    }

    fn send(&mut self, id: u32, value: Value) {
        let in_transaction = self.chance(self.rates.transaction);
        let entry = self.inbox.append(id, value, in_transaction);
        trace!(self, "inbox: {entry:?}, in a transaction: {in_transaction}");
        if !in_transaction {
            self.checker.acknowledged(entry, self.clock.read().wall);
        }
    }

    fn end_transaction(&mut self) {
        let commits = self.chance(70);
        for entry in self.inbox.end_transaction(commits) {
            trace!(self, "inbox: offset {} is committed", entry.serial);
            self.checker.acknowledged(entry, self.clock.read().wall);
        }
    }
}
