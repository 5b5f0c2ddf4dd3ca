//! Topics that grow, vanish or are damaged under a running app.

use std::fs;

use karafka::HealthProblemKind::{ConnectionDown, Stalled, TopicDenied, TopicMissing};
use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, InitialOffset, Route};
use karafka::{Config, Event, Routes};
use karafka_tests::{
    Broker, RawRecord, Request, Right, SecuredBroker, Topic, fresh_name, throughout,
};

use crate::support::{
    A_WHILE, Access, Gate, Member, Scene, Setup, TestApp, millis, quick_config, under_each_setup,
};

under_each_setup![
    an_added_partition_is_read_though_the_groups_leader_has_another_topic,
    an_added_partition_is_read_from_its_start_though_the_route_starts_at_latest,
    a_static_member_reads_a_partition_that_was_added_while_it_was_away,
    the_members_of_a_new_group_all_skip_the_backlog,
    a_partition_that_is_added_during_a_revocation_does_not_cut_it_short,
];

fn at_latest(scene: &Scene, setup: Setup) -> TestApp {
    scene.app().setup(setup).route(|route| route.initial_offset(InitialOffset::Latest))
}

/// librdkafka alone would look for it after five minutes, which is beyond any test's deadline.
fn an_added_partition_is_read_from_its_start_though_the_route_starts_at_latest(setup: Setup) {
    let mut scene = Scene::new(1);
    scene.topic.produce(0, 3);
    let member = at_latest(&scene, setup).start();
    scene.group.wait_for_offsets(&scene.topic, &[3]);

    scene.topic.grow_to(2);
    scene.topic.produce(1, 5);
    scene.journal.wait_for_handled(1, 0..5);
    member.stop();
    scene.topic.grow_to(3);
    scene.topic.produce(2, 5);
    let _member = at_latest(&scene, setup).start();

    scene.journal.wait_for_handled(2, 0..5);
    assert_eq!(scene.journal.handled(0), [0; 0]);
}

fn the_members_of_a_new_group_all_skip_the_backlog(setup: Setup) {
    let scene = Scene::new(6);
    scene.topic.produce_to_each(3);

    let members = [(); 3].map(|()| at_latest(&scene, setup).start());

    scene.settle(&members.each_ref());
    scene.group.wait_for_offsets(&scene.topic, &[3; 6]);
    scene.topic.produce_to_each(1);
    (0..6).for_each(|partition| scene.journal.wait_for_handled(partition, [3]));
}

/// A member with a call on each of four partitions, which go on after the stop signal until `gate`
/// opens.
struct SlowOwner {
    app: TestApp,
    member: Member,
    gate: Gate,
}

impl SlowOwner {
    fn start(scene: &Scene, setup: Setup) -> Self {
        let (revoking, gate, long) = (Gate::new(), Gate::new(), millis(120_000));
        scene.topic.produce_to_each(1);
        let app = scene.app().setup(setup).kafka("topic.metadata.refresh.interval.ms", 100);
        let app = app.config(|config| config.drain_timeout(long).shutdown_timeout(long));
        let slow = app.clone().consume(move |call, batch| {
            Box::pin(async move {
                tokio::select! {
                    () = call.ctx.stopping() => revoking.open(),
                    () = revoking.pass() => {}
                }
                gate.pass().await;
                batch.iter().try_for_each(|message| call.finish(message))
            })
        });
        let member = slow.start();
        revoking.wait_for_arrivals(4);
        Self { app, member, gate }
    }

    fn hands_over_only_after_its_calls(self, scene: &Scene, next: &Member) {
        throughout(6 * A_WHILE, || assert_has_no_old_partition(next));
        self.gate.open();
        scene.topic.produce_to_each(1);
        scene.settle(&[&self.member, next]);
        scene.group.wait_for_no_lag(&scene.topic);
        scene.journal.assert_handled_once_in_order(&scene.topic);
    }
}

fn assert_has_no_old_partition(member: &Member) {
    let taken = member.partitions();
    assert!(taken.iter().all(|&it| it == 4), "{taken:?} moved before their calls ended");
}

fn a_partition_that_is_added_during_a_revocation_does_not_cut_it_short(setup: Setup) {
    let mut scene = Scene::new(4);
    let owner = SlowOwner::start(&scene, setup);
    let next = owner.app.start();
    owner.gate.wait_for_arrivals(4);

    scene.topic.grow_to(5);

    owner.hands_over_only_after_its_calls(&scene, &next);
}

