//! Plans a replay of dead letters.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::duplicates::MessageSet;
use super::letter::{DeadLetter, Ownership};
use super::singles::{LetterId, Singles};
use super::topic::{DeadLetterTopic, UNREAD, resume_offset};
use crate::operations::{Context, Deadline, OperationError, Position, Result, Selection};
use crate::text::excerpt;
use crate::time::{rfc3339, wall_millis};

/// How many letters that no route can replay are listed. All of them are counted.
const NAMED_STRAYS: usize = 10;
/// For how many milliseconds brokers keep an empty group's offsets, unless they are set otherwise.
const OFFSETS_RETENTION: i64 = 7 * 24 * 3600 * 1000;

#[derive(Serialize)]
pub struct ReplayPlan<'a> {
    pub letters: u64,
    pub routes: Vec<RouteReplay<'a>>,
    pub left_out: Vec<LeftOutRoute<'a>>,
    /// The letters that were named, if only those are sent.
    pub only: BTreeSet<LetterId>,
    /// Whether it starts at the committed progress, and not at a requested position.
    #[serde(skip)]
    pub resumes: bool,
}

#[derive(Serialize)]
pub struct RouteReplay<'a> {
    #[serde(skip)]
    pub(in crate::operations) dlq: DeadLetterTopic<'a>,
    /// The messages that earlier replays have passed. Empty if a start position was requested.
    #[serde(skip)]
    pub(in crate::operations) replayed: MessageSet,
    pub group: &'a str,
    pub topic: &'a str,
    pub dead_letter_topic: &'a str,
    pub progress_group: String,
    pub has_progress: bool,
    #[serde(flatten)]
    pub found: FoundLetters,
}

/// What a route has in the part of its dead-letter topic that is replayed.
#[derive(Default, Serialize)]
pub struct FoundLetters {
    pub partitions: Vec<PartitionRange>,
    /// The letters for each source topic.
    pub targets: BTreeMap<String, u64>,
    pub repeats: u64,
    /// The letters that are not sent, since another letter has their message.
    pub duplicates: u64,
    /// The waiting letters that lie before the requested start position.
    pub skipped: u64,
    pub stray_count: u64,
    pub strays: Vec<Stray>,
    pub open_transaction: bool,
}

/// A route whose dead-letter topic the app consumes itself, and so may have handled already.
#[derive(Serialize)]
pub struct LeftOutRoute<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub dead_letter_topic: &'a str,
    /// The group that consumes them.
    pub consumed_by: &'a str,
}

/// What is replayed of one partition of the dead-letter topic.
#[derive(Serialize)]
pub struct PartitionRange {
    pub partition: i32,
    pub from: i64,
    pub until: i64,
    pub letters: u64,
}

#[derive(Serialize)]
pub struct Stray {
    pub partition: i32,
    pub offset: i64,
    pub problem: String,
}

/// The end offsets are fixed before anything is sent, so a letter that fails again waits for the
/// next replay. Without `from`, each partition starts where the last replay ended.
pub async fn plan<'a>(
    context: &'a Context<'a>,
    selection: &Selection,
    from: Option<Position>,
    deadline: Deadline,
) -> Result<ReplayPlan<'a>> {
    let selected = super::select(context, selection)?;
    if let Some(narrowed) = selected.iter().find(|it| it.only.is_some()) {
        return Err(OperationError::invalid(
            "a pattern's letters are replayed together, since the route has one record of progress",
            format!("write `--topic '{}'`", narrowed.route.topic),
        ));
    }
    let (mut dlqs, mut left_out) = (Vec::new(), Vec::new());
    for route in selected {
        let dead_letter_topic = route.dead_letter_topic().unwrap_or_default();
        match context.routes.route_naming(&route.subscription.cluster, dead_letter_topic) {
            Some(reader) if selection.topics.is_empty() => left_out.push(LeftOutRoute {
                group: route.group(),
                topic: &route.route.topic,
                dead_letter_topic,
                consumed_by: &reader.subscription.group,
            }),
            _ => dlqs.push(DeadLetterTopic::open(context, route, deadline).await?),
        }
    }
    let (mut routes, mut sent) = (Vec::new(), MessageSet::default());
    for dlq in dlqs {
        routes.push(RouteReplay::read(dlq, from, &mut sent, deadline).await?);
    }
    let letters = routes.iter().flat_map(|it| it.found.targets.values()).sum();
    Ok(ReplayPlan { letters, routes, left_out, only: BTreeSet::new(), resumes: from.is_none() })
}

