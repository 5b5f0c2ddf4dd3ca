//! Several connections for one subscription group, and how their number changes.

use std::time::Duration;

use karafka::ListenerState::{Pending, Quiet, Quieting, Running, Starting, Stopped, Stopping};
use karafka::routing::Multiplexing;
use karafka::{Closed, Event, Hook, ScaleReason};
use karafka_tests::{Proxy, Request, eventually_eq, throughout};

use crate::support::{A_WHILE, Gate, Member, NEVER, Scene, Setup, millis, under_each_setup};

const SCALE_DELAY: Duration = millis(1000);

under_each_setup![
    connections_grow_one_at_a_time_yield_to_other_apps_and_grow_back_without_a_repeat,
    idle_connections_are_removed_down_to_the_minimum,
    a_blocking_call_keeps_its_partition_from_starting_on_another_connection,
];

fn from_one_to(max: usize) -> Multiplexing {
    Multiplexing::new(max).min(1).boot(1).scale_delay(SCALE_DELAY)
}

/// Each addition has been given a partition before the next is made.
fn assert_grew_one_at_a_time(member: &Member) {
    let expected = (1..4).flat_map(|number| [None, Some(number)]);
    eventually_eq("assignments and additions", Vec::from_iter(expected.chain([None])), || {
        let mut steps = member.events(|event| match event {
            Event::Scaled { listener, .. } => Some(Some(listener.connection())),
            Event::Assigned { .. } => Some(None),
            _ => None,
        });
        steps.dedup();
        steps
    });
    assert!(member.scalings().iter().all(|(_, reason)| *reason == ScaleReason::Sharing));
}

fn connections_grow_one_at_a_time_yield_to_other_apps_and_grow_back_without_a_repeat(setup: Setup) {
    let scene = Scene::new(4);
    // Only the commits of revocations and stops can prevent repeats here.
    let app = scene.app().setup(setup).config(|config| config.commit_interval(NEVER));
    let member = app.clone().multiplexing(from_one_to(4)).start();

    scene.with_traffic(|| {
        member.wait_for_shares(&[1; 4]);
        assert_grew_one_at_a_time(&member);

        let mut others = Vec::new();
        for kept in [3, 2, 1] {
            others.push(app.start());
            others.iter().for_each(|other| other.wait_for_shares(&[1]));
            member.wait_for_shares(&vec![1; kept]);
        }
        scene.wait_for_progress(&Vec::from_iter(others.iter().chain([&member])));

        others.iter().for_each(Member::stop);
        member.wait_for_shares(&[1; 4]);
        scene.wait_for_progress(&[&member]);
    });
    scene.wait_until_all_is_handled();
    member.stop();

    assert_eq!(scene.group.offsets(&scene.topic), scene.topic.end_offsets());
    scene.journal.assert_handled_once_in_order(&scene.topic);
    assert!(!scene.journal.close_reasons().contains(&Closed::Lost));
}

fn idle_connections_are_removed_down_to_the_minimum(setup: Setup) {
    let scene = Scene::new(1);
    let multiplexing = Multiplexing::new(4).min(2).boot(4).scale_delay(SCALE_DELAY);
    let member = scene.app().setup(setup).multiplexing(multiplexing).start();

    member.wait_for_shares(&[0, 1]);
    scene.group.wait_for_members(2);

    let reasons = || Vec::from_iter(member.scalings().into_iter().map(|(_, reason)| reason));
    eventually_eq("the changes", vec![ScaleReason::Idle; 2], reasons);
    throughout(3 * SCALE_DELAY, || assert_eq!(reasons().len(), 2));
    scene.topic.produce(0, 3);
    scene.journal.wait_for_handled(0, 0..3);
}

