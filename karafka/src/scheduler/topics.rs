//! Creates the topics that a scheduler keeps, and refuses ones that would lose schedules.

use std::time::Duration;

use super::store::same_topic;
use super::{HEARTBEAT, SchedulerContext};
use crate::client::{Code, TopicId, TopicSettings, TopicShape};
use crate::cluster::Storage;
use crate::error::{Error, Result};
use crate::event::{SchedulerProblemKind, log_line};

/// A reader that is slower than this would miss tombstones, and dispatch their schedules again.
const SHORTEST_TOMBSTONE_LIFE_MS: i64 = 60_000;
/// The settings that a topic can do without, those that matter least first.
const DISPENSABLE: [&str; 8] = [
    "segment.ms",
    "segment.bytes",
    "delete.retention.ms",
    "unclean.leader.election.enable",
    "retention.bytes",
    "max.message.bytes",
    "min.insync.replicas",
    "retention.ms",
];

/// Identifies the topics that a scheduler loaded from. Any change voids its memory and position.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub inbox: TopicId,
    store: TopicId,
    partitions: i32,
}

impl SchedulerContext {
    /// Fills in topic ids that were unknown. `None` if a topic was deleted, recreated or resized.
    pub(super) async fn refresh(&self, layout: Layout) -> Result<Option<Layout>> {
        let id_of = async |topic, known| -> Result<Option<TopicId>> {
            let shape = find(self.storage(), topic).await?;
            let shape = shape.filter(|shape| shape.partitions == layout.partitions);
            Ok(shape.and_then(|shape| same_topic(known, shape.id)))
        };
        let inbox = id_of(self.id().topic(), layout.inbox);
        let (inbox, store) = tokio::try_join!(inbox, id_of(&self.topics.store, layout.store))?;
        Ok(inbox.zip(store).map(|(inbox, store)| Layout { inbox, store, ..layout }))
    }

    /// Abandons `write` if the layout changes, since a write to a deleted store would hang.
    pub(super) async fn unless_changed<T, E: Into<Error>>(
        &self,
        layout: Layout,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let change = async {
            tokio::time::sleep(HEARTBEAT).await;
            while !matches!(self.refresh(layout).await, Ok(None)) {
                tokio::time::sleep(HEARTBEAT).await;
            }
        };
        tokio::select! {
            written = write => written.map_err(Into::into),
            () = change => Err(self.changed()),
        }
    }

    pub(super) async fn check_layout(&self, layout: Layout) -> Result<Layout> {
        self.refresh(layout).await?.ok_or_else(|| self.changed())
    }

    fn changed(&self) -> Error {
        let (inbox, store) = (self.id().topic(), &self.topics.store);
        format!("`{inbox}` or `{store}` was deleted or got more partitions, so it loads again")
            .into()
    }
}

pub(super) async fn prepare(context: &SchedulerContext) -> Result<Layout> {
    let (storage, topics) = (context.storage(), &context.topics);
    let inbox = describe(storage, context.id().topic()).await?;
    let compacted = [("cleanup.policy", "compact"), ("segment.ms", "3600000")];
    let store = [
        compacted[0],
        compacted[1],
        ("segment.bytes", "67108864"),
        ("delete.retention.ms", "3600000"),
    ];
    let kept = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
    let single = TopicShape { partitions: 1, ..inbox };
    provide(context, &topics.store, inbox, &store).await?;
    provide(context, &topics.states, single, &compacted).await?;
    provide(context, &topics.invalid, single, &kept).await?;
    check_store(&topics.store, &settings(storage, &topics.store).await?)?;
    let store = describe(storage, &topics.store).await?;
    check_partitions(context, store.partitions, inbox.partitions)?;
    Ok(Layout { inbox: inbox.id, store: store.id, partitions: inbox.partitions })
}

/// If the partition counts differ, a cancellation can hash to another partition than its schedule.
fn check_partitions(context: &SchedulerContext, ours: i32, theirs: i32) -> Result {
    let (topic, store) = (context.id().topic(), &context.topics.store);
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
    context.complain(SchedulerProblemKind::PartitionsChanged, message.clone());
    Err(message.into())
}

