//! Shares `max_buffered` among all the partitions of an app.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::chunk::Source;
use crate::event::PartitionId;

/// Three eighths of the limit are split evenly, so that stuck partitions cannot starve the rest.
/// Another three eighths are a pool that any partition may borrow from. The last quarter is left
/// for what librdkafka holds before the listener has copied it.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    used: Arc<AtomicUsize>,
    partitions: AtomicUsize,
    allowances: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        let (used, partitions, allowances) = Default::default();
        Arc::new(Self { limit, used, partitions, allowances })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn reserve(self: &Arc<Self>, partition: PartitionId, bookkeeping: usize) -> Reservation {
        self.partitions.fetch_add(1, Relaxed);
        let source = Source::new(partition, bookkeeping, self.used.clone());
        Reservation { budget: self.clone(), source }
    }

    pub fn allow(self: &Arc<Self>) -> SchedulerReservation {
        self.allowances.fetch_add(1, Relaxed);
        SchedulerReservation { budget: self.clone(), held: 0 }
    }

    fn pool(&self) -> usize {
        self.limit / 8 * 3
    }

    fn pool_left(&self) -> usize {
        self.pool().saturating_sub(self.used())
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

    pub fn held(&self) -> usize {
        self.source.bytes()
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
        if self.budget.used() >= self.budget.limit {
            return 0;
        }
        let borrowable = if may_borrow { self.budget.pool_left() } else { 0 };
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
        self.budget.used.fetch_add(bytes, Relaxed);
        self.budget.used.fetch_sub(std::mem::replace(&mut self.held, bytes), Relaxed);
    }
}

impl Drop for SchedulerReservation {
    fn drop(&mut self) {
        self.hold(0);
        self.budget.allowances.fetch_sub(1, Relaxed);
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
        assert!(held[0].len() > 2000 && held.iter().all(|chunks| chunks.len() > 20));
        assert!(budget.used() <= LIMIT / 4 * 3);
    }

    #[test]
    fn messages_larger_than_a_share_stop_at_the_limit() {
        let budget = Budget::new(LIMIT);
        let _held = fill(&budget, 1 << 20);
        assert!((LIMIT..LIMIT + (2 << 20)).contains(&budget.used()));
    }
}
