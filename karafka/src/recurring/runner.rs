//! Does the jobs of a task's partition: a tick writes what has come due, and a call runs it.

use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use karafka_rules::recurring::Cron;

use super::log::{Done, Due, Entry, History};
use super::{Recurring, Task};
use crate::chunk::Parts;
use crate::consumer::{Ctx, Host};
use crate::error::{Error, Result};
use crate::event::{Cause, Event, Hook};
use crate::format::DefaultMetadata;
use crate::machine::{Ending, Epoch, Job, Outcome, Work};
use crate::producer::Caller;
use crate::time::{self, from_millis, wall_millis};
use crate::worker::meter::TaskFigures;
use crate::worker::transaction::Transaction;
use crate::worker::{Partition, guard};

pub(super) struct Runner<T> {
    /// Declared before `partition`, so that it is dropped before the assignment guard is.
    instance: Option<T>,
    route: Arc<Recurring<T>>,
    name: String,
    cron: Cron,
    history: History,
    /// When `history` was read. A seek or a cut log makes it void.
    read_in: Option<Epoch>,
    /// A run that has succeeded, and must not be repeated because its record could not be written.
    unrecorded: Option<Done>,
    partition: Arc<Partition>,
}

impl<T: Task> Runner<T> {
    pub fn new(route: Arc<Recurring<T>>, partition: Arc<Partition>) -> Self {
        let options = partition.policy().options.recurring.clone().expect("its route is a task's");
        let cron = Cron::new(&options.cron, &options.zone).expect("the route has been checked");
        let (name, (instance, history, read_in, unrecorded)) = (options.name, Default::default());
        if partition.id().partition() == 0 {
            *partition.meter.task() =
                Some(TaskFigures { name: name.clone(), ..Default::default() });
        }
        Self { instance, route, name, cron, history, read_in, unrecorded, partition }
    }

    pub async fn attend(&mut self, job: &Job) -> Ending {
        let partition = self.partition.clone();
        let mut ending = match &job.work {
            Work::StartOffset => Outcome::StartAt(None).into(),
            // The embedded broker gives each topic several partitions.
            _ if partition.id().partition() != 0 => Outcome::Done.into(),
            Work::Initialize | Work::Tick => self.keep_time(job).await,
            Work::Consume(runs) => {
                let record = runs[0].chunk.get(runs[0].indices.start);
                let mut ending = self.handle(job, record).await;
                ending.requests.tick_within = Some(Duration::ZERO);
                ending
            }
            Work::Close(_) => {
                guard::discard(self.instance.take());
                Outcome::Done.into()
            }
            Work::Eof | Work::Prepare(_) | Work::DeadLetter(..) | Work::Store(_) => {
                Outcome::Done.into()
            }
        };
        if let Outcome::Failed(failure) = &mut ending.outcome {
            failure.hook = Hook::Task;
        }
        ending
    }

    fn note(&self, change: impl FnOnce(&mut TaskFigures)) {
        self.partition.meter.task().as_mut().map(change);
    }

    async fn keep_time(&mut self, job: &Job) -> Ending {
        let partition = self.partition.clone();
        let work = async {
            if matches!(job.work, Work::Initialize) || self.read_in != Some(job.epoch) {
                self.load(job).await?;
            }
            self.announce().await
        };
        match partition.unless_stopped(work).await {
            None => Outcome::Stopped.into(),
            Some(Ok(wait)) => {
                self.note(|figures| figures.blocked = None);
                let mut ending = Ending::from(Outcome::Done);
                ending.requests.tick_within = wait;
                ending
            }
            Some(Err(error)) => {
                let failure = guard::failure(job, Cause::Error, Error::transient(error));
                self.note(|figures| {
                    let since = figures.blocked.take().map_or_else(Instant::now, |it| it.0);
                    figures.blocked = Some((since, failure.to_string()));
                });
                // This leads to `Initialize`, which unlike a tick is retried with backoff.
                Ending { was_interrupted: true, ..Outcome::Failed(failure).into() }
            }
        }
    }

    async fn load(&mut self, job: &Job) -> Result {
        let partition = &self.partition;
        let (storage, topic) = (&partition.route.storage, partition.id().topic());
        partition.await_earlier_assignments().await;
        for spec in partition.route.outputs.iter().flat_map(|outputs| &outputs.contracts) {
            partition.producer().contracts().prepare(spec).await?;
        }
        if partition.is_transactional() {
            // This ends a former owner's transaction, which may hold the record of a run.
            partition.txn_producer().await?;
            partition.take_commit_changed();
        }
        let mut history = History::default();
        let read = async {
            let end = storage.end_offset(topic, 0).await?;
            storage.reader(topic, 0)?.read_to(end, &mut |record| history.add(record)).await
        };
        read.await.map_err(|error| error.about(&format!("cannot read `{topic}`")))?;
        if let Some(offset) = history.unreadable() {
            return Err(unreadable(topic, offset));
        }
        (self.history, self.read_in) = (history, Some(job.epoch));
        Ok(())
    }

