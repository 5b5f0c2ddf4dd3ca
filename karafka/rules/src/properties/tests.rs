use super::*;

#[test]
fn every_name_is_found() {
    assert!(PROPERTIES.is_sorted_by_key(|(name, ..)| name));
    assert!(Property::names().all(|name| Property::find(name).is_some()));
    assert_eq!(Property::find("acks").unwrap().name(), "request.required.acks");
}

#[test]
fn values_are_checked_by_kind() {
    for (name, good, bad) in [
        ("session.timeout.ms", "3600000", "3600001"),
        ("session.timeout.ms", "10", "10s"),
        ("session.timeout.ms", "10", "010"),
        ("linger.ms", "0.5", "NaN"),
        ("check.crcs", "TRUE", "yes"),
        ("security.protocol", "SASL_SSL", "tls"),
        ("debug", "cgrp, -fetch,", "cgrp,fetsh"),
        ("acks", "all", "some"),
        ("partition.assignment.strategy", "range, roundrobin", "range,cooperative-sticky"),
        ("client.id", "any thing", "a\0b"),
    ] {
        assert!(Property::check(name, good).is_ok(), "{name}={good}");
        assert!(Property::check(name, bad).is_err(), "{name}={bad}");
    }
}

#[test]
fn the_runtimes_properties_are_refused_under_every_name() {
    for name in ["group.id", "auto.commit.enable", "bootstrap.servers", "rebalance_cb", "opaque"] {
        assert!(Property::find(name).is_some() && Property::settable(name).is_err(), "{name}");
    }
}

#[test]
fn secrets_are_never_shown() {
    let mut properties = Properties::default();
    for (name, value) in [
        ("sasl.password", "hunter2\0"),
        ("sasl.pasword", "hunter2"),
        ("sasl.oauthbearer.client.credentials.client.secret", "hunter2\0"),
    ] {
        assert!(!Property::check(name, value).unwrap_err().to_string().contains("hunter2"));
        properties.push(name, value);
    }
    assert!(!format!("{properties:?}").contains("hunter2"));
    assert!(!unknown("sasl.password:hunter2").to_string().contains("hunter2"));
}

#[test]
fn an_alias_replaces_its_property() {
    let mut properties = Properties::default();
    properties.set("fetch.message.max.bytes", "1");
    properties.set("max.partition.fetch.bytes", "2");
    assert_eq!(Vec::from_iter(properties.iter()), [("max.partition.fetch.bytes", "2")]);
    assert!(properties.for_client(Scope::Producer).is_empty());
}
