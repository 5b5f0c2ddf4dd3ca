//! One partition's fetch: what it needs from a broker next, and what follows from each answer.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::buffer::{Buffer, Limits};
use super::epochs::LeaderEpochs;
use super::records::{BadBatch, Batches, Scanned};
use super::replicas::{Leader, NodeId, Replicas, Update};
use super::validation::Validation;
use super::witnesses::Origin;
use crate::chunk::Source;
use crate::event::PartitionId;
use crate::machine::listener::protocol::{FetchFailure, Fetched};

/// What a partition needs from its broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// OffsetForLeaderEpoch for this epoch, to see whether the log was cut.
    EpochEnd(i32),
    /// ListOffsets, since its offset is out of range, or is about to be moved back.
    LogStart,
    /// A Fetch of this many bytes, which the broker is likely to have.
    Backlog(usize),
    /// The same, at the end of the log.
    Tail(usize),
}

/// A partition's part of a successful Fetch response.
pub(super) struct Records {
    pub scanned: Scanned,
    pub high_watermark: i64,
    /// The last stable offset under `read_committed`, and otherwise the high watermark.
    pub readable_end: i64,
    /// The response had no bytes of it.
    pub is_empty: bool,
    /// No partition before it had any, so the broker would have sent a batch of any size.
    pub is_first: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Stage {
    Stopped,
    /// It has been started or moved, and no Fetch has been answered since.
    Starting,
    Behind,
    /// The broker has offsets beyond its position, and no batch for them.
    Dry,
    AtEnd,
    OutOfRange,
    /// These two wait until the listener has read all that came before.
    Removed(Range<i64>),
    /// The log has lost these offsets, or any of them if no epoch tells where it was cut.
    Truncated(Range<i64>),
}

pub(super) struct Partition {
    buffer: Buffer,
    validation: Validation,
    replicas: Replicas,
    stage: Stage,
    /// Nil if the brokers have none. `None` until Metadata has told, and for a recreated topic.
    topic_id: Option<Uuid>,
    /// Changes whenever the answers to requests in flight no longer apply.
    version: u64,
    high_watermark: Option<i64>,
    failure: Option<FetchFailure>,
    retry_at: Option<Instant>,
    /// A response with it was too large, which may have been the fault of any of its partitions.
    is_fetched_alone: bool,
    /// Nothing is requested from this offset on.
    until: i64,
}

impl Partition {
    pub fn new(source: Arc<Source>, is_transactional: bool) -> Self {
        let (replicas, topic_id, version) = Default::default();
        let (high_watermark, failure, retry_at) = Default::default();
        Self {
            buffer: Buffer::new(source),
            validation: Validation::new(is_transactional),
            replicas,
            stage: Stage::Stopped,
            topic_id,
            version,
            high_watermark,
            failure,
            retry_at,
            is_fetched_alone: false,
            until: i64::MAX,
        }
    }

