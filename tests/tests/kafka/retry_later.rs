//! A message that fails is parked with its key, and all else goes on.

use std::time::Duration;

use karafka::{Error, HealthProblemKind, Hook};
use karafka_tests::{Broker, RawRecord, Request, Topic, eventually, eventually_eq};

use crate::support::{
    Cast, Gate, NEVER, Scene, Setup, TestApp, millis, probed, raw_copy, under_each_setup,
    with_and_without_lanes,
};

with_and_without_lanes![
    a_key_waits_in_order_while_the_others_and_the_commit_go_on,
    a_message_comes_after_each_wait_and_is_dead_lettered_once_others_succeed,
];
under_each_setup![a_new_owner_takes_over_the_parked_keys_with_its_own_waits];

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod by_parity {
    #[topic("orders")]
    #[virtual_partitions(by = |m| Ok(m.payload()? % 2))]
    #[retry_later("1h")]
    #[dead_letter_queue("orders.dlq")]
    type Charge = crate::support::Automatic;
}

struct Parking {
    scene: Scene,
    letters: Topic,
    mended: Gate,
}

impl Parking {
    /// The key of a message is its offset modulo 3.
    fn with(messages: i64) -> Self {
        let scene = Scene::new(1);
        scene.topic.produce_keyed(0, messages, |offset| Some(offset % 3));
        Self { scene, letters: Broker::shared().topic(1), mended: Gate::new() }
    }

    /// Offset 1 fails until it is mended.
    fn app(&self, wait: Duration) -> TestApp {
        let app = self.scene.app().route(|route| route.retry_later([wait]));
        self.failing(app.route(|route| route.dead_letter_queue(self.letters.name())))
    }

    fn failing(&self, app: TestApp) -> TestApp {
        let mended = self.mended;
        app.config(probed).each(move |call, message| {
            if message.offset() == 1 {
                mended.check().map_err(Error::transient)?;
            }
            call.finish(message)
        })
    }

    fn store_name(&self) -> String {
        format!("{}.{}.parked", self.scene.topic.name(), self.scene.group.id())
    }

    fn store(&self) -> Topic {
        Topic::existing(&Broker::shared().address(), &self.store_name(), 1)
    }

    fn handled_of_key(&self, key: i64) -> Vec<i64> {
        self.scene.journal.handled(0).into_iter().filter(|offset| offset % 3 == key).collect()
    }

    /// Waits until all messages have been handled, each once and each key in order.
    #[track_caller]
    fn wait_for_all(&self) {
        let end = self.scene.topic.end_offset(0);
        self.scene.journal.wait_for_handled_in_any_order(0..end);
        for key in 0..3 {
            assert_eq!(self.handled_of_key(key), Vec::from_iter((key..end).step_by(3)));
        }
        assert_eq!(self.letters.end_offset(0), 0);
    }
}

fn a_key_waits_in_order_while_the_others_and_the_commit_go_on(setup: Setup) {
    let it = Parking::with(900);
    let member = it.app(millis(100)).setup(setup).start();

    it.scene.group.wait_for_no_lag(&it.scene.topic);
    assert_eq!([0, 1, 2].map(|key| it.handled_of_key(key).len()), [300, 0, 300]);
    member.wait_for_metric("karafka_parked_messages", &[300]);
    member.wait_for_metric("karafka_parked_keys", &[1]);
    let problem = member.wait_for_ill_health(HealthProblemKind::Parked, "after its last wait");
    assert_eq!(problem.offset(), Some(1));
    assert_eq!(it.store().setting("cleanup.policy").as_deref(), Some("compact"));

    it.mended.open();
    it.scene.topic.produce_keyed(0, 300, |offset| Some(offset % 3));
    it.wait_for_all();
    member.wait_for_metric("karafka_parked_keys", &[0]);
    member.wait_for_good_health();
    it.scene.journal.assert_no_key_ran_twice_at_once();
}

