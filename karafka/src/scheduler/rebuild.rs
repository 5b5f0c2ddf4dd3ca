//! Rebuilds a store that has lost its inbox position, without repeating what was sent.
//!
//! Only the store knew which schedules were sent. So of what had been copied before, those that are
//! due by now are set aside, unless they were still in memory, and the others are pending again.

use std::collections::HashSet;
use std::sync::Arc;

use super::SchedulerContext;
use super::load::cannot_read;
use super::report::Report;
use super::store::{Position, Store};
use crate::chunk::Parts;
use crate::client::TopicId;
use crate::error::Result;
use crate::event::SchedulerProblemKind;
use crate::producer::{Scope, TxnProducer};
use crate::record::Record;
use crate::schedule::{Envelope, Flaw};
use crate::time::{rfc3339, wall_millis};

/// A transaction is committed once it has this many records, or about this many bytes.
const AT_ONCE: (usize, usize) = (5000, 4 << 20);
const IN_DOUBT: &str = "the scheduler's store was lost, and this may have been sent or cancelled";

/// The ids whose latest schedule is known not to have been sent.
pub(super) type Unsent = HashSet<Arc<[u8]>>;

/// Shows that the inbox was copied up to an offset.
#[derive(Clone, Copy)]
struct Evidence {
    offset: i64,
    /// A record with a later timestamp belongs to an inbox that has been recreated since.
    time: i64,
}

/// What is known of the work of earlier schedulers.
pub(super) struct History<'a> {
    evidence: Vec<Evidence>,
    unsent: &'a Unsent,
    /// No schedule that is due later has been sent.
    sent_until: i64,
    /// The last report with figures.
    report: Option<Report>,
}

