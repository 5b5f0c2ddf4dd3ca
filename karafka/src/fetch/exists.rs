//! Asks any broker whether a topic exists. librdkafka asks only the one named as the controller.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Notify;

use super::{Hooks, KafkaFetcher};
use crate::client::ClientError;
use crate::machine::Budget;
use crate::properties::Properties;

/// Waits until a broker answers.
pub(crate) async fn topic_exists(consumer: &Properties, topic: &str) -> Result<bool, ClientError> {
    let checked = Arc::<Notify>::default();
    let fetcher = KafkaFetcher::start(consumer, Budget::new(0), Hooks::notifying(&checked))?;
    fetcher.shared().watch_topics(vec![topic.into()]);
    let since = Instant::now();
    while !fetcher.shared().poll_topics(since) {
        checked.notified().await;
    }
    let error = fetcher.shared().lock().topics.errors.get(topic).copied();
    match error {
        Some(code) if code.is_unknown_topic() => Ok(false),
        Some(code) => Err(code.into()),
        None => Ok(true),
    }
}