    pub fn id(&self) -> &PartitionId {
        self.buffer.source().partition()
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub fn epochs(&self) -> &LeaderEpochs {
        self.validation.epochs()
    }

    pub fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    pub fn topic_id(&self) -> Option<Uuid> {
        self.topic_id
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn high_watermark(&self) -> Option<i64> {
        self.high_watermark
    }

    pub fn is_starting(&self) -> bool {
        self.stage == Stage::Starting || self.is_probing()
    }

    /// The offset to fetch from.
    pub fn fetch_offset(&self) -> i64 {
        self.validation.probed_offset().unwrap_or(self.buffer.end())
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Until when it backs off after a failure.
    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// What to ask its broker for, once any backoff is over.
    pub fn need(&self, limits: Limits) -> Option<Need> {
        match self.stage {
            _ if self.topic_id.is_none() || self.buffer.end() >= self.until => None,
            Stage::Stopped | Stage::Removed(_) | Stage::Truncated(_) => None,
            _ if let Some(need) = self.validation.need(self.leader_epoch()) => Some(need),
            Stage::OutOfRange => Some(Need::LogStart),
            Stage::Starting | Stage::Behind => self.buffer.wanted(limits).map(Need::Backlog),
            Stage::Dry | Stage::AtEnd => self.buffer.wanted(limits).map(Need::Tail),
        }
    }

    pub fn start(&mut self, offset: i64) {
        self.restart_at(offset, Stage::Starting);
        self.buffer.set_awaited();
        (self.failure, self.retry_at) = (None, None);
    }

    pub fn stop_at(&mut self, offset: i64) {
        self.until = offset;
    }

    pub fn stop(&mut self) {
        self.restart_at(self.buffer.next(), Stage::Stopped);
    }

    /// Drops what it has not delivered, which is fetched again.
    pub fn evict(&mut self) {
        self.restart_at(self.buffer.next(), Stage::Behind);
    }

    fn restart_at(&mut self, offset: i64, stage: Stage) {
        self.buffer.restart_at(offset);
        (self.stage, self.version) = (stage, self.version + 1);
    }

    /// Takes the end of what an earlier owner finished, and its leader epoch.
    pub fn resume(&mut self, end: i64, leader_epoch: i32) {
        if self.validation.resume(end, leader_epoch) {
            // A deposed leader that does not know it yet would call the offset out of range.
            self.replicas.require_epoch(leader_epoch);
            self.version += 1;
        }
    }

    pub fn set_topic_id(&mut self, id: Option<Uuid>) {
        self.version += u64::from(std::mem::replace(&mut self.topic_id, id) != id);
    }

    pub fn set_leader(&mut self, leader: Leader) -> Update {
        let update = self.replicas.update(leader);
        if update == Update::Changed {
            (self.retry_at, self.version) = (None, self.version + 1);
            self.validation.leader_changed(leader.epoch);
            if self.stage == Stage::OutOfRange {
                self.stage = Stage::Starting;
            }
        }
        update
    }

    pub fn doubt_epoch(&mut self, origin: &Origin, replicas: impl Iterator<Item = NodeId>) {
        self.replicas.doubt_epoch(origin, replicas);
    }

    /// Whether its leader may send it to a follower.
    pub fn takes_follower(&self, now: Instant) -> bool {
        !self.replicas.avoids_followers(now) && !self.is_probing()
    }

    pub fn avoid_followers(&mut self, now: Instant) {
        self.replicas.avoid_followers(now);
        self.version += 1;
    }

    pub fn prefer(&mut self, follower: NodeId, now: Instant) {
        self.replicas.prefer(follower, now);
        self.version += 1;
    }

    /// Returns whether it was with a follower.
    pub fn return_to_leader(&mut self) -> bool {
        let has_moved = self.replicas.return_to_leader();
        self.version += u64::from(has_moved);
        has_moved
    }

    /// Returns whether the listener has not been told of this cause yet.
    pub fn fail(&mut self, failure: FetchFailure, now: Instant, backoff: Duration) -> bool {
        if self.replicas.follower().is_some() {
            self.avoid_followers(now);
        }
        // A fetch session would not mention a partition that has recovered and has no news.
        if matches!(self.stage, Stage::Dry | Stage::AtEnd) {
            self.stage = Stage::Starting;
        }
        (self.retry_at, self.version) = (Some(now + backoff), self.version + 1);
        self.failure.replace(failure.clone()).is_none_or(|old| old.cause != failure.cause)
    }

    pub fn back_off_until(&mut self, time: Instant) {
        self.retry_at = self.retry_at.max(Some(time));
    }

    pub fn is_fetched_alone(&self) -> bool {
        self.is_fetched_alone || self.is_probing()
    }

    pub fn fetch_alone(&mut self) {
        (self.stage, self.is_fetched_alone) = (Stage::Starting, true);
    }

    /// Returns whether there is news for the listener. It fails if the next batch is bad.
    pub fn fetched(&mut self, records: Records, now: Instant) -> Result<bool, BadBatch> {
        let Records { scanned, high_watermark, readable_end, is_empty, is_first } = records;
        if self.is_probing() {
            match (scanned.epochs.first(), scanned.fault) {
                (None, Some(fault)) => return Err(fault),
                (first, _) => self.probed(first.map(|&(_, offset)| offset)),
            }
            return Ok(true);
        }
        let has_moved = scanned.end > self.buffer.end();
        self.high_watermark = (high_watermark >= 0).then_some(high_watermark);
        let expected = self.buffer.batch_size();
        self.buffer.set_batch_size(scanned.batch_size.unwrap_or(expected));
        match scanned.fault {
            Some(fault) if !has_moved => return Err(fault),
            _ if !has_moved && !is_empty && is_first && self.buffer.batch_size() <= expected => {
                return Err(BadBatch::Damaged("the broker sends only a part of it"));
            }
            _ => {}
        }
        let stage = match () {
            // A batch that is cut off or bad lies below the end, whatever a lagging broker says.
            () if scanned.end >= readable_end && scanned.fault.is_none() => Stage::AtEnd,
            () if is_empty && is_first => Stage::Dry,
            () => Stage::Behind,
        };
        let has_news = has_moved || self.failure.is_some() || stage != self.stage;
        self.validation.fetched(&scanned, self.leader_epoch());
        self.buffer.push(scanned.batches, scanned.end, now);
        (self.stage, self.failure, self.retry_at) = (stage, None, None);
        self.is_fetched_alone = false;
        self.version += u64::from(has_moved);
        Ok(has_news)
    }

    /// The broker left out a batch, as it does if that is larger than the `asked` bytes.
    pub fn expect_larger_batch(&mut self, asked: usize, most: usize) {
        self.buffer.set_batch_size(asked.saturating_mul(2).min(most).max(self.buffer.batch_size()));
    }

    /// A follower may only lag, so its word does not count.
    pub fn out_of_range(&mut self, now: Instant, backoff: Duration) {
        match self.return_to_leader() {
            true => self.retry_at = Some(now + backoff),
            false if self.is_probing() => self.probed(None),
            false => (self.stage, self.version) = (Stage::OutOfRange, self.version + 1),
        }
    }

    /// Answers [`Need::LogStart`].
    pub fn log_starts_at(&mut self, start: i64) {
        let position = self.buffer.end();
        self.stage = match self.validation.log_starts_at(start, self.buffer.source().partition()) {
            Some(lost) => Stage::Truncated(lost),
            None if start > position => Stage::Removed(position..start),
            // No epoch has told where this log parts from the one that was read.
            None => Stage::Truncated(start..position),
        };
    }

    /// Answers [`Need::EpochEnd`].
    pub fn epoch_ends_at(&mut self, epoch: i32, end_offset: i64) {
        let lost = self.validation.epoch_ends_at(epoch, end_offset, self.leader_epoch());
        lost.into_iter().for_each(|lost| self.stage = Stage::Truncated(lost));
    }

    /// Whether its next Fetch only serves the validation.
    fn is_probing(&self) -> bool {
        self.validation.probed_offset().is_some()
    }

    fn probed(&mut self, first_batch: Option<i64>) {
        let lost = self.validation.first_batch_is_at(first_batch, self.leader_epoch());
        self.stage = lost.map_or(Stage::Starting, Stage::Truncated);
        self.version += 1;
    }

    fn leader_epoch(&self) -> Option<i32> {
        self.replicas.leader().epoch
    }

    /// The listener has had all below `next`. Gives the batches that follow.
    pub fn delivered(&mut self, next: i64, now: Instant) -> Option<Batches> {
        self.buffer.consume(next, now);
        self.buffer.front()
    }

    /// Tells the listener, which has had all batches, where the fetch stands.
    pub fn report(&mut self, items: &mut Vec<Fetched>) {
        self.buffer.set_awaited();
        let position = self.buffer.end();
        match self.stage.clone() {
            Stage::AtEnd => items.push(Fetched::End(position)),
            Stage::Behind | Stage::Dry => items.push(Fetched::Passed(position)),
            Stage::Removed(gone) => {
                items.extend([
                    Fetched::Removed(gone.start..=gone.end - 1),
                    Fetched::Passed(gone.end),
                ]);
                self.start(gone.end);
            }
            // The epochs are kept until now, since commits of the old log's offsets need them.
            Stage::Truncated(lost) => {
                self.validation.truncate(lost.start);
                self.stop();
                items.push(Fetched::Truncated(lost));
            }
            Stage::Stopped | Stage::Starting | Stage::OutOfRange => {}
        }
        items.extend(self.failure.clone().map(Fetched::Failed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { share: 1000, partition_max_bytes: 100 };

    #[test]
    fn a_leader_that_is_older_than_the_commit_is_not_asked() {
        let (mut partition, now) = (Partition::new(Source::example(), false), Instant::now());
        partition.set_topic_id(Some(Uuid::nil()));
        partition.set_leader(Leader::new(1, 4));
        partition.resume(1000, 5);
        partition.start(1000);
        assert_eq!(partition.set_leader(Leader::new(1, 4)), Update::Stale);
        assert_eq!(partition.replicas().to_fetch_from(), None);

        partition.set_leader(Leader::new(2, 5));
        partition.out_of_range(now, Duration::ZERO);
        assert_eq!(partition.need(LIMITS), Some(Need::LogStart));
        partition.set_leader(Leader::new(3, 6));
        assert_eq!(partition.need(LIMITS), Some(Need::EpochEnd(5)));
        partition.epoch_ends_at(5, 1000);
        assert_eq!(partition.need(LIMITS), Some(Need::Backlog(100)));
    }

    #[test]
    fn an_epoch_that_the_leader_lacks_is_a_cut_only_if_it_has_a_batch_in_its_place() {
        let records = |epochs: &[(Option<i32>, i64)], end| Records {
            scanned: Scanned { epochs: epochs.to_vec(), end, ..Scanned::default() },
            high_watermark: 900,
            readable_end: 900,
            is_empty: false,
            is_first: true,
        };
        for (first_batch, expected) in [(250, Stage::Starting), (150, Stage::Truncated(100..200))] {
            let (mut partition, now) = (Partition::new(Source::example(), false), Instant::now());
            partition.set_topic_id(Some(Uuid::nil()));
            partition.set_leader(Leader::new(1, 2));
            partition.start(0);
            partition.fetched(records(&[(Some(0), 0), (Some(2), 100)], 200), now).unwrap();
            partition.set_leader(Leader::new(2, 4));

            partition.epoch_ends_at(0, 250);
            assert_eq!(
                (partition.need(LIMITS), partition.fetch_offset()),
                (Some(Need::Backlog(1)), 100)
            );
            partition.fetched(records(&[(Some(0), first_batch)], 260), now).unwrap();

            assert_eq!((&partition.stage, partition.fetch_offset()), (&expected, 200));
            assert_ne!(partition.need(LIMITS), Some(Need::EpochEnd(2)));
        }
    }
}
