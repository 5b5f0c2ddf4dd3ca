//! Makes the planned changes.

use std::time::Duration;

use super::admins::Admins;
use super::changes::{TopicChange, TopicPlan};
use super::difference::is_same;
use crate::client::{AdminClient, ClientError, TopicSettings};
use crate::operations::retry::retry;
use crate::operations::{OperationError, Result};

/// How long the brokers get to learn of what the controller has accepted.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(5);

/// A change that is refused does not keep the others from being made.
pub async fn all(admins: &Admins, topics: &[TopicPlan]) -> Result {
    let (mut made, mut refusals) = (Vec::new(), Vec::new());
    for entry in topics.iter().filter(|entry| !entry.changes.is_empty()) {
        let failures = change(admins.of(&entry.cluster), entry).await;
        if failures.is_empty() {
            made.push(entry);
        }
        for (verb, error) in failures {
            refusals.push(format!("cannot {verb} {}: {}", entry.title(), error.with_fix()));
        }
    }
    // Wait until the brokers show the changes, since an app may be started right after this.
    let propagation = async {
        for entry in made {
            while !is_visible(admins.of(&entry.cluster), entry).await {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    };
    let _ = tokio::time::timeout(PROPAGATION_TIMEOUT, propagation).await;
    match refusals.is_empty() {
        true => Ok(()),
        false => Err(OperationError::failed(
            refusals.join("; "),
            "the rest of the plan is carried out; correct the declaration, or check the brokers \
             and this app's rights, and apply again",
        )),
    }
}

/// Returns each failure with a verb for the error message.
async fn change(admin: &AdminClient, entry: &TopicPlan) -> Vec<(&'static str, ClientError)> {
    let (topic, mut settings, mut results) = (&entry.topic, TopicSettings::new(), Vec::new());
    for change in &entry.changes {
        match change {
            TopicChange::Create { partitions, replication, config } => {
                let [partitions, replication] =
                    [partitions, replication].map(|it| it.unwrap_or(-1));
                let result =
                    retry(|| admin.create_topic(topic, partitions, replication, config)).await;
                results.push(("create", result));
            }
            TopicChange::AddPartitions { to, .. } => {
                results.push(("add partitions to", retry(|| grow(admin, topic, *to)).await));
            }
            TopicChange::Set { name, to, .. } => drop(settings.insert(name.clone(), to.clone())),
        }
    }
    // In one request, since some values are valid only together.
    if !settings.is_empty() {
        results.push((
            "change the settings of",
            retry(|| admin.configure_topic(topic, &settings)).await,
        ));
    }
    results.into_iter().filter_map(|(verb, result)| Some((verb, result.err()?))).collect()
}

/// Adds partitions. A retry is refused if the first request succeeded, so that is checked for.
async fn grow(admin: &AdminClient, topic: &str, to: i32) -> std::result::Result<(), ClientError> {
    let Err(error) = admin.grow_topic(topic, to).await else { return Ok(()) };
    match admin.describe_topic(topic).await {
        Ok(Some(shape)) if shape.partitions >= to => Ok(()),
        _ => Err(error),
    }
}

async fn is_visible(admin: &AdminClient, entry: &TopicPlan) -> bool {
    let Ok(Some(shape)) = admin.describe_topic(&entry.topic).await else { return false };
    let settings = admin.topic_settings(&entry.topic).await.unwrap_or_default();
    entry.changes.iter().all(|change| match change {
        TopicChange::Create { .. } => shape.is_online,
        TopicChange::AddPartitions { to, .. } => shape.is_online && shape.partitions >= *to,
        TopicChange::Set { name, to, .. } => settings.get(name).is_some_and(|it| is_same(it, to)),
    })
}
