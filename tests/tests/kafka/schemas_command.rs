//! `schemas plan` and `apply`, and contracts in the other commands.

use karafka_tests::{Broker, Gateway, HeldPort, Registry, Reply};
use serde_json::{Value, json};

use crate::support::{Operator, column};

fn operator(table: &'static str) -> Operator {
    Operator::of_contracts(table, &Broker::shared().address(), &Registry::shared().url())
}

#[track_caller]
fn assert_refuses(operator: &Operator, problems: &[&str]) {
    for command in [&["schemas", "plan"][..], &["schemas", "apply", "--yes"]] {
        let ran = operator.run(command);
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert!(
            problems.iter().all(|it| ran.stdout.contains(it)),
            "not all of {problems:#?} in\n{}",
            ran.stdout
        );
    }
}

#[test]
fn apply_registers_what_is_written_once_and_only_when_it_is_told_to() {
    let operator = operator("contracts");
    let states = || column(&operator.json(&["schemas", "plan"])["subjects"], "/state");
    operator
        .run(&["schemas", "apply"])
        .assert_prints("4 schemas to register.\n\nNothing was changed.");
    assert_eq!(states(), json!(["new", "new", "new", "new", "read", "read"]));

    operator.run(&["schemas", "apply", "--yes"]).assert_prints("Done.");

    let registered = "registered";
    assert_eq!(states(), json!([registered, registered, registered, registered, "read", "read"]));
    let line = format!("{}-value (Parcels): registered as version 1\n", operator.name("parcels"));
    operator
        .run(&["schemas", "apply", "--yes"])
        .assert_prints(&line)
        .assert_prints("Nothing to register.");
}

#[test]
fn an_incompatible_change_and_an_unreadable_version_are_refused() {
    let (operator, registry) = (operator("contracts"), Registry::shared());
    let record = |name: &str, fields: Value| {
        json!({ "type": "record", "name": name, "namespace": "shop", "fields": fields }).to_string()
    };
    let customers = operator.name("customers-value");
    registry.register(
        &customers,
        "AVRO",
        &record("Customer", json!([{ "name": "name", "type": "long" }])),
    );
    registry.call(&format!("PUT /config/{customers}"), &json!({ "compatibility": "BACKWARD" }));
    let nullable = record("Customer", json!([{ "name": "name", "type": ["string", "null"] }]));
    registry.register(
        &operator.name("orders-key"),
        "AVRO",
        include_str!("../../schemas/customer.avsc"),
    );
    registry.register(&operator.name("orders-key"), "AVRO", &nullable);
    registry.register(&operator.name("orders-value"), "JSON", Registry::ANY_JSON);

    assert_refuses(
        &operator,
        &[
            "(Customers): incompatible\n  ! it breaks the rule BACKWARD",
            "`Customer` cannot read version 2: at `name`: invalid type: unit value",
            "`Option<Order>` cannot read version 1: that is JSON Schema",
            "\n3 problems.",
        ],
    );
    let plan = operator.json(&["schemas", "plan", "--topic", &operator.name("refunds")]);
    assert_eq!(column(&plan["subjects"], "/state"), json!(["new"]));
}

#[test]
fn a_version_that_does_not_parse_is_refused() {
    let gateway = Gateway::start();
    gateway.set_rule(|request, _| match request.split_once("orders-value") {
        Some((_, "/versions")) => Reply::With(200, "[1]".into()),
        Some((_, "/versions/1")) => {
            Reply::With(200, json!({ "schema": "\"Nothing\"" }).to_string())
        }
        _ => Reply::Forward,
    });
    let operator = Operator::of_contracts("contracts", &Broker::shared().address(), &gateway.url());
    assert_refuses(&operator, &["cannot read version 1: it does not parse: ", "\n1 problem."]);
}

#[test]
fn a_protobuf_version_needs_the_contracts_message_by_its_full_name() {
    let (operator, registry) = (operator("labels"), Registry::shared());
    let label = "message Label { string code = 1; }";
    let other = "message Other { message Label { double code = 1; } }";
    for text in [format!("package shop; {other} {label}"), format!("package hr; {label}")] {
        let text = format!("syntax = \"proto3\"; {text}");
        registry.register(&operator.name("parcels-key"), "PROTOBUF", &text);
    }
    let problems =
        ["`Label` cannot read version 2: it has no message `shop.Label`", "\n1 problem."];
    assert_refuses(&operator, &problems);
}

#[test]
fn a_type_that_does_not_fit_its_schema_is_refused_in_an_app_that_only_produces() {
    assert_refuses(
        &operator("misfits"),
        &[
            "`Person` does not fit its schema: Attempting to serialize field that doesn't exist in record: order",
            "`Label` does not fit its schema: at `code`: ",
            "`Label` does not fit its schema: it has a field with the tag 9, and the schema has none",
            "`Person` does not fit its schema: missing field `name`",
            "Orders: left out",
        ],
    );
}

#[test]
fn a_registry_that_is_down_fails_the_command_and_its_password_stays_hidden() {
    let down = HeldPort::new().unwrap();
    let url = format!("http://me:hunter2@{}", down.address());
    let operator = Operator::of_contracts("contracts", "a:1", &url);
    let (plan, routes) = (operator.run(&["schemas", "plan"]), operator.run(&["routes"]));
    plan.assert_fails(
        1,
        &format!("cannot reach the schema registry at http://{}: ", down.address()),
    );
    routes.assert_prints(&format!("schema registry: http://{}\n", down.address()));
    assert!(!format!("{plan:?}{routes:?}").contains("hunter2"));
}

#[test]
fn outputs_are_in_the_tree_the_graph_the_topics_and_the_asyncapi_document() {
    let operator =
        operator("contracts").with_variable("KARAFKA_TOPICS_CUSTOMERS_DECLARE_PARTITIONS", "5");
    let customers = operator.name("customers");
    (operator.run(&["routes"]))
        .assert_prints("contract: Orders (Option<Order> as Avro, key Customer as Avro)\n")
        .assert_prints(&format!("produces {customers}: Customers (Customer as Avro)\n"))
        .assert_prints("declare: partitions=3, retention.ms=86400000\n");
    operator.run(&["routes", "--mermaid"]).assert_prints("c3 --> t5\n");
    let plan = operator.run(&["topics", "plan", "--topic", &customers]);
    plan.assert_prints(&format!("{customers}: does not exist\n + create: partitions=5,"));

    let document: Value =
        serde_json::from_str(&operator.run(&["routes", "--asyncapi"]).stdout).unwrap();
    assert_eq!(document["operations"][format!("Ship.send.{customers}")]["action"], "send");
    let messages = &document["components"]["messages"];
    assert_eq!(messages["Customers"]["payload"]["schema"]["name"], "Customer");
    assert_eq!(messages["Orders"]["description"], "What a customer has bought.");
}
