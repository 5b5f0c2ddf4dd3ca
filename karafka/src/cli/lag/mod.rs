//! The `lag` command.

mod view;

use std::time::Duration;

use clap::{Arg, Command};

use self::view::{GroupLag, Report, TopicLag};
use super::arguments::Levels;
use super::choice::{Choice, Chosen, Routes};
use super::clients::Clients;
use super::deadline::{self, Deadline};
use super::error::Result;
use super::group::Group;
use super::interrupt;
use super::output::Output;
use crate::ConfigError;
use crate::plan::Plan;
use crate::time::{rfc3339, wall_millis};

pub(super) const NAME: &str = "lag";
const WATCH: &str = "watch";

pub(super) fn grammar() -> Command {
    let watch = (Arg::new(WATCH).long(WATCH).value_name("INTERVAL"))
        .num_args(0..=1)
        .default_missing_value("2s")
        .value_parser(deadline::positive_duration)
        .help("Repeat until Ctrl-C, with this long in between [default: 2s]");
    (Command::new(NAME).about("Show each partition's committed offset, lag and metadata"))
        .args(Choice::flags())
        .args([watch, Output::flag(), Deadline::flag()])
}

#[derive(Debug)]
pub(super) struct Request {
    choice: Choice,
    watch: Option<Duration>,
    output: Output,
    deadline: Deadline,
}

impl Request {
    pub fn read(arguments: Levels<'_>) -> Self {
        Self {
            choice: Choice::read(arguments),
            watch: arguments.last(WATCH),
            output: Output::read(arguments),
            deadline: Deadline::read(arguments),
        }
    }
}

pub(super) async fn run(plan: std::result::Result<Plan, ConfigError>, request: Request) -> Result {
    let (plan, Request { choice, watch, output, deadline }) = (plan?, request);
    let (clients, routes) = (Clients::of(&plan)?, Routes::of(&plan)?);
    let chosen = choice.among(&routes)?;
    let mut sources = Vec::new();
    for routes in chosen.chunk_by(Chosen::shares_connection) {
        sources.push((Group::open(&clients, routes[0].subscription, routes[0].group())?, routes));
    }
    let look = || deadline.renewed().bound("the offsets are not read", report(&sources));
    let Some(interval) = watch else {
        return output.show(&look().await?);
    };
    let interrupt = interrupt::listen()?;
    let rounds = async {
        let mut round: Result<Report> = Ok(look().await?);
        loop {
            match round {
                Ok(report) => {
                    output.narrate(&format!("--- {}\n", report.at))?;
                    if !output.reaches_reader(&report)? {
                        return Ok(());
                    }
                }
                // An outage is when someone is watching.
                Err(error) => error.warn(),
            }
            tokio::time::sleep(interval).await;
            round = look().await;
        }
    };
    tokio::select! {
        ended = rounds => ended,
        () = interrupt => Ok(()),
    }
}

async fn report(sources: &[(Group, &[Chosen<'_>])]) -> Result<Report> {
    let mut groups = Vec::<GroupLag>::new();
    for (group, routes) in sources {
        let topics = group.survey(routes).await?.into_iter().map(TopicLag::new);
        match groups.last_mut().filter(|last| last.group == group.id) {
            Some(last) => last.add(topics),
            None => groups.push(GroupLag::new(&group.id, topics)),
        }
    }
    Ok(Report { at: rfc3339(wall_millis()), groups })
}
