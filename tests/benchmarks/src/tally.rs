//! The work that every contestant does with an order.

use std::time::Instant;

use karafka_tests::{cpu_time, peak_resident_bytes};

use crate::job::Outcome;
use crate::order::{CUSTOMERS, Order};

/// What one thread or task has handled. It shares nothing, so it favours no design.
pub struct Tally {
    count: u64,
    checksum: u64,
    out_of_order: u64,
    last_id_by_customer: Vec<u64>,
    latencies_micros: Vec<u64>,
    first_finished: Option<Instant>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            count: 0,
            checksum: 0,
            out_of_order: 0,
            last_id_by_customer: vec![0; CUSTOMERS],
            latencies_micros: Vec::new(),
            first_finished: None,
        }
    }
}

impl Tally {
    pub fn count(&self) -> u64 {
        self.count
    }

    /// `called_micros` is when the contestant got the message, if the job is timed.
    #[inline]
    pub fn record(&mut self, order: &Order, called_micros: Option<u64>) {
        self.count += 1;
        self.checksum = self.checksum.wrapping_add(order.checksum());
        let last_id = &mut self.last_id_by_customer[order.customer_number()];
        self.out_of_order += u64::from(order.id <= *last_id);
        *last_id = order.id;
        if let Some(called) = called_micros.filter(|_| order.sent_micros != 0) {
            self.latencies_micros.push(called.saturating_sub(order.sent_micros));
        }
        self.first_finished.get_or_insert_with(Instant::now);
    }
}

/// Sums the tallies of a process that has done its job.
pub fn outcome(tallies: &[Tally], last_finished: Instant) -> Outcome {
    let first_finished = tallies.iter().filter_map(|tally| tally.first_finished).min();
    Outcome {
        count: tallies.iter().map(|tally| tally.count).sum(),
        checksum: tallies.iter().fold(0, |sum, tally| sum.wrapping_add(tally.checksum)),
        out_of_order: tallies.iter().map(|tally| tally.out_of_order).sum(),
        seconds: (last_finished - first_finished.unwrap_or(last_finished)).as_secs_f64(),
        latencies_micros: tallies.iter().flat_map(|t| &t.latencies_micros).copied().collect(),
        cpu_seconds: cpu_time().as_secs_f64(),
        peak_resident_bytes: peak_resident_bytes(),
    }
}
