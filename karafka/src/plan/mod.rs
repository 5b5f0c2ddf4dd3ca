//! What the runtime runs: the route table after settings and checks, as plain data.

mod contracts;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use karafka_rules::{Effective, Multiplexing, Pattern};

pub(crate) use contracts::Output;
#[cfg(feature = "cli")]
pub(crate) use contracts::registry_hint;

use crate::cluster::Storage;
use crate::config::dashboard::DashboardPlan;
use crate::config::{ClusterPlan, Config, ConfigError, Limits, Resolved};
use crate::contract::Spec;
use crate::event::Reporter;
use crate::lookup::SharedTable;
use crate::orders::control_topic;
use crate::producer::Outputs;
use crate::properties::Properties;
use crate::routing::Table;
use crate::worker::{self, Handler};

#[derive(Clone)]
pub(crate) struct Plan {
    /// By name. `None` is the default cluster, which is absent if it has no brokers and no group
    /// is on it. Every subscription's cluster is here.
    pub clusters: BTreeMap<Option<String>, ClusterPlan>,
    pub limits: Limits,
    pub dashboard: DashboardPlan,
    pub subscriptions: Vec<Subscription>,
    /// What the app sends to its default cluster outside its routes.
    pub outputs: Vec<Output>,
}

/// A subscription group: the topics that share a connection.
#[derive(Clone)]
pub(crate) struct Subscription {
    /// Its key in [`Plan::clusters`].
    pub cluster: Option<String>,
    /// The consumer group's id on the broker.
    pub group: String,
    /// `None` for the topics that stand directly in the consumer group.
    pub name: Option<String>,
    /// The user's properties that apply to a consumer, with all scopes merged.
    pub properties: Properties,
    pub multiplexing: Multiplexing,
    pub routes: Vec<Route>,
}

#[derive(Clone)]
pub(crate) struct Route {
    /// The topic's name on the broker, or the pattern's text if `options.pattern`.
    pub topic: String,
    /// It leaves out the topics that the runtime writes to on its cluster, for any route.
    pub pattern: Option<Pattern>,
    /// The name of the consumer's type.
    pub consumer: &'static str,
    /// The topic in which `#[retry_later]` parks its messages.
    pub parked_in: Option<String>,
    pub options: Effective,
    pub handler: Arc<dyn Handler>,
    pub contract: Option<&'static Spec>,
    pub outputs: Vec<Output>,
    /// Its lookup tables, each with its contract's topic.
    pub tables: Vec<(Output, Arc<SharedTable>)>,
}

impl Config {
    /// Applies these settings to the routes, and checks the two together.
    pub(crate) fn plan(&self, mut table: Table) -> Result<Plan, ConfigError> {
        let Resolved { clusters, limits, topics, connections } = self.resolve(&mut table)?;
        let outputs =
            |specs: &[&'static Spec]| specs.iter().map(|it| Output::new(it, &topics)).collect();
        let mut subscriptions: Vec<_> = (connections.into_iter())
            .map(|(connection, properties)| Subscription {
                cluster: connection.cluster.map(str::to_owned),
                multiplexing: connection.multiplexing,
                group: connection.group.to_owned(),
                name: connection.name.map(str::to_owned),
                properties,
                routes: (connection.routes.into_iter())
                    .map(|(route, options)| Route {
                        topic: route.topic.clone(),
                        pattern: None,
                        parked_in: (options.retry_later.as_ref()).map(|_| {
                            worker::parking::record::store_topic(connection.group, &route.topic)
                        }),
                        options,
                        consumer: route.consumer.name,
                        handler: Arc::clone(&route.consumer.handler),
                        contract: route.consumer.contracts.input,
                        outputs: outputs(&route.consumer.contracts.outputs),
                        tables: (route.consumer.tables.iter())
                            .map(|table| (Output::new(table.spec, &topics), table.clone()))
                            .collect(),
                    })
                    .collect(),
            })
            .collect();
        let mut problems = tasks::name_topics(&mut subscriptions);
        let mut written = BTreeMap::<_, Vec<_>>::new();
        for Subscription { cluster, group, routes, .. } in &subscriptions {
            written.entry(cluster.clone()).or_default().extend(
                routes.iter().flat_map(Route::written_topics).chain([control_topic(group)]),
            );
        }
        for Subscription { cluster, routes, .. } in &mut subscriptions {
            for route in routes.iter_mut().filter(|route| route.options.pattern) {
                let pattern = Pattern::new(&route.topic).expect("the patterns have been checked");
                route.pattern = Some(pattern.leaving_out(written[cluster].iter().cloned()));
            }
        }
        let dashboard = self.dashboard_plan();
        let plan =
            Plan { clusters, limits, dashboard, subscriptions, outputs: outputs(&self.outputs) };
        problems.extend(plan.output_problems());
        problems.extend(plan.missing_registries().into_iter().filter(|_| !self.spares_registries));
        ConfigError::unless_none(problems).map(|()| plan)
    }
}

impl Plan {
    /// The cluster and the id of each group that takes orders. One does not if the app has another
    /// use for the name of its control topic.
    pub fn controlled_groups(&self) -> BTreeSet<(Option<String>, String)> {
        let routed = self
            .routes()
            .flat_map(|(it, route)| route.topics().into_iter().map(|topic| (&it.cluster, topic)));
        let outputs = self.all_outputs().map(|(cluster, output)| (cluster, output.topic.clone()));
        let taken = BTreeSet::from_iter(routed.chain(outputs));
        let groups = self.subscriptions.iter().filter(|it| {
            self.limits.control && !taken.contains(&(&it.cluster, control_topic(&it.group)))
        });
        groups.map(|it| (it.cluster.clone(), it.group.clone())).collect()
    }
}

impl Route {
    /// What the workers of all its partitions share.
    pub fn for_workers(self, reporter: &Reporter, storage: Arc<dyn Storage>) -> Arc<worker::Route> {
        let Self { topic, pattern, consumer, options, handler, outputs, tables, .. } = self;
        let mut route = worker::Route::new(&topic, pattern, options, handler, reporter, storage);
        let contracts = Vec::from_iter(outputs.iter().map(|output| output.spec));
        route.outputs = (!contracts.is_empty()).then(|| Arc::new(Outputs { consumer, contracts }));
        route.tables = tables.into_iter().map(|(_, table)| table).collect();
        Arc::new(route)
    }

    /// Its own, unless it has a pattern, those that the runtime writes to for it, and its tables'.
    pub fn topics(&self) -> Vec<String> {
        let own = (!self.options.pattern).then(|| self.topic.clone());
        let tables = self.tables.iter().map(|(contract, _)| contract.topic.clone());
        own.into_iter().chain(self.written_topics()).chain(tables).collect()
    }

    fn written_topics(&self) -> Vec<String> {
        let mut topics =
            Vec::from_iter(self.options.dead_letter_queue.iter().map(|queue| queue.topic.clone()));
        topics.extend(self.options.kind.kept_topics(&self.topic));
        topics.extend(self.parked_in.clone());
        topics.extend(self.options.recurring.as_ref().map(|_| self.topic.clone()));
        topics
    }
}
