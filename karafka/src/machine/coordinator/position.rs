//! Where reading starts, and how it moves other than forwards.

use std::ops::Range;
use std::time::Instant;

use karafka_rules::InitialOffset;

use super::Coordinator;
use crate::chunk::Run;
use crate::event::Event;
use crate::machine::backlog::Backlog;
use crate::machine::batches::Step;
use crate::machine::ledger::Ledger;
use crate::machine::tries::Tries;
use crate::machine::{Action, Commit, Fetch, Target, Ticket, envelope};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// The assignment is new. Each outer `None` is an answer still to come.
    Undecided {
        committed: Option<Option<i64>>,
        start_offset: Option<Option<i64>>,
        /// Asked for by a hook in the meantime.
        seek: Option<Target>,
    },
    /// The broker is being asked for the offset of a target.
    Locating,
    /// The same, for the log's end: stored ranges that reach beyond it are not this log's.
    Verifying {
        offset: i64,
        finished: Vec<Range<i64>>,
    },
    Reading,
}

impl Default for Place {
    fn default() -> Self {
        Self::Undecided { committed: None, start_offset: None, seek: None }
    }
}

impl Coordinator {
    /// The group's commit at the time of the assignment.
    pub fn loaded(&mut self, commit: Option<Commit>, now: Instant) {
        if let Place::Undecided { committed: committed @ None, .. } = &mut self.place {
            *committed = Some(commit.as_ref().map(|commit| commit.offset));
            self.adopt(commit);
            self.decide_start();
        }
        self.dispatch(now);
    }

    /// Takes what the broker has.
    pub(super) fn adopt(&mut self, commit: Option<Commit>) {
        if let Some(Commit { offset, metadata }) = &commit {
            self.checkpoints.load(envelope::open(*offset, metadata).value);
        }
        (self.confirmed, self.stored) = (commit.clone(), commit);
    }

    pub fn located(&mut self, ticket: Ticket, offset: i64, now: Instant) {
        if ticket == self.ticket {
            match std::mem::replace(&mut self.place, Place::Reading) {
                Place::Verifying { offset: committed, finished } => {
                    let is_in_log = finished.last().is_some_and(|last| last.end <= offset);
                    self.read_from(committed, false);
                    if is_in_log {
                        self.ledger = Some(Ledger::starting_at(committed, &finished));
                    }
                }
                _ => self.read_from(offset, offset == 0),
            }
            self.dispatch(now);
        }
    }

    /// The log did not reach the offset `from`, and goes on at the lower offset `to`.
    pub fn reset(&mut self, ticket: Ticket, from: i64, to: i64, now: Instant) {
        if ticket == self.ticket {
            self.report(Event::OffsetReset { partition: self.id.clone(), from, to });
            self.begin_epoch();
            self.read_from(to, false);
            self.dispatch(now);
        }
    }

    /// The topic is a new one under the old name, so nothing that is known of its offsets holds.
    pub fn start_over(&mut self) {
        self.begin_epoch();
        self.checkpoints.load(&[]);
        self.stored = None;
        self.read_from(0, true);
    }

    /// Drops most queued payloads, to be fetched again when there is a use for them.
    pub fn shed(&mut self) {
        // Whatever is dropped must lie above whatever is kept, a running `Prepare` included.
        let mut dropped = Vec::new();
        // What has passed the filters stays, or they would judge it twice.
        if let (Backlog::Plain(ready), None, false) =
            (&mut self.ready, &self.preparing, self.policy.filters)
        {
            dropped = ready.take_later_chunks();
        }
        dropped.extend(match dropped.is_empty() {
            true => self.unprepared.take_later_chunks(),
            false => self.unprepared.take_all(),
        });
        if let Some(first) = dropped.first() {
            self.refetch(first.first_offset(), &dropped);
        }
    }

    pub(super) fn start_offset_answered(&mut self, answer: Option<i64>) {
        if let Place::Undecided { start_offset, .. } = &mut self.place {
            *start_offset = Some(answer);
            self.decide_start();
        }
    }

    pub(super) fn awaits_start_offset(&self) -> bool {
        matches!(self.place, Place::Undecided { start_offset: None, .. })
    }

