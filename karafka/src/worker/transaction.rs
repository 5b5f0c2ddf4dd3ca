//! The transaction around one job of a transactional route.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::partition::transactions;
use super::{Partition, guard};
use crate::chunk::Run;
use crate::consumer::{Answer, CommitError, Host, Position, SharedValues};
use crate::error::Error;
use crate::event::{Cause, PartitionId};
use crate::machine::{Coordinator, Ending, Epoch, Job, Outcome, Policy, Target, TxnOffsets, Work};
use crate::producer::{Producer, Scope, TransactionError};
use crate::sync::{BoxFuture, Signal, lock};

/// The job's `Host` in place of the partition. It holds marks back until they are committed.
pub(crate) struct Transaction {
    partition: Arc<Partition>,
    scope: Scope,
    epoch: Epoch,
    messages: Vec<Run>,
    marks: Mutex<Marks>,
}

#[derive(Default)]
struct Marks {
    /// All of the job's messages below this offset are marked.
    below: i64,
    single: Vec<i64>,
    checkpoint: Option<(i64, Vec<u8>)>,
}

impl Transaction {
    /// `None` on other routes.
    pub fn of(partition: &Arc<Partition>, job: &Job) -> Option<Arc<Self>> {
        partition.is_transactional().then(|| {
            Arc::new(Self {
                partition: partition.clone(),
                scope: partition.scope(),
                epoch: job.epoch,
                messages: job.work.messages().to_vec(),
                marks: Mutex::default(),
            })
        })
    }

    /// Commits if `work` succeeds, and aborts otherwise. The caller must hold `lock_transactions`.
    pub async fn around(&self, job: &Job, work: impl Future<Output = Ending>) -> Ending {
        match self.partition.unless_stopped(self.prepare(job)).await {
            Some(Ok(())) => {}
            Some(Err(error)) => return outcome_of(job, error.into()).into(),
            None if matches!(job.work, Work::Close(_)) => {}
            None => return Outcome::Stopped.into(),
        }
        let mut ending = work.await;
        let mut has_failed = false;
        if matches!(ending.outcome, Outcome::Done | Outcome::StartAt(_))
            && let Err(error) = self.commit_all(job, &mut ending).await
        {
            (ending.outcome, has_failed) = (outcome_of(job, error), true);
        }
        let age = self.partition.transaction_age();
        has_failed |= self.scope.abort().await.is_some();
        let Some((age, timeout)) = age else { return ending };
        let has_timed_out = has_failed && age > timeout;
        if has_timed_out && matches!(ending.outcome, Outcome::Failed(_)) {
            ending.outcome = self.timed_out(job, age, timeout);
        }
        // The broker looks for expired transactions only at intervals, so one may still commit.
        if has_timed_out || matches!(ending.outcome, Outcome::Done) {
            ending.transaction_time = Some(age.div_duration_f64(timeout));
        }
        ending
    }

    /// Replaces the broker's error, which mentions only an old producer epoch.
    fn timed_out(&self, job: &Job, age: Duration, timeout: Duration) -> Outcome {
        let next = match self.messages.iter().map(Run::len).sum() {
            0 | 1 => {
                "raise that setting, or do the slow work before the first record is sent".into()
            }
            len @ 2usize.. => format!("its {len} messages come again in smaller batches"),
        };
        let error = Error::transient(format!(
            "the transaction was open for {} ms, and the broker aborts it after \
             `transaction.timeout.ms`, which is {}; {next}",
            age.as_millis(),
            timeout.as_millis(),
        ));
        Outcome::Failed(guard::failure(job, Cause::Error, error))
    }

    /// Commits the whole job. Its seek is committed in place of its last offset, since a crash
    /// between the two would skip the messages that it meant to see again.
    async fn commit_all(&self, job: &Job, ending: &mut Ending) -> Result<(), CommitError> {
        let may_seek = !ending.was_interrupted && !matches!(job.work, Work::Close(_));
        let seek = match ending.requests.seek.filter(|_| may_seek) {
            Some(target) => self.partition.offset_of(target).await?,
            None => None,
        };
        ending.requests.seek = seek.map(Target::Offset).or(ending.requests.seek);
        self.commit_below(i64::MAX, seek).await
    }

    /// Resolves any doubt about the committed offset before the user's code runs.
    async fn prepare(&self, job: &Job) -> Result<(), TransactionError> {
        if !self.messages.is_empty() || self.partition.is_in_doubt().await {
            self.partition.txn_producer().await.map_err(TransactionError::aborted)?;
        }
        // If the committed offset was not the expected one, the instance has the wrong checkpoint.
        let has_moved =
            !matches!(job.work, Work::DeadLetter(..)) && self.partition.take_commit_changed();
        if has_moved && !matches!(job.work, Work::Initialize) {
            Err(transactions::moved())
        } else {
            Ok(())
        }
    }

