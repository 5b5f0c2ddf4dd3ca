//! The plan of `dead-letters replay`. `docs/commands.md` describes the JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use super::letter::{Letter, Verdict};
use super::queue::{Queue, UNREAD, resumption};
use crate::cli::choice::Chosen;
use crate::cli::clients::Clients;
use crate::cli::deadline::Deadline;
use crate::cli::error::{CommandError, Result};
use crate::cli::output::View;
use crate::cli::position::Position;
use crate::cli::table::Table;
use crate::text::{Escaped, excerpt};

/// How many of a route's strays are named. All are counted.
const NAMED_STRAYS: usize = 10;

#[derive(Serialize)]
pub struct Replay<'a> {
    pub letters: u64,
    pub routes: Vec<RouteReplay<'a>>,
    /// Whether it goes on from the recorded progress.
    #[serde(skip)]
    pub resumes: bool,
}

#[derive(Serialize)]
pub struct RouteReplay<'a> {
    #[serde(skip)]
    pub queue: Queue<'a>,
    group: &'a str,
    topic: &'a str,
    dead_letter_topic: &'a str,
    progress_group: String,
    has_progress: bool,
    pub partitions: Vec<Stretch>,
    /// The letters for each source topic.
    targets: BTreeMap<String, u64>,
    repeats: u64,
    /// The waiting letters that `--from` passes over.
    skipped: u64,
    stray_count: u64,
    strays: Vec<Stray>,
    open_transaction: bool,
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
    from: Option<Position>,
    deadline: Deadline,
) -> Result<Replay<'a>> {
    if let Some(narrowed) = chosen.iter().find(|it| it.only.is_some()) {
        return Err(CommandError::usage(
            "a pattern's letters are replayed together, since the route has one record of progress",
            format!("write `--topic '{}'`", narrowed.route.topic),
        ));
    }
    let mut queues = Vec::new();
    for route in chosen {
        queues.push(Queue::open(clients, route, deadline).await?);
    }
    let mut routes = Vec::new();
    for queue in queues {
        routes.push(RouteReplay::read(queue, from, deadline).await?);
    }
    let letters = routes.iter().flat_map(|it| it.targets.values()).sum();
    Ok(Replay { letters, routes, resumes: from.is_none() })
}

impl<'a> RouteReplay<'a> {
    async fn read(queue: Queue<'a>, from: Option<Position>, deadline: Deadline) -> Result<Self> {
        let (route, standings) = (queue.route.route, &queue.partitions);
        let starts = match from {
            Some(from) => {
                deadline.renewed().bound(UNREAD, queue.progress.locate(from, standings)).await?
            }
            None => Vec::new(),
        };
        let (mut partitions, mut targets, mut strays) = (Vec::new(), BTreeMap::new(), Vec::new());
        let (mut repeats, mut stray_count, mut open_transaction) = (0, 0, false);
        let (mut skipped, mut missing) = (0, None);
        for (index, standing) in standings.iter().enumerate() {
            let (log, partition, mut letters) = (standing.online()?, standing.partition, 0);
            let waiting_from = resumption(standing.committed, &log);
            let from = starts.get(index).map_or(waiting_from, |&it| it.clamp(log.start, log.end));
            let mut visit = |letter: Letter<'_>, verdict: Verdict<'_>| match verdict {
                Verdict::Own { topic, .. } => {
                    letters += 1;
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
        Ok(Self {
            group: queue.route.group(),
            topic: &route.topic,
            dead_letter_topic: queue.topic,
            progress_group: queue.progress.id.clone(),
            has_progress: standings.iter().any(|it| it.committed.is_some()),
            queue,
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
            notes += &format!(
                "No earlier replay of `{topic}` is on record. Brokers forget one after \
                 `offsets.retention.minutes`; --from skips older letters.\n"
            );
        }
        if self.repeats > 0 {
            notes +=
                &format!("Letters of `{topic}` that were replayed before: {}.\n", self.repeats);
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
        self.routes.iter().fold(summary, |text, route| text + &route.notes())
    }
}
