//! Runs the followers of an app's control topics.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::manager::{no_thread, spawn};
use crate::monitor::Monitor;
use crate::orders::Follower;
use crate::outcome::StartError;

/// They share a thread of their own, so that an app whose consumers block tokio still tells its
/// status. They stop when the result is dropped.
pub(super) fn start(
    followers: Vec<Arc<Follower>>,
    monitor: Monitor,
) -> Result<oneshot::Sender<()>, StartError> {
    let (stop, stopped) = oneshot::channel();
    if followers.is_empty() {
        return Ok(stop);
    }
    // The runtime is built on its own thread, since dropping one inside another panics.
    let (built, outcome) = std::sync::mpsc::channel();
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
            tasks.shutdown().await;
        });
        runtime.shutdown_background();
        followers.iter().for_each(|follower| follower.topic().close());
    })?;
    outcome.recv().map_or(Ok(stop), |error| Err(no_thread(error)))
}