#[test]
fn nor_does_a_late_answer_that_tells_of_one() {
    let mut scene = Scene::new(4);
    let (direct, owners_link) = (scene.address.clone(), scene.start_proxy());
    let owner = SlowOwner::start(&scene, Setup::COOPERATIVE);
    scene.address = direct;
    let join = scene.start_proxy().hold(Request::EveryJoin);
    let next = scene.app().setup(Setup::COOPERATIVE).start();
    join.wait_for_catch();
    let listing = owners_link.hold_answer(Request::EveryListing);
    scene.topic.grow_to(5);
    listing.wait_for_catch();

    join.release();
    owner.gate.wait_for_arrivals(4);
    listing.release();

    // The connection waits with that answer, which is no outage.
    throughout(millis(16_000), || {
        let health = owner.member.handle().health();
        assert!(health.problems().iter().all(|it| it.kind() != ConnectionDown), "{health:?}");
    });
    owner.hands_over_only_after_its_calls(&scene, &next);
}

#[test]
fn an_added_partition_is_found_though_librdkafka_logs_each_step() {
    let mut scene = Scene::new(1);
    let member = scene.app().kafka("debug", "all").start();
    scene.settle(&[&member]);

    scene.topic.grow_to(2);
    scene.topic.produce(1, 3);

    scene.journal.wait_for_handled(1, 0..3);
    assert_eq!(member.revocations(), []);
}

#[test]
fn a_topic_that_is_created_after_the_start_is_read_whole_under_latest() {
    let (scene, name) = (Scene::new(1), fresh_name());
    let member = at_latest(&scene, Setup::COOPERATIVE).topic(&name).start();
    member.wait_for_ill_health(TopicMissing, &name);

    Broker::shared().named_topic(&name, 1).produce(0, 5);

    scene.journal.wait_for_handled(0, 0..5);
}

