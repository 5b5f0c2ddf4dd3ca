//! One partition on which every other message has a key that fails.

use anyhow::Result;
use karafka_tests::Broker;

use super::{BACKLOG, Workload, peak_memory};
use crate::contestants::{Contestant, parking};
use crate::job::{Run, Work};
use crate::order::{CUSTOMERS, Orders};
use crate::report::Figure;

pub struct Parked<'a> {
    pub broker: &'a Broker,
    pub parked: u64,
}

impl Workload for Parked<'_> {
    fn title(&self) -> String {
        format!("parked, {} messages under {CUSTOMERS} keys, and as many others", self.parked)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let (topic, mut orders) = (self.broker.topic(1), Orders::over(1));
        let writer = topic.writer(&BACKLOG);
        for number in 0..self.parked as usize {
            writer.write(&orders.next(0).with_key(format!(
                "{}{}",
                parking::FAILING,
                number % CUSTOMERS
            )));
            writer.write(&orders.next(0));
        }
        writer.flush();
        let outcome =
            Run::start(contestant, self.broker, &topic, orders.count, Work::Nothing)?.outcome()?;
        let seconds = |unit, at: usize| Figure {
            unit,
            decimals: 2,
            value: outcome.latencies_micros[at] as f64 / 1e6,
        };
        Ok(vec![
            seconds("s for a new owner to start", 1),
            seconds("s to park and handle the others", 0),
            seconds("s to handle the parked", 2),
            peak_memory(&outcome),
        ])
    }
}
