//! Values as people paste and type them, and as other languages' serializers write them.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route};
use karafka::testing::TestApp;
use karafka::{Routes, Text};
use karafka_tests::{Broker, Door, Group, RawRecord, SecuredBroker};
use serde::{Deserialize, Serialize};

use crate::support::{Access, Operator};

#[test]
fn an_app_logs_in_with_variables_from_an_env_file_and_a_secret() {
    let door = SecuredBroker::shared().door(Door::Sasl);
    (Operator::new("unused:1"))
        .with_variable("KARAFKA_BROKERS", &format!("[\"SASL_PLAINTEXT://{door}\"]\r"))
        .with_variable("KARAFKA_KAFKA_SECURITY_PROTOCOL", "\"SASL_PLAINTEXT\"\r")
        .with_variable("KARAFKA_KAFKA_SASL_MECHANISM", "plain ")
        .with_variable("KARAFKA_KAFKA_SASL_USERNAME", &format!("'{}'", SecuredBroker::USER))
        .with_variable("KARAFKA_KAFKA_SASL_PASSWORD", &format!("{}\n", SecuredBroker::PASSWORD))
        .run(&["lag"])
        .assert_prints("lag 0");
}

#[test]
fn a_password_that_ends_in_a_line_end_logs_in() {
    let password = format!("{}\r\n", SecuredBroker::PASSWORD);
    let (code, stderr) =
        Access::with_password("PLAIN").with("sasl.password", password).run(&["lag"]);
    assert_eq!(code, Some(0), "{stderr}");
}

#[test]
fn a_byte_order_mark_decodes_and_the_listing_shows_why_other_payloads_do_not() {
    let broker = Broker::shared();
    let operator = Operator::new(&broker.address());
    let [orders, _] = ["orders", "orders.dlq"].map(|it| broker.named_topic(&operator.name(it), 1));
    let payloads = ["\u{feff}1", "\0\0\0\0\x07{\"value\":1.5}", "2\u{200b}"];
    orders.write(payloads.map(|payload| RawRecord::new(0, payload).with_key("\u{feff}k ")));
    let billing = operator.name("billing");
    let mut server = operator.serve_with(&["--only", &billing]);
    Group::new(&broker.address(), &billing).wait_for_no_lag(&orders);
    server.kill().and_then(|()| server.wait()).unwrap();

    let listing = operator.run(&["dead-letters", "list"]);
    listing
        .assert_prints("looks like Schema Registry framing")
        .assert_prints("key \\u{feff}k\\u{20}\n payload 2\\u{200b}\n");
    assert!(!listing.stdout.contains("/0 at 0, group"), "{listing:?}");
    operator.run(&["--only", &billing, "lag"]).assert_fails(2, "are for `server`");
}

#[derive(Debug, Deserialize, Serialize)]
struct Reading {
    value: f64,
}

type Results = Arc<Mutex<Vec<String>>>;

