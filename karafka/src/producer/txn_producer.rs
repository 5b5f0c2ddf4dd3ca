//! A producer that writes in transactions, one after the other.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;

use super::TransactionError;
use crate::client::{
    self, ClientError, Code, Entry, GroupMetadata, OnResult, ProducerClient, Reply,
};
use crate::properties::Properties;
use crate::record::Record;
use crate::sync::BoxFuture;

/// How long one step of a transaction may take.
const LONGEST_STEP: Duration = Duration::from_secs(15);

/// Each operation starts when its method is called, whether or not its future is awaited.
pub(crate) trait TxnProducer: Send + Sync {
    /// Begins a transaction, after aborting any that was left open.
    fn begin(&self) -> Reply<'static, ()>;

    /// As [`RecordSink::send`](super::RecordSink::send).
    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError>;

    /// Commits the records, and `offset` for the producer's group. Dropping the future leaves the
    /// outcome unknown.
    fn commit(&self, offset: Option<Entry>) -> BoxFuture<'static, Result<(), TransactionError>>;

    /// Gives what had made the transaction fail, if anything had.
    fn abort(&self) -> BoxFuture<'static, Option<ClientError>>;

    /// False once it is fenced, or an outcome is unknown. Only a new producer with the same id can
    /// then tell what is committed. Also false once its next transaction is bound to fail.
    fn is_usable(&self) -> bool;
}

/// Completes an offset for TxnOffsetCommit, and supplies the group metadata. It fails once the
/// partition is not owned, or its topic is another.
pub(crate) type GroupMetadataSource =
    Box<dyn Fn(&mut Entry) -> Result<GroupMetadata, ClientError> + Send>;

type Step = Box<dyn FnOnce(&mut TxnThread) + Send>;

pub(crate) struct KafkaTxnProducer {
    client: Arc<ProducerClient>,
    steps: mpsc::Sender<Step>,
    is_unusable: Arc<AtomicBool>,
    outlasts_refusals: bool,
    /// The time limit for sending an offset and ending its transaction.
    timeout: Duration,
}

impl KafkaTxnProducer {
    /// Fences earlier producers with this id.
    pub async fn connect(
        producer: &Properties,
        id: &str,
        member: Option<GroupMetadataSource>,
    ) -> Result<Self, ClientError> {
        let properties = client::transactional(producer, id);
        let client = Arc::new(ProducerClient::new(&properties)?);
        let ((steps, receiver), is_unusable) =
            (mpsc::channel::<Step>(), Arc::<AtomicBool>::default());
        // Below the request timeout, so that librdkafka never retries a request that timed out.
        let timeout = LONGEST_STEP.min(client::request_timeout(&properties).mul_f64(0.9));
        let mut txn_thread = TxnThread {
            client: client.clone(),
            member,
            timeout,
            is_open: false,
            is_unusable: is_unusable.clone(),
        };
        let work = move || {
            receiver.iter().for_each(|step| step(&mut txn_thread));
            txn_thread.abort();
        };
        let thread = std::thread::Builder::new().name("karafka-transactions".into());
        thread.spawn(work).map_err(|error| ClientError::new(Code::FAILED, error.to_string()))?;
        let txn_producer =
            Self { client, steps, is_unusable, outlasts_refusals: false, timeout: timeout * 2 };
        let initialized =
            txn_producer.run(|txn_thread| txn_thread.client.init_transactions(LONGEST_STEP));
        initialized.await?.map_err(|error| error.about(&format!("transactional id `{id}`")))?;
        Ok(txn_producer)
    }

    /// Keeps it usable after a broker has refused a record. The next transaction that writes to
    /// that partition then fails with a sequence error, and aborting it closes the gap.
    pub fn outlasting_refusals(self, outlasts_refusals: bool) -> Self {
        Self { outlasts_refusals, ..self }
    }

    /// Tests whether the group coordinator accepts this offset, in a transaction that is aborted.
    pub async fn offer(&self, offset: Entry) -> Result<(), ClientError> {
        let offered = self.run(|txn_thread| {
            let offered = txn_thread.begin().and_then(|()| txn_thread.send_offset(offset));
            txn_thread.abort();
            offered
        });
        within(self.timeout, offered).await?
    }

    fn run<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut TxnThread) -> T + Send + 'static,
    ) -> Reply<'static, T> {
        let (done, result) = oneshot::channel();
        // If the thread is gone, so is `done`.
        let _ = self.steps.send(Box::new(|txn_thread| _ = done.send(step(txn_thread))));
        Box::pin(async {
            result.await.map_err(|_| ClientError::new(Code::FAILED, "the producer stopped"))
        })
    }
}

