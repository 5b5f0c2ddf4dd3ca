//! Each scheduler's state and its pending schedules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use super::id::ScheduleId;
use super::reader::{READERS, ScanEnd, SchedulerReader, target};
use crate::machine::timetable::{Change, Counts, DueIndex};
use crate::operations::Result;
use crate::scheduler::report::{Report, by_date};
use crate::time::rfc3339;

/// Uncopied inbox records are counted only this far, so that a backlog cannot cause a timeout.
const MAX_UNCOPIED_COUNT: i64 = 100_000;

#[derive(Serialize)]
pub struct Overview {
    pub schedulers: Vec<SchedulerOverview>,
}

#[derive(Serialize)]
pub struct SchedulerOverview {
    pub topic: String,
    pub group: String,
    pub inbox_partitions: i32,
    pub store_partitions: Option<i32>,
    pub partitions: Vec<PartitionOverview>,
    pub per_day: BTreeMap<String, u64>,
    pub next: Vec<PendingSchedule>,
}

#[derive(Serialize)]
pub struct PartitionOverview {
    pub partition: i32,
    pub report: Option<LatestReport>,
    pub pending: u64,
    pub held: u64,
    pub exact: bool,
    pub per_day: BTreeMap<String, u64>,
    pub uncopied: u64,
    pub uncopied_exact: bool,
    pub open_transaction: bool,
}

#[derive(Serialize)]
pub struct LatestReport {
    pub state: String,
    pub reported_at: Option<String>,
    pub age_seconds: Option<u64>,
}

/// Ordered by time.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PendingSchedule {
    pub due: String,
    #[serde(flatten)]
    pub id: ScheduleId,
    pub partition: i32,
    pub target: String,
    pub refusals: u32,
}

/// `memory` bounds the schedules of all the partitions that are read at once.
pub async fn read(
    readers: &[Arc<SchedulerReader>],
    next: usize,
    memory: usize,
) -> Result<Overview> {
    let mut schedulers = Vec::new();
    for reader in readers {
        schedulers.push(scheduler(reader, next, memory / READERS).await?);
    }
    Ok(Overview { schedulers })
}

async fn scheduler(
    reader: &Arc<SchedulerReader>,
    wanted: usize,
    memory: usize,
) -> Result<SchedulerOverview> {
    let (mut reports, now) = (reader.reports().await?, SystemTime::now());
    let (mut partitions, mut next, mut total) = (Vec::new(), Vec::new(), Counts::default());
    let take = |(mut partition, counts, due): (PartitionOverview, Counts, Vec<_>)| {
        for (&day, count) in &counts.per_day {
            *total.per_day.entry(day).or_default() += count;
        }
        next.extend(due);
        next.sort();
        next.truncate(wanted);
        partition.report = reports.remove(&partition.partition).map(|it| reported(it, now));
        partitions.push(partition);
    };
    reader
        .each_partition(|reader, partition| scan_partition(reader, partition, wanted, memory), take)
        .await?;
    partitions.sort_by_key(|it| it.partition);
    Ok(SchedulerOverview {
        topic: reader.topic.clone(),
        group: reader.group.clone(),
        inbox_partitions: reader.inbox.partitions,
        store_partitions: reader.store.map(|store| store.partitions),
        partitions,
        per_day: by_date(&total),
        next,
    })
}

fn reported(report: Option<Report>, now: SystemTime) -> LatestReport {
    let Some(Report { state, reported_at, .. }) = report else {
        return LatestReport { state: "unreadable".into(), reported_at: None, age_seconds: None };
    };
    let age = |at| now.duration_since(at).unwrap_or_default().as_secs();
    let age_seconds = humantime::parse_rfc3339(&reported_at).ok().map(age);
    LatestReport { state, reported_at: Some(reported_at), age_seconds }
}

async fn scan_partition(
    reader: Arc<SchedulerReader>,
    partition: i32,
    wanted: usize,
    memory: usize,
) -> Result<(PartitionOverview, Counts, Vec<PendingSchedule>)> {
    let mut due_index = DueIndex::new(i64::MAX, memory);
    let copied_to = load_store(&reader, partition, &mut due_index).await?;
    let (counts, mut next) = (due_index.counts(), Vec::new());
    loop {
        next.extend(due_index.schedules().take(wanted - next.len()).map(|schedule| {
            PendingSchedule {
                due: rfc3339(schedule.due),
                id: ScheduleId::new(&schedule.id),
                partition,
                target: String::from_utf8_lossy(&schedule.envelope).into_owned(),
                refusals: schedule.refusals,
            }
        }));
        if next.len() == wanted || due_index.horizon() == i64::MAX {
            break;
        }
        // Schedules that were removed later in the store may have pushed live ones out of memory.
        due_index = due_index.successor(i64::MAX);
        due_index.set_budget(memory);
        load_store(&reader, partition, &mut due_index).await?;
    }
    let mut uncopied = 0;
    let ended =
        reader.read_inbox(partition, copied_to, MAX_UNCOPIED_COUNT, |_| uncopied += 1).await?;
    let overview = PartitionOverview {
        partition,
        report: None,
        pending: counts.per_day.values().sum(),
        held: counts.held,
        exact: counts.is_exact,
        per_day: by_date(&counts),
        uncopied,
        uncopied_exact: ended == ScanEnd::End,
        open_transaction: ended == ScanEnd::OpenTransaction,
    };
    Ok((overview, counts, next))
}

/// Stores the target topic in place of each envelope, to save memory.
async fn load_store(
    reader: &SchedulerReader,
    partition: i32,
    due_index: &mut DueIndex,
) -> Result<i64> {
    let apply = |id: &[u8], mut change: Change<'_>| {
        if let Change::Set { envelope, .. } = &mut change {
            *envelope = target(envelope).as_bytes();
        }
        due_index.apply(id, change);
    };
    reader.read_store(partition, apply).await
}
