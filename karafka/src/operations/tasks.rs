//! Asks for an extra run of a recurring task.

use serde::Serialize;

use super::{Context, Deadline, OperationError, Result, Selection};
use crate::plan::Subscription;
use crate::recurring::run_now;

#[derive(Serialize)]
pub struct RunPlan<'a> {
    pub group: &'a str,
    pub task: &'a str,
    pub topic: &'a str,
    #[serde(skip)]
    subscription: &'a Subscription,
}

/// `selection` must name the topic of one task.
pub async fn plan_run<'a>(
    context: &'a Context<'a>,
    selection: &Selection,
    deadline: Deadline,
) -> Result<RunPlan<'a>> {
    let selected = context.routes.select(selection)?;
    let task = selected.first().and_then(|it| it.route.options.recurring.as_ref());
    let ([route], Some(task)) = (&selected[..], task) else {
        let fix = "name one task's topic, which `routes` shows";
        return Err(OperationError::invalid("that is not a recurring task", fix));
    };
    let (subscription, topic) = (route.subscription, &route.route.topic);
    // A broker might create the topic for the record, with the wrong settings.
    let reader = context.topic_reader(subscription)?;
    if deadline.bound("the task's topic is not described", reader.describe(topic)).await?.is_none()
    {
        let cause = format!("the topic `{topic}` does not exist");
        return Err(OperationError::failed(cause, "start the app, which creates it"));
    }
    Ok(RunPlan { group: route.group(), task: &task.name, topic, subscription })
}

impl RunPlan<'_> {
    /// Returns when the request is written. The task's owner then runs it.
    pub async fn apply(&self, context: &Context<'_>, deadline: Deadline) -> Result {
        let producer = context.producer(self.subscription)?;
        let write = async {
            let sent = producer.send(run_now(self.topic)).await;
            let fix = "check that this app may write to the task's topic";
            sent.map(drop).map_err(|error| OperationError::failed(error, fix))
        };
        deadline
            .bound("the request is not acknowledged, though it may have been written", write)
            .await
    }
}
