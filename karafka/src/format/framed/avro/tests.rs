use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::contract::Sample;
use crate::schema::frame::PREFIX;
use crate::schema::{self, SchemaFile};

fn write(schema: &Value, value: impl Serialize) -> Result<Vec<u8>, String> {
    let files = vec![SchemaFile { name: "", text: schema.to_string().leak(), references: &[] }];
    let schema = Box::leak(Box::new(schema::Schema::new(SchemaKind::Avro, "", &[], files.leak())));
    let framing = Some(SchemaKind::Avro);
    let target = Target { topic: "t", is_key: false, framing, schema: Some(schema) };
    let bytes = Avro::default().encode(&value, &target).map_err(|error| error.to_string())?;
    Ok(bytes.expect("it is no tombstone")[PREFIX..].to_vec())
}

fn read<T: DeserializeOwned>(schema: &Value, bytes: &[u8]) -> Result<T, String> {
    read_with(schema, &[], bytes)
}

fn read_with<T: DeserializeOwned>(
    own: &Value,
    references: &[Value],
    bytes: &[u8],
) -> Result<T, String> {
    let references = references.iter().map(|it| (String::new(), it.to_string())).collect();
    let source = SchemaSource { kind: Some(SchemaKind::Avro), text: own.to_string(), references };
    let writer = &Arc::new(source.parse()?);
    Sample { bytes, writer }.decode::<Avro, T>().map_err(|error| error.to_string())
}

fn decimal(precision: u32, scale: u32) -> Value {
    json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
}

fn fixed(size: u32, precision: u32, scale: u32) -> Value {
    json!({ "type": "fixed", "name": "shop.Amount", "size": size, "logicalType": "decimal",
        "precision": precision, "scale": scale })
}

fn record(fields: &[(&str, Value)]) -> Value {
    let fields = fields.iter().map(|(name, kind)| json!({ "name": name, "type": kind }));
    json!({ "type": "record", "name": "R", "fields": Vec::from_iter(fields) })
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, String>, cause: &str) {
    assert!(result.as_ref().is_err_and(|error| error.contains(cause)), "{result:?}");
}

#[test]
fn an_integer_keeps_its_sign_and_its_size_in_a_decimal() {
    assert_eq!(write(&decimal(9, 0), 128_i64).unwrap(), [4, 0, 128]);
    assert_eq!(write(&decimal(9, 0), 0_u8).unwrap(), [2, 0]);
    assert_eq!(write(&decimal(9, 0), -129_i32).unwrap(), [4, 0xff, 0x7f]);
    assert_eq!(write(&decimal(9, 2), 450_i64).unwrap(), [6, 0, 0xaf, 0xc8]);
    assert_eq!(read(&decimal(9, 2), &[6, 0, 0xaf, 0xc8]), Ok(450_i64));
    assert_fails(read::<i64>(&decimal(9, 2), &[2, 1]), "invalid type");
    assert_eq!(write(&fixed(3, 6, 0), -2_i64).unwrap(), [0xff, 0xff, 0xfe]);
    assert_fails(write(&fixed(2, 9, 0), 32_768_i64), "too large for a `fixed` of 2 bytes");
    assert_fails(write(&decimal(4, 2), 100_i64), "too large for a decimal(4, 2)");
}

#[test]
fn a_decimal_is_never_rounded() {
    let schema = record(&[("price", decimal(9, 2))]);
    let price = |value: Value| write(&schema, json!({ "price": value }));
    for value in [json!("1.005"), json!("0.001"), json!("1e-3"), json!(0.1 + 0.2)] {
        assert_fails(price(value), "at `price`: it has more than the 2 decimal places");
    }
    for value in [json!("1.1"), json!("+1.10000"), json!("11E-1"), json!(1.1)] {
        assert_eq!(price(value).unwrap(), [2, 110]);
    }
    for text in ["", ".", "-", "--1", "1.-1", "1,5", "NaN", "1e99999"] {
        assert_fails(price(text.into()), "not a decimal number");
    }
    assert_fails(write(&decimal(9, 2), f64::NAN), "not a decimal number");
}

