mod clusters;
mod declarations;
mod environment;
mod features;
mod file;
mod multiplexing;
mod pasted;
mod patterns;
mod planning;
mod properties;
mod secrets;
mod transactions;

use karafka_rules::{ConsumerGroup, Effective, Route, Setting, SubscriptionGroup, Table, Value};

use super::Config;
use super::fuzzing::Idle;
use crate::config::Brokers;
use crate::plan::Plan;
use crate::{Routes, routing};

fn route(topic: &str) -> Route<routing::Bound> {
    let group = routing::ConsumerGroup::new("any").route(routing::Route::new::<Idle>(topic));
    let mut table = Routes::new().consumer_group(group).bind(());
    table.groups[0].subscriptions[0].routes.remove(0)
}

/// `billing` reads `orders` and, on the connection `slow`, `refunds.eu`. `reports` reads `orders`.
fn table() -> routing::Table {
    let mut billing = ConsumerGroup::new("billing");
    billing.properties.push("max.partition.fetch.bytes", "5000");
    let mut orders = route("orders");
    orders.options.set(Setting::BatchMin, Value::Count(10));
    billing.add_route(orders);
    billing.subscriptions.push(SubscriptionGroup {
        routes: vec![route("refunds.eu")],
        ..SubscriptionGroup::new(Some("slow"))
    });
    let mut reports = ConsumerGroup::new("reports");
    reports.add_route(route("orders"));
    let groups = vec![billing, reports];
    Table { groups }
}

fn from_file(text: impl AsRef<[u8]>) -> Config {
    super::file::parse("karafka.toml", text.as_ref())
}

fn from_variables(variables: &[(&str, &str)]) -> Config {
    super::environment::read(variables.iter().map(|(k, v)| (k.into(), v.into()))).0
}

/// Plans with `config`, on some broker unless it names its own.
#[track_caller]
fn plan(config: Config) -> Plan {
    let config = Config::new().brokers("a:1").overlaid(config);
    config.plan(table()).unwrap()
}

#[track_caller]
fn complaint(config: Config) -> String {
    let config = Config::new().brokers("a:1").overlaid(config);
    config.plan(table()).err().expect("an error").to_string()
}

/// Asserts that there is just one problem, and that its wording has all `parts`.
#[track_caller]
fn assert_complaint(config: Config, parts: &[&str]) {
    let complaint = complaint(config);
    assert_eq!(complaint.lines().count(), 2, "{complaint}");
    for part in parts {
        assert!(complaint.contains(part), "no {part:?} in: {complaint}");
    }
}

/// Asserts that there is just one problem, and that its wording has all `parts`.
#[track_caller]
fn assert_refused(routes: Routes, config: Config, parts: &[&str]) {
    let complaint = config.brokers("a:1").plan(routes.bind(())).err().unwrap().to_string();
    assert_eq!(complaint.lines().count(), 2, "{complaint}");
    assert!(parts.iter().all(|part| complaint.contains(part)), "{complaint}");
}

fn options(routes: Routes, config: Config) -> Vec<Effective> {
    let plan = config.brokers("a:1").plan(routes.bind(())).unwrap();
    plan.subscriptions.into_iter().flat_map(|it| it.routes).map(|it| it.options).collect()
}

fn only(group: &str, route: routing::Route) -> Routes {
    Routes::new().consumer_group(routing::ConsumerGroup::new(group).route(route))
}

fn brokers(plan: &Plan) -> &str {
    addresses(&plan.clusters[&None].brokers)
}

fn addresses(brokers: &Brokers) -> &str {
    match brokers {
        Brokers::Addresses(addresses) => addresses,
        Brokers::Embedded => "embedded",
    }
}

/// A property of each connection, in the order of [`table`].
fn of_connections<'a>(plan: &'a Plan, name: &str) -> Vec<Option<&'a str>> {
    (plan.subscriptions.iter()).map(|each| each.properties.get(name).map(String::as_str)).collect()
}
