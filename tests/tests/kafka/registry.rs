//! The registry's client: outages, credentials, and how often it asks.

use karafka::HealthProblemKind::RegistryDown;
use karafka::prelude::*;
use karafka::{Config, Producer};
use karafka_tests::{
    Gateway, HeldPort, RawRecord, Registry, Reply, SecuredBroker, block_on, eventually, throughout,
};

use crate::schema_formats::framed;
use crate::support::contracts::{Customer, Customers, customer};
use crate::support::{A_WHILE, Member, Reading, millis};

/// A topic with one message on each partition.
fn customers(url: &str, partitions: i32) -> Reading<Customers> {
    let reading = Reading::<Customers>::new(url, partitions);
    let subject = format!("{}-value", reading.scene.topic.name());
    let id =
        Registry::shared().register(&subject, "AVRO", include_str!("../../schemas/customer.avsc"));
    reading
        .scene
        .topic
        .write((0..partitions).map(|partition| RawRecord { partition, ..framed(id, b"\x02a") }));
    reading
}

fn one(count: usize) -> Vec<((), Customer)> {
    vec![((), customer("a")); count]
}

fn assert_outlasts(reading: &Reading<Customers>, gateway: &Gateway, cause: &str) {
    let member = reading.start();
    member.wait_for_ill_health(RegistryDown, cause);
    let failures = member.wait_for_failures(4);
    assert!(failures.iter().all(|it| it.error().is_transient()), "{failures:?}");

    gateway.set_rule(|_, _| Reply::Forward);

    reading.wait_for(one(1));
    member.wait_for_good_health();
    assert_eq!(reading.errors(), [""; 0]);
}

#[test]
fn a_frozen_registry_dead_letters_nothing_though_the_routes_timeout_passes() {
    let gateway = Gateway::start();
    gateway.set_rule(|_, _| Reply::Silence);
    let mut reading = customers(&gateway.url(), 1).with("timeout", "2s");
    reading.options = reading.options.timeout(millis(1000));
    assert_outlasts(&reading, &gateway, "no answer within 2s");
}

