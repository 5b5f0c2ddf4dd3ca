//! Describes what an app reads and writes as an AsyncAPI 3 document.

use serde_json::{Map, Value, json};

use crate::config::{Brokers, ClusterPlan};
use crate::contract::{PartSpec, Spec};
use crate::plan::{Output, Plan};
use crate::schema::SchemaKind;
use crate::text::without_paths;

const BINDING_VERSION: &str = "0.5.0";

#[derive(Default)]
struct Document<'a> {
    channels: Map<String, Value>,
    /// The cluster and the topic of each channel, with its id.
    topics: Vec<(&'a Option<String>, &'a str, String)>,
    operations: Map<String, Value>,
    messages: Map<String, Value>,
    /// Each contract that has a message, with that message's id.
    contracts: Vec<(&'static Spec, String)>,
}

pub fn document(plan: &Plan, title: &str) -> Value {
    let mut document = Document::default();
    for (subscription, route) in plan.routes() {
        let (cluster, group) = (&subscription.cluster, &subscription.group);
        let consumer = without_paths(route.consumer);
        let channel = document.channel(cluster, &route.topic, route.options.declare.as_ref());
        if route.options.pattern {
            document.channels[&channel]["address"] = Value::Null;
            document.channels[&channel]["description"] =
                format!("Each topic that matches `{}`.", route.topic).into();
        }
        let operation = document.operation("receive", &consumer, &channel, route.contract);
        let group = json!({ "type": "string", "enum": [group] });
        operation["bindings"] =
            json!({ "kafka": { "groupId": group, "bindingVersion": BINDING_VERSION } });
        route.outputs.iter().for_each(|output| document.output(cluster, &consumer, output));
        for (table, _) in &route.tables {
            let channel = document.channel(cluster, &table.topic, table.declare.as_ref());
            let operation = document.operation("receive", &consumer, &channel, Some(table.spec));
            operation["summary"] = "A lookup table, which each process reads whole.".into();
        }
        if let Some(queue) = &route.options.dead_letter_queue {
            let channel = document.channel(cluster, &queue.topic, None);
            let operation = document.operation("send", &consumer, &channel, None);
            operation["summary"] = format!("The dead letters of `{}`.", route.topic).into();
        }
    }
    plan.outputs.iter().for_each(|output| document.output(&None, "app", output));

    let servers = plan.clusters.iter().map(|(name, cluster)| (server_id(name), server(cluster)));
    json!({
        "asyncapi": "3.0.0",
        "info": { "title": title, "version": "1" },
        "servers": Map::from_iter(servers),
        "channels": document.channels,
        "operations": document.operations,
        "components": { "messages": document.messages },
    })
}

impl<'a> Document<'a> {
    fn output(&mut self, cluster: &'a Option<String>, sender: &str, output: &'a Output) {
        let channel = self.channel(cluster, &output.topic, output.declare.as_ref());
        self.operation("send", sender, &channel, Some(output.spec));
    }

    /// Gives its id.
    fn channel(
        &mut self,
        cluster: &'a Option<String>,
        topic: &'a str,
        declared: Option<&karafka_rules::Declaration>,
    ) -> String {
        let known = self.topics.iter().find(|it| (it.0, it.1) == (cluster, topic));
        let id = known.map(|it| it.2.clone()).unwrap_or_else(|| {
            let server = json!({ "$ref": format!("#/servers/{}", server_id(cluster)) });
            let id =
                insert(&mut self.channels, topic, json!({ "address": topic, "servers": [server] }));
            self.topics.push((cluster, topic, id.clone()));
            id
        });
        if let Some(declared) = declared {
            let numbers = [("partitions", declared.partitions), ("replicas", declared.replication)];
            let binding = &mut self.channels[&id]["bindings"]["kafka"];
            binding["bindingVersion"] = BINDING_VERSION.into();
            for (name, number) in numbers.into_iter().filter(|(_, number)| number.is_some()) {
                binding[name] = number.into();
            }
        }
        id
    }

