//! A topic that is deleted and created again under a running app.

use std::collections::BTreeSet;
use std::fs;

use karafka::Event;
use karafka::routing::InitialOffset;
use karafka_tests::app_script::Behaviour;
use karafka_tests::{Broker, RawRecord, Request, Topic, eventually, eventually_eq, throughout};

use crate::support::{A_WHILE, Copying, Process, Scene, Setup, millis, under_each_setup};

const OLD_RECORDS: usize = 100;
const REPORT: &str = "created again";

under_each_setup![
    a_recreated_topic_is_reported_and_read_from_its_start,
    a_shorter_topic_that_was_swapped_in_unseen_is_read_from_its_start,
    a_longer_topic_that_was_swapped_in_unseen_is_read_from_its_start,
    an_old_offset_that_was_committed_for_a_lost_partition_skips_nothing,
    a_member_that_comes_back_keeps_the_commit_of_another_for_the_new_topic,
];

fn recreate(mut scene: Scene, records: i64) -> Scene {
    scene.topic = scene.topic.recreate();
    scene.topic.produce_to_each(records);
    scene
}

/// Repeats are allowed, since the app may read on before it notices.
#[track_caller]
fn wait_for_no_gaps(records: i64, handled: impl Fn() -> Vec<i64>) {
    eventually("every new record to be handled", || {
        let new = BTreeSet::from_iter(handled().split_off(OLD_RECORDS));
        let missing = Vec::from_iter((0..records).filter(|offset| !new.contains(offset)));
        if missing.is_empty() { Ok(()) } else { Err(missing) }
    });
}

fn a_recreated_topic_is_reported_and_read_from_its_start(setup: Setup) {
    let scene = Scene::new(2);
    let member = scene.app().setup(setup).connections(2).start();
    member.wait_for_shares(&[1, 1]);
    scene.topic.produce_to_each(OLD_RECORDS as i64);
    scene.group.wait_for_no_lag(&scene.topic);

    let scene = recreate(scene, 10);

    let reported = member.wait_for_events("the report", 1, |event| match event {
        Event::TopicRecreated { topic, .. } => Some(topic.clone()),
        _ => None,
    });
    assert_eq!(reported[0], scene.topic.name());
    for partition in scene.topic.partitions() {
        wait_for_no_gaps(10, || scene.journal.handled(partition));
    }
    scene.group.wait_for_no_lag(&scene.topic);
}

fn a_shorter_topic_that_was_swapped_in_unseen_is_read_from_its_start(setup: Setup) {
    swap_unseen(Scene::new(1), setup, 10);
}

fn a_longer_topic_that_was_swapped_in_unseen_is_read_from_its_start(setup: Setup) {
    swap_unseen(Scene::new(1), setup, 200);
}

/// The process is dropped from the group while it waits for the answer to its first commit, and the
/// topic is created again. Returns what that commit stored for the old topic.
fn lose_with_a_commit_in_flight(
    mut scene: Scene,
    setup: Setup,
    behaviour: Behaviour,
) -> (Scene, Process, (i64, String)) {
    let request = match behaviour {
        Behaviour::Copy { .. } => Request::NextCommit,
        _ => Request::NextOffsets,
    };
    let answer = scene.start_proxy().hold_answer(request);
    scene.topic.write((0..OLD_RECORDS).map(|_| RawRecord::new(0, "-1")));
    let mut process = Process::member(&scene, setup, behaviour);
    answer.wait_for_answers();
    process.signal(libc::SIGSTOP);
    eventually_eq("the members", 0, || scene.group.member_count());
    answer.release();
    let commit = scene.commit();
    (recreate(scene, 200), process, commit)
}

/// The payloads that were handled of the new topic, in ascending order.
fn new_payloads(process: &Process) -> Vec<i64> {
    Vec::from_iter(process.handled_sorted().into_iter().filter(|&payload| payload >= 0))
}

fn new_copies(copies: &Topic) -> Vec<i64> {
    let copies = copies.read_committed(0).into_iter();
    let copies = copies.map(|copy| String::from_utf8(copy.payload.unwrap()).unwrap());
    let payloads = copies.map(|copy| copy.split_once('#').unwrap().0.parse().unwrap());
    payloads.filter(|&payload| payload >= 0).collect()
}

