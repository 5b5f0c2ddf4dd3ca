//! How soon a consumer that keeps up is handed a message.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use karafka_tests::Broker;

use super::{Workload, with_costs};
use crate::contestants::Contestant;
use crate::job::{Run, Work};
use crate::order::{Orders, PARTITIONS, now_micros};
use crate::report::{Figure, quantile};

const INTERVAL: Duration = Duration::from_millis(1);

pub struct Latency<'a> {
    broker: &'a Broker,
    messages: u64,
}

impl<'a> Latency<'a> {
    pub fn new(broker: &'a Broker, messages: u64) -> Self {
        Self { broker, messages }
    }
}

impl Workload for Latency<'_> {
    fn title(&self) -> String {
        format!("latency, {} messages", self.messages)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let topic = self.broker.topic(PARTITIONS);
        let writer = topic.writer(&[
            ("linger.ms", "0"),
            ("max.in.flight", "5"),
            ("enable.idempotence", "true"),
            ("socket.nagle.disable", "true"),
        ]);
        // Once an untimed order on each partition is committed, the contestant is fetching them all.
        let mut written = Orders::over(PARTITIONS);
        (0..PARTITIONS as usize).for_each(|customer| writer.write(&written.next_of(customer, 0)));
        writer.flush();
        let run =
            Run::start(contestant, self.broker, &topic, written.count + self.messages, Work::Time)?;
        run.wait_until_caught_up();

        let mut due = Instant::now();
        for _ in 0..self.messages {
            due += INTERVAL;
            sleep(due.saturating_duration_since(Instant::now()));
            writer.write(&written.next(now_micros()));
        }
        writer.flush();
        let outcome = run.finish(&written)?;
        drop(writer);
        topic.delete();

        let mut millis: Vec<f64> =
            outcome.latencies_micros.iter().map(|&t| t as f64 / 1e3).collect();
        ensure!(millis.len() as u64 == self.messages, "{} orders were timed", millis.len());
        millis.sort_by(f64::total_cmp);
        let figures = [("median ms", 0.5), ("99th percentile ms", 0.99)].map(|(unit, fraction)| {
            Figure { unit, decimals: 2, value: quantile(&millis, fraction) }
        });
        Ok(with_costs(figures, &outcome))
    }
}
