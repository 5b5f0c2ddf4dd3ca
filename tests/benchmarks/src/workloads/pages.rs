//! How long the dashboard's pages take, for a route with 2,000 partitions.

use anyhow::Result;
use karafka_tests::{Broker, Topic};

use super::Workload;
use super::drain::Drain;
use crate::contestants::Contestant;
use crate::job::{Entrance, Run, Work};
use crate::report::Figure;

/// In the order of the contestant's times.
const UNITS: [&str; 6] = [
    "ms to the first figures",
    "overview ms",
    "route ms",
    "orders ms",
    "messages ms",
    "ms to search all",
];

pub struct Pages<'a>(Drain<'a>);

impl<'a> Pages<'a> {
    pub fn new(broker: &'a Broker) -> Self {
        Self(Drain::over(2000, broker, 30_000))
    }
}

impl Workload for Pages<'_> {
    fn title(&self) -> String {
        "pages, 2,000 partitions".into()
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let Drain { broker, topic, written, .. } = &self.0;
        let (entrance, group) = (Entrance::plaintext(broker.address()), broker.group());
        // Otherwise the first figures wait until the app looks for this topic again.
        let control = format!("{}.control", group.id());
        Topic::create_with(&broker.address(), &control, 2, &[("cleanup.policy", "compact")]);
        let run =
            Run::start_at(entrance, contestant, group, topic, written.count, Work::ThenBrowse)?;
        let times = UNITS.into_iter().zip(run.finish(written)?.latencies_micros);
        Ok(times
            .map(|(unit, micros)| Figure { unit, decimals: 0, value: micros as f64 / 1e3 })
            .collect())
    }
}
