use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use super::*;

#[test]
fn variables_reach_every_level() {
    let plan = plan(from_variables(&[
        ("KARAFKA_BROKERS", "b:1, c:2,"),
        ("KARAFKA_COMMIT_INTERVAL", "250ms\r"),
        ("KARAFKA_KAFKA_CLIENT_RACK", "a"),
        ("KARAFKA_KAFKA_LOG_LEVEL", "3"),
        ("KARAFKA_GROUPS_BILLING_NAME", "staging-billing"),
        ("KARAFKA_GROUPS_BILLING_KAFKA_CLIENT_RACK", "b"),
        ("KARAFKA_GROUPS_BILLING_SUBSCRIPTION_GROUPS_SLOW_KAFKA_CLIENT_RACK", "c"),
        ("KARAFKA_GROUPS_BILLING_TOPICS_REFUNDS_EU_NAME", "refunds.test"),
        ("KARAFKA_GROUPS_BILLING_TOPICS_REFUNDS_EU_RETRY_MAX_BACKOFF", "5s"),
        ("KAFKA_BROKERS", "not ours"),
    ]));
    assert_eq!(brokers(&plan), "b:1,c:2");
    assert_eq!(plan.limits.commit_interval, Duration::from_millis(250));
    assert_eq!(plan.clusters[&None].producer["log_level"], "3");
    assert_eq!(of_connections(&plan, "client.rack"), ["b", "c", "a"].map(Some));
    let slow = &plan.subscriptions[1];
    assert_eq!(slow.group, "staging-billing");
    assert_eq!(slow.routes[0].topic, "refunds.test");
    assert_eq!(slow.routes[0].options.max_backoff, Duration::from_secs(5));
}

#[test]
fn a_wrong_variable_is_named_with_its_fix() {
    #[rustfmt::skip]
    let cases = [
        ("KARAFKA_BROKER", "a:1", "did you mean `KARAFKA_BROKERS`?"),
        ("KARAFKA_brokers", "a:1", "did you mean `KARAFKA_BROKERS`?"),
        ("KARAFKA_BROKERS", "", "the broker list is empty"),
        ("KARAFKA_", "", "unset it"),
        ("KARAFKA_DASHBOARD", "1", "unset it, or write `KARAFKA_BROKERS`, "),
        ("KARAFKA_EMBEDDED", "maybe", "`true` or `false`"),
        ("KARAFKA_LOG_FORMAT", "jsno", "did you mean `json`?"),
        ("KARAFKA_LINGER_MS", "1", "did you mean `KARAFKA_KAFKA_LINGER_MS`?"),
        ("KARAFKA_KAFKA_LINGR_MS", "1", "did you mean `KARAFKA_KAFKA_LINGER_MS`?"),
        ("KARAFKA_KAFKA_NO_SUCH_THING_AT_ALL", "1", "name a librdkafka property"),
        ("KARAFKA_KAFKA_SESSION_TIMEOUT_MS", "10s", "a whole number"),
        ("KARAFKA_GROUPS_BILING_NAME", "a", "did you mean `KARAFKA_GROUPS_BILLING_NAME`?"),
        ("KARAFKA_GROUPS_WAREHOUSE_NAME", "a", "or `KARAFKA_GROUPS_REPORTS_`, and then"),
        ("KARAFKA_GROUPS_REPORTS_TOPICS_ORDERS_TIMEOUT", "5", "has no unit"),
    ];
    for (name, value, fix) in cases {
        assert_complaint(from_variables(&[(name, value)]), &[&format!("{name}: "), fix]);
    }
}

#[test]
fn two_variables_may_not_set_one_property() {
    for prefix in ["KARAFKA_KAFKA", "KARAFKA_GROUPS_BILLING_KAFKA"] {
        let [name, alias] = ["MECHANISM", "MECHANISMS"].map(|end| format!("{prefix}_SASL_{end}"));
        let config = from_variables(&[(&name, "PLAIN"), (&alias, "GSSAPI")]);
        assert_complaint(config, &[&format!("{alias}: this is also set by {name}\n")]);
    }
}

#[test]
fn a_variable_that_fits_two_routes_is_refused() {
    let mut table = table();
    table.groups[0].add_route(route("refunds-eu"));
    let config = from_variables(&[("KARAFKA_GROUPS_BILLING_TOPICS_REFUNDS_EU_TIMEOUT", "1s")]);
    let error = config.embedded().plan(table).err().unwrap().to_string();
    assert!(error.contains("topics.refunds-eu.timeout` or `"), "{error}");
}

#[test]
fn what_kubernetes_says_about_services_is_ignored() {
    for service in ["KARAFKA", "KARAFKA_WEB", "KARAFKA_KAFKA", "KARAFKA_GROUPS"] {
        for suffix in [
            "SERVICE_HOST",
            "SERVICE_PORT",
            "SERVICE_PORT_HTTP_METRICS",
            "PORT",
            "PORT_80_TCP",
            "PORT_80_TCP_ADDR",
            "PORT_53_UDP_PROTO",
        ] {
            let config = from_variables(&[(&format!("{service}_{suffix}"), "tcp://a:80")]);
            assert_eq!(brokers(&plan(config)), "a:1");
        }
    }
}

#[test]
fn a_topic_that_looks_like_a_service_still_takes_its_variable() {
    let mut table = table();
    table.groups[1].add_route(route("service-port"));
    let config = from_variables(&[("KARAFKA_GROUPS_REPORTS_TOPICS_SERVICE_PORT_NAME", "ports")]);
    let plan = config.embedded().plan(table).unwrap();
    assert_eq!(plan.subscriptions[2].routes[1].topic, "ports");
}

#[test]
fn bytes_that_are_not_utf8_matter_only_in_our_variables() {
    let read = |name: &[u8], value: &[u8]| {
        let [name, value] = [name, value].map(|bytes| OsString::from_vec(bytes.to_vec()));
        crate::config::environment::read([(name, value)]).0
    };
    assert_eq!(brokers(&plan(read(b"OTHER\xff", b"\xff"))), "a:1");
    assert_complaint(read(b"KARAFKA_BROKERS", b"\xff"), &["is not UTF-8"]);
    assert_complaint(read(b"KARAFKA_\xff\n", b"1"), &["\\n: unknown variable"]);
}

#[test]
fn debug_hides_secrets_and_shows_the_rest() {
    let config = from_variables(&[
        ("KARAFKA_KAFKA_SASL_PASSWORD", "hunter2"),
        ("KARAFKA_KAFKA_SASL_PASWORD", "hunter2"),
        ("KARAFKA_GROUPS_BILLING_KAFKA_SASL_PASSWORD", "hunter2"),
    ]);
    let shown = format!("{:?}", config.kafka("ssl.key.pem", "hunter2").kafka("acks", 1));
    assert!(!shown.contains("hunter2"), "{shown}");
    assert!(shown.contains("kafka.acks = \"1\" (Config::kafka)"), "{shown}");
}
