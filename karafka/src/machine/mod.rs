//! State machines without I/O: inputs and the time go in, and actions come out.
//!
//! Nothing in here uses tokio, librdkafka or a clock, so tests can drive it step by step.

mod batches;
mod budget;
mod coordinator;
mod lanes;
mod ledger;
mod protocol;
mod queue;
mod ranges;
mod retry;

pub(crate) use budget::{Budget, Reservation};
pub(crate) use coordinator::Coordinator;
pub(crate) use protocol::{
    Action, Commit, Ending, Epoch, Fetch, Job, Outcome, Policy, Requests, Target, Ticket, Work,
    Worker,
};
