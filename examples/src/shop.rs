//! The shop's routes and consumers.
//!
//! ```text
//! orders --+--> Charge --> receipts --> SendReceipt      consumer group "billing"
//!          +--> Revenue                                  consumer group "reports"
//! ```

use karafka::Position;
use karafka::prelude::*;
use serde::{Deserialize, Serialize};

use crate::services::{Bank, Books, Mailer, Services, tell};

pub use table::routes;

/// What customers buy. The key is the customer, so each one's orders stay in order.
#[karafka::contract("orders", payload = Order, key = String)]
#[declare(partitions = 4)]
pub struct Orders;

/// One for each order that was charged.
#[karafka::contract("receipts", payload = Receipt, key = String)]
#[declare(partitions = 4)]
pub struct Receipts;

// A mistake in this table, such as a consumer of the wrong type or a misspelt option, does not compile.
#[karafka::routes(state = Services)]
mod table {
    #[consumer_group("billing")]
    mod billing {
        use crate::shop::*;

        #[topic(contract = Orders)]
        #[produces(Receipts)]
        #[retry(backoff = "500ms", max_backoff = "10s")]
        #[timeout("30s")]
        type Charging = Charge;

        #[topic(contract = Receipts)]
        type Mailing = SendReceipt;
    }

    // Each group gets every order, and keeps its own place.
    #[consumer_group("reports")]
    mod reports {
        use crate::shop::*;

        #[topic(contract = Orders)]
        #[batch(max = 1000)]
        type Booking = Revenue;
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Order {
    pub id: u64,
    pub item: String,
    pub cents: u64,
}

#[derive(Deserialize, Serialize)]
pub struct Receipt {
    pub order: u64,
    pub text: String,
}

/// Charges each order, and produces its receipt.
#[karafka::consumer(contract = Orders)]
pub struct Charge {
    #[state]
    bank: Bank,
}

impl Consumer for Charge {
    async fn consume(&mut self, batch: &Batch<Order, String>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            // Ends the call early if the app stops or the partition moves.
            ctx.check_stop()?;
            let (customer, order) = (message.key()?, message.payload()?);

            // After an error this partition waits for the backoff, while the others go on.
            let charged = self.bank.charge(order.id, order.cents).await;
            charged.map_err(Error::transient)?;
            let text = format!("{} for {}", order.item, euros(order.cents));
            tell(format!("billing  charged {customer}: {text} (attempt {})", ctx.attempt()));

            let receipt = Receipt { order: order.id, text };
            ctx.producer().send(Receipts::record(&receipt).key(&customer)).await?;

            // If a later order of this batch fails, the retry begins behind this one.
            ctx.mark(message);
        }
        Ok(())
    }
}

/// Mails each receipt. It marks nothing, since returning `Ok` finishes the whole batch.
#[karafka::consumer(contract = Receipts)]
pub struct SendReceipt {
    #[state]
    mailer: Mailer,
}

impl Consumer for SendReceipt {
    async fn consume(&mut self, batch: &Batch<Receipt, String>, _: &Ctx) -> karafka::Result {
        for message in batch {
            let (customer, receipt) = (message.key()?, message.payload()?);
            tell(format!("billing  mailed {customer} a receipt: {}", receipt.text));
            self.mailer.send(receipt).await;
        }
        Ok(())
    }
}

/// Collects orders across batches, and books them once a second.
///
/// Under manual marking an order is finished only when it is marked, so a crash cannot lose the
/// ones that are still in `unbooked`.
#[karafka::consumer(payload = Order, marking = manual, tick = "1s")]
pub struct Revenue {
    #[state]
    books: Books,
    unbooked: Vec<Order>,
    last: Option<Position>,
}

impl Consumer for Revenue {
    async fn consume(&mut self, batch: &Batch<Order>, _: &Ctx) -> karafka::Result {
        for message in batch {
            self.unbooked.push(message.payload()?);
            self.last = Some(message.position());
        }
        Ok(())
    }

    async fn tick(&mut self, ctx: &Ctx) -> karafka::Result {
        self.book(ctx).await;
        Ok(())
    }

    async fn closed(&mut self, ctx: &Ctx, reason: Closed) -> karafka::Result {
        // A lost partition may have a new owner already, who reads these orders again.
        if reason != Closed::Lost {
            self.book(ctx).await;
        }
        Ok(())
    }
}

impl Revenue {
    async fn book(&mut self, ctx: &Ctx) {
        let Some(last) = self.last.take() else { return };
        let orders = std::mem::take(&mut self.unbooked);
        self.books.record(&orders).await;
        ctx.mark_through(last);

        let total = euros(orders.iter().map(|order| order.cents).sum());
        tell(format!("reports  booked {total} from partition {}", ctx.partition()));
    }
}

pub fn euros(cents: u64) -> String {
    format!("{}.{:02} EUR", cents / 100, cents % 100)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use karafka::testing::TestApp;

    use super::*;

    async fn shop_with_orders(count: u64) -> (TestApp, Services) {
        let services = Services::default();
        let app = TestApp::with_state(routes(), services.clone()).await;
        for id in 0..count {
            let order = Order { id, item: "tea".into(), cents: 450 };
            app.send(Orders::record(&order).key("c-7"));
        }
        app.settle().await;
        (app, services)
    }

    #[tokio::test(start_paused = true)]
    async fn each_order_is_charged_and_mailed_once_though_the_bank_fails() {
        let (app, services) = shop_with_orders(6).await;
        assert_eq!(app.failures()[0].to_string(), "the bank did not answer");
        assert_eq!(services.bank.charges.sorted().len(), 6);
        assert_eq!(services.mailer.sent.sorted(), [0, 1, 2, 3, 4, 5]);
        assert_eq!(app.records_of::<Receipts>()[0].payload().text, "tea for 4.50 EUR");
    }

    #[tokio::test(start_paused = true)]
    async fn a_crash_loses_no_order_that_waits_to_be_booked() {
        let (app, services) = shop_with_orders(2).await;
        assert_eq!(services.books.entries.sorted(), []);
        app.crash().await;
        app.advance(Duration::from_secs(2)).await;
        assert_eq!(services.books.entries.sorted(), [(0, 450), (1, 450)]);
    }
}
