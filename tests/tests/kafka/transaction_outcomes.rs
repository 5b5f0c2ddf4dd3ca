//! Transactions whose end is late, unanswered or up to the broker.

use karafka::Hook;
use karafka_tests::{Proxy, Request, Trap, eventually_eq, throughout};

use crate::support::{A_WHILE, Copying, Gate, Member, SHORT_TIMEOUT_MS, millis};

/// Ten messages, of which the first five have been sent, and have their commit in `trap`.
struct Trouble {
    copying: Copying,
    member: Member,
    trap: Trap,
    /// The second call waits here, inside its transaction.
    next_call: Gate,
}

fn trouble(set_trap: fn(&Proxy, Request) -> Trap, socket_timeout_ms: u32) -> Trouble {
    let (mut copying, first_call, next_call) = (Copying::new(1), Gate::new(), Gate::new());
    let proxy = copying.scene.start_proxy();
    copying.scene.topic.produce(0, 10);
    let app = copying.app_held_at([first_call, next_call]);
    let member = app.kafka("socket.timeout.ms", socket_timeout_ms).start();
    first_call.wait_for_arrivals(1);
    let trap = set_trap(&proxy, Request::NextCommit);
    first_call.open();
    trap.wait_for_catch();
    Trouble { copying, member, trap, next_call }
}

impl Trouble {
    #[track_caller]
    fn assert_late_commit_is_harmless(&self) {
        let Copying { scene, .. } = &self.copying;
        self.next_call.wait_for_arrivals(1);
        let committed = scene.journal.batches()[1][0];

        self.trap.release();
        self.trap.wait_for_answers();

        self.copying.wait_for_copies(0, 0..committed);
        throughout(A_WHILE, || assert_eq!(self.copying.visible(0).len() as i64, committed));
        assert_eq!(scene.group.offsets(&scene.topic), [committed]);
        self.next_call.open();
        self.copying.assert_exactly_once();
    }
}

#[test]
fn a_commit_that_arrives_after_its_timeout_does_not_end_the_next_transaction() {
    let trouble = trouble(Proxy::hold, SHORT_TIMEOUT_MS);

    trouble.assert_late_commit_is_harmless();

    let failure = trouble.member.failures()[0].to_string();
    assert!(failure.contains("may or may not be committed"), "{failure}");
}

#[test]
fn a_commit_that_outlives_its_connection_does_not_end_the_next_transaction() {
    let trouble = trouble(Proxy::hold, 30_000);

    trouble.trap.cut();

    trouble.assert_late_commit_is_harmless();
}

#[test]
fn a_batch_whose_commit_only_lost_its_answer_is_not_done_again() {
    let Trouble { copying, member, next_call, .. } = trouble(Proxy::hold_answer, SHORT_TIMEOUT_MS);

    next_call.open();

    copying.assert_exactly_once();
    assert_eq!(copying.scene.journal.batches(), [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]);
    let failures = member.failures();
    assert!(failures.len() == 1 && failures[0].to_string().contains("may or may"), "{failures:?}");
}

#[test]
fn connections_that_keep_breaking_neither_lose_nor_repeat_a_copy() {
    let mut copying = Copying::new(2);
    let proxy = copying.scene.start_proxy();
    // So that a cut finds requests on their way.
    proxy.delay(millis(10));
    copying.scene.topic.produce_to_each(60);
    let app = copying.app().route(|route| route.batch_max(3));
    let member = app.kafka("reconnect.backoff.max.ms", 100).start();

    for calls in [4, 12, 20, 28] {
        copying.scene.journal.wait_for_calls(Hook::Consume, calls);
        proxy.cut();
    }

    copying.assert_exactly_once();
    let failures = member.failures();
    assert!(!failures.iter().any(|it| it.to_string().contains("in time")), "{failures:?}");
}

#[test]
fn a_commit_that_the_client_would_wait_for_for_ever_is_given_up() {
    let mut copying = Copying::new(1);
    let proxy = copying.scene.start_proxy();
    copying.scene.topic.produce(0, 5);
    let app = copying.app().kafka("socket.timeout.ms", SHORT_TIMEOUT_MS);
    // With this, librdkafka drops the broker at a cut, and still takes it for the group's coordinator.
    let _member = app.kafka("metadata.recovery.strategy", "rebootstrap").start();
    copying.assert_exactly_once();

    proxy.cut();
    copying.scene.topic.produce(0, 5);

    copying.assert_exactly_once();
    // It wakes the producer that was given up.
    proxy.cut();
}

#[test]
fn a_call_that_outlasts_the_transaction_timeout_is_done_again_and_told_why() {
    let (copying, gate) = (Copying::new(1), Gate::new());
    copying.scene.topic.produce(0, 10);
    let member =
        copying.app_held_at([gate]).kafka("transaction.timeout.ms", SHORT_TIMEOUT_MS).start();
    gate.wait_for_arrivals(1);

    eventually_eq("the abort's marker", 6, || copying.copies.end_offset(0));
    gate.open();

    copying.assert_exactly_once();
    let failure = member.failures()[0].to_string();
    assert!(failure.contains("`transaction.timeout.ms`"), "{failure}");
}
