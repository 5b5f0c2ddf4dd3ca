//! The task that owns a consumer instance.

use std::sync::Arc;

use super::transaction::Transaction;
use super::{ConsumerParts, Jobs, Partition, dead_letter, filters, guard};
use crate::chunk::Run;
use crate::consumer::{Batch, Consumer, Ctx, Host, Layer, Next};
use crate::error::{Error, Result};
use crate::event::{Cause, Failure, Hook};
use crate::machine::{Ending, Job, Outcome, Work, Worker};
use crate::producer::Caller;

pub(super) async fn work<C: Consumer>(
    parts: Arc<ConsumerParts<C>>,
    partition: Arc<Partition>,
    index: usize,
    mut jobs: Jobs,
) {
    let (instance, middleware, is_in_call) = Default::default();
    let caller = partition.new_caller();
    let mut lane = Lane {
        index,
        instance,
        middleware,
        is_in_call,
        caller,
        parts,
        partition: partition.clone(),
    };
    while let Some(job) = jobs.recv().await {
        let closes = matches!(job.work, Work::Close(_));
        let transaction_lock = partition.lock_if_transactional().await;
        // The job is dropped before `ended` is called, so that the memory budget is up to date.
        let ending = match filters::without_expired(&partition, index, job) {
            Some(job) => lane.attend(&job).await,
            None => Outcome::Stopped.into(),
        };
        if closes || partition.policy().discards_instance(&ending) {
            guard::discard(lane.instance.take());
            lane.middleware.drain(..).for_each(guard::discard);
            lane.caller = partition.new_caller();
        }
        partition.ended(Worker::Lane(index), ending);
        // Held until here, or a commit of the partition's position could undo the call's seek.
        drop(transaction_lock);
        if !jobs.is_empty() {
            // A consumer that never waits would otherwise keep its thread from other tasks.
            tokio::task::yield_now().await;
        }
    }
}

struct Lane<C: Consumer> {
    index: usize,
    /// Declared before `partition`, so that it is dropped before the assignment guard is.
    instance: Option<C>,
    /// Built and dropped with the instance.
    middleware: Vec<Box<dyn Layer>>,
    /// `consume` has begun inside a middleware, and has not returned.
    is_in_call: bool,
    caller: Caller,
    parts: Arc<ConsumerParts<C>>,
    partition: Arc<Partition>,
}

impl<C: Consumer> Lane<C> {
    /// Does a job, in a transaction if the route has those.
    async fn attend(&mut self, job: &Job) -> Ending {
        let partition = self.partition.clone();
        let transaction = Transaction::of(&partition, job);
        let host = transaction.clone().map_or(partition.clone() as Arc<dyn Host>, |host| host);
        // Under manual marking, a later call can mark these messages, so it answers for their records.
        let finishes_on_ok =
            matches!(job.work, Work::Consume(_)) && !partition.policy().manual_marking;
        if finishes_on_ok {
            self.caller = partition.new_caller();
        }
        let format = self.parts.metadata_format.clone();
        let ctx = Ctx::new(host.clone(), format, self.index, job, self.caller.clone());
        let work = self.caller.clone().scope(async {
            let mut outcome =
                guard::catching(partition.id(), job, self.run(job, &*host, &ctx)).await;
            if ctx.has_held_marks() || finishes_on_ok && matches!(outcome, Outcome::Done) {
                outcome = await_dropped_sends(&self.caller, &ctx, job, outcome).await;
            }
            self.caller.forget_reported_failures();
            let was_interrupted = std::mem::take(&mut self.is_in_call);
            Ending { requests: ctx.requests(), was_interrupted, ..outcome.into() }
        });
        match &transaction {
            Some(transaction) => transaction.around(job, work).await,
            None => work.await,
        }
    }

    async fn run(&mut self, job: &Job, host: &dyn Host, ctx: &Ctx<C::Metadata>) -> Outcome {
        let Self { index, instance, middleware, is_in_call, parts, partition, .. } = self;
        if instance.is_none()
            && partition.unless_stopped(partition.await_earlier_assignments()).await.is_none()
        {
            return Outcome::Stopped;
        }
        if !matches!(job.work, Work::Close(_)) && partition.await_tables().await.is_none() {
            return Outcome::Stopped;
        }
        let has_schemas =
            ConsumerParts::<C>::FRAMING.is_some() || matches!(job.work, Work::Initialize);
        if has_schemas && let Err(outcome) = fetch_schemas(parts, partition, job).await {
            return outcome;
        }
        let instance = instance.get_or_insert_with(|| {
            *middleware = parts.middleware.iter().map(|build| build()).collect();
            (parts.build)()
        });
        let call = Call { partition, lane: *index, job, ctx };
        match &job.work {
            Work::Initialize => call.hook(instance.initialized(ctx)).await,
            Work::StartOffset => call.run(instance.start_offset(ctx), start_at).await,
            Work::Consume(runs) => {
                call.consume(instance, middleware, is_in_call, parts, runs).await
            }
            Work::DeadLetter(runs, reason) => {
                dead_letter::write(partition, host, job, &runs[0], reason).await
            }
            Work::Tick => call.hook(instance.tick(ctx)).await,
            Work::Eof => call.hook(instance.eofed(ctx)).await,
            Work::Close(reason) => call.hook(instance.closed(ctx, *reason)).await,
            Work::Prepare(_) | Work::Store(_) => unreachable!("these have workers of their own"),
        }
    }
}

