//! Sends records.

mod caller;
mod contracts;
mod error;
mod schedule;
mod scope;
mod sink;
mod spans;
mod transaction;
mod txn_producer;

use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Instant;

use tokio::sync::{Notify, oneshot};
use tokio::time::timeout_at;

pub(crate) use caller::{Caller, Outputs};
pub(crate) use contracts::Contracts;
pub use error::{SendError, TransactionError};
pub(crate) use scope::Scope;
pub(crate) use sink::RecordSink;
pub use transaction::Transaction;
pub(crate) use txn_producer::{GroupMetadataSource, KafkaTxnProducer, TxnProducer};

use self::sink::{KafkaSink, NoCluster};
use crate::client::{Acknowledged, ClientError, Cluster, Code, NoLinger, ProducerClient};
use crate::config::{Brokers, ClusterPlan, Config};
use crate::outcome::StartError;
use crate::properties::Properties;
use crate::record::Record;
use crate::sync::lock;

/// Writes records to Kafka.
///
/// It is idempotent, so its own retries neither repeat nor reorder a record, and it chooses a
/// key's partition as the Java client does. Clones share one connection.
#[derive(Clone)]
pub struct Producer(Handle);

#[derive(Clone)]
struct Handle {
    shared: Arc<Shared>,
    /// Stands for the sender outside a consumer's call, as in a task that a call has spawned.
    caller: Caller,
    contracts: Arc<Contracts>,
    /// False for the producers of the framework's own records, which belong to no trace.
    is_traced: bool,
}

struct Shared {
    sink: Arc<dyn RecordSink>,
    since_flush: Mutex<Arc<FlushGroup>>,
    /// Wakes senders that found the queue full.
    room: Arc<Notify>,
}

/// The records queued between two flushes. Each holds a reference until its delivery report, so the
/// group is dropped once all are reported, however many records are sent later.
#[derive(Default)]
struct FlushGroup {
    /// The sender whose drop wakes the flush, and the next group, which must outlive this one.
    ended: OnceLock<(oneshot::Sender<()>, Arc<FlushGroup>)>,
}

impl Drop for FlushGroup {
    /// Unlinks in a loop, since recursion through a long chain would overflow the stack.
    fn drop(&mut self) {
        let mut next = self.ended.take();
        while let Some(mut flush_group) = next.and_then(|(_, next)| Arc::into_inner(next)) {
            next = flush_group.ended.take();
        }
    }
}

/// Where the broker wrote a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    partition: i32,
    offset: i64,
}

impl Delivery {
    /// The record's partition.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The record's offset; negative where the broker did not tell, as with `acks=0`.
    pub fn offset(&self) -> i64 {
        self.offset
    }
}

/// A queued record's result, which reaches `flush` if it is dropped unread.
struct Receipt {
    result: oneshot::Receiver<Result<Delivery, SendError>>,
    caller: Caller,
}