/// A function that gives what each payload decodes to, or its error.
macro_rules! decoder {
    ($name:ident, $payload:ty, $format:ty) => {
        async fn $name(payloads: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<String> {
            #[karafka::consumer(payload = $payload, format = $format)]
            struct Decode(#[state] Results);

            impl Consumer for Decode {
                async fn consume(&mut self, batch: &Batch<$payload>, _: &Ctx) -> karafka::Result {
                    self.0.lock().unwrap().extend(batch.iter().map(|it| shown(it.payload())));
                    Ok(())
                }
            }

            let group = ConsumerGroup::new("g").route(Route::new::<Decode>("t"));
            let results = Results::default();
            let app =
                TestApp::with_state(Routes::new().consumer_group(group), results.clone()).await;
            for payload in payloads {
                app.send(Record::new("t").partition(0).payload(payload));
            }
            app.settle().await;
            results.lock().unwrap().clone()
        }
    };
}

decoder!(readings, Reading, karafka::Json);
decoder!(small_floats, f32, karafka::Json);
decoder!(wide_integers, u128, karafka::Json);
decoder!(texts, String, Text);
decoder!(numbers, i64, Text);
decoder!(floats, f32, Text);
decoder!(switches, bool, Text);

fn shown(decoded: Result<impl Debug, karafka::DecodeError>) -> String {
    decoded.map_or_else(|error| error.to_string(), |value| format!("{value:?}"))
}

#[tokio::test(start_paused = true)]
async fn numbers_are_those_that_were_written_or_an_error() {
    let mut random = fastrand::Rng::with_seed(1);
    let values = (0..1000).map(|_| random.f64() * 360.0 - 180.0).chain([94.95886283158103]);
    let written = Vec::from_iter(values.map(|value| Reading { value }));
    let decoded = readings(written.iter().map(|it| serde_json::to_vec(it).unwrap())).await;
    assert_eq!(decoded, Vec::from_iter(written.iter().map(|it| format!("{it:?}"))));

    assert_eq!(wide_integers(["18446744073709551617"]).await, ["18446744073709551617"]);
    assert!(small_floats(["1e39"]).await[0].contains("out of range"));
    assert!(floats(["1e39"]).await[0].contains("out of range"));
    assert_eq!(floats(["-Infinity", "1.0E10"]).await, ["-inf", "10000000000.0"]);
}

#[tokio::test(start_paused = true)]
async fn what_other_serializers_add_to_a_value_is_passed_over() {
    let json = ["\u{feff}{\"value\":1.5}", "{\"value\":1.5}\r\n", "{\"value\":1.5}\0"];
    assert_eq!(readings(json).await, ["Reading { value: 1.5 }"; 3]);
    assert_eq!(numbers(["\u{feff}7", "7\n", " 7\r\n", "\"7\""]).await, ["7"; 4]);
    assert_eq!(switches(["True"]).await, ["true"]);
    let kept = ["c-7", "\"c-7\"\n", "a\0b"].map(|text| format!("{text:?}"));
    assert_eq!(texts(["\u{feff}c-7", "\"c-7\"\n", "a\0b"]).await, kept);
}

#[tokio::test(start_paused = true)]
async fn a_payload_in_another_format_is_named_without_being_quoted() {
    let json: [(&[u8], _); 12] = [
        (b"\0\0\0\0\x07{\"value\":4111}", "Schema Registry framing"),
        (b"\xff\xfe{\0}\0", "UTF-16"),
        (b"{\0\"\0v\0a\0l\0", "UTF-16"),
        (b"\0{\0\"\0v\0a\0l", "UTF-16"),
        (b"\x1f\x8b\x08\0\0", "gzip"),
        (b"Obj\x01\x04\x14avro", "Avro container"),
        (br#""{\"value\":4111}""#, "encoded twice"),
        (b"{\n \"value\": NaN}", "a NaN"),
        (br#"{"value": -Infinity}"#, "a NaN"),
        (b"{'value': 4111}", "json.dumps"),
        (br#"{"schema":null,"payload":{"value":4111}}"#, "schemas.enable"),
        (b"", "not a tombstone"),
    ];
    let text: [(&[u8], _); 5] = [
        (&4111_i64.to_be_bytes(), "LongSerializer"),
        (&(-7_i32).to_be_bytes(), "IntegerSerializer"),
        (b"\0\0\0\0\x07\x084111", "Schema Registry framing"),
        (b"c\0-\0\x37\0", "UTF-16"),
        (b"M\xfcller", "not UTF-8"),
    ];
    let (as_json, as_text) = (json.map(|it| it.0), text.map(|it| it.0));
    let errors = [readings(as_json).await, texts(as_text).await, numbers(as_text).await].concat();
    let causes = [&json[..], &text, &text].concat();
    assert_eq!(errors.len(), causes.len());
    for (error, (_, cause)) in errors.iter().zip(causes) {
        assert!(error.contains(cause) && !error.contains("4111"), "no {cause:?} in: {error}");
    }
}

#[karafka::consumer(offset_metadata = Vec<Option<Reading>>)]
struct Average;

impl Consumer for Average {
    async fn consume(&mut self, batch: &Batch, ctx: &Ctx<Vec<Option<Reading>>>) -> karafka::Result {
        let error = ctx.checkpoint(batch.last(), &vec![Some(Reading { value: f64::NAN })]);
        assert!(error.unwrap_err().to_string().contains("no NaN"));
        Ok(ctx.checkpoint(batch.last(), &vec![None, Some(Reading { value: 0.5 })])?)
    }
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_would_not_read_back_is_refused() {
    let group = ConsumerGroup::new("g").route(Route::new::<Average>("t"));
    let app = TestApp::new(Routes::new().consumer_group(group)).await;
    app.send(Record::new("t").partition(0));
    app.settle().await;
    assert_eq!(app.offset_metadata("g", "t", 0).unwrap(), r#"[null,{"value":0.5}]"#);
}

#[test]
fn a_record_that_would_not_read_back_is_refused() {
    let error = Record::new("t").json(&[Reading { value: f64::INFINITY }]).unwrap_err();
    assert!(error.to_string().contains("no infinity"), "{error}");
}

#[test]
fn the_path_of_a_private_key_stays_out_of_the_debug_log() {
    let access = Access::with_certificate().with("debug", "security");
    let flags = access.flags();
    let arguments = Vec::from_iter(["lag"].into_iter().chain(flags.iter().map(String::as_str)));
    let log =
        Operator::new(&access.address).with_variable("RUST_LOG", "trace").run(&arguments).stderr;
    assert!(log.contains("private key file") && !log.contains("client.key"), "{log}");
}
