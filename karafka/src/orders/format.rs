//! The records of a control topic's first partition. Later releases must read all of this.

use std::fmt;
use std::time::Duration;

use karafka_rules::format_duration;
use serde::{Deserialize, Serialize};

use crate::client::TopicShape;
use crate::sync::unique_name;

/// A reader ignores records of another version, and types and fields that it does not know.
pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub body: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Entry {
    Order(Order),
    Answer(Answer),
    Closed(Closed),
    StatusRequest(StatusRequest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub id: String,
    pub by: String,
    /// In milliseconds since 1970.
    pub at: i64,
    #[serde(flatten)]
    pub action: Action,
}

/// Without a partition, an action is for all of the topic's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Action {
    Pause { topic: String, partition: Option<i32>, for_millis: Option<u64> },
    Resume { topic: String, partition: Option<i32> },
    Retry { topic: String, partition: Option<i32> },
    Skip { topic: String, topic_id: String, partition: i32, offset: i64 },
    Reset { topics: Vec<TopicReset> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicReset {
    pub topic: String,
    pub topic_id: String,
    /// Each partition with its new offset.
    pub offsets: Vec<(i32, i64)>,
}

/// One partition of a skip or a reset.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub topic: &'a str,
    pub topic_id: &'a str,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Answer {
    pub order: String,
    pub process: String,
    pub host: String,
    pub results: Vec<PartitionResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartitionResult {
    pub topic: String,
    pub partition: i32,
    pub state: State,
    /// Where the partition stood before a reset.
    pub from: Option<i64>,
    /// Where the copy of a skipped message is.
    pub kept: Option<Kept>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// Whoever holds the partition hands out no message until the order has ended.
    Begun,
    Done,
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// The sender waits no longer, so nothing more of the order may begin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Closed {
    pub order: String,
    /// All answers that the sender waited for have come.
    pub complete: bool,
    /// The client ids of the members that did not answer.
    pub silent: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StatusRequest {
    pub at: i64,
    /// The partition of the control topic that takes the reports.
    pub reply_to: i32,
}

impl Entry {
    /// Compaction keeps one record for each key, so only status requests share theirs.
    pub fn key(&self) -> String {
        match self {
            Self::Order(order) => format!("order/{}", order.id),
            Self::Answer(answer) => format!("answer/{}/{}", answer.order, unique_name()),
            Self::Closed(closed) => format!("closed/{}", closed.order),
            Self::StatusRequest(_) => "status".into(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { version: VERSION, body: self }).expect("it is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let Versioned { version, body } = serde_json::from_slice(bytes).ok()?;
        (version == VERSION).then_some(body)
    }
}

pub(super) fn kept_key(order: &str) -> String {
    format!("kept/{order}")
}

/// Tells a topic from an earlier one of its name. All zeros where the brokers have no ids.
pub(crate) fn topic_id(shape: &TopicShape) -> String {
    format!("{:016x}{:016x}", shape.id[0], shape.id[1])
}

impl Action {
    pub fn pause(topic: String, partition: Option<i32>, duration: Option<Duration>) -> Self {
        let for_millis = duration.map(|it| it.as_millis().try_into().unwrap_or(u64::MAX));
        Self::Pause { topic, partition, for_millis }
    }

    /// What a pause, a resume or a retry is for. Each process carries those out for itself.
    pub(super) fn scope(&self) -> Option<(&str, Option<i32>)> {
        match self {
            Self::Pause { topic, partition, .. }
            | Self::Resume { topic, partition }
            | Self::Retry { topic, partition } => Some((topic, *partition)),
            Self::Skip { .. } | Self::Reset { .. } => None,
        }
    }

    /// The partitions of a skip or a reset, each of which one owner must carry out once.
    pub(super) fn targets(&self) -> Vec<Target<'_>> {
        match self {
            &Self::Skip { ref topic, ref topic_id, partition, offset } => {
                vec![Target { topic, topic_id, partition, offset }]
            }
            Self::Reset { topics } => topics.iter().flat_map(TopicReset::targets).collect(),
            Self::Pause { .. } | Self::Resume { .. } | Self::Retry { .. } => Vec::new(),
        }
    }
}

impl TopicReset {
    fn targets(&self) -> impl Iterator<Item = Target<'_>> {
        let Self { topic, topic_id, offsets } = self;
        offsets.iter().map(move |&(partition, offset)| Target {
            topic,
            topic_id,
            partition,
            offset,
        })
    }
}

/// It still has to be escaped.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = self.scope().map_or_else(String::new, |(topic, partition)| match partition {
            Some(partition) => format!("{topic}/{partition}"),
            None => topic.into(),
        });
        match self {
            Self::Pause { for_millis: Some(millis), .. } => {
                let time = format_duration(Duration::from_millis(*millis));
                write!(f, "pause {scope} for {time}")
            }
            Self::Pause { .. } => write!(f, "pause {scope}"),
            Self::Resume { .. } => write!(f, "resume {scope}"),
            Self::Retry { .. } => write!(f, "retry {scope}"),
            Self::Skip { topic, partition, offset, .. } => {
                write!(f, "skip {topic}/{partition} at {offset}")
            }
            Self::Reset { .. } => match &self.targets()[..] {
                [it] => write!(f, "reset {}/{} to {}", it.topic, it.partition, it.offset),
                all => write!(f, "reset {} partitions", all.len()),
            },
        }
    }
}
