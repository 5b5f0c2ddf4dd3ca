//! A typed route, as a user writes it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use karafka::Config;
use karafka::prelude::*;
use tokio::sync::SetOnce;

use crate::job::{Job, Outcome};
use crate::order::{Order, now_micros};
use crate::tally::{Tally, outcome};

struct Progress {
    timed: bool,
    remaining: AtomicU64,
    last_finished: SetOnce<Instant>,
    tallies: Mutex<Vec<Tally>>,
}

#[karafka::routes(state = Arc<Progress>)]
#[consumer_group("benchmark")]
mod benchmark {
    use super::*;

    #[topic("orders")]
    #[karafka::consumer(payload = Order)]
    struct Count {
        #[state]
        progress: Arc<Progress>,
        tally: Tally,
    }

    impl Consumer for Count {
        async fn consume(&mut self, batch: &Batch<Order>, _: &Ctx) -> karafka::Result {
            let called = self.progress.timed.then(now_micros);
            for message in batch {
                self.tally.record(&message.payload()?, called);
            }
            let count = batch.len() as u64;
            if self.progress.remaining.fetch_sub(count, Ordering::Relaxed) <= count {
                self.progress.last_finished.set(Instant::now())?;
            }
            Ok(())
        }

        async fn closed(&mut self, _: &Ctx, _: Closed) -> karafka::Result {
            let tally = std::mem::take(&mut self.tally);
            self.progress.tallies.lock().expect("no panic under the lock").push(tally);
            Ok(())
        }
    }
}

pub async fn with_defaults(job: &Job) -> anyhow::Result<Outcome> {
    let progress = Arc::new(Progress {
        timed: job.timed,
        remaining: AtomicU64::new(job.messages),
        last_finished: SetOnce::new(),
        tallies: Mutex::default(),
    });
    let config = Config::new()
        .brokers(&job.brokers)
        .rename_group("benchmark", &job.group)
        .rename_topic("benchmark", "orders", &job.topic);
    let app = App::with_state(benchmark::routes(), progress.clone()).config(config).start().await?;

    let last_finished = *progress.last_finished.wait().await;
    app.stop();
    app.wait().await?;

    let tallies = progress.tallies.lock().expect("no panic under the lock");
    Ok(outcome(&tallies, last_finished))
}
