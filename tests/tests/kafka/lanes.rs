//! Virtual partitions, while nothing fails.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use karafka::{Closed, Event, Hook};
use karafka_tests::{eventually, throughout};

use crate::support::{A_WHILE, Automatic, Cast, Gate, Number, Scene, TestApp, millis};

fn remainder(message: Number<'_>) -> karafka::Result<i64> {
    Ok(message.payload()? % 5)
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod by_key {
    #[topic("orders")]
    #[virtual_partitions(max = 32, by = key)]
    type Charge = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod by_closure {
    #[topic("orders")]
    #[virtual_partitions(by = |m| Ok(m.payload()? % 3))]
    type Charge = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod by_function {
    #[topic("orders")]
    #[virtual_partitions(by = super::remainder)]
    type Charge = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod in_bulk {
    #[topic("orders")]
    #[virtual_partitions(max = 2, keys_per_call = 10)]
    type Charge = super::Automatic;
}

/// Holds the first call of every lane, asserts that there are `count`, and then lets all work end.
fn assert_runs_at_once(scene: &Scene, app: TestApp, count: usize) {
    let gate = Gate::new();
    let _member = app.held_at(gate).start();
    gate.wait_for_arrivals(count);
    throughout(A_WHILE, || assert_eq!(scene.journal.batches().len(), count));
    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
}

/// Asserts that offsets with one remainder of `keys` were treated as the messages of one key.
fn assert_keyed_by_remainder(app: fn(&Scene) -> TestApp, keys: i64) {
    let scene = Scene::new(1);
    scene.topic.produce(0, 160);

    assert_runs_at_once(&scene, app(&scene), keys as usize);

    for batch in scene.journal.batches() {
        assert!(batch.iter().all(|offset| offset % keys == batch[0] % keys), "{batch:?}");
    }
    for key in 0..keys {
        let handled = scene.journal.handled(0).into_iter().filter(|offset| offset % keys == key);
        assert_eq!(Vec::from_iter(handled), Vec::from_iter((key..160).step_by(keys as usize)));
    }
}

#[test]
fn by_key_runs_all_keys_at_once_and_each_in_order() {
    assert_keyed_by_remainder(|scene| scene.declared(by_key::routes), 16);
}

#[test]
fn by_a_closure_takes_its_result_as_the_key() {
    assert_keyed_by_remainder(|scene| scene.declared(by_closure::routes), 3);
}

#[test]
fn by_a_function_takes_its_result_as_the_key() {
    assert_keyed_by_remainder(|scene| scene.declared(by_function::routes), 5);
}

#[test]
fn no_more_calls_run_at_once_than_there_are_lanes() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 160);
    assert_runs_at_once(&scene, scene.app().lanes(5), 5);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn messages_without_a_key_spread_over_all_lanes() {
    let scene = Scene::new(1);
    scene.topic.produce_keyed(0, 100, |_| None);
    assert_runs_at_once(&scene, scene.app().lanes(4), 4);
    assert_eq!(scene.journal.handled_sorted(0), Vec::from_iter(0..100));
}

#[test]
fn keys_per_call_bounds_the_keys_that_share_a_call() {
    let scene = Scene::new(1);
    scene.topic.produce_keyed(0, 400, |offset| Some(offset % 100));

    assert_runs_at_once(&scene, scene.declared(in_bulk::routes), 2);

    let calls = scene.journal.calls(Hook::Consume);
    assert_eq!(calls.iter().map(|call| call.keys.len()).max(), Some(10));
    assert!(calls.iter().all(|call| call.offsets.is_sorted()), "{calls:?}");
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_free_lane_takes_the_key_with_the_lowest_offset() {
    let scene = Scene::new(1);
    scene.topic.produce_keyed(0, 60, |offset| Some(offset * 7 % 5));
    let _member = scene.app().lanes(1).route(|route| route.batch_max(1)).start();

    scene.journal.wait_for_handled(0, 0..60);
}

#[test]
fn a_slow_key_holds_up_no_other_key_of_its_own_batch_or_of_later_ones() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 100);
    let _member = scene.app().lanes(2).holding(gate, |offset| offset == 3).start();
    gate.wait_for_arrivals(1);

    scene.topic.produce(0, 2000);

    scene.journal.wait_for_handled_in_any_order((0..2100).filter(|offset| offset % 16 != 3));
    scene.assert_offsets_stop_at(&[3]);
    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn lanes_run_no_further_ahead_of_the_commit_than_it_can_remember() {
    const WINDOW: i64 = 16_384;
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce_keyed(0, 20_000, |offset| Some(if offset == 0 { -1 } else { offset % 8 }));
    let _member = scene.app().lanes(4).holding(gate, |offset| offset == 0).start();

    scene.wait_for_ranges(0, &format!("r1.{}", WINDOW - 1));
    throughout(A_WHILE, || assert_eq!(scene.journal.handled(0).len() as i64, WINDOW - 1));

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn mark_through_finishes_nothing_of_another_lane() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce_keyed(0, 6, |offset| Some(offset % 2));
    let _member = scene
        .app()
        .lanes(2)
        .manual_marking()
        .holding_then(
            gate,
            |offset| offset == 1,
            |call, message| {
                if message.offset() >= 4 {
                    call.ctx.mark_through(message);
                }
                Ok(())
            },
        )
        .start();

    scene.assert_offsets_stop_at(&[1]);

    gate.open();
    scene.wait_for_commit(6, "");
}

#[test]
fn under_manual_marking_a_key_stays_with_the_lane_that_buffers_it_until_closed_marks_it() {
    let scene = Scene::new(1);
    let member = scene.app().lanes(4).buffering_until_closed().start();
    for _ in 0..5 {
        scene.topic.produce(0, 23);
        scene.wait_until_all_is_handled();
    }
    scene.assert_offsets_stay(&[0]);

    member.stop();

    assert_eq!(scene.commit(), (115, String::new()));
    let calls = scene.journal.calls(Hook::Consume);
    let owners: HashSet<_> = calls.iter().map(|call| (&call.keys, call.instance)).collect();
    assert_eq!(owners.len(), 16, "{owners:?}");
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn shared_is_one_value_for_the_lanes_of_a_partition_and_outlives_a_panic() {
    let (scene, totals) = (Scene::new(2), Arc::new(Mutex::new([0; 2])));
    scene.topic.produce(0, 100);
    scene.topic.produce(1, 60);
    let seen = totals.clone();
    let _member = scene
        .app()
        .lanes(8)
        .consume(move |call, batch| {
            let seen = seen.clone();
            Box::pin(async move {
                let mut total = call.ctx.shared::<usize>().await;
                assert!(batch.first().offset() != 9 || call.ctx.attempt() > 1, "with the lock");
                let before = *total;
                tokio::time::sleep(millis(1)).await;
                *total = before + batch.len();
                seen.lock().unwrap()[call.ctx.partition() as usize] = *total;
                Ok(())
            })
        })
        .start();

    scene.group.wait_for_no_lag(&scene.topic);

    assert_eq!(*totals.lock().unwrap(), [100, 60]);
}

#[test]
fn idle_for_is_zero_while_any_lane_works_and_then_counts_from_the_last_one() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 2);
    let samples: Arc<Mutex<Vec<Duration>>> = Arc::default();
    let sink = samples.clone();
    let app = scene.app().lanes(2).holding(gate, |offset| offset == 0).tick(move |call| {
        sink.lock().unwrap().push(call.ctx.idle_for());
        Box::pin(async { Ok(()) })
    });
    let _member = app.start();
    let latest = || samples.lock().unwrap().last().copied();
    gate.wait_for_arrivals(1);
    scene.journal.wait_for_handled(0, [1]);
    samples.lock().unwrap().clear();

    eventually("a tick of the free lane", || latest().ok_or("none"));
    throughout(2 * A_WHILE, || assert_eq!(latest(), Some(Duration::ZERO)));

    let opened = Instant::now();
    gate.open();
    let idle =
        eventually("some idle time", || latest().filter(|idle| *idle > millis(200)).ok_or(()));
    assert!(idle <= opened.elapsed(), "{idle:?}");
}

#[test]
fn a_batch_that_many_lanes_share_is_reported_once() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 64);
    let member = scene.app().lanes(8).start();
    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    let story = member.events(|event| match event {
        Event::BatchEnqueued { offsets, .. } => Some((offsets.clone(), "enqueued")),
        Event::BatchStarted { offsets, .. } => Some((offsets.clone(), "started")),
        Event::BatchFinished { offsets, succeeded: true, .. } => {
            Some((offsets.clone(), "finished"))
        }
        _ => None,
    });
    let batches = Vec::from_iter(story.iter().filter(|(_, step)| *step == "enqueued"));
    assert!(batches.iter().flat_map(|(offsets, _)| offsets.clone()).eq(0..64), "{story:?}");
    for (batch, _) in &batches {
        let steps = story.iter().filter(|(offsets, _)| offsets == batch).map(|(_, step)| *step);
        assert_eq!(Vec::from_iter(steps), ["enqueued", "started", "finished"]);
    }
    assert!(batches.len() < scene.journal.batches().len(), "no batch was shared: {story:?}");
}

#[test]
fn a_revocation_closes_every_lane_and_is_reported_once() {
    let (scene, gate) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(16);
    let member = scene.app().lanes(4).holding(gate, |_| true).start();
    gate.wait_for_arrivals(8);

    let newcomer = scene.app().start();
    scene.settle(&[&member, &newcomer]);

    let partition = newcomer.partitions()[0];
    assert_eq!(member.revocations(), [(partition, Closed::Revoked)]);
    let closed = scene.journal.calls_on(partition, Hook::Closed);
    let instances = BTreeSet::from_iter(closed.iter().map(|call| call.instance));
    assert_eq!((closed.len(), instances.len()), (4, 4));
}
