//! Which jobs may begin, and what their marks and ends finish.

use std::collections::VecDeque;
use std::time::Instant;

use super::messages::State;
use super::{Checker, Destination, Era};
use crate::event::{Failure, Hook};
use crate::machine::{Ending, Job, Outcome, Target, Verdict, Worker};
use crate::simulation::log::Log;

const WINDOW: i64 = 16_384;

#[derive(Default)]
pub struct Lane {
    pub has_instance: bool,
    running: Option<Running>,
    is_cancelled: bool,
    /// The messages that `mark_through` reaches, in the order of handing.
    pub held: VecDeque<usize>,
}

pub struct Running {
    hook: Hook,
    era: Era,
    indices: Vec<usize>,
    /// Sorted, and each only once.
    keys: Vec<usize>,
    is_collapsed: bool,
    is_parked: bool,
}

/// The failures that were certainly one message's own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    is_permanent: bool,
    failures: u32,
}

impl Checker {
    pub fn began(&mut self, log: &Log, worker: Worker, job: &Job, offsets: &[i64], now: Instant) {
        let hook = job.work.hook();
        assert!(!self.is_stopping || hook == Hook::Closed, "{hook} begins after the stop signal");
        assert!(offsets.is_sorted_by(|a, b| a < b), "order: {hook} gets {offsets:?}");
        assert!(offsets.is_empty() || self.destination.is_none(), "{hook} begins during a seek");
        let indices: Vec<_> = offsets.iter().map(|&offset| log.index(offset)).collect();
        let mut keys: Vec<_> = indices.iter().map(|&index| log.messages[index].key).collect();
        keys.sort_unstable();
        keys.dedup();
        let (is_collapsed, is_parked) = (job.is_collapsed, job.epoch.is_for_parked());
        let job = Running { hook, era: self.era, indices, keys, is_collapsed, is_parked };
        if hook == Hook::DeadLetter && !is_parked {
            self.check_dead_letter(log, offsets);
        }
        let Worker::Lane(lane) = worker else {
            return assert!(self.preparing.replace(job).is_none(), "the preparer has two jobs");
        };
        let Lane { has_instance, running, is_cancelled, .. } = &self.lanes[lane];
        assert!(running.is_none() && !is_cancelled, "lane {lane} is not free for {hook}");
        assert_eq!(*has_instance, hook != Hook::Initialized, "{hook} has the wrong instance");
        if is_parked {
            self.check_call(log, &job, offsets, now);
            self.began_with_parked(log, lane, hook, offsets, now);
        } else if !offsets.is_empty() {
            self.check_call(log, &job, offsets, now);
            if self.policy.parks() {
                self.check_not_parked(log, offsets);
            }
            for &index in &job.indices {
                self.messages.hand(log, index, lane, is_collapsed && !self.policy.parks());
            }
        }
        if hook == Hook::Consume && !is_parked {
            self.lanes[lane].held.extend(&job.indices);
        }
        self.lanes[lane].running = Some(job);
    }

    fn check_call(&mut self, log: &Log, call: &Running, offsets: &[i64], now: Instant) {
        assert!(self.paused_until.is_none_or(|until| now >= until), "a call begins in a pause");
        assert!(!self.is_paused_by_order, "a call begins though an operator has paused it");
        assert!(!self.lacks_first_commit, "loss: a call begins before the start is committed");
        let waits = |index| self.retry_at.get(index).is_some_and(|&at| now < at);
        assert!(!call.indices.iter().any(waits), "{offsets:?} are retried before the backoff");
        assert!(offsets.len() <= self.policy.options.batch_max, "a batch is too large");
        let Some(lanes) = self.policy.options.virtual_partitions else { return };
        assert!(call.is_collapsed || call.keys.len() <= lanes.keys_per_call, "too many keys");
        let last = offsets[offsets.len() - 1];
        assert!(last < self.messages.first_owed(log) + WINDOW, "{last} is beyond the window");
        let others = self.lanes.iter().filter_map(|lane| lane.running.as_ref());
        for other in others.filter(|other| !other.indices.is_empty()) {
            assert!(!call.is_collapsed && !other.is_collapsed, "a collapsed call is not alone");
            let is_running = |key| other.keys.binary_search(key).is_ok();
            assert!(!call.keys.iter().any(is_running), "order: a key of {offsets:?} runs twice");
        }
    }

    fn check_dead_letter(&self, log: &Log, offsets: &[i64]) {
        let &[offset] = offsets else { panic!("one dead letter has {offsets:?}") };
        let queue = self.policy.options.dead_letter_queue.as_ref().expect("no dead-letter topic");
        let evidence = self.evidence.get(&offset).copied().unwrap_or_default();
        let is_out_of_tries = queue.max_retries.is_some_and(|retries| evidence.failures > retries);
        assert!(evidence.is_permanent || is_out_of_tries, "{offset} is blamed on {evidence:?}");
        let is_finished = self.messages.state(log.index(offset)) == State::Finished;
        assert!(!is_finished, "repeat: {offset} is dead-lettered, but is finished");
    }

