//! Virtual partitions: twenty seconds of waiting on one partition are over in one, and each
//! customer's orders stay in order.

use std::collections::HashMap;
use std::time::Duration;

use karafka::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Order {
    customer: String,
    number: u32,
}

#[karafka::routes]
#[consumer_group("billing")]
mod billing {
    use super::*;

    #[topic("orders")]
    #[virtual_partitions(max = 20, by = |m| Ok(m.payload()?.customer))]
    #[karafka::consumer(payload = Order)]
    struct Charge;

    impl Consumer for Charge {
        async fn consume(&mut self, batch: &Batch<Order>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                let Order { customer, number } = message.payload()?;
                tokio::time::sleep(Duration::from_millis(200)).await;

                // A customer can move between lanes, so what is known of them is shared.
                let mut charged = ctx.shared::<HashMap<String, Vec<u32>>>().await;
                let numbers = charged.entry(customer.clone()).or_default();
                numbers.push(number);
                if numbers.len() == 5 {
                    println!("{customer}: charged for {numbers:?}");
                }
                ctx.mark(message);
            }
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let orders = (0..100).map(|n| Order { customer: format!("c-{}", n % 20), number: n / 20 + 1 });
    let records = orders.map(|order| Record::new("orders").json(&order));
    crate::stage::play(billing::routes(), records.collect::<Result<_, _>>()?, 100).await
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn twenty_customers_are_charged_side_by_side() {
    let app = karafka::testing::TestApp::new(billing::routes()).await;
    for n in 0..20 {
        let order = Order { customer: format!("c-{n}"), number: 1 };
        app.send(Record::new("orders").json(&order).unwrap());
    }
    let began = app.now();
    app.settle().await;
    assert_eq!(app.committed("billing", "orders", 0), Some(20));
    assert!(app.now() < began + Duration::from_millis(250));
}
