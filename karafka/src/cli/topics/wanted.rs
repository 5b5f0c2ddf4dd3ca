//! What the route table says about each topic.

use std::collections::BTreeMap;

use karafka_rules::{Declaration, SchedulerTopics};

use crate::plan::Plan;

#[derive(Default)]
pub struct Wanted {
    pub cluster: Option<String>,
    pub topic: String,
    pub declared: Option<Declaration>,
    /// The routes whose dead letters it takes.
    pub sources: Vec<Source>,
    pub is_inbox: bool,
    /// Whether it is a scheduler's store, states or invalid topic.
    pub is_kept: bool,
}

pub struct Source {
    /// `None` for a pattern.
    pub topic: Option<String>,
    pub declared: Declaration,
}

type Place = (Option<String>, String);

/// The routes' topics and their dead-letter topics, each once for its cluster.
pub fn all(plan: &Plan) -> Vec<Wanted> {
    fn entry(all: &mut BTreeMap<Place, Wanted>, place: Place) -> &mut Wanted {
        let (cluster, topic) = place.clone();
        all.entry(place).or_insert_with(|| Wanted { cluster, topic, ..Wanted::default() })
    }
    let routes = || {
        (plan.subscriptions.iter())
            .flat_map(|it| it.routes.iter().map(|route| (it.cluster.clone(), route)))
    };
    let mut all = BTreeMap::new();
    for (cluster, route) in routes().filter(|(_, route)| !route.options.pattern) {
        let wanted = entry(&mut all, (cluster, route.topic.clone()));
        wanted.is_inbox |= route.options.is_scheduler;
        // The table's check has seen that all declarations of a topic are the same.
        wanted.declared = route.options.declare.clone().or(wanted.declared.take());
    }
    for (cluster, route) in routes() {
        if let Some(queue) = &route.options.dead_letter_queue {
            let topic = (!route.options.pattern).then(|| route.topic.clone());
            let own = topic.clone().and_then(|topic| all.get(&(cluster.clone(), topic)));
            let declared = own.and_then(|it| it.declared.clone()).unwrap_or_default();
            let wanted = entry(&mut all, (cluster.clone(), queue.topic.clone()));
            wanted.sources.push(Source { topic, declared });
        }
        if route.options.is_scheduler {
            let SchedulerTopics { store, states, invalid } = SchedulerTopics::of(&route.topic);
            for topic in [store, states, invalid] {
                all.entry((cluster.clone(), topic)).and_modify(|it| it.is_kept = true);
            }
        }
    }
    all.into_values().collect()
}
