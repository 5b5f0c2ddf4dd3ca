//! The plan of `dead-letters replay`. `docs/commands.md` describes the JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::FROM;
use super::copies::Messages;
use super::letter::{Letter, Verdict};
use super::queue::{Queue, UNREAD, resumption, topic_of};
use crate::cli::choice::Chosen;
use crate::cli::clients::Clients;
use crate::cli::deadline::Deadline;
use crate::cli::error::{CommandError, Result};
use crate::cli::output::View;
use crate::cli::position::Position;
use crate::cli::table::Table;
use crate::text::{Escaped, excerpt};
use crate::time::{rfc3339, wall_millis};

/// How many of a route's strays are named. All are counted.
const NAMED_STRAYS: usize = 10;
/// For how many milliseconds brokers keep an empty group's offsets, unless they are set otherwise.
const OFFSETS_RETENTION: i64 = 7 * 24 * 3600 * 1000;

#[derive(Serialize)]
pub struct Replay<'a> {
    pub letters: u64,
    pub routes: Vec<RouteReplay<'a>>,
    left_out: Vec<LeftOut<'a>>,
    /// Whether it goes on from the recorded progress.
    #[serde(skip)]
    pub resumes: bool,
}

#[derive(Serialize)]
pub struct RouteReplay<'a> {
    #[serde(skip)]
    pub queue: Queue<'a>,
    /// The messages of the letters that earlier replays have passed. Empty with `--from`.
    #[serde(skip)]
    pub passed: Messages,
    group: &'a str,
    topic: &'a str,
    dead_letter_topic: &'a str,
    progress_group: String,
    has_progress: bool,
    pub partitions: Vec<Stretch>,
    /// The letters for each source topic.
    targets: BTreeMap<String, u64>,
    repeats: u64,
    /// The letters that are not sent, since another letter has their message.
    duplicates: u64,
    /// The waiting letters that `--from` passes over.
    skipped: u64,
    stray_count: u64,
    strays: Vec<Stray>,
    open_transaction: bool,
}

/// A route whose letters the app consumes itself, so that they may have succeeded further on.
#[derive(Serialize)]
struct LeftOut<'a> {
    group: &'a str,
    topic: &'a str,
    dead_letter_topic: &'a str,
    /// The group that consumes them.
    consumed_by: &'a str,
}

/// What is replayed of one partition of the dead-letter topic.
#[derive(Serialize)]
pub struct Stretch {
    pub partition: i32,
    pub from: i64,
    pub until: i64,
    letters: u64,
}

#[derive(Serialize)]
struct Stray {
    partition: i32,
    offset: i64,
    problem: String,
}

/// It fixes where each replay ends before anything is sent, so a letter that fails again is not
/// sent round in a circle.
pub async fn plan<'a>(
    clients: &Clients<'_>,
    chosen: &'a [Chosen<'a>],
    are_named: bool,
    from: Option<Position>,
    deadline: Deadline,
) -> Result<Replay<'a>> {
    if let Some(narrowed) = chosen.iter().find(|it| it.only.is_some()) {
        return Err(CommandError::usage(
            "a pattern's letters are replayed together, since the route has one record of progress",
            format!("write `--topic '{}'`", narrowed.route.topic),
        ));
    }
    let (mut queues, mut left_out) = (Vec::new(), Vec::new());
    for route in chosen {
        let dead_letter_topic = topic_of(route);
        match route.among.reader(&route.subscription.cluster, dead_letter_topic) {
            Some(reader) if !are_named => left_out.push(LeftOut {
                group: route.group(),
                topic: &route.route.topic,
                dead_letter_topic,
                consumed_by: &reader.subscription.group,
            }),
            _ => queues.push(Queue::open(clients, route, deadline).await?),
        }
    }
    let (mut routes, mut sent) = (Vec::new(), Messages::default());
    for queue in queues {
        routes.push(RouteReplay::read(queue, from, &mut sent, deadline).await?);
    }
    let letters = routes.iter().flat_map(|it| it.targets.values()).sum();
    Ok(Replay { letters, routes, left_out, resumes: from.is_none() })
}

/// The messages of the letters that replays have passed, unless no letter waits.
async fn passed(queue: &Queue<'_>) -> Result<Messages> {
    let (mut messages, mut stretches, mut is_waiting) = (Messages::default(), Vec::new(), false);
    for standing in &queue.partitions {
        let log = standing.online()?;
        let waiting_from = resumption(standing.committed, &log);
        is_waiting |= waiting_from < log.end;
        stretches.push((standing.partition, log.start..waiting_from));
    }
    for (partition, offsets) in stretches.into_iter().filter(|_| is_waiting) {
        messages.read(queue, partition, offsets).await?;
    }
    Ok(messages)
}

