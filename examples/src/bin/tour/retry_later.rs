//! Retry later: one customer's card is busy, and only that customer's payments wait.

use karafka::prelude::*;

use crate::stage;

#[karafka::routes]
#[consumer_group("billing")]
mod billing {
    use super::*;

    #[topic("payments")]
    #[retry_later("1s", "2s")]
    #[dead_letter_queue("payments.dlq")]
    #[batch(max = 1)]
    #[karafka::consumer(payload = u32, key = String)]
    struct Pay;

    impl Consumer for Pay {
        async fn consume(&mut self, batch: &Batch<u32, String>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                let (customer, cents) = (message.key()?, message.payload()?);
                if cents == 100 && ctx.attempt() < 3 {
                    return Err(Error::transient(format!("the card of {customer} is busy")));
                }
                stage::show(format!("paid {cents} for {customer}"));
            }
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let app = stage::start(billing::routes()).await?;
    let payments = [("ann", "100"), ("bob", "200"), ("ann", "300"), ("bob", "400")];
    let record =
        |(customer, cents)| Record::new("payments").partition(0).key(customer).payload(cents);
    app.producer().send_all(payments.map(record)).await?;
    stage::await_lines(4).await?;
    stage::stop(app).await
}
