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
