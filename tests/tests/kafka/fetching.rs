//! How records are fetched: what waits for what, what it costs, and what stops a partition.

use std::ops::Range;
use std::time::Duration;

use karafka::HealthProblemKind::Stalled;
use karafka_tests::{
    Broker, CODECS, DEADLINE, HeldPort, Proxy, Request, Writer, eventually, eventually_eq,
    fresh_name,
};

use crate::support::{
    Gate, SHORT_TIMEOUT_MS, Scene, Setup, millis, padded, probed, while_repeating,
};

/// Writes numbered records of `bytes` each.
fn write_padded(writer: &Writer, partitions: Range<i32>, offsets: Range<i64>, bytes: usize) {
    for partition in partitions {
        offsets.clone().for_each(|offset| writer.write(&padded(partition, offset, bytes)));
    }
    writer.flush();
}

#[test]
fn slow_consumers_on_64_partitions_fetch_each_byte_about_once() {
    assert_slow_consumers_fetch_little(64);
}

#[test]
fn slow_consumers_on_256_partitions_fetch_each_byte_about_once() {
    assert_slow_consumers_fetch_little(256);
}

/// The budget and the producer's batches are a sixteenth of their defaults.
fn assert_slow_consumers_fetch_little(partitions: i32) {
    let mut scene = Scene::new(partitions);
    let count = (192 << 20) / 4096 / i64::from(partitions);
    let writer = scene.topic.writer(&[("batch.size", "62500"), ("linger.ms", "100")]);
    write_padded(&writer, scene.topic.partitions(), 0..count, 4096);
    let batches =
        scene.topic.partitions().flat_map(|it| Broker::shared().stored_batches(&scene.topic, it));
    let stored: usize = batches.map(|batch| batch.bytes).sum();
    let proxy = scene.start_proxy();

    let app = scene.app().config(|config| config.max_buffered(16 << 20));
    let app = app.route(|route| route.batch_max(8)).consume(move |_, _| {
        Box::pin(async move {
            tokio::time::sleep(millis(partitions as u64 / 2)).await;
            Ok(())
        })
    });
    let member = app.start();
    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    let ratio = proxy.fetches().bytes as f64 / stored as f64;
    println!("{ratio:.3} bytes were fetched for each one in the log");
    assert!((1.0..=1.1).contains(&ratio));
    assert_eq!(scene.journal.batches().concat().len() as i64, count * i64::from(partitions));
    scene.topic.delete();
}

#[test]
fn a_partition_that_stays_goes_on_while_a_revocation_drains() {
    go_on_during_a_revocation(Setup::COOPERATIVE);
}

#[test]
fn a_partition_that_stays_goes_on_while_a_revocation_drains_under_the_consumer_protocol() {
    go_on_during_a_revocation(Setup::CONSUMER_PROTOCOL);
}

