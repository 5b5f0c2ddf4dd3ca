// A consumer that names its payload's type in place of the contract.

use karafka::prelude::*;

pub struct Order;

#[karafka::consumer(contract = Order)]
pub struct Charge;

impl Consumer for Charge {
    async fn consume(&mut self, _: &Batch<Order>, _: &Ctx) -> karafka::Result {
        Ok(())
    }
}

fn main() {}
