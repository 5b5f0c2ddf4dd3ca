//! Values as env files, secret stores and other Kafka tools hold them.

use super::*;

const PASSWORD: &str = "KARAFKA_KAFKA_SASL_PASSWORD";

#[track_caller]
fn property(config: Config, name: &str) -> String {
    plan(config).subscriptions[0].properties[name].clone()
}

#[test]
fn a_variable_means_the_same_with_quotes_spaces_and_line_ends() {
    for form in ["$\n", "$\r", " $ ", "\"$\"", "'$'\r\n", "\u{feff}$", "$\u{a0}"] {
        let variables = [
            ("\u{feff}KARAFKA_BROKERS", "b:1,c:2"),
            ("KARAFKA_COMMIT_INTERVAL", "2s"),
            ("KARAFKA_KAFKA_SASL_USERNAME", "shop"),
            ("KARAFKA_KAFKA_SESSION_TIMEOUT_MS", "9000"),
            ("KARAFKA_GROUPS_BILLING_NAME", "staging"),
            ("KARAFKA_GROUPS_BILLING_KAFKA_CLIENT_RACK", "a"),
            ("KARAFKA_GROUPS_BILLING_TOPICS_ORDERS_NAME", "sales"),
        ]
        .map(|(name, value)| (name, form.replace('$', value)));
        let plan = plan(from_variables(&variables.each_ref().map(|(k, v)| (*k, v.as_str()))));
        let billing = &plan.subscriptions[0];
        let properties = ["sasl.username", "session.timeout.ms", "client.rack"];
        assert_eq!(properties.map(|name| &billing.properties[name]), ["shop", "9000", "a"]);
        let names = [brokers(&plan), &billing.group, &billing.routes[0].topic];
        assert_eq!(names, ["b:1,c:2", "staging", "sales"], "{form:?}");
        assert_eq!(plan.limits.commit_interval.as_secs(), 2);
    }
    let commented = from_variables(&[("KARAFKA_GROUPS_BILLING_NAME", "staging # for now")]);
    assert_complaint(commented, &["a comment", "a line of its own"]);
}

#[test]
fn a_variable_names_the_same_file_with_quotes_and_a_line_end() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "brokers = 'file:1'").unwrap();
    let path = format!("{:?}\r", file.path());
    let config = Config::read(None, [("KARAFKA_CONFIG".into(), path.clone().into())]);
    assert_eq!(brokers(&plan(config)), "file:1");
    let config = from_variables(&[("KARAFKA_KAFKA_SASL_PASSWORD_FILE", &path)]);
    assert_eq!(property(config, "sasl.password"), "brokers = 'file:1'");
}

#[test]
fn a_password_loses_its_line_end_and_nothing_that_may_be_part_of_it() {
    for config in [
        from_variables(&[(PASSWORD, "\u{feff}a\" #b\r\n")]),
        from_variables(&[("KARAFKA_GROUPS_BILLING_KAFKA_SASL_PASSWORD", "a\" #b\n")]),
        from_file("kafka.sasl.password = '''\na\" #b\n'''"),
        Config::new().kafka("sasl.password", "a\" #b\n"),
    ] {
        assert_eq!(property(config, "sasl.password"), "a\" #b");
    }
    assert_eq!(property(Config::new().kafka("sasl.password", "'a' "), "sasl.password"), "'a' ");
    for (value, fault) in
        [("\"hunter2\"\r", "in quotes"), ("hunter2 ", "white space"), ("a\nhunter2", "lines")]
    {
        let config = from_variables(&[(PASSWORD, value)]);
        assert!(!complaint(config.clone()).contains("hunter2"));
        assert_complaint(config, &[fault, "`KARAFKA_KAFKA_SASL_PASSWORD_FILE`"]);
    }
}

#[test]
fn a_certificate_may_have_its_line_ends_escaped() {
    let config = from_variables(&[("KARAFKA_KAFKA_SSL_CA_PEM", r#""BEGIN\r\nAAAA\nEND""#)]);
    assert_eq!(property(config, "ssl.ca.pem"), "BEGIN\nAAAA\nEND");
}

#[test]
fn a_protocol_in_the_broker_list_must_be_the_one_that_is_set() {
    assert_eq!(brokers(&plan(Config::new().brokers("PLAINTEXT://b:1"))), "b:1");
    let secured = || Config::new().brokers("SASL_SSL://b:1, SASL_SSL://c:2");
    assert_eq!(brokers(&plan(secured().kafka("security.protocol", "SASL_SSL"))), "b:1,c:2");
    assert_complaint(secured(), &["Config::brokers", "`security.protocol` to `sasl_ssl`"]);
    assert!(secured().producer_plan().is_err());

    let named = Config::new().cluster_brokers("analytics", "ssl://b:1");
    let plan = crate::config::fuzzing::plan;
    assert!(plan(named.clone().kafka("security.protocol", "ssl")).is_err());
    assert!(plan(named.cluster_kafka("analytics", "security.protocol", "ssl")).is_ok());
}

#[test]
fn javas_values_are_taken_and_its_properties_name_their_replacement() {
    const STRATEGY: &str = "partition.assignment.strategy";
    let classes = "org.apache.kafka.clients.consumer.RangeAssignor, RoundRobinAssignor";
    assert_eq!(property(Config::new().kafka(STRATEGY, classes), STRATEGY), "range,roundrobin");
    let mechanism = Config::new().kafka("sasl.mechanism", "scram-sha-512 ");
    assert_eq!(property(mechanism, "sasl.mechanisms"), "SCRAM-SHA-512");
    for (name, value, fix) in [
        ("sasl.jaas.config", "x required password=hunter2;", "`sasl.password`"),
        ("ssl.truststore.password", "hunter2", "`ssl.ca.location`"),
        ("fetch.max.wait.ms", "5", "`fetch.wait.max.ms`"),
        ("max.request.size", "5", "`message.max.bytes`"),
        ("value.deserializer", "x", "`format = F`"),
        ("max.poll.records", "5", "#[batch("),
        ("ssl.ca.location", "truststore.jks", "PEM"),
        ("ssl.endpoint.identification.algorithm", "", "`none`"),
        ("sasl.mechanism", "AWS_MSK_IAM", "`OAUTHBEARER`"),
    ] {
        let variable = crate::config::key::variable_for(&["kafka", name]);
        for config in [Config::new().kafka(name, value), from_variables(&[(&variable, value)])] {
            assert!(!complaint(config.clone()).contains("hunter2"));
            assert_complaint(config, &[fix]);
        }
    }
    assert_complaint(from_file("sasl.jaas.config = 'x'"), &["`sasl.username`"]);
}