/// Sends these letters, whether they were replayed before or not. All others go on waiting.
pub async fn plan_only<'a>(
    context: &'a Context<'a>,
    selection: &Selection,
    only: BTreeSet<LetterId>,
    deadline: Deadline,
) -> Result<ReplayPlan<'a>> {
    let selected = super::select(context, selection)?;
    let topics = BTreeSet::from_iter(
        selected.iter().map(|it| (&it.subscription.cluster, it.dead_letter_topic())),
    );
    if topics.len() > 1 {
        let cause = "--only: the chosen routes have several dead-letter topics";
        return Err(OperationError::invalid(cause, "name the letters' route with `--topic`"));
    }
    let (mut routes, mut unknown) = (Vec::new(), only.clone());
    for route in selected {
        let (dlq, mut found) =
            (DeadLetterTopic::open(context, route, deadline).await?, FoundLetters::default());
        for current in &dlq.partitions {
            let (log, partition, mut letters) = (current.require_log()?, current.partition, 0);
            let offsets =
                only.iter().filter(|it| it.partition == partition && log.contains(&it.offset));
            let offsets = offsets.map(|it| it.offset);
            let Some((from, last)) = offsets.clone().min().zip(offsets.max()) else { continue };
            let singles = Singles::of(current.committed, &current.metadata, &log);
            let mut visit = |letter: DeadLetter<'_>, ownership: Ownership<'_>| {
                let offset = letter.0.offset;
                if let Ownership::Own { topic, .. } = ownership
                    && unknown.remove(&LetterId { partition, offset })
                {
                    letters += 1;
                    let is_passed = offset < resume_offset(current.committed, &log);
                    found.repeats += u64::from(is_passed || singles.has(offset));
                    *found.targets.entry(topic.to_owned()).or_default() += 1;
                }
            };
            let mut scan = dlq.scan(partition, from..last + 1)?;
            while scan.step(&mut visit).await? {}
            let range = PartitionRange { partition, from, until: last + 1, letters };
            found.partitions.extend((letters > 0).then_some(range));
        }
        if !found.partitions.is_empty() {
            routes.push(RouteReplay::new(dlq, MessageSet::default(), found));
        }
    }
    if let Some(id) = unknown.first() {
        return Err(OperationError::invalid(
            format!("--only: the chosen routes have no letter at {id} that can be sent back"),
            "`dead-letters list --all` shows each letter's partition and offset",
        ));
    }
    Ok(ReplayPlan {
        letters: only.len() as u64,
        routes,
        left_out: Vec::new(),
        only,
        resumes: false,
    })
}

/// Reads the messages that earlier replays have passed. Skips the work if no letter waits.
async fn read_replayed(dlq: &DeadLetterTopic<'_>) -> Result<MessageSet> {
    let (mut messages, mut ranges, mut is_waiting) = (MessageSet::default(), Vec::new(), false);
    for current in &dlq.partitions {
        let log = current.require_log()?;
        let waiting_from = resume_offset(current.committed, &log);
        is_waiting |= waiting_from < log.end;
        ranges.push((current.partition, log.start..waiting_from));
        let singles = Singles::of(current.committed, &current.metadata, &log);
        messages.read_singles(dlq, current.partition, &singles).await?;
    }
    for (partition, offsets) in ranges.into_iter().filter(|_| is_waiting) {
        messages.read(dlq, partition, offsets).await?;
    }
    Ok(messages)
}

