//! Where reading stands: the start offset, seeks, and the fetch in progress.

use std::ops::Range;

use karafka_rules::InitialOffset;

use super::commits::Commits;
use super::offsets::OffsetTracker;
use super::outbox::{Outbox, Step};
use crate::chunk::Run;
use crate::machine::{Action, Epoch, Fetch, FetchId, Policy, Target, WINDOW};

#[derive(PartialEq, Eq)]
enum State {
    /// The assignment is new. Each outer `None` is an answer still to come.
    Undecided {
        committed: Option<Option<i64>>,
        start_offset: Option<Option<i64>>,
        /// Asked for by a hook in the meantime.
        seek: Option<Target>,
    },
    /// A ListOffsets request for a seek's target is under way.
    Locating,
    /// The commit lists finished ranges, and a ListOffsets request for the log's end is under way.
    /// Ranges beyond that end were stored for another log, and must be ignored.
    Verifying {
        offset: i64,
        finished: Vec<Range<i64>>,
    },
    Reading,
}

pub(super) struct Position {
    epoch: Epoch,
    /// Of the latest fetch or lookup. Answers to earlier ones are ignored.
    fetch_id: FetchId,
    state: State,
    /// `None` until the start offset is known.
    offsets: Option<OffsetTracker>,
    /// The fetch is at the partition's end.
    is_at_end: bool,
    /// `eofed` has been called for that, and no message has been queued again since.
    is_end_announced: bool,
}

