//! The offset metadata from `ctx.checkpoint`, and which value belongs to the commit point.

use std::collections::BTreeMap;

use karafka_rules::OffsetMetadataStrategy;

#[derive(Default)]
pub(super) struct Checkpoints {
    strategy: OffsetMetadataStrategy,
    /// What is committed unless a pending one is reached. Empty where there is none.
    value: Vec<u8>,
    /// The message that `value` was given for, in this epoch.
    given_at: Option<i64>,
    /// By offset, the values that the commit point had not passed when they were last pruned.
    pending: BTreeMap<i64, Vec<u8>>,
    any_given: bool,
}

impl Checkpoints {
    pub fn new(strategy: OffsetMetadataStrategy) -> Self {
        Self { strategy, ..Self::default() }
    }

    /// Loads `value` unless a checkpoint has been given: only the partition's owner commits, so the
    /// broker has nothing newer than that.
    pub fn refresh(&mut self, value: &[u8]) {
        if !self.any_given {
            self.load(value);
        }
    }

    /// Takes the value that the broker has.
    pub fn load(&mut self, value: &[u8]) {
        self.value = value.to_vec();
    }

    /// The message at `offset` must be finished already, and `commit_point` reflect that.
    pub fn give(&mut self, offset: i64, value: Vec<u8>, commit_point: i64) {
        self.any_given = true;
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

    /// The first message whose value this commit point leaves out. It must come again after a
    /// restart, or its value would be lost.
    pub fn first_ahead_of(&self, commit_point: i64) -> Option<i64> {
        self.pending.range(commit_point..).next().map(|(&offset, _)| offset)
    }

    /// Keeps the value that belongs to `commit_point`, and forgets the offsets.
    pub fn end_epoch(&mut self, commit_point: i64) {
        self.prune(commit_point);
        self.pending.clear();
        self.given_at = None;
    }

    fn prune(&mut self, commit_point: i64) {
        while let Some(first) = self.pending.first_entry().filter(|e| *e.key() < commit_point) {
            (self.given_at, self.value) = (Some(*first.key()), first.remove());
        }
    }
}
