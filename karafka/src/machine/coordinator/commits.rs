//! The commit that the broker has, the user's checkpoints, and the next commit.

use std::collections::BTreeMap;
use std::ops::Range;

use karafka_rules::OffsetMetadataStrategy;

use super::offsets::OffsetTracker;
use crate::machine::{Commit, Policy, envelope};

#[derive(Default)]
pub(super) struct Commits {
    /// What the broker is known to have.
    stored: Option<Commit>,
    /// The last commit that it was known to have, even if one has failed since.
    confirmed: Option<Commit>,
    /// Why the last commit failed.
    problem: Option<String>,
    /// The most metadata that the broker is thought to take.
    metadata_limit: usize,
    /// Reading began at the end of the log, and only a commit keeps a restart from beginning at a
    /// later end.
    needs_first: bool,
    strategy: OffsetMetadataStrategy,
    /// The user's value that is committed unless a pending one is reached. Empty if there is none.
    value: Vec<u8>,
    /// The message that `value` was given for, in this epoch.
    given_at: Option<i64>,
    /// By offset, the checkpoints that the commit point had not passed when they were last pruned.
    pending: BTreeMap<i64, Vec<u8>>,
    has_checkpointed: bool,
}

impl Commits {
    pub fn new(policy: &Policy) -> Self {
        let lanes = policy.options.virtual_partitions;
        let strategy = lanes.map(|lanes| lanes.offset_metadata_strategy).unwrap_or_default();
        Self { strategy, metadata_limit: envelope::LIMIT, ..Self::default() }
    }

    /// The message at `offset` must be finished already, and `commit_point` reflect that.
    pub fn checkpoint(&mut self, offset: i64, value: Vec<u8>, commit_point: i64) {
        self.has_checkpointed = true;
        if self.strategy == OffsetMetadataStrategy::Current {
            self.value = value;
        } else if self.given_at <= Some(offset) {
            self.pending.insert(offset, value);
            self.prune(commit_point);
        }
    }

    pub fn value_at(&self, commit_point: i64) -> &[u8] {
        self.pending.range(..commit_point).next_back().map_or(&self.value, |(_, value)| value)
    }

    /// Only the partition's owner commits, so the broker has nothing newer than a checkpoint.
    pub fn refresh(&mut self, value: &[u8]) {
        if !self.has_checkpointed {
            self.value = value.to_vec();
        }
    }

    /// Keeps the value that belongs to `commit_point`, and forgets the checkpoints' offsets.
    pub fn end_epoch(&mut self, commit_point: i64) {
        self.prune(commit_point);
        (self.pending, self.given_at) = Default::default();
    }

    fn prune(&mut self, commit_point: i64) {
        while let Some(first) = self.pending.first_entry().filter(|e| *e.key() < commit_point) {
            (self.given_at, self.value) = (Some(*first.key()), first.remove());
        }
    }

    pub fn start_over(&mut self) {
        (self.stored, self.value) = Default::default();
    }

    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    pub fn needs_first(&self) -> bool {
        self.needs_first
    }

    pub fn start_at_end(&mut self) {
        self.needs_first = true;
    }

    /// A commit at offset 0 would say no more than the lack of one, so none is sent.
    pub fn start_at_beginning(&mut self) {
        self.stored = Some(Commit::default());
    }

    /// Takes the commit that was read from the broker.
    pub fn load(&mut self, commit: Option<Commit>) {
        if let Some(Commit { offset, metadata }) = &commit {
            self.value = envelope::open(*offset, metadata).value.to_vec();
        }
        (self.confirmed, self.stored) = (commit.clone(), commit);
    }

    /// Loads `commit` unless it is the last confirmed one. Returns whether it was new.
    pub fn load_if_new(&mut self, commit: Commit) -> bool {
        let is_new = self.confirmed.as_ref() != Some(&commit);
        if is_new {
            self.load(Some(commit));
            (self.needs_first, self.problem) = (false, None);
        }
        is_new
    }

    pub fn is_stored(&self, commit: &Commit) -> bool {
        self.stored.as_ref() == Some(commit)
    }

    pub fn forget_stored(&mut self) {
        self.stored = None;
    }

    /// The finished offsets that the stored commit lists above `offset`.
    pub fn stored_ranges(&self, offset: i64) -> Vec<Range<i64>> {
        envelope::open(offset, self.stored.as_ref().map_or(&[], |it| &it.metadata)).finished
    }

    /// The commit for `offsets`. During a seek it lists no finished ranges. `value` replaces the
    /// checkpoint.
    pub fn build(&self, offsets: &OffsetTracker, is_reading: bool, value: Option<&[u8]>) -> Commit {
        let offset = offsets.commit_point();
        // A message with a pending checkpoint must come again after a restart, or its value is lost.
        let end = self.pending.range(offset..).next().map_or(i64::MAX, |(&pending, _)| pending);
        let finished = offsets.finished_below(if is_reading { end } else { offset });
        let value = value.unwrap_or(self.value_at(offset));
        Commit { offset, metadata: envelope::seal(offset, &finished, value, self.metadata_limit) }
    }

    /// A commit that failed may or may not have been written.
    pub fn ended(&mut self, result: Result<Commit, String>) {
        self.needs_first &= result.is_err();
        self.problem = result.as_ref().err().cloned();
        self.stored = result.ok();
        self.confirmed = self.stored.clone().or(self.confirmed.take());
    }

    /// Only ranges can be left out: an offset without its checkpoint would be a wrong result.
    pub fn shrink_metadata(&mut self, refused: &Commit) -> bool {
        let has_ranges = !envelope::open(refused.offset, &refused.metadata).finished.is_empty();
        if has_ranges {
            self.metadata_limit = self.metadata_limit.min(refused.metadata.len() / 2);
        }
        has_ranges
    }
}
