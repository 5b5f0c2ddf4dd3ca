//! Transactions: each order's invoice is committed together with the order's offset.
//!
//! The embedded broker shows aborted records to every reader, so no failure is staged here.

use karafka::prelude::*;

#[karafka::routes]
#[consumer_group("billing")]
mod billing {
    use super::*;

    #[topic("orders")]
    #[transactional]
    #[karafka::consumer(payload = u64)]
    struct Invoice;

    impl Consumer for Invoice {
        async fn consume(&mut self, batch: &Batch<u64>, ctx: &Ctx) -> karafka::Result {
            let mut invoices = Vec::new();
            for order in batch {
                let with_tax = order.payload()? * 120 / 100;
                invoices.push(Record::new("invoices").key("c-7").json(&with_tax)?);
            }
            // Returning `Ok` commits them, and anything else aborts them.
            ctx.producer().send_all(invoices).await?;
            Ok(())
        }
    }

    #[topic("invoices")]
    #[karafka::consumer(payload = u64)]
    struct Book;

    impl Consumer for Book {
        async fn consume(&mut self, batch: &Batch<u64>, _: &Ctx) -> karafka::Result {
            for invoice in batch {
                crate::stage::show(format!("booked {}", invoice.payload()?));
            }
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let app = crate::stage::start(billing::routes()).await?;
    for cents in ["100", "200", "300"] {
        app.producer().send(Record::new("orders").key("c-7").payload(cents)).await?;
        crate::stage::await_lines(1).await?;
    }
    crate::stage::stop(app).await
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn an_aborted_invoice_is_written_once() {
    let app = karafka::testing::TestApp::new(billing::routes()).await;
    app.abort_next_transaction();
    app.send(Record::new("orders").payload("100"));
    app.settle().await;
    assert_eq!(app.failures().len(), 1);
    assert_eq!(Vec::from_iter(app.records("invoices").iter().map(|it| it.json::<u64>())), [120]);
}
