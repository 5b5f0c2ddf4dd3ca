//! What a listener keeps for each partition that it holds.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot;

use super::Listener;
use super::feed::Feed;
use crate::client::{Entry, Queue};
use crate::consumer::Host;
use crate::event::{Closed, Event};
use crate::worker::Partition;

/// Dropping it ends the assignment, also when the listener panics.
pub(super) struct Slot {
    pub listener: Arc<Listener>,
    pub partition: Arc<Partition>,
    pub topic: Arc<str>,
    pub queue: Queue,
    pub feed: Feed,
    /// Its entry among the session's alarms.
    pub alarm: Option<Instant>,
    /// Calls that wait for the next commit.
    pub commit_waiters: Vec<oneshot::Sender<()>>,
}

impl Slot {
    pub fn new(
        listener: Arc<Listener>,
        partition: Arc<Partition>,
        topic: Arc<str>,
        queue: Queue,
    ) -> Self {
        listener.control.with_post(&listener.id, |post| post.set_holds(partition.id(), true));
        listener.report(Event::Assigned { partition: partition.id().clone() });
        let (feed, alarm, commit_waiters) = Default::default();
        Self { listener, partition, topic, queue, feed, alarm, commit_waiters }
    }

    pub fn entry(&self, offset: i64) -> Entry {
        Entry::new(self.topic.clone(), self.partition.id().partition(), offset)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let reason = self.partition.inspect(|coordinator| coordinator.closing());
        self.partition.release();
        // What is left in the queue would pin its fetch responses until the next assignment.
        while !self.queue.read().emptied_queue() {}
        let (listener, partition) = (&self.listener, self.partition.id().clone());
        listener.control.with_post(&listener.id, |post| post.set_holds(&partition, false));
        listener.report(Event::Revoked { partition, reason: reason.unwrap_or(Closed::Lost) });
    }
}