impl<'a> RouteReplay<'a> {
    /// `sent` has the messages that this replay sends for the routes before.
    async fn read(
        queue: Queue<'a>,
        from: Option<Position>,
        sent: &mut Messages,
        deadline: Deadline,
    ) -> Result<Self> {
        let (route, standings) = (queue.route.route, &queue.partitions);
        let (starts, passed) = match from {
            Some(from) => {
                let logs = standings.iter().filter_map(|it| it.log.clone());
                from.check(FROM, &Vec::from_iter(logs.filter(|log| log.end > 0)))?;
                let starts = queue.progress.locate(from, standings);
                (deadline.renewed().bound(UNREAD, starts).await?, Messages::default())
            }
            None => (Vec::new(), passed(&queue).await?),
        };
        let (mut partitions, mut targets, mut strays) = (Vec::new(), BTreeMap::new(), Vec::new());
        let (mut repeats, mut stray_count, mut open_transaction) = (0, 0, false);
        let (mut skipped, mut duplicates, mut missing, mut oldest) = (0, 0, None, i64::MAX);
        for (index, standing) in standings.iter().enumerate() {
            let (log, partition, mut letters) = (standing.online()?, standing.partition, 0);
            let waiting_from = resumption(standing.committed, &log);
            let from = starts.get(index).map_or(waiting_from, |&it| it.clamp(log.start, log.end));
            let mut visit = |letter: Letter<'_>, verdict: Verdict<'_>| match verdict {
                Verdict::Own { .. } if !sent.is_first(&queue, letter, &[&passed]) => {
                    duplicates += 1
                }
                Verdict::Own { topic, .. } => {
                    letters += 1;
                    oldest = oldest.min(letter.0.timestamp);
                    repeats += u64::from(letter.0.offset < waiting_from);
                    *targets.entry(topic.to_owned()).or_default() += 1;
                }
                Verdict::Stray(problem) => {
                    let source = letter.missing_source(queue.route, &queue.catalog);
                    missing = missing.take().or(source.map(|topic| excerpt(topic.as_bytes())));
                    stray_count += 1;
                    if strays.len() < NAMED_STRAYS {
                        strays.push(Stray { partition, offset: letter.0.offset, problem });
                    }
                }
                Verdict::Sibling => {}
            };
            let mut scan = queue.scan(partition, from..log.end)?;
            while scan.step(&mut visit).await? {}
            open_transaction |= !scan.rest.is_empty();
            partitions.push(Stretch { partition, from, until: scan.rest.start, letters });
            let mut count = |_: Letter<'_>, verdict: Verdict<'_>| {
                skipped += u64::from(matches!(verdict, Verdict::Own { .. }));
            };
            let mut scan = queue.scan(partition, waiting_from..from)?;
            while scan.step(&mut count).await? {}
        }
        // Going on would pass over its letters for good.
        if let Some(topic) = missing {
            return Err(CommandError::failed(
                format!("the topic `{topic}` does not exist, or this app may not see it"),
                "create it, choose other routes with `--topic`, or give its letters up with `--from`",
            ));
        }
        let has_progress = standings.iter().any(|it| it.committed.is_some());
        // A replay of a younger letter would still be on record.
        if from.is_none() && !has_progress && oldest < wall_millis() - OFFSETS_RETENTION {
            return Err(CommandError::failed(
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
        Ok(Self {
            group: queue.route.group(),
            topic: &route.topic,
            dead_letter_topic: queue.topic,
            progress_group: queue.progress.id.clone(),
            has_progress,
            queue,
            passed,
            duplicates,
            partitions,
            targets,
            repeats,
            skipped,
            stray_count,
            strays,
            open_transaction,
        })
    }

    fn notes(&self) -> String {
        let (topic, queue) = (Escaped(self.topic), Escaped(self.dead_letter_topic));
        let mut notes = String::new();
        if self.partitions.is_empty() {
            notes += &format!("The topic `{queue}` does not exist.\n");
        }
        if !self.has_progress && !self.targets.is_empty() {
            notes += &format!("No earlier replay of `{topic}` is on record.\n");
        }
        if self.repeats > 0 {
            notes +=
                &format!("Letters of `{topic}` that were replayed before: {}.\n", self.repeats);
        }
        if self.duplicates > 0 {
            notes += &format!(
                "Letters of `{topic}` that are not sent, since another has the same message: {}.\n",
                self.duplicates
            );
        }
        if self.skipped > 0 {
            notes +=
                &format!("Waiting letters of `{topic}` that --from gives up: {}.\n", self.skipped);
        }
        if self.open_transaction {
            notes += &format!("What an open transaction hides in `{queue}` waits for next time.\n");
        }
        if self.stray_count > 0 {
            notes += &format!("Letters in `{queue}` that are not sent: {}.\n", self.stray_count);
        }
        for Stray { partition, offset, problem } in &self.strays {
            notes += &format!("  partition {partition} at {offset}: {}\n", Escaped(problem));
        }
        notes
    }
}

impl View for Replay<'_> {
    fn text(&self) -> String {
        let mut table = Table::new(["GROUP", "FROM", "TO", "LETTERS"]);
        for route in &self.routes {
            for (topic, letters) in &route.targets {
                table.row([&route.group, &route.dead_letter_topic, topic, letters]);
            }
        }
        let summary = match self.letters {
            0 => "There is no dead letter to send.\n".into(),
            _ => format!(
                "Send these dead letters back to the partitions that they came from:\n\n{table}\n\
                 Every group that reads those topics gets them again, behind newer messages.\n"
            ),
        };
        let mut text = self.routes.iter().fold(summary, |text, route| text + &route.notes());
        for LeftOut { topic, dead_letter_topic, consumed_by, .. } in &self.left_out {
            let [topic, queue, group] =
                [topic, dead_letter_topic, consumed_by].map(|it| Escaped(it));
            text += &format!(
                "`{queue}` is left out, since the group `{group}` consumes it and may have handled \
                 its letters. `--topic '{topic}'` sends them anyway.\n"
            );
        }
        text
    }
}
