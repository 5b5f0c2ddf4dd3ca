//! Topics and groups that the app's principal may not use, until it may.

use std::time::Instant;

use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{App, Batch, Consumer, Ctx, Producer, Record, Routes};
use karafka_tests::app_script::copy_topic;
use karafka_tests::{
    Right, SecuredBroker, block_on, eventually, eventually_eq, fresh_name, throughout,
};

use crate::support::{Access, Member, Scene, Setup, assert_few_repeats, millis, under_each_setup};

under_each_setup![
    a_topic_that_may_not_be_read_is_named_and_holds_up_no_other,
    a_topic_that_may_not_be_described_is_named_and_read_once_it_may_be,
];

/// Fails at a gap, so that a commit shows that every message before it came.
#[karafka::consumer]
struct Gapless {
    next: i64,
}

impl Consumer for Gapless {
    async fn consume(&mut self, batch: &Batch<()>, _: &Ctx) -> karafka::Result {
        for message in batch {
            assert_eq!(message.offset(), self.next);
            self.next += 1;
        }
        Ok(())
    }
}

fn a_topic_that_may_not_be_read_is_named_and_holds_up_no_other(setup: Setup) {
    deny_one_of_two_topics(setup, true);
}

fn a_topic_that_may_not_be_described_is_named_and_read_once_it_may_be(setup: Setup) {
    deny_one_of_two_topics(setup, false);
}

/// Without Read, its partitions are assigned and cannot be fetched. Without Describe, it is hidden.
fn deny_one_of_two_topics(setup: Setup, may_describe: bool) {
    let broker = SecuredBroker::shared();
    let scene = Scene::on(broker, 1);
    // Rights go by prefix, and one fresh name can begin with another.
    let denied = broker.named_topic(&format!("denied.{}.topic", fresh_name()), 1);
    broker.allow(Right::ReadGroup, scene.group.id());
    broker.allow(Right::ReadTopic, scene.topic.name());
    if may_describe {
        broker.allow(Right::DescribeTopic, denied.name());
    }
    scene.topic.produce(0, 3);
    denied.produce(0, 3);
    let routes = [&scene.topic, &denied].map(|topic| Route::new::<Gapless>(topic.name()));
    let group = routes.into_iter().fold(ConsumerGroup::new(scene.group.id()), ConsumerGroup::route);
    let config = setup.configure(Access::as_guest().config().stall_after(millis(500)));
    let began = Instant::now();
    let member = Member::start(App::new(Routes::new().consumer_group(group)).config(config));

    member.wait_for_client_error(&[denied.name(), "authorization failed", "Read to consume"]);
    scene.group.wait_for_offsets(&scene.topic, &[3]);
    let is_named = || {
        let health = member.handle().health();
        health.problems().iter().any(|it| it.topic() == Some(denied.name()))
    };
    let others = || {
        let health = member.handle().health();
        let topics = health.problems().iter().filter_map(|it| it.topic().map(str::to_owned));
        Vec::from_iter(topics.filter(|topic| topic != denied.name()))
    };
    eventually_eq("what health names", (true, vec![]), || (is_named(), others()));
    // librdkafka tells of a denial once, and the runtime keeps asking.
    throughout(millis(6000), || assert!(is_named()));
    assert_few_repeats(member.client_errors(), began);
    assert_eq!(scene.group.offsets(&denied), [0]);

    broker.allow(Right::ReadTopic, denied.name());
    for topic in [&scene.topic, &denied] {
        scene.group.wait_for_offsets(topic, &[3]);
    }
    member.wait_for_good_health();
}

#[test]
fn each_right_that_a_transactional_route_lacks_is_named_and_the_listed_ones_are_enough() {
    let broker = SecuredBroker::shared();
    let scene = Scene::on(broker, 1);
    let copies = broker.named_topic(&copy_topic(scene.topic.name()), 1);
    broker.allow(Right::ReadTopic, scene.topic.name());
    scene.topic.produce(0, 1);
    let app = Access::as_guest().app(&scene).route(RouteOptions::transactional);
    let member =
        app.consume(|mut call, batch| Box::pin(async move { call.copy_all(batch).await })).start();
    let wait_for_failure = |fix: &str| {
        eventually(fix, || {
            let failures = member.failures();
            failures.iter().any(|it| it.to_string().contains(fix)).then_some(()).ok_or(failures)
        });
    };

    member.wait_for_client_error(&[scene.group.id(), "Read on the group"]);
    broker.allow(Right::ReadGroup, scene.group.id());
    wait_for_failure("Write on the transactional ids");
    broker.allow(Right::WriteTransactionalId, "karafka:");
    wait_for_failure("Topic authorization failed");
    broker.allow(Right::WriteTopic, copies.name());

    scene.group.wait_for_offsets(&scene.topic, &[1]);
    eventually_eq("the copies", 1, || copies.read_committed(0).len());
}

#[test]
fn a_send_and_a_command_name_the_topic_that_they_are_denied() {
    let (access, topic) = (Access::as_guest(), SecuredBroker::shared().topic(1));
    let producer = Producer::new(&access.config()).unwrap();
    let error = block_on(producer.send(Record::new(topic.name()))).unwrap_err().to_string();
    assert!(error.contains(topic.name()) && error.contains("ACL"), "{error}");

    let (code, stderr) = access.run(&["schedules"]);
    assert_eq!(code, Some(1), "{stderr}");
    assert!(stderr.contains("-reminders") && stderr.contains("an ACL on the topic"), "{stderr}");
}
