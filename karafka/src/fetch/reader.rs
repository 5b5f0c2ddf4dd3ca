//! Reads one partition at a time, outside any group.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::{Hooks, KafkaFetcher, TopicState};
use crate::chunk::Parts;
use crate::client::{ClientError, Code};
use crate::cluster::Fetcher;
use crate::event::PartitionId;
use crate::machine::listener::protocol::{AssignmentId, Credit, FetchRequest, Fetched};
use crate::machine::{Budget, Reservation};
use crate::properties::Properties;
use crate::sync::lock;

/// How long the broker may be silent before a read fails.
const TIMEOUT: Duration = Duration::from_secs(15);
/// A quarter of it is for fetched batches.
const BUDGET: usize = 8 << 20;
const CREDIT: Credit = Credit { bytes: 1 << 20, admits_any_first: true };

pub(crate) struct PartitionReader {
    fetcher: KafkaFetcher,
    topic: Arc<str>,
    /// The partition that it reads. Its number is also its id.
    id: AssignmentId,
    _reservations: Vec<Reservation>,
    /// Everything below it has been read.
    position: i64,
    /// Whether it has come to the partition's end: the last stable offset, under `read_committed`.
    has_met_end: bool,
    /// What the fetcher has last reported, until a read succeeds.
    problem: Arc<Mutex<Option<ClientError>>>,
    arrived: Arc<Notify>,
}

impl PartitionReader {
    /// Connects as a consumer with these properties would. A log that starts after `position` is
    /// read from its start.
    pub fn new(
        consumer: &Properties,
        topic: &str,
        partition: i32,
        position: i64,
    ) -> Result<Self, ClientError> {
        let mut reader = Self::of_several(consumer, topic, &[partition])?;
        reader.switch_to(partition, position..i64::MAX);
        Ok(reader)
    }

    /// Reads these over the same connections, each from a call of [`switch_to`](Self::switch_to).
    pub fn of_several(
        consumer: &Properties,
        topic: &str,
        partitions: &[i32],
    ) -> Result<Self, ClientError> {
        let (arrived, problem) = <(Arc<Notify>, Arc<Mutex<_>>)>::default();
        let (report, topic) = (problem.clone(), Arc::<str>::from(topic));
        // Each gets an equal share, and only one uses its share at a time.
        let budget = Budget::new(BUDGET.saturating_mul(partitions.len()));
        let hooks = Hooks {
            report: Box::new(move |_, error| *lock(&report) = Some(error.clone())),
            ..Hooks::notifying(&arrived)
        };
        // A follower learns late what is committed, which would look like an open transaction.
        let mut consumer = consumer.clone();
        consumer.remove("client.rack");
        let mut fetcher = KafkaFetcher::start(&consumer, budget.clone(), hooks)?;
        let add = |&number: &i32| {
            let reservation = budget.reserve(PartitionId::new("".into(), topic.clone(), number), 0);
            let (id, source) = (AssignmentId(number as u64), reservation.source().clone());
            let request = FetchRequest::Add { id, source, is_transactional: false };
            fetcher.control(request, Instant::now());
            reservation
        };
        let (_reservations, id) = (partitions.iter().map(add).collect(), AssignmentId(u64::MAX));
        Ok(Self {
            fetcher,
            topic,
            id,
            _reservations,
            position: 0,
            has_met_end: false,
            problem,
            arrived,
        })
    }

    /// Goes on with another of its partitions, and forgets the last one.
    pub fn switch_to(&mut self, partition: i32, offsets: Range<i64>) {
        let last = std::mem::replace(&mut self.id, AssignmentId(partition as u64));
        self.fetcher.control(FetchRequest::Remove(vec![last]), Instant::now());
        // Waiting for more at this partition's end would delay the fetches of the next.
        let mut state = self.fetcher.shared().lock();
        state.partitions.get_mut(self.id).into_iter().for_each(|it| it.stop_at(offsets.end));
        drop(state);
        self.seek(offsets.start);
    }

    /// Shows `visit` each message up to `end` that it has not seen, and perhaps some beyond.
    pub async fn read_to(
        &mut self,
        end: i64,
        visit: &mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Result<(), ClientError> {
        self.read_until(end, false, visit).await
    }

    /// As `read_to`, but stops at the partition's end. Returns whether it reached `end`.
    pub async fn read_towards(
        &mut self,
        end: i64,
        visit: &mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Result<bool, ClientError> {
        self.read_until(end, true, visit).await.map(|()| self.position >= end)
    }

    /// Shows `visit` the next messages, however long it takes for some to come. Cancelling it
    /// loses nothing.
    pub async fn follow(
        &mut self,
        visit: &mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Result<(), ClientError> {
        let before = self.position;
        loop {
            let may_have_more = self.read_some(visit)?;
            if self.position > before {
                return Ok(());
            } else if may_have_more {
                tokio::task::yield_now().await;
            } else {
                self.arrived.notified().await;
            }
        }
    }

    /// Everything below it has been read.
    pub fn position(&self) -> i64 {
        self.position
    }

    pub fn seek(&mut self, offset: i64) {
        (self.position, self.has_met_end) = (offset, false);
        self.fetcher.control(FetchRequest::Start(self.id, offset), Instant::now());
    }

    async fn read_until(
        &mut self,
        end: i64,
        or_stable_end: bool,
        visit: &mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Result<(), ClientError> {
        let is_done = |it: &Self| it.position >= end || (or_stable_end && it.has_met_end);
        let mut deadline = tokio::time::Instant::now() + TIMEOUT;
        while !is_done(self) {
            let before = self.position;
            let may_have_more = self.read_some(visit)?;
            if self.position > before {
                deadline = tokio::time::Instant::now() + TIMEOUT;
            }
            if may_have_more {
                tokio::task::yield_now().await;
            } else if !is_done(self)
                && tokio::time::timeout_at(deadline, self.arrived.notified()).await.is_err()
            {
                let text = format!(
                    "nothing has come after offset {} of {end}; its broker is away, or a transaction is open",
                    self.position
                );
                let cause = lock(&self.problem).take().map(|error| format!("{text} ({error})"));
                return Err(ClientError::new(Code::TIMED_OUT, cause.unwrap_or(text)));
            }
        }
        Ok(())
    }

    /// Returns whether there may be more.
    fn read_some(&mut self, visit: &mut dyn FnMut(Parts<'_>)) -> Result<bool, ClientError> {
        let failed = |text| Err(ClientError::new(Code::FAILED, text));
        self.fetcher.take_recreation()?;
        if let Some(TopicState::Recreated(_)) = self.fetcher.shared().topic_state(&self.topic) {
            return failed("the topic was created anew while it was read");
        }
        self.fetcher.readable(Instant::now());
        let read = self.fetcher.read(self.id, CREDIT, Instant::now());
        for item in read.items {
            match item {
                Fetched::Messages(run) => {
                    run.indices.clone().for_each(|index| visit(run.chunk.get(index)));
                    self.position = run.last_offset() + 1;
                }
                Fetched::Passed(offset) => self.position = offset,
                Fetched::End(offset) => (self.position, self.has_met_end) = (offset, true),
                Fetched::Truncated(_) => return failed("the log was cut while it was read"),
                // A broker that is away may come back in time.
                Fetched::Failed(_) => {
                    let is_final = |it: &mut ClientError| it.code.is_from_broker();
                    lock(&self.problem).take_if(is_final).map_or(Ok(()), Err)?;
                }
                Fetched::Removed(_) | Fetched::TooLarge(_) => {}
            }
        }
        Ok(read.may_have_more)
    }
}
