//! A RustStream service, with tracked commits and the tuned loop's properties.

use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use anyhow::Result;
use ruststream_rdkafka::prelude::*;
use tokio::sync::SetOnce;

use super::rdkafka_loop::FETCH_TUNING;
use crate::job::{Job, Outcome, Work};
use crate::order::Order;
use crate::tally::{Tally, outcome, sleep};

// Its macro takes the subscription where a handler is declared, so the job has to be global.
static JOB: OnceLock<Job> = OnceLock::new();
static TALLY: LazyLock<Mutex<Tally>> = LazyLock::new(Mutex::default);
static LAST_FINISHED: SetOnce<Instant> = SetOnce::const_new();

fn job() -> &'static Job {
    JOB.get().expect("set before the service is built")
}

fn tally() -> MutexGuard<'static, Tally> {
    TALLY.lock().expect("no panic under the lock")
}

fn record(add: impl FnOnce(&mut Tally)) -> HandlerOutcome {
    let mut tally = tally();
    add(&mut tally);
    if tally.count() >= job().messages {
        let _ = LAST_FINISHED.set(Instant::now());
    }
    HandlerOutcome::ack()
}

#[subscriber(
    KafkaTopic::new(job().topic.clone()).start(StartOffset::Earliest).commit(Commit::Tracked)
)]
async fn count_batch(orders: &[Order]) -> HandlerOutcome {
    record(|tally| orders.iter().for_each(|order| tally.record(order, None)))
}

#[subscriber(
    KafkaTopic::new(job().topic.clone())
        .start(StartOffset::Earliest)
        .commit(Commit::Tracked)
        .lane_key(LaneKey::RecordKey),
    workers(100, by_key)
)]
async fn count_after_sleep(order: &Order) -> HandlerOutcome {
    let slept = sleep().await;
    record(|tally| tally.record_slept(order, slept))
}

pub async fn run(job: &Job) -> Result<Outcome> {
    let job = JOB.get_or_init(|| job.clone());
    let broker = KafkaBroker::new([job.brokers.clone()]).default_group(&job.group);
    let broker = FETCH_TUNING.iter().fold(broker, |it, (name, value)| it.config(*name, *value));
    let app = RustStream::new(AppInfo::new("benchmark", "0")).with_broker(broker, |scope| {
        if job.work == Work::Sleep {
            scope.include(count_after_sleep);
        } else {
            scope.include(count_batch.batch(nonzero!(500)));
        }
    });
    App::run_until(app, async { _ = LAST_FINISHED.wait().await }).await?;
    let last_finished = *LAST_FINISHED.wait().await;
    Ok(outcome(std::slice::from_ref(&tally()), last_finished))
}
