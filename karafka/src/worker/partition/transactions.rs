//! The producer of a transactional route's partition: its life, and the commits that it makes.
//!
//! Two things fence a former owner. Its offsets carry group metadata from when it owned the
//! partition, which the broker refuses once the partition has moved. And the new owner's producer
//! has the same transactional id, so it ends any transaction left open.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use karafka_rules::RouteKind;
use tokio::sync::MutexGuard;
use tokio::task::AbortHandle;

use super::Partition;
use crate::client::{ClientError, Code, Entry};
use crate::cluster::{ProducerSpec, Transactions};
use crate::consumer::{CommitError, Revoked};
use crate::event::Event;
use crate::machine::{Commit, StaleEpoch, Target, TxnOffsets};
use crate::producer::{Scope, TransactionError, TxnProducer};
use crate::sync::lock;

/// How recently the group must have confirmed our membership, unless a producer is being replaced.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const FIRST_RETRY_WAIT: Duration = Duration::from_millis(20);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(5);

pub(super) struct TxnState {
    transactions: Arc<dyn Transactions>,
    /// Held by whoever may have a transaction open.
    turn: tokio::sync::Mutex<()>,
    /// One that is unusable stays until it has been replaced.
    txn_producer: tokio::sync::Mutex<Option<CurrentProducer>>,
    expects_large_records: AtomicBool,
    /// Set when a new producer finds an unexpected committed offset, until `take_commit_changed` reads it.
    has_moved: AtomicBool,
    /// When the last transaction began.
    began: Mutex<Option<Instant>>,
    /// The tasks of `commit_alone` and of `fence_former_owner`.
    tasks: [Mutex<Option<AbortHandle>>; 2],
}

struct CurrentProducer {
    txn_producer: Arc<dyn TxnProducer>,
    used_at: Instant,
    is_for_large_records: bool,
}

impl TxnState {
    pub fn new(transactions: Arc<dyn Transactions>) -> Self {
        let (turn, txn_producer, expects_large_records, has_moved, began, tasks) =
            Default::default();
        Self { transactions, turn, txn_producer, expects_large_records, has_moved, began, tasks }
    }

    pub fn abort_tasks(&self) {
        self.tasks.iter().filter_map(|chore| lock(chore).take()).for_each(|chore| chore.abort());
    }
}

impl Partition {
    pub fn is_transactional(&self) -> bool {
        self.route.policy.options.transactional
    }

