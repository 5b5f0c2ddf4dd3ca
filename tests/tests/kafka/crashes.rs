//! Processes that are killed or suspended.

use karafka_tests::app_script::{Behaviour, Note};
use karafka_tests::{eventually, eventually_eq};

use crate::support::{Process, Scene, Setup, under_each_setup};

under_each_setup![
    a_kill_in_mid_stream_loses_nothing_and_repeats_only_what_was_not_committed,
    a_member_that_wakes_after_its_session_has_ended_commits_nothing_stale,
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

#[test]
fn a_refused_message_comes_again_after_a_kill_though_those_around_it_went_through() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let mut victim = Process::member(&scene, Setup::COOPERATIVE, Behaviour::Refuse(1));
    victim.wait_for_log_line("refused downstream");
    scene.assert_offsets_stop_at(&[1]);

    victim.end_with(libc::SIGKILL);
    assert_eq!(scene.group.offsets(&scene.topic), [1]);
    let _successor = scene.app().start();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled(0).first(), Some(&1));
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
