//! A transaction of the user's own.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::{Producer, Scope, TransactionError, TxnProducer};

/// Records that a `read_committed` reader sees all at once, or never.
///
/// Send with it as with any [`Producer`]. Dropping it aborts it.
///
/// ```
/// use karafka::{Producer, Record};
///
/// async fn transfer(producer: &Producer) -> karafka::Result {
///     let transaction = producer.transaction().await?;
///     transaction.send(Record::new("debits").key("c-7").payload("1250")).await?;
///     transaction.send(Record::new("credits").key("c-9").payload("1250")).await?;
///     Ok(transaction.commit().await?)
/// }
/// ```
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction {
    scope: Scope,
    txn_producer: Arc<dyn TxnProducer>,
    lender: Producer,
}

impl Producer {
    /// Begins a transaction. Any number can be open at once.
    ///
    /// It commits no offsets, and its id is a random one. To consume and produce exactly once, use
    /// a `#[transactional]` route, whose `ctx.producer()` is in a transaction already.
    pub async fn transaction(&self) -> Result<Transaction, TransactionError> {
        let txn_producer =
            self.0.shared.sink.lend_txn_producer().await.map_err(TransactionError::aborted)?;
        let transaction = Transaction {
            scope: Scope::of(&txn_producer).like(self),
            txn_producer,
            lender: self.clone(),
        };
        transaction.scope.begin().await?;
        Ok(transaction)
    }
}

impl Transaction {
    /// Waits for the records, and commits them. It fails if any of them was refused.
    pub async fn commit(self) -> Result<(), TransactionError> {
        self.scope.commit(None).await
    }

    /// Discards the records, and waits until that is done or has timed out.
    pub async fn abort(self) {
        self.scope.abort().await;
    }
}

impl Deref for Transaction {
    type Target = Producer;

    fn deref(&self) -> &Producer {
        self.scope.producer()
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // Abort before returning the producer, or this could abort its next user's transaction.
        drop(self.scope.abort());
        self.lender.0.shared.sink.take_back(self.txn_producer.clone());
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
