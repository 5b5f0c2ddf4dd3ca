//! Creates a task's topic, without which the group would give the task to nobody.

use std::sync::Arc;
use std::time::{Duration, Instant};

use karafka_rules::Declaration;
use tokio::sync::oneshot;

use crate::client::{ClientError, Code, TopicShape};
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
    loop {
        // A topic that cannot be described is for the route's connection to report.
        if let Ok(None) = route.storage.describe(&route.topic).await
            && let Err(error) = create(&route).await
            && reports.admits((), Instant::now())
        {
            log_line!(
                warn,
                topic = route.topic.to_string(),
                "cannot create the task's topic: {}; allow that, or run `topics apply`",
                Escaped(&error.text)
            );
        }
        drop(tried.take());
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

async fn create(route: &Route) -> Result<(), ClientError> {
    let (storage, topic) = (&route.storage, &*route.topic);
    let shape = TopicShape { id: [0, 0], partitions: 1, replication: -1, is_online: true };
    let mut settings = declaration().config;
    // Only closed segments are compacted. Serverless brokers refuse this setting.
    settings.insert("segment.ms".into(), "3600000".into());
    match storage.create(topic, shape, &settings).await {
        Err(ClientError {
            code: Code::INVALID_CONFIG | Code::POLICY_VIOLATION | Code::INVALID_REQUEST,
            ..
        }) => storage.create(topic, shape, &declaration().config).await,
        created => created,
    }?;
    // A new topic takes a moment to appear in the brokers' metadata.
    for _ in 0..40 {
        if matches!(storage.describe(topic).await, Ok(Some(shape)) if shape.is_online) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