#[test]
fn a_registry_that_fails_or_refuses_dead_letters_nothing_also_on_lanes() {
    for (status, body, cause) in [
        (500, r#"{"error_code":50001}"#, "answered 500"),
        (401, "<html>", "check `schema_registry.username`"),
        (200, "<html>", "something that is not JSON"),
        (200, r#"{"schema":"{"}"#, "does not parse"),
    ] {
        let gateway = Gateway::start();
        gateway.set_rule(move |_, _| Reply::With(status, body.into()));
        let mut reading = customers(&gateway.url(), 1);
        if status == 500 {
            reading.options = reading.options.virtual_partitions();
        }
        assert_outlasts(&reading, &gateway, cause);
    }
}

#[test]
fn a_wrong_base_path_dead_letters_nothing() {
    let gateway = Gateway::start();
    gateway.set_rule(|request, _| {
        let answer = karafka_tests::http::request(
            Registry::shared().address(),
            &request.replacen(' ', " /apis", 1),
        );
        answer.map_or(Reply::Silence, |it| Reply::With(it.status, it.body))
    });
    assert_outlasts(&customers(&gateway.url(), 1), &gateway, "check the path");
}

#[test]
fn an_emptied_registry_dead_letters_nothing() {
    let gateway = Gateway::start();
    gateway.set_rule(|_, _| Reply::With(404, r#"{"error_code":40403}"#.into()));
    assert_outlasts(&customers(&gateway.url(), 1), &gateway, "is the producers' registry");
}

#[test]
fn a_restored_registry_that_lacks_an_id_dead_letters_nothing() {
    let customer_schema =
        serde_json::json!({ "schema": include_str!("../../schemas/customer.avsc") });
    for (id, count, cause) in [
        (9_000_000, 1, "has no schema 9000000"),
        (2_000_000_001, 2, "several messages have that id"),
    ] {
        let gateway = Gateway::start();
        let reading = customers(&gateway.url(), 1);
        let known = reading.scene.topic.read(0).remove(0);
        reading.scene.topic.write((0..count).flat_map(|_| [framed(id, b"\x02a"), known.clone()]));
        let member = reading.start();
        member.wait_for_ill_health(RegistryDown, cause);
        throughout(A_WHILE, || assert_eq!(reading.errors(), [""; 0]));

        let answer = customer_schema.to_string();
        gateway.set_rule(move |_, _| Reply::With(200, answer.clone()));

        reading.wait_for(one(1 + 2 * count));
        member.wait_for_good_health();
        assert_eq!(reading.errors(), [""; 0]);
    }
}

#[karafka::routes]
#[consumer_group("billing")]
mod forwarding {
    use super::*;

    #[topic("orders")]
    #[timeout("1s")]
    #[retry(backoff = "100ms", max_backoff = "200ms")]
    #[dead_letter_queue("customers", max_retries = 1)]
    #[karafka::consumer]
    struct Forward;

    impl Consumer for Forward {
        async fn consume(&mut self, _: &Batch, ctx: &Ctx) -> karafka::Result {
            ctx.producer().send(Customers::record(&customer("a"))).await?;
            Ok(())
        }
    }
}

#[test]
fn a_send_that_waits_for_the_registry_past_the_routes_timeout_dead_letters_nothing() {
    let (gateway, input) = (Gateway::start(), crate::support::Scene::new(1));
    gateway.set_rule(|_, _| Reply::Silence);
    // Its topic gets the dead letters too, and it holds one customer already.
    let output = customers(&Registry::shared().url(), 1);
    let config = input.config().rename_contract("customers", output.scene.topic.name());
    let config = config.schema_registry(gateway.url()).schema_registry_option("timeout", "4s");
    input.topic.produce(0, 1);
    let app = Member::start(App::new(forwarding::routes()).config(config));

    app.wait_for_ill_health(RegistryDown, "no answer within 4s");
    let failures = app.wait_for_failures(2);
    assert!(failures.iter().all(|it| it.error().is_transient()), "{failures:?}");
    assert!(failures.iter().all(|it| it.to_string().contains("schema registry")), "{failures:?}");

    // An answer that takes longer than the route's timeout is kept for the next attempt.
    gateway.set_rule(|_, _| {
        std::thread::sleep(millis(1500));
        Reply::Forward
    });
    input.wait_for_no_lag_on(0);
    let records = output.scene.topic.read(0);
    let is_customer = |it: &RawRecord| it.payload == records[0].payload;
    assert!(records.len() > 1 && records.iter().all(is_customer), "{records:?}");
}

#[test]
fn a_stop_does_not_wait_for_a_frozen_registry() {
    let gateway = Gateway::start();
    gateway.set_rule(|_, _| Reply::Silence);
    let reading = customers(&gateway.url(), 1).with("timeout", "1h");
    let member = reading.start();
    eventually("a request", || gateway.requests().pop().ok_or("none"));
    member.stop();
}

#[test]
fn all_partitions_share_one_request_for_an_id_and_a_url_that_is_down_is_passed_over() {
    let (gateway, down) = (Gateway::start(), HeldPort::new().unwrap());
    gateway.set_rule(|_, _| {
        std::thread::sleep(A_WHILE);
        Reply::Forward
    });
    let reading = customers(&format!("http://{}, {}/", down.address(), gateway.url()), 16);
    let member = reading.start();
    reading.wait_for(one(16));
    member.assert_no_failures();
    assert_eq!(gateway.requests().len(), 1);
}

fn demanding(gateway: &Gateway, authorization: &'static str) {
    gateway.set_rule(move |_, headers| {
        match headers.contains(&format!("authorization: {authorization}")) {
            true => Reply::Forward,
            false => Reply::With(401, format!("{headers:?}")),
        }
    });
}

#[test]
fn basic_credentials_come_from_the_settings_or_the_url() {
    let gateway = Gateway::start();
    demanding(&gateway, "Basic bWU6aHVudGVyMi9A");
    let in_url = gateway.url().replace("//", "//me:hunter2%2F%40@");
    let in_settings =
        customers(&gateway.url(), 1).with("username", "me").with("password", "hunter2/@");
    for reading in [in_settings, customers(&in_url, 1)] {
        let _member = reading.start();
        reading.wait_for(one(1));
        assert!(!format!("{:?}", reading.config).contains("hunter2"));
    }
}

#[test]
fn a_bearer_token_is_read_from_its_file_anew_and_never_shown() {
    let (gateway, file) = (Gateway::start(), tempfile::NamedTempFile::new().unwrap());
    demanding(&gateway, "Bearer new");
    std::fs::write(&file, "hunter2\n").unwrap();
    let reading = customers(&gateway.url(), 1).with("token.file", file.path().display());
    let member = reading.start();
    let problem = member.wait_for_ill_health(RegistryDown, "answered 401");
    assert!(!format!("{problem:?} {:?}", member.failures()).contains("hunter2"));

    std::fs::write(&file, "\u{feff}new\r\n").unwrap();
    reading.wait_for(one(1));
}

#[test]
fn tls_verifies_the_registry_and_presents_a_certificate() {
    let file = |name| SecuredBroker::shared().file(name);
    let gateway =
        Gateway::over_tls(&file("broker.pem"), &file("broker.key"), &file("ca.pem")).unwrap();
    let trusting = |authority| {
        (customers(&gateway.url(), 1).with("ssl.ca.location", file(authority)))
            .with("ssl.certificate.location", file("client.pem"))
            .with("ssl.key.location", file("client.key"))
            .with("ssl.key.password", SecuredBroker::KEY_PASSWORD)
    };
    let (right, wrong) = (trusting("ca.pem"), trusting("other-ca.pem"));
    let _member = right.start();
    right.wait_for(one(1));
    wrong.start().wait_for_ill_health(RegistryDown, "its certificate is refused");
}

#[test]
fn a_producer_looks_its_schema_up_and_does_not_register_it() {
    let reading = Reading::<Customers>::new(&Registry::shared().url(), 1);
    let producer = Producer::new(&reading.config).unwrap();
    let send = || block_on(producer.send(Customers::record(&customer("a"))));
    let error = send().unwrap_err().to_string();
    assert!(
        error.contains("lacks the payload schema of the contract `Customers`; run `schemas apply"),
        "{error}"
    );

    // Another client registers it in its own layout.
    let schema: serde_json::Value =
        serde_json::from_str(include_str!("../../schemas/customer.avsc")).unwrap();
    let subject = format!("{}-value", reading.scene.topic.name());
    let id = Registry::shared().register(&subject, "AVRO", &schema.to_string());

    eventually("the send", send);
    assert_eq!(reading.scene.topic.read(0)[0].payload, framed(id, b"\x02a").payload);
}

#[karafka::routes]
#[consumer_group("billing")]
mod signing_up {
    use super::*;

    #[topic("orders")]
    #[produces(Customers)]
    #[transactional]
    #[retry(backoff = "100ms", max_backoff = "200ms")]
    #[karafka::consumer(payload = u64)]
    struct SignUp;

    impl Consumer for SignUp {
        async fn consume(&mut self, batch: &Batch<u64>, ctx: &Ctx) -> karafka::Result {
            let records =
                batch.iter().map(|it| Customers::record(&customer(&it.offset().to_string())));
            ctx.producer().send_all(records).await?;
            Ok(())
        }
    }
}

#[test]
fn a_route_gets_no_message_until_the_registry_has_the_schemas_of_its_outputs() {
    let (input, output) =
        (crate::support::Scene::new(1), Reading::<Customers>::new(&Registry::shared().url(), 1));
    let config = input.config().rename_contract("customers", output.scene.topic.name());
    input.topic.produce(0, 2);
    let app = Member::start(
        App::new(signing_up::routes()).config(config.schema_registry(Registry::shared().url())),
    );
    assert!(app.wait_for_failures(2).iter().all(|it| it.hook() == karafka::Hook::Initialized));

    let subject = format!("{}-value", output.scene.topic.name());
    Registry::shared().register(&subject, "AVRO", include_str!("../../schemas/customer.avsc"));

    let _reader = output.start();
    output.wait_for(vec![((), customer("0")), ((), customer("1"))]);
}

#[test]
fn mistakes_in_the_settings_fail_the_start_without_showing_a_secret() {
    let base = || Config::new().brokers("a:1");
    for (config, expected) in [
        (base(), "its format is Avro, and no schema registry is set"),
        (base().schema_registry("me:hunter2@registry:8081"), "does not begin with `http://`"),
        (base().schema_registry("http://me:hunter2@registry:80811"), "a port that is not a number"),
        (
            base().schema_registry("http://r").schema_registry_option("password", "hunter2"),
            "set its `username` too",
        ),
        (
            base().schema_registry("http://r").schema_registry_option("token.file", "/absent"),
            "cannot be read",
        ),
        (base().schema_registry_option("pasword", "hunter2"), "did you mean `password`?"),
        (
            base()
                .schema_registry("https://r")
                .schema_registry_option("ssl.ca.location", "/absent"),
            "schema_registry.ssl.ca.location failed",
        ),
        (
            base().cluster_schema_registry_option("far", "url", "http://r"),
            "no consumer group is on cluster",
        ),
        (base().rename_contract("custommers", "x"), "did you mean `customers`?"),
    ] {
        let error = block_on(App::new(signing_up::routes()).config(config).start())
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}
