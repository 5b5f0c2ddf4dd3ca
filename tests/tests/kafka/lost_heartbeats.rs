//! Under the consumer protocol, heartbeats that go unanswered.

use karafka::Closed;
use karafka_tests::{Proxy, Request, eventually_eq, throughout};

use crate::support::{Member, Scene, Setup, TestApp, millis};

/// An app that reaches the broker directly, and a member behind a proxy.
fn stage() -> (Scene, TestApp, Proxy, Member) {
    let mut scene = Scene::new(2);
    let direct = scene.app().setup(Setup::CONSUMER_PROTOCOL);
    let proxy = scene.start_proxy();
    let member = scene.app().setup(Setup::CONSUMER_PROTOCOL).start();
    (scene, direct, proxy, member)
}

/// The member hears nothing of its group during `change`, and for a few heartbeats after it.
fn unheard<T>(proxy: &Proxy, member: &Member, change: impl FnOnce() -> T) -> T {
    let (before, answers) = (member.partitions(), proxy.hold_answer(Request::EveryJoin));
    answers.wait_for_catch();
    let result = change();
    throughout(millis(3500), || assert_eq!(member.partitions(), before));
    answers.release();
    result
}

fn assert_consumes_all_once(scene: &Scene, member: &Member) {
    scene.topic.produce_to_each(5);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
    let revocations = member.revocations();
    assert!(revocations.iter().all(|(_, reason)| *reason != Closed::Lost), "{revocations:?}");
}

#[test]
fn a_member_gives_up_a_partition_though_it_missed_the_answer_that_said_so() {
    let (scene, direct, proxy, member) = stage();
    scene.settle(&[&member]);

    let newcomer = unheard(&proxy, &member, || direct.start());

    scene.settle(&[&member, &newcomer]);
    assert_consumes_all_once(&scene, &member);
}

#[test]
fn a_member_gains_a_partition_and_loses_none_though_it_missed_the_answer_that_said_so() {
    let (scene, direct, proxy, member) = stage();
    let other = direct.start();
    scene.settle(&[&member, &other]);

    unheard(&proxy, &member, || other.stop());

    scene.settle(&[&member]);
    assert_consumes_all_once(&scene, &member);
}

/// Each refused commit puts the next heartbeat off, by a backoff that doubles with each missed one.
#[test]
fn refused_commits_do_not_keep_a_member_from_learning_that_it_was_removed() {
    let (scene, _, proxy, member) = stage();
    scene.settle(&[&member]);

    scene.with_traffic(|| {
        let heartbeats = proxy.hold(Request::EveryJoin);
        heartbeats.wait_for_catches(12);
        heartbeats.release();
        eventually_eq("the loss", vec![(0, Closed::Lost), (1, Closed::Lost)], || {
            member.revocations()
        });
    });

    scene.group.wait_for_no_lag(&scene.topic);
}
