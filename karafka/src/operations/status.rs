//! Asks all processes of a group how they are, and joins their reports.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::group_offsets::GroupOffsets;
use super::orders::{OrderRecord, cannot_use};
use super::selection::SelectedRoute;
use super::{Context, Deadline, Result, Selection};
use crate::client::GroupMember;
pub(crate) use crate::orders::{PartitionReport, Pause};
use crate::orders::{ProblemReport, Report, StatusPoll, TableReport, process_of};
use crate::time::{rfc3339, wall_millis};

#[derive(Clone, Serialize)]
pub struct StatusReport {
    pub at: String,
    pub groups: Vec<GroupStatus>,
}

#[derive(Clone, Default, Serialize)]
pub struct GroupStatus {
    pub group: String,
    /// False while the group rebalances, or if the brokers do not describe it. Then `silent` is
    /// empty.
    pub members_known: bool,
    pub processes: Vec<ProcessStatus>,
    /// The members that did not answer.
    pub silent: Vec<SilentMember>,
    /// All partitions of the selected topics, by topic and number.
    pub partitions: Vec<PartitionStatus>,
    /// The pauses that are in force.
    pub pauses: Vec<Pause>,
    /// The record of orders, the newest first.
    pub orders: Vec<OrderRecord>,
}

#[derive(Clone, Default, Serialize)]
pub struct ProcessStatus {
    pub id: String,
    pub host: String,
    pub pid: u32,
    /// The release of karafka.
    pub version: String,
    /// When its counters were read, in milliseconds since 1970 by its own clock.
    pub reported_at: i64,
    pub buffered_bytes: usize,
    pub partitions: usize,
    pub problems: Vec<ProblemReport>,
    pub tables: Vec<TableReport>,
    /// Its report left out some partitions or texts, to stay small.
    pub cut: bool,
}

#[derive(Clone, Serialize)]
pub struct SilentMember {
    pub client_id: String,
    pub partitions: usize,
}

#[derive(Clone, Serialize)]
pub struct PartitionStatus {
    /// The topic or the pattern of its route.
    pub route: String,
    /// The id of a process, or the client id of a silent member. `None` if nobody holds it.
    pub holder: Option<String>,
    /// If not, only the committed offset and the end are known.
    pub reported: bool,
    /// In offsets.
    pub lag: Option<i64>,
    #[serde(flatten)]
    pub figures: PartitionReport,
}

/// How much one reading asks for.
#[derive(Clone, Copy)]
pub struct StatusRequest {
    /// How long to wait for the members that have not answered. Running processes need up to 5 s
    /// to find a new control topic, so the reading that creates it waits that much longer.
    pub patience: Duration,
    /// How many of the latest orders to list.
    pub orders: usize,
}

/// Keeps its connections open, so that the status can be read repeatedly. The first reading
/// creates the control topics that are missing.
pub struct StatusReader<'a>(Vec<GroupReader<'a>>);

struct GroupReader<'a> {
    routes: Vec<SelectedRoute<'a>>,
    offsets: GroupOffsets,
    poll: StatusPoll,
}

type Place = (String, i32);

impl<'a> StatusReader<'a> {
    pub fn new(context: &'a Context<'a>, selection: &Selection) -> Result<Self> {
        let selected = context.routes.select(selection)?;
        let is_same = |a: &SelectedRoute<'_>, b: &SelectedRoute<'_>| {
            a.group() == b.group() && a.subscription.cluster == b.subscription.cluster
        };
        let readers = selected.chunk_by(is_same).map(|routes| {
            let subscription = routes[0].subscription;
            Ok(GroupReader {
                routes: routes.to_vec(),
                offsets: GroupOffsets::open(context, subscription, &subscription.group)?,
                poll: StatusPoll::new(context.control_topic(subscription)?),
            })
        });
        readers.collect::<Result<_>>().map(Self)
    }

    pub async fn read(
        &mut self,
        request: StatusRequest,
        deadline: Deadline,
    ) -> Result<StatusReport> {
        let reading = async {
            // All groups are asked first, so that their waits overlap.
            for GroupReader { poll, .. } in &mut self.0 {
                poll.ask(request.patience)
                    .await
                    .map_err(|error| cannot_use(poll.topic(), &error))?;
            }
            let mut groups = Vec::new();
            for reader in &mut self.0 {
                groups.push(reader.collect(request, deadline).await?);
            }
            Ok(StatusReport { at: rfc3339(wall_millis()), groups })
        };
        deadline.bound("the status is not read", reading).await
    }
}