impl SchedulerContext {
    /// For a store without a position in this inbox; `None` if nothing was ever copied from it.
    /// `moved_at` is the time of the store's position in an inbox with another id, if it has one.
    pub(super) async fn history<'a>(
        &self,
        moved_at: Option<i64>,
        unsent: &'a Unsent,
    ) -> Result<Option<History<'a>>> {
        let id = self.id();
        let end = self.storage().end_offset(id.topic(), id.partition()).await;
        let end = end.map_err(|error| cannot_read(id.topic(), error))?;
        if end == 0 {
            return Ok(None);
        }
        let commit = self.partition.group_commit().await?.map(|commit| commit.offset);
        let report = if moved_at.is_none() { self.last_report().await? } else { None };
        let reported = report.as_ref().and_then(|report| {
            let time = humantime::parse_rfc3339(&report.reported_at).ok()?;
            let (offset, time) =
                (report.progress.as_ref()?.inbox_offset, crate::time::to_millis(time)?);
            Some(Evidence { offset, time })
        });
        let committed =
            commit.map(|offset| Evidence { offset, time: moved_at.unwrap_or(i64::MAX) });
        let evidence = committed.into_iter().chain(reported);
        let evidence = Vec::from_iter(evidence.filter(|it| (1..=end).contains(&it.offset)));
        let has_stopped = report.as_ref().is_some_and(Report::is_stopped);
        let stop = reported.filter(|it| has_stopped && commit.is_none_or(|at| at == it.offset));
        let sent_until = stop.map_or_else(wall_millis, |stop| stop.time);
        Ok((!evidence.is_empty()).then_some(History { evidence, unsent, sent_until, report }))
    }

    async fn last_report(&self) -> Result<Option<Report>> {
        let (topic, key) = (&self.topics.states, self.id().partition().to_string());
        let cannot_read = |error| cannot_read(topic, error);
        let end = self.storage().end_offset(topic, 0).await.map_err(cannot_read)?;
        let mut last = None;
        let mut visit = |message: Parts<'_>| {
            let ours = message.value.filter(|_| message.key == Some(key.as_bytes()));
            last = ours.and_then(Report::read).filter(|it| it.progress.is_some()).or(last.take());
        };
        let mut reader = self.storage().reader(topic, 0).map_err(cannot_read)?;
        reader.read_to(end, &mut visit).await.map_err(cannot_read)?;
        Ok(last)
    }

    /// Returns the store's offset after the last write. The position is written last and the
    /// group's commit is left alone, so an interrupted rebuild starts over.
    pub(super) async fn rebuild(
        &self,
        history: &History<'_>,
        inbox: TopicId,
        txn_producer: &Arc<dyn TxnProducer>,
    ) -> Result<i64> {
        let id = self.id();
        let cannot_read = |error| cannot_read(id.topic(), error);
        let mut reader = self.storage().reader(id.topic(), id.partition()).map_err(cannot_read)?;
        let store = Store { topic: &self.topics.store, partition: id.partition() };
        let end = history.evidence.iter().map(|it| it.offset).max().unwrap_or(0);
        let (mut next, mut set_aside, mut is_done) = (0, 0, false);
        let (mut records, mut bytes) = (Vec::new(), 0);
        while !is_done {
            let from = next;
            let mut visit = |message: Parts<'_>| {
                let covers =
                    |it: &Evidence| message.offset < it.offset && message.timestamp <= it.time;
                is_done |= !history.evidence.iter().any(covers);
                if !is_done {
                    (next, bytes) = (message.offset + 1, bytes + message.bytes());
                    set_aside += usize::from(self.restore(message, history, &store, &mut records));
                }
            };
            // One fetch at a time, so that a long inbox need not fit in memory.
            reader.read_to(from + 1, &mut visit).await.map_err(cannot_read)?;
            is_done |= next == from || next >= end;
            if records.len() >= AT_ONCE.0 || bytes >= AT_ONCE.1 {
                write(txn_producer, std::mem::take(&mut records)).await?;
                bytes = 0;
            }
        }
        records.push(store.position(Position { inbox, offset: next, floor: Default::default() }));
        let written_to = write(txn_producer, records).await?;
        self.report_loss(history, next, set_aside);
        Ok(written_to)
    }

    /// Adds the records for a message that was copied before. Returns whether it is set aside.
    fn restore(
        &self,
        message: Parts<'_>,
        history: &History<'_>,
        store: &Store<'_>,
        records: &mut Vec<Record>,
    ) -> bool {
        if matches!(self.flaw_of(&message), Some(Flaw::Invalid(_))) {
            return false;
        }
        let envelope = message.value.and_then(|value| Envelope::open(value).ok());
        let id = message.key.unwrap_or_default();
        let is_in_doubt = envelope.is_some_and(|envelope| envelope.due <= history.sent_until)
            && !history.unsent.contains(id);
        let value = message.value.filter(|_| !is_in_doubt);
        records.push(store.record(id, value));
        records.extend(is_in_doubt.then(|| self.set_aside(message, IN_DOUBT)));
        is_in_doubt
    }

    fn report_loss(&self, history: &History<'_>, copied_to: i64, set_aside: usize) {
        let report = history.report.as_ref();
        let known = report.and_then(|it| Some((it.progress.as_ref()?.pending, &it.reported_at)));
        // A commit alone may have passed nothing but transaction markers.
        if copied_to == 0 && known.is_none_or(|(pending, _)| pending == 0) {
            return;
        }
        let known = known.map(|(pending, time)| format!(" At {time}, {pending} were pending."));
        let message = format!(
            "`{}` has lost its place in {}, and was filled again from what that still has below \
             offset {copied_to}. {set_aside} schedules were due by {} and may have been sent, so \
             they are set aside in `{}`; write again any that is missed.{}",
            self.topics.store,
            self.id(),
            rfc3339(history.sent_until),
            self.topics.invalid,
            known.unwrap_or_default()
        );
        self.complain(SchedulerProblemKind::StoreLost, message);
    }
}

/// Commits the records, and gives the offset after the last.
async fn write(txn_producer: &Arc<dyn TxnProducer>, records: Vec<Record>) -> Result<i64> {
    let scope = Scope::of(txn_producer);
    let written = scope.producer().send_all(records).await?;
    scope.commit(None).await?;
    Ok(written.last().map_or(0, |last| last.offset() + 1))
}
