//! What it costs to wait on 1,000 partitions.

use anyhow::Result;
use karafka_tests::Broker;

use super::drain::Drain;
use super::{Workload, peak_memory};
use crate::contestants::Contestant;
use crate::job::Work;
use crate::order::{CUSTOMERS, MANY_PARTITIONS};
use crate::report::Figure;

pub struct Idle<'a>(Drain<'a>);

impl<'a> Idle<'a> {
    pub fn new(broker: &'a Broker) -> Self {
        // Enough for every partition to have had messages.
        Self(Drain::over(MANY_PARTITIONS, broker, 3 * CUSTOMERS as u64))
    }
}

impl Workload for Idle<'_> {
    fn title(&self) -> String {
        "idle, 1,000 partitions".into()
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let outcome = self.0.outcome(contestant, Work::ThenIdle)?;
        let share = Figure { unit: "% of a core", decimals: 2, value: outcome.idle_cores * 100.0 };
        Ok(vec![share, peak_memory(&outcome)])
    }
}
