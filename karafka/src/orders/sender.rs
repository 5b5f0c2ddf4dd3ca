//! The side of whoever gives an order or asks for the status.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::format::{Action, Closed, Entry, Order, StatusRequest, kept_key};
use super::ledger::{Ledger, Recorded};
use super::pauses::Pause;
use super::record::OrderRecord;
use super::report::Report;
use super::topic::{ControlTopic, ORDERS, Result, Tail, bulk_partition, host, retrying, unsent};
use crate::chunk::Parts;
use crate::client::{ClientError, Code, GroupMember, TopicShape};
use crate::cluster::Reader;
use crate::header::Headers;
use crate::record::Record;
use crate::sync::unique_name;
use crate::time::{after, wall_millis};

/// On a report: the offset of the latest request that it answers.
pub(super) const REQUEST_HEADER: &str = "karafka-request";
/// The longest that running processes take to find a new control topic.
const FOUND_WITHIN: Duration = Duration::from_secs(5);
const GLANCE: Duration = Duration::from_millis(50);
const MEMBERS_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_CLOSING: Duration = Duration::from_secs(5);

/// Whom the record of orders names, unless a front end knows better.
pub(crate) fn user() -> String {
    let name = std::env::var("USER").or_else(|_| std::env::var("USERNAME"));
    format!("{}@{}", name.as_deref().unwrap_or("unknown"), host())
}

/// The process in a member's `client.id`, if it is one of karafka's.
pub(crate) fn process_of(member: &GroupMember) -> Option<&str> {
    member.client_id.rsplit('~').nth(2)
}

fn timed_out(text: &str) -> ClientError {
    ClientError::new(Code::TIMED_OUT, text)
}

impl ControlTopic {
    /// Writes an order, waits up to `patience` for its answers, and closes it.
    pub async fn give(&self, by: &str, action: Action, patience: Duration) -> Result<OrderRecord> {
        let deadline = Instant::from_std(after(Instant::now().into_std(), patience));
        let opening = async {
            let ((shape, _), mut tail) = (self.provide().await?, self.tail()?);
            tail.catch_up(self).await?;
            self.remove_outdated(&tail.ledger, &shape).await?;
            let partitions = match action.scope() {
                Some((_, Some(partition))) => partition..partition.saturating_add(1),
                Some((topic, None)) => {
                    0..retrying(|| self.storage.describe(topic))
                        .await?
                        .map_or(0, |it| it.partitions)
                }
                None => 0..0,
            };
            Ok::<_, ClientError>((tail, partitions))
        };
        let opened = timeout_at(deadline, opening).await;
        let (mut tail, partitions) =
            opened.map_err(|_| timed_out("no order was given in time"))??;

        let id = unique_name();
        let order = Order { id: id.clone(), by: by.into(), at: wall_millis(), action };
        let mut members = None;
        let waiting = async {
            self.write(&Entry::Order(order)).await?;
            let mut members_due = Instant::now();
            loop {
                if Instant::now() >= members_due {
                    members = self.members().await;
                    members_due = Instant::now() + MEMBERS_INTERVAL;
                }
                let recorded = tail.ledger.get(&id);
                if let Some(end) =
                    recorded.and_then(|it| ending(it, members.as_deref(), &partitions))
                {
                    return Ok::<_, ClientError>(end);
                }
                timeout(GLANCE, tail.follow()).await.unwrap_or(Ok(()))?;
            }
        };
        let waited = timeout_at(deadline, waiting).await.unwrap_or(Ok(false));

        let silent = tail.ledger.get(&id).zip(members).map(|(it, members)| silent(it, members));
        let closed = Closed {
            order: id.clone(),
            complete: matches!(waited, Ok(true)),
            silent: silent.unwrap_or_default(),
        };
        let closing = async {
            self.write(&Entry::Closed(closed)).await?;
            tail.catch_up(self).await
        };
        let closed = timeout(LONGEST_CLOSING, closing).await;
        waited?;
        let doubt =
            || timed_out("the order may or may not be carried out; `status` will show which");
        closed.map_err(|_| doubt())??;
        Ok(tail.ledger.get(&id).ok_or_else(doubt)?.record(wall_millis()))
    }

    /// Keeps the topic's size bounded: compaction removes what has a tombstone.
    async fn remove_outdated(&self, ledger: &Ledger, shape: &TopicShape) -> Result {
        let tombstone =
            |partition, key: &[u8]| Record::new(self.name()).partition(partition).key(key);
        let mut records = Vec::from_iter(ledger.orphans().map(|key| tombstone(ORDERS, key)));
        for recorded in ledger.outdated(wall_millis()) {
            if let Action::Skip { .. } = recorded.order.action {
                records.push(tombstone(
                    bulk_partition(shape),
                    kept_key(&recorded.order.id).as_bytes(),
                ));
            }
            records.extend(recorded.keys().map(|key| tombstone(ORDERS, &key)));
        }
        self.producer.send_all(records).await.map(drop).map_err(unsent)
    }
}

