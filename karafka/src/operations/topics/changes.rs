//! The planned changes of one topic.

use serde::Serialize;

use crate::client::TopicSettings;

#[derive(Serialize)]
pub struct TopicPlan {
    pub cluster: Option<String>,
    pub topic: String,
    pub exists: bool,
    pub state: TopicRole,
    pub changes: Vec<TopicChange>,
    pub impossible: Vec<String>,
    pub warnings: Vec<String>,
}

/// What the route table asks of a topic.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TopicRole {
    Declared,
    DeadLetters,
    Undeclared,
    Control,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum TopicChange {
    Create { partitions: Option<i32>, replication: Option<i32>, config: TopicSettings },
    AddPartitions { from: i32, to: i32 },
    Set { name: String, from: String, to: String },
}

impl TopicPlan {
    pub fn title(&self) -> String {
        match &self.cluster {
            Some(cluster) => format!("{} (cluster {cluster})", self.topic),
            None => self.topic.clone(),
        }
    }
}
