//! Consumer groups on several clusters.

use std::time::SystemTime;

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{Config, Routes};
use karafka_tests::{Broker, Group, HeldPort, RawRecord, block_on, eventually_eq, fresh_name};

use crate::support::{Member, Notes, millis, quick_config};

/// Notes each payload, and copies it to the topic's `.copies`.
#[karafka::consumer(payload = i64)]
struct Copier {
    #[state]
    notes: Notes,
}

impl Consumer for Copier {
    async fn consume(&mut self, batch: &Batch<i64>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            let number = message.payload()?.to_string();
            let copy = Record::new(format!("{}.copies", ctx.topic())).payload(&number);
            ctx.producer().send(copy).await?;
            self.notes.add(format!("{} {number}", ctx.group()));
        }
        Ok(())
    }
}

#[karafka::routes(state = Notes)]
mod both {
    #[consumer_group("home")]
    mod home {
        #[topic("orders")]
        type Orders = super::super::Copier;
    }

    #[consumer_group("away")]
    #[cluster("far")]
    mod away {
        #[topic("orders")]
        type Orders = super::super::Copier;
    }
}

fn start(routes: Routes<Notes>, config: Config) -> (Member, Notes) {
    let notes = Notes::default();
    (Member::start(App::with_state(routes, notes.clone()).config(config)), notes)
}

fn payloads(records: Vec<RawRecord>) -> Vec<String> {
    records.into_iter().map(|record| String::from_utf8(record.payload.unwrap()).unwrap()).collect()
}

/// One test, since a second broker takes long to start.
#[test]
fn each_group_reads_writes_dead_letters_and_schedules_on_its_own_cluster() {
    let (home, far, name) = (Broker::shared(), &Broker::private(), fresh_name());
    let named = |suffix: &str| format!("{name}{suffix}");
    let topics = |suffix| [home, far].map(|broker| broker.named_topic(&named(suffix), 1));
    let [orders, copies, letters, inboxes, last] =
        ["", ".copies", ".dlq", ".in", ".last"].map(topics);
    orders[0].write([RawRecord::new(0, "1")]);
    orders[1].write(["bad", "2"].map(|payload| RawRecord::new(0, payload)));

    let route = || {
        Route::new::<Copier>(&name).options(RouteOptions::new().dead_letter_queue(named(".dlq")))
    };
    let away = ConsumerGroup::new(named("-away"))
        .cluster("far")
        .route(route().options(RouteOptions::new().transactional()))
        .route(Route::scheduled_messages(inboxes[1].name()));
    let at_home = ConsumerGroup::new(named("-home")).route(route());
    let config = quick_config(&home.address()).cluster_brokers("far", far.address());
    let (member, _) = start(Routes::new().consumer_group(at_home).consumer_group(away), config);

    Group::new(&home.address(), &named("-home")).wait_for_no_lag(&orders[0]);
    Group::new(&far.address(), &named("-away")).wait_for_no_lag(&orders[1]);
    let producer = member.handle().cluster_producer("far").unwrap();
    let record = Record::new(last[1].name()).payload("scheduled");
    block_on(producer.schedule(inboxes[1].name(), "id", SystemTime::now(), record)).unwrap();
    eventually_eq("the scheduled record", 1, || last[1].read_committed(0).len());
    member.stop();

    for (topic, payload) in [(&copies[0], "1"), (&copies[1], "2"), (&letters[1], "bad")] {
        eventually_eq(topic.name(), vec![payload.to_owned()], || payloads(topic.read_committed(0)));
    }
    assert_eq!([letters[0].end_offset(0), last[0].end_offset(0)], [0, 0]);
}

/// A client that had inherited these could not speak to a broker without authentication.
#[test]
fn a_named_cluster_inherits_no_credentials() {
    let (broker, unused) = (Broker::shared(), HeldPort::new().unwrap());
    let (orders, group) = (broker.topic(1), broker.group());
    let copies = broker.named_topic(&format!("{}.copies", orders.name()), 1);
    orders.produce(0, 1);
    let config = quick_config(&unused.address().to_string())
        .kafka("security.protocol", "sasl_plaintext")
        .kafka("sasl.mechanism", "PLAIN")
        .kafka("sasl.username", "home")
        .kafka("sasl.password", "secret")
        .cluster_brokers("far", broker.address())
        .rename_group("away", group.id())
        .rename_topic("away", "orders", orders.name());

    let _running = start(both::routes(), config);

    group.wait_for_no_lag(&orders);
    assert_eq!(copies.end_offset(0), 1);
}

#[test]
fn a_stop_flushes_a_cluster_though_another_is_away() {
    let (broker, unused) = (Broker::shared(), HeldPort::new().unwrap());
    let topic = broker.topic(1);
    let config = quick_config(&unused.address().to_string())
        .drain_timeout(millis(500))
        .shutdown_timeout(millis(10_000))
        .cluster_brokers("far", broker.address())
        .cluster_kafka("far", "linger.ms", 60_000)
        .rename_group("away", fresh_name());
    let (member, _) = start(both::routes(), config);
    for producer in [member.handle().producer(), member.handle().cluster_producer("far").unwrap()] {
        let send = producer.send(Record::new(topic.name()));
        assert!(block_on(async { tokio::time::timeout(millis(50), send).await }).is_err());
    }

    member.handle().stop();

    let error = member.wait().unwrap_err().to_string();
    assert!(
        error.contains("the broker has not acknowledged 1") && !error.contains("`far`"),
        "{error}"
    );
    assert_eq!(topic.end_offset(0), 1);
}

#[test]
fn an_app_without_a_default_cluster_says_which_producer_to_use() {
    let group =
        ConsumerGroup::new(fresh_name()).cluster("far").route(Route::new::<Copier>("orders"));
    let config = Config::new().cluster_brokers("far", Broker::shared().address());
    let (member, _) = start(Routes::new().consumer_group(group), config);

    let error = block_on(member.handle().producer().send(Record::new("orders"))).unwrap_err();

    assert!(error.to_string().contains("`AppHandle::cluster_producer`"), "{error}");
    assert!(member.handle().cluster_producer("near").is_none());
}

#[test]
fn each_cluster_has_an_embedded_broker_of_its_own() {
    let (member, notes) = start(both::routes(), Config::new().embedded());
    let (home, far) =
        (member.handle().producer(), member.handle().cluster_producer("far").unwrap());

    for (producer, payload) in [(home, "1"), (far, "2")] {
        let sent = block_on(producer.send(Record::new("orders").partition(0).payload(payload)));
        assert_eq!(sent.unwrap().offset(), 0);
    }

    notes.wait_for(["home 1", "away 2"]);
}