    fn operation(
        &mut self,
        action: &str,
        actor: &str,
        channel: &str,
        contract: Option<&'static Spec>,
    ) -> &mut Value {
        let mut operation =
            json!({ "action": action, "channel": { "$ref": format!("#/channels/{channel}") } });
        if let Some(spec) = contract {
            // An operation may name a message only through its channel.
            let id = self.message(spec);
            self.channels[channel]["messages"][&id] =
                json!({ "$ref": format!("#/components/messages/{id}") });
            operation["messages"] =
                json!([{ "$ref": format!("#/channels/{channel}/messages/{id}") }]);
        }
        let id = insert(&mut self.operations, &format!("{actor}.{action}.{channel}"), operation);
        &mut self.operations[&id]
    }

    /// Gives its id.
    fn message(&mut self, spec: &'static Spec) -> String {
        if let Some((_, id)) = self.contracts.iter().find(|(known, _)| known.is(spec)) {
            return id.clone();
        }
        let PartSpec { type_name, format_name, .. } = spec.payload;
        let mut message = json!({
            "name": spec.name,
            "summary": format!("`{type_name}` as {format_name}."),
            "payload": payload(&spec.payload),
            "bindings": { "kafka": { "bindingVersion": BINDING_VERSION } },
        });
        if !spec.description.is_empty() {
            message["description"] = spec.description.into();
        }
        let content_type = match (spec.payload.framing, format_name) {
            (Some(SchemaKind::Avro), _) => Some("application/avro"),
            (Some(SchemaKind::Protobuf), _) => Some("application/protobuf"),
            (Some(SchemaKind::Json), _) | (_, "Json") => Some("application/json"),
            (_, "Text") => Some("text/plain"),
            _ => None,
        };
        content_type.into_iter().for_each(|it| message["contentType"] = it.into());
        spec.key.iter().for_each(|key| message["bindings"]["kafka"]["key"] = shape(key));
        let id = insert(&mut self.messages, spec.name, message);
        self.contracts.push((spec, id.clone()));
        id
    }
}

/// A schema with references would not stand on its own, so the Rust type describes that payload.
fn payload(part: &PartSpec) -> Value {
    let Some((schema, [file])) = part.schema.map(|it| (it, it.files)) else { return shape(part) };
    let json = || serde_json::from_str(file.text).unwrap_or_default();
    let (format, schema): (_, Value) = match schema.kind {
        SchemaKind::Avro => ("application/vnd.apache.avro;version=1.9.0", json()),
        SchemaKind::Protobuf => ("application/vnd.google.protobuf;version=3", file.text.into()),
        // A `$ref` within the file would now be looked up from the document's root.
        SchemaKind::Json if file.text.contains("\"$ref\"") => return shape(part),
        SchemaKind::Json => ("application/schema+json;version=draft-07", json()),
    };
    json!({ "schemaFormat": format, "schema": schema })
}

fn shape(part: &PartSpec) -> Value {
    part.shape.map_or_else(|| json!({ "title": part.type_name }), |shape| shape())
}

fn server(cluster: &ClusterPlan) -> Value {
    let host = match &cluster.brokers {
        Brokers::Addresses(addresses) if !addresses.is_empty() => addresses,
        _ => "localhost:9092",
    };
    let is_secure = cluster.producer.speaks("ssl");
    let mut server =
        json!({ "host": host, "protocol": if is_secure { "kafka-secure" } else { "kafka" } });
    if let Some(url) = cluster.registry.urls.first() {
        let binding =
            json!({ "schemaRegistryUrl": url.to_string(), "bindingVersion": BINDING_VERSION });
        server["bindings"] = json!({ "kafka": binding });
    }
    server
}

fn server_id(cluster: &Option<String>) -> String {
    cluster
        .as_ref()
        .map_or("default".into(), |name| format!("cluster-{}", legal(name).replace('.', "_")))
}

/// Adds `value` under a legal id like `name` that is still free, and gives that.
fn insert(map: &mut Map<String, Value>, name: &str, value: Value) -> String {
    let mut ids =
        (1..).map(|n| legal(name) + &if n == 1 { String::new() } else { format!("-{n}") });
    let id = ids.find(|id| !map.contains_key(id)).expect("the numbers do not end");
    map.insert(id.clone(), value);
    id
}

fn legal(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
}
