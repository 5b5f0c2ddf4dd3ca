//! Keeps track of records whose `send` was dropped, for whoever sent them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::SendError;
use crate::contract::Spec;
use crate::event::log_line;
use crate::sync::lock;

tokio::task_local! {
    static CURRENT: Caller;
}

/// A consumer's call, or all users of one producer outside calls.
#[derive(Clone, Default)]
pub(crate) struct Caller(Arc<DroppedSends>);

#[derive(Default)]
struct DroppedSends {
    unacknowledged: AtomicUsize,
    all_acknowledged: Notify,
    /// The first failure that has not been reported.
    failure: Mutex<Option<SendError>>,
    /// Stays set when the failure is reported.
    has_failed: AtomicBool,
    /// The `#[produces]` of the call's route.
    #[cfg_attr(not(feature = "testing"), allow(dead_code))]
    outputs: Option<Arc<Outputs>>,
}

/// The contracts that a route says it sends to.
pub(crate) struct Outputs {
    /// The name of its consumer's type.
    #[cfg_attr(not(feature = "testing"), allow(dead_code))]
    pub consumer: &'static str,
    pub contracts: Vec<&'static Spec>,
}

impl Caller {
    pub fn of_route(outputs: Option<Arc<Outputs>>) -> Self {
        Self(Arc::new(DroppedSends { outputs, ..DroppedSends::default() }))
    }

    /// The mistake, if its route lists its outputs and `spec` is none of them.
    #[cfg(feature = "testing")]
    pub(super) fn unless_listed(&self, spec: &Spec) -> Option<String> {
        let outputs =
            self.0.outputs.as_ref().filter(|it| !it.contracts.iter().any(|it| it.is(spec)))?;
        Some(format!(
            "`{}` sent a record of the contract `{}`; add that to its route's `#[produces]`",
            outputs.consumer, spec.name
        ))
    }

    /// What `work` sends is this caller's, through whichever producer.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    pub(super) fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    pub(super) fn send_dropped(&self) {
        self.0.unacknowledged.fetch_add(1, SeqCst);
    }

    /// The result of a record whose `send` was dropped. A failure is logged, since there may be no
    /// flush to report it.
    pub(super) fn acknowledged(&self, failure: Option<SendError>) {
        if let Some(error) = failure {
            self.0.has_failed.store(true, SeqCst);
            lock(&self.0.failure).get_or_insert_with(|| {
                log_line!(warn, "a record failed whose `send` was not awaited: {error}");
                error
            });
        }
        if self.0.unacknowledged.fetch_sub(1, SeqCst) == 1 {
            self.0.all_acknowledged.notify_waiters();
        }
    }

    /// Whether all such records are known to be written.
    pub fn is_clear(&self) -> bool {
        self.0.unacknowledged.load(SeqCst) == 0 && !self.0.has_failed.load(SeqCst)
    }

    /// Waits for the results of all such records, and reports the first failure once.
    pub async fn wait(&self) -> Result<(), SendError> {
        loop {
            let all_acknowledged = self.0.all_acknowledged.notified();
            if self.0.unacknowledged.load(SeqCst) == 0 {
                return self.take_failure();
            }
            all_acknowledged.await;
        }
    }

    pub(super) fn take_failure(&self) -> Result<(), SendError> {
        lock(&self.0.failure).take().map_or(Ok(()), Err)
    }

    /// A call has ended. Failures that it was told of are its own to deal with.
    pub fn forget_reported_failures(&self) {
        let unreported = lock(&self.0.failure);
        self.0.has_failed.store(unreported.is_some(), SeqCst);
    }
}
