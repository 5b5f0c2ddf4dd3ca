//! Topics that were deleted and created again. The old topic's offsets mean other messages in the
//! new one, and the broker accepts them all the same.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::event::PartitionId;

/// How long a partition's commit stays suspect. After that another process has had the partition
/// for so long that the commit is likely to be its own.
const SUSPECT_FOR: Duration = Duration::from_secs(120);

/// Shared by the listeners of a consumer group.
#[derive(Default)]
pub(crate) struct Recreated {
    /// The partitions held when a recreation was noticed, and when. They may still have the old
    /// topic's offsets committed, since the reset is not committed for a partition that is lost.
    suspects: HashMap<PartitionId, Instant>,
}

impl Recreated {
    pub(super) fn note(&mut self, held: Vec<PartitionId>, now: Instant) {
        self.suspects.retain(|_, since| now - *since < SUSPECT_FOR);
        self.suspects.extend(held.into_iter().map(|partition| (partition, now)));
    }

    pub(super) fn is_suspect(&self, partition: &PartitionId, now: Instant) -> bool {
        self.suspects.get(partition).is_some_and(|&since| now - since < SUSPECT_FOR)
    }

    /// The broker has acknowledged a commit that was sent at this time.
    pub fn committed(&mut self, partition: &PartitionId, sent_at: Instant) {
        if self.suspects.get(partition).is_some_and(|since| sent_at > *since) {
            self.suspects.remove(partition);
        }
    }
}
