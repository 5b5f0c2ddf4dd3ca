//! What reaches a consumer, and in which batches.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use karafka::Hook;
use karafka_tests::{DEADLINE, RawRecord, throughout};

use crate::support::{
    A_WHILE, Gate, NEVER, Scene, Setup, TestApp, millis, raw_copy, with_and_without_lanes,
};

with_and_without_lanes![
    lag_reaches_zero_behind_committed_and_aborted_transactions,
    lag_reaches_zero_behind_transactions_under_manual_marking,
];

#[test]
fn a_backlog_and_new_messages_arrive_once_in_offset_order() {
    let scene = Scene::new(4);
    scene.topic.produce_to_each(3000);
    let member = scene.app().start();
    scene.group.wait_for_no_lag(&scene.topic);

    scene.topic.produce_to_each(100);
    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    for partition in scene.topic.partitions() {
        scene.journal.wait_for_handled(partition, 0..3100);
    }
}

#[test]
fn a_message_larger_than_the_memory_budget_is_delivered() {
    let scene = Scene::new(1);
    let huge = RawRecord::new(0, format!("0{}", " ".repeat(20 << 20)));
    let writer =
        scene.topic.writer(&[("compression.type", "zstd"), ("message.max.bytes", "30000000")]);
    writer.write(&huge);
    writer.flush();
    scene.topic.produce(0, 1);

    let _member = scene.app().config(|config| config.max_buffered(16 << 20)).start();

    scene.journal.wait_for_handled(0, 0..2);
}

#[test]
fn odd_keys_headers_and_payloads_arrive_byte_for_byte() {
    let header = |name: &[u8], value: Option<&[u8]>| (name.to_vec(), value.map(Vec::from));
    let plain = RawRecord { timestamp: Some(1_700_000_000_123), ..RawRecord::new(0, "1") };
    let with_headers = |headers| RawRecord { headers, ..plain.clone() };
    let records = [
        with_headers(vec![header(b"binary", Some(&[0xff, 0, 0xfe]))]),
        with_headers(vec![header(&[0xc3, 0x28, 0xff], Some(b"a name that is not UTF-8"))]),
        with_headers(vec![header(b"null", None), header(b"empty", Some(b"")), header(b"", None)]),
        with_headers(vec![header(b"twice", Some(b"1")), header(b"twice", Some(b"2"))]),
        RawRecord { payload: None, ..plain.clone() }.with_key([0xff, 0]),
        RawRecord { payload: Some(Vec::new()), ..plain.clone() }.with_key(""),
        RawRecord { payload: Some(vec![0x80, b'{']), ..plain.clone() },
        plain.clone().with_key("normal"),
    ];
    let scene = Scene::new(1);
    scene.topic.write(records.clone());

    let (seen, copies) = mpsc::channel();
    let member = scene.app().each(move |_, message| Ok(seen.send(raw_copy(message))?)).start();

    for record in records {
        assert_eq!(copies.recv_timeout(DEADLINE).unwrap(), record);
    }
    scene.group.wait_for_no_lag(&scene.topic);
    member.assert_no_failures();
}

fn lag_reaches_zero_behind_committed_and_aborted_transactions(setup: Setup) {
    pass_markers(|app| app.setup(setup));
}

fn lag_reaches_zero_behind_transactions_under_manual_marking(setup: Setup) {
    pass_markers(|app| app.setup(setup).manual_marking().each(|call, it| call.finish(it)));
}

fn pass_markers(change: impl FnOnce(TestApp) -> TestApp) {
    let scene = Scene::new(1);
    let _member = change(scene.app()).start();

    scene.topic.produce_committed(0, 3);
    scene.group.wait_for_offsets(&scene.topic, &[4]);
    scene.topic.produce_aborted(0, 2);
    scene.group.wait_for_offsets(&scene.topic, &[7]);

    scene.journal.wait_for_handled_in_any_order(0..3);
}

#[test]
fn a_transaction_marker_is_not_committed_before_the_messages_ahead_of_it() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce_committed(0, 3);
    let _member = scene.app().held_at(gate).start();
    gate.wait_for_arrivals(1);

    scene.assert_offsets_stay(&[0]);

    gate.open();
    scene.group.wait_for_offsets(&scene.topic, &[4]);
}

#[test]
fn no_batch_exceeds_the_maximum() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 100);

    let _member = scene.app().route(|route| route.batch_max(7)).start();

    scene.journal.wait_for_handled(0, 0..100);
    assert_eq!(scene.journal.batches().iter().map(Vec::len).max(), Some(7));
}

#[test]
fn a_batch_waits_for_its_minimum() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 4);
    let member = scene.app().route(|route| route.batch_min(5).batch_wait(NEVER)).start();
    scene.settle(&[&member]);

    throughout(A_WHILE, || assert_eq!(scene.journal.handled(0), [0; 0]));
    scene.topic.produce(0, 1);

    scene.journal.wait_for_handled(0, 0..5);
    assert_eq!(scene.journal.batches(), [[0, 1, 2, 3, 4]]);
}

#[test]
fn a_batch_below_its_minimum_goes_out_after_the_wait() {
    const WAIT: Duration = millis(700);
    let scene = Scene::new(1);
    let member = scene.app().route(|route| route.batch_min(5).batch_wait(WAIT)).start();
    scene.settle(&[&member]);

    let before_writing = Instant::now();
    scene.topic.produce(0, 1);

    let calls = scene.journal.wait_for_calls(Hook::Consume, 1);
    assert!(calls[0].started - before_writing >= WAIT);
}

#[test]
fn max_in_flight_limits_calls_over_all_partitions() {
    let (scene, gate) = (Scene::new(6), Gate::new());
    scene.topic.produce_to_each(10);
    let _member = scene.app().route(|route| route.max_in_flight(2)).held_at(gate).start();

    gate.wait_for_arrivals(2);
    throughout(A_WHILE, || assert_eq!(scene.journal.calls(Hook::Consume).len(), 2));

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_partition_in_backoff_does_not_use_up_max_in_flight() {
    let scene = Scene::new(2);
    scene.topic.produce(0, 1);
    let member = scene
        .app()
        .route(|route| route.max_in_flight(1))
        .consume(|call, batch| {
            Box::pin(async move {
                match call.ctx.partition() {
                    0 => Err(karafka::Error::retry_after(NEVER, "rate limited")),
                    _ => call.handle_all(batch),
                }
            })
        })
        .start();
    member.wait_for_failures(1);

    scene.topic.produce(1, 10);

    scene.group.wait_for_offsets(&scene.topic, &[0, 10]);
}