    /// Waits until no other transaction of this partition can be open.
    pub async fn lock_transactions(&self) -> MutexGuard<'_, ()> {
        self.txn_state.turn.lock().await
    }

    pub async fn lock_if_transactional(&self) -> Option<MutexGuard<'_, ()>> {
        if self.is_transactional() { Some(self.lock_transactions().await) } else { None }
    }

    /// For how long the last transaction has been open, and for how long it may be.
    pub fn transaction_age(&self) -> Option<(Duration, Duration)> {
        let began = (*lock(&self.txn_state.began))?;
        Some((began.elapsed(), self.txn_state.transactions.timeout()?))
    }

    /// Builds a producer if none is usable, and then reconciles with the group's committed offset.
    pub async fn txn_producer(self: &Arc<Self>) -> Result<Arc<dyn TxnProducer>, ClientError> {
        let (mut current, now) = (self.txn_state.txn_producer.lock().await, Instant::now());
        let is_for_large_records = self.txn_state.expects_large_records.load(SeqCst);
        let confirmed_since = match &mut *current {
            Some(it)
                if it.txn_producer.is_usable()
                    && it.is_for_large_records == is_for_large_records =>
            {
                it.used_at = now;
                return Ok(it.txn_producer.clone());
            }
            Some(_) => now,
            None => now.checked_sub(TRUSTED_FOR).unwrap_or(now),
        };
        let this = Arc::downgrade(self);
        let (kind, parks) = (self.route.policy.options.kind, self.route.policy.parks());
        let spec = ProducerSpec {
            partition: self.id.clone(),
            kind,
            is_for_store: parks || kind == RouteKind::Scheduler,
            is_for_large_records,
            is_owned: Arc::new(move || this.upgrade().is_some_and(|this| this.is_owned())),
        };
        let txn_producer = self.txn_state.transactions.producer(spec, confirmed_since).await?;
        // The transactions that park messages leave the partition's own offset to the listener.
        if !parks {
            let commit = self.group_commit().await?;
            if self.update(|coordinator, now| coordinator.reconcile(commit, now)) {
                self.txn_state.has_moved.store(true, SeqCst);
            }
        }
        *current = Some(CurrentProducer {
            txn_producer: txn_producer.clone(),
            used_at: now,
            is_for_large_records,
        });
        Ok(txn_producer)
    }

    /// Chooses the kind of producer for the transactions that begin from now on.
    pub fn expect_large_records(&self, expects: bool) {
        self.txn_state.expects_large_records.store(expects, SeqCst);
    }

    /// Has the listener fetch the group's committed offset from the broker.
    pub async fn group_commit(&self) -> Result<Option<Commit>, ClientError> {
        let commit =
            self.ask_listener(|requests, answer| requests.stored_commits.push(answer)).await;
        Ok(commit.map_err(|_| Code::UNKNOWN_MEMBER_ID)?)
    }

    /// Whether the broker may have a commit that the coordinator does not know of.
    pub async fn is_in_doubt(&self) -> bool {
        self.txn_state
            .txn_producer
            .lock()
            .await
            .as_ref()
            .is_some_and(|it| !it.txn_producer.is_usable())
    }

    /// Whether a new producer has found an unexpected committed offset since the last call.
    pub fn take_commit_changed(&self) -> bool {
        self.txn_state.has_moved.swap(false, SeqCst)
    }

    /// A transaction that begins with its first record. The caller must hold `lock_transactions`.
    pub fn scope(self: &Arc<Self>) -> Scope {
        *lock(&self.txn_state.began) = None;
        // The user may keep the scope's producer, which must not keep the assignment.
        let this = Arc::downgrade(self);
        Scope::new(move || {
            let this = this.upgrade();
            Box::pin(async {
                let this = this.ok_or(Code::UNKNOWN_MEMBER_ID)?;
                let txn_producer = this.txn_producer().await?;
                *lock(&this.txn_state.began) = Some(Instant::now());
                Ok(txn_producer)
            })
        })
        .like(&self.services.producer)
    }

    /// The offset that a seek to `target` leads to. `None` while the start offset is undecided,
    /// since a seek then only helps to decide it.
    pub async fn offset_of(&self, target: Target) -> Result<Option<i64>, Revoked> {
        if self.inspect(|coordinator| coordinator.finished_below().is_none()) {
            return Ok(None);
        }
        match target {
            Target::Offset(offset) if self.inspect(|it| it.has_fetched(offset)) => Ok(Some(offset)),
            _ => {
                let answer =
                    self.ask_listener(|requests, answer| requests.seeks.push((target, answer)));
                answer.await.map(Some).map_err(|_| Revoked(self.id.clone()))
            }
        }
    }

    /// Commits the scope's records together with the offset that follows from `claim`.
    pub async fn transact(
        &self,
        scope: &Scope,
        claim: Option<TxnOffsets>,
    ) -> Result<(), CommitError> {
        scope.begin().await?;
        let commit = match self.if_owned(|coordinator| coordinator.commit_with(claim.as_ref())) {
            Some(Ok(Some(commit))) => commit,
            Some(Ok(None)) => return Ok(scope.commit(None).await?),
            Some(Err(StaleEpoch)) => return Err(moved().into()),
            None => return Err(Revoked(self.id.clone()).into()),
        };
        let (partition, offset, sent_at) = (self.id.clone(), commit.offset, Instant::now());
        let entry = Entry::new(partition.topic().into(), partition.partition(), offset);
        let result = scope.commit(Some(Entry { metadata: commit.metadata.clone(), ..entry })).await;
        self.update(|coordinator, now| match &result {
            Ok(()) => coordinator.transacted(claim, commit, now),
            Err(error) if error.may_have_committed() => coordinator.forget_stored(),
            Err(error) if error.cause.code == Code::METADATA_TOO_LARGE => {
                coordinator.shrink_metadata(&commit);
            }
            Err(_) => {}
        });
        result?;
        self.txn_state.transactions.committed(&partition, offset, sent_at);
        self.services.reporter.report(Event::Committed { partition, offset });
        Ok(())
    }

    /// Commits progress that no call commits: filtered messages, transaction markers and seeks.
    pub fn commit_alone(self: &Arc<Self>) {
        if self.inspect(|coordinator| coordinator.uncommitted().is_some()) {
            self.spawn_task(0, self.clone().commit_until_stored());
        }
    }

    async fn commit_until_stored(self: Arc<Self>) {
        let mut wait = FIRST_RETRY_WAIT;
        loop {
            let turn = self.lock_transactions().await;
            let Some(commit) = self.inspect(|coordinator| coordinator.uncommitted()) else { break };
            let result = self.transact(&self.scope(), None).await;
            let Err(CommitError::Transaction(error)) = result else { break };
            let (partition, message) = (self.id.clone(), error.to_string());
            self.update(|coordinator, now| coordinator.commit_ended(Err(message.clone()), now));
            drop(turn);
            let (offset, routine) = (commit.offset, error.cause.code.is_routine_for_commits());
            self.services.reporter.report(Event::CommitFailed {
                partition,
                offset,
                cause: message,
                routine,
            });
            tokio::time::sleep(wait).await;
            wait = (wait * 2).min(LONGEST_RETRY_WAIT);
        }
        self.wake_listener();
    }

    /// Ends a former owner's open transaction, whose pending offsets block OffsetFetch.
    pub fn fence_former_owner(self: &Arc<Self>) {
        let this = self.clone();
        // If this fails, so does the next OffsetFetch, which calls this again.
        self.spawn_task(1, async move { _ = this.txn_producer().await });
    }

    pub fn close_idle_producer(&self) {
        let TxnState { turn, txn_producer, transactions, .. } = &self.txn_state;
        // A scheduler keeps its producer, since a new one would mean loading the store again.
        let may_close = self.route.policy.parks()
            || self.is_transactional() && self.route.policy.options.kind != RouteKind::Scheduler;
        let Some(time) = may_close.then(|| transactions.idle_limit()).flatten() else {
            return;
        };
        if let (Ok(_turn), Ok(mut txn_producer)) = (turn.try_lock(), txn_producer.try_lock()) {
            txn_producer.take_if(|it| it.txn_producer.is_usable() && it.used_at.elapsed() >= time);
        }
    }

    /// Does nothing if the task at `index` is still running, or the partition is released.
    fn spawn_task(&self, index: usize, work: impl Future<Output = ()> + Send + 'static) {
        let mut chore = lock(&self.txn_state.tasks[index]);
        if chore.as_ref().is_none_or(AbortHandle::is_finished) && !self.is_released() {
            *chore = Some(self.services.runtime.spawn(work).abort_handle());
        }
    }
}

pub fn moved() -> TransactionError {
    let text = "the partition's offset has changed meanwhile, and reading continues there";
    TransactionError::aborted(ClientError::new(Code::FAILED, text))
}
