use std::time::Duration;

use super::*;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[test]
fn the_defaults_add_no_property() {
    let plan = plan(Config::new());
    assert_eq!(plan.limits.commit_interval, seconds(1));
    assert_eq!(plan.limits.drain_timeout, seconds(20));
    assert_eq!(plan.limits.shutdown_timeout, seconds(25));
    assert_eq!(plan.limits.stall_after, seconds(60));
    assert_eq!(plan.limits.max_buffered, 256 << 20);
    assert!(
        plan.clusters[&None].producer.is_empty() && plan.subscriptions[2].properties.is_empty()
    );
}

#[test]
fn every_setter_reaches_the_plan() {
    let config = Config::new()
        .commit_interval(Duration::from_micros(1500))
        .drain_timeout(seconds(2))
        .shutdown_timeout(seconds(3))
        .stall_after(seconds(4))
        .max_buffered(5 << 20)
        .kafka("client.rack", "a")
        .group_kafka("billing", "client.rack", "b")
        .subscription_group_kafka("billing", "slow", "client.rack", "c")
        .rename_group("reports", "audit")
        .rename_topic("reports", "orders", "sales")
        .route_option("reports", "orders", "batch.max", 7);
    let plan = plan(config);
    assert_eq!(plan.limits.commit_interval, Duration::from_micros(1500));
    assert_eq!(plan.limits.drain_timeout, seconds(2));
    assert_eq!(plan.limits.shutdown_timeout, seconds(3));
    assert_eq!(plan.limits.stall_after, seconds(4));
    assert_eq!(plan.limits.max_buffered, 5 << 20);
    assert_eq!(of_connections(&plan, "client.rack"), ["b", "c", "a"].map(Some));
    let reports = &plan.subscriptions[2];
    assert_eq!([&reports.group, &reports.routes[0].topic], ["audit", "sales"]);
    assert_eq!(reports.routes[0].options.batch_max, 7);
}

#[test]
fn a_wrong_value_in_code_names_its_setter() {
    let new = Config::new;
    for (config, expected) in [
        (new().max_buffered(1000), "Config::max_buffered: `max_buffered` cannot be"),
        (new().commit_interval(Duration::ZERO), "Config::commit_interval: "),
        (new().stall_after(Duration::MAX), "Config::stall_after: "),
        (new().kafka("acks", "some"), "Config::kafka: `acks` cannot be"),
        (new().rename_group("billing", ""), "Config::rename_group: "),
        (new().route_option("billing", "orders", "max", 1), "Config::route_option: unknown"),
    ] {
        assert_complaint(config, &[expected]);
    }
}

#[test]
fn the_narrower_scope_wins_and_within_it_the_stronger_source() {
    const NAME: &str = "fetch.message.max.bytes";
    let app = || from_variables(&[("KARAFKA_KAFKA_MAX_PARTITION_FETCH_BYTES", "2000")]);
    let config = Config::new().kafka(NAME, 1000).overlaid(app());
    assert_eq!(of_connections(&plan(config), NAME), ["5000", "5000", "2000"].map(Some));

    let file = || from_file("groups.billing.kafka.fetch.message.max.bytes = 3000");
    let config = file().overlaid(app());
    assert_eq!(of_connections(&plan(config), NAME), ["3000", "3000", "2000"].map(Some));

    let group = from_variables(&[("KARAFKA_GROUPS_BILLING_KAFKA_FETCH_MESSAGE_MAX_BYTES", "4000")]);
    let config = file().overlaid(group.clone()).overlaid(file().overlaid(group));
    assert_eq!(of_connections(&plan(config), NAME), [Some("4000"), Some("4000"), None]);
}

#[test]
fn a_property_goes_only_to_the_clients_that_take_it() {
    let config = (Config::new().brokers("a:1").kafka("client.id", "shop"))
        .kafka("acks", "all")
        .kafka("check.crcs", true);
    let alone = config.producer_plan().unwrap().producer;
    let plan = plan(config);
    assert_eq!(Vec::from_iter(alone.keys()), ["client.id", "request.required.acks"]);
    assert_eq!(plan.clusters[&None].producer, alone);
    let reports = &plan.subscriptions[2].properties;
    assert_eq!(Vec::from_iter(reports.keys()), ["check.crcs", "client.id"]);
}

