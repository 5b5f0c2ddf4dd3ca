//! Moves the committed offsets of a stopped group, or orders a running one to move.

mod partition;

use karafka_rules::{RouteKind, one_of};
use serde::Serialize;

pub use self::partition::PartitionReset;
use super::group_offsets::{GroupOffsets, PartitionOffsets, TopicOffsets};
use super::orders::{Action, OrderPlan};
use super::retry::until_online;
use super::selection::SelectedRoute;
use super::{Context, Deadline, OperationError, Position, Result, Selection};
use crate::client::Entry;
use crate::orders::{TopicReset, topic_id};

const SCHEDULER: &str =
    "a scheduler's store records how far its inbox is read, so the group's offsets have no effect";

pub struct ResetRequest {
    /// It must select routes of one group only.
    pub selection: Selection,
    pub to: Position,
    /// Empty for all partitions of each topic.
    pub partitions: Vec<i32>,
}

#[derive(Serialize)]
pub struct ResetPlan {
    pub group: String,
    pub position: String,
    pub partitions: Vec<PartitionReset>,
    pub left_out: Vec<LeftOutTopic>,
    /// The group has members, so the owners of the partitions move them.
    pub live: bool,
    /// What they are told.
    #[serde(skip)]
    pub order: Option<OrderPlan>,
    /// What to commit, for each subscription group.
    #[serde(skip)]
    commits: Vec<(GroupOffsets, Vec<Entry>)>,
}

#[derive(Serialize)]
pub struct LeftOutTopic {
    pub topic: String,
    pub reason: &'static str,
}

impl ResetPlan {
    pub async fn apply(&self, deadline: Deadline) -> Result {
        if let Some(order) = &self.order {
            return order.apply(deadline).await.map(drop);
        }
        let unfinished = "the new offsets are not acknowledged, though they may have been stored";
        for (group, offsets) in &self.commits {
            deadline.bound(unfinished, group.commit(offsets)).await?;
        }
        Ok(())
    }
}

impl ResetRequest {
    pub async fn plan(&self, context: &Context<'_>, deadline: Deadline) -> Result<ResetPlan> {
        let selected = context.routes.select(&self.selection)?;
        let mut groups = Vec::from_iter(selected.iter().map(SelectedRoute::group));
        groups.dedup();
        let [group] = groups[..] else {
            let fix = format!("pass one `--group`, with {}", one_of(&groups));
            return Err(OperationError::invalid("a reset moves one group at a time", fix));
        };
        let (schedulers, selected): (Vec<_>, Vec<_>) =
            selected.into_iter().partition(|it| it.route.options.kind == RouteKind::Scheduler);
        if selected.is_empty() {
            let fix = "choose another route; `schedules cancel` removes a schedule";
            return Err(OperationError::invalid(
                format!("there is nothing to reset: {SCHEDULER}"),
                fix,
            ));
        }
        let left_out = |it: &SelectedRoute<'_>| LeftOutTopic {
            topic: it.route.topic.clone(),
            reason: SCHEDULER,
        };
        let mut reset = ResetPlan {
            group: group.into(),
            position: self.to.to_string(),
            partitions: Vec::new(),
            left_out: schedulers.iter().map(left_out).collect(),
            live: false,
            order: None,
            commits: Vec::new(),
        };
        let planning = self.add_partitions(context, &selected, &mut reset);
        deadline.bound("the offsets are not read", planning).await.map(|()| reset)
    }

    async fn add_partitions(
        &self,
        context: &Context<'_>,
        selected: &[SelectedRoute<'_>],
        reset: &mut ResetPlan,
    ) -> Result {
        let (mut logs, mut topics) = (Vec::new(), Vec::new());
        for routes in selected.chunk_by(SelectedRoute::shares_connection) {
            let group = GroupOffsets::open(context, routes[0].subscription, &reset.group)?;
            let mut partitions = Vec::new();
            let is_online = |topics: &Vec<TopicOffsets<'_>>| {
                (topics.iter().flat_map(|it| &it.partitions))
                    .all(|it| it.log.is_some() || !self.moves(it))
            };
            for topic in until_online(|| group.topic_offsets(routes), is_online).await? {
                if topic.partitions.is_empty() {
                    let reason = "the cluster has no such topic";
                    reset.left_out.push(LeftOutTopic { topic: topic.topic, reason });
                    continue;
                }
                self.check_partitions(&topic)?;
                partitions.extend(topic.partitions);
            }
            partitions.retain(|it| self.moves(it));
            if reset.commits.is_empty() {
                // The embedded broker describes no groups, and is reached only from a running app.
                let is_embedded = context.is_embedded(routes[0].subscription);
                reset.live = is_embedded || group.has_members().await?;
                if reset.live && !context.takes_orders(routes[0].subscription) {
                    return Err(group.has_members_error());
                }
            }
            let mut offsets = Vec::new();
            for (current, asked) in partitions.iter().zip(group.locate(self.to, &partitions).await?)
            {
                let log = current.require_log()?;
                let planned = PartitionReset::new(current, log.clone(), self.to, asked, reset.live);
                offsets.push(planned.commit());
                reset.partitions.push(planned);
                logs.push(log);
            }
            for planned in offsets.chunk_by(|a, b| a.topic == b.topic).filter(|_| reset.live) {
                let topic = planned[0].topic.to_string();
                let topic_id =
                    group.reader.describe(&topic).await?.as_ref().map(topic_id).unwrap_or_default();
                let offsets = planned.iter().map(|it| (it.partition, it.offset)).collect();
                topics.push(TopicReset { topic, topic_id, offsets });
            }
            reset.commits.push((group, offsets));
        }
        if reset.partitions.is_empty() {
            let missing = reset.left_out.iter().filter(|it| it.reason != SCHEDULER);
            let missing = one_of(&Vec::from_iter(missing.map(|it| it.topic.as_str())));
            return Err(OperationError::failed(
                format!("there is nothing to reset: the cluster has no topic {missing}"),
                "give this command the settings that the app runs with",
            ));
        }
        if reset.live {
            let action = Action::Reset { topics };
            reset.order = Some(OrderPlan::new(context, selected[0].subscription, action)?);
        }
        self.to.check("to", &logs)
    }

    fn moves(&self, current: &PartitionOffsets) -> bool {
        self.partitions.is_empty() || self.partitions.contains(&current.partition)
    }

    fn check_partitions(
        &self,
        TopicOffsets { topic, partitions, .. }: &TopicOffsets<'_>,
    ) -> Result {
        match self.partitions.iter().find(|&&wanted| wanted as usize >= partitions.len()) {
            Some(unknown) => Err(OperationError::invalid(
                format!("--partition: `{topic}` has no partition {unknown}"),
                format!(
                    "give one below {}, or choose other topics with `--topic`",
                    partitions.len()
                ),
            )),
            None => Ok(()),
        }
    }
}
