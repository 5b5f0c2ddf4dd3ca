//! The task that sees a partition's messages in offset order, before any lane does.

use std::sync::{Arc, Mutex};

use super::filters::{self, Stop, Window};
use super::parts::BoxFilter;
use super::transaction::Transaction;
use super::{ConsumerParts, Jobs, Partition, dead_letter, guard, lane};
use crate::chunk::Run;
use crate::consumer::{Batch, Consumer, Decision, Host, Message, Position};
use crate::error::{Error, Result};
use crate::event::{Failure, Hook};
use crate::machine::{Ending, Job, KeyId, Outcome, Verdict, Work, Worker};
use crate::sync::lock;
use crate::time;

pub(super) async fn work<C: Consumer>(
    parts: Arc<ConsumerParts<C>>,
    partition: Arc<Partition>,
    mut jobs: Jobs,
) {
    let throttle = partition.policy().options.throttle;
    let mut preparer = Preparer {
        filters: Vec::new(),
        passed: None,
        last_decided: None,
        throttle: throttle.map(|throttle| partition.route.throttles.of(partition.id(), throttle)),
        hook: Hook::Prepare,
        verdicts: Vec::new(),
        parts,
        partition: partition.clone(),
    };
    while let Some(job) = jobs.recv().await {
        let mut outcome = match partition.await_tables().await {
            Some(()) => guard::catching(partition.id(), &job, preparer.run(&job)).await,
            None => Outcome::Stopped,
        };
        if let (Outcome::Failed(failure), Work::Prepare(_)) = (&mut outcome, &job.work) {
            failure.hook = preparer.hook;
            if failure.is_panic() && failure.hook == Hook::Filter {
                preparer.drop_filters();
            }
        }
        drop(job);
        let verdicts = std::mem::take(&mut preparer.verdicts);
        partition.ended(Worker::Preparer, Ending { verdicts, ..outcome.into() });
        tokio::task::yield_now().await;
    }
}

struct Preparer<C: Consumer> {
    /// The user's, built when first needed.
    filters: Vec<BoxFilter<C::Payload, C::Key>>,
    /// A message, and how many filters have passed it. A retry skips those.
    passed: Option<(Position, usize)>,
    last_decided: Option<Position>,
    throttle: Option<Arc<Mutex<Window>>>,
    /// The step that is running.
    hook: Hook,
    verdicts: Vec<Verdict>,
    parts: Arc<ConsumerParts<C>>,
    partition: Arc<Partition>,
}

/// Why a message was not passed.
enum NotPassed {
    Stop(Stop),
    Error(Error),
    Timeout(Failure),
}

impl From<Stop> for NotPassed {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl<C: Consumer> Preparer<C> {
    async fn run(&mut self, job: &Job) -> Outcome {
        let partition = self.partition.clone();
        match &job.work {
            Work::DeadLetter(runs, reason) => match Transaction::of(&partition, job) {
                Some(host) => {
                    let _permit = partition.lock_transactions().await;
                    let write = async {
                        dead_letter::write(&partition, &*host, job, &runs[0], reason).await.into()
                    };
                    host.around(job, write).await.outcome
                }
                None => dead_letter::write(&partition, &*partition, job, &runs[0], reason).await,
            },
            // Nothing that it prepares would be handed out after the stop signal.
            Work::Prepare(runs) => partition
                .unless_stopped(self.prepare_all(job, runs))
                .await
                .unwrap_or(Outcome::Stopped),
            _ => unreachable!("the other jobs need an instance"),
        }
    }

    async fn prepare_all(&mut self, job: &Job, runs: &Arc<[Run]>) -> Outcome {
        let batch = Batch::new(runs.clone(), job.epoch, self.parts.clone());
        let first = batch.first().position();
        // After a rewind, a stateful filter must not take replayed messages for duplicates.
        if self
            .last_decided
            .take_if(|last| last.epoch != first.epoch || last.offset >= first.offset)
            .is_some()
        {
            self.drop_filters();
        }
        self.hook = Hook::Prepare;
        if let Err(outcome) = lane::fetch_schemas(&self.parts, &self.partition, job).await {
            return outcome;
        }
        self.verdicts.reserve(batch.len());
        for message in &batch {
            let verdict = match self.prepare(job, message).await {
                Ok(key) => Verdict::Pass(key),
                Err(NotPassed::Stop(Stop::Drop)) => Verdict::Drop,
                Err(NotPassed::Stop(Stop::Hold(wait))) => return Outcome::Held(wait),
                Err(NotPassed::Timeout(failure)) => return Outcome::Failed(failure),
                Err(NotPassed::Error(error)) => return Outcome::Failed(guard::blame(job, error)),
            };
            (self.passed, self.last_decided) = (None, Some(message.position()));
            self.verdicts.push(verdict);
        }
        Outcome::Done
    }

    /// Age comes first, as it needs no schema, and the throttle last, to count only what passes.
    async fn prepare(
        &mut self,
        job: &Job,
        message: Message<'_, C::Payload, C::Key>,
    ) -> Result<KeyId, NotPassed> {
        let options = &self.partition.policy().options;
        let (timeout, has_lanes) = (options.timeout, options.virtual_partitions.is_some());
        filters::by_age(options, || filters::age(message.timestamp(), message.arrived()))?;
        if ConsumerParts::<C>::PREPARES {
            self.hook = Hook::Prepare;
            let both = self.parts.prepare_formats(&self.partition.services.producer, message);
            guard::within(timeout, job, both)
                .await
                .map_err(NotPassed::Timeout)?
                .map_err(NotPassed::Error)?;
        }
        self.hook = Hook::Filter;
        self.ask_filters(message)?;
        self.hook = Hook::By;
        let key =
            has_lanes.then(|| (self.parts.by)(message)).transpose().map_err(NotPassed::Error)?;
        if let Some(throttle) = &self.throttle {
            lock(throttle).admit(time::now())?;
        }
        Ok(key.unwrap_or_default())
    }

    fn drop_filters(&mut self) {
        guard::discard(std::mem::take(&mut self.filters));
        self.passed = None;
    }

    fn ask_filters(&mut self, message: Message<'_, C::Payload, C::Key>) -> Result<(), NotPassed> {
        if self.filters.len() < self.parts.filters.len() {
            self.filters = self.parts.filters.iter().map(|build| build()).collect();
        }
        let passed = self.passed.filter(|&(position, _)| position == message.position());
        for (index, filter) in
            self.filters.iter_mut().enumerate().skip(passed.map_or(0, |(_, count)| count))
        {
            match filter.decide(message).map_err(NotPassed::Error)? {
                Decision::Pass => self.passed = Some((message.position(), index + 1)),
                Decision::Drop => Err(Stop::Drop)?,
                Decision::HoldUntil(until) => {
                    Err(Stop::Hold(until.duration_since(time::wall()).unwrap_or_default()))?
                }
            }
        }
        Ok(())
    }
}
