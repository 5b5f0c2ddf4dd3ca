//! Builds an app's listeners from its plan, and sees its stop through.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::AppHandle;
use crate::client::{Cluster, EmbeddedBroker};
use crate::event::{EventHandler, Reporter};
use crate::listener::{Control, Listener};
use crate::machine::Budget;
use crate::outcome::{StartError, StopError};
use crate::plan::{Brokers, Plan, Route};
use crate::producer::Producer;
use crate::worker::{Services, Tenures};

pub(super) fn start(plan: Plan, handlers: Vec<EventHandler>) -> Result<AppHandle, StartError> {
    let runtime = Handle::try_current().map_err(StartError::failed)?;
    check_acknowledgements(&plan)?;
    let (cluster, embedded) = connect(&plan)?;
    let services = Arc::new(Services {
        reporter: Reporter::start(handlers, runtime.clone()).map_err(StartError::failed)?,
        producer: Producer::on_first_use(cluster.producer(&plan.producer))?,
        budget: Budget::new(plan.limits.max_buffered),
        tenures: Tenures::default(),
        runtime,
    });
    let control = Arc::new(Control::new(plan.limits));
    let budget = plan.limits.max_buffered / plan.subscriptions.len().max(1);
    let listeners = plan.subscriptions.into_iter().map(|subscription| {
        Listener::new(subscription, &cluster, budget, services.clone(), control.clone())
    });
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;

    let (finished, result) = watch::channel(None);
    let handle = AppHandle { control: control.clone(), services: services.clone(), result };
    let sentinel = Sentinel(control.clone());
    let sentinel = services.runtime.spawn(async move {
        let _dropped_with_the_runtime = sentinel;
        std::future::pending::<()>().await;
    });
    // A thread, so that a stop keeps its deadline while every tokio thread is blocked.
    let manager = std::thread::Builder::new().name("karafka-manager".into()).spawn(move || {
        let result = see_stop_through(&control, &services);
        drop((embedded, services));
        finished.send_replace(Some(result));
        sentinel.abort();
    });
    manager.map_err(StartError::failed)?;
    listeners.into_iter().for_each(Listener::start);
    Ok(handle)
}

fn connect(plan: &Plan) -> Result<(Cluster, Option<EmbeddedBroker>), StartError> {
    match &plan.brokers {
        Brokers::Addresses(addresses) => Ok((Cluster::at(addresses.clone()), None)),
        Brokers::Embedded => {
            let routes = plan.subscriptions.iter().flat_map(|subscription| &subscription.routes);
            let broker = EmbeddedBroker::start(routes.flat_map(topics_of))
                .map_err(|error| StartError::failed(format!("the embedded broker: {error}")))?;
            let address = broker.address();
            tracing::info!(target: "karafka", address, "embedded broker started; it stores nothing");
            Ok((Cluster::embedded(&broker), Some(broker)))
        }
    }
}

/// A message is finished when its dead letter is acknowledged, so there must be acknowledgements.
fn check_acknowledgements(plan: &Plan) -> Result<(), StartError> {
    let mut routes = plan.subscriptions.iter().flat_map(|subscription| &subscription.routes);
    let is_unacknowledged =
        plan.producer.get("request.required.acks").is_some_and(|acks| acks == "0");
    match routes.find(|route| is_unacknowledged && route.options.dead_letter_queue.is_some()) {
        Some(Route { topic, .. }) => Err(StartError::failed(format!(
            "with `acks=0` the dead letters of `{topic}` could be lost; remove that property"
        ))),
        None => Ok(()),
    }
}

fn topics_of(route: &Route) -> impl Iterator<Item = &str> {
    let dead_letters = route.options.dead_letter_queue.iter().map(|queue| &*queue.topic);
    dead_letters.chain([&*route.topic])
}

fn see_stop_through(control: &Control, services: &Services) -> Result<(), StopError> {
    let deadline = control.wait_for_listeners();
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
