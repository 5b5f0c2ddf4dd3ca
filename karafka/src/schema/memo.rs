//! One answer of the registry, which is asked for once however many wait for it.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::RegistryError;
use crate::sync::lock;
use crate::time::now;

/// How long a failure answers for later requests. It is what those who waited for it get.
const FAILURE_HOLDS: Duration = Duration::from_millis(500);

pub(crate) struct Memo<T> {
    value: OnceLock<T>,
    failure: Mutex<Option<Failed>>,
    /// Held during the request. If that is cancelled, the next in line makes its own.
    turn: tokio::sync::Mutex<()>,
}

struct Failed {
    error: RegistryError,
    at: Instant,
    /// The first of the failures in a row that were this same one.
    since: Instant,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), failure: Mutex::default(), turn: Default::default() }
    }
}

impl<T> Memo<T> {
    #[inline]
    pub fn value(&self) -> Option<&T> {
        self.value.get()
    }

    /// For how long the registry has said that it does not have it.
    pub fn missing_for(&self) -> Option<Duration> {
        let failure = lock(&self.failure);
        let missing = failure.as_ref().filter(|it| it.error == RegistryError::Missing)?;
        Some(missing.at - missing.since)
    }

    pub async fn get(
        &self,
        request: impl Future<Output = Result<T, RegistryError>>,
    ) -> Result<&T, RegistryError> {
        let _turn = self.turn.lock().await;
        if let Some(value) = self.value() {
            return Ok(value);
        }
        if let Some(failed) =
            lock(&self.failure).as_ref().filter(|it| now() < it.at + FAILURE_HOLDS)
        {
            return Err(failed.error.clone());
        }
        let result = request.await;
        let earlier = lock(&self.failure).take();
        result.map(|value| self.value.get_or_init(|| value)).inspect_err(|error| {
            let (error, at) = (error.clone(), now());
            let since = earlier.filter(|it| it.error == error).map_or(at, |it| it.since);
            *lock(&self.failure) = Some(Failed { error, at, since });
        })
    }
}
