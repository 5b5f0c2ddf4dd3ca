//! The `#[scheduled_messages]` route. `docs/scheduled-messages.md` has its design and formats.
//!
//! The schedules topic is an inbox. Each partition's scheduler copies it into a compacted store,
//! keeps what is due soon in a timetable, and retires each schedule in its dispatch's transaction.

mod dispatch;
mod inbox;
mod load;
mod rebuild;
mod refusal;
pub(crate) mod report;
mod run;
pub(crate) mod store;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use karafka_rules::{Effective, InitialOffset, SchedulerTopics};
use tokio::sync::Semaphore;

use self::rebuild::Unsent;
use self::report::{Report, Reports};
use self::run::SchedulerRun;
use crate::cluster::Storage;
use crate::consumer::Host;
use crate::error::{Error, Result};
use crate::event::{Cause, Event, Hook, PartitionId, SchedulerProblemKind, SchedulerState};
use crate::machine::{Ending, Job, Outcome, Policy, Requests, Target, Work, Worker};
use crate::sync::BoxFuture;
use crate::worker::{Handler, Jobs, Partition, guard};

/// The longest sleep, and so the time that it takes to notice a jump of the clock.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// The most concurrent scans of the store, since each costs a client, its buffers and CPU time.
const READERS: usize = 2;

pub(crate) fn handler() -> Arc<dyn Handler> {
    Arc::new(Scheduler { readers: Arc::new(Semaphore::new(READERS)) })
}

struct Scheduler {
    readers: Arc<Semaphore>,
}

impl Handler for Scheduler {
    fn policy(&self, options: Effective) -> Policy {
        // With `latest`, the first commit would skip schedules and suggest that they were copied.
        let options =
            Effective { batch_max: 5000, initial_offset: InitialOffset::Earliest, ..options };
        // A test that simulates a month should not have to run a tick for each second of it.
        let tick = if crate::time::is_simulated() { 3600 * HEARTBEAT } else { HEARTBEAT };
        Policy { options, tick: Some(tick), ..Policy::default() }
    }

    fn work(
        self: Arc<Self>,
        partition: Arc<Partition>,
        worker: Worker,
        mut jobs: Jobs,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut lane = Lane::new(partition.clone(), self.readers.clone());
            while let Some(job) = jobs.recv().await {
                let mut requests = Requests::default();
                let work = lane.run(&job, &mut requests);
                let mut outcome = guard::catching(partition.id(), &job, work).await;
                if let Outcome::Failed(failure) = &mut outcome {
                    failure.hook = Hook::Scheduler;
                    partition.meter.schedules().block(format!("it keeps failing: {failure}"));
                    lane.run.take_if(|_| failure.is_panic());
                }
                drop(job);
                partition.ended(worker, Ending { requests, ..outcome.into() });
            }
            lane.stop().await;
        })
    }
}

/// What a partition's scheduler works with.
struct SchedulerContext {
    partition: Arc<Partition>,
    topics: SchedulerTopics,
    readers: Arc<Semaphore>,
}

impl SchedulerContext {
    fn id(&self) -> &PartitionId {
        self.partition.id()
    }

    fn storage(&self) -> &dyn Storage {
        &*self.partition.route.storage
    }

    fn tell(&self, event: Event) {
        self.partition.services.reporter.report(event);
    }

    fn complain(&self, kind: SchedulerProblemKind, cause: String) {
        self.tell(Event::SchedulerProblem { partition: self.id().clone(), kind, cause });
    }
}

struct Lane {
    context: Arc<SchedulerContext>,
    reservation: crate::machine::SchedulerReservation,
    run: Option<SchedulerRun>,
    /// The ids that the last run had not sent, in case the next run has to rebuild the store.
    unsent: Unsent,
    state: Option<SchedulerState>,
    reports: Reports,
}

impl Lane {
    fn new(partition: Arc<Partition>, readers: Arc<Semaphore>) -> Self {
        let topics = SchedulerTopics::of(partition.id().topic());
        let reports = Reports::start(partition.services.producer.clone(), topics.states.clone());
        let reservation = partition.services.budget.allow();
        let context = Arc::new(SchedulerContext { partition, topics, readers });
        Self { context, reservation, run: None, unsent: Unsent::new(), state: None, reports }
    }

