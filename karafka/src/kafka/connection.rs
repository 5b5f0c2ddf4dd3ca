//! One librdkafka client, as a group member and as a fetcher.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::fetcher::KafkaFetcher;
use super::member::Member;
use super::setup::{MemberSetup, Subscribed};
use super::topic_ids::TopicIds;
use crate::client::{ClientError, ConsumerClient};
use crate::cluster::{Connection, Connector, Fetcher, GroupMember, Transactions, Wake};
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
        let wake_for_events = wake.clone();
        let client =
            Arc::new(ConsumerClient::new(&setup.consumer, topics, move || wake_for_events())?);
        let fetcher = KafkaFetcher::new(setup.clone(), client.clone(), wake.clone());
        let member = Member::new(setup, &client, &self.topic_ids, fetcher.paused(), wake)?;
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

    fn close(mut self: Box<Self>, patience: Duration) {
        let (freed, is_freed) = mpsc::channel();
        self.client.1 = Some(freed);
        drop(self);
        let _ = is_freed.recv_timeout(patience);
    }

    #[cfg(feature = "fault-injection")]
    fn raise_fatal_error(&self) {
        self.client.0.raise_fatal_error();
    }
}

impl GroupMember for KafkaConnection {
    fn send(&mut self, #[allow(unused_mut)] mut request: GroupRequest, now: Instant) {
        match &mut request {
            // librdkafka has paused all partitions for the rebalance, and may resume them at
            // offsets that were already delivered.
            GroupRequest::Assign(_) | GroupRequest::Unassign(_) => self.fetcher.restart_all(),
            #[cfg(feature = "fault-injection")]
            GroupRequest::Commit(commits) if super::faults::commits_early() => {
                for (partition, commit) in commits {
                    commit.offset += i64::from(self.fetcher.has_fetched(partition, commit.offset));
                }
            }
            _ => {}
        }
        // A partition that no route reads has no queue, and so can be paused only once assigned.
        let unread = match &request {
            GroupRequest::Assign(partitions) => self.fetcher.without_queue(partitions),
            _ => Vec::new(),
        };
        self.member.send(request, now);
        if !unread.is_empty() {
            self.client.0.pause(&unread);
        }
    }

    fn poll(&mut self, now: Instant) -> Option<GroupResponse> {
        self.member.poll(now)
    }
}

impl Fetcher for KafkaConnection {
    fn steer(&mut self, request: FetchRequest, _: Instant) {
        if let Err(error) = self.fetcher.steer(request) {
            self.member.break_down(error);
        }
    }

    fn readable(&mut self, now: Instant) -> Vec<AssignmentId> {
        self.fetcher.readable(now)
    }

    fn read(&mut self, id: AssignmentId, credit: Credit, _: Instant) -> Read {
        self.fetcher.read(id, credit)
    }

    fn flush(&mut self, now: Instant) -> Option<Instant> {
        self.fetcher.flush(now)
    }

    fn high_watermark(&self, id: AssignmentId) -> Option<i64> {
        self.fetcher.high_watermark(id)
    }
}
