//! Cancels a pending schedule by writing a tombstone to the scheduler's inbox.

use std::sync::Arc;

use karafka_rules::one_of;
use serde::Serialize;

use super::id::ScheduleId;
use super::reader::{ScanEnd, SchedulerReader, target};
use crate::Record;
use crate::chunk::Parts;
use crate::machine::timetable::Change;
use crate::operations::{Context, Deadline, OperationError, Result};

use crate::schedule::{Envelope, Flaw};
use crate::time::{rfc3339, wall_millis};

#[derive(Serialize)]
pub struct CancelPlan {
    pub topic: String,
    #[serde(flatten)]
    pub id: ScheduleId,
    #[serde(skip)]
    key: Vec<u8>,
    #[serde(skip)]
    subscription: usize,
    /// Several, if producers have disagreed on the id's partition.
    pub schedules: Vec<CancelledSchedule>,
}

/// An envelope of an unknown version has neither a time nor a target.
#[derive(Default, Serialize)]
pub struct CancelledSchedule {
    pub partition: i32,
    pub due: Option<String>,
    pub target: Option<String>,
    pub refusals: u32,
    pub overdue: bool,
}

/// Searches every partition, so that the cancellation goes where the schedule is.
pub async fn plan(readers: &[Arc<SchedulerReader>], key: Vec<u8>) -> Result<CancelPlan> {
    let (id, mut plans, mut may_be_hidden) = (ScheduleId::new(&key), Vec::new(), false);
    for reader in readers {
        let mut schedules = Vec::new();
        let take = |(found, ended): (Option<CancelledSchedule>, ScanEnd)| {
            schedules.extend(found);
            may_be_hidden |= ended != ScanEnd::End;
        };
        reader
            .each_partition(|reader, partition| find(reader, partition, key.clone()), take)
            .await?;
        schedules.sort_by_key(|found| found.partition);
        if !schedules.is_empty() {
            let (topic, subscription) = (reader.topic.clone(), reader.subscription);
            plans.push(CancelPlan {
                topic,
                id: id.clone(),
                key: key.clone(),
                subscription,
                schedules,
            });
        }
    }
    if plans.len() > 1 {
        let topics = one_of(&Vec::from_iter(plans.iter().map(|plan| plan.topic.as_str())));
        let cause = format!("several topics have a schedule `{id}`");
        return Err(OperationError::invalid(cause, format!("add `--topic` with {topics}")));
    }
    plans.pop().ok_or_else(|| {
        let fix = match may_be_hidden {
            true => "an open transaction on the inbox may hide it; try again when that has ended",
            false => {
                "it may be dispatched or cancelled already; `schedules --next N` lists the ids"
            }
        };
        OperationError::failed(format!("no schedule `{id}` is pending"), fix)
    })
}

/// Finds the id's schedule in one partition: in the store, and then in the uncopied inbox.
async fn find(
    reader: Arc<SchedulerReader>,
    partition: i32,
    key: Vec<u8>,
) -> Result<(Option<CancelledSchedule>, ScanEnd)> {
    let held = || Some(CancelledSchedule { partition, ..CancelledSchedule::default() });
    let pending = |due, target: &str, refusals| {
        let (overdue, due) = (due <= wall_millis(), Some(rfc3339(due)));
        Some(CancelledSchedule { partition, due, target: Some(target.into()), refusals, overdue })
    };
    let mut found = None;
    let apply = |id: &[u8], change: Change<'_>| match change {
        _ if id != key => {}
        Change::Set { due, refusals, envelope } => found = pending(due, target(envelope), refusals),
        Change::Hold => found = held(),
        Change::Remove => found = None,
    };
    let copied_to = reader.read_store(partition, apply).await?;
    let visit = |message: Parts<'_>| {
        if message.key == Some(&key) {
            found = match message.value.map(Envelope::open) {
                None => None,
                Some(Ok(envelope)) => pending(envelope.due, envelope.topic, 0),
                Some(Err(Flaw::UnknownVersion(_))) => held(),
                Some(Err(Flaw::Invalid(_))) => return,
            };
        }
    };
    let ended = reader.read_inbox(partition, copied_to, i64::MAX, visit).await?;
    Ok((found, ended))
}

impl CancelPlan {
    pub async fn apply(&self, context: &Context<'_>, deadline: Deadline) -> Result {
        let subscription = &context.plan.subscriptions[self.subscription];
        let producer = context.producer(subscription)?;
        let record = |it: &CancelledSchedule| {
            Record::new(&self.topic).partition(it.partition).key(&self.key[..])
        };
        let fix = "run the command again, which shows whether the schedule is still pending";
        let write = async {
            let written = producer.send_all(self.schedules.iter().map(record)).await;
            written.map(drop).map_err(|error| OperationError::failed(error, fix))
        };
        deadline
            .bound("the cancellation is not acknowledged, though it may have been written", write)
            .await
    }
}