#[test]
fn the_stronger_layer_chooses_between_brokers_and_embedded() {
    let embedded = |text| from_variables(&[("KARAFKA_EMBEDDED", text)]);
    let file = || from_file("brokers = 'file:1'");
    assert_eq!(brokers(&plan(Config::new().embedded().overlaid(file()))), "file:1");
    assert_eq!(brokers(&plan(file().overlaid(embedded("1")))), "embedded");
    assert_eq!(brokers(&plan(file().embedded().overlaid(embedded("false")))), "file:1");
}

#[test]
fn the_embedded_broker_is_not_asked_for_tls_or_sasl() {
    let secure = Config::new().kafka("security.protocol", "sasl_ssl").kafka("sasl.username", "me");
    assert_eq!(plan(secure.clone()).clusters[&None].producer.len(), 2);
    let plan = plan(secure.embedded());
    assert!(
        plan.clusters[&None].producer.is_empty() && plan.subscriptions[2].properties.is_empty()
    );
}

#[test]
fn without_brokers_both_flags_are_named() {
    let config = Config::new();
    for error in [config.plan(table()).err(), config.producer_plan().err()] {
        let error = error.unwrap().to_string();
        assert!(error.contains("--brokers") && error.contains("--embedded"), "{error}");
    }
}

#[test]
fn a_table_without_routes_is_refused() {
    let error = Config::new().embedded().plan(Table::default()).err().unwrap();
    assert!(error.to_string().starts_with("there are no routes"));
}

#[test]
fn the_default_drain_timeout_shrinks_to_fit() {
    let drain = |config| plan(config).limits.drain_timeout;
    assert_eq!(drain(Config::new().shutdown_timeout(seconds(5))), seconds(4));
    assert_eq!(drain(Config::new().shutdown_timeout(seconds(99))), seconds(20));
    let config = Config::new().group_kafka("reports", "max.poll.interval.ms", 10_000);
    assert_eq!(drain(config), seconds(8));
}

#[test]
fn a_written_drain_timeout_must_fit() {
    let drain = |count| Config::new().drain_timeout(seconds(count));
    assert_eq!(plan(drain(25)).limits.drain_timeout, seconds(25));
    assert_complaint(drain(26), &["Config::drain_timeout: ", "(25s by default)"]);
    let config = drain(9).overlaid(from_file("shutdown_timeout = '8s'"));
    assert_complaint(config, &["(8s from karafka.toml:1)"]);
    let config = drain(10).group_kafka("reports", "max.poll.interval.ms", 10_000);
    assert_complaint(config, &["(10000) of consumer group \"reports\"", "above 10000"]);
}

#[test]
fn a_broken_rule_names_the_settings_that_broke_it() {
    let config = from_file("[groups.billing.topics.orders]\nbatch.max = 5\ntimeout = '1s'");
    assert_complaint(
        config,
        &[
            "karafka.toml:2: consumer group \"billing\", topic \"orders\": `batch.min` (10) is above",
        ],
    );
    let config = from_variables(&[("KARAFKA_GROUPS_BILLING_TOPICS_ORDERS_NAME", "refunds.eu")]);
    assert_complaint(config, &["_ORDERS_NAME: ", "routed twice"]);
    let config = from_file("groups.reports.kafka.session.timeout.ms = 9000")
        .overlaid(from_variables(&[("KARAFKA_KAFKA_GROUP_PROTOCOL", "consumer")]));
    assert_complaint(config, &["karafka.toml:1 and KARAFKA_KAFKA_GROUP_PROTOCOL: "]);
}

#[test]
fn renames_go_by_declared_names_so_two_may_swap() {
    let config =
        Config::new().rename_group("billing", "reports").rename_group("reports", "billing");
    let plan = plan(config);
    let groups = Vec::from_iter(plan.subscriptions.iter().map(|each| &each.group));
    assert_eq!(groups, ["reports", "reports", "billing"]);
}
