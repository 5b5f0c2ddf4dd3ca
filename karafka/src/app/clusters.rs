//! Prepares what an app needs for each of its clusters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use karafka_rules::RouteKind;

use crate::client::{Cluster, EmbeddedBroker, ProducerClient, transactional};
use crate::config::{Brokers, ClusterPlan};
use crate::event::Reporter;
use crate::fetch::TopicFollower;
use crate::kafka::KafkaStorage;
use crate::lookup::TableSource;
use crate::orders::control_topic;
use crate::outcome::StartError;
use crate::plan::{Plan, Route};
use crate::producer::Producer;
use crate::properties::Properties;

/// By the cluster's name; `None` is the default cluster.
pub(super) type PerCluster<T> = BTreeMap<Option<String>, T>;

/// The address, the producer and any embedded broker of one cluster. Nothing is connected yet.
pub(super) struct ClusterAccess {
    pub cluster: Cluster,
    pub producer: Producer,
    /// What that producer, and each transactional one, is built with.
    pub producer_properties: Properties,
    /// It runs until this is dropped.
    pub _embedded: Option<EmbeddedBroker>,
}

pub(super) fn link_all(plan: &Plan) -> Result<PerCluster<ClusterAccess>, StartError> {
    let links = plan.clusters.iter().map(|(name, cluster)| {
        let subscriptions = plan.subscriptions.iter().filter(|it| it.cluster == *name);
        let routes: Vec<_> = subscriptions.flat_map(|it| &it.routes).collect();
        let controlled = plan.controlled_groups().into_iter().filter(|(on, _)| on == name);
        let control_topics = controlled.map(|(_, group)| control_topic(&group)).collect();
        let link = link(name.as_deref(), cluster, &routes, control_topics);
        Ok((name.clone(), link.map_err(|error| error.on_cluster(name.as_deref()))?))
    });
    links.collect()
}

fn link(
    name: Option<&str>,
    plan: &ClusterPlan,
    routes: &[&Route],
    control_topics: Vec<String>,
) -> Result<ClusterAccess, StartError> {
    check_acknowledgements(&plan.producer, routes)?;
    let (cluster, _embedded) = match &plan.brokers {
        Brokers::Addresses(addresses) => (Cluster::at(addresses.clone()), None),
        Brokers::Embedded => {
            let broker = embed(name, routes, control_topics)?;
            (Cluster::embedded(broker.address()), Some(broker))
        }
    };
    let producer_properties = cluster.producer(&plan.producer);
    check_transactions(&cluster, &producer_properties, routes)?;
    let producer = Producer::on_first_use(producer_properties.clone(), plan)?;
    Ok(ClusterAccess { cluster, producer, producer_properties, _embedded })
}

fn embed(
    cluster: Option<&str>,
    routes: &[&Route],
    mut topics: Vec<String>,
) -> Result<EmbeddedBroker, StartError> {
    topics.extend(routes.iter().flat_map(|route| route.topics()));
    let broker = EmbeddedBroker::start(topics.iter().map(String::as_str))
        .map_err(|error| StartError::failed(format!("the embedded broker: {error}")))?;
    let address = broker.address();
    crate::event::log_line!(
        info,
        address = address,
        cluster = cluster.map(str::to_owned),
        "embedded broker started; it stores nothing"
    );
    Ok(broker)
}

/// A message is finished when its dead letter is acknowledged, so there must be acknowledgements.
fn check_acknowledgements(producer: &Properties, routes: &[&Route]) -> Result<(), StartError> {
    let is_unacknowledged = producer.get("request.required.acks").is_some_and(|acks| acks == "0");
    match routes.iter().find(|route| is_unacknowledged && route.options.dead_letter_queue.is_some())
    {
        Some(Route { topic, .. }) => Err(StartError::failed(format!(
            "with `acks=0` the dead letters of `{topic}` could be lost; remove that property"
        ))),
        None => Ok(()),
    }
}

fn check_transactions(
    cluster: &Cluster,
    producer: &Properties,
    routes: &[&Route],
) -> Result<(), StartError> {
    if !routes.iter().any(|route| route.options.transactional || route.parked_in.is_some()) {
        return Ok(());
    }
    let is_affected = |route: &&&Route| cluster.is_embedded && route.options.transactional;
    for Route { topic, options, .. } in routes.iter().filter(is_affected) {
        let what = match options.kind {
            RouteKind::Scheduler => "dispatch each schedule",
            RouteKind::Consumer => "commit each call",
            RouteKind::Recurring => "commit each run",
        };
        crate::event::log_line!(
            warn,
            topic = topic,
            "the embedded broker has no transactions, so it cannot {what} of `{topic}` exactly \
             once: readers see aborted records too. Use `--brokers` for that guarantee"
        );
    }
    ProducerClient::check(&transactional(producer, "karafka")).map_err(StartError::refused)
}

/// What the cluster's tables are read through. It connects on first use.
pub(super) fn table_source(
    link: &ClusterAccess,
    plan: &ClusterPlan,
    reporter: &Reporter,
) -> TableSource {
    let properties = link.cluster.consumer("", &plan.consumer, TopicFollower::BUDGET);
    TableSource {
        storage: Arc::new(KafkaStorage::new(properties, link.cluster.is_embedded)),
        contracts: link.producer.contracts().clone(),
        sizes: plan.table_sizes.clone(),
        reporter: reporter.clone(),
    }
}

/// Flushes and closes the producers, and describes what was still unacknowledged at `deadline`.
pub(super) fn close_all(links: &PerCluster<ClusterAccess>, deadline: Instant) -> Vec<String> {
    // Flush all at once, so that an unreachable cluster does not use up the others' time.
    let _no_linger: Vec<_> = links.values().map(|link| link.producer.skip_linger()).collect();
    let complaints = links.iter().filter_map(|(name, link)| {
        let unanswered = link.producer.close(deadline);
        let of = name.as_ref().map_or_else(String::new, |name| format!(" of the cluster `{name}`"));
        (unanswered > 0)
            .then(|| format!("the broker{of} has not acknowledged {unanswered} sent records"))
    });
    complaints.collect()
}
