//! Loads the schedules that are due within the horizon from the store topic.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;

use super::SchedulerContext;
use super::store::{self, Position, Stored};
use crate::chunk::Parts;
use crate::client::ClientError;
use crate::cluster::{Reader, Storage};
use crate::error::Result;
use crate::machine::timetable::DueIndex;

/// One pass over a partition of a store, which can go on as the store grows.
pub(crate) struct Scan {
    pub due_index: DueIndex,
    /// The last position record read. The inner `None` means that it could not be parsed.
    position: Option<Option<Position>>,
    /// That record's timestamp.
    pub(super) positioned_at: i64,
    topic: String,
    reader: Box<dyn Reader>,
}

impl Scan {
    /// Reads all that the store has now.
    pub async fn run(
        storage: &dyn Storage,
        topic: &str,
        partition: i32,
        due_index: DueIndex,
    ) -> Result<Self> {
        let cannot_read = |error| cannot_read(topic, error);
        let end = storage.end_offset(topic, partition).await.map_err(cannot_read)?;
        let reader = storage.reader(topic, partition).map_err(cannot_read)?;
        let mut scan =
            Self { due_index, position: None, positioned_at: 0, topic: topic.to_owned(), reader };
        scan.read_to(end).await?;
        Ok(scan)
    }

    pub(super) async fn read_to(&mut self, end: i64) -> Result {
        let Self { due_index, position, positioned_at, topic, reader } = self;
        let mut visit = |message: Parts<'_>| match store::read(message) {
            Stored::Change(id, change) => due_index.apply(id, change),
            Stored::Position(read) => (*position, *positioned_at) = (Some(read), message.timestamp),
        };
        Ok(reader.read_to(end, &mut visit).await.map_err(|error| cannot_read(topic, error))?)
    }

    /// `None` if nothing has been copied yet.
    pub(super) fn position(&self) -> Result<Option<Position>> {
        let unreadable = || {
            let fix = "run the release that wrote it, and let nothing else write to it";
            format!("`{}` is not a store that this release can read; {fix}", self.topic).into()
        };
        self.position.clone().map(|position| position.ok_or_else(unreadable)).transpose()
    }
}

pub(super) fn cannot_read(topic: &str, error: ClientError) -> ClientError {
    error.about(&format!("cannot read `{topic}`"))
}

impl SchedulerContext {
    /// Waits for a reader permit before it calls `due_index`, and returns the permit with the scan.
    pub(super) async fn scan(
        &self,
        due_index: impl FnOnce() -> DueIndex,
    ) -> Result<(Scan, OwnedSemaphorePermit)> {
        let turn = self.readers.clone().acquire_owned().await?;
        let scan =
            Scan::run(self.storage(), &self.topics.store, self.id().partition(), due_index());
        Ok((scan.await?, turn))
    }
}

/// A scan that runs in the background while dispatching goes on. Dropping it cancels it.
pub(super) struct Reload(JoinHandle<Result<(Scan, OwnedSemaphorePermit)>>);

impl Reload {
    pub fn begin(context: Arc<SchedulerContext>, due_index: DueIndex) -> Self {
        Self(tokio::spawn(async move { context.scan(|| due_index).await }))
    }

    pub fn has_ended(&self) -> bool {
        self.0.is_finished()
    }

    /// Returns the due index, after reading the store further up to the offset `end`.
    pub async fn finish(mut self, end: i64) -> Result<DueIndex> {
        let (mut scan, _turn) = (&mut self.0).await??;
        scan.read_to(end).await?;
        Ok(scan.due_index)
    }
}

impl Drop for Reload {
    fn drop(&mut self) {
        self.0.abort();
    }
}
