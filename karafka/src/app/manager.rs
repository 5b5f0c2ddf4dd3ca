//! Builds an app's listeners from its plan, and supervises their shutdown.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::clusters::{self, ClusterAccess, PerCluster};
use super::listeners::{self, ClusterContext, GroupListeners};
use super::scaling::{GroupScaling, Multiplex, pace};
use super::{AppHandle, joining};
use crate::client::{ClientError, Code, check_version};
use crate::event::{EventHandler, Reporter};
use crate::listener::{Control, Listener};
use crate::lookup::Tables;
use crate::machine::Budget;
use crate::monitor::Monitor;
use crate::outcome::{StartError, StopError};
use crate::plan::Plan;
use crate::producer::Producer;
use crate::sync::unique_name;
use crate::worker::{AssignmentGuards, Services};

pub(super) fn start(
    plan: Plan,
    for_dashboard: Option<Plan>,
    handlers: Vec<EventHandler>,
) -> Result<AppHandle, StartError> {
    let runtime = Handle::try_current().map_err(StartError::failed)?;
    check_version().map_err(StartError::failed)?;
    let links = clusters::link_all(&plan)?;
    let reporter = Reporter::start(handlers, runtime.clone()).map_err(no_thread)?;
    let (budget, process) = (Budget::new(plan.limits.max_buffered), unique_name());
    let control = Arc::new(Control::new(plan.limits));
    let connections: usize = plan.subscriptions.iter().map(|s| s.multiplexing.max).sum();
    let context = |link: &ClusterAccess| ClusterContext {
        cluster: link.cluster.clone(),
        process: process.clone(),
        producer: link.producer_properties.clone(),
        // This only sizes fetches. Up to four connections get full ones, which a distant broker needs.
        budget: plan.limits.max_buffered / connections.div_ceil(4).max(1),
        services: Arc::new(Services {
            runtime: runtime.clone(),
            reporter: reporter.clone(),
            producer: link.producer.clone(),
            budget: budget.clone(),
            assignment_guards: AssignmentGuards::default(),
        }),
        control: control.clone(),
    };
    let contexts = links.iter().map(|(name, link)| (name.clone(), context(link))).collect();
    let registries = links.iter().filter_map(|(cluster, link)| {
        let group = plan.subscriptions.iter().find(|it| it.cluster == *cluster);
        let group = group.map(|it| it.group.clone()).unwrap_or_default();
        Some((group, link.producer.contracts().registry.clone()?))
    });
    let registries = registries.collect();
    let sources = links.iter().map(|(name, link)| {
        (name.clone(), clusters::table_source(link, &plan.clusters[name], &reporter))
    });
    let tables = Tables::new(runtime.clone(), sources.collect());
    for (it, route) in plan.routes() {
        route.tables.iter().for_each(|(_, table)| tables.start(&it.cluster, &it.group, table));
    }
    let controlled = plan.controlled_groups();
    let groups = listeners::build(plan.subscriptions, &contexts)?;
    let followers = groups.iter().filter(|group| controlled.contains(&group.key));
    let followers = Vec::from_iter(followers.map(GroupListeners::follower));
    let mut producers: PerCluster<_> =
        links.iter().map(|(name, link)| (name.clone(), link.producer.clone())).collect();
    producers.entry(None).or_insert_with(Producer::without_cluster);
    let multiplexes = groups.iter().flat_map(|group| &group.multiplexes);
    let listeners: Vec<_> = multiplexes.flat_map(|multiplex| multiplex.listeners.clone()).collect();

    let monitor = Monitor::new(&control, &budget, registries, &tables);
    let server = monitor.serve()?;
    let dashboard = super::dashboard::start(for_dashboard, &links)?;

    let following = super::followers::start(followers.clone(), monitor.clone())?;
    let (finished, result) = watch::channel(None);
    let handle = AppHandle {
        control: control.clone(),
        budget,
        producers,
        monitor,
        tables: tables.clone(),
        followers: followers.iter().map(Arc::downgrade).collect(),
        http_address: server.as_ref().map(|server| server.address),
        dashboard_address: dashboard.as_ref().map(|server| server.address),
        result,
        #[cfg(feature = "fault-injection")]
        listeners: listeners.clone(),
    };
    let sentinel = StopOnDrop(control.clone());
    let sentinel = runtime.spawn(async move {
        let _dropped_with_the_runtime = sentinel;
        std::future::pending::<()>().await;
    });
    // A thread, so that a stop keeps its deadline while every tokio thread is blocked.
    spawn("karafka-manager", move || {
        let result = see_stop_through(&control, &links, &reporter, &listeners);
        drop(dashboard);
        tables.stop();
        // An embedded broker must outlast their last requests. No other is waited for.
        let is_embedded = links.values().any(|link| link.cluster.is_embedded);
        following.stop(Duration::from_millis(if is_embedded { 500 } else { 0 }));
        drop((links, reporter, listeners, server));
        finished.send_replace(Some(result));
        sentinel.abort();
    })?;
    groups.into_iter().try_for_each(|group| start_group(group, &handle))?;
    Ok(handle)
}

fn start_group(
    GroupListeners { context, multiplexes, .. }: GroupListeners<'_>,
    handle: &AppHandle,
) -> Result<(), StartError> {
    let (mut preparations, mut joins) = (JoinSet::new(), Vec::new());
    for Multiplex { limits, listeners, routes, .. } in &multiplexes {
        let first = Vec::from_iter(listeners.iter().take(limits.boot).cloned());
        let (joining, joined) = oneshot::channel::<()>();
        let join = move || {
            first.iter().for_each(Listener::start);
            drop(joining);
        };
        if joining::has_to_wait(routes) {
            preparations.spawn(joining::prepare(routes.clone(), join));
            joins.push(joined);
        } else {
            join();
        }
    }
    let pace = pace(multiplexes.iter().map(|multiplex| multiplex.limits));
    let scaling = GroupScaling {
        process: context.process.clone(),
        multiplexes,
        control: context.control.clone(),
        describes_group: !context.cluster.is_embedded,
    };
    if !preparations.is_empty() {
        let mut result = handle.result.clone();
        context.services.runtime.spawn(async move {
            let _end_with_the_app = preparations;
            let _ = result.wait_for(Option::is_some).await;
        });
    }
    let Some(pace) = pace else { return Ok(()) };
    spawn("karafka-scaling", move || {
        // It would take a subscription group that has yet to join for one that lacks connections.
        joins.into_iter().for_each(|joined| _ = joined.blocking_recv());
        scaling.run(pace);
    })
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), StartError> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop).map_err(no_thread)
}

pub(super) fn no_thread(error: std::io::Error) -> StartError {
    StartError::failed(ClientError::new(Code::FAILED, error.to_string()).with_fix())
}

fn see_stop_through(
    control: &Control,
    links: &PerCluster<ClusterAccess>,
    reporter: &Reporter,
    listeners: &[Arc<Listener>],
) -> Result<(), StopError> {
    let deadline = control.wait_for_listeners();
    listeners.iter().for_each(|listener| listener.stop_if_pending());
    clusters::close_all(links, deadline).into_iter().for_each(|left| control.note_unclean(left));
    reporter.flush(deadline);
    control.result()
}

/// Stops the app when the runtime that its consumers need shuts down.
struct StopOnDrop(Arc<Control>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.force("the tokio runtime shut down");
    }
}
