//! Creates a task's topic, without which the group would give the task to nobody.

use std::sync::Arc;
use std::time::{Duration, Instant};

use karafka_rules::Declaration;
use tokio::sync::oneshot;

use crate::client::TopicShape;
use crate::cluster::own_topics::{STORE, provide};
use crate::event::log_line;
use crate::text::Escaped;
use crate::time::Throttle;
use crate::worker::Route;

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// What `topics apply` creates, too.
pub(crate) fn declaration() -> Declaration {
    let config = [("cleanup.policy".to_owned(), "compact".to_owned())].into();
    Declaration { partitions: Some(1), replication: None, config }
}

/// Creates the topic whenever it is missing. `tried` is dropped after the first try.
pub(crate) async fn keep_topic(route: Arc<Route>, tried: oneshot::Sender<()>) {
    let (mut tried, mut reports) = (Some(tried), Throttle::default());
    let shape = TopicShape { id: [0, 0], partitions: 1, replication: -1, is_online: true };
    loop {
        // A topic that cannot be described is for the route's connection to report.
        if let Ok(None) = route.storage.describe(&route.topic).await
            && let Err(error) =
                provide(&*route.storage, None, &route.topic, shape, &STORE[..2]).await
            && reports.admits((), Instant::now())
        {
            let (topic, cause) = (route.topic.to_string(), error.to_string());
            log_line!(warn, topic = topic, "{}, as `topics apply` does", Escaped(&cause));
        }
        drop(tried.take());
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}
