//! Where reading starts and goes on: initial offsets, gaps in the log, pauses and seeks.

use std::ops::RangeInclusive;
use std::time::{Duration, UNIX_EPOCH};

use karafka::routing::InitialOffset;
use karafka::{Config, Ctx, Event, Hook, Record};
use karafka_tests::{Broker, RawRecord, block_on, throughout};

use crate::support::{A_WHILE, Gate, Member, NEVER, Scene, TestApp, millis};

/// An app that takes one message at a time, and calls `then` the first time it handles `offset`.
fn once_after(scene: &Scene, offset: i64, then: fn(&Ctx)) -> TestApp {
    let done = Gate::new();
    scene.app().route(|route| route.batch_max(1)).consume(move |call, batch| {
        Box::pin(async move {
            if batch.first().offset() == offset && !done.is_open() {
                done.open();
                then(call.ctx);
            }
            call.handle_all(batch)
        })
    })
}

fn starting_at(scene: &Scene, offset: Option<i64>) -> TestApp {
    scene.app().start_offset(move |_| Box::pin(async move { Ok(offset) }))
}

fn wait_for_gaps(member: &Member) -> Vec<RangeInclusive<i64>> {
    member.wait_for_events("a retention gap", 1, |event| match event {
        Event::RetentionGap { offsets, .. } => Some(offsets.clone()),
        _ => None,
    })
}

#[test]
fn reading_starts_at_the_committed_offset_whatever_its_metadata() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 8);
    scene.group.commit(&scene.topic, 0, 5, "left by another library");

    let _member = scene.app().route(|route| route.initial_offset(InitialOffset::Latest)).start();

    scene.journal.wait_for_handled(0, 5..8);
}

#[test]
fn latest_skips_the_backlog_but_not_what_arrives_during_a_restart() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    let app = scene.app().route(|route| route.initial_offset(InitialOffset::Latest));
    let member = app.start();
    scene.journal.wait_for_calls(Hook::Eofed, 1);
    member.stop();

    scene.topic.produce(0, 3);
    let _successor = app.start();

    scene.journal.wait_for_handled(0, 5..8);
}

#[test]
fn a_new_group_on_a_trimmed_log_starts_at_its_first_message_without_a_gap() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);
    scene.topic.delete_records_before(0, 7);
    let member = scene.app().start();

    scene.journal.wait_for_handled(0, 7..10);
    member.stop();

    let is_alarm = |e: &Event| matches!(e, Event::RetentionGap { .. } | Event::OffsetReset { .. });
    assert_eq!(member.events(|event| is_alarm(event).then(|| format!("{event:?}"))), [""; 0]);
}

#[test]
fn a_commit_that_retention_has_passed_resumes_at_the_earliest_offset_even_with_latest() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);
    scene.group.commit(&scene.topic, 0, 2, "");
    scene.topic.delete_records_before(0, 7);

    let member = scene.app().route(|route| route.initial_offset(InitialOffset::Latest)).start();

    scene.journal.wait_for_handled(0, 7..10);
    assert_eq!(wait_for_gaps(&member), [RangeInclusive::new(2, 6)]);
    scene.group.wait_for_no_lag(&scene.topic);
}

#[test]
fn retention_that_overtakes_a_running_consumer_is_reported() {
    const BACKLOG: i64 = 6000;
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.write((0..BACKLOG).map(|offset| RawRecord::new(0, format!("{offset:<10000}"))));
    let member = scene.app().config(|config| config.max_buffered(16 << 20)).held_at(gate).start();
    gate.wait_for_arrivals(1);

    scene.topic.delete_records_before(0, BACKLOG - 10);
    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);

    let gaps = wait_for_gaps(&member);
    assert_eq!((gaps.len(), *gaps[0].end()), (1, BACKLOG - 11), "{gaps:?}");
    scene.journal.wait_for_handled(0, (0..*gaps[0].start()).chain(BACKLOG - 10..BACKLOG));
}

#[test]
fn a_commit_beyond_the_end_of_the_log_is_reported_and_skips_nothing() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    scene.group.commit(&scene.topic, 0, 1000, "");

    let member = scene.app().start();

    scene.journal.wait_for_handled(0, 0..5);
    scene.group.wait_for_offsets(&scene.topic, &[5]);
    let resets = member.wait_for_events("an offset reset", 1, |event| match event {
        Event::OffsetReset { from, to, .. } => Some((*from, *to)),
        _ => None,
    });
    assert_eq!(resets, [(1000, 0)]);
}

#[test]
fn start_offset_wins_over_the_committed_offset_in_both_directions() {
    for (committed, start) in [(2, 6), (6, 2)] {
        let scene = Scene::new(1);
        scene.topic.produce(0, 10);
        scene.group.commit(&scene.topic, 0, committed, "");

        let _member = starting_at(&scene, Some(start)).start();

        scene.journal.wait_for_handled(0, start..10);
        scene.group.wait_for_no_lag(&scene.topic);
        assert_eq!(scene.journal.calls(Hook::StartOffset).len(), 1);
    }
}

#[test]
fn a_failing_start_offset_is_retried_and_nothing_is_read_meanwhile() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 5);
    let member = scene
        .app()
        .start_offset(move |_| Box::pin(async move { gate.check().map(|()| Some(3)) }))
        .start();

    let failures = member.wait_for_failures(3);
    assert!(failures.iter().all(|failure| failure.hook() == Hook::StartOffset));

    gate.open();
    scene.journal.wait_for_handled(0, 3..5);
}

