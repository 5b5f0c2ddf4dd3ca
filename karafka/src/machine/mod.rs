//! State machines without I/O: inputs and the time go in, and actions come out.
//!
//! Nothing in here uses tokio, librdkafka or a clock, so tests can drive it step by step.

mod backoff;
mod budget;
mod coordinator;
pub(crate) mod envelope;
mod key;
pub(crate) mod listener;
mod outage;
pub(crate) mod parked;
mod partition;
pub(crate) mod planted;
mod protocol;
mod scaling;
#[cfg(test)]
pub(crate) mod seeds;
pub(crate) mod timetable;

pub(crate) use backoff::Backoff;
pub(crate) use budget::{Budget, IndexReservation, Reservation, SchedulerReservation};
pub(crate) use coordinator::{Coordinator, MessageState, PartitionStats};
pub(crate) use key::KeyId;
pub(crate) use partition::{Answer, ListenerRequests, Move, Partition, PartitionState};
pub(crate) use protocol::{
    Action, Commit, Ending, Epoch, Fetch, FetchId, Job, Order, Outcome, Policy, Requests,
    StaleEpoch, Target, TxnOffsets, Verdict, Work, Worker,
};
pub(crate) use scaling::{Change, Connection, GroupDescription, Member, Scaler};

/// How many offsets above the commit point lanes may work on. As a bitmap, they fit in a commit's
/// metadata beside a value of [`LANE_CHECKPOINT_LIMIT`] bytes.
const WINDOW: i64 = 16_384;
const LANE_CHECKPOINT_LIMIT: usize = 1024;
