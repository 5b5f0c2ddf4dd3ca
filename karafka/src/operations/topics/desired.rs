//! What the route table says about each topic.

use std::collections::BTreeMap;

use karafka_rules::{Declaration, RouteKind};

use crate::orders::control_topic;
use crate::plan::Plan;

#[derive(Default)]
pub struct DesiredTopic {
    pub cluster: Option<String>,
    pub topic: String,
    pub declared: Option<Declaration>,
    /// The routes whose dead letters it takes.
    pub sources: Vec<DeadLetterSource>,
    pub is_inbox: bool,
    /// Whether it is a scheduler's store, states or invalid topic.
    pub is_scheduler_owned: bool,
    pub is_control_topic: bool,
}

pub struct DeadLetterSource {
    /// `None` for a pattern.
    pub topic: Option<String>,
    pub declared: Declaration,
}

type ClusterAndTopic = (Option<String>, String);

/// The routes' topics, outputs, tables and dead-letter topics and the groups' control topics, each
/// once for its cluster.
pub fn all(plan: &Plan) -> Vec<DesiredTopic> {
    fn entry(
        all: &mut BTreeMap<ClusterAndTopic, DesiredTopic>,
        key: ClusterAndTopic,
    ) -> &mut DesiredTopic {
        let (cluster, topic) = key.clone();
        all.entry(key).or_insert_with(|| DesiredTopic { cluster, topic, ..DesiredTopic::default() })
    }
    let routes = || plan.routes().map(|(it, route)| (it.cluster.clone(), route));
    let mut all = BTreeMap::new();
    for (cluster, route) in routes().filter(|(_, route)| !route.options.pattern) {
        let desired = entry(&mut all, (cluster, route.topic.clone()));
        // The route table was checked, so all declarations of a topic are the same.
        desired.declared = route.options.declare.clone().or(desired.declared.take());
    }
    for (cluster, output) in plan.all_outputs().chain(plan.all_tables()) {
        let desired = entry(&mut all, (cluster.clone(), output.topic.clone()));
        desired.declared = desired.declared.take().or(output.declare.clone());
    }
    for (cluster, route) in routes() {
        if let Some(dlq) = &route.options.dead_letter_queue {
            let topic = (!route.options.pattern).then(|| route.topic.clone());
            let own = topic.clone().and_then(|topic| all.get(&(cluster.clone(), topic)));
            let declared = own.and_then(|it| it.declared.clone()).unwrap_or_default();
            let desired = entry(&mut all, (cluster.clone(), dlq.topic.clone()));
            desired.sources.push(DeadLetterSource { topic, declared });
        }
        if route.options.kind == RouteKind::Scheduler {
            entry(&mut all, (cluster.clone(), route.topic.clone())).is_inbox = true;
            for topic in route.options.kind.kept_topics(&route.topic) {
                all.entry((cluster.clone(), topic)).and_modify(|it| it.is_scheduler_owned = true);
            }
        }
    }
    for (cluster, group) in plan.controlled_groups() {
        entry(&mut all, (cluster, control_topic(&group))).is_control_topic = true;
    }
    all.into_values().collect()
}