fn a_message_comes_after_each_wait_and_is_dead_lettered_once_others_succeed(setup: Setup) {
    let (it, waits) = (Parking::with(1), [millis(300), millis(600)]);
    let headers = vec![("trace".into(), Some(b"\xff".into())), ("none".into(), None)];
    let bad = RawRecord { headers, ..RawRecord::new(0, "1").with_key("k1") };
    it.scene.topic.write([bad]);
    it.scene.topic.produce_keyed(0, 3, |offset| Some(offset % 3));
    let original = it.scene.topic.read(0).remove(1);
    let app = it.app(NEVER).setup(setup).route(|route| route.retry_later(waits).batch_max(1));
    let _member = app
        .each(move |call, message| {
            if message.offset() == 1 {
                assert_eq!(raw_copy(message), original);
                Err("declined")?;
            }
            call.finish(message)
        })
        .start();

    let calls = || {
        let calls = it.scene.journal.calls(Hook::Consume).into_iter();
        Vec::from_iter(calls.filter(|call| call.offsets == [1]))
    };
    it.scene.journal.wait_for_handled_in_any_order([0, 2, 3]);
    eventually_eq("a repeat of the last wait", true, || calls().len() > 3);
    assert_eq!(it.letters.end_offset(0), 0);

    it.scene.topic.produce_keyed(0, 1, |offset| Some(offset % 3));
    it.scene.journal.wait_for_handled_in_any_order([0, 2, 3, 4, 5]);
    let calls = calls();
    let letter = it.letters.read(0).remove(0);
    let headers =
        ["source-offset", "error", "attempts"].map(|it| letter.header(&format!("karafka-{it}")));
    assert_eq!(headers, ["1", "declined", &calls.len().to_string()].map(Some));
    assert!(calls.iter().map(|call| call.attempt).eq(1..=calls.len() as u32));
    for (pair, wait) in calls.windows(2).zip([waits[0], waits[1], waits[1]]) {
        assert!(pair[1].started >= pair[0].ended.unwrap() + wait);
    }
}

fn a_new_owner_takes_over_the_parked_keys_with_its_own_waits(setup: Setup) {
    let it = Parking::with(30);
    let first = it.app(NEVER).setup(setup).start();
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    first.stop();

    let second = it.app(NEVER).setup(setup).start();
    it.scene.topic.produce_keyed(0, 30, |offset| Some(offset % 3));
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    second.wait_for_metric("karafka_parked_messages", &[20]);
    second.stop();
    second.assert_no_failures();

    // What is parked no longer needs the log.
    it.scene.topic.delete_records_before(0, 60);
    it.mended.open();
    let third = it.app(millis(1)).setup(setup).start();
    it.wait_for_all();
    third.stop();

    let fourth = it.app(millis(1)).setup(setup).start();
    it.scene.topic.produce_keyed(0, 3, |offset| Some(offset % 3));
    it.wait_for_all();
    fourth.assert_no_failures();
}

#[test]
fn a_new_owner_knows_why_a_parked_message_is_overdue() {
    let it = Parking::with(3);
    let app = |wait| it.app(wait).each(|_, _| Err(Error::transient("the bank is away")));
    let first = app(millis(1)).start();
    eventually_eq("a second failure in the store", true, || {
        let has_failed_again = |it: &RawRecord| it.header("karafka-failures") == Some("2");
        first.failures().len() > 9 && it.store().read_committed(0).iter().any(has_failed_again)
    });
    first.stop();

    let second = app(NEVER).start();
    second.wait_for_ill_health(HealthProblemKind::Parked, "the bank is away");
}

#[test]
fn a_new_owner_finds_the_keys_of_by_again() {
    let it = Parking::with(10);
    let app = it.failing(it.scene.declared(by_parity::routes));
    let app = app
        .config(|config| config.rename_dead_letter_queue("billing", "orders", it.letters.name()));
    for end in [10, 20] {
        let member = app.start();
        it.scene.group.wait_for_no_lag(&it.scene.topic);
        assert_eq!(it.scene.journal.handled(0), Vec::from_iter((0..end).step_by(2)));
        member.stop();
        it.scene.topic.produce(0, 10);
    }

    it.mended.open();
    let _member = app
        .config(|config| config.route_option("billing", "orders", "retry_later", "1ms, 1s"))
        .start();
    it.scene.journal.wait_for_handled_in_any_order(0..30);
    let odd = it.scene.journal.handled(0).into_iter().filter(|offset| offset % 2 == 1);
    assert_eq!(Vec::from_iter(odd), Vec::from_iter((1..30).step_by(2)));
}

