//! Errors, panics and timeouts: retried, and confined to their partition.

use std::time::Duration;

use karafka::{Error, Event, Hook};
use karafka_tests::throughout;

use crate::support::{A_WHILE, Gate, Member, NEVER, Numbers, Scene, TestApp, millis};

/// An app whose calls fail with `error` while `fails` says so for the first offset and the attempt.
fn failing(scene: &Scene, fails: fn(i64, u32) -> bool, error: fn() -> Error) -> TestApp {
    scene.app().consume(move |call, batch: &Numbers| {
        Box::pin(async move {
            match fails(batch.first().offset(), call.ctx.attempt()) {
                true => Err(error()),
                false => call.handle_all(batch),
            }
        })
    })
}

fn retry_waits(member: &Member) -> Vec<Duration> {
    member.events(|event| match event {
        Event::Failed { retry_in, .. } => *retry_in,
        _ => None,
    })
}

#[test]
fn a_failed_batch_comes_again_to_the_same_instance_with_the_next_attempt() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 4);
    let fails = |offset, attempt| offset == 0 && attempt < 3;
    let _member = failing(&scene, fails, || "not yet".into()).batches_of(2).start();

    scene.group.wait_for_no_lag(&scene.topic);

    let calls = scene.journal.calls(Hook::Consume);
    let seen: Vec<_> =
        calls.iter().map(|c| (c.instance, c.offsets.as_slice(), c.attempt)).collect();
    let (first, second): (&[i64], &[i64]) = (&[0, 1], &[2, 3]);
    assert_eq!(seen, [(0, first, 1), (0, first, 2), (0, first, 3), (0, second, 1)]);
}

#[test]
fn a_retry_holds_only_the_unmarked_messages() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    let _member = scene
        .app()
        .batches_of(5)
        .consume(|call, batch| {
            Box::pin(async move {
                if call.ctx.attempt() > 1 {
                    return Ok(());
                }
                batch.iter().filter(|m| m.offset() % 2 == 0).for_each(|m| call.ctx.mark(m));
                Err("the odd ones failed".into())
            })
        })
        .start();

    scene.group.wait_for_no_lag(&scene.topic);

    assert_eq!(scene.journal.batches(), [vec![0, 1, 2, 3, 4], vec![1, 3]]);
}

#[test]
fn the_backoff_grows_to_its_maximum_and_starts_over_after_a_success() {
    const FIRST: Duration = millis(20);
    const LONGEST: Duration = millis(320);
    let scene = Scene::new(1);
    scene.topic.produce(0, 2);
    let fails = |offset, attempt| attempt <= if offset == 0 { 7 } else { 1 };
    let member = failing(&scene, fails, || "down".into())
        .route(|route| route.batch_max(1).retry_backoff(FIRST).retry_max_backoff(LONGEST))
        .start();
    scene.group.wait_for_no_lag(&scene.topic);
    member.wait_for_failures(8);

    // The bounds leave room for jitter.
    let waits = retry_waits(&member);
    assert!(waits[0] <= FIRST * 2 && waits[7] <= FIRST * 2, "{waits:?}");
    assert!(waits[6] >= LONGEST / 2 && waits.iter().all(|wait| *wait <= LONGEST), "{waits:?}");
    let calls = scene.journal.calls(Hook::Consume);
    for (pair, wait) in calls.windows(2).zip(&waits[..7]) {
        assert!(pair[1].started - pair[0].ended.unwrap() >= *wait, "{pair:?} within {wait:?}");
    }
}

#[test]
fn a_permanent_error_without_a_dead_letter_topic_is_retried_and_never_skipped() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let member = failing(&scene, |offset, _| offset == 1, || Error::permanent("declined"))
        .route(|route| route.batch_max(1))
        .start();

    let failures = member.wait_for_failures(3);

    assert!(failures.iter().all(|f| f.error().is_permanent() && f.offset() == Some(1)));
    scene.assert_offsets_stop_at(&[1]);
    assert_eq!(scene.journal.handled(0), [0]);
}

