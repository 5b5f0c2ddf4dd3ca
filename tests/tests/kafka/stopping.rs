//! Going quiet and stopping, when all goes well.

use std::thread;

use karafka::{Closed, Hook, ListenerState};
use karafka_tests::throughout;

use crate::support::{A_WHILE, Gate, Member, NEVER, Scene, TestApp, millis};

/// A member with a call at `gate` that has offset 0 of 10, and without periodic commits.
fn held_in_its_first_call(scene: &Scene, gate: Gate) -> Member {
    scene.topic.produce(0, 10);
    let app = scene.app().config(|config| config.commit_interval(NEVER));
    let member = app.route(|route| route.batch_max(1)).held_at(gate).start();
    gate.wait_for_arrivals(1);
    member
}

#[test]
fn a_stop_waits_for_the_running_call_commits_it_and_hands_out_nothing_new() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let member = held_in_its_first_call(&scene, gate);

    member.handle().stop();
    member.wait_for_state(ListenerState::Quieting);
    throughout(A_WHILE, || assert!(!member.states().contains(&ListenerState::Stopped)));
    gate.open();

    member.wait().unwrap();
    assert_eq!(scene.journal.batches(), [[0]]);
    assert_eq!(scene.group.offsets(&scene.topic), [1]);
}

#[test]
fn restarts_in_mid_stream_repeat_nothing() {
    let scene = Scene::new(3);
    scene.topic.produce_to_each(2000);
    let app = scene.app().config(|config| config.commit_interval(NEVER)).slow();
    for _ in 0..5 {
        let member = app.start();
        scene.wait_for_progress(&[&member]);
        member.stop();
    }

    let _last = scene.app().start();

    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn stopping_twice_and_from_several_threads_is_still_clean() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let member = held_in_its_first_call(&scene, gate);

    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| member.handle().stop()))));
    gate.open();
    member.stop();
    member.stop();

    assert_eq!(scene.journal.close_reasons(), [Closed::Shutdown]);
    assert_eq!(scene.group.offsets(&scene.topic), [scene.journal.handled(0).len() as i64]);
}

#[test]
fn a_stop_at_any_moment_of_the_start_is_clean_and_loses_nothing() {
    let scene = Scene::new(2);
    scene.topic.produce_to_each(500);
    for delay in [0, 1, 3, 10, 30, 100] {
        let member = scene.app().slow().start();
        thread::sleep(millis(delay));
        member.stop();
    }

    let _last = scene.app().start();

    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn dropping_the_handle_stops_cleanly() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    let mut member = scene.app().buffering_until_closed().start();
    scene.journal.wait_for_handled(0, 0..5);

    member.drop_handle();

    member.wait_for_state(ListenerState::Stopped);
    assert_eq!(scene.journal.close_reasons(), [Closed::Shutdown]);
    assert_eq!(scene.group.offsets(&scene.topic), [5]);
}

#[test]
fn a_forced_stop_does_not_wait_for_calls_and_is_not_clean() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 1);
    let patient =
        scene.app().config(|config| config.drain_timeout(millis(200_000)).shutdown_timeout(NEVER));
    let member = patient.held_at(gate).start();
    gate.wait_for_arrivals(1);

    member.handle().stop();
    member.handle().force();

    assert!(member.wait().is_err());
    assert_eq!(scene.group.offsets(&scene.topic), [0]);
}

#[test]
fn a_quiet_member_commits_its_work_takes_no_more_and_keeps_its_partitions() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let member = held_in_its_first_call(&scene, gate);

    member.handle().quiet();
    member.wait_for_state(ListenerState::Quieting);
    gate.open();
    member.wait_for_state(ListenerState::Quiet);

    scene.assert_offsets_stay(&[1]);
    scene.settle(&[&member]);
    assert_eq!(member.revocations(), []);
    member.stop();
    assert_eq!(scene.journal.batches(), [[0]]);
}

#[test]
fn a_quiet_member_takes_no_work_from_partitions_that_it_gains() {
    let scene = Scene::new(2);
    let (quiet, leaving) = (scene.app().start(), scene.app().start());
    scene.settle(&[&quiet, &leaving]);
    quiet.handle().quiet();
    quiet.wait_for_state(ListenerState::Quiet);

    leaving.stop();
    scene.topic.produce_to_each(1);
    scene.settle(&[&quiet]);

    scene.assert_offsets_stay(&[0, 0]);
    assert!(scene.journal.calls(Hook::Consume).is_empty());
}

/// An app that marks the first of three messages, sees the stop signal, and returns `outcome`.
fn interrupted(scene: &Scene, outcome: fn() -> karafka::Result) -> TestApp {
    scene.topic.produce(0, 3);
    scene.app().batches_of(3).consume(move |call, batch| {
        Box::pin(async move {
            call.finish(batch.first())?;
            call.ctx.stopping().await;
            outcome()
        })
    })
}

#[test]
fn after_the_stop_signal_ok_finishes_only_what_was_marked() {
    let scene = Scene::new(1);
    let member = interrupted(&scene, || Ok(())).start();
    scene.journal.wait_for_handled(0, [0]);

    member.stop();

    assert_eq!(scene.group.offsets(&scene.topic), [1]);
}

#[test]
fn after_the_stop_signal_an_error_is_not_a_failure() {
    let scene = Scene::new(1);
    let member = interrupted(&scene, || Err("wrapped beyond recognition".into())).start();
    scene.journal.wait_for_handled(0, [0]);

    member.stop();

    member.assert_no_failures();
    assert_eq!(scene.group.offsets(&scene.topic), [1]);
}
