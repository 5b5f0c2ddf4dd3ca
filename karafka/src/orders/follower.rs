//! Follows a group's control topic for one process.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::{Instant, sleep, timeout};

use super::format::{Answer, Entry, PartitionResult, StatusRequest};
use super::held::{HeldPartitions, Stops};
use super::ledger::{Ledger, Recorded};
use super::report::Report;
use super::sender::REQUEST_HEADER;
use super::topic::{ControlTopic, Result, Tail, host, is_lasting, unsent};
use crate::client::{ClientError, Code};
use crate::event::log_line;
use crate::record::Record;
use crate::text::Escaped;
use crate::time::{Throttle, wall_millis};
use crate::worker::Route;

/// How often it looks for a topic that does not exist.
const LOOK_INTERVAL: Duration = Duration::from_secs(3);
/// Brokers log each request that they deny.
const DENIED_INTERVAL: Duration = Duration::from_secs(30);
/// How long one try to read the control topic, or to answer in it, may take.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_WAIT: Duration = Duration::from_millis(250);
/// Requests that come faster share a report.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);
/// In milliseconds. Nobody waits for the answer to an older request that is found at the start.
const REQUEST_LIFE: i64 = 60_000;
/// So many results fit in one record.
const RESULTS_AT_ONCE: usize = 500;

pub(crate) struct Follower {
    topic: ControlTopic,
    routes: Vec<Arc<Route>>,
    pub(super) held: Arc<HeldPartitions>,
    pub(super) process: String,
    host: String,
    pub(super) view: watch::Sender<View>,
    /// The latest, with its offset.
    status_request: watch::Sender<Option<(i64, StatusRequest)>>,
    /// Held while it asks the brokers about the topic.
    asking: Mutex<()>,
}

/// The orders that may need work, as of the last time that all of the topic had been read.
#[derive(Default)]
pub(super) struct View {
    position: i64,
    pub active: Vec<Arc<Recorded>>,
}

/// What lasts from one try to read the topic to the next.
#[derive(Default)]
struct Reading {
    tail: Option<Tail>,
    /// As the brokers last said, if they have.
    exists: Option<bool>,
    /// The last try has failed, perhaps since the topic was deleted.
    has_failed: bool,
}

impl Follower {
    /// From now on, new partitions wait for [`run`](Self::run).
    pub fn new(
        topic: ControlTopic,
        routes: Vec<Arc<Route>>,
        held: Arc<HeldPartitions>,
        process: &str,
    ) -> Arc<Self> {
        held.make_new_ones_wait(true);
        let (view, status_request, asking) = Default::default();
        Arc::new(Self {
            topic,
            routes,
            held,
            process: process.into(),
            host: host(),
            view,
            status_request,
            asking,
        })
    }

    pub fn topic(&self) -> &ControlTopic {
        &self.topic
    }

    pub fn held(&self) -> &HeldPartitions {
        &self.held
    }

    pub(super) fn route(&self, topic: &str) -> Option<&Arc<Route>> {
        Route::of(&self.routes, topic)
    }

    /// It never returns. `report` describes the group's partitions and problems.
    pub async fn run(&self, report: impl Fn() -> Report) {
        tokio::join!(
            self.read(),
            self.confirm_orders(),
            self.move_partitions(),
            self.report(report)
        );
    }

