//! How well one partition is used when each message waits, and each key must stay in order.

use anyhow::Result;
use karafka_tests::{Broker, Topic};

use super::{Workload, with_costs};
use crate::contestants::Contestant;
use crate::job::{Run, Work};
use crate::order::{CUSTOMERS, Orders};
use crate::report::Figure;
use crate::tally::AT_ONCE;

/// The key of rank `n` is drawn in proportion to `n` to the power of `-skew`.
pub struct KeySet {
    name: &'static str,
    messages: u64,
    keys: usize,
    skew: f64,
}

pub const UNIFORM: KeySet = KeySet { name: "uniform", messages: 30_000, keys: 1000, skew: 0.0 };
pub const SKEWED: KeySet = KeySet { name: "skewed", messages: 30_000, keys: CUSTOMERS, skew: 0.7 };
pub const HOT: KeySet = KeySet { name: "hot", messages: 6000, keys: CUSTOMERS, skew: 1.0 };

pub struct Keyed<'a> {
    name: &'static str,
    broker: &'a Broker,
    topic: Topic,
    written: Orders,
}

impl<'a> Keyed<'a> {
    pub fn new(broker: &'a Broker, keys: &KeySet, messages: Option<u64>) -> Self {
        let cumulative = (1..=keys.keys).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-keys.skew);
            Some(*sum)
        });
        let cumulative: Vec<f64> = cumulative.collect();
        let topic = broker.topic(1);
        let writer = topic.writer(&super::BACKLOG);
        let (mut written, mut random) = (Orders::over(1), fastrand::Rng::with_seed(7));
        for _ in 0..messages.unwrap_or(keys.messages) {
            let drawn = random.f64() * cumulative[keys.keys - 1];
            writer.write(&written.next_of(cumulative.partition_point(|&sum| sum < drawn), 0));
        }
        writer.flush();
        Self { name: keys.name, broker, topic, written }
    }
}

impl Workload for Keyed<'_> {
    fn title(&self) -> String {
        format!("keyed, {}, {} messages", self.name, self.written.count)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let run =
            Run::start(contestant, self.broker, &self.topic, self.written.count, Work::Sleep)?;
        let outcome = run.finish(&self.written)?;
        let least = (outcome.slept_seconds / AT_ONCE as f64).max(outcome.busiest_key_seconds);
        let value = least / outcome.seconds;
        Ok(with_costs([Figure { unit: "efficiency", decimals: 3, value }], &outcome))
    }
}
