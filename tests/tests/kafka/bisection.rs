//! The message at fault in a large batch is found by halves.

use karafka::routing::{OnFailure, RouteOptions};
use karafka::{Error, Event};
use karafka_tests::Broker;

use crate::support::{Scene, TestApp, millis};

const BATCH: i64 = 1000;
const RETRIES: usize = 2;

/// Fails each call that has `bad`, after marking what comes before it if `marks`.
fn failing_at(app: TestApp, bad: i64, marks: bool) -> TestApp {
    app.consume(move |call, batch| {
        Box::pin(async move {
            if batch.iter().all(|message| message.offset() != bad) {
                return call.handle_all(batch);
            }
            let before = batch.iter().take_while(|message| marks && message.offset() < bad);
            before.into_iter().try_for_each(|message| call.finish(message))?;
            Err(Error::from("a row violates a constraint"))
        })
    })
}

/// Runs a batch with one bad message, and gives how many calls it took beyond the first and beyond
/// that message's own.
fn further_calls(
    options: impl FnOnce(RouteOptions) -> RouteOptions,
    key: fn(i64) -> Option<i64>,
    bad: i64,
    marks: bool,
) -> usize {
    let (scene, letters) = (Scene::new(1), Broker::shared().topic(1));
    scene.topic.produce_keyed(0, BATCH, key);
    let app = scene.app().batches_of(BATCH as usize).route(|route| {
        let route = route.batch_wait(millis(30_000)).dead_letter_queue(letters.name());
        options(route.dead_letter_queue_max_retries(RETRIES as u32))
    });
    let member = failing_at(app, bad, marks).start();

    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    let letters = letters.read(0);
    let sources = Vec::from_iter(letters.iter().map(|it| it.header("karafka-source-offset")));
    assert_eq!(sources, [Some(&*bad.to_string())]);
    assert_eq!(scene.journal.handled_sorted(0), Vec::from_iter((0..BATCH).filter(|it| *it != bad)));
    let batches = scene.journal.batches();
    let own = batches.iter().filter(|batch| **batch == [bad]).count();
    assert_eq!((batches[0].len() as i64, own), (BATCH, RETRIES + 1));
    let waits = member.events(|event| match event {
        Event::Failed { retry_in, .. } => retry_in.filter(|wait| !wait.is_zero()),
        _ => None,
    });
    assert_eq!(waits.len(), 1 + RETRIES, "the halves should not wait for a backoff");
    batches.len() - 1 - own
}

#[test]
fn one_bad_message_in_a_thousand_costs_at_most_25_more_calls() {
    for bad in [0, 317, 999] {
        let calls = further_calls(|route| route, |_| None, bad, false);
        assert!(calls <= 25, "{calls} calls for offset {bad}");
    }
}

#[test]
fn a_consumer_that_marks_as_it_goes_is_asked_about_the_next_message_first() {
    assert_eq!(further_calls(|route| route, |_| None, 317, true), 1);
}

fn holds_on_a_lane_with_many_keys(on_failure: OnFailure) {
    let bulk = |route: RouteOptions| {
        let route = route.virtual_partitions_max(1).virtual_partitions_keys_per_call(1000);
        route.virtual_partitions_on_failure(on_failure)
    };
    let keys: [fn(i64) -> Option<i64>; 3] = [
        Some,
        |offset| Some(offset % 37),
        |offset| Some(if offset % 2 == 1 { -1 } else { offset }),
    ];
    for key in keys {
        let calls = further_calls(bulk, key, 999, false);
        assert!(calls <= 25, "{calls} calls");
    }
}

#[test]
fn the_same_holds_for_bulk_lanes_that_collapse() {
    holds_on_a_lane_with_many_keys(OnFailure::Collapse);
}

#[test]
fn the_same_holds_for_bulk_lanes_that_isolate() {
    holds_on_a_lane_with_many_keys(OnFailure::Isolate);
}
