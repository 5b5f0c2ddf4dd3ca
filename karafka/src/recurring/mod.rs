//! `#[recurring]` tasks. `docs/recurring-tasks.md` has their design and formats.
//!
//! A task is a route on a topic of one partition, so the group chooses the process that runs it.
//! When a time is due, that process writes a record, and the run is the call that handles the
//! record. So a run is retried, drained and committed as any call is.

mod log;
mod runner;
mod topic;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use karafka_rules::{Effective, InitialOffset};

#[cfg(feature = "dashboard")]
pub(crate) use log::run_now;
pub(crate) use topic::{declaration, keep_topic};

use self::runner::Runner;
use crate::consumer::Ctx;
use crate::error::Result;
use crate::machine::{Policy, Worker};
use crate::sync::BoxFuture;
use crate::worker::{Handler, Jobs, Partition};

/// Work that one process of a consumer group does at the times of a cron expression.
///
/// Implement it, with `async fn`, on a struct that has `#[recurring(..)]` and
/// `#[karafka::component]`. An instance lasts for as long as its process has the task, but is
/// replaced after a panic, a timeout or a failed transaction.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a task",
    label = "not a task",
    note = "write `impl Task for {Self}`, with `async fn run(&mut self, due: SystemTime, ctx: &Ctx)`"
)]
pub trait Task: Send + 'static {
    /// Does the work of the time `due`, which has come. After an error it is called again with the
    /// same time, once the route's backoff has passed.
    fn run(&mut self, due: SystemTime, ctx: &Ctx) -> impl Future<Output = Result> + Send;
}

/// The longest sleep, and so the time that it takes to notice a jump of the clock.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub(crate) struct Recurring<T>(pub Box<dyn Fn() -> T + Send + Sync>);

impl<T: Task> Handler for Recurring<T> {
    fn policy(&self, options: Effective) -> Policy {
        let options =
            Effective { batch_max: 1, initial_offset: InitialOffset::Earliest, ..options };
        // The kit's clock does not jump, and a simulated year should not take a tick for each second.
        let tick = if crate::time::is_simulated() { 86_400 * HEARTBEAT } else { HEARTBEAT };
        Policy { options, tick: Some(tick), ..Policy::default() }
    }

    fn work(
        self: Arc<Self>,
        partition: Arc<Partition>,
        worker: Worker,
        mut jobs: Jobs,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut runner = Runner::new(self, partition.clone());
            while let Some(job) = jobs.recv().await {
                let _turn = partition.lock_if_transactional().await;
                let ending = runner.attend(&job).await;
                drop(job);
                partition.ended(worker, ending);
            }
        })
    }
}
