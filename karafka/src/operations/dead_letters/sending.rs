//! Carries out a replay.
//!
//! Letters and the progress past them are written in one transaction, so neither a crash nor a
//! refusal leaves one without the other. The transactional id is the route's, which fences a
//! second replay that runs at the same time.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::duplicates::MessageSet;
use super::letter::{DeadLetter, Ownership};
use super::replay::{ReplayPlan, RouteReplay};
use super::singles::{LetterId, Singles};
use super::topic::{UNREAD, resume_offset, transactional_id};
use crate::Record;
use crate::client::{Entry, GroupMetadata, for_large_records};
use crate::operations::{Context, Deadline, OperationError, Result};
use crate::producer::{KafkaTxnProducer, Scope, SendError, TxnProducer};

/// A transaction is ended once it has this many letters, or this many bytes.
const MOST_LETTERS: usize = 2000;
const MOST_BYTES: usize = 4 << 20;
const LONGEST_ABORT: Duration = Duration::from_secs(2);
const AGAIN: &str = "run the command again, which goes on behind what was sent; leave out `--from` \
                     if any letter was";
const UNSENT: &str = "the replay has made no progress; another one goes on behind what was sent";

/// The committed offset and its metadata, by partition. A negative offset stands for no commit.
type Progress = HashMap<i32, (i64, Vec<u8>)>;

struct Sender<'a> {
    context: &'a Context<'a>,
    deadline: Deadline,
    plan: &'a ReplayPlan<'a>,
    on_progress: &'a (dyn Fn(u64) + Sync),
    /// The letters in committed transactions.
    count: u64,
    txn_producer: Option<Arc<dyn TxnProducer>>,
    sent: MessageSet,
}

impl ReplayPlan<'_> {
    /// Sends the letters. `on_progress` gets the number sent so far after each transaction. If
    /// `cancelled` completes first, the open transaction is aborted and the replay fails.
    pub async fn apply(
        &self,
        context: &Context<'_>,
        deadline: Deadline,
        on_progress: &(dyn Fn(u64) + Sync),
        cancelled: impl Future<Output = ()>,
    ) -> Result {
        let (txn_producer, sent, count) = (None, MessageSet::default(), 0);
        let mut sender =
            Sender { context, deadline, plan: self, on_progress, count, txn_producer, sent };
        let work = async {
            for route in &self.routes {
                sender.send_route(route).await?;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = cancelled => Err(sender.failure("it was interrupted")),
        };
        let sent = sender.count;
        if let (Err(_), Some(txn_producer)) = (&outcome, sender.txn_producer) {
            // An open transaction would hold up the source's consumers until it times out.
            let _ = tokio::time::timeout(LONGEST_ABORT, txn_producer.abort()).await;
        }
        if outcome.is_ok() && sent < self.letters {
            tracing::warn!(
                target: "karafka",
                "sent {sent} of {} letters; the others were replayed or deleted meanwhile",
                self.letters
            );
        }
        outcome
    }
}

