//! What the runtime runs: the route table after settings and checks, as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use karafka_rules::{Effective, Multiplexing, Pattern};

use crate::cluster::Storage;
use crate::config::{ClusterPlan, Config, ConfigError, Limits, Resolved};
use crate::event::Reporter;
use crate::properties::Properties;
use crate::routing::Table;
use crate::worker::{self, Handler};

pub(crate) struct Plan {
    /// By name. `None` is the default cluster, which is absent if it has no brokers and no group
    /// is on it. Every subscription's cluster is here.
    pub clusters: BTreeMap<Option<String>, ClusterPlan>,
    pub limits: Limits,
    pub subscriptions: Vec<Subscription>,
}

/// A subscription group: the topics that share a connection.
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

pub(crate) struct Route {
    /// The topic's name on the broker, or the pattern's text if `options.pattern`.
    pub topic: String,
    /// It leaves out the topics that the runtime writes to on its cluster, for any route.
    pub pattern: Option<Pattern>,
    /// The name of the consumer's type.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub consumer: &'static str,
    pub options: Effective,
    pub handler: Arc<dyn Handler>,
}

impl Config {
    /// Applies these settings to the routes, and checks the two together.
    pub(crate) fn plan(&self, mut table: Table) -> Result<Plan, ConfigError> {
        let Resolved { clusters, limits, connections } = self.resolve(&mut table)?;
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
                        options,
                        consumer: route.consumer.name,
                        handler: Arc::clone(&route.consumer.handler),
                    })
                    .collect(),
            })
            .collect();
        let mut written = BTreeMap::<_, Vec<_>>::new();
        for Subscription { cluster, routes, .. } in &subscriptions {
            written
                .entry(cluster.clone())
                .or_default()
                .extend(routes.iter().flat_map(Route::written_topics));
        }
        for Subscription { cluster, routes, .. } in &mut subscriptions {
            for route in routes.iter_mut().filter(|route| route.options.pattern) {
                let pattern = Pattern::new(&route.topic).expect("the patterns have been checked");
                route.pattern = Some(pattern.leaving_out(written[cluster].iter().cloned()));
            }
        }
        Ok(Plan { clusters, limits, subscriptions })
    }
}

impl Route {
    /// What the workers of all its partitions share.
    pub fn for_workers(self, reporter: &Reporter, storage: Arc<dyn Storage>) -> Arc<worker::Route> {
        Arc::new(worker::Route::new(
            &self.topic,
            self.pattern,
            self.options,
            self.handler,
            reporter,
            storage,
        ))
    }

    /// Its own, unless it has a pattern, and those that the runtime writes to for it.
    pub fn topics(&self) -> Vec<String> {
        let own = (!self.options.pattern).then(|| self.topic.clone());
        own.into_iter().chain(self.written_topics()).collect()
    }

    fn written_topics(&self) -> Vec<String> {
        let mut topics =
            Vec::from_iter(self.options.dead_letter_queue.iter().map(|queue| queue.topic.clone()));
        topics.extend(self.options.kind.kept_topics(&self.topic));
        topics
    }
}
