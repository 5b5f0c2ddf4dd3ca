//! A commit that is refused for a stale member epoch. Only a mock does that on demand.

use karafka::{Event, Record};
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::support::{Journal, NEVER, Setup, TestApp};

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
