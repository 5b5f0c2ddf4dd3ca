//! Shares `max_buffered` among all the partitions of an app.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::chunk::{Source, Usage};
use crate::event::PartitionId;

/// Three eighths of the limit are for unpacked messages, and a quarter for batches as they were
/// fetched. Both are split evenly, so that stuck partitions cannot starve the rest. The other three
/// eighths are a pool that any partition may borrow from, for either.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    usage: Arc<Usage>,
    /// What the Fetch requests in flight may bring.
    requested: AtomicUsize,
    shortages: AtomicU64,
    partitions: AtomicUsize,
    allowances: AtomicUsize,
    /// What the indexes of parked messages take.
    indexed: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        let (usage, requested, shortages, partitions, allowances, indexed) = Default::default();
        Arc::new(Self { limit, usage, requested, shortages, partitions, allowances, indexed })
    }

    pub fn used(&self) -> usize {
        self.unpacked() + self.fetched()
    }

    pub fn reserve(self: &Arc<Self>, partition: PartitionId, bookkeeping: usize) -> Reservation {
        self.partitions.fetch_add(1, Relaxed);
        let source = Source::new(partition, bookkeeping, self.usage.clone());
        Reservation { budget: self.clone(), source }
    }

    pub fn allow(self: &Arc<Self>) -> SchedulerReservation {
        self.allowances.fetch_add(1, Relaxed);
        SchedulerReservation { budget: self.clone(), held: 0 }
    }

    pub fn reserve_index(self: &Arc<Self>) -> IndexReservation {
        IndexReservation { budget: self.clone(), held: 0 }
    }

    /// How many bytes of fetched batches each partition may keep, whatever the others do.
    pub fn fetch_share(&self) -> usize {
        self.limit / 4 / self.partitions.load(Relaxed).max(1)
    }

    /// How many more bytes may be requested from brokers.
    pub fn fetch_room(&self) -> usize {
        let most = self.limit / 4 + self.pool().saturating_sub(self.unpacked());
        most.saturating_sub(self.fetched() + self.requested.load(Relaxed))
    }

    pub fn reserve_response(self: &Arc<Self>, bytes: usize) -> ResponseReservation {
        self.requested.fetch_add(bytes, Relaxed);
        ResponseReservation { budget: self.clone(), bytes }
    }

    /// Tells all fetchers that one of them has found no [room](Self::fetch_room).
    pub fn note_shortage(&self) {
        self.shortages.fetch_add(1, Relaxed);
    }

    pub fn shortages(&self) -> u64 {
        self.shortages.load(Relaxed)
    }

    fn unpacked(&self) -> usize {
        self.usage.unpacked.load(Relaxed)
    }

    fn fetched(&self) -> usize {
        self.usage.fetched.load(Relaxed)
    }

    fn pool(&self) -> usize {
        self.limit / 8 * 3
    }

    fn pool_left(&self) -> usize {
        self.pool().saturating_sub(self.unpacked() + self.fetched().saturating_sub(self.limit / 4))
    }
}

/// The room for a Fetch response, until its batches are counted themselves.
pub(crate) struct ResponseReservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Drop for ResponseReservation {
    fn drop(&mut self) {
        self.budget.requested.fetch_sub(self.bytes, Relaxed);
    }
}

/// One partition's part of the budget.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    source: Arc<Source>,
}

impl Reservation {
    /// What the partition's chunks are counted against.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// The bytes of its unpacked messages.
    pub fn held(&self) -> usize {
        self.source.unpacked()
    }

    /// What the partition may hold whatever the others do.
    pub fn share(&self) -> usize {
        self.budget.pool() / self.budget.partitions.load(Relaxed).max(1)
    }

    /// Whether it has borrowed from a pool that is running short.
    pub fn holds_what_others_need(&self) -> bool {
        self.budget.pool_left() < self.budget.pool() / 4 && self.held() > self.share()
    }

