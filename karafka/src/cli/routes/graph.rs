//! The routes as a Mermaid flowchart. Nodes have numbers for ids, so users' text is only in labels.

use crate::operations::RouteIndex;
use crate::operations::routes::{
    AppDescription, ClusterDescription, ContractDescription, RouteDescription,
};
use crate::text::{Escaped, without_paths};

#[derive(Default)]
struct Graph<'a> {
    nodes: Vec<String>,
    edges: Vec<String>,
    count: usize,
    /// Those of the cluster being drawn: a name, whether it is a pattern, and its node.
    topics: Vec<(&'a str, bool, String)>,
}

pub fn mermaid(app: &AppDescription<'_>, index: &RouteIndex<'_>) -> String {
    let mut graph = Graph::default();
    for cluster in app.clusters.iter().filter(|it| !it.groups.is_empty() || !it.produces.is_empty())
    {
        let (id, first) = (graph.id('k'), graph.nodes.len());
        graph.cluster(cluster, index);
        if let Some(name) = cluster.name {
            graph.enclose(first, &id, &format!("cluster {}", label(name)));
        }
    }
    let lines = graph.nodes.iter().chain(&graph.edges).map(|line| format!("  {line}\n"));
    format!("flowchart LR\n{}", lines.collect::<String>())
}

impl<'a> Graph<'a> {
    fn cluster(&mut self, cluster: &'a ClusterDescription<'_>, index: &RouteIndex<'_>) {
        let mut consumers = Vec::new();
        for group in &cluster.groups {
            let (id, first) = (self.id('g'), self.nodes.len());
            for route in group.subscription_groups.iter().flat_map(|it| &it.routes) {
                let node = self.id('c');
                self.nodes.push(format!("{node}[\"{}\"]", label(&without_paths(route.consumer))));
                consumers.push((node, route, group));
            }
            self.enclose(first, &id, &format!("group {}", label(group.id)));
        }
        consumers.iter().for_each(|(node, route, _)| self.connect(node, route));
        if !cluster.produces.is_empty() {
            let app = self.id('a');
            self.nodes.push(format!("{app}[\"the app\"]"));
            self.connect_outputs(&app, &cluster.produces);
        }
        // A pattern may also take a topic that another group's route names.
        for (node, route, group) in consumers.iter().filter(|(_, route, _)| route.pattern) {
            let matches =
                |name| index.routes_for(group.id, name).any(|it| it.route.topic == route.topic);
            let routes = || group.subscription_groups.iter().flat_map(|it| &it.routes);
            for (name, is_pattern, topic) in &self.topics {
                if !is_pattern && matches(name) && routes().all(|it| it.topic != *name) {
                    self.edges.push(format!("{topic} -->|matches| {node}"));
                }
            }
        }
        self.topics.clear();
    }

    fn connect(&mut self, consumer: &str, route: &'a RouteDescription<'_>) {
        let source = self.topic(route.topic, route.pattern);
        self.edges.push(format!("{source} --> {consumer}"));
        self.connect_outputs(consumer, &route.produces);
        for table in &route.lookups {
            let source = self.topic(table.contract.topic, false);
            self.edges.push(format!("{source} -.->|lookup| {consumer}"));
        }
        let own = route.scheduler.iter().flat_map(|topics| &topics.0);
        let own = own.filter_map(|(role, topic)| Some((role.as_str(), topic.as_str()?)));
        for (role, name) in own.chain(route.dead_letters.map(|name| ("dead letters", name))) {
            let target = self.topic(name, false);
            self.edges.push(format!("{consumer} -.->|{role}| {target}"));
        }
    }

    fn connect_outputs(&mut self, sender: &str, outputs: &'a [ContractDescription<'_>]) {
        for output in outputs {
            let target = self.topic(output.topic, false);
            self.edges.push(format!("{sender} --> {target}"));
        }
    }

    /// Its node, which is drawn when it is first named.
    fn topic(&mut self, name: &'a str, is_pattern: bool) -> String {
        if let Some((.., id)) = self.topics.iter().find(|it| (it.0, it.1) == (name, is_pattern)) {
            return id.clone();
        }
        let id = self.id('t');
        let (open, close) = if is_pattern { ("{{", "}}") } else { ("([", "])") };
        self.nodes.push(format!("{id}{open}\"{}\"{close}", label(name)));
        self.topics.push((name, is_pattern, id.clone()));
        id
    }

    /// Puts a box around the nodes from `first` on.
    fn enclose(&mut self, first: usize, id: &str, title: &str) {
        self.nodes[first..].iter_mut().for_each(|line| line.insert_str(0, "  "));
        self.nodes.insert(first, format!("subgraph {id}[\"{title}\"]"));
        self.nodes.push("end".into());
    }

    fn id(&mut self, kind: char) -> String {
        self.count += 1;
        format!("{kind}{}", self.count)
    }
}

/// Mermaid reads HTML, Markdown and some of its own keywords even inside quotes. So all but letters,
/// digits and the punctuation that joins them is written as an entity, spaces too.
fn label(text: &str) -> String {
    let chars = Vec::from_iter(Escaped(text).to_string().chars());
    let is_plain = |at: usize| chars.get(at).is_some_and(char::is_ascii_alphanumeric);
    let joins = |at: usize| at > 0 && is_plain(at - 1) && is_plain(at + 1);
    let spell = |(at, &c): (usize, &char)| match is_plain(at) || ".-_".contains(c) && joins(at) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    chars.iter().enumerate().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_keeps_plain_names_and_has_no_syntax() {
        assert_eq!(label("eu-1.big_orders"), "eu-1.big_orders");
        assert_eq!(label("_a_"), "#95;a#95;");
        assert_eq!(label("\"] <b>#;"), "#34;#93;#32;#60;b#62;#35;#59;");
        assert_eq!(label("é\n"), "#233;#92;n");
    }
}
