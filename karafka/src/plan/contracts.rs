//! The contracts that an app writes, and the checks that need both them and the settings.

use karafka_rules::topic::Routed;
use karafka_rules::{Declaration, Problem, quoted};

use super::{Plan, Route, Subscription};
use crate::config::TopicSettings;
use crate::contract::Spec;

/// A contract that is sent to, or read as a table, after settings.
#[derive(Clone)]
pub(crate) struct Output {
    pub spec: &'static Spec,
    /// The name on the broker.
    pub topic: String,
    pub declare: Option<Declaration>,
}

impl Output {
    pub(super) fn new(spec: &'static Spec, settings: &TopicSettings) -> Self {
        let declare = settings.over(spec.topic, &spec.options()).effective().declare;
        Self { spec, topic: settings.name(spec.topic).to_owned(), declare }
    }
}

impl Plan {
    /// Each route with its subscription group.
    pub fn routes(&self) -> impl Iterator<Item = (&Subscription, &Route)> {
        self.subscriptions.iter().flat_map(|it| it.routes.iter().map(move |route| (it, route)))
    }

    /// Each output of a route or of the app, with the name of its cluster.
    pub fn all_outputs(&self) -> impl Iterator<Item = (&Option<String>, &Output)> {
        let of_routes =
            self.routes().flat_map(|(it, route)| route.outputs.iter().map(|o| (&it.cluster, o)));
        of_routes.chain(self.outputs.iter().map(|output| (&None, output)))
    }

    /// The topic of each route's tables, with the name of its cluster.
    pub fn all_tables(&self) -> impl Iterator<Item = (&Option<String>, &Output)> {
        self.routes()
            .flat_map(|(it, route)| route.tables.iter().map(|table| (&it.cluster, &table.0)))
    }

    /// Holds the outputs to the rules that the routes' topics have passed among themselves.
    pub(super) fn output_problems(&self) -> Vec<(String, Problem)> {
        let mut problems = Vec::new();
        for (index, (cluster, output)) in self.all_outputs().enumerate() {
            let routes = || {
                let near = self.routes().filter(|(it, _)| it.cluster == *cluster);
                near.map(|(_, route)| route).filter(|route| !route.options.pattern)
            };
            let earlier =
                || self.all_outputs().take(index).filter(|it| it.0 == cluster).map(|it| it.1);
            let others = (routes().map(|it| Routed::new(1, &it.topic).kind(it.options.kind)))
                .chain(earlier().map(|it| Routed::new(1, &it.topic)));
            let clashes = others.filter_map(|other| Routed::new(0, &output.topic).clash(&other));
            let mut found = Vec::from_iter(clashes.map(Problem::from));

            let topic = quoted(&output.topic);
            if routes().any(|it| it.options.kind.kept_topics(&it.topic).contains(&output.topic)) {
                let message = format!("topic {topic} is one that a scheduler keeps for itself");
                found.push(Problem::new(message, "name another topic"));
            }
            // A route of the same contract may refine its declaration.
            let rivals = routes().filter(|it| it.contract.is_none_or(|it| !it.is(output.spec)));
            let declared = (rivals.map(|it| (&it.topic, &it.options.declare)))
                .chain(earlier().map(|it| (&it.topic, &it.declare)))
                .filter(|(other, _)| **other == output.topic);
            let differences =
                declared.filter_map(|(_, it)| output.declare.as_ref()?.difference(it.as_ref()?));
            found.extend(differences.map(|difference| {
                let message =
                    format!("topic {topic} is declared in two ways: {difference} elsewhere");
                Problem::new(message, "declare it once, on its contract")
            }));
            let place = format!("contract `{}`", output.spec.name);
            let problem = found.into_iter().next().map(|problem| (place, problem));
            problems.extend(problem.filter(|problem| !problems.contains(problem)));
        }
        problems
    }

    /// One problem for each cluster that needs a schema registry and has none.
    pub(super) fn missing_registries(&self) -> Vec<(String, Problem)> {
        let lacking = self.clusters.iter().filter(|(_, it)| !it.registry.is_set());
        let problems = lacking.filter_map(|(cluster, _)| {
            let near = self.routes().filter(|(it, _)| it.cluster == *cluster);
            let read = near.filter_map(|(_, route)| Some((&route.topic, route.handler.framing()?)));
            let outputs = self.all_outputs().chain(self.all_tables());
            let outputs = outputs.filter(|it| it.0 == cluster).map(|it| it.1);
            let written = outputs
                .filter_map(|it| Some((&it.topic, it.spec.parts().find_map(|it| it.framing)?)));
            let (topic, kind) = read.chain(written).next()?;
            let problem = Problem::new(
                format!("its format is {kind}, and no schema registry is set"),
                registry_hint(cluster),
            );
            Some((format!("topic {}", quoted(topic)), problem))
        });
        problems.collect()
    }
}

pub(crate) fn registry_hint(cluster: &Option<String>) -> String {
    match cluster {
        None => {
            "pass `--schema-registry URL`; `KARAFKA_SCHEMA_REGISTRY_URL`, `schema_registry.url` in \
                 karafka.toml and `Config::schema_registry` work too"
                .into()
        }
        Some(name) => format!(
            "write `schema_registry.url` under `[clusters.{}]` in karafka.toml",
            quoted(name)
        ),
    }
}
