//! The inputs and the actions of a coordinator.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use karafka_rules::Effective;

use super::key::KeyId;
use super::outage::Outages;
use crate::chunk::{Parts, Run};
use crate::event::{Cause, Closed, Event, Failure, Hook};

/// Everything about a route that decides what runs when.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub options: Effective,
    pub manual_marking: bool,
    pub tick: Option<Duration>,
    /// Whether messages pass the preparer before a lane gets them.
    pub prepares: bool,
    /// Whether the preparer may drop or hold them.
    pub filters: bool,
    pub reports_batches: bool,
    /// Clones share it, so that the route's partitions learn from each other.
    pub outages: Arc<Outages>,
    pub key_hasher: RandomState,
}

impl Policy {
    pub fn lanes(&self) -> usize {
        self.options.virtual_partitions.map_or(1, |lanes| lanes.max)
    }

    /// Whether the route has `#[retry_later]`.
    pub fn parks(&self) -> bool {
        self.options.retry_later.is_some()
    }

    /// How long a parked message waits after so many failures. The last wait repeats.
    pub fn parked_wait(&self, failures: u32, retry_after: Option<Duration>) -> Duration {
        let waits = self.options.retry_later.iter().flatten();
        waits.take(failures as usize).last().copied().max(retry_after).unwrap_or_default()
    }

    /// The sum of its first `count` waits.
    pub fn parked_waits(&self, count: u32) -> Duration {
        let listed = self.options.retry_later.iter().flatten().take(count as usize);
        let repeats = count - listed.clone().count() as u32;
        self.parked_wait(count, None).saturating_mul(repeats).saturating_add(listed.sum())
    }

    /// Whether a parked message with so many failures has failed after its last wait.
    pub fn is_out_of_waits(&self, failures: u32) -> bool {
        self.options.retry_later.as_ref().is_some_and(|waits| failures as usize > waits.len())
    }

    /// A message without a key needs no ordering, so its offset serves as its key.
    pub fn raw_key_id(&self, message: Parts<'_>) -> KeyId {
        KeyId(self.key_hasher.hash_one(message.key.ok_or(message.offset)))
    }

    /// The most bytes of a checkpoint's value.
    pub fn checkpoint_limit(&self) -> usize {
        match self.options.virtual_partitions {
            Some(_) => super::LANE_CHECKPOINT_LIMIT,
            None => super::envelope::LIMIT,
        }
    }

    /// About how many bytes it takes to queue one message, beyond its chunk.
    pub fn bookkeeping(&self) -> usize {
        if self.options.virtual_partitions.is_some() { 128 } else { 0 }
    }

    /// Messages have been handled, so what the route depends on is up.
    pub fn note_success(&self) {
        self.outages.succeeded(self.options.backoff);
    }

    /// Whether the instance must be replaced after this ending, since its state may be wrong.
    pub fn discards_instance(&self, ending: &Ending) -> bool {
        // Its buffer, or what it remembers of an aborted call, no longer fits the commit.
        let always = self.manual_marking || self.options.transactional;
        let spoils = |failure: &Failure| always || failure.cause != Cause::Error;
        ending.was_interrupted || matches!(&ending.outcome, Outcome::Failed(it) if spoils(it))
    }
}

/// The part of one assignment between two seeks. Marks and results of earlier epochs are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epoch {
    /// Unique in the process.
    pub assignment: u64,
    pub seeks: u64,
}

impl Epoch {
    const PARKED: u64 = 1 << 63;

    /// For the calls with parked messages, whose marks must not count for the log's offsets.
    pub fn for_parked(self) -> Self {
        Self { seeks: self.seeks | Self::PARKED, ..self }
    }

    pub fn is_for_parked(self) -> bool {
        self.seeks & Self::PARKED != 0
    }
}

/// Ties fetched messages and looked-up offsets to the request that they answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FetchId(pub u64);

/// A task that runs the user's code, one job at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Worker {
    /// Sees messages in offset order, before any lane.
    Preparer,
    /// Owns a consumer instance.
    Lane(usize),
    /// Reads and writes the parked messages. Its jobs are answered by `store_ended`.
    Store,
}

