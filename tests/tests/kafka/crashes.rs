//! Processes that are killed or suspended.

use karafka_tests::app_script::{Behaviour, Note};
use karafka_tests::{Commit, eventually, eventually_eq};

use crate::support::{Process, Scene, Setup, under_each_setup, with_and_without_lanes};

under_each_setup![
    a_kill_in_mid_stream_loses_nothing_and_repeats_only_what_was_not_committed,
    a_member_that_wakes_after_its_session_has_ended_commits_nothing_stale,
];

with_and_without_lanes![
    only_a_refused_message_comes_again_after_a_kill_when_those_around_it_went_through,
    a_count_kept_only_in_offset_metadata_is_exact_after_kills_panics_and_rebalances,
];

fn wait_for_commits_in_every_partition(scene: &Scene) {
    eventually("a commit in every partition", || {
        let offsets = scene.group.offsets(&scene.topic);
        if offsets.contains(&0) { Err(offsets) } else { Ok(()) }
    });
}

fn a_kill_in_mid_stream_loses_nothing_and_repeats_only_what_was_not_committed(setup: Setup) {
    const BACKLOG: i64 = 20_000;
    let scene = Scene::new(3);
    scene.topic.produce_to_each(BACKLOG);
    let mut victim = Process::member(&scene, setup, Behaviour::Work);
    wait_for_commits_in_every_partition(&scene);

    victim.end_with(libc::SIGKILL);
    let acknowledged = scene.group.offsets(&scene.topic);
    let _successor = scene.app().setup(setup).start();
    scene.group.wait_for_no_lag(&scene.topic);

    for (partition, before) in (0..).zip(victim.handled(scene.topic.partitions())) {
        let after = scene.journal.handled_sorted(partition);
        let resumed_at = *after.first().expect("the kill should come in mid-stream");
        assert!(before.iter().copied().eq(0..before.len() as i64), "partition {partition}");
        assert!(after.iter().copied().eq(resumed_at..BACKLOG), "partition {partition}");
        let safe = acknowledged[partition as usize]..=before.len() as i64;
        assert!(
            safe.contains(&resumed_at),
            "partition {partition} resumed at {resumed_at}: {safe:?}"
        );
    }
}

fn a_member_that_wakes_after_its_session_has_ended_commits_nothing_stale(setup: Setup) {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);
    let mut sleeper = Process::member(&scene, setup, Behaviour::Hold);
    eventually_eq("the held calls", 1, || sleeper.held());
    sleeper.signal(libc::SIGSTOP);

    scene.topic.produce(0, 10);
    let _successor = scene.app().setup(setup).start();
    scene.group.wait_for_offsets(&scene.topic, &[20]);
    sleeper.release();
    sleeper.signal(libc::SIGCONT);

    eventually("the old owner to learn of its loss", || {
        assert_eq!(scene.group.offsets(&scene.topic), [20]);
        sleeper.notes(|note| (note == Note::Lost(0)).then_some(())).pop().ok_or("no `closed`")
    });
    scene.group.wait_for_members(2);
    scene.assert_offsets_stay(&[20]);
}

fn only_a_refused_message_comes_again_after_a_kill_when_those_around_it_went_through(setup: Setup) {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let mut victim = Process::member(&scene, setup, Behaviour::Refuse(1));
    victim.wait_for_log_line("refused downstream");
    scene.wait_for_ranges(1, "bC");
    scene.assert_offsets_stay(&[1]);

    victim.end_with(libc::SIGKILL);
    assert_eq!(scene.group.offsets(&scene.topic), [1]);
    let _successor = scene.app().setup(setup).start();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled(0), [1]);
}

#[test]
fn one_slow_message_holds_the_commit_while_9999_finish_and_only_it_comes_again_after_a_kill() {
    let (scene, setup) = (Scene::new(1), Setup::COOPERATIVE.with_lanes(16));
    scene.topic.produce_keyed(0, 10_000, Some);
    let mut victim = Process::member(&scene, setup, Behaviour::HangAt(0));
    scene.wait_for_ranges(0, "r1.9999");

    victim.end_with(libc::SIGKILL);
    assert!(victim.handled_sorted().into_iter().eq(1..10_000));
    let _successor = scene.app().setup(setup).start();

    scene.wait_for_commit(10_000, "");
    assert_eq!(scene.journal.batches(), [[0]]);
}

fn a_count_kept_only_in_offset_metadata_is_exact_after_kills_panics_and_rebalances(setup: Setup) {
    let scene = Scene::new(2);
    let start = || Process::member(&scene, setup, Behaviour::Count);
    let wait_for_progress = |members| {
        scene.group.wait_for_members(members);
        let before = scene.group.offsets(&scene.topic);
        scene.topic.produce_to_each(300);
        eventually("both partitions to move on", || {
            let now = scene.group.offsets(&scene.topic);
            if now.iter().zip(&before).all(|(now, before)| now > before) {
                Ok(())
            } else {
                Err(now)
            }
        });
    };

    let mut first = start();
    wait_for_progress(1);
    first.wait_for_log_line("a scripted panic");
    let mut second = start();
    wait_for_progress(2);
    first.end_with(libc::SIGKILL);
    wait_for_progress(1);
    let mut third = start();
    wait_for_progress(2);
    assert_eq!(second.end_with(libc::SIGTERM).code(), Some(0));
    wait_for_progress(1);
    third.end_with(libc::SIGKILL);
    let _last = start();

    scene.group.wait_for_no_lag(&scene.topic);
    let whole = Some(Commit { offset: 1500, metadata: "1500".to_owned() });
    assert_eq!(scene.group.commits(&scene.topic), [whole.clone(), whole]);
}

#[test]
fn sigterm_amid_uneven_lanes_loses_and_repeats_nothing_though_no_periodic_commit_came() {
    const BACKLOG: i64 = 40_000;
    let scene = Scene::new(1);
    // Half of the messages share a key, so that its lane falls far behind the others.
    scene
        .topic
        .produce_keyed(0, BACKLOG, |offset| Some(if offset % 2 == 0 { 0 } else { offset % 64 }));
    let script = scene.script(Behaviour::Work, Some(8));
    let mut process = Process::start(&scene.address, &script, &["--commit-interval=60s".into()]);
    eventually_eq("a thousand messages to be handled", true, || {
        process.handled_sorted().len() > 1000
    });

    assert_eq!(process.end_with(libc::SIGTERM).code(), Some(0));
    let before = process.handled_sorted();
    assert!(before.len() as i64 > scene.commit().0, "some should have finished out of order");
    let _successor = scene.app().lanes(8).start();

    scene.group.wait_for_no_lag(&scene.topic);
    let mut handled = [before, scene.journal.handled(0)].concat();
    handled.sort();
    assert!(handled.iter().copied().eq(0..BACKLOG), "{} were handled", handled.len());
}

#[test]
fn sigterm_in_mid_stream_commits_exactly_what_was_handled() {
    let scene = Scene::new(3);
    scene.topic.produce_to_each(20_000);
    let mut process = Process::member(&scene, Setup::COOPERATIVE, Behaviour::Work);
    wait_for_commits_in_every_partition(&scene);

    let status = process.end_with(libc::SIGTERM);

    assert_eq!(status.code(), Some(0));
    let handled = process.handled(scene.topic.partitions());
    let counts: Vec<i64> = handled.iter().map(|offsets| offsets.len() as i64).collect();
    assert_eq!(scene.group.offsets(&scene.topic), counts);
}
