//! A call's link to the runtime.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use super::{Position, Shared, SharedValues};
use crate::event::{Failure, PartitionId};
use crate::format::{DefaultMetadata, MetadataFormat};
use crate::machine::{Job, Policy, Requests, Target};
use crate::producer::{Caller, Producer, SendError, TransactionError};
use crate::sync::{BoxFuture, Signal, lock};

/// The user's stored value, which is empty if there is none; `None` if the partition is gone.
pub(crate) type Answer<'a> = BoxFuture<'a, Option<Vec<u8>>>;

/// The assigned partition that a call runs for.
pub(crate) trait Host: Send + Sync {
    fn id(&self) -> &PartitionId;
    fn policy(&self) -> &Policy;
    fn producer(&self) -> &Producer;
    fn shared(&self) -> &SharedValues;
    fn idle_for(&self) -> Duration;
    fn stop_signal(&self) -> &Signal;
    fn mark(&self, position: Position);
    fn mark_through(&self, lane: usize, position: Position);
    fn checkpoint(&self, lane: usize, position: Position, value: Vec<u8>);
    fn cached_metadata(&self) -> Answer<'_>;
    fn fetch_metadata(&self) -> Answer<'_>;
    fn commit(&self) -> BoxFuture<'_, Result<(), CommitError>>;
}

/// What a call can ask of the runtime: marks and commits, the stop signal, pauses and seeks.
///
/// `M` is the consumer's `offset_metadata` type.
pub struct Ctx<M = String> {
    pub(super) host: Arc<dyn Host>,
    pub(super) format: Arc<dyn MetadataFormat<M>>,
    pub(super) lane: usize,
    attempt: u32,
    errors: Arc<[Failure]>,
    is_collapsed: bool,
    /// Most calls leave none, and so allocate nothing.
    notes: OnceLock<Arc<Notes>>,
    producer: OnceLock<Producer>,
    caller: Caller,
}

/// What a call leaves for the runtime to read when it ends.
#[derive(Default)]
struct Notes {
    saw_stop: AtomicBool,
    requests: Mutex<Requests>,
    /// Marks that wait for records whose `send` was dropped.
    held_marks: Mutex<Vec<Mark>>,
}

pub(super) enum Mark {
    One(Position),
    Through(Position),
    Checkpoint(Position, Vec<u8>),
}

impl<M> Ctx<M> {
    pub(crate) fn new(
        host: Arc<dyn Host>,
        format: Arc<dyn MetadataFormat<M>>,
        lane: usize,
        job: &Job,
        caller: Caller,
    ) -> Self {
        let (attempt, errors, is_collapsed) = (job.attempt, job.errors.clone(), job.is_collapsed);
        let (notes, producer) = Default::default();
        Self { host, format, lane, attempt, errors, is_collapsed, notes, producer, caller }
    }

    /// The context of the same call, with offset metadata as the text that is stored.
    pub(crate) fn untyped(&self) -> Ctx {
        Ctx {
            host: self.host.clone(),
            format: Arc::new(DefaultMetadata),
            lane: self.lane,
            attempt: self.attempt,
            errors: self.errors.clone(),
            is_collapsed: self.is_collapsed,
            notes: self.notes().clone().into(),
            producer: OnceLock::new(),
            caller: self.caller.clone(),
        }
    }

    fn notes(&self) -> &Arc<Notes> {
        self.notes.get_or_init(Arc::default)
    }

    /// Finishes this one message: it is not delivered again, and may be committed.
    /// Messages can be marked in any order.
    pub fn mark(&self, message: impl Into<Position>) {
        self.add_mark(Mark::One(message.into()));
    }

    /// Finishes this message, and what this instance was handed before it and still holds.
    pub fn mark_through(&self, message: impl Into<Position>) {
        self.add_mark(Mark::Through(message.into()));
    }

    /// Commits the marks so far, and returns when the broker has them.
    ///
    /// A refused commit is retried for as long as the partition is owned. Marks ahead of an
    /// unfinished message are left out if they do not fit in the commit's metadata, or lie at or
    /// behind a checkpoint that the `exact` strategy cannot commit yet.
    ///
    /// On a transactional route it commits the records so far too, and the rest of the call is
    /// another transaction. It does nothing there while a marked message follows an unmarked one.
    pub async fn commit(&self) -> Result<(), CommitError> {
        if self.has_held_marks() {
            self.caller.wait().await?;
            // After a failure that the call has been told of, they wait for its result.
            if self.caller.is_clear() {
                self.release_marks();
            }
        }
        self.host.commit().await
    }

    #[inline]
    pub(super) fn add_mark(&self, mark: Mark) {
        if self.caller.is_clear() {
            self.release_marks();
            self.apply(mark);
        } else {
            lock(&self.notes().held_marks).push(mark);
        }
    }

    #[inline]
    fn apply(&self, mark: Mark) {
        match mark {
            Mark::One(position) => self.host.mark(position),
            Mark::Through(position) => self.host.mark_through(self.lane, position),
            Mark::Checkpoint(position, value) => self.host.checkpoint(self.lane, position, value),
        }
    }

