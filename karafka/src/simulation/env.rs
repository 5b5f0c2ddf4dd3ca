//! What all parts of a run share: its scenario, its clock, and the faults of its network.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::scenario::{Faults, Party, Scenario, millis};
use crate::memory::{CommitFate, Network, Traffic};

pub struct Env {
    pub scenario: Scenario,
    pub is_traced: bool,
    began: Instant,
    elapsed_nanos: AtomicU64,
    is_calm: AtomicBool,
}

impl Env {
    pub fn new(scenario: Scenario, is_traced: bool) -> Arc<Self> {
        let (began, (elapsed_nanos, is_calm)) = (Instant::now(), Default::default());
        Arc::new(Self { scenario, is_traced, began, elapsed_nanos, is_calm })
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.elapsed_nanos.load(Relaxed))
    }

    pub fn now(&self) -> Instant {
        self.began + self.elapsed()
    }

    pub fn advance_to(&self, time: Instant) {
        self.elapsed_nanos.fetch_max((time - self.began).as_nanos() as u64, Relaxed);
    }

    /// Whether the faults have ended.
    pub fn is_calm(&self) -> bool {
        self.is_calm.load(Relaxed)
    }

    pub fn calm_down(&self) {
        self.is_calm.store(true, Relaxed);
    }

    pub fn faults(&self) -> Faults {
        if self.is_calm() { Faults::default() } else { self.scenario.faults }
    }

    /// A moment, or now and then a long time.
    pub fn delay(&self, party: Party, random: &mut Rng) -> Duration {
        let usual = if self.scenario.laggard == Some(party) { 50_000 } else { 5000 };
        let longest = if chance(random, self.faults().slowness) { 400_000 } else { usual };
        Duration::from_micros(random.u64(0..longest))
    }
}

pub fn chance(random: &mut Rng, share: f64) -> bool {
    share > 0.0 && random.f64() < share
}

pub struct FaultyNetwork(pub Arc<Env>, pub Rng);

impl Network for FaultyNetwork {
    fn delay(&mut self, traffic: Traffic) -> Duration {
        let party = match traffic {
            Traffic::Rebalance => Party::Rebalances,
            Traffic::Commit => Party::Commits,
            Traffic::Query => Party::Lookups,
            Traffic::Fetch => Party::Fetches,
        };
        self.0.delay(party, &mut self.1)
    }

    fn commit_fate(&mut self) -> CommitFate {
        match (chance(&mut self.1, self.0.faults().commit_fails), self.1.u8(..3)) {
            (false, _) => CommitFate::Delivered,
            (true, 0) => CommitFate::RequestLost,
            (true, 1) => CommitFate::ResponseLost,
            (true, _) => CommitFate::Late(millis(self.1.u64(0..2000))),
        }
    }

    fn fetch_size(&mut self) -> usize {
        self.1.usize(1..=self.0.scenario.largest_fetch)
    }

    fn metadata_limit(&self) -> usize {
        self.0.scenario.metadata_limit
    }

    fn session_timeout(&self) -> Duration {
        millis(100)
    }
}
