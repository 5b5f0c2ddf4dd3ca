//! Follows fetched batches through their calls, so that their events fire once for each try.

use std::collections::{BTreeMap, VecDeque};

use crate::chunk::Run;
use crate::event::{Event, PartitionId};
use crate::machine::Action;

/// A fetched batch, known by its first offset.
struct Tracked {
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

pub(super) struct Batches {
    /// `None` if no subscriber wants batch events.
    partition: Option<PartitionId>,
    tracked: BTreeMap<i64, Tracked>,
}

impl Batches {
    pub fn new(partition: Option<PartitionId>) -> Self {
        Self { partition, tracked: BTreeMap::new() }
    }

    /// `runs` are the messages of one chunk that need handling.
    pub fn enqueue(&mut self, runs: &[Run], attempt: u32, actions: &mut VecDeque<Action>) {
        let (Some(partition), Some(first), Some(last)) =
            (&self.partition, runs.first(), runs.last())
        else {
            return;
        };
        let (first, last) = (first.first_offset(), last.last_offset());
        let queued = runs.iter().map(Run::len).sum();
        let batch = Tracked { last, attempt, queued, running: 0, started: false, failed: false };
        self.tracked.insert(first, batch);
        let (partition, offsets) = (partition.clone(), first..=last);
        actions.push_back(Action::Report(Event::BatchEnqueued { partition, offsets, attempt }));
    }

    pub fn step(&mut self, step: Step, runs: &[Run], actions: &mut VecDeque<Action>) {
        let Some(id) = &self.partition else { return };
        let mut report = |event| actions.push_back(Action::Report(event));
        for run in runs {
            let found = self.tracked.range_mut(..=run.first_offset()).next_back();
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
                self.tracked.remove(&first);
            } else {
                let attempt = attempt.saturating_add(1);
                (batch.attempt, batch.started, batch.failed) = (attempt, false, false);
                report(Event::BatchEnqueued { partition: id.clone(), offsets, attempt });
            }
        }
    }

    /// Ends all batches, whose messages no longer count.
    pub fn clear(&mut self, actions: &mut VecDeque<Action>) {
        let Some(partition) = &self.partition else { return };
        let started = std::mem::take(&mut self.tracked).into_iter().filter(|(_, b)| b.started);
        actions.extend(started.map(|(first, Tracked { last, attempt, .. })| {
            let (partition, offsets) = (partition.clone(), first..=last);
            Action::Report(Event::BatchFinished { partition, offsets, attempt, succeeded: false })
        }));
    }
}
