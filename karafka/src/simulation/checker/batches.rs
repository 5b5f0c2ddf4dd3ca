//! Each try of a batch is enqueued, and then started and finished once or not at all.

use std::collections::BTreeSet;

use crate::event::Event;

/// A batch's first and last offset, and the attempt.
type Try = (i64, i64, u32);

#[derive(Default)]
pub struct BatchEvents {
    enqueued: BTreeSet<Try>,
    started: BTreeSet<Try>,
}

impl BatchEvents {
    pub fn observe(&mut self, event: &Event) {
        let (Event::BatchEnqueued { offsets, attempt, .. }
        | Event::BatchStarted { offsets, attempt, .. }
        | Event::BatchFinished { offsets, attempt, .. }) = event
        else {
            return;
        };
        let batch = (*offsets.start(), *offsets.end(), *attempt);
        match event {
            Event::BatchEnqueued { .. } => _ = self.enqueued.insert(batch),
            Event::BatchStarted { .. } => {
                assert!(self.enqueued.remove(&batch), "batch {batch:?} starts, but is not queued");
                assert!(self.started.insert(batch), "batch {batch:?} starts twice");
            }
            _ => assert!(self.started.remove(&batch), "batch {batch:?} ends, but has not started"),
        }
    }

    pub fn assert_all_ended(&self) {
        assert!(self.started.is_empty(), "batches {:?} started and never ended", self.started);
    }
}