impl Partition {
    fn new_caller(&self) -> Caller {
        Caller::of_route(self.route.outputs.clone())
    }
}

/// Gets what a job needs from the registry. It comes before the user's code, so that an outage
/// interrupts no call halfway, and outside the route's timeout, which would count against a message.
pub(super) async fn fetch_schemas<C: Consumer>(
    parts: &ConsumerParts<C>,
    partition: &Partition,
    job: &Job,
) -> Result<(), Outcome> {
    let producer = &partition.services.producer;
    let fetch = async {
        match &job.work {
            Work::Consume(runs) | Work::Prepare(runs) => {
                parts.resolve_schemas(producer, runs).await
            }
            Work::Initialize => {
                for spec in partition.route.outputs.iter().flat_map(|outputs| &outputs.contracts) {
                    producer.contracts().prepare(spec).await.map_err(Error::transient)?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    };
    // The fetch goes first, so that one with nothing to wait for never sees the stop signal.
    tokio::select! {
        biased;
        fetched = fetch => {
            // It is not the consumer's failure, so it parks nothing.
            let hook = if job.work.messages().is_empty() { job.work.hook() } else { Hook::Prepare };
            fetched.map_err(|error| Outcome::Failed(Failure::new(hook, job.attempt, Cause::Error, error)))
        }
        () = partition.stop_signal().raised() => Err(Outcome::Stopped),
    }
}

/// No message is finished while a record that was sent before may still be lost.
async fn await_dropped_sends<M>(
    caller: &Caller,
    ctx: &Ctx<M>,
    job: &Job,
    outcome: Outcome,
) -> Outcome {
    match (caller.wait().await, outcome) {
        (Err(error), Outcome::Done) => Outcome::Failed(guard::blame(job, error.into())),
        (Err(_), outcome) => outcome,
        (Ok(()), outcome) => {
            // A call that was told of a failure and returns `Ok` has dealt with it.
            if caller.is_clear() || matches!(outcome, Outcome::Done) {
                ctx.release_marks();
            }
            outcome
        }
    }
}

fn start_at(offset: Option<i64>) -> Result<Outcome> {
    match offset {
        Some(offset @ ..0) => Err(format!(
            "it gave the negative offset {offset}; give `None` to use the group's commit"
        ))?,
        _ => Ok(Outcome::StartAt(offset)),
    }
}

struct Call<'a, M> {
    partition: &'a Partition,
    lane: usize,
    job: &'a Job,
    ctx: &'a Ctx<M>,
}

impl<M: 'static> Call<'_, M> {
    async fn hook(&self, hook: impl Future<Output = Result>) -> Outcome {
        self.run(hook, |()| Ok(Outcome::Done)).await
    }

    async fn run<T>(
        &self,
        hook: impl Future<Output = Result<T>>,
        success: fn(T) -> Result<Outcome>,
    ) -> Outcome {
        match guard::within(self.partition.policy().options.timeout, self.job, hook).await {
            Ok(result) => result.and_then(success).unwrap_or_else(|error| {
                self.unless_stop_was_seen(|| guard::failure(self.job, Cause::Error, error))
            }),
            Err(timeout) => Outcome::Failed(timeout),
        }
    }

    async fn consume<C: Consumer<Metadata = M>>(
        &self,
        instance: &mut C,
        middleware: &mut [Box<dyn Layer>],
        is_in_call: &mut bool,
        parts: &Arc<ConsumerParts<C>>,
        runs: &Arc<[Run]>,
    ) -> Outcome {
        let Some(_permit) = self.partition.acquire_in_flight_slot(self.lane).await else {
            return Outcome::Stopped;
        };
        let _timed = self.partition.meter.time_call();
        let batch = Batch::new(runs.clone(), self.job.epoch, parts.clone());
        let timeout = self.partition.policy().options.timeout;
        let call = async {
            if middleware.is_empty() {
                return instance.consume(&batch, self.ctx).await;
            }
            let inner = Box::pin(async {
                *is_in_call = true;
                let result = instance.consume(&batch, self.ctx).await;
                *is_in_call = false;
                result
            });
            Next::through(middleware, &batch.undecoded(), &self.ctx.untyped(), inner).run().await
        };
        match guard::within(timeout, self.job, call).await {
            Ok(Ok(())) if self.ctx.saw_stop() => Outcome::Stopped,
            Ok(Ok(())) => Outcome::Done,
            Ok(Err(error)) => self.unless_stop_was_seen(|| guard::blame(self.job, error)),
            Err(timeout) => Outcome::Failed(timeout),
        }
    }

    fn unless_stop_was_seen(&self, failure: impl FnOnce() -> Failure) -> Outcome {
        if self.ctx.saw_stop() { Outcome::Stopped } else { Outcome::Failed(failure()) }
    }
}
