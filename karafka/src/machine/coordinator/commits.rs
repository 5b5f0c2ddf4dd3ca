//! The commit that the broker has, and the one that it should get next.

use std::ops::Range;

use super::checkpoints::Checkpoints;
use super::offsets::OffsetTracker;
use crate::machine::{Commit, Policy, envelope};

pub(super) struct Commits {
    /// What the broker is known to have.
    stored: Option<Commit>,
    /// The last commit that it was known to have, even if one has failed since.
    confirmed: Option<Commit>,
    /// Why the last commit failed.
    problem: Option<String>,
    checkpoints: Checkpoints,
    /// The most metadata that the broker is thought to take.
    metadata_limit: usize,
    /// Reading began at the end of the log, and only a commit keeps a restart from beginning at a
    /// later end.
    needs_first: bool,
}

impl Commits {
    pub fn new(policy: &Policy) -> Self {
        let strategy = policy.options.virtual_partitions.map(|it| it.offset_metadata_strategy);
        let checkpoints = Checkpoints::new(strategy.unwrap_or_default());
        let (stored, confirmed, problem, needs_first) = Default::default();
        let metadata_limit = envelope::LIMIT;
        Self { stored, confirmed, problem, checkpoints, metadata_limit, needs_first }
    }

    pub fn checkpoints(&mut self) -> &mut Checkpoints {
        &mut self.checkpoints
    }

    pub fn value_at(&self, commit_point: i64) -> &[u8] {
        self.checkpoints.value_at(commit_point)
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
            self.checkpoints.load(envelope::open(*offset, metadata).value);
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
        let end = self.checkpoints.first_ahead_of(offset).unwrap_or(i64::MAX);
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