#[test]
fn a_transient_error_is_retried_until_it_passes() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let member = failing(&scene, |_, attempt| attempt < 3, || Error::transient("no database"))
        .batches_of(3)
        .start();

    scene.journal.wait_for_handled(0, 0..3);

    let failures = member.wait_for_failures(2);
    let seen: Vec<_> = failures.iter().map(|f| (f.attempt(), f.error().is_transient())).collect();
    assert_eq!(seen, [(1, true), (2, true)]);
    assert_eq!(failures[0].to_string(), "no database");
}

#[test]
fn retry_after_replaces_the_backoff() {
    const WAIT: Duration = millis(600);
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    let _member = failing(&scene, |_, attempt| attempt == 1, || Error::retry_after(WAIT, "429"))
        .route(|route| route.retry_backoff(NEVER).retry_max_backoff(NEVER))
        .start();

    let calls = scene.journal.wait_for_calls(Hook::Consume, 2);

    assert!(calls[1].started - calls[0].ended.unwrap() >= WAIT);
}

/// The first instance finishes offset 0, then panics or hangs; the second must get the rest.
fn first_instance_is_replaced(panics: bool) -> karafka::Failure {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let member = scene
        .app()
        .batches_of(3)
        .route(|route| route.timeout(if panics { NEVER } else { millis(1500) }))
        .consume(move |call, batch| {
            Box::pin(async move {
                if call.instance > 0 {
                    return call.handle_all(batch);
                }
                call.finish(batch.first())?;
                assert!(!panics, "out of cheese");
                std::future::pending().await
            })
        })
        .start();

    scene.group.wait_for_no_lag(&scene.topic);
    let failure = member.wait_for_failures(1).remove(0);
    member.stop();

    assert_eq!(scene.journal.hooks_of_instance(0).last(), Some(&Hook::Consume));
    assert_eq!(scene.journal.hooks_of_instance(1).first(), Some(&Hook::Initialized));
    assert_eq!(scene.journal.given_to_instance(1), [1, 2]);
    assert_eq!(scene.journal.calls(Hook::Consume)[1].attempt, 2);
    scene.journal.assert_handled_once_in_order(&scene.topic);
    failure
}

#[test]
fn a_panic_is_retried_on_a_new_instance() {
    let failure = first_instance_is_replaced(true);
    assert!(failure.is_panic() && failure.to_string().contains("out of cheese"), "{failure}");
}

#[test]
fn a_call_past_its_timeout_is_cancelled_and_retried_on_a_new_instance() {
    let failure = first_instance_is_replaced(false);
    assert!(failure.is_timeout(), "{failure}");
}

#[test]
fn slow_failing_panicking_and_blocking_consumers_stop_only_their_own_partitions() {
    let (scene, gate) = (Scene::new(5), Gate::new());
    scene.topic.produce_to_each(2000);
    let _member = scene
        .app()
        .consume(move |call, batch| {
            Box::pin(async move {
                match call.ctx.partition() {
                    _ if gate.is_open() => {}
                    0 => gate.pass().await,
                    1 => gate.pass_blocking(),
                    2 => return Err("down".into()),
                    3 => panic!("a bug"),
                    _ => {}
                }
                call.handle_all(batch)
            })
        })
        .start();
    gate.wait_for_arrivals(2);

    scene.topic.produce(4, 2000);
    scene.group.wait_for_offsets(&scene.topic, &[0, 0, 0, 0, 4000]);

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_call_longer_than_the_poll_interval_does_not_cost_the_membership() {
    const POLL_INTERVAL: Duration = millis(6000);
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 1);
    let member = scene
        .app()
        .kafka("session.timeout.ms", POLL_INTERVAL.as_millis())
        .kafka("max.poll.interval.ms", POLL_INTERVAL.as_millis())
        .config(|config| config.drain_timeout(millis(1000)))
        .held_at(gate)
        .start();
    gate.wait_for_arrivals(1);

    throughout(POLL_INTERVAL + 3 * A_WHILE, || assert_eq!(member.revocations(), []));

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.batches(), [[0]]);
}
