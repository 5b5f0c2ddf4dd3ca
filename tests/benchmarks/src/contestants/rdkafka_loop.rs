//! The loop that one writes by hand on rdkafka.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::{ClientConfig, Message};

use crate::job::{Job, Outcome, Work};
use crate::order::{Order, now_micros};
use crate::tally::{Tally, idle_cores, outcome};

/// Keeps librdkafka's queue filled.
pub const FETCH_TUNING: [(&str, &str); 3] =
    [("fetch.queue.backoff.ms", "10"), ("fetch.wait.max.ms", "10"), ("fetch.max.bytes", "1048576")];

pub async fn with_defaults(job: &Job) -> Result<Outcome> {
    consume(job, config(job).create()?, false).await
}

pub async fn tuned(job: &Job) -> Result<Outcome> {
    consume(job, tuned_config(job).create()?, true).await
}

/// Leaves the storing of offsets to the loop.
pub fn tuned_config(job: &Job) -> ClientConfig {
    let mut config = config(job);
    config.extend(FETCH_TUNING.map(|(name, value)| (name.to_owned(), value.to_owned())));
    config.set("enable.auto.offset.store", "false");
    config
}

fn config(job: &Job) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &job.brokers)
        .set("group.id", &job.group)
        .set("auto.offset.reset", "earliest");
    config
}

async fn consume(job: &Job, consumer: StreamConsumer, store_offsets: bool) -> Result<Outcome> {
    consumer.subscribe(&[&job.topic])?;
    let mut tally = Tally::default();
    let mut messages = consumer.stream();
    while tally.count() < job.messages {
        let message = messages.next().await.context("the stream ended")??;
        let called = (job.work == Work::Time).then(now_micros);
        let order: Order = serde_json::from_slice(message.payload().unwrap_or_default())?;
        tally.record(&order, called);
        if store_offsets {
            consumer.store_offset_from_message(&message)?;
        }
    }
    let last_finished = Instant::now();
    let idle_cores = tokio::select! {
        biased;
        cores = idle_cores(job) => cores,
        more = messages.next() => bail!("the topic has more than the job: {more:?}"),
    };

    // Closing commits the stored offsets.
    drop(messages);
    drop(consumer);
    Ok(Outcome { idle_cores, ..outcome(&[tally], last_finished) })
}
