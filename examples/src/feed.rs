//! Places orders.

use std::env;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail};
use karafka::{Config, Producer};
use tokio::time::timeout;

use crate::shop::{Order, Orders};

pub const CUSTOMERS: [&str; 4] = ["ada", "bjarne", "grace", "linus"];
pub const ITEMS: [(&str, u64); 3] = [("tea", 450), ("a teapot", 2900), ("biscuits", 325)];

/// The `feed` command.
pub async fn run() -> anyhow::Result<()> {
    let arguments: Vec<_> = env::args_os().skip(2).collect();
    let config = match &arguments[..] {
        [] => Config::load()?,
        [flag, brokers] if flag == "--brokers" => {
            Config::load()?.brokers(brokers.to_string_lossy())
        }
        _ => bail!("write `feed --brokers host:port`"),
    };
    let producer = Producer::new(&config)?;
    // The clock keeps the ids of one run apart from those of the next.
    let first_id = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
    let orders =
        timeout(Duration::from_secs(10), place_orders(&producer, first_id)).await.context(
            "no broker took the orders within 10 seconds; is one running at that address?",
        )??;
    println!("Placed {} orders.", orders.len());
    Ok(())
}

/// Has every customer order every item, and returns once the broker has the orders.
pub async fn place_orders(producer: &Producer, first_id: u64) -> anyhow::Result<Vec<Order>> {
    let (mut orders, mut records) = (Vec::new(), Vec::new());
    for (item, cents) in ITEMS {
        for customer in CUSTOMERS {
            let id = first_id + orders.len() as u64;
            let order = Order { id, item: item.into(), cents };
            records.push(Orders::record(&order).key(customer));
            orders.push(order);
        }
    }
    producer.send_all(records).await?;
    Ok(orders)
}
