//! Creates the topics that a scheduler keeps, and refuses ones that would lose schedules.

use std::time::Duration;

use super::Place;
use crate::client::{Storage, TopicId, TopicSettings, TopicShape};
use crate::error::Result;
use crate::event::SchedulerProblemKind;

/// A reader that is slower than this would miss tombstones, and dispatch their schedules again.
const SHORTEST_TOMBSTONE_LIFE_MS: i64 = 60_000;

/// What a scheduler has loaded from. If any of it changes, its memory and position are void.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub inbox: TopicId,
    store: TopicId,
    partitions: i32,
}

impl Place {
    pub(super) async fn has_layout(&self, layout: Layout) -> Result<bool> {
        let is_same = async |topic, id| -> Result<bool> {
            let shape = find(self.storage(), topic).await?;
            Ok(shape.is_some_and(|shape| (shape.id, shape.partitions) == (id, layout.partitions)))
        };
        let inbox = is_same(self.id().topic(), layout.inbox);
        Ok(tokio::try_join!(inbox, is_same(&self.topics.store, layout.store))? == (true, true))
    }

    pub(super) async fn check_layout(&self, layout: Layout) -> Result {
        if self.has_layout(layout).await? {
            return Ok(());
        }
        let (inbox, store) = (self.id().topic(), &self.topics.store);
        Err(format!("`{inbox}` or `{store}` was deleted or got more partitions, so it loads again")
            .into())
    }
}

pub(super) async fn prepare(place: &Place) -> Result<Layout> {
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
    let store = describe(storage, &topics.store).await?;
    check_partitions(place, store.partitions, inbox.partitions)?;
    Ok(Layout { inbox: inbox.id, store: store.id, partitions: inbox.partitions })
}

/// With another number of partitions, an id goes to another partition than its schedule did.
fn check_partitions(place: &Place, ours: i32, theirs: i32) -> Result {
    let (topic, store) = (place.id().topic(), &place.topics.store);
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
    place.complain(SchedulerProblemKind::PartitionsChanged, message.clone());
    Err(message.into())
}

async fn find(storage: &dyn Storage, topic: &str) -> Result<Option<TopicShape>> {
    let shape = storage.describe(topic).await;
    Ok(shape.map_err(|error| error.about(&format!("cannot describe `{topic}`")))?)
}

async fn describe(storage: &dyn Storage, topic: &str) -> Result<TopicShape> {
    Ok(find(storage, topic).await?.ok_or_else(|| format!("the topic `{topic}` does not exist"))?)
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
    type IsSafe<'a> = &'a dyn Fn(&str) -> bool;
    let rules: [(&str, IsSafe<'_>, &str, &str); 3] = [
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
