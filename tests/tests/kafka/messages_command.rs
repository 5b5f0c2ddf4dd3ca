//! The `messages` command, through an app's binary.

use karafka::{Config, Producer};
use karafka_tests::{Broker, RawRecord, Registry, block_on};
use serde_json::json;

use crate::support::contracts::{self, Orders, Parcels, Refunds};
use crate::support::{Operator, column};

#[test]
fn it_shows_by_offset_and_searches_within_bounds() {
    let broker = Broker::shared();
    let operator = Operator::new(&broker.address());
    let orders = broker.named_topic(&operator.name("orders"), 2);
    let exact = r#"{"id": 123456789012345678901234567890}"#;
    orders.write([
        RawRecord::new(0, exact),
        RawRecord::new(0, [0, 255]),
        RawRecord::new(0, "ż".repeat(5000)),
    ]);
    orders.produce_aborted(0, 2);
    orders.produce(1, 100_010);
    let arguments =
        |line: &'static str| Vec::from_iter(line.split(' ').chain(["--topic", orders.name()]));
    let json = |line| operator.json(&arguments(line));

    let all = json("messages --partition 0")["messages"].take();
    assert_eq!(column(&all, "/payload/format"), json!(["json", "hex", "text"]));
    assert_eq!(
        (&all[0]["payload"]["text"], &all[1]["payload"]["text"]),
        (&json!(exact), &json!("00ff"))
    );
    assert_eq!(
        (&all[2]["payload"]["cut"], &all[2]["payload"]["bytes"]),
        (&json!(true), &json!(10_000))
    );
    assert_eq!(
        json("messages --partition 0 --offset 2 --full")["messages"][0]["payload"]["cut"],
        false
    );

    let offsets = |line| column(&json(line)["messages"], "/offset");
    assert_eq!(
        offsets("messages --partition 1 --offset latest --limit 2"),
        json!([100_008, 100_009])
    );
    assert_eq!(
        offsets("messages --partition 1 --offset 2001-01-01T00:00:00Z --limit 1"),
        json!([0])
    );
    assert_eq!(offsets("messages --key k3 --limit 2"), json!([3, 19]));
    let bounded = json("messages --partition 1 --search 100009");
    assert_eq!((&bounded["messages"], bounded["stopped_by"].is_string()), (&json!([]), true));
    assert_eq!(bounded["unread"][0]["from"], bounded["read_records"]);
    assert_eq!(offsets("messages --partition 1 --search 100009 --offset 99000"), json!([100_009]));

    operator
        .run(&arguments("messages --limit 2"))
        .assert_prints("payload 00ff (hex)")
        .assert_prints("--partition 0 --offset 2. These partitions are not read either: 1.");
    operator.run(&arguments("messages --offset 1 --save payload")).assert_prints("00ff");
    operator
        .run(&arguments("messages --offset 1 --save payload"))
        .assert_fails(1, "does not exist yet");
    operator.run(&arguments("messages --partition 2")).assert_fails(2, "has no partition 2");
    operator.run(&["messages", "--topic", "payroll"]).assert_fails(2, "neither reads nor writes");
}

#[test]
fn it_decodes_by_the_writers_schema() {
    let (brokers, registry) = (Broker::shared().address(), Registry::shared().url());
    let operator = Operator::of_contracts("contracts", &brokers, &registry);
    let mut config = Config::new().brokers(&brokers).schema_registry(&registry);
    for topic in ["orders", "parcels", "refunds"] {
        Broker::shared().named_topic(&operator.name(topic), 1);
        config = config.rename_contract(topic, operator.name(topic));
    }
    let producer = Producer::new(&config.schema_registry_option("auto_register", "true")).unwrap();
    let (order, parcel, refund) = (contracts::order(), contracts::parcel(), contracts::refund());
    block_on(async {
        producer.send(Orders::record(&order.1).key(&order.0)).await.unwrap();
        producer.send(Parcels::record(&parcel.1).key(&parcel.0)).await.unwrap();
        producer.send(Refunds::record(&refund.1).key(&refund.0)).await.unwrap();
    });

    let shown = |topic, search| {
        let found =
            operator.json(&["messages", "--topic", &operator.name(topic), "--search", search]);
        let message = &found["messages"][0];
        assert!(message["payload"]["schema_id"].is_string(), "{found}");
        assert!(message["payload"]["problem"].is_null(), "{found}");
        [&message["payload"]["format"], &message["key"]["text"], &message["payload"]["text"]]
            .map(|it| it.as_str().unwrap_or_else(|| panic!("{found}")).to_owned())
    };
    let [format, key, payload] = shown("orders", "lovelace");
    assert_eq!([format, key], ["avro", r#"{"name":"ada lovelace"}"#]);
    assert!(payload.contains(r#""total":{"cents":1250,"currency":"PLN"}"#), "{payload}");
    let parcel = ["protobuf", r#"{"code":"PL-0001"}"#, r#"{"grams":900,"postage":{"cents":499}}"#];
    assert_eq!(shown("parcels", "499"), parcel);
    let [format, _, payload] = shown("refunds", "450");
    assert_eq!([format, payload], ["json_schema", r#"{"order":7,"amount":{"cents":450}}"#]);
}
