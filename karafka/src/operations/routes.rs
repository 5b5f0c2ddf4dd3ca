//! Describes the app's clusters, groups and routes with their effective options, without secrets.

use std::collections::BTreeMap;
use std::time::Duration;

use karafka_rules::{RouteKind, SchedulerTopics, Setting, Value, format_duration};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::config::{Brokers, TableSizes};
use crate::contract::Spec;
use crate::plan::{Output, Plan, Route, Subscription};
use crate::properties::Properties;

#[derive(Serialize)]
pub struct AppDescription<'a> {
    pub settings: Values,
    pub clusters: Vec<ClusterDescription<'a>>,
}

#[derive(Serialize)]
pub struct ClusterDescription<'a> {
    pub name: Option<&'a str>,
    pub brokers: Option<&'a str>,
    pub embedded: bool,
    pub producer: Values,
    /// Its URLs without their credentials, or "embedded".
    pub schema_registry: Option<String>,
    pub groups: Vec<GroupDescription<'a>>,
    /// What the app sends outside its routes.
    pub produces: Vec<ContractDescription<'a>>,
}

#[derive(Serialize)]
pub struct GroupDescription<'a> {
    pub id: &'a str,
    pub subscription_groups: Vec<SubscriptionDescription<'a>>,
}

#[derive(Serialize)]
pub struct SubscriptionDescription<'a> {
    pub name: Option<&'a str>,
    pub multiplexing: Values,
    pub kafka: Values,
    pub routes: Vec<RouteDescription<'a>>,
}

#[derive(Serialize)]
pub struct RouteDescription<'a> {
    pub topic: &'a str,
    pub pattern: bool,
    pub consumer: &'a str,
    pub contract: Option<ContractDescription<'a>>,
    pub produces: Vec<ContractDescription<'a>>,
    pub transactional: bool,
    pub options: Values,
    pub declare: Option<Declared<'a>>,
    pub scheduler: Option<Values>,
    pub parked_in: Option<&'a str>,
    /// The name of its recurring task.
    pub task: Option<&'a str>,
    pub lookups: Vec<TableDescription<'a>>,
    #[serde(skip)]
    pub dead_letters: Option<&'a str>,
}

#[derive(Serialize)]
pub struct ContractDescription<'a> {
    pub name: &'a str,
    pub topic: &'a str,
    pub payload: &'a str,
    pub format: &'a str,
    pub key: Option<&'a str>,
    pub key_format: Option<&'a str>,
}

#[derive(Serialize)]
pub struct TableDescription<'a> {
    #[serde(flatten)]
    pub contract: ContractDescription<'a>,
    pub max_size: usize,
}

#[derive(Serialize)]
pub struct Declared<'a> {
    pub partitions: Option<i32>,
    pub replication: Option<i32>,
    pub config: &'a BTreeMap<String, String>,
}

/// Named values, which keep their order.
pub struct Values(pub Vec<(String, serde_json::Value)>);

