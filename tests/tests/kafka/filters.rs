//! Filters that pass, drop or hold messages before a consumer sees them.

use std::time::{Duration, Instant, SystemTime};

use karafka::{Decision, Event, Filter, Hook, Routes};
use karafka_tests::{RawRecord, eventually_eq, throughout};

use crate::support::{
    A_WHILE, Automatic, Cast, Gate, Member, NEVER, Number, Scene, Setup, millis,
    with_and_without_lanes,
};

with_and_without_lanes![
    a_throttle_spreads_a_backlog_over_time,
    a_delay_holds_a_message_until_it_is_old_enough,
    a_held_message_keeps_its_place_is_no_stall_and_does_not_hold_up_a_stop,
    expired_messages_are_committed_without_a_call,
    all_filters_work_together,
];

const HOUR: Duration = Duration::from_secs(3600);

/// Drops odd numbers, and fails unless it sees every offset once and in order.
#[karafka::component]
struct OnlyEven {
    last: Option<i64>,
}

impl Filter<i64, String> for OnlyEven {
    fn decide(&mut self, message: Number<'_>) -> karafka::Result<Decision> {
        assert!(self.last.replace(message.offset()) < Some(message.offset()), "out of order");
        Ok(if message.payload()? % 2 == 0 { Decision::Pass } else { Decision::Drop })
    }
}

/// Holds offset 2 for a second from when it first sees it.
#[karafka::component]
struct HoldTwo {
    until: Option<SystemTime>,
}

impl Filter<i64, String> for HoldTwo {
    fn decide(&mut self, message: Number<'_>) -> karafka::Result<Decision> {
        if message.offset() != 2 {
            return Ok(Decision::Pass);
        }
        let until = *self.until.get_or_insert(SystemTime::now() + millis(1000));
        Ok(if SystemTime::now() < until { Decision::HoldUntil(until) } else { Decision::Pass })
    }
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
#[retry(backoff = "20ms", max_backoff = "100ms")]
mod own {
    #[topic("orders")]
    #[filter(super::OnlyEven, super::HoldTwo)]
    type Charge = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
mod all_plain {
    #[topic("orders")]
    #[throttle(limit = 5, per = "300ms")]
    #[delay("1s")]
    #[expire("1h")]
    #[filter(super::OnlyEven)]
    type Charge = super::Automatic;
}

#[karafka::routes(state = Cast)]
#[consumer_group("billing")]
#[throttle(limit = 5, per = "300ms")]
#[delay("1s")]
#[expire("1h")]
mod all_with_lanes {
    #[topic("orders")]
    #[virtual_partitions(max = 4)]
    #[filter(super::OnlyEven)]
    type Charge = super::Automatic;
}

/// Appends a numbered record of each age, each with a key of its own.
fn produce_aged(scene: &Scene, ages: impl IntoIterator<Item = Duration>) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    scene.topic.write((scene.topic.end_offset(0)..).zip(ages).map(|(offset, age)| RawRecord {
        timestamp: Some((now - age).as_millis() as i64 + 1),
        ..RawRecord::new(0, offset.to_string()).with_key(offset.to_string())
    }));
}

/// When each message was handed out, in the order of time.
fn handed_out(scene: &Scene) -> Vec<Instant> {
    let calls = scene.journal.calls(Hook::Consume).into_iter();
    let mut times = Vec::from_iter(calls.flat_map(|call| vec![call.started; call.offsets.len()]));
    times.sort();
    times
}

/// A call may begin late, so only its distance from a time before the first one is certain.
fn assert_throttled(scene: &Scene, since: Instant, limit: usize, per: Duration) {
    for (stretch, times) in (0..).zip(handed_out(scene).chunks(limit)) {
        assert!(times[0] - since >= per * stretch, "stretch {stretch} at {:?}", times[0] - since);
    }
}

fn wait_for_dropped(member: &Member, expected: usize) {
    let count = |event: &Event| match event {
        Event::Filtered { count, .. } => Some(*count),
        _ => None,
    };
    eventually_eq("the dropped messages", expected, || member.events(count).into_iter().sum());
}

fn a_throttle_spreads_a_backlog_over_time(setup: Setup) {
    let scene = Scene::new(1);
    let app = scene.app().setup(setup);
    let member = app.route(|route| route.throttle_limit(10).throttle_per(millis(400))).start();
    scene.settle(&[&member]);

    let since = Instant::now();
    scene.topic.produce(0, 60);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_throttled(&scene, since, 10, millis(400));
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn each_partition_has_a_throttle_of_its_own() {
    let scene = Scene::new(2);
    scene.topic.produce_to_each(20);

    let _member = scene.app().route(|route| route.throttle_limit(7).throttle_per(NEVER)).start();

    scene.assert_offsets_stop_at(&[7, 7]);
}

fn a_delay_holds_a_message_until_it_is_old_enough(setup: Setup) {
    let scene = Scene::new(1);
    let member = scene.app().setup(setup).route(|route| route.delay(HOUR)).start();
    scene.settle(&[&member]);

    let since = Instant::now();
    produce_aged(&scene, [HOUR - millis(1500)]);

    scene.group.wait_for_no_lag(&scene.topic);
    assert!(handed_out(&scene)[0] - since >= millis(1500));
}

fn a_held_message_keeps_its_place_is_no_stall_and_does_not_hold_up_a_stop(setup: Setup) {
    let scene = Scene::new(1);
    produce_aged(&scene, [2 * HOUR, Duration::ZERO, 2 * HOUR]);
    let app = scene.app().setup(setup).config(|config| config.stall_after(millis(1000)));
    let member = app.route(|route| route.delay(HOUR)).start();
    scene.group.wait_for_offsets(&scene.topic, &[1]);

    let stalls = || {
        member.events(|event| matches!(event, Event::Stalled { offset: Some(1), .. }).then_some(()))
    };
    throughout(4 * A_WHILE, || assert_eq!(stalls(), []));
    member.stop();

    assert_eq!(scene.commit(), (1, String::new()));
    assert_eq!(scene.journal.batches(), [[0]]);
}

fn expired_messages_are_committed_without_a_call(setup: Setup) {
    let scene = Scene::new(1);
    produce_aged(&scene, [2, 0, 2, 0, 2, 2].map(|hours| hours * HOUR));

    let member = scene.app().setup(setup).route(|route| route.expire(HOUR)).start();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled_sorted(0), [1, 3]);
    wait_for_dropped(&member, 4);
}

#[test]
fn a_message_that_expires_behind_a_slow_call_is_dropped() {
    let (scene, gate) = (Scene::new(1), Gate::new());
    produce_aged(&scene, [Duration::ZERO]);
    let _member = scene.app().route(|route| route.expire(HOUR)).held_at(gate).start();
    gate.wait_for_arrivals(1);
    produce_aged(&scene, [HOUR - millis(900), Duration::ZERO]);

    throughout(millis(1000), || assert_eq!(scene.journal.batches(), [[0]]));
    gate.open();

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled(0), [0, 2]);
}

