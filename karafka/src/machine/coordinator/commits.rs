//! Marks and checkpoints, and the commit that follows from them.

use std::time::Instant;

use super::Coordinator;
use super::position::Place;
use crate::chunk::Run;
use crate::machine::ledger::Ledger;
use crate::machine::{Commit, Epoch, envelope};

impl Coordinator {
    pub fn mark(&mut self, epoch: Epoch, offset: i64) {
        if let Some(ledger) = self.ledger.as_mut().filter(|_| epoch == self.epoch) {
            ledger.finish(offset..offset + 1);
            self.progress.highest_mark = self.progress.highest_mark.max(Some(offset));
        }
    }

    pub fn mark_through(&mut self, lane: usize, epoch: Epoch, offset: i64) {
        if let Some(ledger) = self.ledger.as_mut().filter(|_| epoch == self.epoch) {
            self.lanes[lane].release_through(offset).for_each(|offsets| ledger.finish(offsets));
        }
    }

    pub fn checkpoint(&mut self, lane: usize, epoch: Epoch, offset: i64, value: Vec<u8>) {
        self.mark_through(lane, epoch, offset);
        if let Some(ledger) = self.ledger.as_ref().filter(|_| epoch == self.epoch) {
            self.checkpoints.give(offset, value, ledger.commit_point());
        }
    }

    /// Whether marks have moved the window on, so that [`wake`](Self::wake) is due. Marks do not
    /// dispatch by themselves, being too frequent.
    pub fn window_has_opened(&self) -> bool {
        let is_inside = |run: &Run| run.first_offset() < self.window_end();
        self.waits_for_window && self.unprepared.front().is_some_and(is_inside)
    }

    pub(super) fn finish_all(&mut self, runs: &[Run]) {
        if let Some(ledger) = &mut self.ledger {
            ledger.finish_all(runs);
        }
        self.tries.forget(runs);
    }

    /// What should be committed now, unless the broker has it already.
    pub fn uncommitted(&self) -> Option<Commit> {
        let ledger = self.ledger.as_ref().filter(|_| !self.is_lost())?;
        Some(self.commit_of(ledger, None)).filter(|commit| self.stored.as_ref() != Some(commit))
    }

    /// `value` stands in for the checkpoints that have been given.
    pub(super) fn commit_of(&self, ledger: &Ledger, value: Option<&[u8]>) -> Commit {
        let offset = ledger.commit_point();
        let end = match self.place {
            Place::Reading => self.checkpoints.first_ahead_of(offset).unwrap_or(i64::MAX),
            // A seek is under way.
            _ => offset,
        };
        let value = value.unwrap_or(self.checkpoints.value_at(offset));
        let metadata =
            envelope::seal(offset, &ledger.finished_below(end), value, self.metadata_limit);
        Commit { offset, metadata }
    }

    /// A commit that failed may or may not have been written.
    pub fn commit_ended(&mut self, result: Result<Commit, String>, now: Instant) {
        self.needs_first_commit &= result.is_err();
        self.commit_problem = result.as_ref().err().cloned();
        self.stored = result.ok();
        self.confirmed = self.stored.clone().or(self.confirmed.take());
        self.dispatch(now);
    }

    /// The broker may have another commit than the last known one.
    pub fn forget_stored(&mut self) {
        self.stored = None;
    }

    /// The broker takes less metadata than `refused` has. Returns whether the next commit can have
    /// less: ranges can be left out, but an offset without its value would be a wrong result.
    pub fn shrink_metadata(&mut self, refused: &Commit) -> bool {
        let has_ranges = !envelope::open(refused.offset, &refused.metadata).finished.is_empty();
        if has_ranges {
            self.metadata_limit = self.metadata_limit.min(refused.metadata.len() / 2);
        }
        has_ranges
    }

    /// The user's value for the point where a new instance would resume; empty if there is none.
    pub fn offset_metadata(&self) -> &[u8] {
        self.checkpoints.value_at(self.commit_point().unwrap_or(0))
    }

    /// Takes the broker's value, unless a checkpoint has been given: only the owner commits, so the
    /// broker has nothing newer than that.
    pub fn refresh(&mut self, value: &[u8]) {
        if !self.checkpoints.any_given() {
            self.checkpoints.load(value);
        }
    }
}
