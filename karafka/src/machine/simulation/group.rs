//! Assignments begin and end, and the log changes meanwhile.

use std::time::{Duration, Instant};

use super::checker::Checker;
use super::scenario::{Faults, Party, millis, pick};
use super::world::{Assignment, World};
use crate::event::Closed;
use crate::machine::Coordinator;

const ROUND: Duration = Duration::from_millis(50);
const TIME_TO_COMMIT: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub struct Drain {
    cancel_at: Instant,
    has_cancelled: bool,
    /// It is only quiet so far.
    is_quiet: bool,
}

impl World {
    pub fn begin_assignment(&mut self) {
        trace!(self, "ASSIGNED");
        self.soon(Party::Lookups, Self::load_commit);
        self.after(ROUND, Self::make_round);
        self.commit_regularly();
        self.update(Coordinator::wake);
    }

    fn make_round(&mut self) {
        self.after(ROUND, Self::make_round);
        if !self.is_calm && self.now - self.began >= self.scenario.faults_last {
            trace!(self, "THE FAULTS END");
            (self.is_calm, self.faults) = (true, Faults::default());
        }
        self.change_log();
        self.update(|coordinator, now| coordinator.check_progress(None, millis(5000), now));
        if self.chance(self.faults.shed) {
            trace!(self, "sheds");
            self.update(|coordinator, _| coordinator.shed());
        }
        if self.chance(self.faults.assignment_ends) {
            let wait = self.up_to_millis(50);
            self.after(wait, Self::disturb);
        }
        if self.is_all_committed() && self.assignment.drain.is_none() {
            self.stop(Some(Closed::Shutdown));
        }
    }

    fn change_log(&mut self) {
        if self.log.end < self.log.final_end {
            self.log.append(&mut self.random);
            self.read_soon();
        }
        if self.chance(self.faults.compaction) {
            let offset = self.log.compact(&mut self.random);
            trace!(self, "compacted {offset:?}");
        }
    }

    fn is_all_committed(&self) -> bool {
        self.is_calm && self.stored.as_ref().is_some_and(|last| last.offset == self.log.final_end)
    }

    fn disturb(&mut self) {
        match self.random.u8(..6) {
            0 | 1 => {
                trace!(self, "CRASH");
                self.reassign();
            }
            2 => self.stop(Some(Closed::Lost)),
            _ if self.assignment.drain.is_some() => {}
            3 => self.stop(None),
            _ => self.stop(Some(Closed::Revoked)),
        }
    }

    /// Closes the partition, or without a reason makes it quiet.
    fn stop(&mut self, reason: Option<Closed>) {
        trace!(self, "STOPS: {reason:?}");
        let patience = millis(if self.is_calm { 1000 } else { pick(&mut self.random, &[3, 500]) });
        let (cancel_at, is_quiet) = (self.now + patience, reason.is_none());
        self.assignment.drain = Some(Drain { cancel_at, has_cancelled: false, is_quiet });
        // The drain is looked at after every step.
        self.after(patience, |_| ());
        self.checker.stops(reason);
        self.update(|coordinator, now| match reason {
            Some(reason) => coordinator.close(reason, now),
            None => coordinator.quiet(),
        });
    }

    /// What the listener's `advance_drain` does.
    pub fn advance_drain(&mut self) {
        let Some(mut drain) = self.assignment.drain else { return };
        if !drain.has_cancelled && self.now >= drain.cancel_at {
            drain.has_cancelled = true;
            self.assignment.drain = Some(drain);
            self.update(|coordinator, _| coordinator.cancel_jobs());
        }
        let is_settled = self.assignment.coordinator.is_settled() || drain.has_cancelled;
        if is_settled {
            self.commit();
        }
        let is_lost = self.assignment.coordinator.is_lost();
        let is_committed = is_settled && !is_lost && !self.assignment.is_committing;
        if is_committed {
            self.checker.drained(&self.log, self.stored.as_ref(), drain.has_cancelled);
        }
        if is_committed || is_settled && is_lost || self.now >= drain.cancel_at + TIME_TO_COMMIT {
            match drain.is_quiet {
                true => self.stop(Some(Closed::Shutdown)),
                false => self.release(),
            }
        }
    }

    fn release(&mut self) {
        trace!(self, "RELEASED");
        self.update(|coordinator, _| {
            coordinator.quiet();
            coordinator.cancel_jobs();
        });
        self.checker.released();
        self.is_over = self.is_all_committed();
        self.reassign();
    }

    fn reassign(&mut self) {
        let number = self.assignment.number + 1;
        self.assignment = Assignment::new(number, &self.scenario, &mut self.random, self.now);
        self.checker = Checker::new(&self.scenario.policy, &self.log, self.stored.as_ref());
        self.begin_assignment();
    }
}
