//! What was finished above the committed offset, and commits that hold something else.

use std::sync::LazyLock;

use karafka::Event;
use karafka_tests::Broker;

use crate::support::{Gate, Member, Scene, Setup, compact_until, millis, with_and_without_lanes};

with_and_without_lanes![
    metadata_that_is_foreign_or_damaged_makes_no_message_be_skipped,
    reading_goes_on_when_compaction_has_removed_the_committed_offset,
];

/// At offset 100, with 101 to 10,099 finished.
const ENVELOPE: &str = "karafka:1:103884ea:100:r1.9999:";

/// It takes 64 bytes of metadata.
static STINGY: LazyLock<Broker> =
    LazyLock::new(|| Broker::private_with(&["offset.metadata.max.bytes=64"]));

#[test]
fn the_ranges_of_an_earlier_release_are_honoured() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10_102);
    scene.group.commit(&scene.topic, 0, 100, ENVELOPE);

    let _member = scene.app().start();

    scene.wait_for_commit(10_102, "");
    assert_eq!(scene.journal.handled(0), [100, 10_100, 10_101]);
}

fn metadata_that_is_foreign_or_damaged_makes_no_message_be_skipped(setup: Setup) {
    // Each has the offset, the log's end and the text. A log that holds all that a damaged envelope
    // claims leaves only the damage as the reason to refuse it.
    let cases = [
        (100, 110, "written by another library"),
        (100, 110, "\u{fffd}\u{1}\0\u{7f}"),
        (100, 10_100, &ENVELOPE[..ENVELOPE.len() - 2]),
        (100, 10_100, &ENVELOPE.replace("karafka:1", "karafka:9")),
        (100, 10_100, &ENVELOPE.replace("9999", "9998")),
        (99, 10_100, ENVELOPE),
        (100, 110, ENVELOPE),
    ];
    let scene = Scene::new(cases.len() as i32);
    for (partition, (offset, end, text)) in (0..).zip(cases) {
        scene.topic.produce(partition, end);
        scene.group.commit(&scene.topic, partition, offset, text);
    }

    let member = scene.app().setup(setup).start();

    scene.group.wait_for_no_lag(&scene.topic);
    for (partition, (offset, end, text)) in (0..).zip(cases) {
        let handled = scene.journal.handled_sorted(partition);
        assert!(handled.iter().copied().eq(offset..end), "{} with {text:?}", handled.len());
    }
    member.assert_no_failures();
}

#[test]
fn ranges_are_carried_through_an_owner_that_does_not_close_the_gap_either() {
    let (scene, never) = (Scene::new(1), Gate::new());
    let app = scene.app().lanes(4).holding(never, |offset| offset == 0);
    for end in [100, 200] {
        scene.topic.produce_keyed(0, 100, Some);
        let member = app.start();
        scene.journal.wait_for_handled_in_any_order(1..end);
        member.stop();
    }

    let _plain = scene.app().start();

    scene.wait_for_commit(200, "");
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

fn reading_goes_on_when_compaction_has_removed_the_committed_offset(setup: Setup) {
    let scene = Scene::new(1);

    scene.topic.produce_keyed(0, 21, Some);
    scene.group.commit(&scene.topic, 0, 5, "");
    scene.topic.produce_keyed(0, 16, |offset| Some(offset - 16));
    let write = || scene.topic.produce_keyed(0, 1, Some);
    let surviving = compact_until(&scene.topic, write, || {
        let payloads = scene.topic.read(0).into_iter().map(|record| record.payload.unwrap());
        let offsets = payloads.map(|payload| serde_json::from_slice::<i64>(&payload).unwrap());
        let offsets = Vec::from_iter(offsets.filter(|offset| *offset >= 5));
        if offsets[0] == 21 { Ok(offsets) } else { Err(offsets) }
    });

    let _member = scene.app().setup(setup).start();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled_sorted(0), surviving);
}

#[test]
fn a_broker_that_takes_little_metadata_gets_the_offset_with_fewer_ranges() {
    let scene = Scene::on(&STINGY, 1);
    scene.topic.produce(0, 2000);
    let member = scene
        .app()
        .manual_marking()
        .batches_of(500)
        .each(|call, message| match message.offset() {
            offset if offset < 10 || offset % 2 == 1 => call.finish(message),
            _ => Ok(()),
        })
        .start();
    scene.journal.wait_for_handled(0, (0..2000).filter(|offset| *offset < 10 || offset % 2 == 1));

    member.stop();

    assert_eq!(scene.commit().0, 10);
    let before = scene.journal.handled(0).len();
    let _successor = scene.app().start();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_below(&[2000]);
    let again = scene.journal.handled(0).split_off(before);
    assert!(!again.contains(&11) && again.contains(&1999), "the highest ranges should go first");
}

/// Two partitions with one checkpoint each, of which that of partition 0 is a byte too long.
fn one_checkpoint_too_long() -> (Scene, Member) {
    let (scene, gate) = (Scene::on(&STINGY, 2), Gate::new());
    scene.topic.produce_to_each(1);
    let member = scene
        .app()
        .config(|config| config.stall_after(millis(1000)))
        .holding_then(
            gate,
            |_| true,
            |call, message| {
                let size = if (message.partition(), message.offset()) == (0, 0) { 65 } else { 64 };
                Ok(call.ctx.checkpoint(message, &"v".repeat(size))?)
            },
        )
        .start();
    // So that both are in one request.
    gate.wait_for_arrivals(2);
    gate.open();
    (scene, member)
}

#[test]
fn a_checkpoint_that_the_broker_refuses_holds_only_its_partition_and_is_reported() {
    let (scene, member) = one_checkpoint_too_long();

    let refusals = member.wait_for_events("a refused commit", 1, |event| match event {
        Event::CommitFailed { partition, cause, routine: false, .. }
            if partition.partition() == 0 =>
        {
            Some(cause.clone())
        }
        _ => None,
    });
    assert!(refusals[0].contains("offset.metadata.max.bytes"), "{refusals:?}");
    scene.assert_offsets_stop_at(&[0, 1]);
    member.wait_for_events("a stall", 1, |event| match event {
        Event::Stalled { partition, cause, .. } if partition.partition() == 0 => {
            cause.contains("metadata").then_some(())
        }
        _ => None,
    });

    scene.topic.produce(0, 1);
    scene.wait_for_commit(2, &"v".repeat(64));
}

#[test]
fn a_checkpoint_that_the_broker_refuses_does_not_fail_the_commit_of_another_partition() {
    let (_scene, member) = one_checkpoint_too_long();

    let committed = member.wait_for_events("an acknowledged commit", 1, |event| match event {
        Event::Committed { partition, offset: 1, .. } => Some(partition.partition()),
        _ => None,
    });

    assert_eq!(committed, [1]);
}
