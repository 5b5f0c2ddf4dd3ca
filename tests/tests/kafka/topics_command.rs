//! The `topics` command, through an app's binary.

use karafka_tests::{Broker, HeldPort, Topic};
use serde_json::{Value, json};

use crate::support::Operator;

fn operator(default: &str, cold: &str) -> Operator {
    Operator::of_estate(&format!("brokers = [\"{default}\"]\nclusters.cold.brokers = [\"{cold}\"]"))
}

fn entry(operator: &Operator, topic: &str) -> Value {
    operator.json(&["topics", "plan", "--topic", &operator.name(topic)])["topics"][0].take()
}

#[test]
fn it_creates_what_is_declared_only_with_yes_and_a_refusal_does_not_stop_the_rest() {
    let address = Broker::shared().address();
    let operator = operator(&address, &address);
    let [carts, letters, receipts] = ["carts", "carts.dlq", "receipts"].map(|it| operator.name(it));
    operator
        .run(&["topics", "apply"])
        .assert_prints(&format!(
            "{carts}: does not exist\n + create: partitions=3, replication=1\n"
        ))
        .assert_prints(&format!("{letters}: takes dead letters\n + create: partitions=3,"))
        .assert_prints("not declared\n ! warning: it does not exist")
        .assert_prints("7 changes.\n\nNothing was changed.");
    assert_eq!(entry(&operator, "carts")["exists"], false);

    // The cluster has one broker, and `receipts` wants three.
    let refused = operator.run(&["topics", "apply", "--yes", "--json"]);
    refused.assert_fails(1, &format!("cannot create {receipts} (cluster cold): "));
    assert!(refused.stderr.contains("replication factor"), "{refused:?}");
    let existing = |name, partitions| Topic::existing(&address, &operator.name(name), partitions);
    let created = [existing("carts", 3), existing("carts.dlq", 3), existing("purges", 2)];
    let largest =
        |topic: &Topic| topic.setting("max.message.bytes").unwrap().parse::<u32>().unwrap();
    assert_eq!(largest(&created[1]), largest(&created[0]) + 4096);
    assert_eq!(existing("prices", 2).setting("cleanup.policy").unwrap(), "compact");
    assert_eq!(existing("sales.control", 2).setting("cleanup.policy").unwrap(), "compact");
    assert_eq!(entry(&operator, "visits")["exists"], false);
    operator.run(&["topics", "plan"]).assert_prints("\n1 change.\n");
}

#[test]
fn it_grows_and_configures_keeps_the_rest_and_a_second_apply_changes_nothing() {
    let broker = Broker::shared();
    let operator = operator(&broker.address(), &broker.address());
    let topic = |name, partitions| broker.named_topic(&operator.name(name), partitions);
    let (carts, prices, receipts) = (topic("carts", 4), topic("prices", 1), topic("receipts", 1));
    topic("purges", 1);
    prices.configure(&[("segment.ms", "7200000")]);
    carts.configure(&[("max.message.bytes", "3000000"), ("cleanup.policy", "compact")]);

    let growth = json!({"action": "add_partitions", "from": 1, "to": 2});
    assert_eq!(entry(&operator, "prices")["changes"][0], growth);
    operator
        .run(&["topics", "apply", "--yes"])
        .assert_prints("~ cleanup.policy: delete -> compact\n")
        .assert_prints("warning: more partitions move keys")
        .assert_prints("cannot: it has 4 partitions, and Kafka cannot reduce them to 3")
        .assert_prints("cannot: its replication factor is 1, not 3")
        .assert_prints("cannot: it is a schedules topic with 1 partitions")
        .assert_prints("7 changes; 3 cannot be made.\n\nDone.\n");

    let again = operator.run(&["topics", "apply", "--yes"]);
    again.assert_prints("Nothing to change; 3 cannot be made.\n");
    assert_eq!(operator.json(&["topics", "apply", "--yes"])["applied"], false);
    let prices = Topic::existing(&broker.address(), prices.name(), 2);
    assert_eq!(prices.setting("min.cleanable.dirty.ratio").unwrap(), "0.25");
    assert_eq!(prices.setting("segment.ms").unwrap(), "7200000");
    assert_eq!(receipts.setting("retention.ms").unwrap(), "86400000");
    let letters = Topic::existing(&broker.address(), &operator.name("carts.dlq"), 4);
    assert_eq!(letters.setting("max.message.bytes").unwrap(), "3004096");
    assert_eq!(letters.setting("cleanup.policy").unwrap(), "delete");
}

#[test]
fn commands_follow_each_groups_cluster_and_end_when_one_is_away() {
    let away = HeldPort::new().unwrap();
    let operator = operator(&away.address().to_string(), &Broker::shared().address());
    let purges = operator.name("purges");
    operator.run(&["topics", "apply", "--yes", "--topic", &purges]).assert_prints("Done.");
    operator.run(&["schedules"]).assert_prints("has never run");

    operator.run(&["topics", "plan", "--timeout", "300ms"]).assert_fails(1, "after 300ms");
    let apply = ["topics", "apply", "--yes", "--timeout", "300ms"];
    operator.run(&apply).assert_fails(1, "check that the brokers can be reached");
    let misspelt = ["topics", "plan", "--topic", &operator.name("purgs")];
    operator.run(&misspelt).assert_fails(2, &format!("did you mean `{purges}`?"));
    let letters = ["dead-letters", "list", "--topic", &operator.name("carts.dlq")];
    operator.run(&letters).assert_fails(2, "name the topic that they come from");
    operator.run(&["topics", "plan", "--embedded"]).assert_fails(2, "would find it empty");
}
