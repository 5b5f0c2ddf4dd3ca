//! Values that all lanes of a partition share.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::sync::lock;

/// The lock on a value from [`Ctx::shared`](crate::Ctx::shared). Other lanes wait until it is dropped.
#[must_use = "dropping it unlocks the value"]
pub struct Shared<T>(OwnedMutexGuard<Option<T>>);

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is filled when locked")
    }
}

impl<T> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is filled when locked")
    }
}

/// One value of each type.
#[derive(Default)]
pub(crate) struct SharedValues(Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>);

impl SharedValues {
    pub async fn lock<T: Default + Send + 'static>(&self) -> Shared<T> {
        let empty = || Arc::new(AsyncMutex::new(None::<T>)) as _;
        let value = lock(&self.0).entry(TypeId::of::<T>()).or_insert_with(empty).clone();
        let value = value.downcast::<AsyncMutex<Option<T>>>().expect("it is filed under its type");
        let mut guard = value.lock_owned().await;
        // The user's `default` runs outside the map's lock.
        guard.get_or_insert_default();
        Shared(guard)
    }

    /// The values, unless there are none.
    pub fn take(&self) -> Option<impl Send + use<>> {
        Some(std::mem::take(&mut *lock(&self.0))).filter(|values| !values.is_empty())
    }
}
