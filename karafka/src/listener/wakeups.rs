//! What wakes a listener.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::machine::listener::protocol::AssignmentId;
use crate::sync::lock;

/// Its lock is taken under librdkafka's locks, so nothing else is ever done while holding it.
#[derive(Default)]
pub(crate) struct Wakeups {
    mail: Mutex<Mail>,
    arrived: Condvar,
    /// For a listener that runs as a task.
    #[cfg(feature = "testing")]
    notify: tokio::sync::Notify,
}

#[derive(Default)]
struct Mail {
    partitions: Vec<AssignmentId>,
    woken: bool,
    /// Spares the system call while the listener is awake.
    sleeping: bool,
}

impl Wakeups {
    pub fn wake(&self) {
        self.post(None);
    }

    /// Wakes the listener to look at one partition.
    pub fn wake_for(&self, partition: AssignmentId) {
        self.post(Some(partition));
    }

    fn post(&self, partition: Option<AssignmentId>) {
        let mut mail = lock(&self.mail);
        mail.partitions.extend(partition);
        mail.woken = true;
        let is_sleeping = std::mem::take(&mut mail.sleeping);
        drop(mail);
        if is_sleeping {
            self.arrived.notify_one();
        }
        #[cfg(feature = "testing")]
        self.notify.notify_one();
    }

    /// Blocks until it is woken, or until `deadline`.
    pub fn wait(&self, deadline: Option<Instant>) {
        let mut mail = lock(&self.mail);
        if !mail.woken {
            mail.sleeping = true;
            let timeout = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            let timeout = timeout.unwrap_or(std::time::Duration::MAX);
            drop(self.arrived.wait_timeout(mail, timeout).unwrap_or_else(PoisonError::into_inner));
        }
    }

    #[cfg(feature = "testing")]
    pub async fn woken(&self) {
        self.notify.notified().await;
    }

    /// Takes the partitions that have woken the listener since the last call.
    pub fn take(&self) -> Vec<AssignmentId> {
        std::mem::take(&mut *lock(&self.mail)).partitions
    }
}
