//! The jobs that need no consumer instance: verdicts and dead letters.

use super::assignment::Assignment;
use super::log::Flaw;
use super::parking::lane_key;
use crate::error::Error;
use crate::event::{Cause, Failure};
use crate::machine::{Ending, Job, Outcome, Verdict, Worker};

impl Assignment {
    pub fn prepare(&mut self, job: &Job, offsets: &[i64]) {
        let mut ending = Ending::from(Outcome::Done);
        for &offset in offsets {
            if let Some(outcome) = self.obstacle(job, offset) {
                ending.outcome = outcome;
                break;
            }
            let message = self.log.at(offset);
            let id = lane_key(message.key);
            let is_unwanted = message.flaw == Some(Flaw::Unwanted);
            ending.verdicts.push(if is_unwanted { Verdict::Drop } else { Verdict::Pass(id) });
        }
        self.end_soon(Worker::Preparer, ending);
    }

    fn obstacle(&mut self, job: &Job, offset: i64) -> Option<Outcome> {
        if self.is_stopping && self.random.bool() {
            Some(Outcome::Stopped)
        } else if self.env.scenario.policy.filters && self.chance(self.faults().filter_holds) {
            Some(Outcome::Held(self.up_to_millis(40)))
        } else if self.flaw_of(offset) == Some(Flaw::Unpreparable) {
            Some(Outcome::Failed(self.failure_by_flaw(job)))
        } else {
            self.chance(self.faults().prepare_fails).then(|| Outcome::Failed(self.any_failure(job)))
        }
    }

    pub fn write_dead_letter(&mut self, worker: Worker, job: &Job) {
        let outcome = if self.chance(self.faults().letter_fails) {
            let error = Error::transient("the topic is away");
            Outcome::Failed(Failure::new(job.work.hook(), job.attempt, Cause::Error, error))
        } else {
            Outcome::Done
        };
        self.end_soon(worker, outcome.into());
    }
}