#[derive(Clone)]
pub(crate) enum Work {
    /// Builds the instance, if there is none, and initialises it.
    Initialize,
    StartOffset,
    Prepare(Arc<[Run]>),
    Consume(Arc<[Run]>),
    /// Writes this one message to the dead-letter topic, for this reason.
    DeadLetter(Arc<[Run]>, Box<Failure>),
    Tick,
    Eof,
    Close(Closed),
    Store(super::parked::Request),
}

impl Work {
    pub fn hook(&self) -> Hook {
        match self {
            Self::Initialize => Hook::Initialized,
            Self::StartOffset => Hook::StartOffset,
            Self::Prepare(_) => Hook::Prepare,
            Self::Consume(_) => Hook::Consume,
            Self::DeadLetter(..) => Hook::DeadLetter,
            Self::Tick => Hook::Tick,
            Self::Eof => Hook::Eofed,
            Self::Close(_) => Hook::Closed,
            Self::Store(_) => Hook::Parking,
        }
    }

    pub fn messages(&self) -> &[Run] {
        match self {
            Self::Prepare(runs) | Self::Consume(runs) | Self::DeadLetter(runs, _) => runs,
            _ => &[],
        }
    }
}

#[derive(Clone)]
pub(crate) struct Job {
    pub work: Work,
    pub epoch: Epoch,
    pub attempt: u32,
    /// The recent failures, which `errors()` gives.
    pub errors: Arc<[Failure]>,
    pub is_collapsed: bool,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Done,
    /// What `start_offset` answered.
    StartAt(Option<i64>),
    /// The job saw the stop signal, so only its marks count.
    Stopped,
    /// A filter wants the next message to wait this long.
    Held(Duration),
    Failed(Failure),
}

/// What the preparer made of one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Pass(KeyId),
    Drop,
}

/// How a job ended.
#[derive(Debug)]
pub(crate) struct Ending {
    pub outcome: Outcome,
    pub requests: Requests,
    /// One for each message that a `Prepare` got through.
    pub verdicts: Vec<Verdict>,
    /// A middleware cancelled the consumer's call half-way.
    pub was_interrupted: bool,
    /// For how much of `transaction.timeout.ms` the call's last transaction was open. It is above 1
    /// only if the transaction failed for that.
    pub transaction_time: Option<f64>,
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        let (requests, verdicts, was_interrupted, transaction_time) = Default::default();
        Self { outcome, requests, verdicts, was_interrupted, transaction_time }
    }
}

/// What a call asked for, to take effect when it returns.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Requests {
    pub pause: Option<Duration>,
    pub seek: Option<Target>,
    /// Brings the next `tick` forward.
    pub tick_within: Option<Duration>,
}

/// From an operator, for one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Hands out no more messages until it is resumed, or its assignment ends.
    Pause,
    Resume,
    /// Finishes the message at this offset without a call, also if it is parked and has failed.
    Skip(i64),
    Seek(Target),
    EndBackoffs,
    /// The same, and ends the waits of parked messages.
    RetryNow,
}

/// Where a seek leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// This offset, or the end if that comes first.
    Offset(i64),
    /// The first message at or after this timestamp, or else the end.
    Time(i64),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fetch {
    pub fetch_id: FetchId,
    pub offset: i64,
    /// The fetch wants the oldest message, so a later log start offset is not a loss of messages.
    pub from_start: bool,
}

/// What the broker stores for a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Commit {
    pub offset: i64,
    pub metadata: Vec<u8>,
}

/// What a transaction is to finish.
#[derive(Clone, Debug)]
pub(crate) struct TxnOffsets {
    pub epoch: Epoch,
    pub offsets: Range<i64>,
    /// The offset of a message, and the user's value for it.
    pub checkpoint: Option<(i64, Vec<u8>)>,
    /// Where the call has asked to continue, which is then what is committed.
    pub seek: Option<i64>,
}

/// The partition is lost, or has moved since the claim's messages were handed out.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct StaleEpoch;

pub(crate) enum Action {
    /// Answered by `ended`.
    Run(Worker, Job),
    /// The worker's job no longer counts, and it will get no other.
    Cancel(Worker),
    /// Replaces any earlier fetch. Answered by `fetched`, `passed` and `reached_end`.
    Fetch(Fetch),
    /// Ends any earlier fetch. Answered by `located`.
    Locate(FetchId, Target),
    Report(Event),
}
