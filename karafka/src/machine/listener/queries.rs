//! One partition's pending OffsetFetch and ListOffsets queries.

use std::collections::HashMap;
use std::sync::Arc;

use super::protocol::{AssignmentId, Query, QueryId};
use crate::event::PartitionId;
use crate::machine::{Answer, Commit, FetchId};

/// Who is waiting for a query's result.
pub(super) enum Waiter {
    /// The committed offset goes to the coordinator, and to these waiting calls.
    Commit(Vec<Answer<Option<Commit>>>),
    /// The coordinator wants the offset of a target.
    Position(FetchId),
    /// A transaction wants the offset that its seek leads to.
    Seek(Answer<i64>),
}

/// Dropping it withdraws the pending queries.
#[derive(Default)]
pub(super) struct Queries {
    open: HashMap<u64, Waiter>,
    asked: u64,
    wanted: Arc<()>,
}

impl Queries {
    pub fn ask<T>(
        &mut self,
        assignment: AssignmentId,
        partition: &PartitionId,
        detail: T,
        waiter: Waiter,
    ) -> Query<T> {
        self.asked += 1;
        self.open.insert(self.asked, waiter);
        let (id, wanted) =
            (QueryId { assignment, number: self.asked }, Arc::downgrade(&self.wanted));
        Query { id, partition: partition.clone(), detail, wanted }
    }

    pub fn answered(&mut self, id: QueryId) -> Option<Waiter> {
        self.open.remove(&id.number)
    }
}
