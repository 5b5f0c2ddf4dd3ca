//! An app with lanes, dead letters and offset metadata, as a user writes one.

use karafka::prelude::*;

#[derive(serde::Deserialize)]
struct Order {
    customer: String,
    cents: u64,
}

#[derive(Clone)]
struct Pool;

impl Pool {
    async fn charge(&self, order: &Order) -> std::io::Result<u64> {
        Ok(order.cents)
    }
}

#[karafka::consumer(payload = Order, offset_metadata = u64)]
struct Revenue {
    cents: u64,
}

impl Consumer for Revenue {
    async fn consume(&mut self, batch: &Batch<Order>, ctx: &Ctx<u64>) -> karafka::Result {
        for message in batch {
            self.cents += message.payload()?.cents;
            ctx.checkpoint(message, &self.cents)?;
        }
        Ok(())
    }
}

#[karafka::routes(state = Pool)]
mod app {
    #[consumer_group("billing")]
    #[multiplexing(min = 1, max = 4)]
    mod billing {
        use crate::pass::shop::*;

        #[topic("orders")]
        #[virtual_partitions(max = 16, by = |m| Ok(m.payload()?.customer))]
        #[dead_letter_queue("orders.dlq", max_retries = 3)]
        #[karafka::consumer(payload = Order)]
        struct Charge {
            #[state]
            db: Pool,
        }

        impl Consumer for Charge {
            async fn consume(&mut self, batch: &Batch<Order>, ctx: &Ctx) -> karafka::Result {
                for message in batch {
                    ctx.check_stop()?;
                    self.db.charge(&message.payload()?).await?;
                    ctx.mark(message);
                }
                Ok(())
            }
        }
    }

    #[consumer_group("reports")]
    mod reports {
        #[topic("orders")]
        #[offset_metadata(cache = true)]
        type Revenue = crate::pass::shop::Revenue;
    }
}

#[test]
fn two_groups_read_the_orders() {
    super::assert_topics(app::routes(), &["orders", "orders"]);
}
