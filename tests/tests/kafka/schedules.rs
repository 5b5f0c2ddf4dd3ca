//! Scheduled messages: what is sent, and when.

use std::time::Duration;

use karafka::{Record, SchedulerProblemKind};
use karafka_tests::{Broker, DEADLINE, RawRecord, block_on, fresh_name};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use crate::support::Scene;
use crate::support::scheduling::{HOUR, Scheduling, cancellation, envelope, now, time};

#[test]
fn a_scheduled_record_arrives_as_if_it_were_sent_directly() {
    let mut stage = Scheduling::new(2);
    let (member, producer, direct) = (stage.start(), stage.producer(), Broker::shared().topic(3));
    let shapes: [fn(Record) -> Record; 5] = [
        |record| record.partition(2).key(b"\xff\0").payload(Vec::from_iter(0..=255)),
        |record| record.partition(1),
        |record| record.partition(0).key("").payload(""),
        |record| record.key("chooses").header("a", b"\xff").header("", "").header("a", "2"),
        |record| record.key("another").payload(vec![7; 900_000]),
    ];
    for (number, shape) in (1..).zip(shapes) {
        let to = |topic| shape(Record::new(topic).timestamp(time(number)));
        block_on(producer.send(to(direct.name()))).unwrap();
        let record = to(stage.target.name());
        block_on(producer.schedule(stage.inbox(), number.to_string(), time(0), record)).unwrap();
    }

    let mut expected = Vec::from_iter(direct.partitions().flat_map(|it| direct.read(it)));
    let mut sent = stage.sent.wait_for(shapes.len()).to_vec();
    expected.sort_by_key(|record| record.timestamp);
    sent.sort_by_key(|record| record.timestamp);
    assert!(sent == expected);
    member.assert_no_failures();
}

#[test]
fn a_plain_client_can_write_an_envelope_from_the_manual() {
    let mut stage = Scheduling::new(1);
    let headers = vec![(b"\xff".into(), None), (b"b".into(), Some(vec![]))];
    let record = RawRecord { headers, timestamp: Some(7), ..RawRecord::new(2, "hi").with_key("k") };
    stage.write([RawRecord::new(0, envelope(0, stage.target.name(), &record)).with_key(b"\xfe")]);
    let _member = stage.start();
    assert_eq!(stage.sent.wait_for(1), [record]);
}

#[test]
fn the_last_word_on_an_id_counts_and_a_past_time_is_at_once() {
    let mut stage = Scheduling::new(3);
    let (member, producer) = (stage.start(), stage.producer());
    member.wait_until_loaded();
    let schedule = |id: &str, due: i64| {
        let record = Record::new(stage.target.name()).key(id).payload(due.to_string());
        block_on(producer.schedule(stage.inbox(), id, time(due), record)).unwrap();
        (id.to_owned(), due)
    };
    let cancel = |id: &str| block_on(producer.cancel_schedule(stage.inbox(), id)).unwrap();

    let mut expected = vec![schedule("past", now() - HOUR)];
    schedule("sooner", now() + 48 * HOUR);
    schedule("revived", now() + HOUR);
    cancel("revived");
    cancel("unknown");
    // The next six writes must be acknowledged by then.
    let soon = now() + 12_000;
    for id in ["later", "cancelled", "much later"] {
        schedule(id, soon);
    }
    cancel("cancelled");
    schedule("much later", soon + 48 * HOUR);
    expected.extend([
        schedule("later", soon + 500),
        schedule("sooner", soon),
        schedule("revived", soon),
    ]);

    stage.assert_sent_on_time(expected);
    stage.wait_until_copied();
    member.assert_no_failures();
}

