//! The `routes` command, through an app's binary.

use serde_json::json;

use crate::support::Operator;

#[test]
fn it_shows_the_options_after_settings_without_brokers_and_without_secrets() {
    let operator = Operator::of_estate(
        "groups.sales.topics.carts.batch.max = 7\n\
         groups.sales.kafka.\"fetch.min.bytes\" = 9",
    );
    let arguments = ["routes", "-X", "sasl.password=hunter2", "-X", "client.id=a\x1b[2J"];
    let [carts, sales] = ["carts", "sales"].map(|name| operator.name(name));

    let tree = operator.run(&arguments);
    tree.assert_prints("default cluster (no brokers are set)\n")
        .assert_prints("max_buffered=256MiB,")
        .assert_prints("cluster cold (no brokers are set)\n")
        .assert_prints(&format!("└─ group {sales}\n"))
        .assert_prints("subscription group slow\n │ multiplexing: min=2, max=2,")
        .assert_prints(&format!("topic {carts} -> operated_app::Charge\n"))
        .assert_prints("batch: max=7, min=1,")
        .assert_prints("declare: partitions=3, replication=1\n")
        .assert_prints("kafka: fetch.min.bytes=9\n")
        .assert_prints("kafka: client.id=a\\u{1b}[2J\n")
        .assert_prints("producer: sasl.password=<hidden>\n");

    let seen = operator.json(&arguments);
    assert!(!format!("{tree:?}{seen}").contains("hunter2"));
    let own = &seen["clusters"][0]["groups"][0]["subscription_groups"][0];
    assert_eq!(own["routes"][0]["options"]["batch.max"], 7);
    assert_eq!(own["routes"][0]["options"]["dead_letter_queue.topic"], format!("{carts}.dlq"));
    assert_eq!(own["routes"][2]["pattern"], true);
    let purges = &seen["clusters"][1]["groups"][0]["subscription_groups"][0]["routes"][1];
    assert_eq!(purges["scheduler"]["store"], operator.name("purges.store"));
    assert_eq!(purges["options"], json!({"retry.backoff": "1s", "retry.max_backoff": "30s"}));

    operator.run(&["routes", "--stall-after", "5"]).assert_fails(2, "has no unit");
}

#[test]
fn its_graph_has_the_dead_letter_and_scheduler_edges_and_escapes_names() {
    let operator = Operator::of_estate("");
    operator.replace_setting(&operator.name("sales"), "a\\\"] <b>");
    operator.replace_setting(&operator.name("carts.dlq"), "estate-eu.dlq");
    let graph = operator.run(&["routes", "--mermaid"]);
    let node = |label: &str| {
        let line = graph.stdout.lines().find(|line| line.contains(&format!("\"{label}\"")));
        line.expect(label).trim().split(['(', '[', '{']).next().unwrap()
    };
    let (letters, store) = (node("estate-eu.dlq"), node(&operator.name("purges.store")));
    graph
        .assert_prints("flowchart LR\n")
        .assert_prints("[\"group a#34;#93;#32;#60;b#62;\"]\n")
        .assert_prints("[\"cluster cold\"]\n")
        .assert_prints("{{\"estate#45;#40;eu#124;us#41;#92;#46;#46;#43;\"}}\n")
        .assert_prints(&format!("{} --> {}\n", node(&operator.name("carts")), node("Charge")))
        .assert_prints(&format!("{} -.->|dead letters| {letters}\n", node("Charge")))
        .assert_prints(&format!("{} -.->|store| {store}\n", node("scheduler")));
    // The pattern matches that topic's name, and leaves it out.
    assert!(!graph.stdout.contains(&format!("{letters} -->")), "{}", graph.stdout);
}