    pub fn cancelled(&mut self, worker: Worker) {
        match worker {
            Worker::Preparer => self.preparing = None,
            Worker::Store => {}
            Worker::Lane(lane) => {
                let Lane { has_instance, running, is_cancelled, .. } = &mut self.lanes[lane];
                (*has_instance, *running, *is_cancelled) = (false, None, true);
            }
        }
    }

    pub fn marked(&mut self, log: &Log, era: Era, offset: i64) {
        if era == self.era {
            self.messages.finish(log.index(offset));
        } else if era == Era::PARKED {
            self.parked.marked(offset, false);
        }
    }

    pub fn marked_through(&mut self, log: &Log, lane: usize, era: Era, offset: i64) {
        if era == Era::PARKED {
            return self.parked.marked(offset, true);
        }
        self.marked(log, era, offset);
        let (held, marked) = (&mut self.lanes[lane].held, log.index(offset));
        if let Some(place) = held.iter().position(|&index| index == marked && era == self.era) {
            held.drain(..=place).for_each(|index| self.messages.finish(index));
        }
    }

    pub fn ended(&mut self, log: &Log, worker: Worker, ending: &Ending, now: Instant) {
        let job = match worker {
            Worker::Preparer => self.preparing.take(),
            Worker::Lane(lane) => self.lanes[lane].running.take(),
            Worker::Store => None,
        };
        let Some(job) = job else { return };
        let drops_instance = matches!(&ending.outcome, Outcome::Failed(failure)
            if self.policy.manual_marking || failure.is_panic() || failure.is_timeout());
        if let (Worker::Lane(lane), true) = (worker, job.is_parked) {
            self.parked.ended(lane, &ending.outcome);
        } else if job.era == self.era {
            self.settle(log, worker, &job, ending, now);
        }
        if let Worker::Lane(lane) = worker {
            let has_failed = matches!(ending.outcome, Outcome::Failed(_) | Outcome::Stopped);
            let is_gone = drops_instance
                || job.hook == Hook::Closed
                || job.hook == Hook::Initialized && has_failed;
            self.lanes[lane].has_instance = !is_gone;
            if is_gone {
                let held = self.lanes[lane].held.drain(..);
                held.for_each(|index| self.messages.take_back(index, lane));
            }
        }
        self.paused_until = self.paused_until.max(ending.requests.pause.map(|pause| now + pause));
        let is_cut_short = drops_instance || matches!(ending.outcome, Outcome::Stopped);
        if let Some(target) = ending.requests.seek.filter(|_| job.era == self.era && !is_cut_short)
        {
            self.seek(log, target);
        }
    }

    fn settle(&mut self, log: &Log, worker: Worker, job: &Running, ending: &Ending, now: Instant) {
        for (&index, verdict) in job.indices.iter().zip(&ending.verdicts) {
            if *verdict == Verdict::Drop {
                self.messages.excuse(index);
            }
        }
        let is_seeking = matches!(self.destination, Some(Destination::Seek(..)));
        match (&ending.outcome, job.hook) {
            (Outcome::Done, Hook::Consume) if self.policy.manual_marking => {}
            (Outcome::Done, Hook::Consume | Hook::DeadLetter) => {
                job.indices.iter().for_each(|&index| self.messages.finish(index));
            }
            (Outcome::StartAt(Some(offset)), _) if !is_seeking => {
                self.destination = Some(Destination::Start(Target::Offset(*offset), log.end));
                self.lacks_first_commit = false;
            }
            (Outcome::Failed(failure), _) => {
                self.note_evidence(log, job, failure, ending.verdicts.len());
                if let Worker::Lane(lane) = worker {
                    if failure.error().is_transient() && !self.policy.parks() {
                        let at = now + self.policy.options.backoff;
                        self.retry_at.extend(job.indices.iter().map(|&index| (index, at)));
                    }
                    job.indices.iter().for_each(|&index| self.messages.take_back(index, lane));
                    self.lanes[lane].held.retain(|index| job.indices.binary_search(index).is_err());
                }
            }
            _ => {}
        }
    }

    fn note_evidence(&mut self, log: &Log, job: &Running, failure: &Failure, verdicts: usize) {
        let culprit = match (job.hook, &job.indices[..]) {
            (Hook::Prepare, indices) => Some(log.messages[indices[verdicts]].offset),
            (Hook::Consume, &[only]) => Some(log.messages[only].offset),
            (Hook::Consume, _) => failure.offset(),
            _ => None,
        };
        if let Some(offset) = culprit.filter(|_| !failure.error().is_transient()) {
            let evidence = self.evidence.entry(offset).or_default();
            evidence.failures += 1;
            evidence.is_permanent |= failure.error().is_permanent();
        }
    }
}