    /// Writes the latest time that has come, unless an earlier one has yet to run. Gives the wait
    /// for the next.
    async fn announce(&mut self) -> Result<Option<Duration>> {
        let (partition, now) = (self.partition.clone(), wall_millis());
        let (producer, topic) = (partition.producer(), partition.id().topic());
        let done =
            self.history.done.unwrap_or(Done { through: now, offset: -1, finished_at: None });
        if self.history.done.is_none() {
            // From now on, a time counts as missed if no process is there for it.
            producer.send(done.record(topic)).await?;
            self.history.finish(done);
        }
        let (announced, offset) = self.history.announced.unwrap_or((done.through, -1));
        let is_passed = partition.inspect(|it| it.finished_below()) > Some(offset);
        let (next_due, wait) = if announced > done.through && !is_passed {
            (Some(announced), None)
        } else {
            match self.cron.after(announced.max(done.through)) {
                Some(first) if first <= now => {
                    let due = self.cron.latest(now).map_or(first, |latest| latest.max(first));
                    let delivery = producer.send(Due { due }.record(topic)).await?;
                    self.history.announce(due, delivery.offset());
                    (Some(due), None)
                }
                next => (next, next.map(|next| Duration::from_millis(next.abs_diff(now)))),
            }
        };
        self.note(|figures| (figures.next_due, figures.finished_at) = (next_due, done.finished_at));
        Ok(wait)
    }

    async fn handle(&mut self, job: &Job, record: Parts<'_>) -> Ending {
        let partition = self.partition.clone();
        let failed = |error| Outcome::Failed(guard::failure(job, Cause::Error, error)).into();
        if self.read_in != Some(job.epoch) {
            match partition.unless_stopped(self.load(job)).await {
                Some(Ok(())) => {}
                Some(Err(error)) => return failed(Error::transient(error)),
                None => return Outcome::Stopped.into(),
            }
        }
        let through = self.history.done.map_or(0, |done| done.through);
        let is_new = self.history.done.is_none_or(|done| record.offset > done.offset);
        let (due, through) = match Entry::read(record) {
            Entry::Due(Due { due }) if is_new && due > through => (due, due),
            Entry::Now(at) if is_new => (at, through),
            _ => return Outcome::Done.into(),
        };
        let done = Done { through, offset: record.offset, finished_at: None };

        // A run is in time until the next one is due.
        let now = wall_millis();
        let left = self.cron.after(now).map_or(u64::MAX, |next| next.abs_diff(now));
        let until = time::after(time::now(), Duration::from_millis(left));
        partition.update(|it, _| it.expect_long_call((job.attempt == 1).then_some(until)));
        let ending = self.call(job, due, done).await;
        partition.update(|it, _| it.expect_long_call(None));

        if partition.policy().discards_instance(&ending) {
            guard::discard(self.instance.take());
        }
        // A transaction that fails takes the run's output with it.
        let is_done = matches!(ending.outcome, Outcome::Done);
        let done = self.unrecorded.take_if(|_| is_done || partition.is_transactional());
        match (&ending.outcome, done) {
            (Outcome::Done, Some(done)) => {
                self.history.finish(done);
                self.note(|figures| (figures.runs, figures.failure) = (figures.runs + 1, None));
                partition.services.reporter.report(Event::TaskRan {
                    partition: partition.id().clone(),
                    task: self.name.clone(),
                    due: from_millis(due).unwrap_or(UNIX_EPOCH),
                });
            }
            (Outcome::Failed(failure), _) => self.note(|it| it.failure = Some(failure.to_string())),
            _ => {}
        }
        ending
    }

    /// Runs the task and writes the record of that, in one transaction if the route has those.
    async fn call(&mut self, job: &Job, due: i64, done: Done) -> Ending {
        let partition = self.partition.clone();
        if partition.await_tables().await.is_none() || partition.stop_signal().is_raised() {
            return Outcome::Stopped.into();
        }
        let transaction = Transaction::of(&partition, job);
        let host = transaction.clone().map_or(partition.clone() as Arc<dyn Host>, |host| host);
        let caller = Caller::of_route(partition.route.outputs.clone());
        let ctx = Ctx::new(host, Arc::new(DefaultMetadata), 0, job, caller.clone());
        let work = caller.clone().scope(async {
            let run = self.run(job, due, done, &ctx, &caller);
            Ending::from(guard::catching(partition.id(), job, run).await)
        });
        match &transaction {
            Some(transaction) => transaction.around(job, work).await,
            None => work.await,
        }
    }

    async fn run(
        &mut self,
        job: &Job,
        due: i64,
        done: Done,
        ctx: &Ctx,
        caller: &Caller,
    ) -> Outcome {
        let failed = |error| Outcome::Failed(guard::failure(job, Cause::Error, error));
        if self.unrecorded.is_none_or(|earlier| earlier.offset != done.offset) {
            let _timed = self.partition.meter.time_call();
            let task = self.instance.get_or_insert_with(&self.route.0);
            let run = task.run(from_millis(due).unwrap_or(UNIX_EPOCH), ctx);
            match guard::within(self.partition.policy().options.timeout, job, run).await {
                Err(timeout) => return Outcome::Failed(timeout),
                Ok(_) if ctx.saw_stop() => return Outcome::Stopped,
                Ok(Err(error)) => return failed(error),
                Ok(Ok(())) => {}
            }
            if let Err(error) = caller.wait().await {
                return failed(error.into());
            }
        }
        let done = *self.unrecorded.insert(Done { finished_at: Some(wall_millis()), ..done });
        match ctx.producer().send(done.record(self.partition.id().topic())).await {
            Ok(_) => Outcome::Done,
            Err(error) => failed(Error::transient(error)),
        }
    }
}

fn unreadable(topic: &str, offset: i64) -> Error {
    format!(
        "the record at offset {offset} of `{topic}` is damaged, or from a newer release; run that \
         release, or write a tombstone for the record's key"
    )
    .into()
}
