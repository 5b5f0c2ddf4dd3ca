//! Creates the topics that a scheduler keeps, and refuses ones that would lose schedules.

use std::time::Duration;

use super::Place;
use crate::client::{Storage, TopicSettings, TopicShape};
use crate::error::Result;
use crate::event::SchedulerProblem;

/// A reader that is slower than this would miss tombstones, and dispatch their schedules again.
const SHORTEST_TOMBSTONE_LIFE_MS: i64 = 60_000;

/// Gives the shape of the inbox.
pub(super) async fn prepare(place: &Place) -> Result<TopicShape> {
    let (storage, topics) = (place.storage(), &place.topics);
    let inbox = describe(storage, place.id().topic()).await?;
    let compacted = [("cleanup.policy", "compact"), ("segment.ms", "3600000")];
    let store = [
        compacted[0],
        compacted[1],
        ("segment.bytes", "67108864"),
        ("delete.retention.ms", "3600000"),
    ];
    let kept = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
    let single = TopicShape { partitions: 1, ..inbox };
    provide(place, &topics.store, inbox, &store).await?;
    provide(place, &topics.states, single, &compacted).await?;
    provide(place, &topics.invalid, single, &kept).await?;
    check_store(&topics.store, &settings(storage, &topics.store).await?)?;
    check_partitions(place, inbox).await?;
    Ok(inbox)
}

/// With another number of partitions, an id goes to another partition than its schedule did.
pub(super) async fn check_partitions(place: &Place, inbox: TopicShape) -> Result {
    let (topic, store) = (place.id().topic(), &place.topics.store);
    let (ours, theirs) = (describe(place.storage(), store).await?.partitions, inbox.partitions);
    if ours == theirs {
        return Ok(());
    }
    let fewer = if ours < theirs { store } else { topic };
    let message = format!(
        "`{topic}` has {theirs} partitions and `{store}` has {ours}, so a cancellation can miss its \
         schedule, and nothing is dispatched. To go on all the same, raise the partitions of \
         `{fewer}` to {}",
        ours.max(theirs)
    );
    place.complain(SchedulerProblem::PartitionsChanged, message.clone());
    Err(message.into())
}

pub(super) async fn describe(storage: &dyn Storage, topic: &str) -> Result<TopicShape> {
    let shape = storage.describe(topic).await;
    let shape = shape.map_err(|error| error.about(&format!("cannot describe `{topic}`")))?;
    Ok(shape.ok_or_else(|| format!("the topic `{topic}` does not exist"))?)
}

async fn settings(storage: &dyn Storage, topic: &str) -> Result<TopicSettings> {
    let subject = format!("cannot read the settings of `{topic}`");
    Ok(storage.settings(topic).await.map_err(|error| error.about(&subject))?)
}

/// A new topic is as safe as the inbox, and takes all that the inbox does with some headers more.
async fn provide(place: &Place, topic: &str, shape: TopicShape, own: &[(&str, &str)]) -> Result {
    let storage = place.storage();
    let is_there =
        async || matches!(storage.describe(topic).await, Ok(Some(shape)) if shape.is_online);
    if is_there().await {
        return Ok(());
    }
    let mut settings = settings(storage, place.id().topic()).await?;
    settings.retain(|name, value| match &**name {
        "min.insync.replicas" => true,
        "max.message.bytes" => {
            *value =
                value.parse::<i32>().unwrap_or(1 << 20).saturating_mul(2).max(2 << 20).to_string();
            true
        }
        "unclean.leader.election.enable" => std::mem::replace(value, "false".into()) == "true",
        _ => false,
    });
    settings.extend(own.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    storage.create(topic, shape, &settings).await.map_err(|error| {
        let settings =
            Vec::from_iter(settings.iter().map(|(name, value)| format!("{name}={value}")));
        format!(
            "cannot create `{topic}`: {error}; allow that, or create it with {} partitions and {}",
            shape.partitions,
            settings.join(", ")
        )
    })?;
    // The brokers learn of it a moment later.
    for _ in 0..100 {
        if is_there().await {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn check_store(store: &str, settings: &TopicSettings) -> Result<(), String> {
    let lives_long =
        |millis: &str| millis.parse().is_ok_and(|it: i64| it >= SHORTEST_TOMBSTONE_LIFE_MS);
    let rules: [(&str, &dyn Fn(&str) -> bool, &str, &str); 3] = [
        (
            "cleanup.policy",
            &|policy| policy == "compact",
            "would delete pending schedules",
            "`compact`",
        ),
        ("unclean.leader.election.enable", &|on| on != "true", "can lose schedules", "`false`"),
        ("delete.retention.ms", &lives_long, "can bring retired schedules back", "60000 or more"),
    ];
    for (name, is_safe, harm, fix) in rules {
        if let Some(value) = settings.get(name).filter(|value| !is_safe(value)) {
            return Err(format!("`{store}` has `{name}={value}`, which {harm}; set it to {fix}"));
        }
    }
    Ok(())
}
