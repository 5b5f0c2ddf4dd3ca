//! Shows and cancels scheduled messages. It reads the schedulers' topics, so no app has to run.

mod cancel;
mod id;
mod overview;
mod reader;

use std::sync::Arc;

pub use self::cancel::{CancelPlan, CancelledSchedule};
pub use self::overview::{Overview, PartitionOverview, PendingSchedule, SchedulerOverview};
use karafka_rules::RouteKind;

use self::reader::SchedulerReader;
use super::selection::select_named;
use super::{Context, Deadline, OperationError, Result};

const UNREAD: &str = "the scheduler's topics are not read";

/// Describes the schedulers of `topics`, or all if it is empty, each with its `next` due schedules.
pub async fn overview(
    context: &Context<'_>,
    topics: &[String],
    next: usize,
    deadline: Deadline,
) -> Result<Overview> {
    let readers = deadline.bound(UNREAD, open(context, topics)).await?;
    deadline.bound(UNREAD, overview::read(&readers, next, context.plan.limits.max_buffered)).await
}

/// Looks for the pending schedule `id` in the schedulers of `topics`, or in all if it is empty.
pub async fn plan_cancel(
    context: &Context<'_>,
    topics: &[String],
    id: Vec<u8>,
    deadline: Deadline,
) -> Result<CancelPlan> {
    let readers = deadline.bound(UNREAD, open(context, topics)).await?;
    deadline.bound(UNREAD, cancel::plan(&readers, id)).await
}

async fn open(context: &Context<'_>, topics: &[String]) -> Result<Vec<Arc<SchedulerReader>>> {
    let subscriptions = context.plan.subscriptions.iter().enumerate();
    let routes = subscriptions.flat_map(|(at, it)| it.routes.iter().map(move |route| (at, route)));
    let schedulers =
        Vec::from_iter(routes.filter(|(_, route)| route.options.kind == RouteKind::Scheduler));
    if schedulers.is_empty() {
        return Err(OperationError::invalid(
            "this app has no scheduler",
            "run this with the app that has the `#[scheduled_messages]` route",
        ));
    }
    let mut readers = Vec::new();
    for (at, route) in
        select_named("topic", "schedules topic", topics, schedulers, |it| &it.1.topic)?
    {
        let subscription = &context.plan.subscriptions[at];
        let reader = SchedulerReader::open(
            context.topic_reader(subscription)?,
            at,
            &subscription.group,
            &route.topic,
        );
        readers.push(Arc::new(reader.await?));
    }
    Ok(readers)
}
