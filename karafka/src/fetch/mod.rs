//! Reads records from brokers: the only way by which routes, schedulers and commands get them.
//!
//! A [`KafkaFetcher`] has one thread for its I/O, so consumers that block tokio cannot stall it.
//! That thread keeps each partition's batches compressed in a buffer. The fetcher's owner unpacks
//! them on its own thread, as far as the partition's credit goes.

mod broker;
mod broker_order;
mod buffer;
mod epochs;
mod exists;
mod follower;
mod leaders;
mod lookups;
mod metadata;
mod partition;
mod partitions;
mod plan;
mod reader;
mod records;
mod replicas;
mod response;
mod session;
mod settings;
mod shared;
mod topics;
mod validation;
mod wire;
mod witnesses;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

pub(crate) use exists::topic_exists;
pub(crate) use follower::TopicFollower;
pub(crate) use reader::PartitionReader;
#[cfg(any(test, fuzzing))]
pub(crate) use records::fuzzing;
pub(crate) use shared::{Hooks, Shared};
pub(crate) use topics::TopicState;

use self::metadata::MetadataTask;
use self::partition::Partition;
use self::records::{BadBatch, Output, Unpacker};
use self::settings::Settings;
use self::shared::Refresh;
use crate::client::{ClientError, Code};
use crate::cluster::Fetcher;
use crate::machine::Budget;
use crate::machine::listener::protocol::{AssignmentId, Credit, FetchRequest, Read};
use crate::properties::Properties;

/// While memory is short, batches beyond a partition's share are dropped after this long unread.
const EVICTED_AFTER: Duration = Duration::from_millis(200);
const EVICTION_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct KafkaFetcher {
    shared: Arc<Shared>,
    unpacker: Unpacker,
    /// The budget's count of shortages when it was last looked at, and that time.
    shortages: (u64, Instant),
    /// The thread ends when this is dropped.
    _stop: oneshot::Sender<()>,
}

impl KafkaFetcher {
    /// It connects only once it has partitions, or topics to check.
    pub fn start(
        properties: &Properties,
        budget: Arc<Budget>,
        hooks: Hooks,
    ) -> Result<Self, ClientError> {
        let failed = |error: std::io::Error| ClientError::new(Code::FAILED, error.to_string());
        let shortages = (budget.shortages(), Instant::now());
        let shared = Arc::new(Shared::new(Settings::new(properties)?, budget, hooks));
        let ((_stop, stopped), task) = (oneshot::channel(), MetadataTask::run(shared.clone()));
        // The runtime is built on its own thread, since dropping one inside another panics.
        let (built, outcome) = std::sync::mpsc::channel();
        let run = move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            match builder.thread_name("karafka-dns").enable_all().build() {
                Ok(runtime) => {
                    drop(built);
                    runtime.spawn(task);
                    let _ = runtime.block_on(stopped);
                    runtime.shutdown_background();
                }
                Err(error) => drop(built.send(error)),
            }
        };
        std::thread::Builder::new().name("karafka-fetch".into()).spawn(run).map_err(failed)?;
        outcome.recv().map_or(Ok(()), Err).map_err(failed)?;
        let unpacker = Unpacker::new(shared.settings.connector.size_limit);
        Ok(Self { shared, unpacker, shortages, _stop })
    }

    /// For other threads, which check topics and look up leader epochs.
    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Whether a topic has got another id since this was last asked. It fails if the fetcher is of
    /// no more use.
    pub fn take_recreation(&self) -> Result<bool, ClientError> {
        let mut state = self.shared.lock();
        match std::mem::take(&mut state.is_broken) {
            true => Err(ClientError::new(Code::FAILED, "the fetcher panicked")),
            false => Ok(state.topics.take_recreation()),
        }
    }

    /// Frees what partitions keep beyond their share and do not use, the longest unused first,
    /// until there is room for a response.
    fn evict(&self, now: Instant) {
        let (shared, limits) = (&*self.shared, self.shared.limits());
        let partitions = &mut shared.lock().partitions;
        let buffers = partitions.iter().map(|(id, partition)| (id, partition.buffer()));
        let unused = buffers
            .filter(|(_, it)| it.bytes() > limits.share && it.used_at() + EVICTED_AFTER <= now);
        let mut unused = Vec::from_iter(unused.map(|(id, buffer)| (buffer.used_at(), id)));
        unused.sort_unstable();
        for (_, id) in unused {
            if shared.budget.fetch_room() >= shared.settings.max_bytes {
                break;
            }
            partitions.get_mut(id).into_iter().for_each(|partition| partition.evict());
            partitions.schedule(id, limits);
        }
    }
}

