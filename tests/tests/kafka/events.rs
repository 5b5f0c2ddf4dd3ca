//! What the runtime tells about itself.

use karafka::{Closed, Event, ListenerState};
use karafka_tests::eventually_eq;

use crate::support::{Gate, Scene, millis};

#[test]
fn a_listener_reports_each_of_its_states() {
    use ListenerState::{Quiet, Quieting, Running, Starting, Stopped, Stopping};
    let scene = Scene::new(1);
    let member = scene.app().start();
    scene.settle(&[&member]);

    member.handle().quiet();
    member.wait_for_state(Quiet);
    member.stop();

    assert_eq!(member.states(), [Starting, Running, Quieting, Quiet, Stopping, Stopped]);
}

#[test]
fn the_life_of_a_partition_is_reported_in_order_with_batch_events_for_each_attempt() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let member = scene
        .app()
        .batches_of(3)
        .consume(|call, _| {
            Box::pin(
                async move { if call.ctx.attempt() == 1 { Err("once".into()) } else { Ok(()) } },
            )
        })
        .start();
    scene.group.wait_for_no_lag(&scene.topic);
    member.stop();

    let story = member.events(|event| match event {
        Event::Assigned { partition, .. } => Some(format!("{} got {partition}", partition.group())),
        Event::BatchEnqueued { offsets, attempt, .. } => {
            Some(format!("enqueued {offsets:?} #{attempt}"))
        }
        Event::BatchStarted { attempt, .. } => Some(format!("started #{attempt}")),
        Event::BatchFinished { attempt, succeeded, .. } => {
            Some(format!("finished #{attempt} {succeeded}"))
        }
        Event::Committed { offset: offset @ 1.., .. } => Some(format!("committed {offset}")),
        Event::Revoked { reason: Closed::Shutdown, .. } => Some("shut down".to_owned()),
        _ => None,
    });
    let assigned = format!("{} got {}[0]", scene.group.id(), scene.topic.name());
    let expected = [
        &assigned,
        "enqueued 0..=2 #1",
        "started #1",
        "finished #1 false",
        "enqueued 0..=2 #2",
        "started #2",
        "finished #2 true",
        "committed 3",
        "shut down",
    ];
    assert_eq!(story, expected);
}

#[test]
fn only_a_partition_with_work_and_no_progress_is_reported_as_stalled_with_its_cause() {
    let (scene, gate) = (Scene::new(3), Gate::new());
    scene.topic.produce(0, 1);
    scene.topic.produce(1, 1);
    let member = scene
        .app()
        .config(|config| config.stall_after(millis(2000)))
        .consume(move |call, _| {
            Box::pin(async move {
                if call.ctx.partition() == 0 {
                    gate.pass().await;
                }
                Err("the ledger is locked".into())
            })
        })
        .start();

    // On a busy machine, the first look-up of the offset may stall too.
    let stalls_of = |wanted: i32| {
        move |event: &Event| match event {
            Event::Stalled { partition, offset: Some(offset), cause, .. }
                if partition.partition() == wanted =>
            {
                Some((*offset, cause.clone()))
            }
            _ => None,
        }
    };
    let (hung_at, hung) = member.wait_for_events("a stall", 1, stalls_of(0)).remove(0);
    let (failing_at, failing) = member.wait_for_events("a stall", 1, stalls_of(1)).remove(0);

    assert!(hung_at == 0 && hung.contains("consume"), "{hung_at}: {hung}");
    assert!(failing_at == 0 && failing.contains("the ledger is locked"), "{failing}");
    assert_eq!(member.events(stalls_of(2)), []);
}

#[test]
fn the_status_shows_the_listener_and_the_memory_that_messages_take() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 100);
    let member = scene.app().held_at(gate).start();
    let status = || member.handle().status();
    let states = || Vec::from_iter(status().listeners().iter().map(|listener| listener.state()));
    gate.wait_for_arrivals(1);

    assert_eq!(states(), [ListenerState::Running]);
    eventually_eq("some memory to be in use", true, || status().buffered_bytes() > 0);

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    eventually_eq("the memory in use", 0, || status().buffered_bytes());
    member.stop();
    assert_eq!(states(), [ListenerState::Stopped]);
}
