//! How fast a backlog is read and decoded.

use anyhow::Result;
use karafka_tests::{Broker, Topic};

use super::{Workload, with_costs};
use crate::contestants::Contestant;
use crate::job::{Run, Work};
use crate::order::{Orders, PARTITIONS};
use crate::report::Figure;

pub const CONTESTANTS: &[Contestant] = &[
    Contestant::TunedLoop,
    Contestant::Loop,
    Contestant::Karafka,
    Contestant::Scraped,
    Contestant::BulkLanes,
];

pub struct Drain<'a> {
    name: &'static str,
    contestants: &'static [Contestant],
    pub broker: &'a Broker,
    topic: Topic,
    pub written: Orders,
}

impl<'a> Drain<'a> {
    pub fn new(
        name: &'static str,
        contestants: &'static [Contestant],
        broker: &'a Broker,
        messages: Option<u64>,
    ) -> Self {
        let topic = broker.topic(PARTITIONS);
        let writer = topic.writer(&super::BACKLOG);
        let mut written = Orders::over(PARTITIONS);
        (0..messages.unwrap_or(4_000_000)).for_each(|_| writer.write(&written.next(0)));
        writer.flush();
        Self { name, contestants, broker, topic, written }
    }

    pub fn run_with(&self, contestant: Contestant, work: Work) -> Result<Vec<Figure>> {
        let run = Run::start(contestant, self.broker, &self.topic, self.written.count, work)?;
        let outcome = run.finish(&self.written)?;
        let value = outcome.count as f64 / outcome.seconds / 1e3;
        Ok(with_costs([Figure { unit: "thousand msg/s", decimals: 0, value }], &outcome))
    }
}

impl Workload for Drain<'_> {
    fn title(&self) -> String {
        format!("{}, {} messages", self.name, self.written.count)
    }

    fn contestants(&self) -> &'static [Contestant] {
        self.contestants
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        self.run_with(contestant, Work::Nothing)
    }
}