    pub(crate) fn has_held_marks(&self) -> bool {
        self.notes.get().is_some_and(|notes| !lock(&notes.held_marks).is_empty())
    }

    #[inline]
    pub(crate) fn release_marks(&self) {
        if let Some(notes) = self.notes.get() {
            let marks = std::mem::take(&mut *lock(&notes.held_marks));
            marks.into_iter().for_each(|mark| self.apply(mark));
        }
    }

    /// Fails once the partition is being revoked, or the app is going quiet or stopping.
    ///
    /// After a call has seen that, only its marks count, whatever it returns: nothing is retried
    /// or logged, and the unmarked messages are left for the partition's next owner.
    #[inline]
    pub fn check_stop(&self) -> Result<(), Stopping> {
        if self.host.stop_signal().is_raised() {
            self.notes().saw_stop.store(true, Relaxed);
            return Err(Stopping(()));
        }
        Ok(())
    }

    /// Completes when [`check_stop`](Self::check_stop) would fail, with the same effect.
    pub async fn stopping(&self) {
        self.host.stop_signal().raised().await;
        self.notes().saw_stop.store(true, Relaxed);
    }

    /// The consumer group's id on the broker.
    pub fn group(&self) -> &str {
        self.host.id().group()
    }

    /// The topic's name on the broker.
    pub fn topic(&self) -> &str {
        self.host.id().topic()
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.host.id().partition()
    }

    /// The time of day. Unlike `SystemTime::now()`, it follows the paused clock of a test.
    pub fn now(&self) -> SystemTime {
        crate::time::wall()
    }

    /// Which try this is in this assignment, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The latest failures, up to 32, of the recovery that this call is part of: those of all the
    /// partition's lanes, oldest first. Empty once every message that failed is finished.
    pub fn errors(&self) -> &[Failure] {
        &self.errors
    }

    /// Whether a failure has narrowed the partition to one call at a time, in offset order.
    pub fn collapsed(&self) -> bool {
        self.is_collapsed
    }

    /// How long the partition has had no message queued or in a call, on any lane.
    pub fn idle_for(&self) -> Duration {
        self.host.idle_for()
    }

    /// Locks the one `T` that all instances share during this assignment of the partition. It starts
    /// as `Default`, and outlives failures and panics.
    ///
    /// Locking it again while holding the lock waits for ever, and waiting counts against `timeout`.
    pub async fn shared<T: Default + Send + 'static>(&self) -> Shared<T> {
        self.host.shared().lock().await
    }

    /// Hands out no messages for `duration` after this call returns. It finishes nothing, `tick`
    /// goes on, and the pause ends with the assignment.
    pub fn pause(&self, duration: Duration) {
        lock(&self.notes().requests).pause = Some(duration);
    }

    /// Continues at `offset` once this call returns, and commits that position.
    ///
    /// An offset outside the log means its nearer end. Unfinished messages below it are given up,
    /// and earlier [`Position`]s become void. It is ignored if the call sees the stop signal, or
    /// ends in a way that drops the instance.
    pub fn seek(&self, offset: i64) {
        lock(&self.notes().requests).seek = Some(Target::Offset(offset.max(0)));
    }

    /// Like [`seek`](Self::seek), to the first message with a timestamp at or after `time`, or to
    /// the end if there is none.
    pub fn seek_to_time(&self, time: SystemTime) {
        let millis = crate::time::to_millis(time.max(SystemTime::UNIX_EPOCH));
        lock(&self.notes().requests).seek = Some(millis.map_or(Target::End, Target::Time));
    }

    /// The producer of the group's cluster. On a transactional route, it writes in this call's
    /// transaction, and refuses records once the call has ended.
    pub fn producer(&self) -> &Producer {
        self.producer.get_or_init(|| self.host.producer().for_caller())
    }

    pub(crate) fn saw_stop(&self) -> bool {
        self.notes.get().is_some_and(|notes| notes.saw_stop.load(Relaxed))
    }

    pub(crate) fn requests(&self) -> Requests {
        self.notes.get().map(|notes| *lock(&notes.requests)).unwrap_or_default()
    }
}

impl<M> fmt::Debug for Ctx<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ctx")
            .field("partition", self.host.id())
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

/// The stop signal: the call should return soon.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the partition is stopping")]
pub struct Stopping(());

/// The partition no longer belongs to this process.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0} was revoked; its next owner continues from the last commit")]
pub struct Revoked(pub(crate) PartitionId);

impl Revoked {
    /// The partition.
    pub fn partition(&self) -> &PartitionId {
        &self.0
    }
}

/// Why [`Ctx::commit`] failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommitError {
    /// The partition is no longer this process's.
    #[error(transparent)]
    Revoked(#[from] Revoked),
    /// The call's transaction failed, so the call counts as failed whatever it returns.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    /// A record has failed whose `send` was dropped before a mark.
    #[error(transparent)]
    Send(#[from] SendError),
}