impl<N: Into<String>> FromIterator<(N, serde_json::Value)> for Values {
    fn from_iter<I: IntoIterator<Item = (N, serde_json::Value)>>(values: I) -> Self {
        Self(values.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'a> AppDescription<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let limits = &plan.limits;
        let settings = Values::from_iter([
            ("commit_interval", duration(limits.commit_interval)),
            ("drain_timeout", duration(limits.drain_timeout)),
            ("shutdown_timeout", duration(limits.shutdown_timeout)),
            ("stall_after", duration(limits.stall_after)),
            ("max_buffered", json!(limits.max_buffered)),
            ("control", json!(if limits.control { "on" } else { "off" })),
            #[cfg(feature = "http")]
            ("http", json!(limits.http.map_or("off".into(), |address| address.to_string()))),
        ]);
        let clusters = plan.clusters.iter().map(|(name, cluster)| ClusterDescription {
            name: name.as_deref(),
            brokers: match &cluster.brokers {
                Brokers::Addresses(addresses) if !addresses.is_empty() => Some(addresses),
                _ => None,
            },
            embedded: matches!(cluster.brokers, Brokers::Embedded),
            producer: without_secrets(&cluster.producer),
            schema_registry: match &cluster.registry {
                registry if registry.is_in_memory => Some("embedded".into()),
                registry => {
                    registry.urls.iter().map(ToString::to_string).reduce(|a, b| a + "," + &b)
                }
            },
            groups: groups(
                plan.subscriptions.iter().filter(|it| it.cluster == *name),
                &cluster.table_sizes,
            ),
            produces: outputs(if name.is_none() { &plan.outputs } else { &[] }),
        });
        Self { settings, clusters: clusters.collect() }
    }
}

fn groups<'a>(
    subscriptions: impl Iterator<Item = &'a Subscription>,
    sizes: &TableSizes,
) -> Vec<GroupDescription<'a>> {
    let mut groups = Vec::<GroupDescription<'a>>::new();
    for it in subscriptions {
        let subscription = SubscriptionDescription {
            name: it.name.as_deref(),
            multiplexing: Values::from_iter([
                ("min", json!(it.multiplexing.min)),
                ("max", json!(it.multiplexing.max)),
                ("boot", json!(it.multiplexing.boot)),
                ("scale_delay", duration(it.multiplexing.scale_delay)),
            ]),
            kafka: without_secrets(&it.properties),
            routes: it.routes.iter().map(|it| route(it, sizes)).collect(),
        };
        match groups.iter_mut().find(|group| group.id == it.group) {
            Some(group) => group.subscription_groups.push(subscription),
            None => groups
                .push(GroupDescription { id: &it.group, subscription_groups: vec![subscription] }),
        }
    }
    groups
}

fn route<'a>(route: &'a Route, sizes: &TableSizes) -> RouteDescription<'a> {
    let options = &route.options;
    let scheduler = (options.kind == RouteKind::Scheduler).then(|| {
        let SchedulerTopics { store, states, invalid } = SchedulerTopics::of(&route.topic);
        let topics = [("store", store), ("states", states), ("invalid", invalid)];
        topics.into_iter().map(|(role, topic)| (role, json!(topic))).collect()
    });
    let applies = |it: &Setting| !it.declares() && options.kind.takes(*it);
    let named = |setting: Setting| {
        let value = match setting.get(options)? {
            Value::Count(count) => json!(count),
            Value::Switch(switch) => json!(switch),
            other => json!(other.to_string()),
        };
        Some((setting.name(), value))
    };
    RouteDescription {
        topic: &route.topic,
        pattern: options.pattern,
        consumer: route.consumer,
        contract: route.contract.map(|spec| contract(spec, &route.topic)),
        produces: outputs(&route.outputs),
        transactional: options.transactional,
        options: Setting::ALL.into_iter().filter(applies).filter_map(named).collect(),
        declare: options.declare.as_ref().map(|it| Declared {
            partitions: it.partitions,
            replication: it.replication,
            config: &it.config,
        }),
        scheduler,
        parked_in: route.parked_in.as_deref(),
        task: options.recurring.as_ref().map(|it| it.name.as_str()),
        lookups: (route.tables.iter())
            .map(|(it, _)| TableDescription {
                contract: contract(it.spec, &it.topic),
                max_size: sizes.of(it.spec),
            })
            .collect(),
        dead_letters: options.dead_letter_queue.as_ref().map(|dlq| dlq.topic.as_str()),
    }
}

fn outputs(outputs: &[Output]) -> Vec<ContractDescription<'_>> {
    outputs.iter().map(|output| contract(output.spec, &output.topic)).collect()
}

fn contract<'a>(spec: &'a Spec, topic: &'a str) -> ContractDescription<'a> {
    ContractDescription {
        name: spec.name,
        topic,
        payload: spec.payload.type_name,
        format: spec.payload.format_name,
        key: spec.key.as_ref().map(|key| key.type_name),
        key_format: spec.key.as_ref().map(|key| key.format_name),
    }
}

fn duration(duration: Duration) -> serde_json::Value {
    json!(format_duration(duration))
}

fn without_secrets(properties: &Properties) -> Values {
    let shown = |name: &str, value: &str| {
        // A URL may have a password before its host, or a token in its query.
        let has_credentials = name.ends_with(".url") && value.contains(['@', '?']);
        let is_secret = has_credentials || crate::properties::is_secret(name);
        json!(if is_secret { "<hidden>" } else { value })
    };
    properties.iter().map(|(name, value)| (name, shown(name, value))).collect()
}