/// Whether all answers have come, once there is no use in waiting for more.
fn ending(
    recorded: &Recorded,
    members: Option<&[GroupMember]>,
    partitions: &std::ops::Range<i32>,
) -> Option<bool> {
    let is_complete = match (recorded.order.action.scope(), members) {
        (None, _) if recorded.unended().is_empty() => true,
        (Some(_), Some([])) if !matches!(recorded.order.action, Action::Retry { .. }) => true,
        (_, Some([])) => return Some(false),
        (None, _) => false,
        (Some(_), Some(members)) => members.iter().all(|it| has_answered(it, recorded)),
        (Some((topic, _)), None) => {
            partitions.clone().all(|it| recorded.result(topic, it).is_some())
        }
    };
    is_complete.then_some(true)
}

fn has_answered(member: &GroupMember, recorded: &Recorded) -> bool {
    process_of(member).is_some_and(|process| recorded.is_answered_by(process))
}

/// The client ids of the members whose answers are missing.
fn silent(recorded: &Recorded, mut members: Vec<GroupMember>) -> Vec<String> {
    let unended = recorded.unended();
    members.retain(|member| match recorded.order.action.scope() {
        Some(_) => !has_answered(member, recorded),
        None => member.partitions.iter().any(|held| {
            unended.iter().any(|it| (it.topic, it.partition) == (&held.topic, held.partition))
        }),
    });
    members.into_iter().map(|member| member.client_id).collect()
}

/// Asks a group for its status, as often as is wanted.
pub(crate) struct StatusPoll {
    topic: ControlTopic,
    /// Dropped after an error, since the topic may have been created anew.
    open: Option<Open>,
}

struct Open {
    tail: Tail,
    reports: Box<dyn Reader>,
    reply_to: i32,
    /// The offset of the last request, and until when its answers are waited for.
    asked: (i64, Instant),
}

pub(crate) struct Answers {
    pub reports: Vec<Report>,
    pub pauses: Vec<Pause>,
    /// The newest first.
    pub orders: Vec<OrderRecord>,
}

impl StatusPoll {
    pub fn new(topic: ControlTopic) -> Self {
        Self { topic, open: None }
    }

    pub fn topic(&self) -> &ControlTopic {
        &self.topic
    }

    pub async fn ask(&mut self, mut patience: Duration) -> Result {
        let topic = &self.topic;
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let (shape, is_new) = topic.provide().await?;
                patience += if is_new { FOUND_WITHIN } else { Duration::ZERO };
                let reply_to = bulk_partition(&shape);
                let end = retrying(|| topic.storage.end_offset(topic.name(), reply_to)).await?;
                let reports = topic.storage.reader_at(topic.name(), reply_to, end)?;
                Open { tail: topic.tail()?, reports, reply_to, asked: (0, Instant::now()) }
            }
        };
        let request = StatusRequest { at: wall_millis(), reply_to: open.reply_to };
        open.asked =
            (topic.write(&Entry::StatusRequest(request)).await?, Instant::now() + patience);
        self.open = Some(open);
        Ok(())
    }

    /// Gathers the answers to the last [`ask`](Self::ask), until they are whole, its patience ends,
    /// or `longest` has passed.
    pub async fn collect(
        &mut self,
        is_whole: impl Fn(&[Report]) -> bool,
        longest: Duration,
        orders: usize,
    ) -> Result<Answers> {
        let mut open = self.open.take().expect("`ask` comes first");
        let ((request, until), now) = (open.asked, Instant::now());
        let until = until.min(Instant::from_std(after(now.into_std(), longest)));
        let mut reports = Vec::<Report>::new();
        while !is_whole(&reports) {
            let mut new = BTreeMap::new();
            let mut visit = |record: Parts<'_>| {
                let header = Headers::parse(record.headers).last_value(REQUEST_HEADER);
                let answered = header.and_then(|it| str::from_utf8(it).ok()?.parse::<i64>().ok());
                let report =
                    record.value.filter(|_| answered >= Some(request)).and_then(Report::decode);
                new.extend(report.map(|report| (report.process.clone(), report)));
            };
            let Ok(read) = timeout_at(until, open.reports.follow(&mut visit)).await else { break };
            read?;
            reports.retain(|report| !new.contains_key(&report.process));
            reports.extend(new.into_values());
        }
        reports.sort_by(|a, b| (&a.host, &a.process).cmp(&(&b.host, &b.process)));

        open.tail.catch_up(&self.topic).await?;
        let (ledger, now) = (&open.tail.ledger, wall_millis());
        let orders = ledger.orders().rev().take(orders).map(|it| it.record(now)).collect();
        let answers = Answers { reports, pauses: ledger.pauses(now).0, orders };
        self.open = Some(open);
        Ok(answers)
    }
}