impl Producer {
    /// A producer of its own, for code that runs outside an app. Inside one, use
    /// [`Ctx::producer`](crate::Ctx::producer) or [`AppHandle::producer`](crate::AppHandle::producer).
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let plan = config.producer_plan()?;
        match &plan.brokers {
            Brokers::Addresses(addresses) => {
                Self::on_first_use(Cluster::at(addresses.clone()).producer(&plan.producer), &plan)
            }
            Brokers::Embedded => Err(StartError::failed(
                "the embedded broker belongs to its app; write to it with `AppHandle::producer`",
            )),
        }
    }

    /// An app that never sends opens no connection, and needs no right to write.
    pub(crate) fn on_first_use(
        properties: Properties,
        plan: &ClusterPlan,
    ) -> Result<Self, StartError> {
        ProducerClient::check(&properties).map_err(StartError::refused)?;
        let registry = crate::registry::connect(&plan.registry).map_err(StartError::failed)?;
        let contracts = Arc::new(Contracts::new(plan.topic_names.clone(), registry));
        let sink = KafkaSink::new(properties, matches!(plan.brokers, Brokers::Embedded));
        Ok(Self::through(Arc::new(sink)).knowing(&contracts))
    }

    /// For the runtime's own records, which are of no contract.
    pub(crate) fn without_contracts(properties: Properties, is_embedded: bool) -> Self {
        Self::through(Arc::new(KafkaSink::new(properties, is_embedded)))
    }

    /// Stands for the default cluster of an app that has none, and refuses every record.
    pub(crate) fn without_cluster() -> Self {
        Self::through(Arc::new(NoCluster))
    }

    pub(crate) fn through(sink: Arc<dyn RecordSink>) -> Self {
        static NONE: LazyLock<Arc<Contracts>> = LazyLock::new(Arc::default);
        let (since_flush, room, caller) = Default::default();
        let shared = Arc::new(Shared { sink, since_flush, room });
        Self(Handle { shared, caller, contracts: NONE.clone(), is_traced: false })
    }

    /// Makes it one for users: it sends contracts' records with these names and this registry, and
    /// its sends have spans.
    pub(crate) fn knowing(mut self, contracts: &Arc<Contracts>) -> Self {
        self.0.contracts = contracts.clone();
        self.0.is_traced = true;
        self
    }

    pub(crate) fn contracts(&self) -> &Arc<Contracts> {
        &self.0.contracts
    }

    /// A clone that attributes its records to the current caller, even from other tasks.
    pub(crate) fn for_caller(&self) -> Self {
        Self(Handle { caller: self.caller(), ..self.0.clone() })
    }

    fn caller(&self) -> Caller {
        Caller::current().unwrap_or_else(|| self.0.caller.clone())
    }

    /// Fails if the topic does not exist, where a send could make the broker create it.
    pub(crate) async fn require_topic(&self, topic: &str) -> Result<(), SendError> {
        self.0.shared.sink.require_topic(topic).await.map_err(|error| SendError::new(topic, error))
    }

    /// As [`send`](Self::send), for a record that a broker has taken before and that must get
    /// through. If it is too large, it is sent again compressed, in a batch of its own.
    pub(crate) async fn resend(&self, record: impl Fn() -> Record) -> Result<Delivery, SendError> {
        let first = record();
        let span = self.span_of_copy(&first);
        let result = self.send_as_it_is(&first).await;
        drop(first);
        let may_fit = result.as_ref().is_err_and(SendError::may_fit_alone);
        let result = match may_fit.then(|| self.0.shared.sink.for_large_records()).flatten() {
            Some(sink) => Self::through(sink).send_as_it_is(&record()).await,
            None => result,
        };
        spans::end(span, result)
    }

    /// Sends a record, and returns when the broker has it. It waits while the queue is full.
    ///
    /// A record that was queued is sent even if this future is dropped. A consumer's later marks and
    /// its `Ok` then wait for that record, and the call fails if the record does.
    pub fn send<R: Into<Record>>(
        &self,
        record: R,
    ) -> impl Future<Output = Result<Delivery, SendError>> + Send + use<'_, R> {
        let mut record = record.into();
        async move {
            self.bind(&mut record).await?;
            let span = self.span(std::slice::from_mut(&mut record));
            spans::end(span, self.send_as_it_is(&record).await)
        }
    }

    /// Sends a plain record, without a span.
    pub(crate) async fn send_as_it_is(&self, record: &Record) -> Result<Delivery, SendError> {
        self.enqueue(record).await?.read().await
    }

    /// Makes a plain record of a contract's.
    async fn bind(&self, record: &mut Record) -> Result<(), SendError> {
        let Some(_unbound) = &record.unbound else { return Ok(()) };
        #[cfg(feature = "testing")]
        if let Some(unlisted) = &self.0.contracts.unlisted {
            lock(unlisted).extend(self.caller().unless_listed(_unbound.spec));
        }
        let bound = self.0.contracts.bind(record, false).await;
        bound.map_err(|error| self.refuse(&record.topic, error))
    }

    /// Sends records in order without waiting in between, and returns when the broker has them all.
    ///
    /// The error is that of the first record that was refused for itself, or else of the first that
    /// failed. Records on either side of it may have been written. If a broker refuses a whole batch,
    /// the records from there on are sent again one by one.
    pub fn send_all<I: IntoIterator<Item: Into<Record>>>(
        &self,
        records: I,
    ) -> impl Future<Output = Result<Vec<Delivery>, SendError>> + Send + use<'_, I> {
        // Collected first: rustc cannot prove a future `Send` that holds a closure over messages.
        self.send_batch(records.into_iter().map(Into::into).collect())
    }

    async fn send_batch(&self, mut records: Vec<Record>) -> Result<Vec<Delivery>, SendError> {
        for record in records.iter_mut().filter(|record| record.unbound.is_some()) {
            self.bind(record).await?;
        }
        let span = self.span(&mut records);
        self.send_in_order(records).await.inspect_err(|error| span.failed(error.code()))
    }

    async fn send_in_order(&self, records: Vec<Record>) -> Result<Vec<Delivery>, SendError> {
        let mut receipts = Vec::new();
        let mut refusal = None;
        for record in &records {
            match self.enqueue(record).await {
                Ok(receipt) => receipts.push(receipt),
                Err(error) => {
                    refusal = Some(Err(error));
                    break;
                }
            }
        }
        let mut results = Vec::with_capacity(receipts.len());
        for receipt in receipts {
            results.push(receipt.read().await);
        }
        results.extend(refusal);
        // One bad record fails its batch, or its whole transaction, so look for the root cause.
        let first = |is_cause: fn(&SendError) -> bool| {
            results.iter().position(|result| result.as_ref().is_err_and(is_cause))
        };
        let Some(cause) = first(SendError::blames_record).or_else(|| first(SendError::is_own))
        else {
            return results.into_iter().collect();
        };
        if !results[cause].as_ref().is_err_and(|error| error.code() == Code::BATCH_REFUSED) {
            return results.swap_remove(cause).map(|_| Vec::new());
        }
        // Only a record that is sent alone shows whether it is at fault. Those behind it are sent
        // again too, as a retry of the call would, so that the last copies are in order.
        let mut deliveries = results.into_iter().take(cause).collect::<Result<Vec<_>, _>>()?;
        for record in records.into_iter().skip(cause) {
            deliveries.push(self.send_as_it_is(&record).await?);
        }
        Ok(deliveries)
    }

    /// Sends records in order, and gives each one's result, if it has one by `deadline`.
    pub(crate) async fn send_each(
        &self,
        records: Vec<Record>,
        deadline: tokio::time::Instant,
    ) -> Vec<Option<Result<Delivery, SendError>>> {
        let mut receipts = Vec::with_capacity(records.len());
        for record in records {
            receipts.push(timeout_at(deadline, self.enqueue(&record)).await.ok());
        }
        let mut results = Vec::with_capacity(receipts.len());
        for receipt in receipts {
            results.push(match receipt {
                Some(Ok(receipt)) => timeout_at(deadline, receipt.read()).await.ok(),
                Some(Err(error)) => Some(Err(error)),
                None => None,
            });
        }
        results
    }

    /// Waits for the broker's answer to every record queued so far, by any clone.
    ///
    /// It fails if, since the last flush, a record failed whose `send` had been dropped. In a
    /// consumer, only this call's records count, or this instance's under manual marking. Elsewhere
    /// those of all clones count, except what consumers have sent.
    pub async fn flush(&self) -> Result<(), SendError> {
        let (flush, all_answered) = oneshot::channel();
        let next = Arc::<FlushGroup>::default();
        let ended = std::mem::replace(&mut *lock(&self.0.shared.since_flush), next.clone());
        let _ = ended.ended.set((flush, next));
        drop(ended);
        let _no_linger = self.skip_linger();
        let _ = all_answered.await;
        self.caller().take_failure()
    }

    /// Sends queued records without waiting for `linger.ms`, until the guard is dropped.
    pub(crate) fn skip_linger(&self) -> Option<NoLinger> {
        self.0.shared.sink.skip_linger()
    }

    /// Blocks until every record has a delivery report or `deadline` passes, and closes the client.
    /// Returns the number of records without a report.
    pub(crate) fn close(&self, deadline: Instant) -> usize {
        self.0.shared.sink.close(deadline)
    }

    /// Only for a sink that reports delivery synchronously.
    #[cfg(feature = "testing")]
    pub(crate) fn send_now(&self, mut record: Record) -> Result<Delivery, SendError> {
        let bound = crate::sync::at_once(self.0.contracts.bind(&mut record, true));
        let queued =
            bound.expect("the registry is in memory").and_then(|()| self.try_enqueue(&record));
        let mut receipt = queued.map_err(|error| self.refuse(&record.topic, error))?;
        receipt.result.try_recv().expect("the sink answers at once")
    }

    async fn enqueue(&self, record: &Record) -> Result<Receipt, SendError> {
        loop {
            let room = self.0.shared.room.notified();
            match self.try_enqueue(record) {
                Ok(receipt) => return Ok(receipt),
                Err(error) if error.code == Code::QUEUE_FULL => room.await,
                Err(error) if error.code == Code::NOT_OPEN => {
                    self.0
                        .shared
                        .sink
                        .open()
                        .await
                        .map_err(|error| SendError::new(&record.topic, error))?;
                }
                Err(error) => return Err(self.refuse(&record.topic, error)),
            }
        }
    }

    fn refuse(&self, topic: &str, error: ClientError) -> SendError {
        self.0.shared.sink.refused(&error);
        SendError::new(topic, error)
    }

    fn try_enqueue(&self, record: &Record) -> Result<Receipt, ClientError> {
        let timestamp = check(record).map_err(ClientError::invalid)?;
        let (sender, result) = oneshot::channel();
        let (topic, room) = (record.topic.clone(), self.0.shared.room.clone());
        let caller = self.caller();
        let for_receipt = caller.clone();
        let flush_group = lock(&self.0.shared.since_flush).clone();
        let on_result = move |result: Result<Acknowledged, ClientError>| {
            let result = result
                .map(|Acknowledged { partition, offset }| Delivery { partition, offset })
                .map_err(|error| SendError::new(&topic, error));
            if let Err(result) = sender.send(result) {
                caller.acknowledged(result.err());
            }
            room.notify_waiters();
            drop(flush_group);
        };
        self.0.shared.sink.send(record, timestamp, Box::new(on_result))?;
        Ok(Receipt { result, caller: for_receipt })
    }
}

/// Refuses what librdkafka would misread, and gives the timestamp as Kafka writes it.
fn check(record: &Record) -> Result<Option<i64>, String> {
    karafka_rules::check_topic(&record.topic)
        .map_err(|problem| format!("{}; {}", problem.message, problem.hint))?;
    if record.partition.is_some_and(i32::is_negative) {
        return Err("the partition is negative; leave it out to let the key choose".into());
    }
    // librdkafka takes 0 to mean the present.
    let millis = |time| crate::time::to_millis(time).filter(|&millis| millis > 0);
    let refusal = || "the timestamp must be later than the start of 1970".into();
    record.timestamp.map(|time| millis(time).ok_or_else(refusal)).transpose()
}

impl Receipt {
    async fn read(mut self) -> Result<Delivery, SendError> {
        let gone = || ClientError::new(Code::FAILED, "the producer stopped");
        (&mut self.result).await.unwrap_or_else(|_| Err(SendError::new("", gone())))
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.result.is_terminated() {
            return;
        }
        self.caller.send_dropped();
        self.result.close();
        if let Ok(result) = self.result.try_recv() {
            self.caller.acknowledged(result.err());
        }
    }
}

/// Leaves out the properties, which may hold secrets.
impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}
