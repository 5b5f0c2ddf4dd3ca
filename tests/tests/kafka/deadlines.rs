//! A stop ends by its deadline whatever has gone wrong, and says whether it was clean.

use std::thread;
use std::time::{Duration, Instant};

use karafka::{Hook, ListenerState, StopError};
use karafka_tests::app_script::{Behaviour, Note};
use karafka_tests::{Broker, Group, eventually, eventually_eq, fresh_name, throughout};

use crate::support::{A_WHILE, Gate, Member, NEVER, Process, Scene, TestApp, in_silence, millis};

/// These are races, so each is run by this many members, in groups of their own.
const REPEATS: usize = 20;
const SHUTDOWN_TIMEOUT: Duration = millis(3000);
/// For a busy machine. The waits inside librdkafka that must not show here last 45 s or more.
const SLACK: Duration = millis(10_000);

/// With one thread, a stop that blocked a worker would also block every other task.
fn impatient_apps(app: &TestApp) -> Vec<TestApp> {
    let app = app.clone().single_threaded(true).config(|config| {
        config.commit_interval(NEVER).drain_timeout(millis(1000)).shutdown_timeout(SHUTDOWN_TIMEOUT)
    });
    (0..REPEATS).map(|_| app.clone().group(&fresh_name())).collect()
}

/// Starts the apps, and waits until each has begun a batch that it has not committed.
fn start_all(scene: &Scene, apps: &[TestApp]) -> Vec<Member> {
    scene.topic.produce(0, 1);
    let members = apps.iter().map(TestApp::start).collect();
    scene.journal.wait_for_calls(Hook::Consume, apps.len());
    members
}

fn stop_in_time(member: &Member) -> Result<(), StopError> {
    let begun = Instant::now();
    member.handle().stop();
    let outcome = member.wait();
    member.run(async { tokio::time::sleep(millis(1)).await });
    let took = begun.elapsed();
    assert!(took < SHUTDOWN_TIMEOUT + SLACK, "the stop took {took:?}, and gave {outcome:?}");
    assert!(!matches!(outcome, Err(StopError::Failed { .. })), "{outcome:?}");
    outcome
}

/// Stops all at once, and gives how many were clean.
fn stop_all_in_time(members: &[Member]) -> usize {
    thread::scope(|scope| {
        let stops: Vec<_> = members.iter().map(|m| scope.spawn(|| stop_in_time(m))).collect();
        stops.into_iter().filter_map(|stop| stop.join().unwrap().ok()).count()
    })
}

#[test]
fn a_stop_just_after_the_topic_was_deleted_ends_in_time() {
    let scene = Scene::new(1);
    let members = start_all(&scene, &impatient_apps(&scene.app()));

    scene.topic.delete();

    stop_all_in_time(&members);
    assert_eq!(scene.journal.close_reasons().len(), REPEATS);
}

#[test]
fn a_stop_during_a_rebalance_ends_in_time_and_is_clean_only_with_its_commit() {
    let scene = Scene::new(2);
    let apps = impatient_apps(&scene.app());
    let members = start_all(&scene, &apps);

    thread::scope(|scope| {
        for (delay, (app, member)) in (0..).step_by(15).zip(apps.iter().zip(&members)) {
            let scene = &scene;
            scope.spawn(move || {
                let _newcomer = app.clone().held_at(Gate::new()).start();
                thread::sleep(millis(delay));
                if stop_in_time(member).is_ok() {
                    let group = Group::new(&scene.address, app.group_id());
                    assert_eq!(group.offsets(&scene.topic), [1, 0]);
                }
            });
        }
    });
}

#[test]
fn a_stop_with_a_call_that_never_returns_ends_in_time_and_is_not_clean() {
    let scene = Scene::new(1);
    let members = start_all(&scene, &impatient_apps(&scene.app().held_at(Gate::new())));

    assert_eq!(stop_all_in_time(&members), 0);

    assert!(members.iter().all(|member| member.cancellations() == [Hook::Consume]));
    let running = || scene.journal.all_calls().iter().filter(|call| call.ended.is_none()).count();
    eventually_eq("the calls that still run", 0, running);
    assert_eq!(scene.journal.close_reasons(), []);
}

#[test]
fn a_stop_with_a_call_that_blocks_its_thread_ends_in_time_and_commits_its_marks() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 2);
    let app = scene.app().batches_of(2).consume(move |call, batch| {
        Box::pin(async move {
            call.finish(batch.first())?;
            gate.pass_blocking();
            Ok(())
        })
    });
    let member =
        app.config(|config| config.commit_interval(NEVER).drain_timeout(millis(300))).start();
    gate.wait_for_arrivals(1);

    assert!(stop_in_time(&member).is_err());

    gate.open();
    scene.assert_offsets_stay(&[1]);
}

fn stop_without_a_broker(take_away: fn(&mut Broker)) {
    let mut broker = Broker::private();
    let scene = Scene::on(&broker, 1);
    let members = start_all(&scene, &impatient_apps(&scene.app()));

    take_away(&mut broker);

    assert_eq!(stop_all_in_time(&members), 0, "stops were called clean without their commit");
}

#[test]
fn a_stop_with_the_broker_down_ends_in_time_and_is_not_clean() {
    stop_without_a_broker(Broker::stop);
}

#[test]
fn a_stop_with_the_broker_silent_ends_in_time_and_is_not_clean() {
    stop_without_a_broker(Broker::freeze);
}

#[test]
fn other_tasks_run_while_an_app_that_was_dropped_on_their_thread_waits_for_its_broker() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    let app = scene.app().single_threaded(true).config(|config| {
        config.commit_interval(NEVER).drain_timeout(millis(200_000)).shutdown_timeout(NEVER)
    });
    let mut member = start_all(&scene, &[app]).remove(0);

    in_silence(&proxy, || {
        member.drop_handle();
        member.wait_for_state(ListenerState::Quieting);
        throughout(4 * A_WHILE, || member.run(async { tokio::time::sleep(millis(1)).await }));
        assert_eq!(member.states().pop(), Some(ListenerState::Quieting));
    });

    member.wait_for_state(ListenerState::Stopped);
    assert_eq!(scene.group.offsets(&scene.topic), [1]);
}

#[test]
fn a_client_that_was_given_up_does_not_spin() {
    let mut broker = Broker::private();
    let scene = Scene::on(&broker, 1);
    scene.topic.produce(0, 1);
    let script = scene.script(Behaviour::WorkThenIdle, None);
    let process = Process::start(&scene.address, &script, &[]);
    eventually_eq("the handled offsets", vec![vec![0]], || process.handled(0..1));

    broker.stop();
    process.release();

    let load = eventually("the load after the stop", || {
        let mut loads = process.notes(|note| match note {
            Note::IdleLoad(percent) => Some(percent),
            _ => None,
        });
        loads.pop().ok_or("no note of it")
    });
    assert!(load < 10, "the stopped app took {load}% of a core");
}