#[test]
fn messages_that_a_crash_brings_again_are_not_parked_twice_or_put_behind_later_ones() {
    let it = Parking::with(12);
    let first = it.app(NEVER).start();
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    first.stop();
    it.scene.group.commit(&it.scene.topic, 0, 0, "");

    it.mended.open();
    let _second = it.app(millis(1)).start();
    eventually_eq("the parked key", vec![1, 4, 7, 10], || it.handled_of_key(1));
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    assert_eq!(it.handled_of_key(0), [0, 3, 6, 9, 0, 3, 6, 9]);
    let records = it.store().read_committed(0);
    assert_eq!(records.iter().filter(|record| record.payload.is_some()).count(), 4);
}

#[test]
fn a_former_owner_whose_parking_is_held_up_cannot_add_to_the_store() {
    let mut it = Parking::with(6);
    let direct = it.app(millis(1));
    let proxy = it.scene.start_proxy();
    let held = proxy.hold(Request::NextCommit);
    let former = it.app(millis(1)).config(|config| config.drain_timeout(millis(100))).start();
    held.wait_for_catch();
    former.handle().stop();
    assert!(former.wait().is_err(), "the stop is not clean");

    it.mended.open();
    let _owner = direct.start();
    eventually_eq("the key", vec![1, 4], || it.handled_of_key(1));
    held.release();
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    assert_eq!(it.store().read_committed(0), []);
}

#[test]
fn an_added_partition_gets_one_in_the_store() {
    let mut it = Parking::with(3);
    let _member = it.app(millis(50)).kafka("topic.metadata.refresh.interval.ms", 200).start();
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    it.scene.topic.grow_to(2);
    it.scene.topic.produce_keyed(1, 6, |offset| Some(offset % 3));
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    assert_eq!(it.scene.journal.handled(1), [0, 2, 3, 5]);
    it.mended.open();
    it.scene.journal.wait_for_handled(1, [0, 2, 3, 5, 1, 4]);
}

#[test]
fn a_store_that_would_lose_messages_or_has_a_foreign_record_holds_the_partition() {
    let it = Parking::with(3);
    let store = Topic::create(&it.scene.address, &it.store_name(), 1);
    let member = it.app(NEVER).config(|config| config.stall_after(millis(200))).start();
    member.wait_for_ill_health(
        HealthProblemKind::Stalled,
        "`cleanup.policy=delete`, which would delete",
    );

    store.write([RawRecord::new(0, "what is this").with_key("odd")]);
    store.configure(&[("cleanup.policy", "compact")]);
    member.wait_for_ill_health(HealthProblemKind::Stalled, "write a tombstone for its key");
    assert!(it.scene.journal.handled(0).is_empty());

    store.write([RawRecord { payload: None, ..RawRecord::new(0, "").with_key("odd") }]);
    it.scene.journal.wait_for_handled(0, [0, 2]);
}

#[test]
fn a_deleted_store_is_reported_and_its_keys_go_on() {
    let it = Parking::with(3);
    let member = it.app(Duration::from_secs(3)).start();
    it.scene.group.wait_for_no_lag(&it.scene.topic);
    it.store().delete();
    eventually("the loss to be reported", || {
        let mut failures = member.failures().into_iter();
        failures
            .find(|it| it.offset() == Some(1) && it.to_string().contains("is lost"))
            .ok_or("not yet")
    });
    it.scene.topic.produce_keyed(0, 3, |offset| Some(offset % 3));
    it.scene.journal.wait_for_handled(0, [0, 2, 3, 4, 5]);
}
