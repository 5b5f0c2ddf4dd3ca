//! `schedules cancel`.

use std::sync::Arc;

use karafka_rules::one_of;
use serde::Serialize;

use super::source::{Ended, Source, target};
use super::view::Id;
use crate::chunk::Parts;
use crate::cli::error::{CommandError, Result};
use crate::cli::output::View;
use crate::cli::table::Table;
use crate::machine::timetable::Change;
use crate::schedule::{Envelope, Flaw};
use crate::time::{rfc3339, wall_millis};
use crate::{Producer, Record};

#[derive(Serialize)]
pub struct Cancellation {
    topic: String,
    #[serde(flatten)]
    id: Id,
    #[serde(skip)]
    key: Vec<u8>,
    #[serde(skip)]
    pub subscription: usize,
    /// Several, if producers have disagreed on the id's partition.
    schedules: Vec<Found>,
}

/// An envelope of an unknown version has neither a time nor a target.
#[derive(Default, Serialize)]
struct Found {
    partition: i32,
    due: Option<String>,
    target: Option<String>,
    refusals: u32,
    overdue: bool,
}

/// Searches every partition, so that the cancellation goes where the schedule is.
pub async fn plan(sources: &[Arc<Source>], key: Vec<u8>) -> Result<Cancellation> {
    let (id, mut plans, mut may_be_hidden) = (Id::new(&key), Vec::new(), false);
    for source in sources {
        let mut schedules = Vec::new();
        let take = |(found, ended): (Option<Found>, Ended)| {
            schedules.extend(found);
            may_be_hidden |= ended != Ended::End;
        };
        source
            .each_partition(|source, partition| find(source, partition, key.clone()), take)
            .await?;
        schedules.sort_by_key(|found| found.partition);
        if !schedules.is_empty() {
            let (topic, id, key) = (source.topic.clone(), id.clone(), key.clone());
            plans.push(Cancellation {
                topic,
                id,
                key,
                subscription: source.subscription,
                schedules,
            });
        }
    }
    if plans.len() > 1 {
        let topics = one_of(&Vec::from_iter(plans.iter().map(|plan| plan.topic.as_str())));
        let cause = format!("several topics have a schedule `{id}`");
        return Err(CommandError::usage(cause, format!("add `--topic` with {topics}")));
    }
    plans.pop().ok_or_else(|| {
        let fix = match may_be_hidden {
            true => "an open transaction on the inbox may hide it; try again when that has ended",
            false => {
                "it may be dispatched or cancelled already; `schedules --next N` lists the ids"
            }
        };
        CommandError::failed(format!("no schedule `{id}` is pending"), fix)
    })
}

/// What the id will have once the inbox is copied.
async fn find(source: Arc<Source>, partition: i32, key: Vec<u8>) -> Result<(Option<Found>, Ended)> {
    let held = || Some(Found { partition, ..Found::default() });
    let pending = |due, target: &str, refusals| {
        let (overdue, due) = (due <= wall_millis(), Some(rfc3339(due)));
        Some(Found { partition, due, target: Some(target.into()), refusals, overdue })
    };
    let mut found = None;
    let apply = |id: &[u8], change: Change<'_>| match change {
        _ if id != key => {}
        Change::Set { due, refusals, envelope } => found = pending(due, target(envelope), refusals),
        Change::Hold => found = held(),
        Change::Remove => found = None,
    };
    let copied_to = source.read_store(partition, apply).await?;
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
    let ended = source.read_inbox(partition, copied_to, i64::MAX, visit).await?;
    Ok((found, ended))
}

impl Cancellation {
    pub async fn write(&self, producer: &Producer) -> Result {
        let record =
            |it: &Found| Record::new(&self.topic).partition(it.partition).key(&self.key[..]);
        let written = producer.send_all(self.schedules.iter().map(record)).await;
        let fix = "run the command again, which shows whether the schedule is still pending";
        written.map(drop).map_err(|error| CommandError::failed(error, fix))
    }
}

impl View for Cancellation {
    fn text(&self) -> String {
        let mut table = Table::new(["DUE", "PARTITION", "TARGET", "REFUSALS"]);
        for Found { partition, due, target, refusals, .. } in &self.schedules {
            let (due, target) =
                (due.as_deref().unwrap_or("held"), target.as_deref().unwrap_or("-"));
            table.row([&due, partition, &target, refusals]);
        }
        let warning = match self.schedules.iter().any(|found| found.overdue) {
            true => "\nIt is due already, so a running scheduler may dispatch it first.\n",
            false => "",
        };
        format!("Cancel the schedule `{}` of {}:\n\n{table}{warning}", self.id, self.topic)
    }
}
