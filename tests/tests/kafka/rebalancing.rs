//! Members that join and leave. Each scenario takes a [`Setup`], and runs once for each.

use std::thread;

use karafka::{Closed, Error, Event, Hook};
use karafka_tests::{eventually, throughout};

use crate::support::{
    A_WHILE, Gate, Member, NEVER, Scene, Setup, millis, under_each_setup, while_repeating,
};

under_each_setup![
    with and without lanes:
    members_joining_and_leaving_repeat_nothing,
    members_stopping_at_the_same_time_repeat_nothing,
    the_commit_never_passes_an_unfinished_message_while_members_change,
    committing_after_every_message_costs_no_assignment,
    an_idle_member_takes_over_when_the_owner_stops,
    a_call_that_commits_during_its_revocation_ends_in_time,
    a_call_that_commits_during_its_revocation_ends_in_time_on_one_thread,
    work_of_earlier_assignments_does_not_disturb_the_present_one,
    a_pause_ends_with_its_assignment,
    a_backoff_ends_with_its_assignment,
    a_blocking_call_keeps_its_partition_from_restarting_in_its_process,
];

fn assert_nothing_was_lost(members: &[&Member]) {
    for member in members {
        let revocations = member.revocations();
        assert!(revocations.iter().all(|(_, reason)| *reason != Closed::Lost), "{revocations:?}");
    }
}

/// Grows a group from one member to four and back while messages keep coming, then stops it.
fn grow_and_shrink(scene: &Scene, start: impl Fn() -> Member) {
    let mut members = Vec::new();
    let mut left = Vec::new();
    scene.with_traffic(|| {
        for size in [1, 2, 3, 4, 3, 2, 1] {
            if size > members.len() {
                members.push(start());
            } else {
                let oldest: Member = members.remove(0);
                oldest.stop();
                left.push(oldest);
            }
            let present: Vec<&Member> = members.iter().collect();
            scene.settle(&present);
            scene.wait_for_progress(&present);
        }
    });
    scene.wait_until_all_is_handled();
    members[0].stop();

    assert_eq!(scene.group.offsets(&scene.topic), scene.topic.end_offsets());
    scene.journal.assert_handled_once_in_order(&scene.topic);
    assert_nothing_was_lost(&Vec::from_iter(left.iter().chain(&members)));
}

fn members_joining_and_leaving_repeat_nothing(setup: Setup) {
    let scene = Scene::new(6);
    // Only the commits of revocations and stops can prevent repeats here.
    let app = scene.app().setup(setup).config(|config| config.commit_interval(NEVER));
    let app = app.consume(|call, batch| {
        Box::pin(async move {
            tokio::time::sleep(millis(30)).await;
            call.handle_all(batch)
        })
    });
    grow_and_shrink(&scene, || app.start());
}

fn committing_after_every_message_costs_no_assignment(setup: Setup) {
    let scene = Scene::new(12);
    let app = scene.app().setup(setup).consume(|call, batch| {
        Box::pin(async move {
            for message in batch {
                call.ctx.check_stop()?;
                call.finish(message)?;
                call.ctx.commit().await?;
            }
            Ok(())
        })
    });
    grow_and_shrink(&scene, || app.start());
}

