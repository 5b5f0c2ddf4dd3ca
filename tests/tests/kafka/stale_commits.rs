//! Commits that are out of date when they reach the broker.

use std::time::Duration;

use karafka::{Event, Record};
use karafka_tests::{Request, eventually, throughout};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::support::{Journal, Member, NEVER, Scene, Setup, TestApp, millis};

/// A member whose commit of one message has reached the broker after its commit of two.
fn overtaken(interval: Duration) -> (Scene, Member) {
    let mut scene = Scene::new(1);
    let proxy = scene.start_proxy();
    let first = proxy.hold(Request::NextOffsets);
    let member = (scene.app().config(move |config| config.commit_interval(interval)))
        .consume(|call, batch| {
            Box::pin(async move {
                call.finish(batch.first())?;
                Ok(call.ctx.commit().await?)
            })
        })
        .start();
    let stored = |event: &Event| match event {
        Event::Committed { offset, .. } if *offset > 0 => Some(*offset),
        _ => None,
    };
    scene.topic.produce(0, 1);
    first.wait_for_catch();
    throughout(millis(1100), || assert!(member.events(stored).is_empty()));
    first.cut();
    member.wait_for_events("the repeated commit", 1, stored);
    scene.topic.produce(0, 1);
    member.wait_for_events("the second commit", 1, |event| stored(event).filter(|&it| it == 2));
    first.release();
    first.wait_for_answers();
    (scene, member)
}

#[test]
fn the_next_round_repairs_what_a_late_commit_undid() {
    let (scene, _member) = overtaken(millis(200));
    scene.group.wait_for_no_lag(&scene.topic);
}

#[test]
fn a_stop_repairs_what_a_late_commit_undid() {
    let (scene, member) = overtaken(NEVER);
    assert_eq!(scene.group.offsets(&scene.topic), [1]);
    member.stop();
    scene.group.wait_for_no_lag(&scene.topic);
}

/// Only a mock refuses a member's epoch on demand.
#[test]
fn a_commit_that_is_refused_as_stale_is_retried_and_costs_no_assignment() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("orders", 1, 1).unwrap();
    let stale = RDKafkaRespErr::RD_KAFKA_RESP_ERR_STALE_MEMBER_EPOCH;
    cluster.request_errors(RDKafkaApiKey::OffsetCommit, &[stale; 3]);
    let member = TestApp::new(&cluster.bootstrap_servers(), "billing", "orders", Journal::new())
        .setup(Setup::CONSUMER_PROTOCOL)
        .config(|config| config.commit_interval(NEVER))
        .consume(|call, batch| {
            Box::pin(async move {
                call.finish(batch.first())?;
                Ok(call.ctx.commit().await?)
            })
        })
        .start();
    let producer = member.handle().producer().clone();
    member.run(async move { producer.send(Record::new("orders").payload("0")).await }).unwrap();

    let stored = member.wait_for_events("the answers", 4, |event| match event {
        Event::CommitFailed { routine: true, .. } => Some(None),
        Event::Committed { offset, .. } => Some(Some(*offset)),
        _ => None,
    });
    assert_eq!(stored, [None, None, None, Some(1)]);
    assert_eq!(member.revocations(), []);
}

#[test]
fn a_handover_does_not_sit_out_the_wait_after_stale_commits() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("orders", 2, 1).unwrap();
    let stale = RDKafkaRespErr::RD_KAFKA_RESP_ERR_STALE_MEMBER_EPOCH;
    cluster.request_errors(RDKafkaApiKey::OffsetCommit, &[stale; 100]);
    let app = || {
        TestApp::new(&cluster.bootstrap_servers(), "billing", "orders", Journal::new())
            .setup(Setup::CONSUMER_PROTOCOL)
            .config(|config| {
                config.kafka("retry.backoff.max.ms", 60_000).drain_timeout(millis(5000))
            })
    };
    let member = app().start();
    let producer = member.handle().producer().clone();
    let records = [0, 1].map(|partition| Record::new("orders").partition(partition).payload("0"));
    member.run(async move { producer.send_all(records).await }).unwrap();
    // By the tenth request, the wait has doubled to 10 s. One partition may miss the first ones.
    eventually("ten refused requests, with both partitions", || {
        let refused = member.events(|event| match event {
            Event::CommitFailed { partition, .. } => Some(partition.partition()),
            _ => None,
        });
        let counts = [0, 1].map(|partition| refused.iter().filter(|&&it| it == partition).count());
        let is_enough = !counts.contains(&0) && counts.iter().any(|&count| count >= 10);
        is_enough.then_some(()).ok_or(counts)
    });
    cluster.clear_request_errors(RDKafkaApiKey::OffsetCommit);

    let _newcomer = app().start();

    let next = member.wait_for_events("a commit or the handover", 1, |event| match event {
        Event::Committed { .. } | Event::Revoked { .. } => Some(event.clone()),
        _ => None,
    });
    assert!(matches!(next[0], Event::Committed { offset: 1, .. }), "{next:?}");
}