#[test]
fn a_pause_holds_back_the_next_batch_for_its_duration() {
    const PAUSE: Duration = millis(800);
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let _member = once_after(&scene, 0, |ctx| ctx.pause(PAUSE)).start();

    scene.journal.wait_for_handled(0, 0..3);

    let calls = scene.journal.calls(Hook::Consume);
    assert!(calls[1].started - calls[0].ended.unwrap() >= PAUSE);
}

#[test]
fn a_paused_partition_still_ticks_commits_and_stops() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let member =
        once_after(&scene, 0, |ctx| ctx.pause(NEVER)).tick(|_| Box::pin(async { Ok(()) })).start();

    scene.assert_offsets_stop_at(&[1]);
    scene.journal.wait_for_calls(Hook::Tick, scene.journal.calls(Hook::Tick).len() + 2);
    member.stop();

    assert_eq!(scene.journal.handled(0), [0]);
}

#[test]
fn a_seek_backwards_delivers_again_from_there() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);

    let _member = once_after(&scene, 6, |ctx| ctx.seek(2)).start();

    scene.journal.wait_for_handled(0, (0..=6).chain(2..10));
    scene.group.wait_for_no_lag(&scene.topic);
}

#[test]
fn a_seek_forwards_skips_what_was_fetched_already() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);

    let _member = once_after(&scene, 1, |ctx| ctx.seek(8)).start();

    scene.journal.wait_for_handled(0, [0, 1, 8, 9]);
    scene.group.wait_for_no_lag(&scene.topic);
}

#[test]
fn a_seek_backwards_lowers_the_committed_offset() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);
    scene.group.commit(&scene.topic, 0, 9, "");

    let _member = once_after(&scene, 9, |ctx| {
        ctx.seek(3);
        ctx.pause(NEVER);
    })
    .start();

    scene.assert_offsets_stop_at(&[3]);
}

#[test]
fn a_seek_past_the_end_of_the_log_continues_at_the_end() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 5);
    let _member = once_after(&scene, 0, |ctx| ctx.seek(1000)).start();
    scene.group.wait_for_offsets(&scene.topic, &[5]);

    scene.topic.produce(0, 1);

    scene.journal.wait_for_handled(0, [0, 5]);
}

#[test]
fn a_position_from_before_a_seek_marks_nothing() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let _member = scene
        .app()
        .manual_marking()
        .batches_of(3)
        .consume(|call, batch| {
            Box::pin(async move {
                match call.buffer.pop() {
                    Some(stale) => call.ctx.mark_through(stale),
                    None => {
                        call.buffer.push(batch.last().position());
                        call.ctx.seek(0);
                    }
                }
                call.handle_all(batch)
            })
        })
        .start();

    scene.journal.wait_for_handled(0, [0, 1, 2, 0, 1, 2]);

    scene.assert_offsets_stay(&[0]);
}

/// Ten messages, of which offset `n` has the timestamp `n + 1` seconds after the epoch.
fn scene_with_one_message_a_second() -> Scene {
    let scene = Scene::new(1);
    scene.topic.write((0..10).map(|offset| RawRecord {
        timestamp: Some((offset + 1) * 1000),
        ..RawRecord::new(0, offset.to_string())
    }));
    scene
}

#[test]
fn seek_to_time_continues_at_the_first_message_at_or_after_it() {
    let scene = scene_with_one_message_a_second();

    let _member = once_after(&scene, 0, |ctx| ctx.seek_to_time(UNIX_EPOCH + millis(7500))).start();

    scene.journal.wait_for_handled(0, [0, 7, 8, 9]);
}

#[test]
fn seek_to_a_time_after_the_last_message_continues_at_the_end() {
    let scene = scene_with_one_message_a_second();

    let _member = once_after(&scene, 0, |ctx| ctx.seek_to_time(UNIX_EPOCH + NEVER)).start();

    scene.group.wait_for_offsets(&scene.topic, &[10]);
    throughout(A_WHILE, || assert_eq!(scene.journal.handled(0), [0]));
}

fn from_latest(scene: &Scene) -> TestApp {
    scene.app().route(|route| route.initial_offset(InitialOffset::Latest))
}

#[test]
fn with_latest_members_that_begin_together_all_skip_the_backlog_of_a_new_route() {
    let (scene, older) = (Scene::new(6), Broker::shared().topic(1));
    scene.group.commit(&older, 0, 0, "");
    scene.topic.produce_to_each(5);

    let app = from_latest(&scene).connections(2);
    let _members = [app.start(), app.start(), app.start()];

    scene.group.wait_for_offsets(&scene.topic, &[5; 6]);
    scene.topic.produce_to_each(1);
    scene.topic.partitions().for_each(|partition| scene.journal.wait_for_handled(partition, [5]));
}

#[test]
fn seek_to_time_finds_its_message_on_the_embedded_broker() {
    let scene = Scene::new(1);
    let app = once_after(&scene, 4, |ctx| ctx.seek_to_time(UNIX_EPOCH + millis(2500)));
    let member = app.config(|_| Config::new().embedded()).start();

    for offset in 0..5 {
        let record = Record::new(scene.topic.name()).partition(0).payload(offset.to_string());
        let record = record.timestamp(UNIX_EPOCH + millis(1000 * (offset + 1)));
        block_on(member.handle().producer().send(record)).unwrap();
    }

    scene.journal.wait_for_handled(0, [0, 1, 2, 3, 4, 2, 3, 4]);
}
