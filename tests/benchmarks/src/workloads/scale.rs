//! How the drain changes when its input grows: in messages, or in partitions.

use anyhow::Result;
use karafka_tests::Broker;

use super::drain::Drain;
use super::{Workload, peak_memory};
use crate::contestants::Contestant;
use crate::job::Work;
use crate::order::{MANY_PARTITIONS, PARTITIONS};
use crate::report::Figure;

/// The same drain on two inputs, one straight after the other.
pub struct Scale<'a> {
    title: String,
    inputs: [Drain<'a>; 2],
    /// For the ratio of the times, then each input's rate, then each input's memory.
    units: [&'static str; 5],
}

impl<'a> Scale<'a> {
    pub fn backlog(broker: &'a Broker, messages: Option<u64>) -> Self {
        let messages = messages.unwrap_or(1_000_000);
        Self {
            title: format!("backlog, {messages} messages and ten times as many"),
            inputs: [1, 10].map(|times| Drain::over(PARTITIONS, broker, messages * times)),
            units: [
                "times as long",
                "thousand msg/s",
                "the same, tenfold",
                "peak RSS MiB",
                "the same, tenfold",
            ],
        }
    }

    pub fn partitions(broker: &'a Broker, messages: Option<u64>) -> Self {
        let messages = messages.unwrap_or(Drain::MESSAGES);
        Self {
            title: format!("partitions, {messages} messages over 16 and over 1,000"),
            inputs: [PARTITIONS, MANY_PARTITIONS].map(|count| Drain::over(count, broker, messages)),
            units: [
                "times as long",
                "thousand msg/s",
                "the same, of 1,000",
                "peak RSS MiB",
                "the same, of 1,000",
            ],
        }
    }
}

impl Workload for Scale<'_> {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let [small, large] = &self.inputs;
        let small = small.outcome(contestant, Work::Nothing)?;
        let large = large.outcome(contestant, Work::Nothing)?;
        let values = [
            (large.seconds / small.seconds, 2),
            (small.thousands_a_second(), 0),
            (large.thousands_a_second(), 0),
            (peak_memory(&small).value, 0),
            (peak_memory(&large).value, 0),
        ];
        let figure = |(unit, (value, decimals))| Figure { unit, decimals, value };
        Ok(self.units.into_iter().zip(values).map(figure).collect())
    }
}
