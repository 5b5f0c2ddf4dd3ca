//! The `offsets reset` command.

mod view;

use clap::{Arg, ArgAction, Command, value_parser};
use karafka_rules::one_of;

use self::view::{LeftOut, Move, Reset};
use super::arguments::Levels;
use super::choice::{Choice, Chosen, Routes};
use super::clients::Clients;
use super::confirmation::Confirmation;
use super::deadline::Deadline;
use super::error::{CommandError, Result};
use super::group::{Group, Standing, Surveyed};
use super::output::Output;
use super::position::Position;
use super::retry::until_online;
use crate::ConfigError;
use crate::client::Entry;
use crate::plan::Plan;

pub(super) const NAME: &str = "offsets";
const TO: &str = "to";
const PARTITION: &str = "partition";
const SCHEDULER: &str =
    "a scheduler's store records how far its inbox is read, so the group's offsets have no effect";

pub(super) fn grammar() -> Command {
    let partition = (Arg::new(PARTITION).long(PARTITION).value_name("N"))
        .action(ArgAction::Append)
        .value_delimiter(',')
        .value_parser(value_parser!(i32).range(0..))
        .help("Only this partition of each topic; may be repeated");
    let reset = (Command::new("reset").about("Move a stopped group's offsets"))
        .arg(Position::flag(TO, "Where to").required(true))
        .args(Choice::flags())
        .args([partition, Confirmation::flag(), Output::flag(), Deadline::flag()]);
    Command::new(NAME).about("Change committed offsets").subcommand_required(true).subcommand(reset)
}

#[derive(Debug)]
pub(super) struct Request {
    choice: Choice,
    to: Position,
    partitions: Vec<i32>,
    confirmation: Confirmation,
    output: Output,
    deadline: Deadline,
}

impl Request {
    pub fn read(arguments: Levels<'_>) -> Self {
        Self {
            choice: Choice::read(arguments),
            to: arguments.last(TO).expect("the grammar requires it"),
            partitions: arguments.all(PARTITION),
            confirmation: Confirmation::read(arguments),
            output: Output::read(arguments),
            deadline: Deadline::read(arguments),
        }
    }
}

/// What to commit through each of the group's connections.
type Commits = Vec<(Group, Vec<Entry>)>;

pub(super) async fn run(plan: std::result::Result<Plan, ConfigError>, request: Request) -> Result {
    let plan = plan?;
    let (clients, routes) = (Clients::of(&plan)?, Routes::of(&plan)?);
    let chosen = request.choice.among(&routes)?;
    let mut groups = Vec::from_iter(chosen.iter().map(Chosen::group));
    groups.dedup();
    let [group] = groups[..] else {
        let fix = format!("pass one `--group`, with {}", one_of(&groups));
        return Err(CommandError::usage("a reset moves one group at a time", fix));
    };
    let (schedulers, chosen): (Vec<_>, Vec<_>) =
        chosen.into_iter().partition(|it| it.route.options.is_scheduler);
    if chosen.is_empty() {
        let fix = "choose another route; `schedules cancel` removes a schedule";
        return Err(CommandError::usage(format!("there is nothing to reset: {SCHEDULER}"), fix));
    }
    let left_out = |it: &Chosen<'_>| LeftOut { topic: it.route.topic.clone(), reason: SCHEDULER };
    let mut reset = Reset {
        group: group.into(),
        position: request.to.to_string(),
        partitions: Vec::new(),
        left_out: schedulers.iter().map(left_out).collect(),
    };
    let planning = request.plan(&clients, &chosen, &mut reset);
    let commits = request.deadline.bound("the offsets are not read", planning).await?;
    let change = request.deadline.bound(
        "the new offsets are not acknowledged, though they may have been stored",
        async {
            for (group, offsets) in commits {
                group.commit(offsets).await?;
            }
            Ok(())
        },
    );
    request.confirmation.carry_out(request.output, &reset, change).await
}

impl Request {
    async fn plan(
        &self,
        clients: &Clients<'_>,
        chosen: &[Chosen<'_>],
        reset: &mut Reset,
    ) -> Result<Commits> {
        let (mut commits, mut logs) = (Commits::new(), Vec::new());
        for routes in chosen.chunk_by(Chosen::shares_connection) {
            let group = Group::open(clients, routes[0].subscription, &reset.group)?;
            let mut standings = Vec::new();
            let is_online = |topics: &Vec<Surveyed<'_>>| {
                let mut partitions = topics.iter().flat_map(|it| &it.partitions);
                partitions.all(|it| it.log.is_some() || !self.moves(it))
            };
            for surveyed in until_online(|| group.survey(routes), is_online).await? {
                if surveyed.partitions.is_empty() {
                    let reason = "the cluster has no such topic";
                    reset.left_out.push(LeftOut { topic: surveyed.topic, reason });
                    continue;
                }
                self.check_partitions(&surveyed)?;
                standings.extend(surveyed.partitions);
            }
            standings.retain(|it| self.moves(it));
            let mut offsets = Vec::new();
            for (standing, asked) in standings.iter().zip(group.locate(self.to, &standings).await?)
            {
                let log = standing.online()?;
                let planned = Move::new(standing, log.clone(), self.to, asked);
                offsets.push(planned.commit());
                reset.partitions.push(planned);
                logs.push(log);
            }
            if commits.is_empty() {
                group.check_stopped().await?;
            }
            commits.push((group, offsets));
        }
        if reset.partitions.is_empty() {
            let missing = reset.left_out.iter().filter(|it| it.reason != SCHEDULER);
            let missing = one_of(&Vec::from_iter(missing.map(|it| it.topic.as_str())));
            return Err(CommandError::failed(
                format!("there is nothing to reset: the cluster has no topic {missing}"),
                "give this command the settings that the app runs with",
            ));
        }
        self.to.check(TO, &logs).map(|()| commits)
    }

    fn moves(&self, standing: &Standing) -> bool {
        self.partitions.is_empty() || self.partitions.contains(&standing.partition)
    }

    fn check_partitions(&self, Surveyed { topic, partitions, .. }: &Surveyed<'_>) -> Result {
        match self.partitions.iter().find(|&&wanted| wanted as usize >= partitions.len()) {
            Some(unknown) => Err(CommandError::usage(
                format!("--{PARTITION}: `{topic}` has no partition {unknown}"),
                format!(
                    "give one below {}, or choose other topics with `--topic`",
                    partitions.len()
                ),
            )),
            None => Ok(()),
        }
    }
}