#[test]
fn a_message_that_expires_while_it_is_retried_is_dropped() {
    let scene = Scene::new(1);
    let app = scene.app().route(|route| route.expire(HOUR)).batches_of(2);
    let member = app
        .consume(|call, batch| {
            let fails = batch.first().offset() == 0;
            Box::pin(async move { if fails { Err("away".into()) } else { call.handle_all(batch) } })
        })
        .start();
    scene.settle(&[&member]);

    produce_aged(&scene, [HOUR - millis(3000), Duration::ZERO]);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled(0), [1]);
    wait_for_dropped(&member, 1);
}

#[test]
fn a_throttle_holds_through_a_rebalance_that_gives_the_partition_back() {
    let (scene, other) = (Scene::new(1), Scene::new(1));
    scene.topic.produce(0, 20);
    let app = scene.app().setup(Setup::EAGER);
    let member = app.clone().route(|route| route.throttle_limit(7).throttle_per(NEVER)).start();
    scene.group.wait_for_offsets(&scene.topic, &[7]);

    let _newcomer = app.topic(other.topic.name()).start();

    member.wait_for_events("a second assignment", 2, |event| {
        matches!(event, Event::Assigned { .. }).then_some(())
    });
    throughout(A_WHILE * 2, || assert_eq!(scene.journal.handled(0).len(), 7));
}

#[test]
fn filters_of_the_users_drop_and_hold_in_offset_order() {
    let scene = Scene::new(1);
    let member = scene.declared(own::routes).start();
    scene.settle(&[&member]);

    let since = Instant::now();
    scene.topic.produce(0, 8);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled(0), [0, 2, 4, 6]);
    assert!(handed_out(&scene)[1] - since >= millis(1000));
    wait_for_dropped(&member, 4);
    member.assert_no_failures();
}

#[test]
fn a_filter_that_fails_holds_back_its_message_and_those_behind_it() {
    let scene = Scene::new(1);
    scene.topic.produce(0, 1);
    scene.topic.write([RawRecord::new(0, "oops")]);
    scene.topic.produce(0, 4);
    let member = scene.declared(own::routes).start();

    let failures = member.wait_for_failures(3);

    assert!(
        failures.iter().all(|f| (f.hook(), f.offset()) == (Hook::Filter, Some(1))),
        "{failures:?}"
    );
    scene.assert_offsets_stop_at(&[1]);
    assert_eq!(scene.journal.handled(0), [0]);
}

fn all_filters_work_together(setup: Setup) {
    let routes: fn() -> Routes<Cast> =
        if setup.lanes.is_some() { all_with_lanes::routes } else { all_plain::routes };
    let scene = Scene::new(1);
    let member = scene.declared(routes).start();
    scene.settle(&[&member]);

    // Were dropped messages throttled, the expired ones would outlast the test.
    produce_aged(&scene, [2 * HOUR; 2000]);
    let since = Instant::now();
    produce_aged(&scene, [Duration::ZERO; 40]);

    scene.group.wait_for_no_lag(&scene.topic);
    assert_eq!(scene.journal.handled_sorted(0), Vec::from_iter((2000..2040).step_by(2)));
    assert!(handed_out(&scene)[0] - since >= millis(1000));
    assert_throttled(&scene, since + millis(1000), 5, millis(300));
    wait_for_dropped(&member, 2020);
    member.assert_no_failures();
}
