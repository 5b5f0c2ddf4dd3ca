//! Carries out a replay.
//!
//! Letters and the progress past them are written in one transaction, so neither a crash nor a
//! refusal leaves one without the other. The transactional id is the route's, which fences a
//! second replay that runs at the same time.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::copies::Messages;
use super::letter::{Letter, Verdict};
use super::queue::{UNREAD, transactional_id};
use super::replay::{Replay, RouteReplay};
use crate::Record;
use crate::cli::clients::Clients;
use crate::cli::deadline::Deadline;
use crate::cli::error::{CommandError, Result};
use crate::cli::interrupt;
use crate::client::{Credentials, Entry};
use crate::producer::{KafkaWriter, Scope, Writer};

/// A transaction is ended once it has this many letters, or this many bytes.
const MOST_LETTERS: usize = 2000;
const MOST_BYTES: usize = 4 << 20;
const LONGEST_ABORT: Duration = Duration::from_secs(2);
const AGAIN: &str = "run the command again, which goes on behind what was sent; leave out `--from` \
                     if any letter was";
const UNSENT: &str = "the replay has made no progress; another one goes on behind what was sent";

struct Sender<'a> {
    clients: &'a Clients<'a>,
    deadline: Deadline,
    resumes: bool,
    /// It draws only where standard error is a terminal, and counts in any case.
    bar: ProgressBar,
    writer: Option<Arc<dyn Writer>>,
    sent: Messages,
}

pub async fn send(clients: &Clients<'_>, replay: &Replay<'_>, deadline: Deadline) -> Result {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} letters, {eta} left");
    let bar = ProgressBar::new(replay.letters).with_style(style.expect("the template is sound"));
    let mut sender = Sender {
        clients,
        deadline,
        resumes: replay.resumes,
        bar: bar.clone(),
        writer: None,
        sent: Messages::default(),
    };
    let interrupt = interrupt::listen()?;
    let work = async {
        for route in &replay.routes {
            sender.send_route(route).await?;
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = interrupt => Err(failure(&bar, "it was interrupted")),
    };
    let sent = bar.position();
    bar.finish_and_clear();
    if let (Err(_), Some(writer)) = (&outcome, sender.writer) {
        // An open transaction would hold up the source's consumers until it times out.
        let _ = tokio::time::timeout(LONGEST_ABORT, writer.abort()).await;
    }
    if outcome.is_ok() && sent < replay.letters {
        tracing::warn!(
            target: "karafka",
            "sent {sent} of {} letters; the others were replayed or deleted meanwhile",
            replay.letters
        );
    }
    outcome
}

impl Sender<'_> {
    async fn send_route(&mut self, route: &RouteReplay<'_>) -> Result {
        let queue = &route.queue;
        if route.partitions.iter().all(|it| it.until == 0) {
            return Ok(());
        }
        let writer = self.deadline.renewed().bound(UNSENT, self.connect(route)).await?;
        let scope = Scope::of(self.writer.insert(writer));
        let entry = |partition, offset| Entry::new(queue.topic.into(), partition, offset);
        // Only now that others are fenced is the progress certain.
        let partitions = route.partitions.iter().map(|it| entry(it.partition, -1)).collect();
        let commits = queue.progress.commits(partitions);
        let commits = self.deadline.renewed().bound(UNREAD, commits).await?;
        let (mut starts, mut meanwhile) = (Vec::new(), Messages::default());
        for (stretch, planned) in route.partitions.iter().zip(&queue.partitions) {
            let committed = commits.get(&entry(stretch.partition, -1).key()).map(|it| it.offset);
            let moved = committed.filter(|&it| self.resumes && Some(it) != planned.committed);
            let from = stretch.from.max(moved.unwrap_or(0));
            meanwhile.read(queue, stretch.partition, stretch.from..from).await?;
            starts.push(from);
        }
        for (stretch, from) in route.partitions.iter().zip(starts) {
            let mut scan = queue.scan(stretch.partition, from..stretch.until)?;
            // Even with nothing to send it commits once, which keeps the record from expiring.
            let mut has_more = true;
            while has_more {
                let (mut letters, mut bytes) = (Vec::new(), 0);
                while has_more && letters.len() < MOST_LETTERS && bytes < MOST_BYTES {
                    let visit = |letter: Letter<'_>, verdict: Verdict<'_>| {
                        if let Verdict::Own { topic, partition } = verdict
                            && self.sent.is_first(queue, letter, &[&route.passed, &meanwhile])
                        {
                            bytes += letter.0.bytes();
                            letters.push(letter.original(topic, partition));
                        }
                    };
                    has_more = scan.step(visit).await?;
                }
                let writing =
                    self.write(&scope, letters, entry(stretch.partition, scan.rest.start));
                self.deadline.renewed().bound(UNSENT, writing).await?;
            }
        }
        Ok(())
    }

    async fn connect(&self, route: &RouteReplay<'_>) -> Result<Arc<dyn Writer>> {
        let mut properties = self.clients.producer_properties(route.queue.route.subscription)?;
        // The app may do without these, and a transaction cannot.
        properties.insert("enable.idempotence".into(), "true".into());
        properties.remove("request.required.acks");
        let group = route.queue.progress.id.clone();
        let id = transactional_id(&group);
        let outsider = Box::new(move || Credentials::of_outsider(&group));
        match KafkaWriter::connect(&properties, &id, Some(outsider)).await {
            Ok(writer) => Ok(Arc::new(writer)),
            Err(error) => Err(failure(&self.bar, error.with_fix())),
        }
    }

    async fn write(&self, scope: &Scope, letters: Vec<Record>, progress: Entry) -> Result {
        let count = letters.len() as u64;
        scope.begin().await.map_err(|error| failure(&self.bar, error))?;
        scope.producer().send_all(letters).await.map_err(|error| failure(&self.bar, error))?;
        scope.commit(Some(progress)).await.map_err(|error| failure(&self.bar, error))?;
        self.bar.inc(count);
        Ok(())
    }
}

fn failure(bar: &ProgressBar, cause: impl Display) -> CommandError {
    let (sent, all) = (bar.position(), bar.length().unwrap_or(0));
    let cause = format!("the replay ended after at least {sent} of {all} letters: {cause}");
    CommandError::failed(cause, AGAIN)
}
