//! What the runtime runs: the route table after settings and checks, as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use karafka_rules::{Effective, Multiplexing, SchedulerTopics};

pub(crate) use crate::properties::Properties;
use crate::worker::Handler;

pub(crate) struct Plan {
    /// By name. `None` is the default cluster, which is absent if it has no brokers and no group
    /// is on it. Every subscription's cluster is here.
    pub clusters: BTreeMap<Option<String>, ClusterPlan>,
    pub limits: Limits,
    pub subscriptions: Vec<Subscription>,
}

pub(crate) struct ClusterPlan {
    pub brokers: Brokers,
    /// The user's properties that apply to a producer.
    pub producer: Properties,
    /// The user's properties that apply to a consumer, without those of any group.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub consumer: Properties,
}

pub(crate) enum Brokers {
    /// A normalised `host:port,host:port` list.
    Addresses(String),
    Embedded,
}

/// The runtime's own settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub commit_interval: Duration,
    pub drain_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub stall_after: Duration,
    pub max_buffered: usize,
    #[cfg(feature = "http")]
    pub http: Option<std::net::SocketAddr>,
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
    /// The name of the consumer's type.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub consumer: &'static str,
    pub options: Effective,
    pub handler: Arc<dyn Handler>,
}

impl Route {
    /// Its own, unless it has a pattern, and those that the runtime writes to for it.
    pub fn topics(&self) -> Vec<String> {
        let mut topics = Vec::from_iter((!self.options.pattern).then(|| self.topic.clone()));
        topics.extend(self.options.dead_letter_queue.iter().map(|queue| queue.topic.clone()));
        if self.options.is_scheduler {
            let SchedulerTopics { store, states, invalid } = SchedulerTopics::of(&self.topic);
            topics.extend([store, states, invalid]);
        }
        topics
    }
}
