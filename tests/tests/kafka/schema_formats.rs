//! Avro, Protobuf and JSON Schema, against a real registry and against Confluent's own bytes.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::LazyLock;

use karafka::prelude::*;
use karafka::{Deserializer, FromState, Producer, TypedRecord, Writable};
use karafka_tests::{Gateway, RawRecord, Registry, Reply, block_on, fresh_name};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::Reading;
use crate::support::contracts::*;

/// A contract with the value of its golden sample.
trait Sampled:
    Writable<
        Key: Clone + Debug + PartialEq + Send,
        Payload: Clone + Debug + Default + PartialEq + Send,
        Format: Deserializer<Self::Payload> + FromState<()>,
        KeyFormat: Deserializer<Self::Key> + FromState<()>,
    > + Sized
{
    fn sample() -> (Self::Key, Self::Payload);

    fn sample_record() -> TypedRecord<Self> {
        let (key, payload) = Self::sample();
        TypedRecord::new(&payload).key(&key)
    }
}

macro_rules! for_each_format {
    ($($module:ident: $contract:ident, $sample:ident;)*) => {$(
        impl Sampled for $contract {
            fn sample() -> (Self::Key, Self::Payload) {
                $sample()
            }
        }

        mod $module {
            #[test]
            fn it_makes_the_round_trip_with_references_tombstones_and_either_place_of_the_id() {
                super::round_trip::<super::$contract>();
            }

            #[test]
            fn it_reads_what_confluents_client_writes_and_writes_what_that_reads() {
                super::golden::<super::$contract>();
            }
        }
    )*};
}

for_each_format! {
    avro: Orders, order;
    protobuf: Parcels, parcel;
    json_schema: Refunds, refund;
}

fn round_trip<C: Sampled>() {
    let reading = Reading::<C>::new(&Registry::shared().url(), 1).with("auto_register", true);
    let (key, payload) = C::sample();
    for id_in_header in [false, true] {
        let config = reading.config.clone().schema_registry_option("id_in_header", id_in_header);
        // A header that was copied from another message must not mislead the reader.
        let stale = C::sample_record().header("__value_schema_id", [0, 0, 0, 0, 0]);
        block_on(Producer::new(&config).unwrap().send_all([stale, TypedRecord::tombstone(&key)]))
            .unwrap();
    }

    let member = reading.start();

    let pair = [(key.clone(), payload), (key, Default::default())];
    reading.wait_for([pair.clone(), pair].concat());
    member.assert_no_failures();
}

/// `tests/schemas/golden.py` says how it is made.
static GOLDEN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../schemas/golden.json")).unwrap());

fn golden<C: Sampled>() {
    let gateway = Gateway::start();
    let reading = Reading::<C>::new(&gateway.url(), 1);
    let topic = reading.scene.topic.name().to_owned();
    gateway.set_rule(move |request, _| {
        match &GOLDEN["registry"][request.replace(&topic, C::TOPIC)] {
            Value::Null => Reply::With(404, String::new()),
            answer => Reply::With(200, answer.to_string()),
        }
    });
    let names = ["prefix", "header"].map(|form| format!("{} {form}", C::TOPIC));

    for (id_in_header, name) in [false, true].into_iter().zip(&names) {
        let config = reading.config.clone().schema_registry_option("id_in_header", id_in_header);
        block_on(Producer::new(&config).unwrap().send(C::sample_record())).unwrap();
        let written = to_hex(reading.scene.topic.read(0).last().unwrap());
        assert!(written == GOLDEN["ours"][name], "\"{name}\": {written}");
    }
    reading.scene.topic.write(names.iter().map(|name| from_hex(&GOLDEN["theirs"][name])));

    let _member = reading.start();
    reading.wait_for(vec![C::sample(); 4]);
}

fn to_hex(record: &RawRecord) -> Value {
    let hex = |bytes: &Option<Vec<u8>>| {
        String::from_iter(bytes.iter().flatten().map(|it| format!("{it:02x}")))
    };
    let headers =
        record.headers.iter().map(|(name, value)| (String::from_utf8_lossy(name), hex(value)));
    json!({ "key": hex(&record.key), "payload": hex(&record.payload), "headers": BTreeMap::from_iter(headers) })
}

