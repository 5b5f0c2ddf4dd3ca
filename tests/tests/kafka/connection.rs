//! Brokers and topics that are not there, or not yet.

use karafka::{Event, HealthProblemKind};
use karafka_tests::app_script::{AppScript, Behaviour, copy_topic};
use karafka_tests::{
    Broker, DEADLINE, HeldPort, Request, eventually_eq, eventually_within, fresh_name,
};

use crate::support::{Gate, Process, Scene, Setup, under_each_setup};

under_each_setup![a_missing_topic_is_reported_and_read_once_it_is_created];

fn a_missing_topic_is_reported_and_read_once_it_is_created(setup: Setup) {
    let (scene, name) = (Scene::new(1), fresh_name());
    let member = scene.app().setup(setup).topic(&name).start();

    let missing = member.wait_for_events("the topic to be missed", 1, |event| match event {
        Event::TopicMissing { topic, .. } => Some(topic.clone()),
        _ => None,
    });
    assert_eq!(missing[0], name);

    let topic = Broker::shared().named_topic(&name, 2);
    topic.produce_to_each(3);
    scene.group.wait_for_no_lag(&topic);
    scene.journal.assert_handled_once_in_order(&topic);
}

#[test]
fn a_client_that_stays_without_a_broker_is_replaced_once_a_new_one_finds_it() {
    let (mut scene, nowhere) = (Scene::new(1), HeldPort::new().unwrap());
    let proxy = scene.start_proxy();
    proxy.misdirect(Some(nowhere.address()));
    // Without this, the client would go back to the address that it started with.
    let app = scene.app().config(|config| config.kafka("metadata.recovery.strategy", "none"));
    let member = app.start();
    member.wait_for_client_error(&[&nowhere.address().to_string()]);

    proxy.misdirect(None);

    let is_replaced = |event: &Event| match event {
        Event::ClientError { cause, .. } => cause.contains("a new one does").then_some(()),
        _ => None,
    };
    eventually_within(2 * DEADLINE, "a new client", || member.events(is_replaced).pop().ok_or(()));
    scene.topic.produce(0, 3);
    scene.group.wait_for_no_lag(&scene.topic);
}

#[test]
fn a_client_that_misses_only_the_controller_is_healthy_and_keeps_its_partitions() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    proxy.hide_controller(true);
    scene.topic.produce(0, 3);
    let member = scene.app().kafka("session.timeout.ms", 240_000).start();
    scene.group.wait_for_no_lag(&scene.topic);
    proxy.stall(true);
    member.wait_for_ill_health(HealthProblemKind::ConnectionDown, "");

    proxy.stall(false);

    member.wait_for_good_health();
    assert_eq!(member.revocations(), []);
}

#[test]
fn a_member_gives_up_a_silent_connection_and_keeps_its_partitions() {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    scene.topic.produce(0, 3);
    let member = scene.app().kafka("socket.timeout.ms", (5 * DEADLINE).as_millis()).start();
    scene.group.wait_for_no_lag(&scene.topic);
    // Only the member lists topics, and all that it sends next on that connection is held too.
    let listings = proxy.hold(Request::EveryListing);

    scene.topic.grow_to(2);

    listings.wait_for_catches(2);
    assert_eq!(member.revocations(), []);
    listings.release();
    scene.topic.produce(1, 3);
    scene.group.wait_for_no_lag(&scene.topic);
}

fn app_reading(brokers: &str, topic: &str) -> Process {
    let script = AppScript {
        topic: topic.to_owned(),
        group: fresh_name(),
        connections: 1,
        behaviour: Behaviour::Work,
        lanes: None,
    };
    Process::start(brokers, &script, &[])
}

#[test]
fn the_log_names_a_missing_topic_and_the_fix() {
    let name = fresh_name();
    let process = app_reading(&Broker::shared().address(), &name);

    let line = process.wait_for_log_line("does not exist");

    assert!(line.contains(&name) && line.contains("create it"), "{line}");
}

#[test]
fn the_log_names_an_unreachable_broker_and_the_fix_and_the_app_still_stops() {
    let port = HeldPort::new().unwrap();
    let address = port.address().to_string();
    let mut process = app_reading(&address, "orders");

    let line = process.wait_for_log_line("cannot reach");

    assert!(line.contains(&address) && line.contains("`brokers` setting"), "{line}");
    assert_eq!(process.end_with(libc::SIGTERM).code(), Some(0));
}

#[test]
fn a_broker_list_may_have_spaces_dead_entries_and_a_trailing_comma() {
    let (scene, dead) = (Scene::new(1), HeldPort::new().unwrap());
    scene.topic.produce(0, 1);
    let list = format!(" {} , {} ,", dead.address(), scene.address);

    let _member = scene.app().config(|config| config.brokers(list)).start();

    scene.journal.wait_for_handled(0, [0]);
}

#[test]
fn work_finished_while_the_broker_is_down_is_committed_when_it_is_back() {
    let (mut broker, gate) = (Broker::private(), Gate::new());
    let scene = Scene::on(&broker, 2);
    scene.topic.produce_to_each(5);
    let member = scene.app().batches_of(5).held_at(gate).start();
    gate.wait_for_arrivals(2);

    broker.stop();
    gate.open();
    eventually_eq("the handled messages", 10, || scene.journal.all_handled().len());
    member.wait_for_events("the outage to be reported", 1, |event| {
        matches!(event, Event::ClientError { .. }).then_some(())
    });
    broker.restart();

    scene.group.wait_for_offsets(&scene.topic, &[5, 5]);
    scene.topic.produce_to_each(5);
    scene.group.wait_for_offsets(&scene.topic, &[10, 10]);
    scene.journal.assert_handled_below(&[10, 10]);
}

/// A transactional route, whose producers need more files than this `ulimit` allows.
fn copy_under_ulimit(arguments: &str) -> (Scene, Process) {
    let scene = Scene::new(16);
    Broker::shared().named_topic(&copy_topic(scene.topic.name()), 16);
    scene.topic.produce_to_each(1);
    let script = scene.script(Behaviour::Copy { hold_at: -1 }, None);
    let process = Process::under_ulimit(arguments, &scene.address, &script);
    (scene, process)
}

#[test]
fn a_soft_limit_on_open_files_is_raised() {
    let (scene, process) = copy_under_ulimit("-Sn 64");
    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(process.log_lines("open files"), [""; 0]);
}

#[test]
fn a_hard_limit_on_open_files_is_named_in_place_of_the_brokers() {
    let (_scene, process) = copy_under_ulimit("-n 64");
    let warning = process.wait_for_log_line("limit of 64 open files");
    assert!(warning.contains("ulimit -n"), "{warning}");
    assert_eq!(process.log_lines("check that"), [""; 0]);
}
