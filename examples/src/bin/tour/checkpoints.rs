//! Offset metadata: a total that is kept nowhere but beside the offset outlives its instance.

use karafka::prelude::*;

#[karafka::routes]
#[consumer_group("reports")]
mod reports {
    use super::*;

    #[topic("amounts")]
    #[karafka::consumer(payload = u64, offset_metadata = u64)]
    struct Total {
        cents: u64,
    }

    impl Consumer for Total {
        async fn initialized(&mut self, ctx: &Ctx<u64>) -> karafka::Result {
            if let Some(cents) = ctx.offset_metadata().await? {
                println!("a new instance resumes with {cents}");
                self.cents = cents;
            }
            Ok(())
        }

        async fn consume(&mut self, batch: &Batch<u64>, ctx: &Ctx<u64>) -> karafka::Result {
            for message in batch {
                self.cents += message.payload()?;
                if message.offset() == 3 && ctx.attempt() == 1 {
                    panic!("a staged crash, after adding and before the checkpoint");
                }
                ctx.checkpoint(message, &self.cents)?;
            }
            ctx.commit().await?;
            println!("the broker has {:?}", ctx.fetch_offset_metadata().await?);
            Ok(())
        }
    }
}

pub async fn run() -> anyhow::Result<()> {
    let records = (0..5).map(|_| Record::new("amounts").payload("100"));
    crate::stage::play(reports::routes(), records.collect(), 5).await
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn the_total_outlives_a_panic_and_a_crash() {
    let app = karafka::testing::TestApp::new(reports::routes()).await;
    for _ in 0..2 {
        (0..5).for_each(|_| _ = app.send(Record::new("amounts").payload("100")));
        app.settle().await;
        app.crash().await;
    }
    assert!(app.failures()[0].is_panic());
    assert_eq!(app.offset_metadata("reports", "amounts", 0).unwrap(), "1000");
}
