//! A transactional route copies exactly once while its partitions change hands.

use karafka::{Closed, Hook};
use karafka_tests::app_script::Behaviour;
use karafka_tests::{Request, eventually, eventually_eq, throughout};

use crate::support::{A_WHILE, Copying, Gate, NEVER, Process, Setup, millis, under_each_setup};

under_each_setup![
    members_that_come_and_go_copy_each_message_once,
    a_kill_in_mid_transaction_neither_loses_nor_repeats_a_copy,
    a_member_that_wakes_inside_its_transaction_does_not_fence_the_new_owner,
    a_call_that_commits_during_its_revocation_ends_in_time,
    a_call_that_commits_during_its_revocation_ends_in_time_on_one_thread,
];

/// Longer than a test waits, so that only the next owner can end an open transaction.
const NO_TIMEOUT: (&str, &str) = ("transaction.timeout.ms", "600000");

fn members_that_come_and_go_copy_each_message_once(setup: Setup) {
    let copying = Copying::new(4);
    let scene = &copying.scene;
    let app = copying.app().setup(setup).consume(|mut call, batch| {
        Box::pin(async move {
            call.copy_all(batch).await?;
            // So that rebalances meet open transactions, of which some heed the stop signal.
            tokio::time::sleep(millis(30)).await;
            if call.ctx.partition() % 2 == 0 {
                call.ctx.check_stop()?;
            }
            call.handle_all(batch)
        })
    });
    let mut members = vec![app.start()];

    scene.with_traffic(|| {
        for _ in 0..2 {
            members.push(app.start());
            let [.., old, new] = &members[..] else { unreachable!() };
            scene.settle(&[old, new]);
            scene.wait_for_progress(&[old, new]);
            old.stop();
        }
    });

    copying.assert_exactly_once();
}

fn a_kill_in_mid_transaction_neither_loses_nor_repeats_a_copy(setup: Setup) {
    let copying = Copying::new(2);
    let scene = &copying.scene;
    scene.topic.produce_to_each(30);
    let mut victim =
        Process::member_with(scene, setup, Behaviour::Copy { hold_at: 17 }, &[NO_TIMEOUT]);
    eventually_eq("the held calls", 2, || victim.held());

    victim.end_with(libc::SIGKILL);
    // The broker applies a transaction's offsets a moment after it has acknowledged them.
    let committed = eventually("the offsets of the last transactions", || {
        let offsets = scene.group.offsets(&scene.topic);
        if offsets.iter().all(|offset| (13..=17).contains(offset)) {
            Ok(offsets)
        } else {
            Err(offsets)
        }
    });
    copying.wait_for_copies(0, 0..committed[0]);
    let _successor = copying.app().setup(setup).start();

    copying.assert_exactly_once();
}

#[test]
fn a_dead_owners_pending_offsets_do_not_block_the_next_owner() {
    let mut copying = Copying::new(3);
    let proxy = copying.scene.start_proxy();
    let scene = &copying.scene;
    scene.topic.produce_to_each(5);
    // A static member's successor does not wait for its session to end.
    let (name, id) = ("group.instance.id", "only");
    let behaviour = Behaviour::Copy { hold_at: 0 };
    let mut victim =
        Process::member_with(scene, Setup::COOPERATIVE, behaviour, &[(name, id), NO_TIMEOUT]);
    eventually_eq("the held calls", 3, || victim.held());
    let commits = [(); 3].map(|()| proxy.hold(Request::NextCommit));
    victim.release();
    commits.iter().for_each(|commit| commit.wait_for_catch());

    victim.end_with(libc::SIGKILL);

    let successor = copying.app().kafka(name, id).start();

    copying.assert_exactly_once();

    successor.assert_no_failures();
}

fn a_member_that_wakes_inside_its_transaction_does_not_fence_the_new_owner(setup: Setup) {
    let (mut copying, gate) = (Copying::new(1), Gate::new());
    let app = copying.app_held_at([gate]).setup(setup);
    let proxy = copying.scene.start_proxy();
    let scene = &copying.scene;
    scene.topic.produce(0, 10);
    let mut sleeper = Process::member(scene, setup, Behaviour::Copy { hold_at: 0 });
    eventually_eq("the held calls", 1, || sleeper.held());
    sleeper.signal(libc::SIGSTOP);
    let successor = app.start();
    gate.wait_for_arrivals(1);

    // It must find out without the group's help, and cannot get the partition back meanwhile.
    let joins = proxy.hold(Request::EveryJoin);
    sleeper.release();
    sleeper.signal(libc::SIGCONT);
    eventually("the old owner to give up", || {
        let signs = ["lost; its next owner", "does not confirm this member"];
        signs.into_iter().find(|sign| !sleeper.log_lines(sign).is_empty()).ok_or("it has not")
    });
    throughout(A_WHILE, || assert_eq!(copying.visible(0), [""; 0]));
    gate.open();

    copying.assert_exactly_once();
    successor.assert_no_failures();
    joins.release();
    scene.group.wait_for_members(2);
    scene.topic.produce(0, 5);
    copying.assert_exactly_once();
}

fn a_call_that_commits_during_its_revocation_ends_in_time(setup: Setup) {
    commit_during_revocation(setup, false);
}

fn a_call_that_commits_during_its_revocation_ends_in_time_on_one_thread(setup: Setup) {
    commit_during_revocation(setup, true);
}

fn commit_during_revocation(setup: Setup, single_threaded: bool) {
    let (copying, revoking) = (Copying::new(2), Gate::new());
    let scene = &copying.scene;
    scene.topic.produce_to_each(1);
    let app = copying.app().setup(setup).single_threaded(single_threaded);
    let app = app.config(|config| config.commit_interval(NEVER)).consume(move |mut call, batch| {
        Box::pin(async move {
            call.copy_all(batch).await?;
            tokio::select! {
                biased;
                () = call.ctx.stopping() => revoking.open(),
                () = revoking.pass() => {}
            }
            Ok(call.ctx.commit().await?)
        })
    });
    let first = app.start();
    revoking.wait_for_arrivals(2);

    let second = app.start();
    scene.settle(&[&first, &second]);

    copying.assert_exactly_once();
    let calls = scene.journal.calls(Hook::Consume);
    assert!(calls.iter().all(|call| call.member == first.number()), "{calls:?}");
    assert_eq!(first.cancellations(), []);
    assert!(first.revocations().iter().all(|(_, reason)| *reason == Closed::Revoked));
}
