//! How fast a backlog is read and decoded.

use anyhow::Result;
use karafka_tests::{Broker, RawRecord, Topic};

use super::{Workload, with_rate};
use crate::contestants::Contestant;
use crate::job::{Entrance, Outcome, Run, Work};
use crate::order::{Orders, PARTITIONS};
use crate::report::Figure;

pub struct Drain<'a> {
    name: &'static str,
    pub broker: &'a Broker,
    entrance: Entrance,
    work: Work,
    pub topic: Topic,
    pub written: Orders,
}

impl<'a> Drain<'a> {
    pub const MESSAGES: u64 = 4_000_000;

    pub fn new(name: &'static str, broker: &'a Broker, messages: Option<u64>) -> Self {
        Self { name, ..Self::over(PARTITIONS, broker, messages.unwrap_or(Self::MESSAGES)) }
    }

    pub fn zstd(broker: &'a Broker, messages: Option<u64>) -> Self {
        let messages = messages.unwrap_or(Self::MESSAGES);
        Self { name: "drain with zstd", ..Self::compressed("zstd", PARTITIONS, broker, messages) }
    }

    /// Each message belongs to a trace of its own.
    pub fn traced(broker: &'a Broker, messages: Option<u64>) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let stamp = |mut record: RawRecord| {
            let parent = format!("00-{:032x}-{:016x}-01", random.u128(1..), random.u64(1..));
            record.headers.push(("traceparent".into(), Some(parent.into())));
            record
        };
        let messages = messages.unwrap_or(Self::MESSAGES);
        Self { name: "traces", ..Self::written_as(stamp, "lz4", PARTITIONS, broker, messages) }
    }

    pub fn at(self, entrance: Entrance) -> Self {
        Self { entrance, ..self }
    }

    pub fn doing(self, work: Work) -> Self {
        Self { work, ..self }
    }

    pub fn over(partitions: i32, broker: &'a Broker, messages: u64) -> Self {
        Self::compressed("lz4", partitions, broker, messages)
    }

    pub fn compressed(codec: &str, partitions: i32, broker: &'a Broker, messages: u64) -> Self {
        Self::written_as(|record| record, codec, partitions, broker, messages)
    }

    fn written_as(
        mut change: impl FnMut(RawRecord) -> RawRecord,
        codec: &str,
        partitions: i32,
        broker: &'a Broker,
        messages: u64,
    ) -> Self {
        let topic = broker.topic(partitions);
        let writer = topic.writer(&[&super::BACKLOG[..], &[("compression.type", codec)]].concat());
        let mut written = Orders::over(partitions);
        (0..messages).for_each(|_| writer.write(&change(written.next(0))));
        writer.flush();
        let entrance = Entrance::plaintext(broker.address());
        Self { name: "drain", broker, entrance, work: Work::Nothing, topic, written }
    }

    pub fn outcome(&self, contestant: Contestant, work: Work) -> Result<Outcome> {
        let (entrance, group) = (self.entrance.clone(), self.broker.group());
        let run =
            Run::start_at(entrance, contestant, group, &self.topic, self.written.count, work)?;
        run.finish(&self.written)
    }

    pub fn run_with(&self, contestant: Contestant, work: Work) -> Result<Vec<Figure>> {
        Ok(with_rate(&self.outcome(contestant, work)?))
    }
}

impl Workload for Drain<'_> {
    fn title(&self) -> String {
        format!("{}, {} messages", self.name, self.written.count)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        self.run_with(contestant, self.work.clone())
    }
}
