//! Finds out whether a new leader's log still holds all that has been read, and if not, which
//! offsets it has lost. Each method that takes a broker's answer returns those once they are known.

use std::ops::Range;

use super::epochs::LeaderEpochs;
use super::partition::Need;
use super::records::Scanned;
use crate::event::{PartitionId, log_line};

/// How much further reading goes back if only an upper bound of a cut is known. It is meant to cover
/// the records that a leader had not yet replicated when it failed.
const UNKNOWN_CUT_MARGIN: i64 = 1000;

/// What OffsetForLeaderEpoch has left open about these offsets.
#[derive(Debug)]
enum Question {
    /// The leader lacks their epochs, and has the `older` one up to their end. A replica that was
    /// built after they were compacted away says the same, but has no batch among them.
    HasBatch { lost: Range<i64>, older: i32 },
    /// They are lost, and perhaps some below them.
    LogStart { lost: Range<i64> },
}

#[derive(Debug)]
pub(super) struct Validation {
    epochs: LeaderEpochs,
    /// The leader epoch in which the log was last seen to hold all that has been read.
    validated_in: Option<i32>,
    question: Option<Question>,
    margin: i64,
}

impl Validation {
    /// On a transactional route, each repeat would be a second output.
    pub fn new(is_transactional: bool) -> Self {
        let margin = if is_transactional { 0 } else { UNKNOWN_CUT_MARGIN };
        Self { epochs: LeaderEpochs::default(), validated_in: None, question: None, margin }
    }

    pub fn epochs(&self) -> &LeaderEpochs {
        &self.epochs
    }

    /// Takes what a commit says, unless more is known already. Returns whether it did.
    pub fn resume(&mut self, end: i64, epoch: i32) -> bool {
        let is_new = self.epochs.resume(end, epoch);
        self.validated_in.take_if(|_| is_new);
        is_new
    }

    pub fn fetched(&mut self, scanned: &Scanned, leader_epoch: Option<i32>) {
        self.epochs.advance(&scanned.epochs, scanned.end, leader_epoch);
        self.validated_in = leader_epoch;
    }

    /// Forgets all from `offset` on.
    pub fn truncate(&mut self, offset: i64) {
        self.epochs.truncate(offset);
        self.validated_in = None;
    }

    /// What must be asked before anything is fetched from the leader of this epoch.
    pub fn need(&self, leader_epoch: Option<i32>) -> Option<Need> {
        match self.question {
            // A broker sends the first batch of a response whole.
            Some(Question::HasBatch { .. }) => Some(Need::Backlog(1)),
            Some(Question::LogStart { .. }) => Some(Need::LogStart),
            None if self.validated_in == leader_epoch => None,
            None => self.epochs.last().filter(|&it| Some(it) < leader_epoch).map(Need::EpochEnd),
        }
    }

    /// The offset from which it wants to see the leader's first batch, if it does.
    pub fn probed_offset(&self) -> Option<i64> {
        match &self.question {
            Some(Question::HasBatch { lost, .. }) => Some(lost.start),
            _ => None,
        }
    }

    pub fn leader_changed(&mut self, epoch: Option<i32>) {
        self.question = None;
        // Epochs never fall, so what is known of them is about another log.
        if epoch.is_some() && epoch < self.epochs.last() {
            self.epochs = LeaderEpochs::default();
        }
    }

    /// Answers [`Need::EpochEnd`].
    pub fn epoch_ends_at(
        &mut self,
        epoch: i32,
        end_offset: i64,
        leader_epoch: Option<i32>,
    ) -> Option<Range<i64>> {
        match self.epochs.lost(epoch, end_offset) {
            Some(lost) if end_offset < lost.end => return self.cut(lost, epoch),
            Some(lost) => self.question = Some(Question::HasBatch { lost, older: epoch }),
            None => self.validated_in = leader_epoch,
        }
        None
    }

    /// Takes the offset of the first batch from [`probed_offset`](Self::probed_offset) on, or `None`
    /// if the leader has shown none.
    pub fn first_batch_is_at(
        &mut self,
        offset: Option<i64>,
        leader_epoch: Option<i32>,
    ) -> Option<Range<i64>> {
        let Some(Question::HasBatch { lost, older }) = self.question.take() else { return None };
        if offset < Some(lost.end) {
            return self.cut(lost, older);
        }
        self.validated_in = leader_epoch;
        None
    }

    /// Answers [`Need::LogStart`]. It is `None` if that was not its own need.
    pub fn log_starts_at(&mut self, start: i64, partition: &PartitionId) -> Option<Range<i64>> {
        let Some(Question::LogStart { lost }) = self.question.take() else { return None };
        let from = (lost.start - self.margin).max(start).min(lost.start);
        log_line!(
            warn,
            topic = partition.topic(),
            partition = partition.partition(),
            cut = lost.start,
            "the new leader never had the epoch that was last read, so the log may be cut below \
             offset {}; {} offsets before it are read again",
            lost.start,
            lost.start - from,
        );
        Some(from..lost.end)
    }

    /// `shared` is the last epoch that the leader's log has in common with the one that was read.
    fn cut(&mut self, lost: Range<i64>, shared: i32) -> Option<Range<i64>> {
        if self.epochs.reaches_back_to(shared) {
            return Some(lost);
        }
        self.question = Some(Question::LogStart { lost });
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunk::Source;

    #[test]
    fn a_leader_that_never_had_the_commits_epoch_is_read_from_below_its_answer() {
        for (log_start, expected) in [(0, 4000), (4500, 4500), (5500, 5000)] {
            let mut validation = Validation::new(false);
            validation.resume(6000, 5);

            assert_eq!(validation.epoch_ends_at(4, 5000, Some(6)), None);
            assert_eq!(validation.need(Some(6)), Some(Need::LogStart));
            let lost = validation.log_starts_at(log_start, Source::example().partition());

            assert_eq!(lost, Some(expected..6000));
        }
    }
}
