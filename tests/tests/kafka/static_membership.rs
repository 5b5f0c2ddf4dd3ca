//! Members with a `group.instance.id`.

use std::collections::BTreeSet;
use std::time::Duration;

use karafka::ListenerState::Stopped;
use karafka::StopError;
use karafka_tests::app_script::Behaviour;
use karafka_tests::{Broker, GroupMember, eventually_within};

use crate::support::{Process, Scene, Setup, under_each_setup};

const STATIC_ID: &str = "group.instance.id";
/// Under the consumer protocol, a newcomer waits most of a minute for its id to be released.
const CLASH_DEADLINE: Duration = Duration::from_secs(150);

under_each_setup![each_connection_has_a_static_id_of_its_own_that_survives_a_restart];

fn each_connection_has_a_static_id_of_its_own_that_survives_a_restart(setup: Setup) {
    let scene = Scene::new(3);
    let app = scene.app().setup(setup).connections(3).kafka(STATIC_ID, "pod-7");

    let mut first_ids = None;
    for _ in 0..2 {
        let member = app.start();
        member.wait_for_shares(&[1; 3]);
        scene.topic.produce_to_each(5);
        scene.group.wait_for_no_lag(&scene.topic);

        let members = scene.group.wait_for_sharing(3, 3);
        let ids = members.into_iter().map(|GroupMember { static_id, .. }| static_id);
        let ids = Vec::from_iter(ids);
        assert_eq!(first_ids.get_or_insert_with(|| ids.clone()), &ids);
        // The classic protocol's ids end in a dot and a checksum of eight digits.
        let suffix = if setup.is_classic() { 9 } else { 0 };
        let stems = BTreeSet::from_iter(ids.iter().map(|id| &id[..id.len() - suffix]));
        assert_eq!(Vec::from_iter(stems), ["pod-7", "pod-7.1", "pod-7.2"]);
        member.stop();
    }

    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_classic_member_that_restarts_with_another_topic_reads_that() {
    let (scene, other) = (Scene::new(1), Broker::shared().topic(1));
    let app = scene.app().setup(Setup::COOPERATIVE).kafka(STATIC_ID, "pod-7");
    let app = app.kafka("session.timeout.ms", 5000);
    let member = app.start();
    member.wait_for_shares(&[1]);
    member.stop();

    other.produce(0, 3);
    let _member = app.topic(other.name()).start();

    scene.group.wait_for_no_lag(&other);
}

#[test]
fn a_classic_member_fails_with_its_id_when_a_newcomer_takes_that() {
    clash(Setup::COOPERATIVE);
}

#[test]
fn under_the_consumer_protocol_a_newcomer_fails_with_the_id_that_is_taken() {
    clash(Setup::CONSUMER_PROTOCOL);
}

fn clash(setup: Setup) {
    let scene = Scene::new(3);
    let app = scene.app().setup(setup).connections(3).kafka(STATIC_ID, "pod-7");
    let first = app.start();
    first.wait_for_shares(&[1; 3]);
    scene.group.wait_for_sharing(3, 3);

    let second = app.start();

    let (loser, winner) = if setup.is_classic() { (first, second) } else { (second, first) };
    eventually_within(CLASH_DEADLINE, "the loser to stop", || {
        let states = loser.listener_states();
        if states == [Stopped; 3] { Ok(()) } else { Err(states) }
    });
    let result = loser.wait();
    assert!(
        matches!(&result, Err(StopError::Failed { cause, .. }) if cause.contains("`pod-7")),
        "{result:?}"
    );
    if setup.is_classic() {
        assert!((0..3).all(|connection| loser.fetch_loops_of(connection) == 1), "it rejoined");
    }
    winner.wait_for_shares(&[1; 3]);
    scene.topic.produce_to_each(5);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
    assert_eq!([0, 1, 2].map(|connection| winner.fetch_loops_of(connection)), [1; 3]);
    winner.stop();
}

#[test]
fn a_process_that_loses_its_static_id_names_it_and_exits_with_1() {
    let scene = Scene::new(1);
    let start = || {
        Process::member_with(&scene, Setup::COOPERATIVE, Behaviour::Work, &[(STATIC_ID, "pod-7")])
    };
    let mut loser = start();
    scene.group.wait_for_sharing(1, 1);

    let winner = start();

    assert_eq!(loser.wait_for_end(CLASH_DEADLINE).code(), Some(1));
    loser.wait_for_log_line("static id `pod-7.");
    scene.topic.produce(0, 3);
    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(winner.handled_sorted(), [0, 1, 2]);
}

#[test]
fn a_successor_waits_for_the_static_id_of_a_crashed_process() {
    let (scene, setup) = (Scene::new(1), Setup::CONSUMER_PROTOCOL);
    let mut crashed = Process::member_with(&scene, setup, Behaviour::Work, &[(STATIC_ID, "pod-7")]);
    scene.group.wait_for_sharing(1, 1);
    crashed.end_with(libc::SIGKILL);
    scene.topic.produce(0, 3);

    let successor = scene.app().setup(setup).kafka(STATIC_ID, "pod-7").start();

    scene.journal.wait_for_handled(0, 0..3);
    successor.stop();
}