impl GroupReader<'_> {
    async fn collect(&mut self, request: StatusRequest, deadline: Deadline) -> Result<GroupStatus> {
        // The waits for the coordinator and for reports leave time to show what has come.
        let members = tokio::time::timeout(deadline.left() / 3, self.poll.topic().members());
        let (topic_list, members) = tokio::join!(self.offsets.topic_list(), members);
        let members = members.ok().flatten();
        let (topic_list, mut partitions) = (topic_list?, BTreeMap::new());
        for selected in &self.routes {
            for topic in selected.topics(&topic_list) {
                for &partition in topic_list.get(&topic).into_iter().flat_map(|it| it.keys()) {
                    let status =
                        PartitionStatus::unreported(&selected.route.topic, &topic, partition);
                    partitions.insert((topic.clone(), partition), status);
                }
            }
        }

        let is_whole = |reports: &[Report]| match &members {
            // A process that cannot join its group has the most to tell.
            Some(members) if members.is_empty() => false,
            Some(members) => members.iter().all(|member| has_reported(member, reports)),
            None => {
                let held = reports.iter().flat_map(|report| &report.partitions);
                let held = BTreeSet::from_iter(held.map(|it| (it.topic.clone(), it.partition)));
                !reports.is_empty() && partitions.keys().all(|place| held.contains(place))
            }
        };
        let is_stopped = members.as_ref().is_some_and(Vec::is_empty);
        let longest = if is_stopped { Duration::from_secs(1) } else { Duration::MAX };
        let longest = longest.min(deadline.left() / 2);
        let answers = self.poll.collect(is_whole, longest, request.orders).await;
        let answers = answers.map_err(|error| cannot_use(self.poll.topic(), &error))?;

        let mut silent = Vec::new();
        for member in members.iter().flatten().filter(|it| !has_reported(it, &answers.reports)) {
            for held in &member.partitions {
                if let Some(it) = partitions.get_mut(&(held.topic.to_string(), held.partition)) {
                    it.holder = Some(member.client_id.clone());
                }
            }
            let (client_id, partitions) = (member.client_id.clone(), member.partitions.len());
            silent.push(SilentMember { client_id, partitions });
        }
        let processes = answers.reports.into_iter().map(|it| take_report(it, &mut partitions));
        let processes = processes.collect();

        let unreported = partitions.values().filter(|it| !it.reported);
        let topics = BTreeSet::from_iter(unreported.map(|it| it.figures.topic.clone()));
        if !topics.is_empty() {
            for stored in
                self.offsets.partition_offsets(&topic_list, &Vec::from_iter(topics)).await?
            {
                let status = partitions.get_mut(&(stored.topic.to_string(), stored.partition));
                if let Some(PartitionStatus { reported: false, figures, .. }) = status {
                    (figures.offset, figures.end) =
                        (stored.committed, stored.log.map(|log| log.end));
                }
            }
        }
        for PartitionStatus { lag, figures, .. } in partitions.values_mut() {
            *lag = figures.end.zip(figures.offset).map(|(end, at)| end.saturating_sub(at).max(0));
        }
        Ok(GroupStatus {
            group: self.offsets.id.clone(),
            members_known: members.is_some(),
            processes,
            silent,
            partitions: partitions.into_values().collect(),
            pauses: answers.pauses,
            orders: answers.orders,
        })
    }
}

fn has_reported(member: &GroupMember, reports: &[Report]) -> bool {
    reports.iter().any(|report| Some(&*report.process) == process_of(member))
}

fn take_report(report: Report, partitions: &mut BTreeMap<Place, PartitionStatus>) -> ProcessStatus {
    let count = report.partitions.len();
    for figures in report.partitions {
        if let Some(status) = partitions.get_mut(&(figures.topic.clone(), figures.partition)) {
            (status.holder, status.reported) = (Some(report.process.clone()), true);
            status.figures = figures;
        }
    }
    ProcessStatus {
        id: report.process,
        host: report.host,
        pid: report.pid,
        version: report.release,
        reported_at: report.at,
        buffered_bytes: report.buffered_bytes,
        partitions: count,
        problems: report.problems,
        tables: report.tables,
        cut: report.cut,
    }
}

impl PartitionStatus {
    fn unreported(route: &str, topic: &str, partition: i32) -> Self {
        let figures = PartitionReport { topic: topic.into(), partition, ..Default::default() };
        Self { route: route.into(), holder: None, reported: false, lag: None, figures }
    }
}