impl Position {
    pub fn new(assignment: u64) -> Self {
        let epoch = Epoch { assignment, seeks: 0 };
        let state = State::Undecided { committed: None, start_offset: None, seek: None };
        let (fetch_id, offsets, is_at_end, is_end_announced) = Default::default();
        Self { epoch, fetch_id, state, offsets, is_at_end, is_end_announced }
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn next_epoch(&mut self) {
        self.epoch.seeks += 1;
    }

    pub fn is_current(&self, fetch_id: FetchId) -> bool {
        fetch_id == self.fetch_id
    }

    pub fn is_reading(&self) -> bool {
        self.state == State::Reading
    }

    pub fn is_seeking(&self) -> bool {
        self.state == State::Locating && self.offsets.is_some()
    }

    pub fn offsets(&self) -> Option<&OffsetTracker> {
        self.offsets.as_ref()
    }

    /// `None` for an earlier epoch, whose marks must be ignored.
    pub fn offsets_in(&mut self, epoch: Epoch) -> Option<&mut OffsetTracker> {
        self.offsets.as_mut().filter(|_| epoch == self.epoch)
    }

    pub fn commit_point(&self) -> Option<i64> {
        self.offsets().map(OffsetTracker::commit_point)
    }

    /// Lanes work only below this offset, so that what they finish always fits in a commit.
    pub fn window_end(&self, policy: &Policy) -> i64 {
        let start = policy.options.virtual_partitions.and_then(|_| self.commit_point());
        start.map_or(i64::MAX, |start| start.saturating_add(WINDOW))
    }

    /// Those of `runs` that are not finished.
    pub fn unfinished(&self, runs: &[Run]) -> Vec<Run> {
        let mut unfinished = Vec::with_capacity(runs.len());
        if let Some(offsets) = &self.offsets {
            for part in runs.iter().flat_map(|run| offsets.unfinished_of(run)) {
                Run::append(&mut unfinished, part);
            }
        }
        unfinished
    }

    /// Gives the unfinished messages of `run`, or `None` if its fetch has been replaced.
    pub fn fetched(&mut self, fetch_id: FetchId, run: Run) -> Option<Vec<Run>> {
        self.offsets.as_mut().filter(|_| fetch_id == self.fetch_id)?.arrived(&run);
        self.is_at_end = false;
        Some(self.unfinished(&[run]))
    }

    /// The fetch has come to `offset`. Returns false if it has been replaced.
    pub fn passed(&mut self, fetch_id: FetchId, offset: i64) -> bool {
        let offsets = self.offsets.as_mut().filter(|_| fetch_id == self.fetch_id);
        offsets.map(|offsets| offsets.passed(offset)).is_some()
    }

    pub fn reached_end(&mut self) {
        (self.is_at_end, self.is_end_announced) = (true, false);
    }

    /// The offset below which no message can still come to a lane, before a seek. At the end of a
    /// log that is all finished there is none, which matters where the log has become shorter.
    pub fn handled_below(&self) -> i64 {
        match self.offsets().filter(|_| self.is_reading()) {
            Some(offsets) if self.is_at_end && !offsets.has_unfinished() => i64::MAX,
            Some(offsets) => offsets.commit_point(),
            None => 0,
        }
    }

    #[cfg(feature = "testing")]
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// Whether `eofed` is due. It is so once each time that the fetch reaches the end.
    pub fn take_eof(&mut self) -> bool {
        self.is_at_end && !std::mem::replace(&mut self.is_end_announced, true)
    }

    pub fn repeat_eof(&mut self) {
        self.is_end_announced = false;
    }

    pub fn awaits_commit(&self) -> bool {
        matches!(self.state, State::Undecided { committed: None, .. })
    }

    pub fn awaits_start_offset(&self) -> bool {
        matches!(self.state, State::Undecided { start_offset: None, .. })
    }

    /// Returns false if the start offset has been decided already.
    pub fn set_committed(&mut self, offset: Option<i64>) -> bool {
        let State::Undecided { committed, .. } = &mut self.state else { return false };
        *committed = Some(offset);
        true
    }

    pub fn set_start_offset(&mut self, answer: Option<i64>) {
        if let State::Undecided { start_offset, .. } = &mut self.state {
            *start_offset = Some(answer);
        }
    }

    /// Keeps a seek until the start offset is decided. Returns false if it has been already.
    pub fn defer_seek(&mut self, target: Target) -> bool {
        let State::Undecided { seek, .. } = &mut self.state else { return false };
        *seek = Some(target);
        true
    }

    /// Begins to read, if both the group's commit and the answer of `start_offset` have come.
    pub fn try_start(&mut self, policy: &Policy, commits: &mut Commits, outbox: &mut Outbox) {
        let State::Undecided { committed: Some(committed), start_offset: Some(asked), seek } =
            self.state
        else {
            return;
        };
        match (seek, asked, committed) {
            (Some(target), ..) => self.go_to(target, outbox),
            (_, Some(offset), _) => self.read_from(offset, false, outbox),
            (.., Some(offset)) => self.resume_at(offset, commits, outbox),
            _ if policy.options.initial_offset == InitialOffset::Latest => {
                commits.start_at_end();
                self.go_to(Target::End, outbox);
            }
            _ => {
                commits.start_at_beginning();
                self.read_from(0, true, outbox);
            }
        }
    }

    /// Continues from the group's commit, which is at `offset`.
    pub fn resume_at(&mut self, offset: i64, commits: &Commits, outbox: &mut Outbox) {
        self.offsets = None;
        let finished = commits.stored_ranges(offset);
        if finished.is_empty() {
            return self.read_from(offset, false, outbox);
        }
        self.go_to(Target::End, outbox);
        self.state = State::Verifying { offset, finished };
    }

    pub fn go_to(&mut self, target: Target, outbox: &mut Outbox) {
        match target {
            Target::Offset(offset) if offset <= self.offsets().map_or(0, |it| it.fetched_end()) => {
                self.read_from(offset, offset == 0, outbox)
            }
            _ => {
                // The old tracker stays, so that what it has finished can still be committed.
                self.state = State::Locating;
                outbox.push(Action::Locate(self.next_fetch_id(), target));
            }
        }
    }

    pub fn located(&mut self, found: i64, outbox: &mut Outbox) {
        match std::mem::replace(&mut self.state, State::Reading) {
            State::Verifying { offset, finished } => {
                self.read_from(offset, false, outbox);
                if finished.last().is_some_and(|last| last.end <= found) {
                    self.offsets = Some(OffsetTracker::starting_at(offset, &finished));
                }
            }
            _ => self.read_from(found, found == 0, outbox),
        }
    }

    pub fn read_from(&mut self, offset: i64, from_start: bool, outbox: &mut Outbox) {
        self.state = State::Reading;
        self.offsets = Some(OffsetTracker::starting_at(offset, &[]));
        outbox.push(Action::Fetch(Fetch { fetch_id: self.next_fetch_id(), offset, from_start }));
    }

    /// Fetches again from `offset`. `dropped` must be all that was queued from there on.
    pub fn refetch(&mut self, offset: i64, dropped: &[Run], outbox: &mut Outbox) {
        outbox.track(Step::Discarded, dropped);
        if let Some(offsets) = &mut self.offsets {
            offsets.rewind(offset);
            let fetch_id = self.next_fetch_id();
            outbox.push(Action::Fetch(Fetch { fetch_id, offset, from_start: false }));
        }
    }

    fn next_fetch_id(&mut self) -> FetchId {
        self.is_at_end = false;
        self.fetch_id.0 += 1;
        self.fetch_id
    }
}
