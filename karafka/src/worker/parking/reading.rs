//! Reads a partition's store: all of it for the index, and single messages when their turn comes.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

use super::{KeptReader, Store, record};
use crate::chunk::{Chunk, Parts, Run};
use crate::client::ClientError;
use crate::cluster::Reader;
use crate::consumer::{Batch, Consumer, Host};
use crate::error::{Error, Result};
use crate::machine::Job;
use crate::machine::parked::{MessageId, Response, Stored};
use crate::time;
use crate::worker::{ConsumerParts, guard};

/// To get over fewer records than this, reading on is quicker than a new fetch.
const SEEK_BEYOND: i64 = 2000;

/// What a record's key stands for: nothing any more, a message, or the offset of an unreadable record.
type Latest = Option<Result<(Stored, Option<Run>), i64>>;

impl<C: Consumer> Store<C> {
    pub(super) async fn load(&self, job: &Job, kept: &mut KeptReader) -> Result<Response> {
        let (partition, mut live) = (&self.partition, HashMap::new());
        let end = self.end_offset().await?;
        if end > 0 {
            let (mut reader, permit) = self.take_reader(kept).await?;
            reader.seek(0);
            let mut has_fenced = false;
            while reader.position() < end {
                let (next, mut changes) = (reader.position() + 1, Vec::new());
                let visit = &mut |record: Parts<'_>| {
                    changes.push((Vec::from(record.key.unwrap_or_default()), self.latest(record)));
                };
                let has_read = match has_fenced {
                    true => reader.read_to(next, visit).await.map(|()| true),
                    false => reader.read_towards(next, visit).await,
                };
                if !has_read.map_err(|error| self.cannot_read(error))? {
                    // A former owner has left a transaction open, and a new producer ends it.
                    partition.txn_producer().await?;
                    has_fenced = true;
                }
                self.find_lane_keys(job, &mut changes).await?;
                for (key, latest) in changes {
                    match latest {
                        Some(latest) => live.insert(key, latest.map(|(stored, _)| stored)),
                        None => live.remove(&key),
                    };
                }
            }
            *kept = Some((reader, permit));
        }
        let stored = live.into_values().collect::<Result<_, _>>().map_err(|offset| {
            format!(
                "the record at offset {offset} of `{}` is not one that this release has parked for \
                 this route; run the release that wrote it, or else write a tombstone for its key",
                self.topic
            )
        })?;
        Ok(Response::Loaded(stored, partition.services.budget.reserve_index()))
    }

    /// On lanes, it comes with the message, from which `by` is yet to make the key.
    fn latest(&self, record: Parts<'_>) -> Latest {
        let (id, policy) = (self.partition.id(), self.partition.policy());
        record.value?;
        let Some(parked) = record::read(record, id.group(), id.topic()) else {
            return Some(Err(record.offset));
        };
        let waited = time::wall_millis().saturating_sub(parked.failed_at).try_into().unwrap_or(0);
        let wait = policy.parked_wait(parked.failures, parked.retry_after);
        let stored = Stored {
            key: policy.raw_key_id(parked.message),
            id: parked.id,
            stored_at: record.offset,
            bytes: parked.message.bytes(),
            failures: parked.failures,
            wait_left: wait.saturating_sub(Duration::from_millis(waited)),
            overdue_error: policy.is_out_of_waits(parked.failures).then(|| parked.error.into()),
        };
        Some(Ok((stored, policy.options.virtual_partitions.map(|_| self.copy(parked.message)))))
    }

    /// Keys are not stored, since `by` and its hash may change with a deployment. A message for
    /// which it now fails keeps its raw key, and meets its fate in `consume`.
    async fn find_lane_keys(&self, job: &Job, changes: &mut [(Vec<u8>, Latest)]) -> Result {
        let mut found = Vec::from_iter(changes.iter_mut().filter_map(|(_, latest)| {
            let (stored, run) = latest.as_mut()?.as_mut().ok()?;
            Some((&mut stored.key, run.take()?))
        }));
        let runs = Arc::from_iter(found.iter().map(|(_, run)| run.clone()));
        if runs.is_empty() {
            return Ok(());
        }
        self.prepare_formats(job, &runs).await?;
        self.parts.resolve_schemas(&self.partition.services.producer, &runs).await?;
        let batch = Batch::new(runs, job.epoch, self.parts.clone());
        for ((key, _), message) in found.iter_mut().zip(&batch) {
            match catch_unwind(AssertUnwindSafe(|| (self.parts.by)(message))) {
                Ok(Ok(lane_key)) => **key = lane_key,
                Ok(Err(error)) if error.is_transient() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) async fn read(
        &self,
        job: &Job,
        wanted: &[(i64, MessageId)],
        kept: &mut KeptReader,
    ) -> Result<Response> {
        // After a failure, the store may be a new one that never reaches these offsets.
        let end = if job.attempt > 1 { self.end_offset().await? } else { i64::MAX };
        let (mut reader, permit) = self.take_reader(kept).await?;
        let (id, mut found) = (self.partition.id(), Vec::new());
        let mut rest = &wanted[..wanted.partition_point(|&(at, _)| at < end)];
        while let Some(&(next, _)) = rest.first() {
            if !(0..SEEK_BEYOND).contains(&(next - reader.position())) {
                reader.seek(next);
            }
            let visit = &mut |record: Parts<'_>| {
                let Ok(at) = rest.binary_search_by_key(&record.offset, |&(at, _)| at) else {
                    return;
                };
                let parked = record::read(record, id.group(), id.topic());
                let parked = parked.filter(|parked| parked.id == rest[at].1);
                found.extend(parked.map(|parked| (parked.id, self.copy(parked.message))));
            };
            reader.read_to(next + 1, visit).await.map_err(|error| self.cannot_read(error))?;
            rest = &rest[rest.partition_point(|&(at, _)| at < reader.position().max(next + 1))..];
        }
        *kept = Some((reader, permit));
        self.prepare_formats(job, &found.iter().map(|(_, run)| run.clone()).collect()).await?;
        Ok(Response::Read(found))
    }

    /// This process may never have seen these messages. One that the formats refuse for good will
    /// fail to decode in `consume`.
    async fn prepare_formats(&self, job: &Job, runs: &Arc<[Run]>) -> Result {
        if !ConsumerParts::<C>::PREPARES || runs.is_empty() {
            return Ok(());
        }
        let timeout = self.partition.policy().options.timeout;
        for message in &Batch::new(runs.clone(), job.epoch, self.parts.clone()) {
            let both = self.parts.prepare_formats(&self.partition.services.producer, message);
            let result = guard::within(timeout, job, both).await;
            let result = result.map_err(|timeout| Error::from(format!("prepare {timeout}")))?;
            result.or_else(|error| if error.is_permanent() { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    fn copy(&self, message: Parts<'_>) -> Run {
        Chunk::copy(&[message], time::now(), self.partition.source())
    }

    async fn end_offset(&self) -> Result<i64> {
        let (storage, mut tries) = (&self.partition.route.storage, 0..20);
        loop {
            match storage.end_offset(&self.topic, self.partition.id().partition()).await {
                // The leader of a new store takes a moment to learn of it, which is no failure.
                Err(error) if error.code.needs_new_metadata() && tries.next().is_some() => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                end => return end.map_err(|error| self.cannot_read(error)),
            }
        }
    }

    /// A reader that fails is not put back.
    async fn take_reader(
        &self,
        kept: &mut KeptReader,
    ) -> Result<(Box<dyn Reader>, OwnedSemaphorePermit)> {
        if let Some(kept) = kept.take() {
            return Ok(kept);
        }
        let route = &self.partition.route;
        let permit = route.parking.readers.clone().acquire_owned().await?;
        let reader = route.storage.reader(&self.topic, self.partition.id().partition());
        Ok((reader.map_err(|error| self.cannot_read(error))?, permit))
    }

    fn cannot_read(&self, error: ClientError) -> Error {
        error.about(&format!("cannot read `{}`", self.topic)).into()
    }
}
