//! Runs the shop on the embedded broker until a dozen orders are handled, and checks the result.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use karafka::{App, Config, Event, PartitionId};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::feed::place_orders;
use crate::services::Services;
use crate::shop::{self, euros};

/// What the app's events have told so far.
#[derive(Default)]
struct Progress {
    committed: BTreeMap<PartitionId, i64>,
    failures: usize,
}

impl Progress {
    fn note(&mut self, event: &Event) {
        match event {
            Event::Committed { partition, offset, .. } => {
                self.committed.insert(partition.clone(), *offset);
            }
            Event::Failed { partition, failure, retry_in: Some(wait), .. } => {
                let (group, wait) = (partition.group(), wait.as_millis());
                println!("{group}  {partition} failed: {failure}; retrying in {wait} ms");
                self.failures += 1;
            }
            _ => {}
        }
    }

    /// The topics start empty, so an offset is also a number of messages.
    fn messages_committed(&self) -> usize {
        self.committed.values().sum::<i64>() as usize
    }
}

pub async fn run() -> anyhow::Result<()> {
    println!("Starting the shop on a broker inside this process.\n");
    let services = Services::default();
    let (reporter, mut progress) = watch::channel(Progress::default());
    let app = App::with_state(shop::routes(), services.clone())
        .config(Config::new().embedded().shutdown_timeout(Duration::from_secs(4)))
        .on_event(move |event| reporter.send_modify(|progress| progress.note(event)))
        .start()
        .await?;

    let work = async {
        let orders = place_orders(app.producer(), 1).await?;
        // Both groups read each order, and one reads its receipt.
        let expected = 3 * orders.len();
        progress.wait_for(|it| it.messages_committed() >= expected).await?;
        anyhow::Ok(orders)
    };
    let orders = timeout(Duration::from_secs(10), work).await;
    app.stop();
    app.wait().await?;
    let orders = orders.context("the orders were not handled within 10 seconds")??;

    let ids: Vec<_> = orders.iter().map(|order| order.id).collect();
    let amounts: Vec<_> = orders.iter().map(|order| (order.id, order.cents)).collect();
    let Services { bank, mailer, books } = services;
    let progress = progress.borrow();
    ensure!(bank.charges.sorted() == amounts, "the charges do not match the orders");
    ensure!(mailer.sent.sorted() == ids, "the receipts do not match the orders");
    ensure!(books.entries.sorted() == amounts, "the books do not match the orders");
    ensure!(progress.failures == 1, "{} calls failed, not one", progress.failures);

    let (count, total) = (orders.len(), euros(orders.iter().map(|it| it.cents).sum()));
    println!("\nChecked: {count} orders worth {total} were each charged, mailed and booked once.");
    println!("One failure was retried, every offset is committed, and the app stopped cleanly.");
    println!("\nThe code is in examples/src/shop.rs. To watch it on the dashboard:");
    println!("  cargo run -- live");
    println!("For a real cluster:");
    println!("  cargo run -- --brokers localhost:9092");
    println!("  cargo run -- feed --brokers localhost:9092");
    Ok(())
}