fn a_static_member_reads_a_partition_that_was_added_while_it_was_away(setup: Setup) {
    let mut scene = Scene::new(1);
    let mut app = scene.app().setup(setup).kafka("group.instance.id", "a");
    if setup.is_classic() {
        app = app.kafka("session.timeout.ms", 120_000);
    }
    let member = app.start();
    member.wait_for_shares(&[1]);
    member.stop();

    scene.topic.grow_to(2);
    scene.topic.produce_to_each(2);
    let _member = app.start();

    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[test]
fn a_damaged_record_is_neither_delivered_nor_skipped_and_is_reported() {
    let scene = Scene::new(2);
    scene.topic.produce_to_each(2);
    scene.topic.write([RawRecord::new(0, "2").with_key("amount=1250")]);
    scene.topic.produce_to_each(2);
    let folder = format!("data/{}-0/00000000000000000000.log", scene.topic.name());
    let segment = Broker::shared().folder().join(folder);
    let at = fs::read(&segment).unwrap().windows(4).position(|it| it == b"1250").unwrap();
    let segment = fs::File::options().write(true).open(segment).unwrap();
    let write =
        |digit| std::os::unix::fs::FileExt::write_all_at(&segment, digit, at as u64).unwrap();
    write(b"9");

    let member = scene.app().config(|config| config.stall_after(millis(1000))).start();

    let problem = member.wait_for_ill_health(Stalled, "CRC");
    assert_eq!((problem.partition(), problem.offset()), (Some(0), Some(2)));
    member.wait_for_client_error(&[scene.topic.name(), "partition 0 at offset 2", "CRC"]);
    scene.assert_offsets_stop_at(&[2, 4]);
    write(b"1");
    scene.group.wait_for_no_lag(&scene.topic);
    scene.journal.assert_handled_once_in_order(&scene.topic);
}

#[karafka::consumer]
struct Committing;

impl Consumer for Committing {
    async fn consume(&mut self, batch: &Batch, ctx: &Ctx) -> karafka::Result {
        ctx.mark_through(batch.last());
        Ok(ctx.commit().await?)
    }
}

/// Finishes nothing until its gate opens.
#[karafka::consumer]
struct Late {
    #[state]
    gate: Gate,
}

impl Consumer for Late {
    async fn consume(&mut self, _: &Batch, _: &Ctx) -> karafka::Result {
        self.gate.pass().await;
        Ok(())
    }
}

/// `doomed` always has a commit to make once `spoil` has made that impossible, and the scene's topic
/// shares its connection. Gives the member once that topic has committed several times more.
pub fn beside_a_doomed_topic(
    scene: &Scene,
    doomed: Topic,
    config: Config,
    spoil: impl FnOnce(Topic, &Member),
) -> Member {
    let gate = Gate::new();
    let group = ConsumerGroup::new(scene.group.id())
        .route(Route::new::<Committing>(scene.topic.name()))
        .route(Route::new::<Late>(doomed.name()));
    // The group would otherwise soon take the partition away.
    let config = config.kafka("topic.metadata.refresh.interval.ms", 3_600_000);
    doomed.produce(0, 1);
    let member =
        Member::start(App::with_state(Routes::new().consumer_group(group), gate).config(config));
    gate.wait_for_arrivals(1);

    spoil(doomed, &member);
    gate.open();

    for _ in 0..10 {
        scene.topic.produce(0, 1);
        scene.group.wait_for_no_lag(&scene.topic);
    }
    let complaints = member.events(|event| match event {
        Event::CommitFailed { partition, routine: false, .. } => Some(partition.topic().to_owned()),
        _ => None,
    });
    assert!(complaints.iter().all(|topic| topic != scene.topic.name()), "{complaints:?}");
    member
}

#[test]
fn the_deletion_of_one_topic_does_not_hold_up_the_commits_or_the_stop_of_another() {
    let scene = Scene::new(1);
    let (doomed, config) = (Broker::shared().topic(1), quick_config(&scene.address));

    beside_a_doomed_topic(&scene, doomed, config, |doomed, _| doomed.delete()).stop();
}

#[test]
fn nor_does_the_loss_of_the_right_to_read_it() {
    let broker = SecuredBroker::shared();
    let scene = Scene::on(broker, 1);
    let doomed = broker.named_topic(&format!("doomed.{}.topic", fresh_name()), 1);
    broker.allow(Right::ReadGroup, scene.group.id());
    [scene.topic.name(), doomed.name()].iter().for_each(|it| broker.allow(Right::ReadTopic, it));
    let config = Access::as_guest().config().shutdown_timeout(millis(600_000));

    let member = beside_a_doomed_topic(&scene, doomed, config, |doomed, member| {
        broker.deny(Right::ReadTopic, doomed.name());
        member.wait_for_ill_health(TopicDenied, doomed.name());
    });

    member.handle().stop();
    let cause = member.wait().unwrap_err().to_string();
    assert!(
        cause.contains("doomed.") && !cause.contains(&format!("{}[", scene.topic.name())),
        "{cause}"
    );
}

#[test]
fn a_missing_dead_letter_topic_is_reported_at_the_start() {
    let (scene, name) = (Scene::new(1), fresh_name());

    let member = scene.app().route(|route| route.dead_letter_queue(&name)).start();

    assert_eq!(member.wait_for_ill_health(TopicMissing, "does not exist").topic(), Some(&*name));
    member.wait_for_events("the report", 1, |event| {
        matches!(event, Event::TopicMissing { topic, .. } if *topic == name).then_some(())
    });
    let _letters = Broker::shared().named_topic(&name, 1);
    member.wait_for_good_health();
}

#[test]
fn a_group_with_other_assignors_is_told_how_to_migrate() {
    let scene = Scene::new(1);
    let old = scene.app().kafka("partition.assignment.strategy", "range,roundrobin").start();
    scene.settle(&[&old]);

    let new = scene.app().start();

    new.wait_for_ill_health(ConnectionDown, "`partition.assignment.strategy` to theirs");
    new.wait_for_client_error(&["`range,roundrobin`", "one by one"]);
}

fn an_added_partition_is_read_though_the_groups_leader_has_another_topic(setup: Setup) {
    let (mut scene, other) = (Scene::new(1), Broker::shared().topic(1));
    let leader = scene.app().setup(setup).topic(other.name()).start();
    leader.wait_for_shares(&[1]);
    let member = scene.app().setup(setup).start();
    member.wait_for_shares(&[1]);

    // The second time, the member has nothing new to say when it joins.
    for count in [2, 3] {
        scene.topic.grow_to(count);
        scene.topic.produce(count - 1, 5);
        scene.journal.wait_for_handled(count - 1, 0..5);
    }
}
