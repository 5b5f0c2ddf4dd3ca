//! The task that reads and writes a partition's parked messages.
//!
//! Each write is a transaction that also commits an offset of the store, for the group. The broker
//! refuses that from a member that has lost its partitions, so a former owner cannot add to what the
//! new one has loaded.

mod reading;
pub(crate) mod record;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::{ConsumerParts, Jobs, Partition, guard};
use crate::client::Entry;
use crate::cluster::Reader;
use crate::cluster::own_topics::{STORE, check_store, describe, provide};
use crate::consumer::{Consumer, Host};
use crate::error::{Error, Result};
use crate::event::Cause;
use crate::machine::parked::{Change, Request, Response};
use crate::machine::{Job, Outcome, Work};
use crate::producer::Scope;
use crate::time;

/// The most readers of one route's store, since each has a thread, connections and buffers.
const READERS: usize = 4;
/// Retries tend to come close together, so a reader is kept for this long.
const READER_IDLE_LIMIT: Duration = Duration::from_secs(2);

/// What the partitions of a route share.
pub(super) struct Shared {
    /// How many partitions the store was found to have. 0 if it is to be checked again.
    partitions: Mutex<i32>,
    readers: Arc<Semaphore>,
}

impl Default for Shared {
    fn default() -> Self {
        Self { partitions: Mutex::new(0), readers: Arc::new(Semaphore::new(READERS)) }
    }
}

struct Store<C: Consumer> {
    topic: String,
    parts: Arc<ConsumerParts<C>>,
    partition: Arc<Partition>,
}

/// A reader of the store, with its place among the route's.
type KeptReader = Option<(Box<dyn Reader>, OwnedSemaphorePermit)>;

pub(super) async fn work<C: Consumer>(
    parts: Arc<ConsumerParts<C>>,
    partition: Arc<Partition>,
    mut jobs: Jobs,
) {
    let topic = record::store_topic(partition.id().group(), partition.id().topic());
    let store = Store { topic, parts, partition: partition.clone() };
    let (mut reader, mut read_at) = (KeptReader::None, time::now());
    loop {
        // Without a spare permit, another partition may be waiting for this one.
        let is_wanted = partition.route.parking.readers.available_permits() == 0;
        reader.take_if(|_| is_wanted);
        let job = tokio::select! {
            biased;
            () = tokio::time::sleep_until((read_at + READER_IDLE_LIMIT).into()), if reader.is_some() => {
                reader = None;
                continue;
            }
            job = jobs.recv() => job,
        };
        let Some(job) = job else { return };
        let mut response = None;
        let served = async {
            match store.serve(&job, &mut reader).await {
                Some(Ok(answer)) => response = Some(answer),
                Some(Err(error)) => {
                    return Outcome::Failed(guard::failure(
                        &job,
                        Cause::Error,
                        Error::transient(error),
                    ));
                }
                None => {}
            }
            Outcome::Done
        };
        let result = match guard::catching(partition.id(), &job, served).await {
            Outcome::Failed(failure) => Some(Err(failure)),
            _ => response.map(Ok),
        };
        if !matches!(job.work, Work::Store(Request::Write(_))) {
            read_at = time::now();
        }
        drop(job);
        partition.update(|coordinator, now| coordinator.store_ended(result, now));
    }
}

impl<C: Consumer> Store<C> {
    /// `None` if the stop signal has come, after which only writes matter.
    async fn serve(&self, job: &Job, reader: &mut KeptReader) -> Option<Result<Response>> {
        let Work::Store(request) = &job.work else {
            unreachable!("the other jobs have other workers")
        };
        let work = async {
            // A rebalance fails a write or two, with nothing wrong in the topic.
            self.prepare(job.attempt > 2).await?;
            match request {
                Request::Load => self.load(job, reader).await,
                Request::Read(wanted) => self.read(job, wanted, reader).await,
                Request::Write(changes) => self.write(changes).await,
            }
        };
        match request {
            Request::Write(_) => Some(work.await),
            _ => self.partition.unless_stopped(work).await,
        }
    }

    /// Creates the store or adds partitions to it, unless it is known to have this one.
    async fn prepare(&self, is_in_doubt: bool) -> Result {
        let (id, storage) = (self.partition.id(), &*self.partition.route.storage);
        let mut partitions = self.partition.route.parking.partitions.lock().await;
        if id.partition() < *partitions && !is_in_doubt {
            return Ok(());
        }
        let source = describe(storage, id.topic()).await?;
        provide(storage, Some(id.topic()), &self.topic, source, &STORE).await?;
        check_store(storage, &self.topic, "messages").await?;
        *partitions = describe(storage, &self.topic).await?.partitions;
        if *partitions <= id.partition() {
            let wanted = source.partitions.max(id.partition() + 1);
            let what = format!("`{}` needs {wanted} partitions, which cannot be added", self.topic);
            storage.grow(&self.topic, wanted).await.map_err(|error| error.about(&what))?;
            *partitions = wanted;
        }
        Ok(())
    }

    async fn write(&self, changes: &[Change]) -> Result<Response> {
        let (id, topic) = (self.partition.id(), &*self.topic);
        let (now, wall) = (time::now(), time::wall());
        let records = Vec::from_iter(changes.iter().map(|change| match change {
            Change::Put(_, run, failures) => {
                let failures = failures.as_ref().map(|it| {
                    let at = time::to_millis(wall - now.saturating_duration_since(it.last_at));
                    // Rounded up, so that the next owner is not early.
                    (it, at.unwrap_or(0) + i64::from(!time::is_simulated()))
                });
                record::write(topic, id, run.chunk.get(run.indices.start), failures)
            }
            Change::Delete(message) => record::tombstone(topic, id, *message),
        }));
        let _turn = self.partition.lock_transactions().await;
        let scope = Scope::of(&self.partition.txn_producer().await?);
        let deliveries = scope.producer().send_all(records).await?;
        let offsets = Vec::from_iter(deliveries.iter().map(|delivery| delivery.offset()));
        // Past the transaction's marker, so that tools which watch the group see no lag here.
        let end = offsets.last().map_or(0, |last| last + 2);
        scope.commit(Some(Entry::new(topic.into(), id.partition(), end))).await?;
        Ok(Response::Written(offsets))
    }
}