    /// Waits until it has no request about the topic open, and lets it begin no other. Closing a
    /// librdkafka client just after an admin request was made can hang for good.
    pub async fn stop_asking(&self) -> MutexGuard<'_, ()> {
        self.asking.lock().await
    }

    async fn read(&self) {
        let (mut reading, mut warnings, mut has_read) =
            (Reading::default(), Throttle::default(), false);
        loop {
            let seen = self.held.assignments();
            let wait = match self.catch_up(&mut reading).await {
                Ok(Some(open)) => {
                    has_read = true;
                    self.held.make_new_ones_wait(true);
                    if self.follow(open, seen).await.is_ok() {
                        continue;
                    }
                    reading.tail = None;
                    RETRY_WAIT
                }
                Ok(None) => {
                    self.held.make_new_ones_wait(false);
                    self.publish(&Ledger::default(), seen);
                    LOOK_INTERVAL
                }
                Err(error) => {
                    // Where all is denied that is not allowed, so is a topic that nobody wants.
                    if reading.exists == Some(true) && warnings.admits((), crate::time::now()) {
                        let (topic, cause) = (self.topic.name(), error.with_fix());
                        log_line!(
                            warn,
                            topic = topic,
                            "cannot read new orders: {}",
                            Escaped(&cause)
                        );
                    }
                    if is_lasting(&error) {
                        self.held.make_new_ones_wait(false);
                    }
                    self.held.end_pauses(wall_millis());
                    // A process that has read the topic before knows its pauses, and nobody can add
                    // one while it is offline. A new process knows none, so its partitions wait.
                    let may_go_on = has_read || reading.exists == Some(false);
                    self.held.update(None, if may_go_on { seen } else { 0 });
                    if is_lasting(&error) { DENIED_INTERVAL } else { LOOK_INTERVAL }
                }
            };
            _ = timeout(wait, self.is_needed()).await;
        }
    }

    async fn is_needed(&self) {
        tokio::select! {
            () = self.held.added.notified() => {}
            () = self.topic.written.notified() => {}
        }
    }

    /// `None` if the topic does not exist. A reading that is only slow keeps what it has read.
    async fn catch_up<'a>(&self, reading: &'a mut Reading) -> Result<Option<&'a mut Tail>> {
        let Reading { tail, exists, has_failed } = reading;
        let _asking = self.asking.lock().await;
        let mut last = ClientError::new(Code::TIMED_OUT, "the brokers do not answer");
        let attempts = async {
            loop {
                let attempt = async {
                    if tail.is_none() || *has_failed {
                        let is_there = *exists.insert(self.topic.exists().await?);
                        let open = || tail.take().map_or_else(|| self.topic.tail(), Ok);
                        *tail = is_there.then(open).transpose()?;
                    }
                    let Some(tail) = tail.as_mut() else { return Ok(()) };
                    tail.catch_up(&self.topic).await
                };
                let Err(error) = attempt.await else { return Ok(()) };
                *tail = None;
                if is_lasting(&error) {
                    return Err(error);
                }
                last = error;
                sleep(RETRY_WAIT).await;
            }
        };
        let result = timeout(PATIENCE, attempts).await.unwrap_or(Err(last));
        *has_failed = result.is_err();
        result.map(|()| tail.as_mut())
    }

    /// Passes on what is written, until it has to make sure again that it has read everything.
    async fn follow(&self, tail: &mut Tail, seen: u64) -> Result {
        let mut published = None;
        let mut next_end = None;
        loop {
            let ledger = &tail.ledger;
            if published != Some(ledger.changes()) {
                (next_end, published) = (self.publish(ledger, seen), Some(ledger.changes()));
            }
            let request = ledger.status_request();
            self.status_request
                .send_if_modified(|last| std::mem::replace(last, request) != request);
            let pause_ends = async {
                let Some(end) = next_end else { return std::future::pending().await };
                // The wall clock may jump, or stand still while the machine sleeps.
                let longest = if crate::time::is_simulated() { i64::MAX } else { 60_000 };
                sleep(Duration::from_millis((end - wall_millis()).clamp(1, longest) as u64)).await;
            };
            tokio::select! {
                read = tail.follow() => read?,
                () = pause_ends => published = None,
                () = self.is_needed() => return Ok(()),
            }
        }
    }

    /// Returns when the next pause ends.
    fn publish(&self, ledger: &Ledger, seen: u64) -> Option<i64> {
        let now = wall_millis();
        let active = ledger.orders().filter(|it| it.is_active(now));
        let active = Vec::from_iter(active.cloned().map(Arc::new));
        let begun = active.iter().flat_map(|it| it.begun().cloned()).collect();
        let pauses = ledger.pauses(now);
        let next_end = pauses.next_end();
        // Partitions stop first, so that whoever sees an order in the view finds them stopped.
        self.held.update(Some(Stops { pauses, begun }), seen);
        self.view.send_replace(View { position: ledger.position(), active });
        next_end
    }

    /// Writes an answer, and waits until it is in the view, behind all that was written before.
    pub(super) async fn answer(&self, order: &str, results: &[PartitionResult]) -> Result {
        let answering = async {
            let mut offset = 0;
            let parts =
                results.chunks(RESULTS_AT_ONCE).chain(results.is_empty().then_some(&[][..]));
            for part in Vec::from_iter(parts) {
                let (order, process, host) =
                    (order.into(), self.process.clone(), self.host.clone());
                let answer = Answer { order, process, host, results: part.into() };
                offset = self.topic.write(&Entry::Answer(answer)).await?;
            }
            _ = self.view.subscribe().wait_for(|view| view.position > offset).await;
            Ok(())
        };
        timeout(PATIENCE, answering).await.unwrap_or_else(|_| Err(Code::TIMED_OUT.into()))
    }

    async fn report(&self, make: impl Fn() -> Report) {
        let (mut requests, mut warnings) = (self.status_request.subscribe(), Throttle::default());
        let mut is_first = true;
        requests.mark_changed();
        while requests.changed().await.is_ok() {
            let Some((offset, request)) = *requests.borrow_and_update() else { continue };
            if std::mem::take(&mut is_first) && request.at < wall_millis() - REQUEST_LIFE {
                continue;
            }
            let began = Instant::now();
            let report = Report {
                process: self.process.clone(),
                host: self.host.clone(),
                pid: std::process::id(),
                release: env!("CARGO_PKG_VERSION").into(),
                at: wall_millis(),
                ..make()
            };
            let record = Record::new(self.topic.name()).partition(request.reply_to).key("report");
            let record = record.header(REQUEST_HEADER, offset.to_string()).payload(report.encode());
            // No timeout, so that reports do not pile up in the producer during an outage.
            if let Err(error) = self.topic.producer.send(record).await {
                self.warn(&mut warnings, &unsent(error));
            }
            tokio::time::sleep_until(began + REPORT_INTERVAL).await;
        }
    }

    pub(super) fn warn(&self, warnings: &mut Throttle<()>, error: &ClientError) {
        if warnings.admits((), crate::time::now()) {
            let cause = error.with_fix();
            log_line!(warn, topic = self.topic.name(), "cannot answer: {}", Escaped(&cause));
        }
    }
}