#[test]
fn large_decimals_are_read_written_and_passed_over() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Small {
        x: i64,
    }
    let sized =
        |number: i128, len: usize| [&[2 * len as u8], &number.to_be_bytes()[16 - len..]].concat();
    let big = json!({ "type": "bytes", "logicalType": "big-decimal" });
    for (kind, text, bytes) in [
        (decimal(38, 18), format!("100000000000.{:018}", 0), sized(10_i128.pow(29), 13)),
        (decimal(38, 30), format!("1.{:030}", 0), sized(10_i128.pow(30), 13)),
        (fixed(32, 76, 2), "-0.01".into(), vec![0xff; 32]),
        (
            decimal(50, 0),
            "340282366920938463463374607431768211456".into(),
            [&[34, 1][..], &[0; 16]].concat(),
        ),
        (big, format!("0.{:040}", 5), vec![6, 2, 5, 80]),
    ] {
        let schema = record(&[("d", json!(["null", kind])), ("x", json!("long"))]);
        let (bytes, value) = ([&[2], &bytes[..], &[14]].concat(), json!({ "d": text, "x": 7 }));
        assert_eq!(write(&schema, &value).unwrap(), bytes);
        assert_eq!(read(&schema, &bytes), Ok(value));
        assert_eq!(read(&schema, &bytes), Ok(Small { x: 7 }));
    }
    assert_eq!(read(&decimal(38, 18), &sized(10_i128.pow(29), 13)), Ok(1e11));
    assert_fails(read::<String>(&decimal(u32::MAX, u32::MAX), &[2, 1]), "more than 1,000 digits");
}

#[test]
fn decimals_are_found_in_unions_collections_and_recursive_records() {
    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    enum Either {
        Long(i64),
        Decimal(i64),
        #[serde(rename = "R")]
        Nested {
            either: Option<Box<Either>>,
            list: Vec<Cents>,
            map: BTreeMap<String, String>,
        },
    }
    #[derive(Debug, Deserialize, PartialEq, Serialize)]
    struct Cents(u64);

    let nested = record(&[
        ("map", json!({ "type": "map", "values": fixed(20, 40, 1) })),
        ("list", json!({ "type": "array", "items": "shop.Amount" })),
        ("either", json!(["null", "long", decimal(9, 0), "R"])),
    ]);
    let schema = json!(["long", decimal(9, 0), nested]);
    let nest = |either| Either::Nested {
        either: Some(Box::new(either)),
        list: vec![Cents(200)],
        map: [("k".into(), "12.8".into())].into(),
    };
    assert_eq!(write(&schema, Either::Long(64)).unwrap(), [0, 128, 1]);
    assert_eq!(write(&schema, Either::Decimal(200)).unwrap(), [2, 4, 0, 200]);
    for value in [nest(Either::Long(200)), nest(nest(Either::Decimal(200)))] {
        assert_eq!(read(&schema, &write(&schema, &value).unwrap()), Ok(value));
    }
    assert_eq!(write(&json!([decimal(9, 0), "string"]), "1").unwrap(), [2, 2, b'1']);
    assert_fails(write(&json!([decimal(9, 0), fixed(4, 9, 2)]), "1"), "one of several decimals");
}

#[test]
fn a_record_may_recur_as_deeply_as_in_json() {
    #[derive(Debug, Deserialize)]
    struct Link {
        next: Option<Box<Link>>,
    }
    let schema = record(&[("next", json!(["null", "R"]))]);
    let chain = |len: usize| read::<Link>(&schema, &[vec![2; len - 1], vec![0]].concat());
    let first = chain(128).unwrap();
    assert_eq!(std::iter::successors(Some(&first), |it| it.next.as_deref()).count(), 128);
    assert_fails(chain(100_000), "recursivity limit");
}

#[test]
fn every_valid_spelling_of_a_schema_is_read() {
    let with = |precision: Value| json!({ "type": "bytes", "logicalType": "decimal", "precision": precision });
    assert_eq!(read(&with(json!(4)), &[2, 7]), Ok("7".to_owned()));
    for invalid in [
        with(json!("10")),
        with(json!(-1)),
        decimal(2, 3),
        json!({ "type": "bytes", "logicalType": "decimal" }),
    ] {
        assert_eq!(read(&invalid, &[2, 7]), Ok(vec![7_u8]));
        assert_eq!(write(&invalid, [7_u8]).unwrap(), [2, 7]);
        assert_fails(write(&invalid, "7"), "`precision` or `scale` is invalid");
    }
    let error =
        json!({ "type": "error", "name": "Oops", "fields": [{ "name": "n", "type": "int" }] });
    let schema = record(&[
        ("a", error.clone()),
        ("b", json!({ "type": "Oops" })),
        (
            "c",
            json!({ "type": "int", "name": "R", "size": "small", "scale": 0.5, "logicalType": 1 }),
        ),
        ("d", json!({ "type": { "type": "array", "items": { "type": "Oops" } } })),
    ]);
    let expected = json!({ "a": { "n": 1 }, "b": { "n": 2 }, "c": 3, "d": [{ "n": 4 }] });
    assert_eq!(read(&schema, &[2, 4, 6, 2, 8, 0]), Ok(expected));
    let references = [record(&[("other", json!("string"))]), error];
    assert_eq!(read_with(&json!({ "type": "Oops" }), &references, &[2]), Ok(json!({ "n": 1 })));
}
