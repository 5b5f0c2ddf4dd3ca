//! The service's side towards Kafka.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use karafka::prelude::*;

#[karafka::contract("deposits", key = String, payload = u32)]
#[declare(partitions = 4)]
pub struct Deposits;

/// Stands for a database, which consumers and HTTP handlers share.
#[derive(Clone, Default)]
pub struct Balances(Arc<Mutex<HashMap<String, u64>>>);

impl Balances {
    pub fn of(&self, account: &str) -> u64 {
        self.0.lock().unwrap().get(account).copied().unwrap_or(0)
    }

    fn add(&self, account: String, cents: u32) {
        *self.0.lock().unwrap().entry(account).or_default() += u64::from(cents);
    }
}

#[karafka::routes(state = Balances)]
#[consumer_group("accounts")]
pub mod table {
    use super::*;

    #[topic(contract = Deposits)]
    #[karafka::consumer(contract = Deposits)]
    struct AddUp {
        #[state]
        balances: Balances,
    }

    impl Consumer for AddUp {
        async fn consume(&mut self, batch: &Batch<u32, String>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                self.balances.add(message.key()?, message.payload()?);
                ctx.mark(message);
            }
            Ok(())
        }
    }
}
