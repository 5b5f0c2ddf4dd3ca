//! Runs the shop on the embedded broker with steady traffic, one poison message and the dashboard.
//!
//! It adds a shipping department, so that each of the dashboard's pages has something to show.

use std::time::{Duration, SystemTime};

use karafka::Config;
use karafka::prelude::*;
use serde::{Deserialize, Serialize};

use crate::feed::{CUSTOMERS, ITEMS};
use crate::services::{self, Services};
use crate::shop::{self, Order, Orders, Receipt, Receipts};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize, Serialize)]
pub struct Address {
    city: String,
}

#[karafka::contract("addresses", payload = Address, key = String)]
pub struct Addresses;

#[karafka::contract("parcels", payload = Address, key = String)]
pub struct Parcels;

#[karafka::routes(state = Services)]
#[consumer_group("shipping")]
mod shipping {
    use super::*;

    #[topic(contract = Receipts)]
    #[produces(Parcels)]
    #[virtual_partitions(max = 4)]
    #[dead_letter_queue("receipts.dlq")]
    #[karafka::consumer(contract = Receipts)]
    struct Pack {
        #[lookup]
        addresses: Table<Addresses>,
    }

    impl Consumer for Pack {
        async fn consume(&mut self, batch: &Batch<Receipt, String>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                let (customer, receipt) = (message.key()?, message.payload()?);
                let Some(address) = self.addresses.get(&customer) else {
                    return Err(Error::permanent(format!(
                        "order {} has no address",
                        receipt.order
                    )));
                };
                ctx.producer().send(Parcels::record(&address).key(&customer)).await?;
                ctx.mark(message);
            }
            Ok(())
        }
    }

    #[scheduled_messages("reminders")]
    struct Reminders;

    #[recurring("call-courier", cron = "* * * * *")]
    #[karafka::component]
    struct CallCourier;

    impl Task for CallCourier {
        async fn run(&mut self, _: SystemTime, _: &Ctx) -> karafka::Result {
            println!("shipping  called the courier");
            Ok(())
        }
    }
}

/// The `live` command, which takes the dashboard's address.
pub async fn run() -> anyhow::Result<()> {
    let address = std::env::args().nth(2).unwrap_or("127.0.0.1:8081".into());
    services::hush();
    let app = App::with_state(shop::routes().merge(shipping::routes()), Services::default())
        .config(Config::load()?.embedded().dashboard(address))
        .start()
        .await?;
    let (producer, address) = (app.producer(), app.dashboard_address());
    address.inspect(|address| {
        println!("The shop is open, with its dashboard on {address}. Ctrl-C closes it.")
    });

    for (days, (customer, city)) in
        (1..).zip(CUSTOMERS.into_iter().zip(["London", "Aarhus", "New York", "Helsinki"]))
    {
        producer.send(Addresses::record(&Address { city: city.into() }).key(customer)).await?;
        let reminder = Record::new("emails").key(customer).json("How was the tea?")?;
        let due = SystemTime::now() + days * DAY;
        producer.schedule("reminders", format!("review-{customer}"), due, reminder).await?;
    }
    while app.table::<Addresses>().len() < CUSTOMERS.len() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }

    let (mut ticks, mut id) = (tokio::time::interval(Duration::from_millis(250)), 0);
    for tick in 0u32.. {
        ticks.tick().await;
        // Trade comes in waves, and now and then a stranger orders.
        let wave = 3.5 + 1.5 * (f64::from(tick) / 16.0).sin() + (f64::from(tick) / 5.0).sin();
        for _ in 0..wave as u32 {
            id += 1;
            let (item, cents) = ITEMS[id % ITEMS.len()];
            let customer = if id % 250 == 7 { "guest" } else { CUSTOMERS[id % CUSTOMERS.len()] };
            let order = Order { id: id as u64, item: item.into(), cents };
            producer.send(Orders::record(&order).key(customer)).await?;
        }
        if tick == 40 {
            let poison = r#"{"order": "A-1042", "text": "a teapot for 29.00 EUR"}"#;
            let record = Record::new("receipts").key("grace").header("sent-by", "old-checkout");
            producer.send(record.payload(poison)).await?;
            println!("A receipt that does not decode has come in. Skip it on the dashboard.");
        }
    }
    Ok(())
}
