//! The task that owns a consumer instance.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use super::transaction::Transaction;
use super::{Jobs, Partition, Parts, dead_letter, guard};
use crate::chunk::Run;
use crate::consumer::{Batch, Consumer, Ctx, Host, Layer, Next};
use crate::error::Result;
use crate::event::{Cause, Failure};
use crate::machine::{Ending, Job, Outcome, Work, Worker};

pub(super) async fn work<C: Consumer>(
    parts: Arc<Parts<C>>,
    partition: Arc<Partition>,
    index: usize,
    mut jobs: Jobs,
) {
    let mut lane =
        Lane { instance: None, middleware: Vec::new(), parts, partition: partition.clone() };
    while let Some(job) = jobs.recv().await {
        let (outcome, requests) = {
            let transaction = Transaction::of(&partition, &job);
            let host = transaction.clone().map_or(partition.clone() as Arc<dyn Host>, |host| host);
            let ctx = Ctx::new(host.clone(), lane.parts.metadata_format.clone(), index, &job);
            let work = guard::catching(partition.id(), &job, lane.run(&job, &*host, &ctx));
            let outcome = match &transaction {
                Some(transaction) => transaction.around(&job, work).await,
                None => work.await,
            };
            (outcome, ctx.requests())
        };
        if matches!(job.work, Work::Close(_)) || partition.policy().discards_instance(&outcome) {
            guard::discard(lane.instance.take());
            lane.middleware.drain(..).for_each(guard::discard);
        }
        // Frees the payloads first, so that the budget is current when the end is handled.
        drop(job);
        partition.ended(Worker::Lane(index), Ending { requests, ..outcome.into() });
        if !jobs.is_empty() {
            // A consumer that never waits would otherwise keep its thread from other tasks.
            tokio::task::yield_now().await;
        }
    }
}

struct Lane<C: Consumer> {
    /// Declared first, so that it is gone before the partition's tenure ends.
    instance: Option<C>,
    /// Built and dropped with the instance.
    middleware: Vec<Box<dyn Layer>>,
    parts: Arc<Parts<C>>,
    partition: Arc<Partition>,
}

impl<C: Consumer> Lane<C> {
    async fn run(&mut self, job: &Job, host: &dyn Host, ctx: &Ctx<C::Metadata>) -> Outcome {
        let Self { instance, middleware, parts, partition } = self;
        if instance.is_none() && partition.unless_stopped(partition.begin_tenure()).await.is_none()
        {
            return Outcome::Stopped;
        }
        let instance = instance.get_or_insert_with(|| {
            *middleware = parts.middleware.iter().map(|build| build()).collect();
            (parts.build)()
        });
        let call = Call { partition, job, ctx };
        match &job.work {
            Work::Initialize => call.hook(instance.initialized(ctx)).await,
            Work::StartOffset => call.run(instance.start_offset(ctx), start_at).await,
            Work::Consume(runs) => call.consume(instance, middleware, parts, runs).await,
            Work::DeadLetter(runs, reason) => dead_letter::write(host, job, &runs[0], reason).await,
            Work::Tick => call.hook(instance.tick(ctx)).await,
            Work::Eof => call.hook(instance.eofed(ctx)).await,
            Work::Close(reason) => call.hook(instance.closed(ctx, *reason)).await,
            Work::Prepare(_) => unreachable!("only the preparer prepares"),
        }
    }
}

/// Leaves a message noted as undecodable only if the consumer failed right after it.
async fn consume<C: Consumer>(
    instance: &mut C,
    batch: &Batch<C::Payload, C::Key>,
    ctx: &Ctx<C::Metadata>,
) -> Result {
    let mut call = pin!(instance.consume(batch, ctx));
    poll_fn(|context| {
        let poll = call.as_mut().poll(context);
        if !matches!(poll, Poll::Ready(Err(_))) {
            batch.forget_undecodable();
        }
        poll
    })
    .await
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
        parts: &Arc<Parts<C>>,
        runs: &Arc<[Run]>,
    ) -> Outcome {
        let Some(_turn) = self.partition.turn_to_consume().await else {
            return Outcome::Stopped;
        };
        let _timed = self.partition.meter.time_call();
        let batch = Batch::new(runs.clone(), self.job.epoch, parts.clone());
        let timeout = self.partition.policy().options.timeout;
        let call = async {
            if middleware.is_empty() {
                return consume(instance, &batch, self.ctx).await;
            }
            let (raw, inner) = (batch.undecoded(), Box::pin(consume(instance, &batch, self.ctx)));
            Next::through(middleware, &raw, &self.ctx.untyped(), inner).run().await
        };
        match guard::within(timeout, self.job, call).await {
            Ok(Ok(())) if self.ctx.saw_stop() => Outcome::Stopped,
            Ok(Ok(())) => Outcome::Done,
            Ok(Err(error)) => {
                self.unless_stop_was_seen(|| guard::blame(self.job, error, batch.undecodable()))
            }
            Err(timeout) => Outcome::Failed(timeout),
        }
    }

    fn unless_stop_was_seen(&self, failure: impl FnOnce() -> Failure) -> Outcome {
        if self.ctx.saw_stop() { Outcome::Stopped } else { Outcome::Failed(failure()) }
    }
}
