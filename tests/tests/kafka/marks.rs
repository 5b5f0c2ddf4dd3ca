//! What counts as finished, and when the broker hears of it.

use karafka::Hook;
use karafka_tests::Commit;

use crate::support::{Gate, NEVER, Scene};

#[test]
fn nothing_is_committed_until_the_call_returns() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 5);
    let _member = scene.app().held_at(gate).start();
    gate.wait_for_arrivals(1);

    scene.assert_offsets_stay(&[0]);

    gate.open();
    scene.group.wait_for_offsets(&scene.topic, &[5]);
    let bare = Commit { offset: 5, metadata: String::new() };
    assert_eq!(scene.group.commits(&scene.topic), [Some(bare)]);
}

#[test]
fn marks_of_a_running_call_are_committed_up_to_the_first_gap() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 6);
    let _member = scene
        .app()
        .batches_of(6)
        .consume(move |call, batch| {
            Box::pin(async move {
                let messages: Vec<_> = batch.iter().collect();
                [4, 1, 3, 0].into_iter().for_each(|index| call.ctx.mark(messages[index]));
                gate.pass().await;
                call.ctx.mark(messages[2]);
                std::future::pending().await
            })
        })
        .start();

    scene.assert_offsets_stop_at(&[2]);
    gate.open();
    scene.assert_offsets_stop_at(&[5]);
}

#[test]
fn commit_returns_once_the_broker_has_the_marks() {
    let (scene, committed) = (Scene::new(1), Gate::new());
    scene.topic.produce(0, 5);
    let _member = scene
        .app()
        .config(|config| config.commit_interval(NEVER))
        .batches_of(5)
        .consume(move |call, batch| {
            Box::pin(async move {
                call.ctx.mark_through(batch.iter().nth(2).unwrap());
                call.ctx.commit().await?;
                committed.pass().await;
                Ok(())
            })
        })
        .start();

    committed.wait_for_arrivals(1);

    assert_eq!(scene.group.offsets(&scene.topic), [3]);
}

#[test]
fn commit_with_nothing_marked_returns() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    let _member = scene
        .app()
        .consume(|call, batch| {
            Box::pin(async move {
                call.ctx.commit().await?;
                call.handle_all(batch)
            })
        })
        .start();

    scene.journal.wait_for_handled(0, 0..1);
}

#[test]
fn under_manual_marking_ok_finishes_nothing() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);
    let app = scene.app().manual_marking().route(|route| route.batch_max(3));
    let member = app.start();
    scene.journal.wait_for_handled(0, 0..10);
    member.stop();

    assert_eq!(scene.group.offsets(&scene.topic), [0]);
    let _successor = app.start();
    scene.journal.wait_for_handled(0, (0..10).chain(0..10));
}

#[test]
fn mark_through_finishes_earlier_batches_too() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);
    let _member = scene
        .app()
        .manual_marking()
        .route(|route| route.batch_max(2))
        .consume(|call, batch| {
            Box::pin(async move {
                batch.iter().filter(|m| m.offset() == 6).for_each(|m| call.ctx.mark_through(m));
                Ok(())
            })
        })
        .start();

    scene.assert_offsets_stop_at(&[7]);
}

#[test]
fn a_buffer_can_be_flushed_and_marked_by_tick() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 10);
    let _member = scene
        .app()
        .buffering()
        .tick(|call| {
            Box::pin(async move {
                call.buffer.drain(..).for_each(|position| call.ctx.mark(position));
                Ok(())
            })
        })
        .start();

    scene.group.wait_for_offsets(&scene.topic, &[10]);
    assert_eq!(scene.journal.handled(0), Vec::from_iter(0..10));
}

#[test]
fn a_failure_under_manual_marking_starts_a_new_instance_at_the_first_unmarked_message() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 8);
    let _member = scene
        .app()
        .manual_marking()
        .route(|route| route.batch_max(1))
        .consume(|call, batch| {
            Box::pin(async move {
                let message = batch.first();
                match (call.instance, message.offset()) {
                    (0, 3..=5) => Ok(()),
                    (0, 6) => Err("the flush failed".into()),
                    _ => call.finish(message),
                }
            })
        })
        .start();

    scene.group.wait_for_offsets(&scene.topic, &[8]);

    assert_eq!(scene.journal.given_to_instance(0), [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(scene.journal.given_to_instance(1), [3, 4, 5, 6, 7]);
    assert_eq!(scene.journal.calls(Hook::Initialized).len(), 2);
    assert_eq!(scene.journal.close_reasons(), []);
}

#[test]
fn a_failed_tick_under_manual_marking_delivers_the_buffer_again() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 4);
    let _member = scene
        .app()
        .buffering()
        .tick(|call| {
            Box::pin(async move {
                match (call.instance, call.buffer.as_slice()) {
                    (0, [first, _, _, _]) => {
                        call.ctx.mark(*first);
                        return Err("the flush failed halfway".into());
                    }
                    (1, [.., last]) => call.ctx.mark_through(*last),
                    _ => {}
                }
                Ok(())
            })
        })
        .start();

    scene.group.wait_for_offsets(&scene.topic, &[4]);

    assert_eq!(scene.journal.given_to_instance(1), [1, 2, 3]);
}
