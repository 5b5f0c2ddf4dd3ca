//! The `status` command.

use std::time::Duration;

use karafka_rules::format_duration;

use super::flags::SelectionFlags;
use super::output::View;
use super::table::Table;
use crate::operations::status::{
    GroupStatus, PartitionReport, PartitionStatus, Pause, StatusReader, StatusReport, StatusRequest,
};
use crate::operations::{Context, Result};
use crate::text::Escaped;

/// Covers the time in which a process finds a control topic that is only just there.
const PATIENCE: Duration = Duration::from_secs(6);

#[derive(Debug, clap::Args)]
pub(super) struct StatusCommand {
    #[command(flatten)]
    flags: SelectionFlags,
    /// List this many of the latest orders
    #[arg(long, value_name = "N", default_value_t = 5)]
    orders: usize,
}

impl StatusCommand {
    pub async fn run(self, context: &Context<'_>) -> Result {
        let deadline = self.flags.common.deadline();
        let request =
            StatusRequest { patience: PATIENCE.min(deadline.left() / 2), orders: self.orders };
        let mut reader = StatusReader::new(context, &self.flags.selection())?;
        self.flags.common.output.show(&reader.read(request, deadline).await?)
    }
}

impl View for StatusReport {
    fn text(&self) -> String {
        Vec::from_iter(self.groups.iter().map(GroupStatus::text)).join("\n")
    }
}

impl View for GroupStatus {
    fn text(&self) -> String {
        let mut processes = Table::new(["PROCESS", "HOST", "PID", "VERSION", "PARTITIONS"]);
        for it in &self.processes {
            processes.row([&it.id, &it.host, &it.pid, &it.version, &it.partitions]);
        }
        let mut partitions =
            Table::new(["TOPIC", "PARTITION", "HOLDER", "OFFSET", "END", "LAG", "BEHIND", "STATE"]);
        for it @ PartitionStatus { figures, .. } in &self.partitions {
            let [offset, end, lag] = [figures.offset, figures.end, it.lag]
                .map(|it| it.map_or("?".into(), |it| it.to_string()));
            let behind = figures.lag_seconds.map_or("?".into(), seconds);
            let holder = it.holder.as_deref().unwrap_or("none");
            let (topic, partition) = (&figures.topic, &figures.partition);
            partitions.row([topic, partition, &holder, &offset, &end, &lag, &behind, &state(it)]);
        }
        let mut orders = Table::new(["AT", "BY", "ORDER", "OUTCOME"]);
        for it in &self.orders {
            orders.row([&it.at, &it.by, &it.action, &format!("{:?}", it.outcome).to_lowercase()]);
        }
        let notes =
            String::from_iter(notes(self).iter().map(|line| format!("{}\n", Escaped(line))));
        let blocks = [
            Some(format!("{}: processes {}\n", Escaped(&self.group), self.processes.len())),
            (!notes.is_empty()).then_some(notes),
            (!self.processes.is_empty()).then(|| processes.to_string()),
            (!self.partitions.is_empty()).then(|| partitions.to_string()),
            (!self.orders.is_empty()).then(|| orders.to_string()),
        ];
        Vec::from_iter(blocks.into_iter().flatten()).join("\n")
    }
}

fn seconds(count: u64) -> String {
    format_duration(Duration::from_secs(count))
}

fn state(PartitionStatus { reported, holder, figures, .. }: &PartitionStatus) -> String {
    let state: String = match figures {
        _ if !reported && holder.is_some() => "no answer".into(),
        _ if !reported => "-".into(),
        PartitionReport { paused: true, .. } => "paused".into(),
        PartitionReport { stall: Some(stall), .. } => {
            format!("stuck for {}", seconds(stall.seconds))
        }
        PartitionReport { failing_offset: Some(_), .. } => "failing".into(),
        PartitionReport { backoff_millis: Some(_), .. } => "backing off".into(),
        _ => "ok".into(),
    };
    match figures.parked {
        Some(count @ 1..) => format!("{state}, {count} parked"),
        _ => state,
    }
}

/// What needs attention, with the cause.
fn notes(group: &GroupStatus) -> Vec<String> {
    let mut notes = Vec::new();
    for figures @ PartitionReport { topic, partition, .. } in
        group.partitions.iter().map(|it| &it.figures)
    {
        let error = figures.errors.first().map_or("", |error| &error.text);
        notes.extend(match (figures.failing_offset, &figures.stall) {
            (Some(offset), _) => Some(format!("{topic}/{partition} fails at {offset}: {error}")),
            (None, Some(stall)) => Some(format!("{topic}/{partition} is stuck: {}", stall.cause)),
            (None, None) => None,
        });
    }
    for process in &group.processes {
        for it in process.problems.iter().filter(|it| it.kind != "stalled") {
            let place = [
                it.topic.as_ref().map(|topic| format!(", {topic}")),
                it.partition.map(|partition| format!("/{partition}")),
                it.offset.map(|offset| format!(" at {offset}")),
            ];
            let place = String::from_iter(place.into_iter().flatten());
            notes.push(format!("Process {}{place}: {}", process.id, it.cause));
        }
    }
    for Pause { topic, partition, except, by, since, until, .. } in &group.pauses {
        let partition = partition.map_or_else(String::new, |it| format!("/{it}"));
        let resumed = Vec::from_iter(except.iter().map(|it| format!("{topic}/{it}"))).join(", ");
        let but = if except.is_empty() { resumed } else { format!(", except {resumed},") };
        let until = until.as_deref().unwrap_or("it is resumed");
        notes
            .push(format!("{topic}{partition}{but} is paused by {by} from {since} until {until}."));
    }
    notes.extend(group.silent.iter().map(|it| format!("No answer came from `{}`.", it.client_id)));
    if !group.members_known {
        notes.push(
            "The group is rebalancing or cannot be described, so members may be missing.".into(),
        );
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operations::status::ProcessStatus;
    use crate::orders::ProblemReport;

    #[test]
    fn it_says_what_skip_needs_and_what_a_paused_partition_has_parked() {
        let (topic, cause) = (Some("orders".into()), "it still fails".into());
        let (kind, partition, offset) = ("parked".into(), Some(2), Some(7));
        let problems = vec![ProblemReport { kind, topic, partition, offset, seconds: None, cause }];
        let (host, pid, version, reported_at, buffered_bytes, partitions, tables, cut) =
            Default::default();
        let process = ProcessStatus {
            id: "p".into(),
            host,
            pid,
            version,
            reported_at,
            buffered_bytes,
            partitions,
            problems,
            tables,
            cut,
        };
        let figures = PartitionReport { paused: true, parked: Some(600), ..Default::default() };
        let (route, holder, lag, group, silent, pauses, orders) = Default::default();
        let partitions = vec![PartitionStatus { route, holder, reported: true, lag, figures }];
        let status = GroupStatus {
            group,
            members_known: true,
            processes: vec![process],
            silent,
            partitions,
            pauses,
            orders,
        };

        let text = status.text();
        assert!(text.contains("Process p, orders/2 at 7: it still fails"), "{text}");
        assert!(text.contains("paused, 600 parked"), "{text}");
    }
}