/// The member cannot replace that commit, since the group has dropped it by the time it knows.
fn an_old_offset_that_was_committed_for_a_lost_partition_skips_nothing(setup: Setup) {
    let (scene, mut process, (offset, metadata)) =
        lose_with_a_commit_in_flight(Scene::new(1), setup, Behaviour::Work);
    scene.group.commit(&scene.topic, 0, offset, &metadata);
    process.signal(libc::SIGCONT);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(new_payloads(&process), Vec::from_iter(0..200));
    process.wait_for_log_line("meant for an earlier topic");
}

fn a_member_that_comes_back_keeps_the_commit_of_another_for_the_new_topic(setup: Setup) {
    let (scene, mut process, _) =
        lose_with_a_commit_in_flight(Scene::new(1), setup, Behaviour::Work);
    scene.group.commit(&scene.topic, 0, 150, "");
    process.signal(libc::SIGCONT);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(new_payloads(&process), Vec::from_iter(150..200));
}

#[test]
fn a_transactional_route_tells_its_own_old_commit_from_another_members() {
    let run = |is_own: bool| {
        let (Copying { scene, copies }, copy) = (Copying::new(1), Behaviour::Copy { hold_at: -1 });
        let (scene, mut process, (offset, metadata)) =
            lose_with_a_commit_in_flight(scene, Setup::COOPERATIVE, copy);
        let (stored, first) = if is_own { (offset, 0) } else { (150, 150) };
        scene.group.commit(&scene.topic, 0, stored, &metadata);
        process.signal(libc::SIGCONT);

        scene.group.wait_for_no_lag(&scene.topic);
        eventually_eq("the copies", Vec::from_iter(first..200), || new_copies(&copies));
    };
    std::thread::scope(|scope| _ = [true, false].map(|is_own| scope.spawn(move || run(is_own))));
}

/// It holds nothing when it learns of the new topic, which may be only at its next assignment.
#[test]
fn a_member_that_was_cut_off_keeps_the_commit_of_another_for_the_new_topic() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    scene.topic.write((0..OLD_RECORDS).map(|_| RawRecord::new(0, "-1")));
    let process = Process::member(&scene, Setup::COOPERATIVE, Behaviour::Work);
    scene.group.wait_for_no_lag(&scene.topic);
    proxy.stall(true);
    process.wait_for_log_line("lost;");
    eventually_eq("the members", 0, || scene.group.member_count());
    let scene = recreate(scene, 200);
    scene.group.commit(&scene.topic, 0, 150, "");

    proxy.stall(false);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(new_payloads(&process), Vec::from_iter(150..200));
}

#[test]
fn a_latest_route_reads_all_of_a_topic_that_was_created_again_while_it_was_cut_off() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    let member = (scene.app().route(|route| route.initial_offset(InitialOffset::Latest)))
        .config(|config| config.kafka("session.timeout.ms", 6000))
        .start();
    member.wait_for_shares(&[1]);
    proxy.stall(true);
    eventually_eq("the revocations", 1, || member.revocations().len());
    let scene = recreate(scene, 10);

    proxy.stall(false);

    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_recreated_topic_is_read_from_its_start_though_the_old_leader_epoch_was_higher() {
    let mut broker = Broker::private();
    let setups = [Setup::COOPERATIVE, Setup::EAGER, Setup::CONSUMER_PROTOCOL];
    let runs = setups.into_iter().flat_map(|setup| [(setup, 10), (setup, 200)]);
    let runs = Vec::from_iter(runs.map(|run| (Scene::on(&broker, 1), run)));
    broker.restart();

    std::thread::scope(|scope| {
        for (scene, (setup, records)) in runs {
            let broker = &broker;
            scope.spawn(move || {
                wait_for_raised_leader_epoch(broker, &scene);
                swap_unseen(scene, setup, records);
            });
        }
    });
}

/// Such a broker has topic ids, and takes fetches by name.
#[test]
fn on_an_old_broker_a_fetch_that_meets_the_new_topic_repeats_nothing() {
    let run = |records: i64| {
        let mut scene = Scene::on(Broker::oldest(), 1);
        let proxy = scene.start_proxy();
        scene.topic.write((0..OLD_RECORDS).map(|_| RawRecord::new(0, "-1")));
        let process = Process::member(&scene, Setup::COOPERATIVE, Behaviour::Work);
        scene.group.wait_for_no_lag(&scene.topic);
        let fetch = proxy.hold(Request::EveryFetch);
        fetch.wait_for_catch();
        let checks = proxy.hold(Request::EveryMetadata);
        let scene = recreate(scene, records);

        fetch.release();
        fetch.wait_for_answers();
        throughout(A_WHILE, || assert_eq!(new_payloads(&process), [0; 0]));
        checks.release();

        scene.group.wait_for_no_lag(&scene.topic);
        assert_eq!(new_payloads(&process), Vec::from_iter(0..records));
    };
    std::thread::scope(|scope| _ = [10, 200].map(|records| scope.spawn(move || run(records))));
}

