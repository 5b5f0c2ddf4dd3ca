//! The task that sees a partition's messages in offset order, before any lane does.

use std::sync::Arc;

use super::{Jobs, Partition, Typed, guard};
use crate::consumer::{Consumer, Host};
use crate::error::Result;
use crate::event::Cause;
use crate::format::{Deserializer, Part, Raw};
use crate::machine::{Ending, Job, Outcome, Worker};

pub(super) async fn work<C: Consumer>(
    typed: Arc<Typed<C>>,
    partition: Arc<Partition>,
    mut jobs: Jobs,
) {
    while let Some(job) = jobs.recv().await {
        let mut prepared = 0;
        let all = async {
            // Nothing that it prepares would be handed out after the stop signal.
            let all = prepare_all(&typed, &partition, &job, &mut prepared);
            partition.unless_stopped(all).await.unwrap_or(Outcome::Stopped)
        };
        let outcome = guard::catching(partition.id(), &job, all).await;
        drop(job);
        partition.ended(Worker::Preparer, Ending { prepared, ..outcome.into() });
        tokio::task::yield_now().await;
    }
}

async fn prepare_all<C: Consumer>(
    typed: &Typed<C>,
    partition: &Partition,
    job: &Job,
    prepared: &mut usize,
) -> Outcome {
    let timeout = partition.policy().options.timeout;
    for run in job.work.messages() {
        let mut raw = Raw { chunk: run.chunk.clone(), index: 0, part: Part::Key };
        for index in run.indices.clone() {
            raw.index = index;
            match guard::within(timeout, job, prepare(typed, &mut raw)).await {
                Ok(Ok(())) => *prepared += 1,
                Ok(Err(error)) => return Outcome::Failed(guard::failure(job, Cause::Error, error)),
                Err(timeout) => return Outcome::Failed(timeout),
            }
        }
    }
    Outcome::Done
}

async fn prepare<C: Consumer>(typed: &Typed<C>, raw: &mut Raw) -> Result {
    raw.part = Part::Key;
    typed.key_format.prepare(raw).await?;
    raw.part = Part::Payload;
    typed.format.prepare(raw).await
}
