//! Orders from code: an app's own admin page, or a test.

use std::time::Duration;

use karafka_rules::RouteKind;

use super::follower::Follower;
use super::format::{Action, TopicReset, topic_id};
use super::sender::user;
use super::topic::retrying;
use crate::text::Escaped;

/// As long as the commands wait.
const PATIENCE: Duration = Duration::from_secs(30);

/// An order to all processes of a consumer group, like those of the commands with these names.
///
/// Topics go by their names on the broker. Give it with [`AppHandle::order`](crate::AppHandle::order).
#[derive(Clone, Debug)]
#[must_use = "an order does nothing until it is given"]
pub struct ControlOrder {
    topic: String,
    partition: Option<i32>,
    kind: Kind,
    by: Option<String>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Pause(Option<Duration>),
    Resume,
    Retry,
    Skip(i64),
    Reset(i64),
}

/// An order was not carried out in full. It displays as the cause and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", Escaped(.0))]
pub struct OrderError(String);

impl ControlOrder {
    fn new(topic: impl AsRef<str>, kind: Kind) -> Self {
        Self { topic: topic.as_ref().into(), partition: None, kind, by: None }
    }

    /// Hands out no more of the topic's messages until it is resumed, through restarts too.
    pub fn pause(topic: impl AsRef<str>) -> Self {
        Self::new(topic, Kind::Pause(None))
    }

    /// A [`pause`](Self::pause) that ends by itself.
    pub fn pause_for(topic: impl AsRef<str>, duration: Duration) -> Self {
        Self::new(topic, Kind::Pause(Some(duration)))
    }

    /// Ends a pause.
    pub fn resume(topic: impl AsRef<str>) -> Self {
        Self::new(topic, Kind::Resume)
    }

    /// Ends the topic's backoffs now.
    pub fn retry(topic: impl AsRef<str>) -> Self {
        Self::new(topic, Kind::Retry)
    }

    /// Finishes one message that is stuck, and keeps a copy of it.
    pub fn skip(topic: impl AsRef<str>, partition: i32, offset: i64) -> Self {
        Self::new(topic, Kind::Skip(offset)).partition(partition)
    }

    /// Has a partition go on from this offset, or from the nearer end of its log.
    pub fn reset(topic: impl AsRef<str>, partition: i32, offset: i64) -> Self {
        Self::new(topic, Kind::Reset(offset)).partition(partition)
    }

    /// Only for this partition of the topic.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Whom the record of orders names, in place of the process's `user@host`.
    pub fn by(self, name: impl AsRef<str>) -> Self {
        Self { by: Some(name.as_ref().into()), ..self }
    }

    /// Gives it to `group`, which must be that of one of these followers.
    pub(crate) async fn give(
        self,
        group: &str,
        followers: &[std::sync::Arc<Follower>],
    ) -> Result<(), OrderError> {
        let Self { topic, partition, kind, by } = self;
        let of_group = || followers.iter().filter(|it| it.topic().group() == group);
        let Some((follower, route)) = of_group().find_map(|it| Some((it, it.route(&topic)?)))
        else {
            return Err(OrderError(match of_group().next() {
                Some(_) => {
                    format!("no route of `{group}` reads `{topic}`; use its name on the broker")
                }
                None => format!(
                    "no group `{group}` takes orders; use its name on the broker, leave the \
                     setting `control` on, and give orders while the app runs"
                ),
            }));
        };
        if route.policy.options.kind == RouteKind::Scheduler && !matches!(kind, Kind::Retry) {
            return Err(OrderError(format!(
                "`{topic}` belongs to a scheduler, which takes only `retry`"
            )));
        }

        let control = follower.topic();
        let failed = |name: &str, error: crate::client::ClientError| {
            OrderError(format!("cannot use `{name}`: {}", error.with_fix()))
        };
        let shape = retrying(|| control.storage.describe(&topic)).await;
        let shape = shape.map_err(|error| failed(&topic, error))?;
        let partitions = shape.map_or(0, |shape| shape.partitions);
        if let Some(unknown) = partition.filter(|it| !(0..partitions).contains(it)) {
            return Err(OrderError(format!(
                "`{topic}` has no partition {unknown}; it has {partitions}"
            )));
        }
        let (topic_id, number) =
            (shape.as_ref().map(topic_id).unwrap_or_default(), partition.unwrap_or(0));
        let action = match kind {
            Kind::Skip(offset @ ..0) | Kind::Reset(offset @ ..0) => {
                return Err(OrderError(format!(
                    "the offset {offset} is negative; give one from 0 up"
                )));
            }
            Kind::Pause(duration) => Action::pause(topic, partition, duration),
            Kind::Resume => Action::Resume { topic, partition },
            Kind::Retry => Action::Retry { topic, partition },
            Kind::Skip(offset) => Action::Skip { topic, topic_id, partition: number, offset },
            Kind::Reset(offset) => Action::Reset {
                topics: vec![TopicReset { topic, topic_id, offsets: vec![(number, offset)] }],
            },
        };
        let given = control.give(&by.unwrap_or_else(user), action, PATIENCE).await;
        match given.map_err(|error| failed(control.name(), error))?.failure() {
            Some((cause, fix)) => Err(OrderError(format!("{cause}; {fix}"))),
            None => Ok(()),
        }
    }
}