impl TxnProducer for KafkaTxnProducer {
    fn begin(&self) -> Reply<'static, ()> {
        let begun = self.run(TxnThread::begin);
        Box::pin(async { begun.await? })
    }

    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError> {
        self.client.send(record, timestamp, on_result)
    }

    fn commit(&self, offset: Option<Entry>) -> BoxFuture<'static, Result<(), TransactionError>> {
        let mut unheard = UnusableOnDrop(Some(self.is_unusable.clone()));
        let has_offset = offset.is_some();
        let mut committed = self.run(|txn_thread| txn_thread.commit(offset));
        if has_offset {
            committed = Box::pin(within(self.timeout, committed));
        }
        Box::pin(async move {
            let result = committed.await.map_err(TransactionError::unknown)?;
            unheard.disarm();
            result
        })
    }

    fn abort(&self) -> BoxFuture<'static, Option<ClientError>> {
        let aborted = self.run(TxnThread::abort);
        Box::pin(async { aborted.await.unwrap_or_else(Some) })
    }

    fn is_usable(&self) -> bool {
        let is_sound = self.outlasts_refusals || !self.client.has_gap();
        is_sound && !self.is_unusable.load(SeqCst) && !self.client.is_broken()
    }
}

/// Adds a timeout: `send_offsets_to_transaction` ignores its own while it awaits the coordinator.
async fn within<T>(timeout: Duration, step: Reply<'static, T>) -> Result<T, ClientError> {
    let silence = || ClientError::new(Code::TIMED_OUT, "its coordinators did not answer in time");
    tokio::time::timeout(timeout, step).await.map_err(|_| silence())?
}

struct UnusableOnDrop(Option<Arc<AtomicBool>>);

impl UnusableOnDrop {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for UnusableOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|is_unusable| is_unusable.store(true, SeqCst));
    }
}

/// Runs the blocking calls on its own thread, since tokio waits for `spawn_blocking` at shutdown.
struct TxnThread {
    client: Arc<ProducerClient>,
    member: Option<GroupMetadataSource>,
    timeout: Duration,
    is_open: bool,
    is_unusable: Arc<AtomicBool>,
}

impl TxnThread {
    fn begin(&mut self) -> Result<(), ClientError> {
        self.abort();
        if self.is_unusable.load(SeqCst) {
            return Err(ClientError::new(
                Code::FAILED,
                "the producer's last transaction did not end",
            ));
        }
        self.client.begin_transaction().inspect_err(|_| self.mark_unusable())?;
        self.is_open = true;
        Ok(())
    }

    fn commit(&mut self, offset: Option<Entry>) -> Result<(), TransactionError> {
        let ready = self.client.transaction_failure().map_or(Ok(()), Err);
        if let Err(error) = ready.and_then(|()| offset.map_or(Ok(()), |it| self.send_offset(it))) {
            self.abort();
            return Err(TransactionError::aborted(error));
        }
        let Err(failure) = self.end(|client, timeout| client.commit_transaction(timeout)) else {
            return Ok(());
        };
        // An earlier copy of the request may have succeeded.
        if failure.is_certain && !self.client.is_in_doubt() {
            let _ = self.client.abort_transaction(self.timeout);
            return Err(TransactionError::aborted(failure.error));
        }
        Err(TransactionError::unknown(failure.error))
    }

    fn send_offset(&self, mut offset: Entry) -> Result<(), ClientError> {
        let member = self.member.as_ref().ok_or(Code::UNKNOWN_MEMBER_ID)?;
        let group_metadata = member(&mut offset)?;
        self.client.send_offset(offset, &group_metadata, self.timeout)
    }

    fn abort(&mut self) -> Option<ClientError> {
        if !self.is_open {
            return None;
        }
        let failure = self.client.transaction_failure();
        failure.or(self.end(|client, timeout| client.abort_transaction(timeout)).err())
    }

    /// The broker cannot tell a late EndTxn for one transaction from an EndTxn for the next. So
    /// after one that may have been sent twice, only a new producer with a new epoch may continue.
    fn end<E>(
        &mut self,
        end: impl FnOnce(&ProducerClient, Duration) -> Result<(), E>,
    ) -> Result<(), E> {
        let result = end(&self.client, self.timeout);
        self.is_open = false;
        if result.is_err() || self.client.is_in_doubt() {
            self.mark_unusable();
        }
        result
    }

    fn mark_unusable(&self) {
        self.is_unusable.store(true, SeqCst);
    }
}
