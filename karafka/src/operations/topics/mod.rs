//! Brings the topics of each cluster to their declared state.

mod admins;
mod apply;
mod changes;
mod desired;
mod difference;

use serde::Serialize;

use self::admins::Admins;
pub use self::changes::{TopicChange, TopicPlan, TopicRole};
use super::selection::select_named;
use super::{Context, Deadline, Result};

#[derive(Serialize)]
pub struct TopicsPlan {
    pub topics: Vec<TopicPlan>,
    #[serde(skip)]
    admins: Admins,
}

/// Compares the named topics, or all of the app's if none is named, with their declarations.
pub async fn plan(
    context: &Context<'_>,
    names: &[String],
    deadline: Deadline,
) -> Result<TopicsPlan> {
    let desired =
        select_named("topic", "topic", names, desired::all(context.plan), |it| &it.topic)?;
    let admins = Admins::connect(context, &desired)?;
    let topics = deadline.bound("the topics are not described", admins.compare(&desired)).await?;
    Ok(TopicsPlan { topics, admins })
}

impl TopicsPlan {
    pub fn is_empty(&self) -> bool {
        self.topics.iter().all(|entry| entry.changes.is_empty())
    }

    pub async fn apply(&self, deadline: Deadline) -> Result {
        let unfinished = "not all changes are confirmed; `topics plan` shows what is left";
        deadline.bound(unfinished, apply::all(&self.admins, &self.topics)).await
    }
}
