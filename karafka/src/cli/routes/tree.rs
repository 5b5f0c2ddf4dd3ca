//! The routes as a tree for a terminal.

use crate::cli::output::View;
use crate::operations::routes::{
    AppDescription, ClusterDescription, ContractDescription, Declared, GroupDescription,
    RouteDescription, SubscriptionDescription, Values,
};
use crate::text::Escaped;

struct Node {
    title: String,
    details: Vec<String>,
    children: Vec<Node>,
}

impl View for AppDescription<'_> {
    fn text(&self) -> String {
        let mut text = format!("settings: {}\n", pairs(&self.settings).join(", "));
        for it in &self.clusters {
            text.push('\n');
            cluster(it).draw("", "", &mut text);
        }
        text
    }
}

impl Node {
    /// `first` goes before its title, and `rest` before its other lines.
    fn draw(&self, first: &str, rest: &str, text: &mut String) {
        *text += &format!("{first}{}\n", Escaped(&self.title));
        let trunk = if self.children.is_empty() { ' ' } else { '│' };
        for detail in &self.details {
            *text += &format!("{rest}{trunk} {}\n", Escaped(detail));
        }
        for (index, child) in self.children.iter().enumerate() {
            let is_last = index + 1 == self.children.len();
            let (branch, trunk) = if is_last { ('└', ' ') } else { ('├', '│') };
            child.draw(&format!("{rest}{branch}─ "), &format!("{rest}{trunk}  "), text);
        }
    }
}

fn cluster(cluster: &ClusterDescription<'_>) -> Node {
    let name = cluster.name.map_or("default cluster".into(), |name| format!("cluster {name}"));
    let brokers = if cluster.embedded { "embedded" } else { "no brokers are set" };
    let mut details = each("producer", &cluster.producer);
    details.extend(cluster.schema_registry.iter().map(|urls| format!("schema registry: {urls}")));
    details.extend(cluster.produces.iter().map(output));
    Node {
        title: format!("{name} ({})", cluster.brokers.unwrap_or(brokers)),
        details,
        children: cluster.groups.iter().map(group).collect(),
    }
}

fn group(group: &GroupDescription<'_>) -> Node {
    let children = group.subscription_groups.iter().map(subscription).collect();
    Node { title: format!("group {}", group.id), details: Vec::new(), children }
}

fn subscription(subscription: &SubscriptionDescription<'_>) -> Node {
    let title = (subscription.name)
        .map_or("its own topics".into(), |name| format!("subscription group {name}"));
    let mut details =
        vec![format!("multiplexing: {}", pairs(&subscription.multiplexing).join(", "))];
    details.extend(each("kafka", &subscription.kafka));
    Node { title, details, children: subscription.routes.iter().map(route).collect() }
}

fn route(route: &RouteDescription<'_>) -> Node {
    fn attribute(name: &str) -> &str {
        name.split_once('.').map_or(name, |(attribute, _)| attribute)
    }
    let mut details =
        Vec::from_iter(route.contract.iter().map(|it| format!("contract: {}", contract(it))));
    details.extend(route.task.map(|_| format!("topic: {}", route.topic)));
    details.extend(route.produces.iter().map(output));
    details.extend(route.lookups.iter().map(|it| {
        let (topic, size) = (it.contract.topic, size(it.max_size as u64));
        format!("looks up {topic}: {}, max_size={size}", contract(&it.contract))
    }));
    for options in route.options.0.chunk_by(|a, b| attribute(&a.0) == attribute(&b.0)) {
        let values = options.iter().map(|(name, value)| match name.split_once('.') {
            Some((_, key)) => format!("{key}={}", bare(value)),
            None => bare(value),
        });
        details.push(format!(
            "{}: {}",
            attribute(&options[0].0),
            Vec::from_iter(values).join(", ")
        ));
    }
    details.extend(route.parked_in.map(|topic| format!("parks in: {topic}")));
    details.extend(route.transactional.then(|| "transactional".into()));
    details.extend(route.scheduler.iter().map(|own| format!("topics: {}", pairs(own).join(", "))));
    details.extend(route.declare.iter().map(declared));
    let kind = if route.pattern { "pattern" } else { "topic" };
    let (kind, name) = route.task.map_or((kind, route.topic), |name| ("task", name));
    let title = format!("{kind} {name} -> {}", route.consumer);
    Node { title, details, children: Vec::new() }
}

fn output(output: &ContractDescription<'_>) -> String {
    format!("produces {}: {}", output.topic, contract(output))
}

fn contract(contract: &ContractDescription<'_>) -> String {
    let ContractDescription { name, payload, format, key, key_format, .. } = contract;
    let key = key.zip(*key_format).map(|(key, format)| format!(", key {key} as {format}"));
    format!("{name} ({payload} as {format}{})", key.unwrap_or_default())
}

fn declared(declared: &Declared<'_>) -> String {
    let numbers = [("partitions", declared.partitions), ("replication", declared.replication)];
    let numbers = numbers.into_iter().filter_map(|(name, it)| Some(format!("{name}={}", it?)));
    let config = declared.config.iter().map(|(name, value)| format!("{name}={value}"));
    match Vec::from_iter(numbers.chain(config)).join(", ").as_str() {
        "" => "declare".into(),
        all => format!("declare: {all}"),
    }
}

/// A line for each value.
fn each(label: &str, values: &Values) -> Vec<String> {
    pairs(values).iter().map(|pair| format!("{label}: {pair}")).collect()
}

fn pairs(values: &Values) -> Vec<String> {
    let pair = |(name, value): &(String, serde_json::Value)| match value.as_u64() {
        Some(bytes) if name == "max_buffered" => format!("{name}={}", size(bytes)),
        _ => format!("{name}={}", bare(value)),
    };
    values.0.iter().map(pair).collect()
}

/// Uses the largest unit that is exact, so that the text can be copied into a setting.
fn size(bytes: u64) -> String {
    let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("MB", 1_000_000), ("KiB", 1 << 10)];
    let (unit, each) = units.into_iter().find(|it| bytes.is_multiple_of(it.1)).unwrap_or(("B", 1));
    format!("{}{unit}", bytes / each)
}

/// Without JSON's quotes.
fn bare(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