impl Fetcher for KafkaFetcher {
    fn control(&mut self, request: FetchRequest, _: Instant) {
        let (shared, state) = (&*self.shared, &mut *self.shared.lock());
        match request {
            FetchRequest::Add { id, source, is_transactional } => {
                state.partitions.add(id, Partition::new(source, is_transactional));
                shared.ask_for_metadata(state, Refresh::Now);
            }
            FetchRequest::Start(id, offset) => {
                state.partitions.get_mut(id).into_iter().for_each(|it| it.start(offset));
                state.partitions.end_announcement(id);
                state.partitions.schedule(id, shared.limits());
            }
            FetchRequest::Stop(id) => {
                state.partitions.get_mut(id).into_iter().for_each(|it| it.stop())
            }
            FetchRequest::Remove(ids) => ids.into_iter().for_each(|id| state.partitions.remove(id)),
        }
    }

    fn readable(&mut self, _: Instant) -> Vec<AssignmentId> {
        self.shared.lock().partitions.take_readable()
    }

    /// Only this thread takes batches out of a buffer, so they stay while the lock is released.
    fn read(&mut self, id: AssignmentId, credit: Credit, now: Instant) -> Read {
        let shared = &*self.shared;
        let state = shared.lock();
        let Some(buffer) = state.partitions.get(id).map(|it| it.buffer()) else {
            return Read::default();
        };
        let (mut batches, mut next) = (buffer.front(), buffer.next());
        let mut output = Output::new(buffer.source().clone(), credit);
        drop(state);

        let (mut result, began) = (Ok(()), Instant::now());
        while let Some(front) = batches.take_if(|_| result.is_ok() && output.wants_more()) {
            result = self.unpacker.unpack(&front.bytes, &mut next, &mut output);
            batches = shared.lock().partitions.get_mut(id).and_then(|it| it.delivered(next, now));
        }
        let mut items = output.into_items();
        let may_have_more = shared.change(|state| {
            if let Err(fault) = result {
                // Another replica may have it intact.
                state.partitions.get_mut(id).into_iter().for_each(|partition| partition.evict());
                shared.fail(state, id, &fault.into());
                // Trying a huge batch again must not take much of this thread from other partitions.
                let retry_at = began + began.elapsed() * 100;
                state.partitions.get_mut(id).into_iter().for_each(|it| it.back_off_until(retry_at));
            }
            let Some(partition) = state.partitions.get_mut(id) else { return false };
            let has_more = partition.buffer().bytes() > 0;
            if !has_more {
                partition.report(&mut items);
                state.partitions.end_announcement(id);
            }
            state.partitions.schedule(id, shared.limits());
            has_more
        });
        Read { items, may_have_more }
    }

    fn flush(&mut self, now: Instant) -> Option<Instant> {
        let (shortages, (seen, looked_at)) = (self.shared.budget.shortages(), self.shortages);
        if shortages == seen {
            return None;
        }
        if now >= looked_at + EVICTION_INTERVAL {
            self.shortages = (shortages, now);
            self.evict(now);
        }
        Some(self.shortages.1 + EVICTION_INTERVAL)
    }

    fn high_watermark(&self, id: AssignmentId) -> Option<i64> {
        self.shared.lock().partitions.get(id)?.high_watermark()
    }
}

impl From<BadBatch> for ClientError {
    fn from(fault: BadBatch) -> Self {
        Self::new(Code::CORRUPT_MESSAGE, fault.to_string())
    }
}
