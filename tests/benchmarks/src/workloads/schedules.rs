//! How late a scheduler is with a million schedules pending, and how soon it is back after a restart.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use karafka::{Config, Producer, Record};
use karafka_tests::{Broker, MIB, Topic};
use tokio::task::JoinSet;

use super::Workload;
use crate::contestants::Contestant;
use crate::job::{Run, Work};
use crate::order::{Order, Orders, PARTITIONS, now_micros};
use crate::output::Follower;
use crate::report::{Figure, quantile};

/// Order `n` is due `n` milliseconds after the start.
const PENDING: u64 = 1_000_000;
/// Time to write and to copy the schedules, before the first is due.
const LEAD: Duration = Duration::from_secs(40);
const AFTER_RESTART: u64 = 5000;

pub struct Schedules<'a> {
    broker: &'a Broker,
    timed: u64,
}

impl<'a> Schedules<'a> {
    pub fn new(broker: &'a Broker, timed: Option<u64>) -> Self {
        Self { broker, timed: timed.unwrap_or(20_000) }
    }

    /// In random order, which is the worst for the horizon.
    #[tokio::main]
    async fn write(&self, inbox: &Topic, target: &Topic, start_micros: u64) -> Result<()> {
        let mut orders = Orders::over(PARTITIONS);
        let schedule = |n| (n, orders.next(start_micros + n * 1000).payload.unwrap_or_default());
        let mut schedules: Vec<_> = (1..=PENDING).map(schedule).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut schedules);
        let config = Config::new().brokers(self.broker.address()).kafka("linger.ms", 20);
        let (producer, mut sending) = (Producer::new(&config)?, JoinSet::new());
        for (n, payload) in schedules {
            let (producer, inbox) = (producer.clone(), inbox.name().to_owned());
            let at: SystemTime = UNIX_EPOCH + Duration::from_micros(start_micros + n * 1000);
            let record = Record::new(target.name()).key(n.to_string()).payload(payload);
            sending.spawn(async move {
                producer.schedule(inbox, format!("order-{n}"), at, record).await
            });
            if sending.len() > 20_000 {
                sending.join_next().await.transpose()?.transpose()?;
            }
        }
        Ok(sending.join_all().await.into_iter().try_for_each(|sent| sent.map(drop))?)
    }
}

impl Workload for Schedules<'_> {
    fn title(&self) -> String {
        format!("schedules, {PENDING} pending and {} timed", self.timed)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let (inbox, target) =
            (self.broker.topic(contestant.schedule_partitions()), self.broker.topic(PARTITIONS));
        let start = |count| Run::start(contestant, self.broker, &inbox, count, Work::Nothing);
        // Whole milliseconds, as an envelope has them.
        let start_micros = (now_micros() + LEAD.as_micros() as u64) / 1000 * 1000;
        self.write(&inbox, &target, start_micros)?;
        let first = start(self.timed + 1000)?;
        let note = |seen: &mut Vec<(u64, f64)>, order: Order| {
            seen.push((order.id, (now_micros() as f64 - order.sent_micros as f64) / 1e3));
        };
        let follower = Follower::start(self.broker, &target, Vec::new(), note)?;
        first.wait_until_caught_up();
        ensure!(
            now_micros() < start_micros,
            "writing and loading the schedules took over {LEAD:?}: use an idle machine, or raise `LEAD`"
        );
        let first = first.outcome()?;
        let second = start(AFTER_RESTART)?.outcome()?;
        let mut seen = follower.finish()?;

        seen.sort_by_key(|&(id, _)| id);
        let ids = || seen.iter().map(|&(id, _)| id);
        ensure!(seen.len() as u64 == first.count + second.count, "{} orders came", seen.len());
        ensure!(ids().is_sorted_by(|a, b| a < b), "an order came twice");
        ensure!(ids().take(self.timed as usize).eq(1..=self.timed), "an order is missing");
        ensure!(seen.iter().all(|&(_, late)| late >= 0.0), "an order came early");
        let mut millis: Vec<_> =
            seen[..self.timed as usize].iter().map(|&(_, late)| late).collect();
        millis.sort_by(f64::total_cmp);
        let memory = first.peak_resident_bytes.max(second.peak_resident_bytes) as f64 / MIB as f64;
        let figures = [
            ("99th percentile ms late", 1, quantile(&millis, 0.99)),
            ("median ms late", 1, quantile(&millis, 0.5)),
            ("seconds to load", 2, second.seconds),
            ("peak RSS MiB", 0, memory),
        ];
        Ok(figures.map(|(unit, decimals, value)| Figure { unit, decimals, value }).into())
    }
}