    /// How many more bytes the partition may take. With any room and nothing held, it may take one
    /// message of any size.
    pub fn room(&self, may_borrow: bool) -> usize {
        // Shares alone cannot reach the limit, but messages that are larger than a share can.
        let budget = &self.budget;
        if budget.unpacked() + budget.fetched().min(budget.limit / 4) >= budget.limit {
            return 0;
        }
        // Borrowing ends well before the pool runs short, or it would cause the shedding of what
        // was borrowed, and so the same bytes to be fetched again and again.
        let spare = budget.pool_left().saturating_sub(budget.pool() / 2);
        let borrowable = if may_borrow { spare } else { 0 };
        self.share().max(1).saturating_sub(self.held()).max(borrowable)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.partitions.fetch_sub(1, Relaxed);
    }
}

/// One scheduler's part of the budget. All of them share a quarter, which comes out of the pool.
#[derive(Debug)]
pub(crate) struct SchedulerReservation {
    budget: Arc<Budget>,
    held: usize,
}

impl SchedulerReservation {
    pub fn bytes(&self) -> usize {
        self.budget.limit / 4 / self.budget.allowances.load(Relaxed).max(1)
    }

    pub fn hold(&mut self, bytes: usize) {
        self.budget.usage.unpacked.fetch_add(bytes, Relaxed);
        self.budget.usage.unpacked.fetch_sub(std::mem::replace(&mut self.held, bytes), Relaxed);
    }
}

impl Drop for SchedulerReservation {
    fn drop(&mut self) {
        self.hold(0);
        self.budget.allowances.fetch_sub(1, Relaxed);
    }
}

/// The memory of one partition's index of parked messages. All of them share a quarter of the
/// budget, which comes out of the pool.
#[derive(Debug)]
pub(crate) struct IndexReservation {
    budget: Arc<Budget>,
    held: usize,
}

impl IndexReservation {
    pub fn has_room(&self) -> bool {
        self.budget.indexed.load(Relaxed) < self.budget.limit / 4
    }

    /// How many bytes of parked messages a partition may read back at once.
    pub fn read_limit(&self) -> usize {
        (self.budget.fetch_share() / 2).min(1 << 20)
    }

    pub fn hold(&mut self, bytes: usize) {
        let growth = bytes.wrapping_sub(std::mem::replace(&mut self.held, bytes));
        self.budget.usage.unpacked.fetch_add(growth, Relaxed);
        self.budget.indexed.fetch_add(growth, Relaxed);
    }
}

impl Drop for IndexReservation {
    fn drop(&mut self) {
        self.hold(0);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::chunk::{Chunk, Parts, Run};

    const LIMIT: usize = 8 << 20;

    /// Lets each of 100 partitions in turn take messages of `size` for as long as it has room.
    fn fill(budget: &Arc<Budget>, size: usize) -> Vec<Vec<Run>> {
        let id = |number| PartitionId::new("billing".into(), "orders".into(), number);
        let claims: Vec<_> = (0..100).map(|number| budget.reserve(id(number), 0)).collect();
        let value = vec![0; size];
        let message = [Parts { value: Some(&value), ..Parts::default() }];
        let take = |claim: &Reservation| {
            let fits = claim.room(true) > if claim.held() == 0 { 0 } else { size };
            fits.then(|| Chunk::copy(&message, Instant::now(), claim.source()))
        };
        claims.iter().map(|claim| std::iter::from_fn(|| take(claim)).collect()).collect()
    }

    #[test]
    fn a_greedy_partition_borrows_the_pool_and_leaves_each_other_its_share() {
        let budget = Budget::new(LIMIT);
        let held = fill(&budget, 1000);
        assert!(held[0].len() > 1000 && held.iter().all(|chunks| chunks.len() > 20));
        assert!(budget.used() <= LIMIT / 4 * 3);
    }

    #[test]
    fn messages_larger_than_a_share_stop_at_the_limit() {
        let budget = Budget::new(LIMIT);
        let _held = fill(&budget, 1 << 20);
        assert!((LIMIT..LIMIT + (2 << 20)).contains(&budget.used()));
    }
}