fn go_on_during_a_revocation(setup: Setup) {
    let (scene, staying, draining) = (Scene::new(2), Gate::new(), Gate::new());
    scene.topic.produce_to_each(1);
    let app = scene.app().setup(setup);
    let patient =
        app.clone().config(|it| it.drain_timeout(3 * DEADLINE).shutdown_timeout(4 * DEADLINE));
    let first = patient.consume(move |call, batch| {
        Box::pin(async move {
            tokio::select! {
                () = staying.pass() => {}
                () = call.ctx.stopping() => draining.pass().await,
            }
            batch.iter().try_for_each(|message| call.finish(message))
        })
    });
    let first = first.start();
    staying.wait_for_arrivals(2);
    let second = app.start();
    draining.wait_for_arrivals(1);
    staying.open();
    let stays = eventually("a message", || scene.journal.all_handled().pop().ok_or(())).partition;

    for end in [11, 21, 31] {
        scene.topic.produce(stays, 10);
        scene.journal.wait_for_handled(stays, 0..end);
    }

    assert_eq!((first.revocations(), first.cancellations()), (vec![], vec![]));
    draining.open();
    scene.settle(&[&first, &second]);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_busy_partition_does_not_wait_out_the_long_poll_of_idle_ones() {
    let (scene, gate) = (Scene::new(4), Gate::new());
    let app = scene.app().config(|config| config.max_buffered(1 << 20)).held_at(gate);
    let app = app.kafka("fetch.wait.max.ms", (4 * DEADLINE).as_millis());
    let member = app.kafka("socket.timeout.ms", (5 * DEADLINE).as_millis()).start();
    scene.settle(&[&member]);

    // It fills its buffer, and needs room several times.
    write_padded(&scene.topic.writer(&[("batch.size", "50000")]), 0..1, 0..1000, 4096);
    gate.wait_for_arrivals(1);
    gate.open();
    scene.wait_for_no_lag_on(0);

    // Each one catches up, and is then needed again.
    for partition in [0, 0, 1, 0, 2, 1] {
        scene.topic.produce(partition, 1);
        scene.wait_for_no_lag_on(partition);
    }
    member.stop();
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_throttled_consumer_waits_and_loses_nothing() {
    const ROUND: i64 = 230;
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    let member = scene.app().kafka("socket.timeout.ms", SHORT_TIMEOUT_MS).start();
    let client_id = scene.group.wait_for_sharing(1, 1).remove(0).client_id;
    // A broker averages over ten seconds. So it lets half of a round through, and then throttles
    // for longer than the timeout.
    Broker::shared().limit_fetches(&client_id, 50_000);

    // A transaction makes a whole round appear at once.
    let writer =
        scene.topic.writer(&[("transactional.id", &fresh_name()), ("batch.size", "50000")]);
    let mut written = Vec::new();
    eventually_eq("a fetch to be throttled", true, || {
        let start = scene.topic.end_offset(0);
        writer.begin();
        write_padded(&writer, 0..1, start..start + ROUND, 4096);
        writer.end(true);
        written.extend(start..start + ROUND);
        scene.group.wait_for_offsets(&scene.topic, &[start + ROUND + 1]);
        proxy.fetches().longest_throttle > Duration::ZERO
    });

    println!("{:?}", proxy.fetches());
    assert_eq!(scene.journal.handled(0), written);
    assert_eq!(member.client_errors_about(scene.topic.name()), [""; 0]);
}

#[test]
fn a_batch_that_unpacks_beyond_the_limit_stops_its_partition_until_the_limit_is_raised() {
    assert_large_batches_stop_their_partitions(&CODECS[1..]);
}

/// Here the broker's response is beyond the limit, and it may hold other partitions too.
#[test]
fn an_uncompressed_batch_beyond_the_limit_stops_its_partition_until_the_limit_is_raised() {
    assert_large_batches_stop_their_partitions(&["none"]);
}

/// Partition 0 has no large batch, and each codec has one of the others.
fn assert_large_batches_stop_their_partitions(codecs: &[&str]) {
    const LIMIT: &str = "receive.message.max.bytes";
    let scene = Scene::new(codecs.len() as i32 + 1);
    scene.topic.configure(&[("max.message.bytes", "10000000")]);
    scene.topic.produce_to_each(2);
    let app = scene.app().config(probed).kafka("fetch.max.bytes", 2_000_000);
    let member = app.kafka(LIMIT, 4_000_000).start();
    scene.group.wait_for_no_lag(&scene.topic);

    for (partition, codec) in (1..).zip(codecs) {
        let properties = [("compression.type", *codec), ("message.max.bytes", "10000000")];
        write_padded(&scene.topic.writer(&properties), partition..partition + 1, 2..3, 5_000_000);
        let problem =
            member.wait_for_ill_health(Stalled, &format!("partition {partition} at offset 2"));
        assert!(problem.cause().contains(LIMIT), "{problem}");
    }

    // A problem is reported for only one partition of a topic at a time.
    member.wait_for_client_error(&[scene.topic.name(), "partition 1 at offset 2", LIMIT]);
    scene.topic.produce_to_each(2);
    scene.assert_offsets_stop_at(&[vec![4], vec![2; codecs.len()]].concat());
    assert_eq!(member.client_errors_about("partition 0 "), [""; 0]);
    member.stop();

    let _member = scene.app().kafka(LIMIT, 6_000_000).start();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_caught_up_partition_whose_leader_refuses_connections_is_reported_as_stalled() {
    let dead = HeldPort::new().unwrap();
    assert_stalled_while_out_of_reach(|proxy, wait_for_stall| {
        proxy.misdirect(Some(dead.address()));
        // A client may connect to the old address again before it has learnt the new one.
        while_repeating(|| proxy.cut(), wait_for_stall);
        proxy.misdirect(None);
    });
}

/// The group's coordinator goes on answering.
#[test]
fn a_caught_up_partition_whose_leader_falls_silent_is_reported_as_stalled() {
    assert_stalled_while_out_of_reach(|proxy, wait_for_stall| {
        let fetches = proxy.hold(Request::EveryFetch);
        wait_for_stall();
        fetches.release();
    });
}

fn assert_stalled_while_out_of_reach(outage: impl FnOnce(&Proxy, &dyn Fn())) {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    scene.topic.produce(0, 3);
    let member = scene.app().config(probed).kafka("socket.timeout.ms", SHORT_TIMEOUT_MS).start();
    scene.group.wait_for_no_lag(&scene.topic);
    member.wait_for_good_health();

    outage(&proxy, &|| {
        let problem = member.wait_for_ill_health(Stalled, "127.0.0.1");
        assert_eq!(problem.partition(), Some(0));
    });

    member.wait_for_good_health();
    scene.topic.produce(0, 3);
    scene.journal.wait_for_handled(0, 0..6);
}
