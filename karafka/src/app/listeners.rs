//! Builds an app's listeners from its plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use karafka_rules::InitialOffset;

use super::clusters::PerCluster;
use super::scaling::{Multiplex, pace};
use crate::client::{Cluster, ConsumerClient};
use crate::cluster::SharedHealth;
use crate::event::ListenerId;
use crate::kafka::{
    KafkaConnector, KafkaStorage, LatestRoute, MemberSetup, Subscribed, assign_ids,
};
use crate::listener::{ConsumerGroup, Control, Listener, ListenerSetup};
use crate::orders::{ControlTopic, Follower};
use crate::outcome::StartError;
use crate::plan::{self, Subscription};
use crate::properties::Properties;
use crate::sync::lock;
use crate::worker::Services;

/// What all listeners on one cluster are built with.
pub(super) struct ClusterContext {
    pub cluster: Cluster,
    /// Tells this app's members of a group from those of other processes.
    pub process: String,
    /// The memory that a connection's fetches are sized for.
    pub budget: usize,
    /// What a producer is built with.
    pub producer: Properties,
    pub services: Arc<Services>,
    pub control: Arc<Control>,
}

/// A consumer group's listeners, none of them started.
pub(super) struct GroupListeners<'a> {
    /// The cluster's name and the group's id.
    pub key: (Option<String>, String),
    pub context: &'a ClusterContext,
    pub multiplexes: Vec<Multiplex>,
    shared: Arc<ConsumerGroup>,
}

impl GroupListeners<'_> {
    /// Call it before a listener starts.
    pub fn follower(&self) -> Arc<Follower> {
        let ClusterContext { cluster, producer, process, .. } = self.context;
        let consumer = self.multiplexes[0].properties.clone();
        let topic =
            ControlTopic::on_kafka(&self.key.1, consumer, producer.clone(), cluster.is_embedded);
        let routes = lock(&self.shared.routes).clone();
        Follower::new(topic, routes, self.shared.held.clone(), process)
    }
}

pub(super) fn build(
    subscriptions: Vec<Subscription>,
    clusters: &PerCluster<ClusterContext>,
) -> Result<Vec<GroupListeners<'_>>, StartError> {
    let all: Vec<_> = subscriptions.iter().map(|s| (s.group.clone(), s.multiplexing)).collect();
    let mut groups = BTreeMap::new();
    for subscription in subscriptions {
        let (id, cluster) = (subscription.group.clone(), subscription.cluster.clone());
        let statistics = pace(all.iter().filter(|(of, _)| *of == id).map(|(_, limits)| *limits));
        let group = groups.entry((cluster.clone(), id)).or_insert_with_key(|key| GroupListeners {
            key: key.clone(),
            context: &clusters[&cluster],
            multiplexes: Vec::new(),
            shared: Arc::default(),
        });
        let multiplex = multiplex(subscription, statistics, &group.shared, group.context);
        group.multiplexes.push(multiplex.map_err(|error| error.on_cluster(cluster.as_deref()))?);
    }
    Ok(groups.into_values().collect())
}

/// All the listeners that a subscription group may have. They share its routes, and so each
/// `max_in_flight`. `statistics` is how often their clients report.
fn multiplex(
    subscription: Subscription,
    statistics: Option<Duration>,
    shared: &Arc<ConsumerGroup>,
    context: &ClusterContext,
) -> Result<Multiplex, StartError> {
    let ClusterContext { cluster, process, budget, producer, services, control } = context;
    let Subscription { group, name, properties, multiplexing: limits, routes, .. } = subscription;
    let mut properties = cluster.consumer(&group, &properties, *budget);
    let interval = statistics.unwrap_or_default().as_millis().to_string();
    properties.insert("statistics.interval.ms".into(), interval);
    cluster.watch_for_topics(&mut properties, routes.iter().any(|route| route.options.pattern));
    ConsumerClient::check(&properties).map_err(StartError::refused)?;
    let storage = Arc::new(KafkaStorage::new(properties.clone(), cluster.is_embedded));
    let route = |route: plan::Route| route.for_workers(&services.reporter, storage.clone());
    let routes: Vec<_> = routes.into_iter().map(route).collect();
    lock(&shared.routes).extend(routes.iter().cloned());
    let subscribed = Vec::from_iter(routes.iter().map(|route| match &route.pattern {
        Some(pattern) => Subscribed::Pattern(pattern.clone()),
        None => Subscribed::Topic(route.topic.clone()),
    }));
    let options = || routes.iter().map(|route| &route.policy.options);
    let queues = options().filter_map(|options| options.dead_letter_queue.as_ref());
    let dead_letter_topics = BTreeSet::from_iter(queues.map(|queue| queue.topic.clone()));
    let latest_route = options().any(|it| it.initial_offset == InitialOffset::Latest).then(|| {
        let shared = shared.clone();
        Arc::new(move |topic: &str| shared.latest_route(topic)) as LatestRoute
    });
    let topics = Vec::from_iter(subscribed.iter().map(Subscribed::for_broker));
    let (group, name) = (Arc::<str>::from(group), name.map(Arc::<str>::from));
    let listener = |connection| {
        let id = ListenerId { group: group.clone(), subscription_group: name.clone(), connection };
        let (mut consumer, health) = (properties.clone(), SharedHealth::default());
        assign_ids(&mut consumer, &id, process, topics.iter().map(String::as_str));
        let connector = KafkaConnector::new(MemberSetup {
            id: id.clone(),
            addresses: cluster.addresses.clone(),
            consumer,
            producer: producer.clone(),
            is_embedded: cluster.is_embedded,
            subscribed: subscribed.clone(),
            dead_letter_topics: dead_letter_topics.clone(),
            latest_route: latest_route.clone(),
            sent_commits: shared.sent_commits.clone(),
            reporter: services.reporter.clone(),
            budget: services.budget.clone(),
            health: health.clone(),
            reported: Default::default(),
        });
        let (routes, group) = (routes.clone(), shared.clone());
        let setup = ListenerSetup {
            id,
            routes,
            group,
            services: services.clone(),
            control: control.clone(),
        };
        Listener::new(setup, connector, health)
    };
    let listeners = (0..limits.max).map(listener).collect();
    Ok(Multiplex { limits, listeners, properties, routes })
}
