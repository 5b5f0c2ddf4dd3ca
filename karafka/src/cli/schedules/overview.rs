//! Gathers what `schedules` shows.

use std::sync::Arc;
use std::time::SystemTime;

use super::source::{Ended, READERS, Source, target};
use super::view::{Id, Overview, Partition, Pending, Reported, Scheduler};
use crate::cli::error::Result;
use crate::machine::timetable::{Change, Counts, Shelf};
use crate::scheduler::report::{Report, by_date};
use crate::time::rfc3339;

/// A backlog is counted only this far, so that a long one does not keep the rest from being shown.
const LONGEST_COUNT: i64 = 100_000;

struct Survey {
    partition: i32,
    counts: Counts,
    next: Vec<Pending>,
    uncopied: u64,
    ended: Ended,
}

/// `memory` is for the schedules of all partitions that are read at once.
pub async fn read(sources: &[Arc<Source>], next: usize, memory: usize) -> Result<Overview> {
    let mut schedulers = Vec::new();
    for source in sources {
        schedulers.push(scheduler(source, next, memory / READERS).await?);
    }
    Ok(Overview { schedulers })
}

async fn scheduler(source: &Arc<Source>, wanted: usize, memory: usize) -> Result<Scheduler> {
    let (mut reports, now) = (source.reports().await?, SystemTime::now());
    let (mut partitions, mut next, mut total) = (Vec::new(), Vec::new(), Counts::default());
    let take = |survey: Survey| {
        for (&day, count) in &survey.counts.per_day {
            *total.per_day.entry(day).or_default() += count;
        }
        next.extend(survey.next);
        next.sort();
        next.truncate(wanted);
        partitions.push(Partition {
            partition: survey.partition,
            report: reports.remove(&survey.partition).map(|report| reported(report, now)),
            pending: survey.counts.per_day.values().sum(),
            held: survey.counts.held,
            exact: survey.counts.is_exact,
            per_day: by_date(&survey.counts),
            uncopied: survey.uncopied,
            uncopied_exact: survey.ended == Ended::End,
            open_transaction: survey.ended == Ended::OpenTransaction,
        });
    };
    source
        .each_partition(|source, partition| survey(source, partition, wanted, memory), take)
        .await?;
    partitions.sort_by_key(|it| it.partition);
    Ok(Scheduler {
        topic: source.topic.clone(),
        group: source.group.clone(),
        inbox_partitions: source.inbox.partitions,
        store_partitions: source.store.map(|store| store.partitions),
        partitions,
        per_day: by_date(&total),
        next,
    })
}

fn reported(report: Option<Report>, now: SystemTime) -> Reported {
    let Some(Report { state, reported_at, .. }) = report else {
        return Reported { state: "unreadable".into(), reported_at: None, age_seconds: None };
    };
    let age = |at| now.duration_since(at).unwrap_or_default().as_secs();
    let age_seconds = humantime::parse_rfc3339(&reported_at).ok().map(age);
    Reported { state, reported_at: Some(reported_at), age_seconds }
}

async fn survey(
    source: Arc<Source>,
    partition: i32,
    wanted: usize,
    memory: usize,
) -> Result<Survey> {
    let mut shelf = Shelf::new(i64::MAX, memory);
    let copied_to = fill(&source, partition, &mut shelf).await?;
    let (counts, mut next) = (shelf.counts(), Vec::new());
    loop {
        next.extend(shelf.schedules().take(wanted - next.len()).map(|schedule| Pending {
            due: rfc3339(schedule.due),
            id: Id::new(&schedule.id),
            partition,
            target: String::from_utf8_lossy(&schedule.envelope).into_owned(),
            refusals: schedule.refusals,
        }));
        if next.len() == wanted || shelf.horizon() == i64::MAX {
            break;
        }
        // Schedules that were retired later in the store can have crowded out the live ones.
        shelf = shelf.successor(i64::MAX);
        shelf.set_budget(memory);
        fill(&source, partition, &mut shelf).await?;
    }
    let mut uncopied = 0;
    let ended = source.read_inbox(partition, copied_to, LONGEST_COUNT, |_| uncopied += 1).await?;
    Ok(Survey { partition, counts, next, uncopied, ended })
}

/// Keeps only the target in the place of each envelope.
async fn fill(source: &Source, partition: i32, shelf: &mut Shelf) -> Result<i64> {
    let apply = |id: &[u8], mut change: Change<'_>| {
        if let Change::Set { envelope, .. } = &mut change {
            *envelope = target(envelope).as_bytes();
        }
        shelf.apply(id, change);
    };
    source.read_store(partition, apply).await
}
