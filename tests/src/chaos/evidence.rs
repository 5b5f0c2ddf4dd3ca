//! All that the checker gets to see.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::journal::{Line, Time};
use super::plan::Fault;
use super::workload::{Output, Place};

#[derive(Default)]
pub(super) struct Evidence {
    pub fed: Fed,
    pub lives: Vec<Life>,
    pub strikes: Vec<Strike>,
    pub topics: Topics,
    /// Whether the app [`OTHER_BUILD`](super::plan::OTHER_BUILD) was of another build.
    pub is_mixed: bool,
}

/// What the feeder knows.
#[derive(Clone, Default)]
pub(super) struct Fed {
    /// Each number that the brokers acknowledged, behind its offset.
    pub receipts: Vec<(Place, i64, u64)>,
    /// In the order of sending.
    pub orders: Vec<Order>,
}

/// A schedule or a cancellation.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Order {
    /// Unique, and the payload of its dispatch.
    pub number: u64,
    pub id: u64,
    /// `None` cancels.
    pub due: Option<Time>,
    pub acknowledged: Option<Time>,
}

/// One process of an app.
pub(super) struct Life {
    /// That of its journal and its log.
    pub name: String,
    pub app: usize,
    pub lines: Vec<Line>,
    pub end: End,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// It was asked to stop, and its exit code says that the stop was clean.
    Clean,
    /// Its exit code says that the stop was forced.
    Forced,
    Killed,
    /// It was asked to stop, and outlasted its deadline by far.
    Hung,
    /// In any other way.
    Died(String),
}

/// A fault that hit.
#[derive(Clone, Debug)]
pub(super) struct Strike {
    pub fault: Fault,
    pub began: Time,
    pub healed: Time,
}

impl Strike {
    /// How long after its end the runtime may still be recovering.
    pub const GRACE: Time = 20_000;

    /// The time from its end until `at`, if it can explain what happened then.
    pub fn explains(&self, at: Time) -> Option<Time> {
        let since = (at - self.healed).max(0);
        (self.began <= at && since <= Self::GRACE).then_some(since)
    }
}

/// What a `read_committed` reader finds at the end.
#[derive(Default)]
pub(super) struct Topics {
    /// These have no gaps, so an index is an offset.
    pub inputs: BTreeMap<Place, Vec<Input>>,
    /// In their place for the fragile routes: the log before each fault that rewrote it, and at the end.
    pub snapshots: BTreeMap<Place, Vec<Snapshot>>,
    /// Every commit that the brokers stored, in their order.
    pub commits: BTreeMap<Place, Vec<StoredCommit>>,
    /// What was written to the topics of parked messages, in its order.
    pub parkings: BTreeMap<Place, Vec<Parking>>,
    /// In order for each partition of the input.
    pub outputs: Vec<Output>,
    pub dispatches: Vec<Dispatch>,
}

/// A log, as it was at this time or a moment later.
#[derive(Serialize)]
pub(super) struct Snapshot {
    pub at: Time,
    pub log: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Input {
    pub key: String,
    pub number: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct StoredCommit {
    /// When the coordinator took it.
    pub at: Time,
    pub offset: i64,
    pub metadata: String,
}

/// A message was parked, or else deleted from among the parked ones.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Parking {
    /// When the app sent it, in a transaction that was then committed.
    pub at: Time,
    pub offset: usize,
    pub is_parked: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Dispatch {
    /// That of its order.
    pub number: u64,
    /// When the broker appended it.
    pub at: Time,
}

impl Evidence {
    /// Writes down what would go with the brokers. The journals and logs are there already.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let commits = self.topics.commits.iter();
        let commits = commits.flat_map(|(place, all)| all.iter().map(move |it| (place, it)));
        save_lines(&folder.join("commits.jsonl"), commits)?;
        let snapshots = self.topics.snapshots.iter();
        let snapshots = snapshots.flat_map(|(place, all)| all.iter().map(move |it| (place, it)));
        save_lines(&folder.join("snapshots.jsonl"), snapshots)?;
        let parkings = self.topics.parkings.iter();
        let parkings = parkings.flat_map(|(place, all)| all.iter().map(move |it| (place, it)));
        save_lines(&folder.join("parkings.jsonl"), parkings)?;
        save_lines(&folder.join("outputs.jsonl"), &self.topics.outputs)?;
        save_lines(&folder.join("orders.jsonl"), &self.fed.orders)?;
        save_lines(&folder.join("dispatches.jsonl"), &self.topics.dispatches)
    }
}

fn save_lines(path: &Path, items: impl IntoIterator<Item: Serialize>) -> Result<()> {
    let lines = items.into_iter().map(|item| serde_json::to_string(&item).map(|it| it + "\n"));
    Ok(fs::write(path, lines.collect::<Result<String, _>>()?)?)
}
