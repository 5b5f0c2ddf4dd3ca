//! Consumers that take their time, fail now and then, and write down all that they do.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use karafka::prelude::*;
use karafka_tests::chaos::journal::{Note, TenureId};
use karafka_tests::chaos::workload::{OUTPUT_PARTITIONS, OUTPUTS, Output, Place, Route};

use crate::witness::note;

#[karafka::consumer(payload = u64)]
pub struct Marker {
    tenure: TenureId,
}

impl Consumer for Marker {
    async fn initialized(&mut self, ctx: &Ctx) -> karafka::Result {
        self.tenure = tenure(ctx).await?;
        Ok(())
    }

    async fn consume(&mut self, batch: &Batch<u64>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            ctx.check_stop()?;
            work(self.tenure, message, None).await?;
            ctx.mark(message);
        }
        Ok(())
    }
}

#[karafka::consumer(payload = u64, offset_metadata = u64)]
pub struct Adder {
    tenure: TenureId,
    sum: u64,
}

impl Consumer for Adder {
    async fn initialized(&mut self, ctx: &Ctx<u64>) -> karafka::Result {
        self.tenure = tenure(ctx).await?;
        self.sum = ctx.offset_metadata().await?.unwrap_or(0);
        Ok(())
    }

    async fn consume(&mut self, batch: &Batch<u64>, ctx: &Ctx<u64>) -> karafka::Result {
        let mut outputs = Vec::new();
        for message in batch {
            ctx.check_stop()?;
            work(self.tenure, message, Some(self.sum)).await?;
            self.sum += message.payload()?;
            ctx.checkpoint(message, &self.sum)?;
            if ctx.topic() == Route::Transactional.topic() {
                let (partition, offset) = (ctx.partition(), message.offset());
                let record = Record::new(OUTPUTS).partition(partition % OUTPUT_PARTITIONS);
                outputs.push(record.json(&Output { partition, offset, sum: self.sum })?);
            }
        }
        if !outputs.is_empty() {
            ctx.producer().send_all(outputs).await?;
        }
        Ok(())
    }
}

/// The number of this assignment. Its first instance chooses it.
async fn tenure<M>(ctx: &Ctx<M>) -> karafka::Result<TenureId> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let place = Place(Route::of(ctx.topic()).ok_or("an unknown topic")?, ctx.partition());
    Ok(*ctx.shared::<Option<TenureId>>().await.get_or_insert_with(|| {
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        note(Note::Began(place, id));
        id
    }))
}

async fn work(tenure: TenureId, message: Message<'_, u64>, sum: Option<u64>) -> karafka::Result {
    let (offset, number) = (message.offset(), message.payload()?);
    note(Note::Started { tenure, offset, number, sum });
    let mut outcome = Outcome(Note::Dropped { tenure, offset, number });
    // A slow message lets other lanes get ahead, so that commits have ranges.
    let longest = if fastrand::u8(..100) == 0 { 1200 } else { 10 };
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest))).await;
    let parks = Route::of(message.topic()).is_some_and(Route::parks);
    match fastrand::u16(..1000) {
        // Past the panic hook, which takes every panic for the runtime's.
        0 => std::panic::resume_unwind(Box::new("a planned panic")),
        1..5 => return Err("a planned failure".into()),
        5..60 if parks => return Err(Error::transient("a planned refusal")),
        _ => outcome.0 = Note::Finished { tenure, offset, number },
    }
    Ok(())
}

/// Written however the work ends.
struct Outcome(Note);

impl Drop for Outcome {
    fn drop(&mut self) {
        note(self.0.clone());
    }
}