fn members_stopping_at_the_same_time_repeat_nothing(setup: Setup) {
    let scene = Scene::new(6);
    scene.topic.produce_to_each(setup.backlog(2000));
    let app = scene.app().setup(setup).config(|config| config.commit_interval(NEVER)).slow();
    let members = [app.start(), app.start(), app.start()];
    scene.settle(&members.each_ref());
    scene.wait_for_progress(&members.each_ref());

    // Each one's leaving starts a rebalance under the last commits of the others.
    thread::scope(|scope| members.iter().for_each(|member| drop(scope.spawn(|| member.stop()))));

    let _successor = scene.app().setup(setup).start();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

fn the_commit_never_passes_an_unfinished_message_while_members_change(setup: Setup) {
    let (scene, hurry) = (Scene::new(4), Gate::new());
    scene.topic.produce_to_each(setup.backlog(2500));
    let app = scene.app().setup(setup).config(|config| config.commit_interval(millis(10)));
    let app = app.consume(move |call, batch| {
        Box::pin(async move {
            for message in batch {
                call.ctx.check_stop()?;
                if !hurry.is_open() {
                    tokio::time::sleep(millis(20)).await;
                }
                call.finish(message)?;
            }
            Ok(())
        })
    });

    let sample = || scene.journal.assert_handled_below(&scene.group.offsets(&scene.topic));
    while_repeating(sample, || {
        let mut member = app.start();
        for round in 0..15 {
            let newcomer = app.start();
            // Every other time, the old member leaves in the middle of the newcomer's join.
            if round % 2 == 0 {
                scene.settle(&[&member, &newcomer]);
            }
            member.stop();
            member = newcomer;
            scene.settle(&[&member]);
        }
        hurry.open();
        scene.group.wait_for_no_lag(&scene.topic);
    });

    scene.journal.assert_handled_once_in_order(&scene.topic);
}

fn an_idle_member_takes_over_when_the_owner_stops(setup: Setup) {
    let scene = Scene::new(1);
    let app = scene.app().setup(setup);
    let (first, second) = (app.start(), app.start());
    scene.topic.produce(0, 5);
    scene.group.wait_for_no_lag(&scene.topic);
    scene.settle(&[&first, &second]);

    let (owner, idle) = if first.partitions() == [0] { (first, second) } else { (second, first) };
    owner.stop();
    scene.topic.produce(0, 5);

    scene.group.wait_for_no_lag(&scene.topic);
    idle.stop();
    scene.journal.assert_handled_once_in_order(&scene.topic);
    assert_eq!(scene.journal.all_handled().last().unwrap().member, idle.number());
}

fn a_call_that_commits_during_its_revocation_ends_in_time(setup: Setup) {
    commit_during_revocation(setup, false);
}

fn a_call_that_commits_during_its_revocation_ends_in_time_on_one_thread(setup: Setup) {
    commit_during_revocation(setup, true);
}

fn commit_during_revocation(setup: Setup, single_threaded: bool) {
    let (scene, revoking) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(1);
    let app = scene.app().setup(setup).single_threaded(single_threaded);
    let app = app.config(|config| config.commit_interval(NEVER)).consume(move |call, batch| {
        Box::pin(async move {
            tokio::select! {
                () = call.ctx.stopping() => revoking.open(),
                () = revoking.pass() => {}
            }
            tokio::time::sleep(millis(1000)).await;
            call.ctx.mark(batch.first());
            call.ctx.commit().await?;
            call.handle_all(batch)
        })
    });
    let first = app.start();
    revoking.wait_for_arrivals(2);

    let second = app.start();
    scene.settle(&[&first, &second]);

    scene.wait_until_all_is_handled();
    assert_eq!(scene.group.offsets(&scene.topic), [1, 1]);
    assert_eq!(scene.journal.batches(), [[0], [0]]);
    assert_eq!(first.cancellations(), []);
    assert_nothing_was_lost(&[&first]);
}

fn work_of_earlier_assignments_does_not_disturb_the_present_one(setup: Setup) {
    let (scene, gate) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(501);
    let app = scene.app().setup(setup).config(|config| config.drain_timeout(millis(300)));
    let member = app.clone().held_at(gate).start();
    gate.wait_for_arrivals(2);

    let visitor = app.consume(|call, _| {
        Box::pin(async move {
            call.ctx.stopping().await;
            Ok(())
        })
    });
    for _ in 0..3 {
        let visitor = visitor.start();
        scene.settle(&[&member, &visitor]);
        visitor.stop();
        scene.settle(&[&member]);
    }
    assert_eq!(scene.group.offsets(&scene.topic), [0, 0]);
    assert!(member.cancellations().contains(&Hook::Consume));

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

/// A second member takes a partition from `member`, works it off, and leaves after `meanwhile`.
/// Gives that partition, once it is back and has ten new messages.
fn lend_a_partition(scene: &Scene, setup: Setup, member: &Member, meanwhile: impl Fn(i32)) -> i32 {
    let borrower = scene.app().setup(setup).start();
    scene.settle(&[member, &borrower]);
    let partition = borrower.partitions()[0];
    scene.wait_for_no_lag_on(partition);
    meanwhile(partition);
    borrower.stop();
    scene.settle(&[member]);
    scene.topic.produce(partition, 10);
    partition
}

fn a_pause_ends_with_its_assignment(setup: Setup) {
    let (scene, paused) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(1);
    let member = scene
        .app()
        .setup(setup)
        .consume(move |call, batch| {
            Box::pin(async move {
                if !paused.is_open() {
                    call.ctx.pause(NEVER);
                }
                call.handle_all(batch)
            })
        })
        .start();
    scene.group.wait_for_no_lag(&scene.topic);
    paused.open();
    scene.topic.produce_to_each(9);

    let partition = lend_a_partition(&scene, setup, &member, |_| {});

    scene.wait_for_no_lag_on(partition);
    assert_eq!(scene.journal.handled_sorted(partition), Vec::from_iter(0..20));
}

fn a_backoff_ends_with_its_assignment(setup: Setup) {
    let (scene, cured) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(10);
    let member = scene
        .app()
        .setup(setup)
        .consume(move |call, batch| {
            Box::pin(async move {
                cured.check().map_err(|error| Error::retry_after(millis(3000), error))?;
                call.handle_all(batch)
            })
        })
        .start();
    for wanted in scene.topic.partitions() {
        member.wait_for_events("each partition to fail", 1, |event| {
            matches!(event, Event::Failed { partition, .. } if partition.partition() == wanted)
                .then_some(())
        });
    }

    let partition = lend_a_partition(&scene, setup, &member, |partition| {
        cured.open();
        let calls = || scene.journal.calls_on(partition, Hook::Consume).len();
        let before = calls();
        throughout(millis(3000) + A_WHILE, || assert_eq!(calls(), before));
    });

    scene.wait_for_no_lag_on(partition);
    assert_eq!(scene.journal.handled_sorted(partition), Vec::from_iter(0..20));
    assert_eq!(scene.journal.calls_on(partition, Hook::Consume).last().unwrap().attempt, 1);
}

fn a_blocking_call_keeps_its_partition_from_restarting_in_its_process(setup: Setup) {
    let (scene, gate) = (Scene::new(2), Gate::new());
    scene.topic.produce_to_each(1);
    let member = scene
        .app()
        .setup(setup)
        .config(|config| config.drain_timeout(millis(300)))
        .consume(move |call, batch| {
            Box::pin(async move {
                gate.pass_blocking();
                call.handle_all(batch)
            })
        })
        .start();
    gate.wait_for_arrivals(2);

    let partition = lend_a_partition(&scene, setup, &member, |_| {});

    let calls_of_member = || {
        let calls = scene.journal.all_calls().into_iter();
        calls.filter(|call| (call.member, call.partition) == (member.number(), partition)).count()
    };
    let before = calls_of_member();
    throughout(2 * A_WHILE, || assert_eq!(calls_of_member(), before));
    assert_eq!(scene.journal.handled(partition), [0]);

    gate.open();
    scene.group.wait_for_no_lag(&scene.topic);
    eventually("the late call to end", || {
        scene.journal.all_calls().iter().all(|call| call.ended.is_some()).then_some(()).ok_or(())
    });
    // The first message ran twice: the call that was given up could not be stopped.
    assert_eq!(
        scene.journal.handled_sorted(partition),
        Vec::from_iter([0].into_iter().chain(0..11))
    );
    scene.journal.assert_no_key_ran_twice_at_once();
}