impl<'a> RouteReplay<'a> {
    /// `sent` holds the messages that this replay already sends for other routes.
    async fn read(
        dlq: DeadLetterTopic<'a>,
        from: Option<Position>,
        sent: &mut MessageSet,
        deadline: Deadline,
    ) -> Result<Self> {
        let (route, offsets) = (dlq.route.route, &dlq.partitions);
        let (starts, replayed) = match from {
            Some(from) => {
                let logs = offsets.iter().filter_map(|it| it.log.clone());
                from.check("from", &Vec::from_iter(logs.filter(|log| log.end > 0)))?;
                let starts = dlq.progress.locate(from, offsets);
                (deadline.bound_step(UNREAD, starts).await?, MessageSet::default())
            }
            None => (Vec::new(), read_replayed(&dlq).await?),
        };
        let (mut found, mut missing, mut oldest) = (FoundLetters::default(), None, i64::MAX);
        for (index, current) in offsets.iter().enumerate() {
            let (log, partition, mut letters) = (current.require_log()?, current.partition, 0);
            let waiting_from = resume_offset(current.committed, &log);
            let from = starts.get(index).map_or(waiting_from, |&it| it.clamp(log.start, log.end));
            let singles = Singles::of(current.committed, &current.metadata, &log);
            let mut visit = |letter: DeadLetter<'_>, ownership: Ownership<'_>| match ownership {
                Ownership::Own { .. } if starts.is_empty() && singles.has(letter.0.offset) => {}
                Ownership::Own { .. } if !sent.is_first(&dlq, letter, &[&replayed]) => {
                    found.duplicates += 1
                }
                Ownership::Own { topic, .. } => {
                    letters += 1;
                    oldest = oldest.min(letter.0.timestamp);
                    found.repeats +=
                        u64::from(letter.0.offset < waiting_from || singles.has(letter.0.offset));
                    *found.targets.entry(topic.to_owned()).or_default() += 1;
                }
                Ownership::Stray(problem) => {
                    let source = letter.missing_source(&dlq.route, &dlq.topic_list);
                    missing = missing.take().or(source.map(|topic| excerpt(topic.as_bytes())));
                    found.stray_count += 1;
                    if found.strays.len() < NAMED_STRAYS {
                        found.strays.push(Stray { partition, offset: letter.0.offset, problem });
                    }
                }
                Ownership::OtherRoute => {}
            };
            let mut scan = dlq.scan(partition, from..log.end)?;
            while scan.step(&mut visit).await? {}
            found.open_transaction |= !scan.rest.is_empty();
            let until = scan.rest.start;
            found.partitions.push(PartitionRange { partition, from, until, letters });
            let mut count = |_: DeadLetter<'_>, ownership: Ownership<'_>| {
                found.skipped += u64::from(matches!(ownership, Ownership::Own { .. }));
            };
            let mut scan = dlq.scan(partition, waiting_from..from)?;
            while scan.step(&mut count).await? {}
        }
        // Committing past the letters of a missing topic would lose them for good.
        if let Some(topic) = missing {
            return Err(OperationError::failed(
                format!("the topic `{topic}` does not exist, or this app may not see it"),
                "create it, choose other routes with `--topic`, or give its letters up with `--from`",
            ));
        }
        let has_progress = offsets.iter().any(|it| it.committed.is_some());
        // Brokers expire a group's offsets, so old letters may have been replayed without a trace.
        if from.is_none() && !has_progress && oldest < wall_millis() - OFFSETS_RETENTION {
            return Err(OperationError::failed(
                format!(
                    "the letters of `{}` date back to {} and may have been replayed: none is on \
                     record, but brokers forget a replay after 7 days",
                    route.topic,
                    rfc3339(oldest)
                ),
                "add `--topic` and `--from` with the time of the last replay, or with `earliest` \
                 if there was none",
            ));
        }
        Ok(Self::new(dlq, replayed, found))
    }

    fn new(dlq: DeadLetterTopic<'a>, replayed: MessageSet, found: FoundLetters) -> Self {
        Self {
            group: dlq.route.group(),
            topic: &dlq.route.route.topic,
            dead_letter_topic: dlq.topic,
            progress_group: dlq.progress.id.clone(),
            has_progress: dlq.partitions.iter().any(|it| it.committed.is_some()),
            dlq,
            replayed,
            found,
        }
    }
}
