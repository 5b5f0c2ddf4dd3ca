//! Small tools for sharing state between threads and tasks.

use std::hash::{BuildHasher, RandomState};
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A name that no other process has. It does not come from the random source that users can seed.
pub(crate) fn unique_name() -> String {
    format!("{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}

/// Owns what can block without a limit when it is dropped, and drops it on another thread.
pub(crate) struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send> Detached<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("it is taken only once")
    }
}

impl<T: Send> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl<T: Send> DerefMut for Detached<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is taken only on drop")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        let Some(value) = self.0.take() else { return };
        // Without a new thread, the closure is dropped here, which is the next best.
        let _ = std::thread::Builder::new().name("karafka-close".into()).spawn(|| drop(value));
    }
}

/// Locks `mutex` even if a holder panicked: stopping must still work afterwards.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A flag that is raised once and can be awaited. Reading it takes no lock, as consumers do that
/// for every message.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    raised: AtomicBool,
    notify: Notify,
}

impl Signal {
    pub fn raise(&self) {
        self.raised.store(true, SeqCst);
        self.notify.notify_waiters();
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.raised.load(SeqCst)
    }

    pub async fn raised(&self) {
        let notified = self.notify.notified();
        if !self.is_raised() {
            notified.await;
        }
    }
}

/// The output of a future, unless it has to wait.
#[cfg(feature = "testing")]
pub(crate) fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    use std::task::{Context, Poll, Waker};
    // Without tokio's budget, which makes even a free lock wait once a task has done enough.
    let future = std::pin::pin!(tokio::task::coop::unconstrained(future));
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}