    /// Commits the records so far, and the job's messages below `end`.
    async fn commit_below(&self, end: i64, seek: Option<i64>) -> Result<(), CommitError> {
        let first = self.messages.first().map_or(0, Run::first_offset);
        let offsets = first..self.messages.last().map_or(0, |run| end.min(run.last_offset() + 1));
        let checkpoint = lock(&self.marks).checkpoint.take();
        let has_claim = !offsets.is_empty() || checkpoint.is_some() || seek.is_some();
        let claim =
            has_claim.then_some(TxnOffsets { epoch: self.epoch, offsets, checkpoint, seek });
        if claim.is_none() && !self.scope.is_used() {
            return Ok(());
        }
        // Aborts on failure, so that the job's later records cannot commit without these.
        let mut failure = AbortOnDrop(Some(&self.scope));
        self.partition.transact(&self.scope, claim).await?;
        failure.0 = None;
        Ok(())
    }

    /// The first unmarked offset (`i64::MAX` if all are marked), or `None` if a later one is
    /// The first unmarked offset, or `i64::MAX` if there is none. `None` if a later one is marked.
    fn end_of_marks(&self) -> Option<i64> {
        let Marks { below, single, .. } = &mut *lock(&self.marks);
        single.sort_unstable();
        let mut offsets = self.messages.iter().flat_map(Run::offset_ranges).flatten();
        let is_marked = |offset: &i64| offset < below || single.binary_search(offset).is_ok();
        let end = offsets.find(|offset| !is_marked(offset)).unwrap_or(i64::MAX);
        (!offsets.any(|offset| is_marked(&offset))).then_some(end)
    }

    fn note(&self, position: Position, mark: impl FnOnce(&mut Marks, i64)) {
        if position.epoch == self.epoch {
            mark(&mut lock(&self.marks), position.offset);
            self.partition.finish(Coordinator::marked_in_transaction);
        }
    }
}

struct AbortOnDrop<'a>(Option<&'a Scope>);

impl Drop for AbortOnDrop<'_> {
    fn drop(&mut self) {
        self.0.map(Scope::abort);
    }
}

/// The outcome of a job whose transaction failed. No message is blamed for it.
fn outcome_of(job: &Job, error: CommitError) -> Outcome {
    let error = match error {
        CommitError::Revoked(_) => return Outcome::Stopped,
        CommitError::Transaction(error) if error.cause.code.is_routine_for_commits() => {
            Error::retry_after(Duration::ZERO, error)
        }
        error => Error::transient(error),
    };
    Outcome::Failed(guard::failure(job, Cause::Error, error))
}

impl Host for Transaction {
    fn id(&self) -> &PartitionId {
        self.partition.id()
    }

    fn policy(&self) -> &Policy {
        self.partition.policy()
    }

    fn producer(&self) -> &Producer {
        self.scope.producer()
    }

    fn shared(&self) -> &SharedValues {
        self.partition.shared()
    }

    fn idle_for(&self) -> Duration {
        self.partition.idle_for()
    }

    fn stop_signal(&self) -> &Signal {
        self.partition.stop_signal()
    }

    fn mark(&self, position: Position) {
        self.note(position, |marks, offset| marks.single.push(offset));
    }

    fn mark_through(&self, _lane: usize, position: Position) {
        self.note(position, |marks, offset| marks.below = marks.below.max(offset + 1));
    }

    fn checkpoint(&self, lane: usize, position: Position, value: Vec<u8>) {
        self.mark_through(lane, position);
        self.note(position, |marks, offset| {
            if marks.checkpoint.as_ref().is_none_or(|(newest, _)| *newest <= offset) {
                marks.checkpoint = Some((offset, value));
            }
        });
    }

    fn cached_metadata(&self) -> Answer<'_> {
        self.partition.cached_metadata()
    }

    fn fetch_metadata(&self) -> Answer<'_> {
        self.partition.fetch_metadata()
    }

    fn commit(&self) -> BoxFuture<'_, Result<(), CommitError>> {
        Box::pin(async {
            // An offset cannot say that a later message is finished, so its records must wait too.
            match self.end_of_marks() {
                Some(end) => self.commit_below(end, None).await,
                None => Ok(()),
            }
        })
    }
}
