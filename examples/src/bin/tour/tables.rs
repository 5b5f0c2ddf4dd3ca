//! A lookup table: orders are joined with the latest row of their customer.

use std::time::Duration;

use karafka::prelude::*;

#[karafka::contract("tiers", payload = String, key = String)]
pub struct Tiers;

#[karafka::routes]
#[consumer_group("shipping")]
mod shipping {
    use super::*;

    #[topic("orders")]
    #[karafka::consumer(payload = String)]
    struct Ship {
        #[lookup]
        tiers: Table<Tiers>,
    }

    impl Consumer for Ship {
        async fn consume(&mut self, batch: &Batch<String>, _: &Ctx) -> karafka::Result {
            for order in batch {
                let customer = order.payload()?;
                let tier = self.tiers.get(&customer);
                let tier = tier.as_deref().map_or("unknown", String::as_str);
                crate::stage::show(format!("shipped to {customer}, who is {tier}"));
            }
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let app = crate::stage::start(shipping::routes()).await?;
    let tier = |customer: &str, tier: &str| Tiers::record(&tier.to_owned()).key(customer);
    let changes = [
        tier("c-1", "silver"),
        tier("c-2", "silver"),
        Tiers::tombstone("c-2"),
        tier("c-1", "gold"),
    ];
    app.producer().send_all(changes.map(|record| record.partition(0))).await?;

    // A table follows its topic a moment behind.
    let tiers = app.table::<Tiers>();
    while tiers.get("c-1").is_none_or(|tier| *tier != "gold") {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    for customer in ["c-1", "c-2"] {
        app.producer().send(Record::new("orders").partition(0).json(customer)?).await?;
    }
    crate::stage::await_lines(2).await?;
    crate::stage::stop(app).await
}
