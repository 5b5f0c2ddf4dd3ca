//! Keeps two assignments of one partition from running at once in an app.
//!
//! A call that blocks its thread cannot be cancelled, so it can outlive its assignment.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{Mutex as Turn, OnceCell, OwnedMutexGuard};

use crate::event::{PartitionId, log_line};
use crate::sync::lock;

#[derive(Default)]
pub(crate) struct AssignmentGuards(Mutex<HashMap<PartitionId, Weak<Turn<()>>>>);

impl AssignmentGuards {
    pub(super) fn next(&self, partition: &PartitionId) -> AssignmentGuard {
        let mut turns = lock(&self.0);
        // Swept only when the map would grow, so that an assignment costs constant time on average.
        if turns.len() == turns.capacity() {
            turns.retain(|_, turn| turn.strong_count() > 0);
        }
        let known = turns.entry(partition.clone()).or_default();
        let turn = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&turn);
        AssignmentGuard { turn, held: OnceCell::new() }
    }
}

/// Once begun, keeps later assignments of the partition waiting until it is dropped.
pub(super) struct AssignmentGuard {
    turn: Arc<Turn<()>>,
    held: OnceCell<OwnedMutexGuard<()>>,
}

impl AssignmentGuard {
    /// Waits until the earlier assignments are gone.
    pub async fn begin(&self, partition: &PartitionId) {
        let wait = || self.held.get_or_init(|| self.turn.clone().lock_owned());
        if tokio::time::timeout(Duration::from_secs(1), wait()).await.is_err() {
            log_line!(
                warn,
                group = partition.group(),
                topic = partition.topic(),
                partition = partition.partition(),
                "waiting for an earlier assignment to end: another connection has not yet heard \
                 of its loss, or a call blocks its thread; give blocking work a time limit below \
                 `drain_timeout`"
            );
            wait().await;
        }
    }
}