async fn find(storage: &dyn Storage, topic: &str) -> Result<Option<TopicShape>> {
    let shape = storage.describe(topic).await;
    Ok(shape.map_err(|error| error.about(&format!("cannot describe `{topic}`")))?)
}

async fn describe(storage: &dyn Storage, topic: &str) -> Result<TopicShape> {
    Ok(find(storage, topic).await?.ok_or_else(|| format!("the topic `{topic}` does not exist"))?)
}

/// The topic configs that the broker reveals. Some hosted services hide some or all of them.
async fn settings(storage: &dyn Storage, topic: &str) -> Result<TopicSettings> {
    match storage.settings(topic).await {
        Ok(settings) => Ok(settings.into_iter().filter(|(_, value)| !value.is_empty()).collect()),
        Err(error) if error.code == Code::UNSUPPORTED_FEATURE => Ok(TopicSettings::new()),
        Err(error) => Err(error.about(&format!("cannot read the settings of `{topic}`")).into()),
    }
}

/// Creates `topic` if it is missing: as durable as the inbox, and with room for larger records.
async fn provide(
    context: &SchedulerContext,
    topic: &str,
    shape: TopicShape,
    own: &[(&str, &str)],
) -> Result {
    let storage = context.storage();
    let is_there =
        async || matches!(storage.describe(topic).await, Ok(Some(shape)) if shape.is_online);
    if is_there().await {
        return Ok(());
    }
    let inherited = settings(storage, context.id().topic()).await?;
    let mut settings = inherited.clone();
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
    create(storage, topic, shape, &settings, &inherited).await?;
    // A new topic takes a moment to appear in the brokers' metadata.
    for _ in 0..100 {
        if is_there().await {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Serverless brokers fix or cap many configs, so a refused one is left to the broker's default.
/// For `max.message.bytes`, the inbox's value is tried first. `check_store` checks the result.
async fn create(
    storage: &dyn Storage,
    topic: &str,
    shape: TopicShape,
    wanted: &TopicSettings,
    inbox: &TopicSettings,
) -> Result {
    const SIZE: &str = "max.message.bytes";
    let list = |keeps: &dyn Fn(&str, &String) -> bool| {
        let kept = wanted.iter().filter(|(name, value)| keeps(name, value));
        Vec::from_iter(kept.map(|(name, value)| format!("{name}={value}"))).join(", ")
    };
    let mut settings = wanted.clone();
    while let Err(error) = storage.create(topic, shape, &settings).await {
        let mut left = DISPENSABLE.into_iter().filter(|name| settings.contains_key(*name));
        let refused = left.clone().find(|name| error.text.contains(name)).or_else(|| left.next());
        let may_be_a_setting = matches!(
            error.code,
            Code::INVALID_CONFIG | Code::POLICY_VIOLATION | Code::INVALID_REQUEST
        );
        let Some(name) = refused.filter(|_| may_be_a_setting) else {
            let (partitions, wanted) = (shape.partitions, list(&|_, _| true));
            let fix = format!("allow that, or create it with {partitions} partitions and {wanted}");
            return Err(format!("cannot create `{topic}`: {error}; {fix}").into());
        };
        let value = settings.remove(name);
        let smaller = inbox.get(SIZE).filter(|size| name == SIZE && value.as_ref() != Some(size));
        settings.extend(smaller.map(|size| (SIZE.to_owned(), size.clone())));
    }
    if settings != *wanted {
        let refused = list(&|name, value| settings.get(name) != Some(value));
        log_line!(warn, topic = topic, "the broker took `{topic}` only without {refused}");
    }
    Ok(())
}

fn check_store(store: &str, settings: &TopicSettings) -> Result<(), String> {
    // Some brokers have -1 for tombstones that stay for ever.
    let lives_long = |millis: &str| {
        millis.parse().is_ok_and(|it: i64| it == -1 || it >= SHORTEST_TOMBSTONE_LIFE_MS)
    };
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
