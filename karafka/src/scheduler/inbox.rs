//! Copies the schedules topic into the store.

use tokio::time::Instant;

use super::SchedulerContext;
use super::run::SchedulerRun;
use super::store::{Position, change_of};
use crate::chunk::{Parts, Run};
use crate::error::Result;
use crate::event::{Cause, Failure, Hook, SchedulerProblemKind};
use crate::machine::{Epoch, TxnOffsets};
use crate::producer::Scope;
use crate::record::Record;
use crate::schedule::{Envelope, Flaw};
use crate::text::excerpt;
use crate::worker::dead_letter::letter;

impl SchedulerRun {
    pub async fn copy(&mut self, runs: &[Run], epoch: Epoch) -> Result {
        let messages = || runs.iter().flat_map(|run| run.indices.clone().map(|i| run.chunk.get(i)));
        let offsets = runs[0].first_offset()..runs[runs.len() - 1].last_offset() + 1;
        let (context, store) = (&self.context, self.store());
        let record = |message: Parts<'_>| match context.flaw_of(&message) {
            Some(Flaw::Invalid(why)) => context.set_aside(message, why),
            _ => store.record(message.key.unwrap_or_default(), message.value),
        };
        let dues = messages().filter_map(|message| Some(Envelope::open(message.value?).ok()?.due));
        let earliest = dues.min().map(|due| (due, Default::default()));
        let floor = earliest.into_iter().fold(self.timetable.due_index().floor(&[]), Ord::min);
        let position =
            store.position(Position { inbox: self.layout.inbox, offset: offsets.end, floor });
        let (scope, began) = (Scope::of(&self.txn_producer), Instant::now());
        let written = scope.producer().send_all(messages().map(record).chain([position]));
        let written = context.unless_changed(self.layout, written);
        // Checked during the write, to add no latency: the position is void if a topic is new.
        let (written, layout) = tokio::try_join!(written, context.check_layout(self.layout))?;
        let claim = TxnOffsets { epoch, offsets: offsets.clone(), checkpoint: None, seek: None };
        context.partition.transact(&scope, Some(claim)).await?;

        (self.position, self.layout, self.checked_at) = (offsets.end, layout, began);
        self.written_to = written.last().map_or(0, |position| position.offset() + 1);
        messages().for_each(|message| self.take(message));
        Ok(())
    }

    fn take(&mut self, message: Parts<'_>) {
        let (id, flaw) = (message.key.unwrap_or_default(), self.context.flaw_of(&message));
        if !matches!(flaw, Some(Flaw::Invalid(_))) {
            self.timetable.apply(id, change_of(message.value));
        }
        let Some(flaw) = flaw else { return };
        let (problem, effect) = match flaw {
            Flaw::Invalid(_) => (
                SchedulerProblemKind::Invalid,
                format!("is set aside in `{}`", self.context.topics.invalid),
            ),
            Flaw::UnknownVersion(_) => {
                let effect =
                    "holds its id back until the scheduler is upgraded, or the id is written again";
                (SchedulerProblemKind::UnknownVersion, effect.to_owned())
            }
        };
        let (offset, id) = (message.offset, excerpt(id));
        self.context
            .complain(problem, format!("the schedule `{id}` at offset {offset} {effect}: {flaw}"));
    }
}

impl SchedulerContext {
    pub(super) fn flaw_of(&self, message: &Parts<'_>) -> Option<Flaw> {
        if message.key.is_none_or(<[u8]>::is_empty) {
            return Some(Flaw::Invalid("it has no key, which is the schedule's id"));
        }
        let topics = &self.topics;
        match Envelope::open(message.value?) {
            Ok(Envelope { topic, .. }) if topic == topics.store || topic == topics.states => {
                Some(Flaw::Invalid("its topic is one that only the scheduler may write to"))
            }
            opened => opened.err(),
        }
    }

    /// Builds the record that copies an inbox message to the topic for invalid schedules.
    pub(super) fn set_aside(&self, message: Parts<'_>, why: &str) -> Record {
        let reason = Failure::new(Hook::Scheduler, 1, Cause::Error, why.into());
        letter(&self.topics.invalid, self.id(), message, &reason)
    }
}
