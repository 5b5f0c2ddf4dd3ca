//! Gives orders to a running group: pause, resume, retry, skip and a live reset.

use std::time::Duration;

use karafka_rules::{RouteKind, one_of};
use serde::Serialize;

use super::messages::{MessagesRequest, ShownMessage};
use super::selection::SelectedRoute;
use super::{Context, Deadline, OperationError, Position, Result, Selection};
use crate::client::ClientError;
pub(crate) use crate::orders::{Action, OrderRecord};
use crate::orders::{ControlTopic, topic_id, user};
use crate::plan::Subscription;

pub struct OrderRequest {
    /// It must name one topic, which only one of the selected groups reads.
    pub selection: Selection,
    pub kind: OrderKind,
}

/// Without a partition, an order is for all of the topic's.
#[derive(Clone, Copy, Debug)]
pub enum OrderKind {
    Pause { partition: Option<i32>, duration: Option<Duration> },
    Resume { partition: Option<i32> },
    Retry { partition: Option<i32> },
    Skip { partition: i32, offset: i64 },
}

/// Making it writes nothing, and creates no topic.
#[derive(Serialize)]
pub struct OrderPlan {
    pub group: String,
    /// Whom the record of orders will name: `user@host`, unless a front end knows better.
    pub by: String,
    #[serde(flatten)]
    pub action: Action,
    /// The message that a skip finishes.
    pub message: Option<ShownMessage>,
    /// The topic that takes its copy.
    pub kept_in: Option<String>,
    #[serde(skip)]
    topic: ControlTopic,
}

impl OrderRequest {
    pub async fn plan(&self, context: &Context<'_>, deadline: Deadline) -> Result<OrderPlan> {
        let (route, topic) = self.route(context)?;
        let reader = context.topic_reader(route.subscription)?;
        let shape = deadline.bound("the topic is not described", reader.describe(&topic)).await?;
        let (partition, needs_topic) = match self.kind {
            OrderKind::Skip { partition, .. } => (Some(partition), true),
            OrderKind::Pause { partition, .. }
            | OrderKind::Resume { partition }
            | OrderKind::Retry { partition } => (partition, false),
        };
        let partitions = shape.map_or(0, |shape| shape.partitions);
        if let Some(unknown) = partition.filter(|it| !(0..partitions).contains(it))
            && (needs_topic || shape.is_some())
        {
            let cause = format!("--partition: `{topic}` has no partition {unknown}");
            return Err(OperationError::invalid(cause, format!("it has {partitions}, from 0")));
        }

        let action = match self.kind {
            OrderKind::Pause { partition, duration } => Action::pause(topic, partition, duration),
            OrderKind::Resume { partition } => Action::Resume { topic, partition },
            OrderKind::Retry { partition } => Action::Retry { topic, partition },
            OrderKind::Skip { partition, offset } => {
                let topic_id = shape.as_ref().map(topic_id).unwrap_or_default();
                Action::Skip { topic, topic_id, partition, offset }
            }
        };
        let mut plan = OrderPlan::new(context, route.subscription, action)?;
        if let Action::Skip { topic, partition, offset, .. } = &plan.action {
            plan.message =
                Some(message(context, &route, topic, *partition, *offset, deadline).await?);
            plan.kept_in = Some(route.dead_letter_topic().unwrap_or(plan.topic.name()).to_owned());
        }
        Ok(plan)
    }

    fn route<'a>(&self, context: &'a Context<'a>) -> Result<(SelectedRoute<'a>, String)> {
        let [topic] = &self.selection.topics[..] else {
            return Err(OperationError::invalid("an order is for one topic", "pass one `--topic`"));
        };
        let mut selected = context.routes.select(&self.selection)?;
        if selected.len() > 1 {
            let groups = one_of(&Vec::from_iter(selected.iter().map(SelectedRoute::group)));
            let cause = format!("several groups read `{topic}`, and an order is for one");
            return Err(OperationError::invalid(cause, format!("pass `--group`, with {groups}")));
        }
        let Some(route) = selected.pop().filter(|route| route.owns(topic)) else {
            let cause = format!("`{topic}` is a pattern, and an order is for one topic");
            return Err(OperationError::invalid(cause, "name a topic that it matches"));
        };
        if route.route.options.kind == RouteKind::Scheduler
            && !matches!(self.kind, OrderKind::Retry { .. })
        {
            let cause = format!("`{topic}` belongs to a scheduler, which takes only `retry`");
            return Err(OperationError::invalid(cause, "`schedules cancel` removes a schedule"));
        }
        Ok((route, topic.clone()))
    }
}

async fn message(
    context: &Context<'_>,
    route: &SelectedRoute<'_>,
    topic: &str,
    partition: i32,
    offset: i64,
    deadline: Deadline,
) -> Result<ShownMessage> {
    let request = MessagesRequest {
        groups: vec![route.group().into()],
        partition: Some(partition),
        limit: 1,
        cut_at: 1000,
        ..MessagesRequest::new(topic, Position::Offset(offset))
    };
    let mut found = request.read(context, deadline).await?;
    if found.messages.is_empty() && found.stopped_by.is_some() {
        let cause = format!("the message of {topic}/{partition} at {offset} is not read in time");
        return Err(OperationError::failed(
            cause,
            "check that the partition's leader can be reached",
        ));
    }
    found.messages.pop().filter(|message| message.offset == offset).ok_or_else(|| {
        let cause = format!("--offset: {topic}/{partition} has no message at {offset}");
        OperationError::invalid(cause, "`status` shows the offset of a message that keeps failing")
    })
}

impl OrderPlan {
    pub(super) fn new(context: &Context<'_>, of: &Subscription, action: Action) -> Result<Self> {
        let topic = context.control_topic(of)?;
        Ok(Self {
            group: of.group.clone(),
            by: user(),
            action,
            message: None,
            kept_in: None,
            topic,
        })
    }

    /// Returns when the owners have carried it out. It fails if one refuses, or if answers are
    /// missing at the deadline. It creates the control topic if there is none.
    pub async fn apply(&self, deadline: Deadline) -> Result<OrderRecord> {
        let given = self.topic.give(&self.by, self.action.clone(), deadline.left()).await;
        let record = given.map_err(|error| cannot_use(&self.topic, &error))?;
        match record.failure() {
            Some((cause, fix)) => Err(OperationError::failed(cause, fix)),
            None => Ok(record),
        }
    }
}

pub(super) fn cannot_use(topic: &ControlTopic, error: &ClientError) -> OperationError {
    let fix = "check that the brokers can be reached, and that this app may read and write that \
               topic, and create it if it is missing";
    OperationError::of_request(format!("cannot use `{}`", topic.name()), error, fix)
}
