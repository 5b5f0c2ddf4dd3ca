//! Consumer groups on clusters other than the default one.

use super::{Idle, addresses, assert_refused, from_file, from_variables, only};
use crate::plan::Plan;
use crate::routing::{ConsumerGroup, Route};
use crate::{Config, Routes};

#[karafka::routes]
mod app {
    #[consumer_group("billing")]
    mod billing {
        #[topic("orders")]
        type Orders = super::super::Idle;
    }

    #[consumer_group("reports")]
    #[cluster("far-away")]
    #[kafka("client.rack" = "group")]
    mod reports {
        #[topic("orders")]
        type Orders = super::super::Idle;
    }
}

fn plan(config: Config) -> Plan {
    config.plan(app::routes().bind(())).unwrap()
}

fn far() -> Config {
    Config::new().cluster_brokers("far-away", "far:1")
}

fn remote(group: &str, route: Route) -> Routes {
    Routes::new().consumer_group(ConsumerGroup::new(group).cluster("far-away").route(route))
}

#[test]
fn a_cluster_inherits_all_but_credentials_and_the_narrower_scope_wins() {
    let config = (far().cluster_kafka("far-away", "sasl.username", "theirs"))
        .cluster_kafka("far-away", "client.rack", "cluster")
        .brokers("near:1")
        .kafka("client.rack", "app")
        .kafka("client.id", "shop")
        .kafka("security.protocol", "sasl_ssl")
        .kafka("sasl.password", "ours")
        .kafka("ssl.ca.location", "ours.pem")
        .kafka("enable.ssl.certificate.verification", false);
    let plan = plan(config);
    let [billing, reports] = &plan.subscriptions[..] else { panic!("two connections") };
    let cluster = &plan.clusters[&reports.cluster];
    assert_eq!(addresses(&cluster.brokers), "far:1");
    let values = |it: &crate::properties::Properties| Vec::from_iter(it.values().cloned());
    assert_eq!(values(&cluster.producer), ["shop", "cluster", "theirs"]);
    assert_eq!(cluster.consumer, cluster.producer);
    assert_eq!(values(&reports.properties), ["shop", "group", "theirs"]);
    assert_eq!((&billing.cluster, billing.properties.len()), (&None, 6));
    assert!(!billing.properties.contains_key("sasl.username"));
}

#[test]
fn variables_win_over_the_file_and_their_secrets_stay_hidden() {
    let file = from_file("brokers = 'a:1'\n[clusters.far-away]\nbrokers = 'file:1'");
    let config = file.overlaid(from_variables(&[
        ("KARAFKA_CLUSTERS_FAR_AWAY_BROKERS", "variable:1"),
        ("KARAFKA_CLUSTERS_FAR_AWAY_KAFKA_SASL_PASSWORD", "hunter2"),
    ]));
    let config = config.cluster_kafka("far-away", "ssl.key.password", "hunter2");
    assert!(!format!("{config:?}").contains("hunter2"));
    let cluster = &plan(config).clusters[&Some("far-away".into())];
    assert_eq!(addresses(&cluster.brokers), "variable:1");
    assert_eq!(cluster.producer["sasl.password"], "hunter2");
}

#[test]
fn embedded_needs_no_cluster_to_be_defined_and_embeds_each() {
    for config in [Config::new(), far().cluster_kafka("far-away", "security.protocol", "ssl")] {
        let clusters = plan(config.embedded()).clusters;
        assert_eq!(clusters.len(), 2);
        for cluster in clusters.values() {
            assert_eq!((addresses(&cluster.brokers), cluster.producer.len()), ("embedded", 0));
        }
    }
}

#[test]
fn default_brokers_are_needed_only_by_a_group_on_them() {
    let plan = far().plan(remote("reports", Route::new::<Idle>("orders")).bind(())).unwrap();
    assert_eq!(Vec::from_iter(plan.clusters.into_keys()), [Some("far-away".into())]);
    let error = far().plan(app::routes().bind(())).err().unwrap();
    assert!(error.to_string().starts_with("no brokers are set"));
}

#[test]
fn mistakes_name_their_fix() {
    let variable = |name| from_variables(&[(name, "a:1")]);
    let protocol = far().cluster_kafka("far-away", "group.protocol", "consumer");
    for (config, parts) in [
        (Config::new(), ["no brokers for cluster", "`KARAFKA_CLUSTERS_FAR_AWAY_BROKERS`"]),
        (from_file("clusters.faraway.brokers = 'a:1'"), ["\"far-away\"", "mean `faraway`?"]),
        (far().cluster_kafka("far-awy", "acks", 1), ["no consumer group is on", "`far-away`?"]),
        (variable("KARAFKA_CLUSTERS_FAR_AWAY_BROKER"), ["unknown variable", "_BROKERS`?"]),
        (Config::new().cluster_brokers("far-away", ""), ["Config::cluster_brokers", "host:port"]),
        (far().cluster_kafka("far-away", "group.id", "a"), ["cluster_kafka", "by karafka itself"]),
        (protocol.kafka("session.timeout.ms", 9000), ["cluster_kafka", "cannot be set with"]),
    ] {
        assert_refused(app::routes(), config, &parts);
    }
}

#[test]
fn merged_groups_must_be_on_one_cluster() {
    let route = || Route::new::<Idle>("refunds");
    let parts = ["disagree about its cluster: \"far-away\" against the default one"];
    assert_refused(app::routes().merge(only("reports", route())), far(), &parts);
    let merged = app::routes().merge(remote("reports", route()));
    assert!(far().brokers("a:1").plan(merged.bind(())).is_ok());
}

#[test]
fn the_rules_for_topics_hold_within_each_cluster() {
    use crate::routing::RouteOptions;
    let with = |topic, options| Route::new::<Idle>(topic).options(options);
    let to = |topic, target| with(topic, RouteOptions::new().dead_letter_queue(target));
    let pairs = || {
        [
            [to("a", "b"), to("b", "a")],
            [to("a.+", "b").pattern(), to("b", "a1")],
            [Route::new::<Idle>("a.b"), Route::new::<Idle>("a_b")],
            [Route::scheduled_messages("s"), Route::scheduled_messages("s")],
            [Route::scheduled_messages("s"), to("a", "s.store")],
            [1, 2].map(|count| with("a", RouteOptions::new().declare_partitions(count))),
        ]
    };
    for [one, other] in pairs() {
        let apart = only("one", one).merge(remote("other", other));
        far().brokers("a:1").plan(apart.bind(())).map(drop).unwrap();
    }
    for [one, other] in pairs() {
        assert_refused(remote("one", one).merge(remote("other", other)), far(), &[]);
    }
}
