//! A librdkafka client as a group member, with the fetcher of its partitions.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::member::Member;
use super::setup::{MemberSetup, Subscribed};
use super::topic_ids::TopicIds;
use crate::client::{ClientError, ConsumerClient, for_member};
use crate::cluster::{Connection, Connector, Fetcher, GroupMember, Transactions, Wake};
use crate::fetch::{Hooks, KafkaFetcher};
use crate::machine::listener::protocol::{
    AssignmentId, ConnectionError, Credit, FetchRequest, GroupRequest, GroupResponse, Read,
};
use crate::sync::{Detached, lock};

pub(crate) struct KafkaConnector {
    setup: Arc<MemberSetup>,
    topic_ids: Arc<Mutex<TopicIds>>,
}

impl KafkaConnector {
    pub fn new(setup: MemberSetup) -> Self {
        Self { setup: Arc::new(setup), topic_ids: Arc::default() }
    }

    fn open(&self, wake: Wake) -> Result<KafkaConnection, ClientError> {
        let setup = &self.setup;
        let topics = setup.subscribed.iter().map(Subscribed::for_broker);
        let (wake_for_events, wake_for_records, reporter) =
            (wake.clone(), wake.clone(), setup.clone());
        let hooks = Hooks {
            wake: Box::new(move || wake_for_records()),
            report: Box::new(move |subject, error| reporter.report_problem(subject, error)),
        };
        let fetcher = KafkaFetcher::start(&setup.consumer, setup.budget.clone(), hooks)?;
        fetcher.shared().expect_topics(lock(&self.topic_ids).known());
        let properties = for_member(&setup.consumer);
        let client = Arc::new(ConsumerClient::new(&properties, topics, move || wake_for_events())?);
        let member = Member::new(setup, &client, &self.topic_ids, fetcher.shared(), wake)?;
        Ok(KafkaConnection { fetcher, member, client: Detached::new((client, None)) })
    }
}

impl Connector for KafkaConnector {
    fn connect(&self, wake: Wake) -> Result<Box<dyn Connection>, ConnectionError> {
        match self.open(wake) {
            Ok(connection) => Ok(Box::new(connection)),
            Err(error) => Err(self.setup.connection_error(error)),
        }
    }

    /// Forgets the topic ids, so that a topic recreated during the stop is not reported now.
    fn start_afresh(&self) {
        *lock(&self.topic_ids) = TopicIds::default();
    }
}

struct KafkaConnection {
    fetcher: KafkaFetcher,
    member: Member,
    /// Destroying a client blocks, so this is its last reference, which another thread drops. The
    /// sender is dropped after it, which wakes `close`.
    client: Detached<(Arc<ConsumerClient>, Option<mpsc::Sender<()>>)>,
}

impl Connection for KafkaConnection {
    fn transactions(&self) -> Arc<dyn Transactions> {
        self.member.transactions()
    }

    fn close(mut self: Box<Self>, timeout: Duration) {
        let (freed, is_freed) = mpsc::channel();
        self.client.1 = Some(freed);
        drop(self);
        let _ = is_freed.recv_timeout(timeout);
    }

    #[cfg(feature = "fault-injection")]
    fn raise_fatal_error(&self) {
        self.client.0.raise_fatal_error();
    }
}

impl GroupMember for KafkaConnection {
    fn send(&mut self, request: GroupRequest, now: Instant) {
        self.member.send(request, now);
    }

    fn poll(&mut self, now: Instant) -> Option<GroupResponse> {
        match self.fetcher.take_recreation() {
            Ok(false) => {}
            Ok(true) => self.member.send(GroupRequest::CheckTopics, now),
            Err(error) => self.member.break_down(error),
        }
        self.member.poll(now)
    }
}

impl Fetcher for KafkaConnection {
    fn control(&mut self, request: FetchRequest, now: Instant) {
        self.fetcher.control(request, now);
    }

    fn readable(&mut self, now: Instant) -> Vec<AssignmentId> {
        self.fetcher.readable(now)
    }

    fn read(&mut self, id: AssignmentId, credit: Credit, now: Instant) -> Read {
        self.fetcher.read(id, credit, now)
    }

    fn flush(&mut self, now: Instant) -> Option<Instant> {
        self.fetcher.flush(now).into_iter().chain(self.member.next_deadline()).min()
    }

    fn high_watermark(&self, id: AssignmentId) -> Option<i64> {
        self.fetcher.high_watermark(id)
    }
}
