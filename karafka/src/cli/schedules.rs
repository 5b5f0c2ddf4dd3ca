//! The `schedules` commands.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use super::flags::{CommonFlags, Confirmation};
use super::output::View;
use super::table::Table;
use crate::ConfigError;
use crate::operations::schedules::{
    self, CancelPlan, CancelledSchedule, Overview, PartitionOverview, PendingSchedule,
    SchedulerOverview,
};
use crate::operations::{Context, OperationError, Result};
use crate::plan::Plan;
use crate::text::Escaped;

/// A running scheduler reports every 5 s, so one that is silent for this long has missed four.
const SILENCE_SECONDS: u64 = 20;

#[derive(Debug, clap::Args)]
pub(super) struct SchedulesCommand {
    /// List this many of the schedules that are due next [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100_000))]
    next: Option<u32>,
    #[command(flatten)]
    flags: CommonFlags,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Cancel a pending schedule
    Cancel {
        /// The schedule's id; write `--` before one that begins with `-`
        #[arg(id = "ID")]
        id: OsString,
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        flags: CommonFlags,
    },
}

impl SchedulesCommand {
    /// A mistake in the arguments is reported before one in `plan`.
    pub async fn run(self, plan: std::result::Result<Plan, ConfigError>) -> Result {
        let Some(Action::Cancel { id, confirmation, flags }) = self.action else {
            let (plan, flags, next) = (plan?, self.flags, self.next.unwrap_or(10) as usize);
            let (context, deadline) = (Context::new(&plan)?, flags.deadline());
            let overview = schedules::overview(&context, &flags.topics, next, deadline).await?;
            return flags.output.show(&overview);
        };
        if self.next.is_some() {
            return Err(OperationError::invalid(
                "`cancel` lists no schedules",
                "leave out `--next`",
            ));
        }
        if id.is_empty() {
            return Err(OperationError::invalid(
                "the id is empty",
                "give one that `schedules` lists",
            ));
        }
        let (plan, flags) = (plan?, self.flags.followed_by(flags));
        let (context, deadline) = (Context::new(&plan)?, flags.deadline());
        let cancel =
            schedules::plan_cancel(&context, &flags.topics, id.into_vec(), deadline).await?;
        confirmation.carry_out(flags.output, &cancel, cancel.apply(&context, deadline)).await
    }
}

impl View for CancelPlan {
    fn text(&self) -> String {
        let mut table = Table::new(["DUE", "PARTITION", "TARGET", "REFUSALS"]);
        for CancelledSchedule { partition, due, target, refusals, .. } in &self.schedules {
            let (due, target) =
                (due.as_deref().unwrap_or("held"), target.as_deref().unwrap_or("-"));
            table.row([&due, partition, &target, refusals]);
        }
        let warning = match self.schedules.iter().any(|found| found.overdue) {
            true => "\nIt is due already, so a running scheduler may dispatch it first.\n",
            false => "",
        };
        format!("Cancel the schedule `{}` of {}:\n\n{table}{warning}", self.id, self.topic)
    }
}

impl View for Overview {
    fn text(&self) -> String {
        Vec::from_iter(self.schedulers.iter().map(SchedulerOverview::text)).join("\n")
    }
}

impl View for SchedulerOverview {
    fn text(&self) -> String {
        let title = format!("{} (group {})\n", Escaped(&self.topic), Escaped(&self.group));
        let mut blocks = vec![title, partition_table(self), notes(self)];
        if self.per_day.is_empty() {
            blocks.push("The store has no pending schedule.\n".into());
        } else {
            let about = about(self.partitions.iter().all(|it| it.exact));
            let mut days = Table::new(["DAY (UTC)", "PENDING"]);
            self.per_day
                .iter()
                .for_each(|(day, count)| days.row([day, &format!("{about}{count}")]));
            blocks.push(days.to_string());
        }
        if !self.next.is_empty() {
            let mut next = Table::new(["DUE", "ID", "PARTITION", "TARGET", "REFUSALS"]);
            for PendingSchedule { due, id, partition, target, refusals } in &self.next {
                next.row([due, id, partition, target, refusals]);
            }
            blocks.push(next.to_string());
        }
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n")
    }
}

fn partition_table(scheduler: &SchedulerOverview) -> String {
    let mut table = Table::new(["PARTITION", "STATE", "REPORTED", "PENDING", "HELD", "UNCOPIED"]);
    for it in &scheduler.partitions {
        let state = it.report.as_ref().map_or("no report", |report| &report.state);
        let age = it.report.as_ref().and_then(|report| report.age_seconds);
        let age = age.map_or("-".into(), |seconds| format!("{} ago", roughly(seconds)));
        let [pending, held] = [it.pending, it.held].map(|n| format!("{}{n}", about(it.exact)));
        let uncopied = format!("{}{}", it.uncopied, if it.uncopied_exact { "" } else { "+" });
        table.row([&it.partition, &state, &age, &pending, &held, &uncopied]);
    }
    table.to_string()
}

fn notes(scheduler: &SchedulerOverview) -> String {
    let mut notes = match scheduler.store_partitions {
        None => "There is no store yet, so this scheduler has never run.\n".into(),
        Some(count) if count == scheduler.inbox_partitions => String::new(),
        Some(count) => format!(
            "The inbox has {} partitions and the store has {count}, so nothing is dispatched.\n",
            scheduler.inbox_partitions
        ),
    };
    let mut note = |applies: fn(&PartitionOverview) -> bool, text: &str| {
        let partitions = scheduler.partitions.iter().filter(|it| applies(it));
        let numbers = Vec::from_iter(partitions.map(|it| it.partition.to_string()));
        if !numbers.is_empty() {
            let plural = if numbers.len() > 1 { "s" } else { "" };
            notes += &format!("Partition{plural} {}: {text}.\n", numbers.join(", "));
        }
    };
    note(is_silent, "the reports have ceased, so the scheduler has died or is stuck");
    note(
        |it| it.uncopied > 0,
        "the inbox has records that are not yet copied, and that this page leaves out",
    );
    note(
        |it| it.open_transaction,
        "a transaction is open on the inbox, and dispatching waits for it",
    );
    note(|it| it.held > 0, "held ids wait for a release that knows their envelope's version");
    notes
}

fn is_silent(partition: &PartitionOverview) -> bool {
    (partition.report.as_ref())
        .is_some_and(|it| it.state == "loaded" && it.age_seconds > Some(SILENCE_SECONDS))
}

fn about(is_exact: bool) -> &'static str {
    if is_exact { "" } else { "~" }
}

/// Formats a duration with only its two largest units.
fn roughly(seconds: u64) -> String {
    let exact = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    Vec::from_iter(exact.split(' ').take(2)).join(" ")
}
