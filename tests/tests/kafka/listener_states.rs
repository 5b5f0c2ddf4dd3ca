//! A listener's seven states, and a stop in each of them.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use karafka::__private::Fault;
use karafka::ListenerState::{Pending, Quiet, Quieting, Running, Starting, Stopped, Stopping};
use karafka::routing::Multiplexing;
use karafka::{Event, Hook, StopError};
use karafka_tests::{eventually_eq, throughout};

use crate::support::{A_WHILE, Gate, Member, NEVER, Scene, TestApp, in_silence, millis};

const SHUTDOWN_TIMEOUT: Duration = millis(8000);
/// For a busy machine. With it, the limit is still below the default timeouts.
const LEEWAY: Duration = millis(8000);

fn app(scene: &Scene) -> TestApp {
    scene
        .app()
        .config(|config| config.drain_timeout(millis(4000)).shutdown_timeout(SHUTDOWN_TIMEOUT))
}

fn consuming(scene: &Scene) -> Member {
    scene.topic.produce(0, 3);
    let member = app(scene).start();
    scene.group.wait_for_offsets(&scene.topic, &[3]);
    member
}

/// Stops from two threads at once. Both must have the same result, by the deadline.
#[track_caller]
fn stop_twice_at_once(member: &Member) -> Result<(), StopError> {
    let (together, began) = (Barrier::new(2), Instant::now());
    let stop = || {
        together.wait();
        member.handle().stop();
        member.wait()
    };
    let [first, second] = thread::scope(|scope| {
        [scope.spawn(stop), scope.spawn(stop)].map(|thread| thread.join().unwrap())
    });
    assert!(began.elapsed() < SHUTDOWN_TIMEOUT + LEEWAY, "it took {:?}", began.elapsed());
    assert_eq!(format!("{first:?}"), format!("{second:?}"));
    eventually_eq("all listeners to be stopped", true, || {
        member.listener_states().iter().all(|state| *state == Stopped)
    });
    first
}

#[test]
fn a_pending_listener_stops_without_ever_starting() {
    let scene = Scene::new(1);
    let multiplexing = Multiplexing::new(2).min(1).boot(1).scale_delay(NEVER);
    let member = app(&scene).multiplexing(multiplexing).start();
    eventually_eq("the states", vec![Running, Pending], || member.listener_states());

    stop_twice_at_once(&member).unwrap();

    assert_eq!(member.states_of(1), [Stopped]);
    assert_eq!(member.fetch_loops_of(1), 0);
}

#[test]
fn a_starting_listener_stops_without_building_another_client() {
    let scene = Scene::new(1);
    let member = app(&scene).start();
    // Each panic doubles the time that it spends starting.
    for panics in 1..=3 {
        eventually_eq("the clients", panics, || member.fetch_loops_of(0));
        member.handle().inject(0, Fault::Panic);
    }
    member.wait_for_state(Starting);

    stop_twice_at_once(&member).unwrap();

    assert!(member.states().ends_with(&[Starting, Stopped]), "{:?}", member.states());
    assert_eq!(member.fetch_loops_of(0), 3);
}

#[test]
fn a_running_listener_stops_through_every_later_state_and_ends_its_fetch_loop() {
    let scene = Scene::new(1);
    let member = consuming(&scene);

    stop_twice_at_once(&member).unwrap();

    let life = member.events(|event| match event {
        Event::ListenerChanged { state, .. } => Some(format!("{state:?}")),
        Event::FetchLoopStarted { .. } => Some("loop started".to_owned()),
        Event::Assigned { .. } => Some("assigned".to_owned()),
        Event::FetchLoopEnded { .. } => Some("loop ended".to_owned()),
        _ => None,
    });
    assert_eq!(
        life.join(", "),
        "Starting, Running, loop started, assigned, Quieting, Quiet, Stopping, loop ended, Stopped"
    );
}

#[test]
fn a_quieting_listener_stops_by_the_deadline_though_its_call_never_ends() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 1);
    let member = app(&scene).held_at(gate).start();
    gate.wait_for_arrivals(1);
    member.handle().quiet();
    member.wait_for_state(Quieting);

    let result = stop_twice_at_once(&member);

    assert!(matches!(result, Err(StopError::Forced { .. })), "{result:?}");
    assert_eq!(member.cancellations(), [Hook::Consume]);
    assert_eq!(scene.group.offsets(&scene.topic), [0]);
}

#[test]
fn a_quiet_listener_stops_and_leaves_its_group() {
    let scene = Scene::new(1);
    let member = consuming(&scene);
    member.handle().quiet();
    member.wait_for_state(Quiet);

    stop_twice_at_once(&member).unwrap();

    assert_eq!(member.states(), [Starting, Running, Quieting, Quiet, Stopping, Stopped]);
    let successor = scene.app().start();
    scene.settle(&[&successor]);
}

#[test]
fn a_stopping_listener_stops_by_the_deadline_though_its_broker_never_answers() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    let member = consuming(&scene);
    member.wait_for_events("the commit's acknowledgement", 1, |event| {
        matches!(event, Event::Committed { offset: 3, .. }).then_some(())
    });
    let result = in_silence(&proxy, || {
        member.handle().stop();
        member.wait_for_state(Stopping);

        stop_twice_at_once(&member)
    });
    assert!(!matches!(result, Err(StopError::Failed { .. })), "{result:?}");
    assert_eq!(scene.group.offsets(&scene.topic), [3]);
}

#[test]
fn a_stopped_listener_stays_as_it_is_when_it_is_stopped_again() {
    let scene = Scene::new(1);
    let member = consuming(&scene);
    member.stop();

    stop_twice_at_once(&member).unwrap();

    assert_eq!(member.states(), [Starting, Running, Quieting, Quiet, Stopping, Stopped]);
}

#[test]
fn all_connections_of_a_group_are_quiet_before_the_first_closes() {
    let (scene, gate) = (Scene::new(3), Gate::new());
    let member = scene.app().connections(3).held_at(gate).start();
    member.wait_for_shares(&[1; 3]);
    let members = scene.group.wait_for_sharing(3, 3);
    scene.topic.produce(0, 1);
    gate.wait_for_arrivals(1);

    member.handle().stop();
    let count = |wanted| member.states().into_iter().filter(|state| *state == wanted).count();
    eventually_eq("the quiet listeners", 2, || count(Quiet));

    throughout(2 * A_WHILE, || assert_eq!(count(Stopping), 0));
    assert_eq!(scene.group.wait_for_sharing(3, 3), members);
    gate.open();
    member.wait().unwrap();
    let mut states = member.states();
    states.retain(|state| matches!(state, Quiet | Stopping));
    assert_eq!(states, [Quiet, Quiet, Quiet, Stopping, Stopping, Stopping]);
    assert_eq!(scene.group.offsets(&scene.topic), [1, 0, 0]);
}
