//! Builds an app's listeners from its plan, and sees its stop through.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::AppHandle;
use super::scaling::{GroupScaling, Multiplex, pace};
use crate::client::{Cluster, EmbeddedBroker, ProducerClient, transactional};
use crate::event::{EventHandler, Reporter};
use crate::listener::{Control, Listener, Surroundings};
use crate::machine::Budget;
use crate::outcome::{StartError, StopError};
use crate::plan::{Brokers, Plan, Properties, Route, Subscription};
use crate::producer::Producer;
use crate::sync::unique_name;
use crate::worker::{Services, Tenures};

pub(super) fn start(plan: Plan, handlers: Vec<EventHandler>) -> Result<AppHandle, StartError> {
    let runtime = Handle::try_current().map_err(StartError::failed)?;
    check_acknowledgements(&plan)?;
    let (cluster, embedded) = connect(&plan)?;
    let producer = cluster.producer(&plan.clusters[&None].producer);
    check_transactions(&plan, &producer)?;
    let services = Arc::new(Services {
        reporter: Reporter::start(handlers, runtime.clone()).map_err(StartError::failed)?,
        producer: Producer::on_first_use(producer.clone())?,
        budget: Budget::new(plan.limits.max_buffered),
        tenures: Tenures::default(),
        runtime,
    });
    let control = Arc::new(Control::new(plan.limits));
    let connections: usize = plan.subscriptions.iter().map(|s| s.multiplexing.max).sum();
    let surroundings = Surroundings {
        cluster,
        process: unique_name(),
        producer,
        // Smaller fetches would take back what a few more connections gain.
        budget: plan.limits.max_buffered / connections.div_ceil(4).max(1),
        services: services.clone(),
        control: control.clone(),
    };
    let groups = build_groups(plan.subscriptions, &surroundings)?;
    let multiplexes = groups.iter().flatten();
    let listeners: Vec<_> = multiplexes.flat_map(|multiplex| multiplex.listeners.clone()).collect();

    let (finished, result) = watch::channel(None);
    let handle = AppHandle {
        control: control.clone(),
        services: services.clone(),
        result,
        #[cfg(feature = "fault-injection")]
        listeners: listeners.clone(),
    };
    let sentinel = Sentinel(control.clone());
    let sentinel = services.runtime.spawn(async move {
        let _dropped_with_the_runtime = sentinel;
        std::future::pending::<()>().await;
    });
    // A thread, so that a stop keeps its deadline while every tokio thread is blocked.
    spawn("karafka-manager", move || {
        let result = see_stop_through(&control, &services, &listeners);
        drop((embedded, services, listeners));
        finished.send_replace(Some(result));
        sentinel.abort();
    })?;
    groups.into_iter().try_for_each(|multiplexes| start_group(multiplexes, &surroundings))?;
    Ok(handle)
}

/// The subscription groups of each consumer group.
fn build_groups(
    subscriptions: Vec<Subscription>,
    surroundings: &Surroundings,
) -> Result<Vec<Vec<Multiplex>>, StartError> {
    let all: Vec<_> = subscriptions.iter().map(|s| (s.group.clone(), s.multiplexing)).collect();
    let mut groups = BTreeMap::<String, Vec<Multiplex>>::new();
    for subscription in subscriptions {
        let (group, limits) = (subscription.group.clone(), subscription.multiplexing);
        let statistics = pace(all.iter().filter(|(id, _)| *id == group).map(|(_, limits)| *limits));
        let listeners = Listener::all_of(subscription, statistics, surroundings)?;
        groups.entry(group).or_default().push(Multiplex { limits, listeners });
    }
    Ok(groups.into_values().collect())
}

fn start_group(multiplexes: Vec<Multiplex>, surroundings: &Surroundings) -> Result<(), StartError> {
    for Multiplex { limits, listeners } in &multiplexes {
        listeners.iter().take(limits.boot).for_each(Listener::start);
    }
    let Some(pace) = pace(multiplexes.iter().map(|multiplex| multiplex.limits)) else {
        return Ok(());
    };
    let scaling = GroupScaling {
        process: surroundings.process.clone(),
        multiplexes,
        control: surroundings.control.clone(),
        takes_census: !surroundings.cluster.is_embedded,
    };
    spawn("karafka-scaling", move || scaling.run(pace))
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), StartError> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop).map_err(StartError::failed)
}

fn connect(plan: &Plan) -> Result<(Cluster, Option<EmbeddedBroker>), StartError> {
    match &plan.clusters[&None].brokers {
        Brokers::Addresses(addresses) => Ok((Cluster::at(addresses.clone()), None)),
        Brokers::Embedded => {
            let topics: Vec<_> = plan.routes().flat_map(Route::topics).collect();
            let broker = EmbeddedBroker::start(topics.iter().map(String::as_str))
                .map_err(|error| StartError::failed(format!("the embedded broker: {error}")))?;
            let address = broker.address();
            tracing::info!(target: "karafka", address, "embedded broker started; it stores nothing");
            Ok((Cluster::embedded(&broker), Some(broker)))
        }
    }
}

/// A message is finished when its dead letter is acknowledged, so there must be acknowledgements.
fn check_acknowledgements(plan: &Plan) -> Result<(), StartError> {
    let is_unacknowledged =
        plan.clusters[&None].producer.get("request.required.acks").is_some_and(|acks| acks == "0");
    match plan.routes().find(|route| is_unacknowledged && route.options.dead_letter_queue.is_some())
    {
        Some(Route { topic, .. }) => Err(StartError::failed(format!(
            "with `acks=0` the dead letters of `{topic}` could be lost; remove that property"
        ))),
        None => Ok(()),
    }
}

fn check_transactions(plan: &Plan, producer: &Properties) -> Result<(), StartError> {
    let routes: Vec<_> = plan.routes().filter(|route| route.options.transactional).collect();
    if routes.is_empty() {
        return Ok(());
    }
    for Route { topic, options, .. } in
        routes.iter().filter(|_| matches!(plan.clusters[&None].brokers, Brokers::Embedded))
    {
        let what = if options.is_scheduler { "dispatch each schedule" } else { "commit each call" };
        tracing::warn!(
            target: "karafka",
            topic,
            "the embedded broker has no transactions, so it cannot {what} of `{topic}` exactly \
             once: readers see aborted records too. Use `--brokers` for that guarantee"
        );
    }
    ProducerClient::check(&transactional(producer, "karafka")).map_err(StartError::refused)
}

fn see_stop_through(
    control: &Control,
    services: &Services,
    listeners: &[Arc<Listener>],
) -> Result<(), StopError> {
    let deadline = control.wait_for_listeners();
    listeners.iter().for_each(|listener| listener.stop_if_pending());
    if let unanswered @ 1.. = services.producer.close(deadline) {
        control.note_unclean(format!("the broker has not acknowledged {unanswered} sent records"));
    }
    services.reporter.flush(deadline);
    control.result()
}

/// Stops the app when the runtime that its consumers need shuts down.
struct Sentinel(Arc<Control>);

impl Drop for Sentinel {
    fn drop(&mut self) {
        self.0.force("the tokio runtime shut down");
    }
}
