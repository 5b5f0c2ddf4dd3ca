//! What a partition does for the calls that run on it.

use std::time::Duration;

use super::Partition;
use crate::consumer::{Answer, CommitError, Host, Position, Revoked, SharedValues};
use crate::event::PartitionId;
use crate::machine::{Policy, envelope};
use crate::producer::Producer;
use crate::sync::{BoxFuture, Signal};

impl Host for Partition {
    fn id(&self) -> &PartitionId {
        &self.id
    }

    fn policy(&self) -> &Policy {
        &self.route.policy
    }

    fn producer(&self) -> &Producer {
        &self.services.producer
    }

    fn stop_signal(&self) -> &Signal {
        &self.stop
    }

    fn shared(&self) -> &SharedValues {
        &self.shared
    }

    fn idle_for(&self) -> Duration {
        self.inspect(|coordinator| coordinator.idle_for(crate::time::now()))
    }

    fn mark(&self, Position { epoch, offset }: Position) {
        self.finish(|coordinator| coordinator.mark(epoch, offset));
    }

    fn mark_through(&self, lane: usize, Position { epoch, offset }: Position) {
        self.finish(|coordinator| coordinator.mark_through(lane, epoch, offset));
    }

    fn checkpoint(&self, lane: usize, Position { epoch, offset }: Position, value: Vec<u8>) {
        self.finish(|coordinator| coordinator.checkpoint(lane, epoch, offset, value));
    }

    fn commit(&self) -> BoxFuture<'_, Result<(), CommitError>> {
        let stored = self.ask_listener(|requests, answer| requests.commits.push(answer));
        Box::pin(async { stored.await.map_err(|_| Revoked(self.id.clone()).into()) })
    }

    fn cached_metadata(&self) -> Answer<'_> {
        Box::pin(async {
            if !self.loaded.is_raised() {
                self.unless_stopped(self.loaded.raised()).await?;
            }
            self.if_owned(|coordinator| coordinator.offset_metadata().to_vec())
        })
    }

    fn fetch_metadata(&self) -> Answer<'_> {
        Box::pin(async {
            self.if_owned(|_| ())?;
            let commit = self
                .ask_listener(|requests, answer| requests.stored_commits.push(answer))
                .await
                .ok()?;
            let value =
                commit.as_ref().map(|commit| envelope::open(commit.offset, &commit.metadata).value);
            let value = value.unwrap_or_default();
            self.update(|coordinator, _| coordinator.refresh(value));
            self.if_owned(|_| value.to_vec())
        })
    }
}
