//! What has to happen before a subscription group joins its consumer group.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::lookup::{Phase, Status};
use crate::recurring::keep_topic;
use crate::worker::Route;

/// After this long it joins without a task's topic, and its connection reports what is wrong.
const TOPIC_PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn has_to_wait(routes: &[Arc<Route>]) -> bool {
    routes.iter().any(|route| !route.tables.is_empty() || route.policy.options.recurring.is_some())
}

/// Calls `join` once the tasks have their topics and the tables are loaded, so that a new process
/// takes no partitions from one that can work on them. Then it goes on keeping those topics.
pub(super) async fn prepare(routes: Vec<Arc<Route>>, join: impl FnOnce()) {
    let (mut keepers, mut tries) = (JoinSet::new(), Vec::new());
    for route in routes.iter().filter(|route| route.policy.options.recurring.is_some()) {
        let (tried, first_try) = oneshot::channel();
        keepers.spawn(keep_topic(route.clone(), tried));
        tries.push(first_try);
    }
    let tried = async {
        for first_try in tries {
            let _ = first_try.await;
        }
    };
    let _ = tokio::time::timeout(TOPIC_PATIENCE, tried).await;

    for table in routes.iter().flat_map(|route| &route.tables) {
        // A table that is stuck must not hold up routes that do not need it. And only a connection
        // can tell that the brokers refuse its settings, which stops the app.
        let has_other_routes =
            routes.iter().any(|route| route.tables.iter().all(|it| !Arc::ptr_eq(it, table)));
        let may_join = |status: &Status| {
            let trouble = status.trouble.as_ref();
            status.phase == Phase::Loaded
                || trouble.is_some_and(|trouble| has_other_routes || trouble.is_unreachable)
        };
        table.wait_for(may_join).await;
    }
    join();
    keepers.join_all().await;
}
