//! Makes the planned changes.

use std::time::Duration;

use super::difference::is_same;
use super::survey::Admins;
use super::view::{Change, Changes, Entry};
use crate::cli::error::{CommandError, Result};
use crate::cli::retry::retried;
use crate::client::{AdminClient, ClientError, TopicSettings};

/// How long the brokers get to learn of what the controller has accepted.
const SPREAD: Duration = Duration::from_secs(5);

/// A change that is refused does not keep the others from being made.
pub async fn all(admins: &Admins, changes: &Changes) -> Result {
    let (mut made, mut refusals) = (Vec::new(), Vec::new());
    for entry in changes.topics.iter().filter(|entry| !entry.changes.is_empty()) {
        let failures = change(admins.of(&entry.cluster), entry).await;
        if failures.is_empty() {
            made.push(entry);
        }
        for (verb, error) in failures {
            refusals.push(format!("cannot {verb} {}: {}", entry.title(), error.with_fix()));
        }
    }
    // So that a command or an app that follows at once finds them.
    let spread = async {
        for entry in made {
            while !is_visible(admins.of(&entry.cluster), entry).await {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    };
    let _ = tokio::time::timeout(SPREAD, spread).await;
    match refusals.is_empty() {
        true => Ok(()),
        false => Err(CommandError::failed(
            refusals.join("; "),
            "the rest of the plan is carried out; correct the declaration, or check the brokers \
             and this app's rights, and apply again",
        )),
    }
}

/// What failed, with a verb for it.
async fn change(admin: &AdminClient, entry: &Entry) -> Vec<(&'static str, ClientError)> {
    let (topic, mut settings, mut results) = (&entry.topic, TopicSettings::new(), Vec::new());
    for change in &entry.changes {
        match change {
            Change::Create { partitions, replication, config } => {
                let [partitions, replication] =
                    [partitions, replication].map(|it| it.unwrap_or(-1));
                let result =
                    retried(|| admin.create_topic(topic, partitions, replication, config)).await;
                results.push(("create", result));
            }
            Change::AddPartitions { to, .. } => {
                results.push(("add partitions to", retried(|| grow(admin, topic, *to)).await));
            }
            Change::Set { name, to, .. } => drop(settings.insert(name.clone(), to.clone())),
        }
    }
    // In one request, since some values are valid only together.
    if !settings.is_empty() {
        results.push((
            "change the settings of",
            retried(|| admin.configure_topic(topic, &settings)).await,
        ));
    }
    results.into_iter().filter_map(|(verb, result)| Some((verb, result.err()?))).collect()
}

/// A request whose answer was lost may have added them, and the broker refuses a second one.
async fn grow(admin: &AdminClient, topic: &str, to: i32) -> std::result::Result<(), ClientError> {
    let Err(error) = admin.grow_topic(topic, to).await else { return Ok(()) };
    match admin.describe_topic(topic).await {
        Ok(Some(shape)) if shape.partitions >= to => Ok(()),
        _ => Err(error),
    }
}

async fn is_visible(admin: &AdminClient, entry: &Entry) -> bool {
    let Ok(Some(shape)) = admin.describe_topic(&entry.topic).await else { return false };
    let settings = admin.topic_settings(&entry.topic).await.unwrap_or_default();
    entry.changes.iter().all(|change| match change {
        Change::Create { .. } => shape.is_online,
        Change::AddPartitions { to, .. } => shape.is_online && shape.partitions >= *to,
        Change::Set { name, to, .. } => settings.get(name).is_some_and(|it| is_same(it, to)),
    })
}
