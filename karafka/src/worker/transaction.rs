//! The transaction around one job of a transactional route.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Partition, guard, transactor};
use crate::chunk::Run;
use crate::consumer::{Answer, CommitError, Host, Position, SharedValues};
use crate::error::Error;
use crate::event::{Cause, PartitionId};
use crate::machine::{Claim, Epoch, Job, Outcome, Policy, Work};
use crate::producer::{Producer, Scope, TransactionError};
use crate::sync::{BoxFuture, Signal, lock};

/// Stands between a job and its partition, and holds the job's marks back until they are committed.
pub(super) struct Transaction {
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

    /// Commits if `work` succeeds, and aborts otherwise.
    pub async fn around(&self, job: &Job, work: impl Future<Output = Outcome>) -> Outcome {
        let _turn = self.partition.turn_to_transact().await;
        let result = async {
            match self.partition.unless_stopped(self.prepare(job)).await {
                Some(prepared) => prepared?,
                None if matches!(job.work, Work::Close(_)) => {}
                None => return Ok(Outcome::Stopped),
            }
            let outcome = work.await;
            if matches!(outcome, Outcome::Done | Outcome::StartAt(_)) {
                self.commit_below(i64::MAX).await?;
            }
            Ok(outcome)
        };
        let result = result.await;
        self.scope.abort().await;
        result.unwrap_or_else(|error| outcome_of(job, error))
    }

    /// Lets the user's code run only on a position that is certain.
    async fn prepare(&self, job: &Job) -> Result<(), TransactionError> {
        if !self.messages.is_empty() || self.partition.is_in_doubt().await {
            self.partition.writer().await.map_err(TransactionError::aborted)?;
        }
        // An instance that was built before the move has its state from the wrong checkpoint.
        let has_moved = !matches!(job.work, Work::DeadLetter(..)) && self.partition.take_move();
        if has_moved && !matches!(job.work, Work::Initialize) {
            Err(transactor::moved())
        } else {
            Ok(())
        }
    }

    /// Commits the records so far, and the job's messages below `end`.
    async fn commit_below(&self, end: i64) -> Result<(), CommitError> {
        let first = self.messages.first().map_or(0, Run::first_offset);
        let offsets = first..self.messages.last().map_or(0, |run| end.min(run.last_offset() + 1));
        let checkpoint = lock(&self.marks).checkpoint.take();
        let claim = (!offsets.is_empty() || checkpoint.is_some()).then_some(Claim {
            epoch: self.epoch,
            offsets,
            checkpoint,
        });
        if claim.is_none() && !self.scope.is_used() {
            return Ok(());
        }
        // What the job does after a failed commit cannot be committed without what it did before.
        let mut failure = AbortOnDrop(Some(&self.scope));
        self.partition.transact(&self.scope, claim).await?;
        failure.0 = None;
        Ok(())
    }

    /// The offset of the first message that is not marked, unless a later one is.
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
        }
    }
}

struct AbortOnDrop<'a>(Option<&'a Scope>);

impl Drop for AbortOnDrop<'_> {
    fn drop(&mut self) {
        self.0.map(Scope::abort);
    }
}

/// How a job ends whose transaction failed. No message is to blame for that.
fn outcome_of(job: &Job, error: CommitError) -> Outcome {
    let error = match error {
        CommitError::Revoked(_) => return Outcome::Stopped,
        CommitError::Transaction(error) if error.cause.code.is_routine_for_commits() => {
            Error::retry_after(Duration::ZERO, error)
        }
        CommitError::Transaction(error) => Error::transient(error),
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
                Some(end) => self.commit_below(end).await,
                None => Ok(()),
            }
        })
    }
}
