//! The usual way to run keys side by side by hand: each key is hashed to one of the tasks.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Instant;

use anyhow::Result;
use rdkafka::Message;
use rdkafka::consumer::{Consumer, StreamConsumer};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::rdkafka_loop::tuned_config;
use crate::job::{Job, Outcome};
use crate::order::Order;
use crate::tally::{AT_ONCE, Tally, outcome, sleep};

/// It is given every advantage: its queues have no bound, and it does not track what is finished,
/// so a crash would lose messages.
pub async fn run(job: &Job) -> Result<Outcome> {
    let consumer: StreamConsumer = tuned_config(job).create()?;
    consumer.subscribe(&[&job.topic])?;
    let (mut tasks, first_tally) = (JoinSet::new(), Tally::default());
    let spawn = |_| {
        let (queue, mut orders) = mpsc::unbounded_channel::<Order>();
        let mut tally = first_tally.sibling();
        tasks.spawn(async move {
            while let Some(order) = orders.recv().await {
                tally.record_slept(&order, sleep().await);
            }
            tally
        });
        queue
    };
    let queues: Vec<_> = (0..AT_ONCE).map(spawn).collect();
    for _ in 0..job.messages {
        let message = consumer.recv().await?;
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(message.key());
        let order = serde_json::from_slice(message.payload().unwrap_or_default())?;
        queues[hash as usize % AT_ONCE].send(order)?;
        consumer.store_offset_from_message(&message)?;
    }
    drop(queues);
    let tallies = tasks.join_all().await;
    let last_finished = Instant::now();

    // Closing commits the stored offsets.
    drop(consumer);
    Ok(outcome(&tallies, last_finished))
}
