//! The `schedules` command. It reads a scheduler's topics, so it needs no running app.

mod cancel;
mod overview;
mod source;
mod view;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use clap::{Arg, Command, value_parser};

use self::source::Source;
use super::arguments::Levels;
use super::clients::Clients;
use super::confirmation::Confirmation;
use super::deadline::Deadline;
use super::error::{CommandError, Result};
use super::output::Output;
use super::selection::Selection;
use crate::ConfigError;
use crate::plan::Plan;

pub(super) const NAME: &str = "schedules";
const TOPIC: &str = "topic";
const NEXT: &str = "next";
const ID: &str = "ID";
const UNREAD: &str = "the scheduler's topics are not read";

pub(super) fn grammar() -> Command {
    let shared = || [Selection::flag(TOPIC), Output::flag(), Deadline::flag()];
    let next = (Arg::new(NEXT).long(NEXT).value_name("N"))
        .value_parser(value_parser!(u32).range(..=100_000))
        .help("List this many of the schedules that are due next [default: 10]");
    let id = (Arg::new(ID).required(true).value_parser(value_parser!(OsString)))
        .help("The schedule's id; write `--` before one that begins with `-`");
    let cancel = Command::new("cancel").about("Cancel a pending schedule");
    (Command::new(NAME).about("Show each scheduler's state and its pending schedules"))
        .arg(next)
        .args(shared())
        .subcommand(cancel.args([id, Confirmation::flag()]).args(shared()))
}

#[derive(Debug)]
pub(super) struct Request {
    topics: Selection,
    next: Option<u32>,
    /// The id to cancel.
    cancel: Option<Vec<u8>>,
    confirmation: Confirmation,
    output: Output,
    deadline: Deadline,
}

impl Request {
    pub fn read(arguments: Levels<'_>) -> Self {
        Self {
            topics: Selection::read(TOPIC, arguments),
            next: arguments.last(NEXT),
            cancel: arguments.last(ID).map(OsString::into_vec),
            confirmation: Confirmation::read(arguments),
            output: Output::read(arguments),
            deadline: Deadline::read(arguments),
        }
    }
}

pub(super) async fn run(plan: std::result::Result<Plan, ConfigError>, request: Request) -> Result {
    let Request { topics, next, cancel, confirmation, output, deadline } = request;
    if cancel.is_some() && next.is_some() {
        return Err(CommandError::usage("`cancel` lists no schedules", "leave out `--next`"));
    }
    if cancel.as_ref().is_some_and(Vec::is_empty) {
        return Err(CommandError::usage("the id is empty", "give one that `schedules` lists"));
    }
    let plan = plan?;
    let clients = Clients::of(&plan)?;
    let sources = deadline.bound(UNREAD, sources(&plan, &clients, &topics)).await?;
    let Some(id) = cancel else {
        let reading =
            overview::read(&sources, next.unwrap_or(10) as usize, plan.limits.max_buffered);
        return output.show(&deadline.bound(UNREAD, reading).await?);
    };
    let cancellation = deadline.bound(UNREAD, cancel::plan(&sources, id)).await?;
    let producer = clients.producer(&plan.subscriptions[cancellation.subscription])?;
    let unanswered = "the cancellation is not acknowledged, though it may have been written";
    let change = deadline.bound(unanswered, cancellation.write(&producer));
    confirmation.carry_out(output, &cancellation, change).await
}

async fn sources(
    plan: &Plan,
    clients: &Clients<'_>,
    topics: &Selection,
) -> Result<Vec<Arc<Source>>> {
    let subscriptions = plan.subscriptions.iter().enumerate();
    let routes = subscriptions.flat_map(|(at, it)| it.routes.iter().map(move |route| (at, route)));
    let schedulers = Vec::from_iter(routes.filter(|(_, route)| route.options.is_scheduler));
    if schedulers.is_empty() {
        return Err(CommandError::usage(
            "this app has no scheduler",
            "run this with the app that has the `#[scheduled_messages]` route",
        ));
    }
    let mut sources = Vec::new();
    for (at, route) in topics.choose("schedules topic", schedulers, |it| &it.1.topic)? {
        let subscription = &plan.subscriptions[at];
        let source =
            Source::open(clients.topics(subscription)?, at, &subscription.group, &route.topic);
        sources.push(Arc::new(source.await?));
    }
    Ok(sources)
}
