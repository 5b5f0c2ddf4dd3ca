//! Typed records and routes, under the test kit and on the embedded broker.

use std::time::Duration;

use karafka::prelude::*;
use karafka::testing::TestApp;
use karafka::{Config, Deserializer, Raw, Serializer, Target};
use karafka_tests::{block_on, eventually_eq};
use serde::{Deserialize, Serialize};

use crate::support::Member;
use crate::support::contracts::{Customer, Customers, Parcel, Refunds, customer, refund};

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Visit {
    name: String,
    score: f64,
}

/// Another team writes it, so it has no schema here.
#[karafka::contract("visits", payload = Visit, key = String, format = Avro)]
pub struct Visits;

#[karafka::contract("scores", payload = f64, key = u32)]
pub struct Scores;

#[karafka::routes]
#[consumer_group("club")]
mod club {
    use super::*;

    #[topic(contract = Visits)]
    #[produces(Customers, Scores)]
    #[dead_letter_queue("visits.dlq")]
    #[virtual_partitions(by = |m| Ok(m.payload()?.name))]
    #[karafka::consumer(contract = Visits)]
    struct Greet;

    impl Consumer for Greet {
        async fn consume(&mut self, batch: &Batch<Visit, String>, ctx: &Ctx) -> karafka::Result {
            for message in batch {
                let Visit { name, score } = message.payload()?;
                match name.as_str() {
                    "stray" => ctx.producer().send(Refunds::record(&refund().1)).await?,
                    _ => ctx.producer().send(Customers::record(&Customer { name })).await?,
                };
                ctx.producer().send(Scores::record(&score).key(&7)).await?;
            }
            Ok(())
        }
    }

    #[topic("customers")]
    #[karafka::consumer(payload = Customer, format = Avro)]
    struct Spelt;

    impl Consumer for Spelt {
        async fn consume(&mut self, batch: &Batch<Customer>, _: &Ctx) -> karafka::Result {
            Ok(batch.iter().try_for_each(|message| message.payload().map(drop))?)
        }
    }

    #[scheduled_messages("later")]
    struct Later;
}

fn visit(name: &str) -> karafka::TypedRecord<Visits> {
    Visits::record(&Visit { name: name.into(), score: 0.1 }).key(name)
}

#[tokio::test(start_paused = true)]
async fn routes_and_producers_follow_a_rename_and_the_kit_reads_typed_records() {
    let config = Config::new()
        .rename_contract("visits", "s.visits")
        .rename_contract("customers", "s.customers");
    let app = TestApp::start(App::new(club::routes()).config(config)).await;
    app.send(visit("ada"));
    app.settle().await;

    assert_eq!(app.committed("club", "s.visits", 0), Some(1));
    let (customers, scores) = (app.records_of::<Customers>(), app.records_of::<Scores>());
    assert_eq!((customers[0].topic(), customers[0].payload()), ("s.customers", customer("ada")));
    assert_eq!(app.committed("club", "s.customers", customers[0].partition()), Some(1));
    assert_eq!((scores[0].key(), scores[0].payload(), scores[0].text()), (7, 0.1, "0.1"));
    assert_eq!(app.records_of::<Visits>()[0].key(), "ada");
    assert!(app.failures().is_empty() && app.records("customers").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_schedule_and_a_transaction_take_typed_records() {
    let app = TestApp::new(club::routes()).await;
    let due = app.now() + Duration::from_secs(60);
    app.producer().schedule("later", "id", due, Customers::record(&customer("b"))).await.unwrap();
    let transaction = app.producer().transaction().await.unwrap();
    transaction.send(Customers::record(&customer("a")).partition(0)).await.unwrap();
    transaction.commit().await.unwrap();
    app.settle().await;
    assert_eq!(app.typed::<Customers>(app.scheduled("later")[0].record()).payload(), customer("b"));

    app.advance(Duration::from_secs(61)).await;
    let customers = app.records_of::<Customers>();
    assert_eq!(Vec::from_iter(customers.iter().map(|it| it.payload().name)), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
#[should_panic = "sent a record of the contract `Refunds`; add that to its route's `#[produces]`"]
async fn a_send_to_a_contract_that_the_route_does_not_list_fails_the_test() {
    let app = TestApp::new(club::routes()).await;
    app.send(visit("stray"));
    app.settle().await;
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_written_is_refused_with_its_cause() {
    #[derive(Serialize)]
    struct Nameless {
        age: u8,
    }

    #[karafka::contract("customers", payload = Nameless, format = Avro, schema = "schemas/customer.avsc")]
    struct Misfits;

    let app = TestApp::new(club::routes()).await;
    let records: [(Record, _); 3] = [
        (
            Scores::record(&f64::NAN).into(),
            "the payload does not fit the contract `Scores`: JSON has no NaN",
        ),
        (Misfits::record(&Nameless { age: 3 }).into(), "doesn't exist in record: age"),
        (visit("only the kit's own `send` may").into(), "`Visits` has no schema to write with"),
    ];
    for (record, cause) in records {
        let error =
            app.producer().send_all([Scores::record(&1.0).into(), record]).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(app.records("scores").is_empty());
}

#[tokio::test(start_paused = true)]
async fn formats_of_ones_own_and_protobuf_without_a_schema_go_through_the_kit() {
    #[karafka::component]
    struct Shouted;

    impl Serializer<String> for Shouted {
        fn encode(&self, text: &String, target: &Target) -> karafka::Result<Option<Vec<u8>>> {
            Ok(Some(format!("{} {}", target.topic(), text.to_uppercase()).into()))
        }
    }

    impl Deserializer<String> for Shouted {
        fn decode(&self, raw: &Raw) -> karafka::Result<String> {
            Ok(str::from_utf8(raw.bytes().unwrap_or_default())?.to_lowercase())
        }
    }

    #[karafka::contract("boxes", payload = Parcel, format = Protobuf, key = String, key_format = Shouted)]
    struct Boxes;

    let app = TestApp::new(club::routes()).await;
    let parcel = Parcel { grams: 3, postage: None };
    app.send(Boxes::record(&parcel).key("hi"));
    let read = &app.records_of::<Boxes>()[0];
    assert_eq!(
        (read.raw_key().unwrap(), &*read.key(), read.payload()),
        (&b"boxes HI"[..], "boxes hi", parcel)
    );
}

#[test]
fn the_embedded_broker_brings_a_registry() {
    let member = Member::start(App::new(club::routes()).config(Config::new().embedded()));
    block_on(member.handle().producer().send(Customers::record(&customer("a")))).unwrap();
    let commits = || {
        member.events(|event| {
            matches!(event, karafka::Event::Committed { offset: 1, .. }).then_some(())
        })
    };
    eventually_eq("the commits", 1, || commits().len());
    member.assert_no_failures();
}

#[test]
fn an_output_is_held_to_the_rules_of_topics_after_a_rename() {
    for (name, expected) in [
        ("later.store", "is one that a scheduler keeps for itself"),
        ("later_store", "only in `.` against `_`"),
        ("a b", "has a character that Kafka does not allow"),
    ] {
        let app = App::new(club::routes())
            .config(Config::new().embedded().rename_contract("scores", name));
        let error = block_on(app.start()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
