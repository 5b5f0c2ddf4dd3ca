//! Listeners that get over a broken client, a panic or an outage by themselves.

use std::time::Instant;

use karafka::__private::Fault;
use karafka::ListenerState::{Running, Starting};
use karafka::routing::Multiplexing;
use karafka::{Event, ScaleReason};
use karafka_tests::app_script::Behaviour;
use karafka_tests::{Broker, eventually, eventually_eq, throughout};

use crate::support::{Process, Scene, Setup, assert_few_repeats, millis, under_each_setup};

under_each_setup![
    a_listener_runs_again_after_a_fatal_error_and_its_siblings_stay_members,
    a_listener_runs_again_after_a_panic_and_its_siblings_stay_members,
];

fn a_listener_runs_again_after_a_fatal_error_and_its_siblings_stay_members(setup: Setup) {
    recover_from(setup, Fault::Fatal);
}

fn a_listener_runs_again_after_a_panic_and_its_siblings_stay_members(setup: Setup) {
    recover_from(setup, Fault::Panic);
}

fn recover_from(setup: Setup, fault: Fault) {
    let scene = Scene::new(3);
    let mut app = scene.app().setup(setup).connections(3).slow();
    if setup.is_classic() {
        // A broken client may not be able to say that it leaves.
        app = app.kafka("session.timeout.ms", 6000);
    }
    let member = app.start();
    member.wait_for_shares(&[1; 3]);
    let before = scene.group.wait_for_sharing(3, 3);

    scene.with_traffic(|| {
        // So that the fault comes in the middle of a call.
        scene.wait_for_progress(&[&member]);
        member.handle().inject(1, fault);
        eventually_eq("the broken listener's clients", 2, || member.fetch_loops_of(1));
        member.wait_for_shares(&[1; 3]);
    });
    scene.topic.produce_to_each(5);
    scene.group.wait_for_no_lag(&scene.topic);

    scene.journal.assert_handled_below(&scene.topic.end_offsets());
    scene.journal.assert_no_key_ran_twice_at_once();
    let after = scene.group.wait_for_sharing(3, 3);
    for sibling in [0, 2] {
        assert_eq!(after[sibling], before[sibling]);
        assert_eq!(member.states_of(sibling), [Starting, Running]);
    }
    assert_eq!(after[1].client_id, before[1].client_id);
    assert_eq!(member.states_of(1), [Starting, Running, Starting, Running]);
    let ended = member.events(|event| match event {
        Event::FetchLoopEnded { listener, .. } => Some(listener.connection()),
        _ => None,
    });
    assert_eq!(ended, [1]);
    let errors = member.client_errors();
    assert!(errors.iter().any(|error| error.contains("a new client starts")), "{errors:?}");
    member.stop();
}

#[test]
fn a_broker_that_is_away_is_waited_for_with_few_log_lines() {
    let mut broker = Broker::private();
    let scene = Scene::on(&broker, 1);
    let eager_retries = [("reconnect.backoff.ms", "20"), ("reconnect.backoff.max.ms", "50")];
    let process = Process::member_with(&scene, Setup::COOPERATIVE, Behaviour::Work, &eager_retries);
    scene.topic.produce(0, 5);
    scene.group.wait_for_no_lag(&scene.topic);
    let (earlier, since) = (process.log_lines("").len(), Instant::now());

    broker.stop();
    process.wait_for_log_line("cannot reach");
    // That is hundreds of attempts to connect, and the end of the session.
    throughout(millis(12_000), || {
        assert_few_repeats(process.log_lines("").split_off(earlier), since)
    });

    broker.restart();

    scene.topic.produce(0, 5);
    scene.group.wait_for_offsets(&scene.topic, &[10]);
    let mut handled = process.handled_sorted();
    handled.dedup();
    assert_eq!(handled, Vec::from_iter(0..10));
}

#[test]
fn no_connection_is_added_while_the_broker_is_away() {
    let mut broker = Broker::private();
    let scene = Scene::on(&broker, 4);
    let multiplexing = Multiplexing::new(4).min(1).boot(1).scale_delay(millis(2000));
    let member = scene.app().multiplexing(multiplexing).start();
    eventually("a partition", || member.partitions().pop().ok_or("none"));

    broker.stop();
    eventually("the outage to be reported", || member.client_errors().pop().ok_or("no report"));
    let before = member.scalings();
    throughout(millis(6000), || assert_eq!(member.scalings(), before));
    broker.restart();

    eventually_eq("a further addition", true, || {
        member.scalings()[before.len()..].iter().any(|(_, why)| *why == ScaleReason::Sharing)
    });
}
