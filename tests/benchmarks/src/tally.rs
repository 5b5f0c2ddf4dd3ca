//! The work that every contestant does with an order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use karafka_tests::{cpu_time, peak_resident_bytes};

use crate::job::{Job, Outcome, Work};
use crate::order::{CUSTOMERS, Order, Orders, PARTITIONS, raw_checksum};

/// How many messages may sleep at once, and for how long each does.
pub const AT_ONCE: usize = 100;
const SLEEP: Duration = Duration::from_millis(10);
/// Long enough for the last commit.
const SETTLING: Duration = Duration::from_secs(2);
const IDLING: Duration = Duration::from_secs(10);

/// What one thread or task has handled. It takes no lock, so it favours no design.
pub struct Tally {
    count: u64,
    checksum: u64,
    out_of_order: u64,
    last_id_by_customer: Arc<[AtomicU64]>,
    latencies_micros: Vec<u64>,
    /// Each with its customer, and as long as it really was.
    sleeps: Vec<(usize, Duration)>,
    began: Option<Instant>,
}

impl Default for Tally {
    fn default() -> Self {
        Self::new((0..CUSTOMERS).map(|_| AtomicU64::new(0)).collect())
    }
}

impl Tally {
    fn new(last_id_by_customer: Arc<[AtomicU64]>) -> Self {
        let (count, checksum, out_of_order, latencies_micros, sleeps, began) = Default::default();
        Self { count, checksum, out_of_order, last_id_by_customer, latencies_micros, sleeps, began }
    }

    /// An empty tally that checks each customer's order together with this one.
    pub fn sibling(&self) -> Self {
        Self::new(self.last_id_by_customer.clone())
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether it has seen each of these once, in each customer's order.
    pub fn has_exactly(&self, orders: &Orders) -> bool {
        (self.count, self.checksum, self.out_of_order) == (orders.count, orders.checksum, 0)
    }

    /// `called_micros` is when the contestant got the message, if the job is timed.
    #[inline]
    pub fn record(&mut self, order: &Order, called_micros: Option<u64>) {
        self.add(order.customer_number(), order.id, order.checksum());
        if let Some(called) = called_micros.filter(|_| order.sent_micros != 0) {
            self.latencies_micros.push(called.saturating_sub(order.sent_micros));
        }
    }

    /// Without decoding, the partition stands for the customer, and the offset for the id.
    #[inline]
    pub fn record_raw(&mut self, partition: i32, offset: i64, payload: &[u8]) {
        self.add(partition as usize, offset as u64 + 1, raw_checksum(payload));
    }

    #[inline]
    fn add(&mut self, customer: usize, id: u64, checksum: u64) {
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(checksum);
        let last_id = &self.last_id_by_customer[place(customer)];
        self.out_of_order += u64::from(id <= last_id.load(Relaxed));
        last_id.store(id, Relaxed);
        self.began.get_or_insert_with(Instant::now);
    }

    pub fn record_slept(&mut self, order: &Order, slept: Range<Instant>) {
        self.began = Some(self.began.map_or(slept.start, |began| began.min(slept.start)));
        self.sleeps.push((order.customer_number(), slept.end - slept.start));
        self.record(order, None);
    }
}

/// Keeps a partition's customers together, so that threads do not write to each other's cache lines.
#[inline]
fn place(customer: usize) -> usize {
    const GROUPS: usize = PARTITIONS as usize;
    customer % GROUPS * (CUSTOMERS / GROUPS) + customer / GROUPS
}

/// The wait of one keyed message.
pub async fn sleep() -> Range<Instant> {
    let start = Instant::now();
    tokio::time::sleep(SLEEP).await;
    start..Instant::now()
}

/// The share of a core that the process uses while it has nothing to do, if the job asks for that.
pub async fn idle_cores(job: &Job) -> f64 {
    if job.work != Work::ThenIdle {
        return 0.0;
    }
    tokio::time::sleep(SETTLING).await;
    let (start, used) = (Instant::now(), cpu_time());
    tokio::time::sleep(IDLING).await;
    (cpu_time() - used).div_duration_f64(start.elapsed())
}

/// Sums the tallies of a process that has done its job.
pub fn outcome(tallies: &[Tally], last_finished: Instant) -> Outcome {
    let began = tallies.iter().filter_map(|tally| tally.began).min();
    let mut slept = vec![0.0; CUSTOMERS];
    for (customer, sleep) in tallies.iter().flat_map(|tally| &tally.sleeps) {
        slept[*customer] += sleep.as_secs_f64();
    }
    Outcome {
        count: tallies.iter().map(|tally| tally.count).sum(),
        checksum: tallies.iter().fold(0, |sum, tally| sum.wrapping_add(tally.checksum)),
        out_of_order: tallies.iter().map(|tally| tally.out_of_order).sum(),
        seconds: (last_finished - began.unwrap_or(last_finished)).as_secs_f64(),
        latencies_micros: tallies.iter().flat_map(|t| &t.latencies_micros).copied().collect(),
        slept_seconds: slept.iter().sum(),
        busiest_key_seconds: slept.into_iter().fold(0.0, f64::max),
        idle_cores: 0.0,
        table: None,
        cpu_seconds: cpu_time().as_secs_f64(),
        peak_resident_bytes: peak_resident_bytes(),
    }
}
