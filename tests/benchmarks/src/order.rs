//! The messages of every workload.

use std::time::{SystemTime, UNIX_EPOCH};

use karafka_tests::RawRecord;
use serde::{Deserialize, Serialize};

pub const CUSTOMERS: usize = 10_000;
pub const PARTITIONS: i32 = 16;
pub const MANY_PARTITIONS: i32 = 1000;
const SEED: u64 = 0x6b61_666b;
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// About 100 bytes as JSON. The customer is the key.
#[derive(Serialize, Deserialize, prost::Message)]
pub struct Order {
    /// Rises from 1 in the order of writing.
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string)]
    pub customer: String,
    #[prost(string)]
    pub sku: String,
    #[prost(uint32)]
    pub quantity: u32,
    #[prost(uint64)]
    pub cents: u64,
    /// When it was sent, or 0 if its latency is not measured.
    #[prost(uint64)]
    pub sent_micros: u64,
}

impl Order {
    #[inline]
    pub fn customer_number(&self) -> usize {
        self.customer[2..].parse().expect("a customer is `c-` and a number")
    }

    /// This order's share of a run's checksum, which is a wrapping sum.
    #[inline]
    pub fn checksum(&self) -> u64 {
        let fields = self.cents * u64::from(self.quantity) + self.sku.len() as u64;
        self.id.wrapping_mul(SPREAD) ^ fields
    }
}

/// A payload's share of the checksum of a run that does not decode: the eight bytes from the first
/// digit of the id, and the length.
#[inline]
pub fn raw_checksum(payload: &[u8]) -> u64 {
    let id = payload[r#"{"id":"#.len()..].first_chunk().expect("an order is longer");
    u64::from_le_bytes(*id).wrapping_mul(SPREAD) ^ payload.len() as u64
}

/// The same orders in every run, with the totals that a contestant must arrive at.
pub struct Orders {
    random: fastrand::Rng,
    partitions: i32,
    pub count: u64,
    pub checksum: u64,
    pub raw_checksum: u64,
}

impl Orders {
    pub fn over(partitions: i32) -> Self {
        let random = fastrand::Rng::with_seed(SEED);
        Self { random, partitions, count: 0, checksum: 0, raw_checksum: 0 }
    }

    /// The next order, of any customer.
    pub fn next(&mut self, sent_micros: u64) -> RawRecord {
        let customer = self.random.usize(..CUSTOMERS);
        self.next_of(customer, sent_micros)
    }

    /// The next order, of this customer. Consecutive customers are on consecutive partitions.
    pub fn next_of(&mut self, customer: usize, sent_micros: u64) -> RawRecord {
        let order = self.order_of(customer, sent_micros);
        let json = serde_json::to_vec(&order).expect("an order is plain data");
        self.raw_checksum = self.raw_checksum.wrapping_add(raw_checksum(&json));
        RawRecord::new(customer as i32 % self.partitions, json).with_key(order.customer)
    }

    /// As [`next`](Self::next), but not encoded, and with its partition.
    pub fn next_order(&mut self) -> (i32, Order) {
        let customer = self.random.usize(..CUSTOMERS);
        (customer as i32 % self.partitions, self.order_of(customer, 0))
    }

    fn order_of(&mut self, customer: usize, sent_micros: u64) -> Order {
        self.count += 1;
        let order = Order {
            id: self.count,
            customer: format!("c-{customer:05}"),
            sku: format!("sku-{:07}", self.random.u32(..1_000_000)),
            quantity: self.random.u32(1..10),
            cents: self.random.u64(100..1_000_000),
            sent_micros,
        };
        self.checksum = self.checksum.wrapping_add(order.checksum());
        order
    }
}

/// The wall clock, which the sender and the contestant share.
pub fn now_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}