fn from_hex(record: &Value) -> RawRecord {
    let bytes = |hex: &Value| {
        let pairs = hex.as_str().unwrap().as_bytes().chunks(2);
        Vec::from_iter(
            pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap()),
        )
    };
    let headers = record["headers"].as_object().unwrap().iter();
    let headers =
        headers.map(|(name, value)| (name.clone().into_bytes(), Some(bytes(value)))).collect();
    RawRecord {
        headers,
        ..RawRecord::new(0, bytes(&record["payload"])).with_key(bytes(&record["key"]))
    }
}

pub fn framed(id: u32, body: &[u8]) -> RawRecord {
    RawRecord::new(0, [&[0][..], &id.to_be_bytes(), body].concat())
}

#[test]
fn avro_reads_older_and_newer_versions_into_one_type() {
    #[derive(Clone, Debug, Deserialize, PartialEq)]
    struct Reader {
        #[serde(alias = "value")]
        celsius: f64,
        #[serde(default)]
        samples: u32,
        site: Option<String>,
    }

    #[karafka::contract("readings", payload = Reader, format = Avro)]
    struct Readings;

    let register = |fields: Value| {
        let schema = json!({ "type": "record", "name": "Reading", "fields": fields });
        Registry::shared().register(&fresh_name(), "AVRO", &schema.to_string())
    };
    let old = register(json!([{ "name": "value", "type": "int" }]));
    let new = register(json!([
        { "name": "site", "type": "string" },
        { "name": "unknown", "type": { "type": "map", "values": "long" } },
        { "name": "samples", "type": "long" },
        { "name": "celsius", "type": "float" },
    ]));
    let reading = Reading::<Readings>::new(&Registry::shared().url(), 1);
    let newer = [&b"\x02a\x02\x02k\x02\x00\x06"[..], &1.5_f32.to_le_bytes()].concat();
    reading.scene.topic.write([framed(old, &[42]), framed(new, &newer)]);

    let _member = reading.start();

    reading.wait_for(vec![
        ((), Reader { celsius: 21.0, samples: 0, site: None }),
        ((), Reader { celsius: 1.5, samples: 3, site: Some("a".into()) }),
    ]);
}

#[test]
fn the_record_strategies_put_several_types_in_one_topic() {
    #[karafka::contract("events", payload = Customer, format = Avro, schema = "schemas/customer.avsc", subject = record)]
    struct Joined;

    #[karafka::contract("events", payload = Money, format = Avro, schema = "schemas/money.avsc", subject = topic_record)]
    struct Paid;

    #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
    enum Event {
        #[serde(rename = "shop.Customer")]
        Joined(Customer),
        #[serde(rename = "shop.Money")]
        Paid(Money),
    }

    #[karafka::contract("events", payload = Event, format = Avro)]
    struct Events;

    let registry = Registry::shared();
    let reading = Reading::<Events>::new(&registry.url(), 1).with("auto_register", true);
    let (producer, money) = (Producer::new(&reading.config).unwrap(), order().1.unwrap().total);
    block_on(producer.send(Joined::record(&customer("ada")))).unwrap();
    block_on(producer.send(Paid::record(&money))).unwrap();

    let _member = reading.start();

    reading.wait_for(vec![((), Event::Joined(customer("ada"))), ((), Event::Paid(money))]);
    for subject in ["shop.Customer", &format!("{}-shop.Money", reading.scene.topic.name())] {
        assert_eq!(
            registry.call(&format!("GET /subjects/{subject}/versions"), &Value::Null),
            json!([1])
        );
    }
}