impl Sender<'_> {
    async fn send_route(&mut self, route: &RouteReplay<'_>) -> Result {
        let dlq = &route.dlq;
        if route.found.partitions.iter().all(|it| it.until == 0) {
            return Ok(());
        }
        let txn_producer = self.deadline.bound_step(UNSENT, self.connect(route, false)).await?;
        let mut scope = Scope::of(self.txn_producer.insert(txn_producer));
        let entry = |partition, offset| Entry::new(dlq.topic.into(), partition, offset);
        // Another replay may have committed since the plan. It is fenced now, so read again.
        let mut commits = self.read_progress(route).await?;
        let (mut starts, mut meanwhile) = (Vec::new(), MessageSet::default());
        for range in &route.found.partitions {
            let planned = dlq.partitions.iter().find(|it| it.partition == range.partition);
            let (planned, stored) =
                (planned.expect("the plan is made of these"), commits.get(&range.partition));
            let (log, committed) = (planned.require_log()?, stored.map(|(offset, _)| *offset));
            let moved = committed.filter(|&it| self.plan.resumes && Some(it) != planned.committed);
            let from = range.from.max(moved.unwrap_or(0));
            meanwhile.read(dlq, range.partition, range.from..from).await?;
            let singles =
                Singles::of(committed, stored.map_or(&[], |(_, metadata)| metadata), &log);
            starts.push((from, resume_offset(committed, &log), singles));
        }

        let only = &self.plan.only;
        for (range, (from, waiting_from, mut singles)) in route.found.partitions.iter().zip(starts)
        {
            let mut scan = dlq.scan(range.partition, from..range.until)?;
            // It commits even with nothing to send, so that the offsets do not expire.
            let mut has_more = true;
            while has_more {
                let (mut letters, mut bytes) = (Vec::new(), 0);
                while has_more && letters.len() < MOST_LETTERS && bytes < MOST_BYTES {
                    let visit = |letter: DeadLetter<'_>, ownership: Ownership<'_>| {
                        let Ownership::Own { topic, partition } = ownership else { return };
                        let id = LetterId { partition: range.partition, offset: letter.0.offset };
                        let is_due = match only.is_empty() {
                            true if self.plan.resumes && singles.has(id.offset) => false,
                            true => self.sent.is_first(dlq, letter, &[&route.replayed, &meanwhile]),
                            false => only.contains(&id),
                        };
                        if is_due {
                            only.contains(&id).then(|| singles.add(id.offset));
                            bytes += letter.0.bytes();
                            letters.push(letter.original(topic, partition));
                        }
                    };
                    has_more = scan.step(visit).await?;
                }
                let passed = if only.is_empty() { scan.rest.start } else { waiting_from };
                let Some(progress) = singles.progress(entry(range.partition, passed)) else {
                    let cause = "too many letters were replayed by name to keep a record of them";
                    return Err(OperationError::failed(
                        cause,
                        "replay all letters, without `--only`",
                    ));
                };
                let stored = (progress.offset, progress.metadata.clone());
                let mut written = self.write(&scope, letters.clone(), progress.clone()).await?;
                if written.as_ref().is_err_and(SendError::may_fit_alone) {
                    scope = self.reconnect_for_large_records(route, scope, &commits).await?;
                    written = self.write(&scope, letters, progress.clone()).await?;
                }
                written.map_err(|error| self.failure(error))?;
                // The embedded broker forgets the offsets of a transaction.
                if self.context.is_embedded(dlq.route.subscription) {
                    self.deadline.bound_step(UNSENT, dlq.progress.commit(&[progress])).await?;
                }
                commits.insert(range.partition, stored);
            }
        }
        Ok(())
    }

    async fn read_progress(&self, route: &RouteReplay<'_>) -> Result<Progress> {
        let (dlq, partitions) = (&route.dlq, route.found.partitions.iter());
        let partitions = partitions.map(|it| Entry::new(dlq.topic.into(), it.partition, -1));
        let commits = dlq.progress.commits(partitions.collect());
        let commits = self.deadline.bound_step(UNREAD, commits).await?;
        Ok(commits.values().map(|it| (it.partition, (it.offset, it.metadata.clone()))).collect())
    }

    async fn reconnect_for_large_records(
        &mut self,
        route: &RouteReplay<'_>,
        failed: Scope,
        progress: &Progress,
    ) -> Result<Scope> {
        drop(failed);
        let txn_producer = self.deadline.bound_step(UNSENT, self.connect(route, true)).await?;
        let scope = Scope::of(self.txn_producer.insert(txn_producer));
        // A new producer does not notice that another replay had fenced the old one.
        match self.read_progress(route).await? == *progress {
            true => Ok(scope),
            false => Err(self.failure("another replay has run meanwhile")),
        }
    }

    async fn connect(
        &self,
        route: &RouteReplay<'_>,
        is_for_large_records: bool,
    ) -> Result<Arc<dyn TxnProducer>> {
        let mut properties = self.context.producer_properties(route.dlq.route.subscription)?;
        if is_for_large_records {
            properties = for_large_records(&properties);
        }
        // Transactions need idempotence and `acks=all`, which the app may have turned off.
        properties.insert("enable.idempotence".into(), "true".into());
        properties.remove("request.required.acks");
        let group = route.dlq.progress.id.clone();
        let id = transactional_id(&group);
        let group_metadata = Box::new(move |_: &mut Entry| GroupMetadata::of_non_member(&group));
        match KafkaTxnProducer::connect(&properties, &id, Some(group_metadata)).await {
            Ok(txn_producer) => Ok(Arc::new(txn_producer)),
            Err(error) => Err(self.failure(error.with_fix())),
        }
    }

    /// The inner error is that of a letter.
    async fn write(
        &mut self,
        scope: &Scope,
        letters: Vec<Record>,
        progress: Entry,
    ) -> Result<std::result::Result<(), SendError>> {
        let total = self.count + letters.len() as u64;
        let work = async {
            scope.begin().await.map_err(|error| self.failure(error))?;
            if let Err(error) = scope.producer().send_all(letters).await {
                return Ok(Err(error));
            }
            scope.commit(Some(progress)).await.map(Ok).map_err(|error| self.failure(error))
        };
        let written = self.deadline.bound_step(UNSENT, work).await?;
        if written.is_ok() {
            self.count = total;
            (self.on_progress)(self.count);
        }
        Ok(written)
    }

    fn failure(&self, cause: impl Display) -> OperationError {
        let (sent, all) = (self.count, self.plan.letters);
        let cause = format!("the replay ended after at least {sent} of {all} letters: {cause}");
        OperationError::failed(cause, AGAIN)
    }
}