    async fn run(&mut self, job: &Job, requests: &mut Requests) -> Outcome {
        let partition = self.context.partition.clone();
        let _permit = partition.lock_transactions().await;
        let result = match &job.work {
            Work::StartOffset => return Outcome::StartAt(None),
            Work::Initialize => partition.unless_stopped(self.load(requests)).await,
            Work::Close(_) => None,
            _ => Some(self.serve(job, requests).await),
        };
        self.reservation.hold(self.run.as_ref().map_or(0, SchedulerRun::bytes));
        match result {
            Some(Ok(())) => Outcome::Done,
            Some(Err(error)) if partition.is_owned() => {
                Outcome::Failed(guard::failure(job, Cause::Error, Error::transient(error)))
            }
            _ => {
                self.stop().await;
                Outcome::Stopped
            }
        }
    }

    /// Also runs after each failure, and then keeps the schedules in memory if they are valid.
    async fn load(&mut self, requests: &mut Requests) -> Result {
        let is_good = match self.run.as_ref().filter(|run| run.is_current()) {
            Some(run) => self.context.refresh(run.layout).await?.is_some(),
            None => false,
        };
        match is_good {
            // The failure may have been caused by a missing states or invalid topic.
            true => drop(topics::prepare(&self.context).await?),
            false => self.begin_run().await?,
        }
        if let Some(run) = self.run.as_mut().filter(|run| !run.is_placed) {
            if self.context.partition.take_commit_changed() {
                Err("the group's commit changed while it was loading")?;
            }
            // The group's commit can expire or be reset, and the store's position cannot.
            (requests.seek, run.is_placed) = (Some(Target::Offset(run.position)), true);
            requests.tick_within = Some(Duration::ZERO);
        }
        self.enter(SchedulerState::Loaded);
        Ok(())
    }

    async fn begin_run(&mut self) -> Result {
        if let Some(run) = self.run.take() {
            self.unsent = run.into_unsent();
        }
        self.reservation.hold(0);
        // The first report has to wait until `prepare` has created the states topic.
        if self.state.is_some() {
            self.enter(SchedulerState::Loading);
        }
        let layout = topics::prepare(&self.context).await?;
        self.enter(SchedulerState::Loading);
        let run =
            SchedulerRun::begin(self.context.clone(), layout, &self.reservation, &self.unsent)
                .await?;
        (self.run, self.unsent) = (Some(run), Unsent::new());
        Ok(())
    }

    async fn serve(&mut self, job: &Job, requests: &mut Requests) -> Result {
        let run = (self.run.as_mut().filter(|run| run.is_current()))
            .ok_or("its producer was fenced or cut off, so it reads its store again")?;
        run.timetable.set_budget(self.reservation.bytes());
        requests.tick_within = Some(match &job.work {
            Work::Consume(runs) => run.copy(runs, job.epoch).await.map(|()| Duration::ZERO)?,
            Work::Tick => run.tick().await?,
            _ => Duration::ZERO,
        });
        if self.reports.is_due() {
            self.report();
        }
        Ok(())
    }

    fn enter(&mut self, state: SchedulerState) {
        if self.state.replace(state) != Some(state) {
            self.context
                .tell(Event::SchedulerChanged { partition: self.context.id().clone(), state });
            self.report();
        }
    }

    fn report(&mut self) {
        let partition = &self.context.partition;
        // Once the partition is lost, a report could overwrite the new owner's.
        if let Some(state) = self.state.filter(|_| !partition.inspect(|it| it.is_lost())) {
            let progress = self.run.as_mut().map(SchedulerRun::progress);
            partition.meter.schedules().pending = progress.as_ref().map(|it| it.pending);
            self.reports.send(Report::new(partition.id().partition(), state, progress));
        }
    }

    async fn stop(&mut self) {
        if self.state.is_some() {
            self.enter(SchedulerState::Stopped);
        }
        self.run = None;
        self.reports.finish().await;
    }
}