#[test]
fn a_stop_right_after_the_swap_leaves_the_new_topic_to_be_read_from_its_start() {
    let (scene, setup) = (Scene::new(1), Setup::COOPERATIVE);
    scene.topic.produce(0, OLD_RECORDS as i64);
    let mut first = Process::member(&scene, setup, Behaviour::Work);
    scene.group.wait_for_no_lag(&scene.topic);

    first.signal(libc::SIGSTOP);
    let scene = recreate(scene, 200);
    first.signal(libc::SIGTERM);
    assert!(first.end_with(libc::SIGCONT).success());

    first.wait_for_log_line(REPORT);
    let second = Process::member(&scene, setup, Behaviour::Work);
    wait_for_no_gaps(200, || {
        [first.handled(0..1).remove(0), second.handled(0..1).remove(0)].concat()
    });
}

#[test]
fn a_kill_soon_after_a_swap_under_a_backlog_skips_nothing() {
    kill_after_a_swap(Scene::new(1), Behaviour::Work, |processes| {
        processes.iter().flat_map(Process::handled_sorted).collect()
    });
}

#[test]
fn a_kill_soon_after_a_swap_under_a_backlog_skips_nothing_on_a_transactional_route() {
    let Copying { scene, copies } = Copying::new(1);
    kill_after_a_swap(scene, Behaviour::Copy { hold_at: -1 }, |_| new_copies(&copies));
}

/// The app is too full to fetch, and goes on committing what it has of the old topic. `handled`
/// gives the payloads that were handled.
fn kill_after_a_swap(scene: Scene, behaviour: Behaviour, handled: impl Fn(&[Process]) -> Vec<i64>) {
    scene.topic.write((0..200_000).map(|_| RawRecord::new(0, "-1")));
    let flags = ["--max-buffered=1MiB", "--commit-interval=50ms", "-Xsession.timeout.ms=6000"];
    let (address, script) = (scene.address.clone(), scene.script(behaviour, None));
    let start = || Process::start(&address, &script, &flags.map(String::from));
    let wait_for_commit_above = |scene: &Scene, floor: i64| {
        eventually(&format!("a commit above {floor}"), || match scene.commit().0 {
            offset if offset > floor => Ok(offset),
            offset => Err(offset),
        })
    };
    let mut first = start();
    wait_for_commit_above(&scene, 0);

    let scene = recreate(scene, 50_000);
    std::thread::sleep(millis(2000));
    first.end_with(libc::SIGKILL);
    let left = scene.commit().0;
    let processes = [first, start()];

    let committed = wait_for_commit_above(&scene, left + 20);
    eventually("every new record below the commit to be handled", || {
        let handled = BTreeSet::from_iter(handled(&processes));
        let skipped = (0..committed).filter(|offset| !handled.contains(offset)).count();
        if skipped == 0 { Ok(()) } else { Err(format!("{skipped} of {committed} skipped")) }
    });
}

fn wait_for_raised_leader_epoch(broker: &Broker, scene: &Scene) {
    let file = format!("data/{}-0/leader-epoch-checkpoint", scene.topic.name());
    eventually("a leader epoch above 0", || {
        // A version, a count, and then each epoch with its first offset.
        let text = fs::read_to_string(broker.folder().join(&file)).unwrap_or_default();
        if text.lines().skip(2).any(|line| !line.starts_with("0 ")) { Ok(()) } else { Err(text) }
    });
}

/// The app is suspended from before the deletion until the new topic has its records.
fn swap_unseen(scene: Scene, setup: Setup, records: i64) {
    scene.topic.produce(0, OLD_RECORDS as i64);
    let mut process = Process::member(&scene, setup, Behaviour::Work);
    scene.group.wait_for_no_lag(&scene.topic);

    process.signal(libc::SIGSTOP);
    let scene = recreate(scene, records);
    process.signal(libc::SIGCONT);

    let line = process.wait_for_log_line(REPORT);
    assert!(line.contains(scene.topic.name()), "{line}");
    wait_for_no_gaps(records, || process.handled(0..1).remove(0));
    scene.group.wait_for_no_lag(&scene.topic);
}
