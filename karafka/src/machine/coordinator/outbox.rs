//! The actions that the coordinator's caller has yet to take, and counts of the events among them.

use std::collections::VecDeque;

use super::batches::{Batches, Step};
use crate::chunk::Run;
use crate::event::{Event, PartitionId};
use crate::machine::Action;

/// Counts since the assignment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// Messages that `consume` has marked, or returned `Ok` for.
    pub consumed: u64,
    pub filtered: u64,
    pub failures: u64,
    pub retries: u64,
    pub dead_letters: u64,
}

pub(super) struct Outbox {
    id: PartitionId,
    actions: VecDeque<Action>,
    batches: Batches,
    totals: Totals,
}

impl Outbox {
    pub fn new(id: PartitionId, reports_batches: bool) -> Self {
        let batches = Batches::new(reports_batches.then(|| id.clone()));
        Self { id, actions: VecDeque::new(), batches, totals: Totals::default() }
    }

    pub fn push(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn pop(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn report(&mut self, event: impl FnOnce(PartitionId) -> Event) {
        let event = event(self.id.clone());
        match &event {
            Event::Filtered { count, .. } => self.totals.filtered += *count as u64,
            Event::Failed { retry_in, .. } => {
                self.totals.failures += 1;
                self.totals.retries += u64::from(retry_in.is_some());
            }
            Event::DeadLettered { .. } => self.totals.dead_letters += 1,
            _ => {}
        }
        self.push(Action::Report(event));
    }

    /// Reports the batch events that follow from what has happened to `runs`.
    pub fn track(&mut self, step: Step, runs: &[Run]) {
        self.batches.step(step, runs, &mut self.actions);
    }

    pub fn begin_batch(&mut self, runs: &[Run], attempt: u32) {
        self.batches.enqueue(runs, attempt, &mut self.actions);
    }

    pub fn abandon_batches(&mut self) {
        self.batches.clear(&mut self.actions);
    }

    pub fn count_consumed(&mut self, count: usize) {
        self.totals.consumed += count as u64;
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }
}
