//! On a transactional route, a message is finished only by the commit of its transaction.

use std::ops::Range;
use std::time::Instant;

use super::Coordinator;
use super::position::Place;
use crate::machine::ledger::Ledger;
use crate::machine::{Commit, Epoch};

/// What a transaction is to finish.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub epoch: Epoch,
    pub offsets: Range<i64>,
    /// A message, and its value.
    pub checkpoint: Option<(i64, Vec<u8>)>,
    /// Where the call has asked to continue, which is then what is committed.
    pub seek: Option<i64>,
}

/// The partition is lost, or has moved since the claim's messages were handed out.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Void;

impl Coordinator {
    /// The commit that a transaction must carry; `None` while the place to start is not known.
    pub fn commit_with(&self, claim: Option<&Claim>) -> Result<Option<Commit>, Void> {
        if self.is_lost() || claim.is_some_and(|claim| claim.epoch != self.epoch) {
            return Err(Void);
        }
        let Some(mut ledger) = self.ledger.clone() else { return Ok(None) };
        claim.iter().for_each(|claim| ledger.finish(claim.offsets.clone()));
        let checkpoint = claim.and_then(|claim| claim.checkpoint.as_ref());
        let value = checkpoint.filter(|(offset, _)| *offset < ledger.commit_point());
        let value = value.map(|(_, value)| &value[..]);
        Ok(Some(match claim.and_then(|claim| claim.seek) {
            Some(offset) => {
                let value = value.unwrap_or(self.checkpoints.value_at(ledger.commit_point()));
                self.commit_of(&Ledger::starting_at(offset, &[]), Some(value))
            }
            None => self.commit_of(&ledger, value),
        }))
    }

    /// The broker has `commit`, which [`commit_with`](Self::commit_with) gave for `claim`.
    pub fn transacted(&mut self, claim: Option<Claim>, commit: Commit, now: Instant) {
        let claim = claim.filter(|claim| claim.epoch == self.epoch);
        if let (Some(claim), Some(ledger)) = (claim, &mut self.ledger) {
            ledger.finish(claim.offsets);
            let end = ledger.commit_point();
            if let Some((_, value)) = claim.checkpoint.filter(|(at, _)| *at < end) {
                self.checkpoints.give(end - 1, value, end);
            }
            // The offset has been looked up, so the seek that follows the call need not ask again.
            claim.seek.into_iter().for_each(|offset| ledger.passed(offset));
        }
        self.commit_ended(Ok(commit), now);
    }

    /// Takes the group's commit, as it is once earlier writers are fenced. Returns whether that
    /// moved the partition, as a transaction with an unknown outcome does that was committed.
    pub fn reconcile(&mut self, commit: Option<Commit>, now: Instant) -> bool {
        let Some(commit) = commit.filter(|commit| self.confirmed.as_ref() != Some(commit)) else {
            return false;
        };
        let offset = commit.offset;
        self.adopt(Some(commit));
        (self.needs_first_commit, self.commit_problem) = (false, None);
        if let Place::Undecided { committed, .. } = &mut self.place {
            *committed = Some(Some(offset));
        } else {
            self.begin_epoch();
            self.ledger = None;
            self.resume_at(offset);
        }
        self.dispatch(now);
        true
    }

    /// A call of `len` messages kept its transaction open for this `share` of its timeout.
    pub(super) fn fit_batches_to_transactions(&mut self, len: usize, share: f64) {
        if share > 1.0 {
            // Aims at half of the timeout, since messages do not all take equally long.
            self.batch_limit = ((len as f64 / share / 2.0) as usize).max(1);
        } else if share < 0.25 && len == self.batch_limit {
            self.batch_limit = (2 * len).min(self.policy.options.batch_max);
        }
    }

    /// Whether the log is known to reach `offset`.
    pub fn has_fetched(&self, offset: i64) -> bool {
        self.ledger.as_ref().is_some_and(|ledger| offset <= ledger.reach())
    }

    /// The offset below which every message is finished, unless a seek is under way.
    pub fn finished_below(&self) -> Option<i64> {
        self.commit_point().filter(|_| self.place == Place::Reading)
    }
}
