//! Requests to the registry that may be made inside a call with a timeout.

use std::cell::Cell;

use super::{Registry, RegistryError};

tokio::task_local! {
    static HAS_WAITED: Cell<bool>;
}

/// Runs `call`, and says whether it has waited for a registry.
pub(crate) async fn watching<T>(call: impl Future<Output = T>) -> (T, bool) {
    HAS_WAITED.scope(Cell::new(false), async { (call.await, HAS_WAITED.with(Cell::get)) }).await
}

impl Registry {
    /// `lookup` goes on if its caller is cancelled. So a slow answer is there for the next attempt,
    /// and the lack of one is noted as an outage.
    pub async fn detached<T: Send + 'static>(
        &self,
        lookup: impl Future<Output = Result<T, RegistryError>> + Send + 'static,
    ) -> Result<T, RegistryError> {
        if self.is_in_memory {
            return lookup.await;
        }
        let _ = HAS_WAITED.try_with(|it| it.set(true));
        let lost = |_| RegistryError::outage("a request to the schema registry was cut short");
        tokio::spawn(lookup).await.map_err(lost)?
    }
}