#[test]
fn a_fixed_number_of_connections_stays_even_if_some_are_idle() {
    let scene = Scene::new(2);
    let member = scene.app().connections(3).start();

    member.wait_for_shares(&[0, 1, 1]);
    scene.group.wait_for_members(3);

    throughout(3 * SCALE_DELAY, || assert_eq!(member.listener_states(), [Running; 3]));
    assert_eq!(member.scalings(), []);
    scene.topic.produce_to_each(5);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn the_status_lists_every_listener_with_its_state_and_partitions() {
    let scene = Scene::new(2);
    let member = scene.app().multiplexing(from_one_to(3).scale_delay(NEVER)).start();
    member.wait_for_shares(&[2]);

    let status = member.handle().status();

    let listed = status.listeners().iter().map(|listener| {
        let partitions = listener.partitions().iter().map(|id| id.partition());
        (listener.id().connection(), listener.state(), Vec::from_iter(partitions))
    });
    let expected = [(0, Running, vec![0, 1]), (1, Pending, vec![]), (2, Pending, vec![])];
    assert_eq!(Vec::from_iter(listed), expected);
}

#[test]
fn a_listener_that_yielded_starts_again_when_the_other_app_leaves() {
    let scene = Scene::new(2);
    let member = scene.app().multiplexing(from_one_to(2)).start();
    member.wait_for_shares(&[1, 1]);
    let other = scene.app().start();
    other.wait_for_shares(&[1]);
    member.wait_for_shares(&[1]);

    other.stop();
    member.wait_for_shares(&[1, 1]);

    let lives = vec![Starting, Running, Quieting, Quiet, Stopping, Stopped, Starting, Running];
    eventually_eq("the second listener's states", lives, || member.states_of(1));
    let reasons = [ScaleReason::Sharing, ScaleReason::Yielding, ScaleReason::Sharing];
    assert_eq!(member.scalings(), reasons.map(|reason| (1, reason)));
    scene.topic.produce_to_each(5);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn max_in_flight_counts_the_calls_of_all_connections() {
    let (scene, gate) = (Scene::new(4), Gate::new());
    let app = scene.app().connections(4).route(|route| route.max_in_flight(2));
    let member = app.held_at(gate).start();
    member.wait_for_shares(&[1; 4]);

    scene.topic.produce_to_each(1);
    gate.wait_for_arrivals(2);

    throughout(4 * A_WHILE, || assert_eq!(scene.journal.calls(Hook::Consume).len(), 2));
    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

fn a_blocking_call_keeps_its_partition_from_starting_on_another_connection(setup: Setup) {
    let (scene, gate) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(1);
    // Long enough for both calls to begin before the second connection does.
    let multiplexing = from_one_to(2).scale_delay(3 * SCALE_DELAY);
    let app = scene.app().setup(setup).multiplexing(multiplexing);
    let member = app
        .config(|config| config.drain_timeout(millis(300)))
        .consume(move |call, batch| {
            Box::pin(async move {
                gate.pass_blocking();
                call.handle_all(batch)
            })
        })
        .start();
    gate.wait_for_arrivals(2);

    member.wait_for_shares(&[1, 1]);

    throughout(4 * A_WHILE, || assert_eq!(scene.journal.calls(Hook::Consume).len(), 2));
    gate.open();
    scene.topic.produce_to_each(20);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_below(&[21, 21]);
    scene.journal.assert_no_key_ran_twice_at_once();
}

#[test]
fn a_member_that_holds_nothing_leaves_the_group_when_it_stops() {
    let scene = Scene::new(1);
    // Far longer than the test waits, so that only a leave can end the membership.
    let app = scene.app().setup(Setup::COOPERATIVE).kafka("session.timeout.ms", 280_000);
    let owner = app.start();
    owner.wait_for_shares(&[1]);
    let idle = app.start();
    eventually_eq("the members", 2, || scene.group.member_count());
    // It must have had its empty assignment, too.
    throughout(A_WHILE, || assert_eq!(idle.listener_states(), [Running]));

    idle.stop();

    scene.group.wait_for_sharing(1, 1);
}

/// librdkafka aborts the process if it finds the coordinator for a request that has timed out.
#[test]
fn a_coordinator_that_is_found_too_late_for_a_census_does_no_harm() {
    let mut scene = Scene::new(2);
    let proxy = Proxy::start(scene.address.parse().unwrap()).unwrap();
    scene.address = proxy.address();
    let multiplexing = from_one_to(2).scale_delay(5 * SCALE_DELAY);
    let member = scene.app().multiplexing(multiplexing).start();
    member.wait_for_events("an assignment", 1, |event| {
        matches!(event, Event::Assigned { .. }).then_some(())
    });

    let lookups = proxy.hold(Request::EveryCoordinatorLookup);
    lookups.wait_for_catch();
    // Longer than a census waits.
    throughout(Duration::from_secs(12), || assert_eq!(member.scalings().len(), 0));
    lookups.release();

    member.wait_for_shares(&[1, 1]);
}
