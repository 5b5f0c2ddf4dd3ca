//! The sink of a producer whose records belong to a transaction.

use std::sync::{Arc, Mutex, OnceLock};

use super::{Producer, RecordSink, TransactionError, TxnProducer};
use crate::client::{ClientError, Code, Entry, OnResult, Reply};
use crate::record::Record;
use crate::sync::lock;

/// Supplies the transactional producer each time that a transaction begins.
type Source = Box<dyn Fn() -> Reply<'static, Arc<dyn TxnProducer>> + Send + Sync>;

/// Owns a transaction, and aborts it when dropped. Its producer then refuses all records.
pub(crate) struct Scope {
    shared: Arc<Shared>,
    producer: Producer,
}

struct Shared {
    source: Source,
    /// Held while a record is queued, so that none slips into a transaction that is ending.
    state: Mutex<State>,
    /// Held while a transaction begins or ends.
    turn: tokio::sync::Mutex<()>,
    /// The error of the first record that could not be queued. It makes the commit fail.
    refusal: OnceLock<ClientError>,
}

enum State {
    Unopened,
    Open(Arc<dyn TxnProducer>),
    Committing,
    Over(TransactionError),
}

impl Scope {
    pub fn new(
        source: impl Fn() -> Reply<'static, Arc<dyn TxnProducer>> + Send + Sync + 'static,
    ) -> Self {
        let (state, (turn, refusal)) = (Mutex::new(State::Unopened), Default::default());
        let shared = Arc::new(Shared { source: Box::new(source), state, turn, refusal });
        Self { producer: Producer::through(shared.clone()), shared }
    }

    pub fn of(txn_producer: &Arc<dyn TxnProducer>) -> Self {
        let txn_producer = txn_producer.clone();
        Self::new(move || Box::pin(std::future::ready(Ok(txn_producer.clone()))))
    }

    /// Lets it send contracts' records, and trace its sends, as `other` does.
    pub fn like(mut self, other: &Producer) -> Self {
        self.producer.0.contracts = other.contracts().clone();
        self.producer.0.is_traced = other.0.is_traced;
        self
    }

    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    /// Whether anything has been sent, or has failed, since the last commit.
    pub fn is_used(&self) -> bool {
        !matches!(*lock(&self.shared.state), State::Unopened) || self.shared.refusal.get().is_some()
    }

    pub async fn begin(&self) -> Result<(), TransactionError> {
        let _turn = self.shared.turn.lock().await;
        self.shared.begin().await.map(drop)
    }

    /// After a success, the next record begins another transaction.
    pub async fn commit(&self, offset: Option<Entry>) -> Result<(), TransactionError> {
        let _turn = self.shared.turn.lock().await;
        let txn_producer = self.shared.begin().await?;
        if let Some(refusal) = self.shared.refusal.get() {
            // If the transaction had already failed, that is the better error to report.
            return Err(TransactionError::aborted(self.abort().await.unwrap_or(refusal.clone())));
        }
        *lock(&self.shared.state) = State::Committing;
        let result = txn_producer.commit(offset).await;
        let mut state = lock(&self.shared.state);
        if matches!(*state, State::Committing) {
            *state = result.clone().map_or_else(State::Over, |()| State::Unopened);
        }
        result
    }

    /// Takes effect at once. The future gives what had made the transaction fail, if anything had.
    pub fn abort(&self) -> impl Future<Output = Option<ClientError>> + Send + use<> {
        let text = "this producer belongs to a transaction that has ended; on a transactional \
                    route, use the `ctx.producer()` of the call that is running";
        let over = State::Over(TransactionError::aborted(ClientError::new(Code::FAILED, text)));
        let aborted = match std::mem::replace(&mut *lock(&self.shared.state), over) {
            State::Open(txn_producer) => Some(txn_producer.abort()),
            _ => None,
        };
        async { aborted?.await }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        drop(self.abort());
    }
}

impl Shared {
    /// The caller must hold the `turn` lock.
    async fn begin(&self) -> Result<Arc<dyn TxnProducer>, TransactionError> {
        if let Some(txn_producer) = lock(&self.state).txn_producer()? {
            return Ok(txn_producer);
        }
        let begun = async {
            let txn_producer = (self.source)().await?;
            // Under the lock: after an abort, the producer may be in another scope's transaction.
            let begun = {
                let state = lock(&self.state);
                state.txn_producer().map_err(|over| over.cause)?;
                txn_producer.begin()
            };
            begun.await.map(|()| txn_producer)
        };
        let begun = begun.await.map_err(TransactionError::aborted);
        let mut state = lock(&self.state);
        // It may have been aborted meanwhile.
        state.txn_producer()?;
        *state = begun.clone().map_or_else(State::Over, State::Open);
        begun
    }
}

impl State {
    /// The caller holds the `turn` lock, so `Committing` means that a commit's future was dropped.
    fn txn_producer(&self) -> Result<Option<Arc<dyn TxnProducer>>, TransactionError> {
        match self {
            Self::Unopened => Ok(None),
            Self::Open(txn_producer) => Ok(Some(txn_producer.clone())),
            Self::Committing => Err(TransactionError::unknown(ClientError::new(
                Code::FAILED,
                "its commit was cancelled",
            ))),
            Self::Over(error) => Err(error.clone()),
        }
    }
}

impl RecordSink for Shared {
    fn send(
        &self,
        record: &Record,
        timestamp: Option<i64>,
        on_result: OnResult,
    ) -> Result<(), ClientError> {
        match &*lock(&self.state) {
            State::Open(txn_producer) => txn_producer.send(record, timestamp, on_result),
            _ => Err(Code::NOT_OPEN.into()),
        }
    }

    fn refused(&self, error: &ClientError) {
        self.refusal.get_or_init(|| error.clone().about("a record was refused"));
    }

    fn open(&self) -> Reply<'_, ()> {
        Box::pin(async {
            let _turn = self.turn.lock().await;
            self.begin().await.map(drop).map_err(|error| error.cause)
        })
    }

    fn lend_txn_producer(&self) -> Reply<'_, Arc<dyn TxnProducer>> {
        let text = "this producer is in a transaction already; send with it as it is";
        Box::pin(async move { Err(ClientError::invalid(text)) })
    }
}
