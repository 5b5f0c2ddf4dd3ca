//! The user's values, and which of them belongs to the commit point.

use std::collections::BTreeMap;

use karafka_rules::OffsetMetadataStrategy;

pub(super) struct Checkpoints {
    strategy: OffsetMetadataStrategy,
    /// What is committed unless a pending one is reached. Empty where there is none.
    value: Vec<u8>,
    /// The message that `value` was given for, in this epoch.
    given_at: Option<i64>,
    /// Those that the commit point had not passed when last looked at.
    pending: BTreeMap<i64, Vec<u8>>,
    any_given: bool,
}

impl Checkpoints {
    pub fn new(strategy: OffsetMetadataStrategy) -> Self {
        Self {
            strategy,
            value: Vec::new(),
            given_at: None,
            pending: BTreeMap::new(),
            any_given: false,
        }
    }

    pub fn any_given(&self) -> bool {
        self.any_given
    }

    /// Takes the value that the broker has.
    pub fn load(&mut self, value: &[u8]) {
        self.value = value.to_vec();
    }

    /// `commit_point` is the one after the message has been finished.
    pub fn give(&mut self, offset: i64, value: Vec<u8>, commit_point: i64) {
        self.any_given = true;
        if self.strategy == OffsetMetadataStrategy::Current {
            self.value = value;
        } else if self.given_at <= Some(offset) {
            self.pending.insert(offset, value);
            self.settle(commit_point);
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
        self.settle(commit_point);
        self.pending.clear();
        self.given_at = None;
    }

    fn settle(&mut self, commit_point: i64) {
        while let Some(first) = self.pending.first_entry().filter(|e| *e.key() < commit_point) {
            (self.given_at, self.value) = (Some(*first.key()), first.remove());
        }
    }
}
