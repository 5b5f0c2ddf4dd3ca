//! Creates the topics that the runtime keeps for a route, and refuses ones that would lose records.

use std::time::Duration;

use super::storage::Storage;
use crate::client::{Code, TopicSettings, TopicShape};
use crate::error::Result;
use crate::event::log_line;

/// The settings of a store: a topic whose latest record for each key is what counts.
pub(crate) const STORE: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "3600000"),
    ("segment.bytes", "67108864"),
    ("delete.retention.ms", "3600000"),
];
/// A reader that is slower than this would miss tombstones, and take deleted records for live ones.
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

/// A legal name for a topic, although `stem` has a group's id in it, which may be any text.
pub(crate) fn name(stem: &str, suffix: &str) -> String {
    const LONGEST: usize = 249;
    let mut name = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !".-_".contains(c), "-");
    if name != stem || name.len() + suffix.len() > LONGEST {
        // Two groups must not end up with one name.
        let checksum = format!("-{:08x}", crc32fast::hash(stem.as_bytes()));
        name.truncate(LONGEST.saturating_sub(suffix.len() + checksum.len()));
        name += &checksum;
    }
    name + suffix
}

pub(crate) async fn find(storage: &dyn Storage, topic: &str) -> Result<Option<TopicShape>> {
    let shape = storage.describe(topic).await;
    Ok(shape.map_err(|error| error.about(&format!("cannot describe `{topic}`")))?)
}

pub(crate) async fn describe(storage: &dyn Storage, topic: &str) -> Result<TopicShape> {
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

/// Creates `topic` if it is missing: as durable as `source`, if it has one, and with room for
/// larger records.
pub(crate) async fn provide(
    storage: &dyn Storage,
    source: Option<&str>,
    topic: &str,
    shape: TopicShape,
    own: &[(&str, &str)],
) -> Result {
    let is_there =
        async || matches!(storage.describe(topic).await, Ok(Some(shape)) if shape.is_online);
    if is_there().await {
        return Ok(());
    }
    let inherited = match source {
        Some(source) => settings(storage, source).await?,
        None => TopicSettings::new(),
    };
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
/// For `max.message.bytes`, the source's value is tried first. `check_store` checks the result.
async fn create(
    storage: &dyn Storage,
    topic: &str,
    shape: TopicShape,
    wanted: &TopicSettings,
    source: &TopicSettings,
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
        let smaller = source.get(SIZE).filter(|size| name == SIZE && value.as_ref() != Some(size));
        settings.extend(smaller.map(|size| (SIZE.to_owned(), size.clone())));
    }
    if settings != *wanted {
        let refused = list(&|name, value| settings.get(name) != Some(value));
        log_line!(warn, topic = topic, "the broker took `{topic}` only without {refused}");
    }
    Ok(())
}

/// `what` it holds is a plural noun.
pub(crate) async fn check_store(storage: &dyn Storage, store: &str, what: &str) -> Result {
    let settings = settings(storage, store).await?;
    // Some brokers have -1 for tombstones that stay for ever.
    let lives_long = |millis: &str| {
        millis.parse().is_ok_and(|it: i64| it == -1 || it >= SHORTEST_TOMBSTONE_LIFE_MS)
    };
    type IsSafe<'a> = &'a dyn Fn(&str) -> bool;
    let rules: [(&str, IsSafe<'_>, String, &str); 3] = [
        (
            "cleanup.policy",
            &|policy| policy == "compact",
            format!("would delete pending {what}"),
            "`compact`",
        ),
        (
            "unclean.leader.election.enable",
            &|on| on != "true",
            format!("can lose {what}"),
            "`false`",
        ),
        (
            "delete.retention.ms",
            &lives_long,
            format!("can bring retired {what} back"),
            "60000 or more",
        ),
    ];
    for (name, is_safe, harm, fix) in rules {
        if let Some(value) = settings.get(name).filter(|value| !is_safe(value)) {
            Err(format!("`{store}` has `{name}={value}`, which {harm}; set it to {fix}"))?;
        }
    }
    Ok(())
}
