//! When each hook of a consumer runs, and what its failure means.

use karafka::{Closed, Hook};
use karafka_tests::throughout;

use crate::support::{A_WHILE, Gate, Scene, in_silence};

#[test]
fn an_instance_gets_its_hooks_in_order() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    let member = scene.app().start();
    scene.journal.wait_for_calls(Hook::Eofed, 1);

    member.stop();

    let expected = [Hook::Initialized, Hook::StartOffset, Hook::Consume, Hook::Eofed, Hook::Closed];
    assert_eq!(scene.journal.hooks_of_instance(0), expected);
    assert_eq!(scene.journal.close_reasons(), [Closed::Shutdown]);
}

#[test]
fn each_partition_gets_an_instance_without_any_backlog() {
    let scene = Scene::new(3);
    let _member = scene.app().start();

    let calls = scene.journal.wait_for_calls(Hook::Initialized, 3);

    let mut partitions: Vec<_> = calls.iter().map(|call| call.partition).collect();
    partitions.sort();
    assert_eq!(partitions, [0, 1, 2]);
}

#[test]
fn a_failing_initialized_is_retried_before_anything_else_runs() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 1);
    let member = scene.app().initialized(move |_| Box::pin(async move { gate.check() })).start();

    let failures = member.wait_for_failures(3);
    assert!(failures.iter().all(|failure| failure.hook() == Hook::Initialized));
    assert!(scene.journal.all_calls().iter().all(|call| call.hook == Hook::Initialized));

    gate.open();
    scene.journal.wait_for_handled(0, 0..1);
}

#[test]
fn tick_runs_on_an_idle_partition_but_never_beside_a_batch() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let _member = scene.app().tick(|_| Box::pin(async { Ok(()) })).held_at(gate).start();
    scene.journal.wait_for_calls(Hook::Tick, 3);

    scene.topic.produce(0, 1);
    gate.wait_for_arrivals(1);
    let ticks = scene.journal.calls(Hook::Tick).len();
    throughout(A_WHILE, || assert_eq!(scene.journal.calls(Hook::Tick).len(), ticks));

    gate.open();
    scene.journal.wait_for_calls(Hook::Tick, ticks + 1);
}

#[test]
fn tick_is_not_starved_by_a_backlog() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 50);
    let _member = scene
        .app()
        .route(|route| route.batch_max(1))
        .tick(|_| Box::pin(async { Ok(()) }))
        .slow()
        .start();
    scene.journal.wait_for_handled(0, 0..50);

    let hooks = scene.journal.hooks_of_instance(0);
    let mut since_first_batch = hooks.iter().skip_while(|hook| **hook != Hook::Consume);
    assert!(since_first_batch.any(|hook| *hook == Hook::Tick), "{hooks:?}");
    assert!(since_first_batch.any(|hook| *hook == Hook::Consume), "{hooks:?}");
}

#[test]
fn eofed_runs_once_each_time_the_end_is_reached_and_handled() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    let eofs = || scene.journal.calls(Hook::Eofed).len();
    scene.topic.produce(0, 5);
    let _member = scene.app().route(|route| route.batch_max(2)).held_at(gate).start();
    gate.wait_for_arrivals(1);
    gate.open();

    let first = scene.journal.wait_for_calls(Hook::Eofed, 1).remove(0);
    assert_eq!(scene.journal.handled(0), [0, 1, 2, 3, 4]);
    assert!(scene.journal.calls(Hook::Consume).iter().all(|call| call.started < first.started));
    throughout(A_WHILE, || assert_eq!(eofs(), 1));

    scene.topic.produce(0, 1);
    scene.journal.wait_for_calls(Hook::Eofed, 2);
    throughout(A_WHILE, || assert_eq!(eofs(), 2));
}

#[test]
fn errors_of_tick_eofed_and_closed_are_reported_and_hold_nothing_up() {
    let scene = Scene::new(1);
    let member = scene
        .app()
        .tick(|_| Box::pin(async { Err("no".into()) }))
        .eofed(|_| Box::pin(async { Err("no".into()) }))
        .closed(|_| Box::pin(async { Err("no".into()) }))
        .start();
    scene.journal.wait_for_calls(Hook::Tick, 1);
    scene.journal.wait_for_calls(Hook::Eofed, 1);

    scene.topic.produce(0, 3);
    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    for hook in [Hook::Tick, Hook::Eofed, Hook::Closed] {
        assert!(member.failures().iter().any(|failure| failure.hook() == hook), "{hook}");
    }
    assert_eq!(scene.journal.calls(Hook::Initialized).len(), 1);
}

#[test]
fn marks_made_in_closed_are_committed_at_shutdown() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    let member = scene.app().buffering_until_closed().start();
    scene.journal.wait_for_handled(0, 0..5);

    member.stop();

    assert_eq!(scene.group.offsets(&scene.topic), [5]);
}

#[test]
fn marks_made_in_closed_are_committed_at_a_revocation() {
    let scene = Scene::new(2);
    scene.topic.produce_to_each(5);
    let app = scene.app().buffering_until_closed();
    let first = app.start();
    scene.wait_until_all_is_handled();

    let second = app.start();
    scene.settle(&[&first, &second]);

    let moved = second.partitions()[0];
    assert_eq!(scene.journal.close_reasons(), [Closed::Revoked]);
    assert_eq!(scene.journal.calls(Hook::Closed)[0].partition, moved);
    let expected: Vec<_> =
        scene.topic.partitions().map(|p| if p == moved { 5 } else { 0 }).collect();
    assert_eq!(scene.group.offsets(&scene.topic), expected);
}

#[test]
fn marks_made_in_closed_are_dropped_when_the_partition_is_lost() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    scene.topic.produce(0, 5);
    let member = scene.app().buffering_until_closed().kafka("session.timeout.ms", 5000).start();
    scene.journal.wait_for_handled(0, 0..5);

    in_silence(&proxy, || scene.journal.wait_for_calls(Hook::Closed, 1));

    scene.journal.wait_for_handled(0, (0..5).chain(0..5));
    assert_eq!(scene.journal.close_reasons(), [Closed::Lost]);
    assert_eq!(member.revocations(), [(0, Closed::Lost)]);
    assert_eq!(scene.group.offsets(&scene.topic), [0]);
}
