//! Runs the followers of an app's control topics.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::manager::{no_thread, spawn};
use crate::monitor::Monitor;
use crate::orders::Follower;
use crate::outcome::StartError;

/// Dropping it stops the followers.
pub(super) struct Following {
    stop: oneshot::Sender<()>,
    /// It is closed once they use their brokers no more.
    ended: mpsc::Receiver<()>,
}

impl Following {
    /// Waits no longer than `patience`.
    pub fn stop(self, patience: Duration) {
        drop(self.stop);
        _ = self.ended.recv_timeout(patience);
    }
}

/// They share a thread of their own, so that an app whose consumers block tokio still tells its
/// status.
pub(super) fn start(
    followers: Vec<Arc<Follower>>,
    monitor: Monitor,
) -> Result<Following, StartError> {
    let ((stop, stopped), (end, ended)) = (oneshot::channel(), mpsc::channel());
    let following = Following { stop, ended };
    if followers.is_empty() {
        return Ok(following);
    }
    // The runtime is built on its own thread, since dropping one inside another panics.
    let (built, outcome) = mpsc::channel();
    spawn("karafka-orders", move || {
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime,
            Err(error) => return drop(built.send(error)),
        };
        drop(built);
        runtime.block_on(async {
            let run = |follower: Arc<Follower>| {
                let monitor = monitor.clone();
                async move { follower.run(|| monitor.report(&follower)).await }
            };
            let mut tasks = JoinSet::from_iter(followers.iter().cloned().map(run));
            _ = stopped.await;
            let mut guards = Vec::new();
            for follower in &followers {
                guards.push(follower.stop_asking().await);
            }
            tasks.shutdown().await;
        });
        drop(end);
        runtime.shutdown_background();
        followers.iter().for_each(|follower| follower.topic().close());
    })?;
    outcome.recv().map_or(Ok(following), |error| Err(no_thread(error)))
}
