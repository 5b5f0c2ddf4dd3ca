//! How long a lookup table takes to load, its memory, and the time of a lookup, at two sizes.

use anyhow::{Context, Result, ensure};
use karafka_tests::{Broker, Topic};

use super::{BACKLOG, Workload};
use crate::contestants::Contestant;
use crate::job::{Run, Work};
use crate::order::{Orders, PARTITIONS};
use crate::report::Figure;

const UNITS: [[&str; 3]; 2] = [
    ["seconds to load", "bytes/row", "ns/lookup"],
    ["seconds, tenfold", "bytes/row, tenfold", "ns/lookup, tenfold"],
];

pub struct Tables<'a> {
    broker: &'a Broker,
    /// Each with its number of rows.
    topics: [(Topic, u64); 2],
}

impl<'a> Tables<'a> {
    pub fn new(broker: &'a Broker, rows: Option<u64>) -> Self {
        let fill = |rows| {
            let (topic, mut orders) = (broker.topic(PARTITIONS), Orders::over(PARTITIONS));
            let writer = topic.writer(&BACKLOG);
            (1..=rows).for_each(|id: u64| writer.write(&orders.next(0).with_key(id.to_string())));
            writer.flush();
            (topic, rows)
        };
        Self { broker, topics: [1, 10].map(|times| fill(times * rows.unwrap_or(1_000_000))) }
    }
}

impl Workload for Tables<'_> {
    fn title(&self) -> String {
        format!("tables, {} rows and ten times as many", self.topics[0].1)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let mut figures = Vec::new();
        for ((topic, rows), units) in self.topics.iter().zip(UNITS) {
            let outcome =
                Run::start(contestant, self.broker, topic, *rows, Work::Nothing)?.outcome()?;
            ensure!(outcome.count == *rows, "it has {} of {rows} rows", outcome.count);
            let table = outcome.table.context("it measured no table")?;
            let bytes = table.bytes as f64 / *rows as f64;
            let values = [(outcome.seconds, 2), (bytes, 0), (table.lookup_nanos, 0)];
            let figure = |(unit, (value, decimals))| Figure { unit, decimals, value };
            figures.extend(units.into_iter().zip(values).map(figure));
        }
        Ok(figures)
    }
}
