//! Reads what a contestant has written, as a `read_committed` consumer does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use karafka_tests::{Broker, Topic};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::order::Order;

/// Gives each order of a topic to `visit`, on a thread of its own.
pub struct Follower<T> {
    is_complete: Arc<AtomicBool>,
    thread: JoinHandle<Result<T>>,
}

impl<T: Send + 'static> Follower<T> {
    pub fn start(
        broker: &Broker,
        topic: &Topic,
        mut seen: T,
        visit: fn(&mut T, Order),
    ) -> Result<Self> {
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", broker.address())
            .set("group.id", "follower")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .set("fetch.queue.backoff.ms", "10")
            .create()?;
        let mut all = TopicPartitionList::new();
        for partition in topic.partitions() {
            all.add_partition_offset(topic.name(), partition, Offset::Offset(0))?;
        }
        consumer.assign(&all)?;
        let is_complete = Arc::<AtomicBool>::default();
        let may_end = is_complete.clone();
        let thread = std::thread::spawn(move || {
            loop {
                let is_last_look = may_end.load(Relaxed);
                match consumer.poll(Duration::from_secs(2)).transpose()? {
                    Some(message) => {
                        visit(
                            &mut seen,
                            serde_json::from_slice(message.payload().unwrap_or_default())?,
                        );
                    }
                    None if is_last_look => return Ok(seen),
                    None => {}
                }
            }
        });
        Ok(Self { is_complete, thread })
    }

    /// Reads on until nothing more comes. Whoever checks the count notices if that was too soon.
    pub fn finish(self) -> Result<T> {
        self.is_complete.store(true, Relaxed);
        self.thread.join().ok().context("the reader panicked")?
    }
}