#[test]
fn each_bad_avro_message_goes_alone_to_the_dead_letter_topic_with_its_cause() {
    let registry = Registry::shared();
    let reading = Reading::<Customers>::new(&registry.url(), 1);
    let subject = format!("{}-value", reading.scene.topic.name());
    let id = registry.register(&subject, "AVRO", include_str!("../../schemas/customer.avsc"));
    let numeric = r#"{"type":"record","name":"C","fields":[{"name":"name","type":"long"}]}"#;
    let numeric = registry.register(&fresh_name(), "AVRO", numeric);
    let foreign = registry.register(&fresh_name(), "JSON", Registry::ANY_JSON);
    let bad = [
        (RawRecord::new(0, r#"{"name":"x"}"#), "it looks like plain JSON"),
        (RawRecord::new(0, [0, 0]), "a zero byte and a schema's id"),
        (RawRecord { payload: None, ..framed(id, b"") }, "it is null; declare an `Option`"),
        (framed(id, b"\x40cut"), "at `name`: "),
        (framed(id, b"\x02a and more"), "it is longer than a value of its schema"),
        (framed(numeric, b"\x9e\x40"), "at `name`: invalid type: integer, expected a string"),
        (framed(foreign, b"{}"), "is JSON Schema, and not Avro"),
        (framed(2_000_000_000, b"\x02a"), "the schema registry has no schema 2000000000"),
    ];
    reading.scene.topic.write(bad.iter().flat_map(|(bad, _)| [bad.clone(), framed(id, b"\x02a")]));

    let _member = reading.start();

    reading.wait_for(vec![((), customer("a")); bad.len()]);
    let errors = reading.errors();
    assert_eq!(errors.len(), bad.len(), "{errors:#?}");
    for (error, (_, cause)) in errors.iter().zip(bad) {
        assert!(error.contains(cause), "no {cause:?} in {error:?}");
    }
}

#[test]
fn a_protobuf_message_of_another_type_or_with_a_wrong_path_is_a_bad_one() {
    let reading = Reading::<Parcels>::new(&Registry::shared().url(), 1).with("auto_register", true);
    block_on(Producer::new(&reading.config).unwrap().send(Parcels::sample_record())).unwrap();
    let good = reading.scene.topic.read(0).remove(0);
    let with_path = |path: &[u8]| {
        let payload = [&good.payload.as_ref().unwrap()[..5], path].concat();
        RawRecord { payload: Some(payload), ..good.clone() }
    };
    reading.scene.topic.write([
        with_path(&[0]),
        with_path(&[2, 18]),
        with_path(&[6]),
        good.clone(),
    ]);

    let _member = reading.start();

    reading.wait_for(vec![parcel(); 2]);
    let causes =
        ["`shop.Label`, and not `shop.Shipment.Parcel`", "no message type at", "are damaged"];
    let errors = reading.errors();
    assert!(
        errors.len() == 3 && errors.iter().zip(causes).all(|(it, cause)| it.contains(cause)),
        "{errors:#?}"
    );
}

#[test]
fn protobuf_messages_are_told_apart_by_their_full_names_also_in_an_edition() {
    #[karafka::contract("labels", payload = Label, format = Protobuf, schema = "schemas/shipping.proto")]
    struct Labels;

    let gateway = Gateway::start();
    gateway.set_rule(|request, _| {
        let schema = match request {
            "GET /schemas/ids/1" => r#"syntax = "proto3"; package hr; message Label {}"#,
            _ => {
                r#"edition = "2023"; package shop; message Label { string code = 1; }
                message Refund { message Label {} }"#
            }
        };
        Reply::With(200, json!({ "schemaType": "PROTOBUF", "schema": schema }).to_string())
    });
    let reading = Reading::<Labels>::new(&gateway.url(), 1);
    let label = |id, path: &[u8]| framed(id, &[path, b"\x0a\x01a"].concat());
    reading.scene.topic.write([label(1, &[0]), label(2, &[4, 2, 0]), label(2, &[0])]);

    let _member = reading.start();

    reading.wait_for(vec![((), Label { code: "a".into() })]);
    let (errors, others) = (reading.errors(), ["`hr.Label`, and", "`shop.Refund.Label`, and"]);
    assert!(
        errors.len() == 2 && errors.iter().zip(others).all(|(it, other)| it.contains(other)),
        "{errors:#?}"
    );
}

#[test]
fn a_contracts_decimal_without_a_scale_is_written_exactly_or_not_at_all() {
    #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
    struct Price {
        amount: f64,
    }

    #[karafka::contract("prices", payload = Price, format = Avro, schema = "schemas/price.avsc")]
    struct Prices;

    let reading = Reading::<Prices>::new(&Registry::shared().url(), 1).with("auto_register", true);
    let producer = Producer::new(&reading.config).unwrap();
    let send = |amount| block_on(producer.send(Prices::record(&Price { amount })));
    let error = send(1.5).unwrap_err().to_string();
    assert!(error.contains("at `amount`: it has more than the 0 decimal places"), "{error}");
    send(200.0).unwrap();

    let _member = reading.start();

    reading.wait_for(vec![((), Price { amount: 200.0 })]);
}