#[test]
fn what_cannot_be_scheduled_is_refused_at_the_call() {
    let stage = Scheduling::new(1);
    let (producer, record) = (stage.producer(), || Record::new("orders"));
    let refusal = |id, at, record| {
        block_on(producer.schedule(stage.inbox(), id, at, record)).unwrap_err().to_string()
    };
    let far = time(0) + Duration::from_secs(1 << 60);
    for (refusal, cause) in [
        (refusal("", time(0), record()), "id is empty"),
        (refusal("a", far, record()), "before the year 10000"),
        (refusal("a", time(0), record().payload(vec![0; 1_000_000])), "send less"),
        (refusal("a", time(0), Record::new("no spaces")), "no spaces"),
        (block_on(producer.cancel_schedule(stage.inbox(), "")).unwrap_err().to_string(), "empty"),
    ] {
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(stage.scene.topic.end_offsets(), [0]);
}

#[test]
fn a_cancellation_at_the_end_of_a_backlog_wins_though_it_is_overdue() {
    let mut stage = Scheduling::new(1);
    let dated = |record| RawRecord { timestamp: Some(now() + HOUR / 2), ..record };
    stage.write([stage.schedule("cancelled", 1), stage.schedule("kept", 2)]);
    stage.write((0..30_000).map(|id| dated(stage.schedule(&id.to_string(), now() + HOUR))));
    stage.write([cancellation("cancelled")]);
    let _member = stage.start();
    stage.assert_sent(&["kept"]);
    stage.wait_until_copied();
}

#[test]
fn an_open_transaction_on_the_inbox_delays_dispatching_and_is_reported() {
    let mut stage = Scheduling::new(1);
    stage.write([stage.schedule("cancelled", 1), stage.schedule("kept", 2)]);
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &stage.scene.address).set("transactional.id", fresh_name());
    let slow: BaseProducer = config.create().unwrap();
    slow.init_transactions(DEADLINE).unwrap();
    slow.begin_transaction().unwrap();
    slow.send(BaseRecord::<_, ()>::to(stage.inbox()).key("cancelled")).unwrap();
    slow.flush(DEADLINE).unwrap();

    let member = stage.start();
    member.wait_for_problem(SchedulerProblemKind::Waiting, "transaction is still open");
    assert_eq!(stage.sent.records(), []);
    slow.commit_transaction(DEADLINE).unwrap();
    stage.assert_sent(&["kept"]);
    stage.wait_until_copied();
}

#[test]
fn a_schedule_of_an_aborted_call_is_never_dispatched() {
    let (mut stage, orders) = (Scheduling::new(1), Scene::new(1));
    let topics = (stage.inbox().to_owned(), stage.target.name().to_owned());
    let app = orders.app().route(|route| route.transactional()).consume(move |call, _| {
        let (inbox, target) = topics.clone();
        Box::pin(async move {
            let id = if call.ctx.attempt() == 1 { "aborted" } else { "committed" };
            let record = Record::new(target).key(id);
            call.ctx.producer().schedule(inbox, id, time(0), record).await?;
            if id == "aborted" { Err("refused downstream".into()) } else { Ok(()) }
        })
    });
    orders.topic.produce(0, 1);
    let _members = (stage.start(), app.start());
    stage.assert_sent(&["committed"]);
    stage.wait_until_copied();
}

#[test]
fn states_and_counts_are_reported_and_a_stop_at_once() {
    const NEW_YEAR_2100: i64 = 4_102_444_800_000;
    let mut stage = Scheduling::new(1);
    let hours =
        [-1, 0, 23].map(|hour| stage.schedule(&hour.to_string(), NEW_YEAR_2100 + hour * HOUR));
    stage.write(hours.into_iter().chain([stage.schedule("due", 1)]));
    let member = stage.start();
    stage.sent.wait_for(1);
    stage.wait_for_report(|report| report["state"] == "loaded" && report["dispatched"] == 1);

    member.stop();
    let reports = stage.own_topic("states").read(0);
    assert!(reports.iter().all(|report| report.key.as_deref() == Some(b"0")));
    let mut reports = Vec::from_iter(reports.into_iter().map(|report| {
        serde_json::from_slice::<serde_json::Value>(&report.payload.unwrap()).unwrap()
    }));
    reports.dedup_by_key(|report| report["state"].clone());
    assert_eq!(
        Vec::from_iter(reports.iter().map(|it| &it["state"])),
        ["loading", "loaded", "stopped"]
    );
    assert_eq!(reports[2]["per_day"], json!({"2099-12-31": 1, "2100-01-01": 2}));
    assert_eq!([&reports[2]["pending"], &reports[2]["inbox_offset"]], [3, 4]);
}
