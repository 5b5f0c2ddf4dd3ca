//! Stand-ins for a payment provider, a mail server and a database.
//!
//! They note every call, so that the demo can tell whether anything was lost or repeated. Real ones
//! should ignore an order id that they have seen: after a crash, the last orders come again.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::bail;
use karafka::FromState;

use crate::shop::{Order, Receipt};

static IS_HUSHED: AtomicBool = AtomicBool::new(false);

/// Prints what a consumer has done, unless there is too much of it to read.
pub fn tell(line: String) {
    if !IS_HUSHED.load(Ordering::Relaxed) {
        println!("{line}");
    }
}

pub fn hush() {
    IS_HUSHED.store(true, Ordering::Relaxed);
}

/// The app's state. A consumer's `#[state]` field is filled from the field of the same type.
#[derive(Clone, Default, FromState)]
pub struct Services {
    pub bank: Bank,
    pub mailer: Mailer,
    pub books: Books,
}

#[derive(Clone, Default)]
pub struct Bank {
    calls: Arc<AtomicU64>,
    /// Order ids and cents.
    pub charges: Journal<(u64, u64)>,
}

impl Bank {
    /// Fails the fifth time it is called, to show a retry.
    pub async fn charge(&self, order: u64, cents: u64) -> anyhow::Result<()> {
        if self.calls.fetch_add(1, Ordering::Relaxed) == 4 {
            bail!("the bank did not answer");
        }
        self.charges.add((order, cents));
        Ok(())
    }
}

#[derive(Clone, Default)]
pub struct Mailer {
    /// Order ids.
    pub sent: Journal<u64>,
}

impl Mailer {
    pub async fn send(&self, receipt: Receipt) {
        self.sent.add(receipt.order);
    }
}

#[derive(Clone, Default)]
pub struct Books {
    /// Order ids and cents.
    pub entries: Journal<(u64, u64)>,
}

impl Books {
    pub async fn record(&self, orders: &[Order]) {
        for order in orders {
            self.entries.add((order.id, order.cents));
        }
    }
}

/// A list that its clones share.
#[derive(Clone, Default)]
pub struct Journal<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Ord> Journal<T> {
    pub fn add(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn sorted(&self) -> Vec<T> {
        let mut entries = self.0.lock().unwrap().clone();
        entries.sort();
        entries
    }
}