    fn decide_start(&mut self) {
        let Place::Undecided { committed: Some(committed), start_offset: Some(asked), seek } =
            self.place
        else {
            return;
        };
        match (seek, asked.or(committed), self.policy.options.initial_offset) {
            (Some(target), ..) => self.go_to(target),
            (None, Some(offset), _) if asked.is_some() => self.read_from(offset, false),
            (None, Some(offset), _) => self.resume_at(offset),
            (None, None, InitialOffset::Latest) => {
                self.needs_first_commit = true;
                self.go_to(Target::End);
            }
            (None, None, _) => {
                // Having no commit is as good as this one.
                self.stored = Some(Commit::default());
                self.read_from(0, true);
            }
        }
    }

    pub(super) fn resume_at(&mut self, offset: i64) {
        let metadata = self.stored.as_ref().map_or(&[][..], |stored| &stored.metadata);
        let finished = envelope::open(offset, metadata).finished;
        if finished.is_empty() {
            return self.read_from(offset, false);
        }
        self.go_to(Target::End);
        self.place = Place::Verifying { offset, finished };
    }

    pub(super) fn seek(&mut self, target: Target) {
        if let Place::Undecided { seek, .. } = &mut self.place {
            *seek = Some(target);
        } else {
            self.begin_epoch();
            self.go_to(target);
        }
    }

    fn go_to(&mut self, target: Target) {
        let known_to_exist = self.ledger.as_ref().map_or(0, Ledger::reach);
        match target {
            Target::Offset(offset) if offset <= known_to_exist => {
                self.read_from(offset, offset == 0)
            }
            _ => {
                // The old ledger stays, so that what it has finished can still be committed.
                self.place = Place::Locating;
                let ticket = self.new_ticket();
                self.actions.push_back(Action::Locate(ticket, target));
            }
        }
    }

    /// Voids all that is queued, held or running.
    pub(super) fn begin_epoch(&mut self) {
        self.epoch.seeks += 1;
        self.progress.highest_mark = None;
        self.unprepared.take_all();
        self.ready = Backlog::new(&self.policy);
        self.has_void_calls = true;
        self.lanes.iter_mut().for_each(|lane| lane.held.clear());
        self.batches.clear(&mut self.actions);
        self.tries = Tries::default();
        self.prepare_tries = Tries::default();
        (self.holds.prepare, self.holds.filter) = Default::default();
        if let Some(commit_point) = self.commit_point() {
            self.checkpoints.end_epoch(commit_point);
        }
        self.recovery.collapse.forget_offsets();
    }

    fn read_from(&mut self, offset: i64, from_start: bool) {
        self.place = Place::Reading;
        self.ledger = Some(Ledger::starting_at(offset, &[]));
        // It is empty, but may remember the old ledger's count of changes.
        self.ready = Backlog::new(&self.policy);
        self.fetch(offset, from_start);
    }

    /// Fetches all unfinished messages again, since an instance took some with it.
    pub(super) fn redeliver_all(&mut self) {
        let Some(ledger) = self.ledger.as_ref().filter(|_| self.place == Place::Reading) else {
            return;
        };
        let first = ledger.commit_point();
        let Backlog::Plain(ready) = &mut self.ready else { return };
        let mut dropped = ready.take_all();
        if let Some(job) = self.preparing.as_ref().filter(|job| job.epoch == self.epoch)
            && !std::mem::replace(&mut self.is_preparing_superseded, true)
        {
            dropped.extend_from_slice(job.work.messages());
        }
        dropped.extend(self.unprepared.take_all());
        self.prepare_tries = Tries::default();
        self.refetch(first, &dropped);
    }

    /// `dropped` must be all that was queued from `offset` on.
    fn refetch(&mut self, offset: i64, dropped: &[Run]) {
        self.track(Step::Discarded, dropped);
        if let Some(ledger) = &mut self.ledger {
            ledger.rewind(offset);
            self.fetch(offset, false);
        }
    }

    fn fetch(&mut self, offset: i64, from_start: bool) {
        let ticket = self.new_ticket();
        self.actions.push_back(Action::Fetch(Fetch { ticket, offset, from_start }));
    }

    fn new_ticket(&mut self) -> Ticket {
        self.at_end = false;
        self.ticket.0 += 1;
        self.ticket
    }
}
