//! What a failure on one lane does to the others.

use karafka::routing::OnFailure;
use karafka::{Event, Hook};
use karafka_tests::{Broker, RawRecord, eventually, eventually_eq, throughout};

use crate::support::{A_WHILE, Automatic, Cast, Gate, Member, Scene, TestApp};

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
#[retry(backoff = "20ms", max_backoff = "100ms")]
mod isolating {
    #[topic("orders")]
    #[virtual_partitions(max = 2, on_failure = isolate)]
    type Charge = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
#[retry(backoff = "20ms", max_backoff = "100ms")]
mod by_payload {
    #[topic("orders")]
    #[virtual_partitions(by = |m| Ok(m.payload()?), on_failure = isolate)]
    type Charge = super::Automatic;
}

/// Finishes each message, but fails at offset 3 until `cured` opens.
fn failing_at_3(app: TestApp, cured: Gate) -> TestApp {
    app.each(move |call, message| {
        if message.offset() == 3 {
            cured.check()?;
        }
        call.finish(message)
    })
}

/// Starts on two messages with a lane each. Those that `is_held` wait for `gate`, and those that
/// `fails_once` then fail their first try.
fn two_lanes(
    scene: &Scene,
    gate: Gate,
    is_held: fn(i64) -> bool,
    fails_once: fn(i64) -> bool,
) -> Member {
    scene.topic.produce(0, 2);
    let app = scene.app().lanes(2).holding_then(gate, is_held, move |call, message| {
        if fails_once(message.offset()) && call.ctx.attempt() == 1 {
            return Err(format!("no {}", message.offset()).into());
        }
        call.handle(message)
    });
    app.start()
}

fn changes_of_width(member: &Member) -> Vec<&'static str> {
    member.events(|event| match event {
        Event::Collapsed { .. } => Some("collapsed"),
        Event::FannedOut { .. } => Some("fanned out"),
        _ => None,
    })
}

#[test]
fn a_collapse_tries_the_lowest_message_alone_and_fans_out_when_that_succeeds() {
    let (scene, cured) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 16);
    let member = failing_at_3(scene.app().lanes(4), cured).start();
    eventually("a collapsed call to fail", || {
        let calls = scene.journal.calls(Hook::Consume);
        calls.iter().filter(|call| call.collapsed && call.offsets == [3]).nth(1).map(drop).ok_or(())
    });
    let before = scene.journal.handled(0).len();
    scene.topic.produce(0, 184);
    scene.assert_offsets_stop_at(&[3]);
    assert_eq!(scene.journal.handled(0).len(), before, "new messages were handed out");

    cured.open();
    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    let calls = scene.journal.calls(Hook::Consume);
    let collapsed = Vec::from_iter(calls.iter().filter(|call| call.collapsed));
    assert!(collapsed.windows(2).all(|pair| pair[0].ended.unwrap() <= pair[1].started));
    assert_eq!(collapsed.last().unwrap().offsets, [3]);
    assert_eq!(changes_of_width(&member).last(), Some(&"fanned out"));
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn messages_that_fail_only_beside_others_get_a_collapsed_try_and_are_not_dead_lettered() {
    let (scene, letters) = (Scene::new(1), Broker::shared().topic(1));
    scene.topic.produce(0, 400);
    let app = scene.app().lanes(4).route(|route| {
        route.batch_max(50).dead_letter_queue(letters.name()).dead_letter_queue_max_retries(1)
    });
    let member = app
        .each(|call, message| match message.offset() % 7 {
            0 if !call.ctx.collapsed() => Err("deadlock detected".into()),
            _ => call.finish(message),
        })
        .start();

    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    assert_eq!(letters.end_offset(0), 0);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_collapse_waits_for_the_running_lanes_and_does_not_repeat_their_work() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let member = two_lanes(&scene, gate, |offset| offset == 0, |offset| offset == 1);
    member.wait_for_failures(1);
    gate.wait_for_arrivals(1);

    throughout(A_WHILE, || assert_eq!(scene.journal.batches().len(), 2));

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.batches()[2..], [[1]]);
}

#[test]
fn errors_has_the_failures_of_all_lanes_until_the_recovery_is_over() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let member = two_lanes(&scene, gate, |_| true, |offset| offset < 2);
    gate.wait_for_arrivals(2);
    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    eventually_eq("the changes of width", 2, || changes_of_width(&member).len());
    scene.topic.produce(0, 1);

    scene.group.wait_for_no_lag(&scene.topic);

    let mut calls = scene.journal.calls(Hook::Consume);
    calls.iter_mut().for_each(|call| call.errors.sort());
    let seen = Vec::from_iter(calls.iter().map(|call| (call.collapsed, call.errors.join(", "))));
    let (fresh, retry) =
        (|| (false, String::new()), |collapsed| (collapsed, "no 0, no 1".to_owned()));
    assert_eq!(seen, [fresh(), fresh(), retry(true), retry(false), fresh()]);
}

#[test]
fn isolate_makes_only_the_failed_key_wait() {
    let (scene, cured) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 100);
    let member = failing_at_3(scene.declared(isolating::routes), cured).start();
    member.wait_for_failures(2);

    scene.topic.produce(0, 900);

    scene.journal.wait_for_handled_in_any_order((0..1000).filter(|offset| offset % 16 != 3));
    scene.assert_offsets_stop_at(&[3]);
    cured.open();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
    assert!(scene.journal.all_calls().iter().all(|call| !call.collapsed));
}

#[test]
fn a_failing_by_is_retried_and_holds_back_all_behind_its_message() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    scene.topic.write([RawRecord::new(0, "oops")]);
    scene.topic.produce(0, 5);
    let member = scene.declared(by_payload::routes).start();

    let failures = member.wait_for_failures(3);

    assert!(failures.iter().all(|f| (f.hook(), f.offset()) == (Hook::By, Some(3))), "{failures:?}");
    scene.assert_offsets_stop_at(&[3]);
    assert_eq!(scene.journal.handled_sorted(0), [0, 1, 2]);
}

#[test]
fn under_manual_marking_a_failure_brings_back_what_its_lane_had_buffered() {
    for on_failure in [OnFailure::Collapse, OnFailure::Isolate] {
        let scene = Scene::new(1);
        scene.topic.produce_keyed(0, 4, |offset| Some(offset % 2));
        let app =
            scene.app().lanes(2).route(|route| route.virtual_partitions_on_failure(on_failure));
        let member = app
            .buffering_until_closed()
            .consume(|call, batch| {
                call.buffer.extend(batch.iter().map(|message| message.position()));
                let fails = batch.last().offset() == 4 && call.ctx.errors().is_empty();
                Box::pin(
                    async move { if fails { Err("once".into()) } else { call.handle_all(batch) } },
                )
            })
            .start();
        scene.wait_until_all_is_handled();
        let before = scene.journal.batches().len();
        let owner =
            scene.journal.calls(Hook::Consume).into_iter().find(|call| call.offsets[0] == 0);

        scene.topic.produce_keyed(0, 1, |_| Some(0));
        scene.wait_until_all_is_handled();
        let mut lost = scene.journal.given_to_instance(owner.unwrap().instance);
        lost.sort();
        eventually_eq("the messages that came again", lost, || {
            let mut again = scene.journal.batches()[before + 1..].concat();
            again.sort();
            again
        });
        member.stop();

        assert_eq!(scene.commit(), (5, String::new()), "{on_failure:?}");
    }
}
