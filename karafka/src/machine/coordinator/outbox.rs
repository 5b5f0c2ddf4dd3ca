//! The actions that the coordinator's caller has yet to take, and counts of the events among them.

use std::collections::{BTreeMap, VecDeque};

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

/// A fetched batch, known by its first offset.
struct Batch {
    last: i64,
    attempt: u32,
    queued: usize,
    running: usize,
    started: bool,
    failed: bool,
}

/// What became of some messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// A call with them began.
    Handed,
    /// Their call ended.
    Returned,
    /// Their call is ending, and they will be tried again.
    Requeued,
    /// They were finished without a call.
    Skipped,
    /// They left the queue unfinished.
    Discarded,
}

pub(super) struct Outbox {
    id: PartitionId,
    actions: VecDeque<Action>,
    reports_batches: bool,
    batches: BTreeMap<i64, Batch>,
    totals: Totals,
}

impl Outbox {
    pub fn new(id: PartitionId, reports_batches: bool) -> Self {
        let (actions, batches, totals) = Default::default();
        Self { id, actions, reports_batches, batches, totals }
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

    /// `runs` are the messages of one chunk that need handling.
    pub fn begin_batch(&mut self, runs: &[Run], attempt: u32) {
        let Some((first, last)) = runs.first().zip(runs.last()).filter(|_| self.reports_batches)
        else {
            return;
        };
        let (first, last) = (first.first_offset(), last.last_offset());
        let queued = runs.iter().map(Run::len).sum();
        let batch = Batch { last, attempt, queued, running: 0, started: false, failed: false };
        self.batches.insert(first, batch);
        self.report(|partition| Event::BatchEnqueued { partition, offsets: first..=last, attempt });
    }

    /// Reports the batch events that follow from `step`, so that each fires once for each attempt.
    pub fn track(&mut self, step: Step, runs: &[Run]) {
        let Self { id, actions, batches, reports_batches: true, .. } = self else { return };
        let mut report = |event| actions.push_back(Action::Report(event));
        for run in runs {
            let found = batches.range_mut(..=run.first_offset()).next_back();
            // A manual consumer's buffer can come back after its batch has finished.
            let found = found.filter(|(_, batch)| batch.last >= run.first_offset());
            let Some((&first, batch)) = found else { continue };
            let (offsets, attempt) = (first..=batch.last, batch.attempt);
            match step {
                Step::Handed | Step::Skipped | Step::Discarded => batch.queued -= run.len(),
                Step::Requeued => batch.queued += run.len(),
                Step::Returned => batch.running -= run.len(),
            }
            batch.failed |= matches!(step, Step::Requeued | Step::Discarded);
            if step == Step::Handed {
                batch.running += run.len();
            }
            let starts = matches!(step, Step::Handed | Step::Skipped);
            if starts && !std::mem::replace(&mut batch.started, true) {
                let (partition, offsets) = (id.clone(), offsets.clone());
                report(Event::BatchStarted { partition, offsets, attempt });
            }
            let ends_early = batch.failed && step == Step::Returned;
            if batch.running > 0 || batch.queued > 0 && !ends_early {
                continue;
            }
            if batch.started {
                let (partition, offsets, succeeded) = (id.clone(), offsets.clone(), !batch.failed);
                report(Event::BatchFinished { partition, offsets, attempt, succeeded });
            }
            if batch.queued == 0 {
                batches.remove(&first);
            } else {
                let attempt = attempt.saturating_add(1);
                (batch.attempt, batch.started, batch.failed) = (attempt, false, false);
                report(Event::BatchEnqueued { partition: id.clone(), offsets, attempt });
            }
        }
    }

    /// Ends all batches, whose messages no longer count.
    pub fn abandon_batches(&mut self) {
        let started = std::mem::take(&mut self.batches).into_iter().filter(|(_, it)| it.started);
        for (first, Batch { last, attempt, .. }) in started {
            let (offsets, succeeded) = (first..=last, false);
            self.report(|partition| Event::BatchFinished {
                partition,
                offsets,
                attempt,
                succeeded,
            });
        }
    }

    pub fn count_consumed(&mut self, count: usize) {
        self.totals.consumed += count as u64;
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }
}
