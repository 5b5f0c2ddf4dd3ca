//! A listener's connection to a cluster in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::broker::MemoryCluster;
use super::group::{MemberId, Subscription};
use super::network::Traffic;
use super::producer::MemoryTransactions;
use super::topics::{Log, Topics};
use super::written::Written;
use crate::chunk::{Chunk, Source};
use crate::cluster::{Connection, Connector, Fetcher, GroupMember, Transactions, Wake};
use crate::machine::listener::protocol::{
    AssignmentId, ConnectionError, Credit, FetchRequest, Fetched, GroupRequest, GroupResponse, Read,
};

pub(crate) struct MemoryConnector {
    pub cluster: MemoryCluster,
    pub group: Arc<str>,
    pub subscription: Subscription,
}

impl MemoryConnector {
    pub fn join(&self, wake: Wake) -> MemoryConnection {
        let id = self.cluster.lock().join(&self.group, self.subscription.clone(), wake);
        MemoryConnection { cluster: self.cluster.clone(), id, fetches: BTreeMap::new() }
    }
}

impl Connector for MemoryConnector {
    fn connect(&self, wake: Wake) -> Result<Box<dyn Connection>, ConnectionError> {
        Ok(Box::new(self.join(wake)))
    }
}

pub(crate) struct MemoryConnection {
    cluster: MemoryCluster,
    id: MemberId,
    fetches: BTreeMap<AssignmentId, Fetch>,
}

struct Fetch {
    source: Arc<Source>,
    next: i64,
    has_told_end: bool,
    /// When the next response arrives. `None` while it is paused.
    ready_at: Option<Instant>,
}

impl Fetch {
    fn log<'a>(&self, topics: &'a Topics) -> &'a Log {
        topics.log(self.source.partition().topic(), self.source.partition().partition())
    }

    /// When it has something to read, unless it is paused or at the end.
    fn readable_at(&self, topics: &Topics) -> Option<Instant> {
        self.ready_at.filter(|_| !self.has_told_end || self.next != self.log(topics).end)
    }
}

impl MemoryConnection {
    #[cfg(test)]
    pub fn member_id(&self) -> MemberId {
        self.id
    }
}

impl Connection for MemoryConnection {
    fn transactions(&self) -> Arc<dyn Transactions> {
        Arc::new(MemoryTransactions(self.cluster.clone()))
    }

    fn close(self: Box<Self>, _: Duration) {}
}

impl Drop for MemoryConnection {
    fn drop(&mut self) {
        self.cluster.lock().disconnect(self.id);
    }
}

impl GroupMember for MemoryConnection {
    fn send(&mut self, request: GroupRequest, now: Instant) {
        self.cluster.lock().send(self.id, request, now);
    }

    fn poll(&mut self, _: Instant) -> Option<GroupResponse> {
        self.cluster.lock().receive(self.id)
    }
}

impl Fetcher for MemoryConnection {
    fn steer(&mut self, request: FetchRequest, now: Instant) {
        match request {
            FetchRequest::Add(id, source) => {
                self.fetches
                    .insert(id, Fetch { source, next: 0, has_told_end: false, ready_at: None });
            }
            FetchRequest::Start(id, offset) => {
                let ready_at = Some(now + self.cluster.lock().network.delay(Traffic::Fetch));
                let fetch = self.fetches.get_mut(&id).expect("it was added");
                (fetch.next, fetch.has_told_end, fetch.ready_at) = (offset, false, ready_at);
            }
            FetchRequest::Pause(id) => {
                self.fetches.get_mut(&id).expect("it was added").ready_at = None
            }
            FetchRequest::Remove(ids) => self.fetches.retain(|id, _| !ids.contains(id)),
        }
    }

    fn readable(&mut self, now: Instant) -> Vec<AssignmentId> {
        let topics = &self.cluster.lock().topics;
        let is_readable = |fetch: &Fetch| fetch.readable_at(topics).is_some_and(|at| at <= now);
        self.fetches.iter().filter(|(_, fetch)| is_readable(fetch)).map(|(&id, _)| id).collect()
    }

    fn read(&mut self, id: AssignmentId, mut credit: Credit, now: Instant) -> Read {
        let (broker, fetch) = (&mut *self.cluster.lock(), self.fetches.get_mut(&id));
        let is_readable =
            |it: &&mut Fetch| it.readable_at(&broker.topics).is_some_and(|at| at <= now);
        let Some(fetch) = fetch.filter(is_readable) else { return Read::default() };
        let log = fetch.log(&broker.topics);
        if fetch.next > log.end {
            return Read { items: vec![Fetched::Truncated(0)], may_have_more: false };
        }
        let (records, most) = (log.from(fetch.next), broker.network.fetch_size());
        let mut messages = Vec::from_iter(records.iter().take(most).map(Written::parts));
        let sizes = Vec::from_iter(messages.iter().map(|it| fetch.source.footprint(it)));
        messages.truncate(sizes.iter().take_while(|&&size| credit.spend(size)).count());

        let mut items = Vec::new();
        if let Some(last) = messages.last() {
            (fetch.next, fetch.has_told_end) = (last.offset + 1, false);
            items.push(Fetched::Messages(Chunk::copy(&messages, now, &fetch.source)));
        }
        if let Some(&size) = sizes.get(messages.len()) {
            items.push(Fetched::TooLarge(size));
        } else if let Some(next) = records.get(messages.len()) {
            items.extend((next.offset > fetch.next).then_some(Fetched::Passed(next.offset)));
            fetch.next = next.offset;
        } else {
            (fetch.next, fetch.has_told_end) = (log.end, true);
            items.push(Fetched::End(log.end));
        }
        let delay = broker.network.delay(Traffic::Fetch);
        fetch.ready_at = Some(now + delay);
        Read { items, may_have_more: delay.is_zero() && !fetch.has_told_end }
    }

    fn flush(&mut self, _: Instant) -> Option<Instant> {
        let topics = &self.cluster.lock().topics;
        self.fetches.values().filter_map(|fetch| fetch.readable_at(topics)).min()
    }

    fn high_watermark(&self, id: AssignmentId) -> Option<i64> {
        Some(self.fetches.get(&id)?.log(&self.cluster.lock().topics).end)
    }
}
