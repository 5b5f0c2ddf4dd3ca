//! A listener's connection to a cluster in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::broker::MemoryCluster;
use super::group::{MemberId, Subscription};
use super::network::Traffic;
use super::producer::MemoryTransactions;
use super::topics::{Log, Topics};
use crate::chunk::{ChunkBuilder, Source};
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
    /// The listener knows that it is readable.
    is_announced: bool,
    /// When the next response arrives. `None` while it is stopped.
    ready_at: Option<Instant>,
}

impl Fetch {
    fn log<'a>(&self, topics: &'a Topics) -> &'a Log {
        topics.log(self.source.partition().topic(), self.source.partition().partition())
    }

    /// When it has something to read, unless it is stopped or at the end.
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
    fn control(&mut self, request: FetchRequest, now: Instant) {
        match request {
            FetchRequest::Add { id, source, .. } => {
                let (next, has_told_end, is_announced, ready_at) = Default::default();
                self.fetches
                    .insert(id, Fetch { source, next, has_told_end, is_announced, ready_at });
            }
            FetchRequest::Start(id, offset) => {
                let ready_at = Some(now + self.cluster.lock().network.delay(Traffic::Fetch));
                let fetch = self.fetches.get_mut(&id).expect("it was added");
                (fetch.next, fetch.has_told_end, fetch.ready_at) = (offset, false, ready_at);
                fetch.is_announced = false;
            }
            FetchRequest::Stop(id) => {
                self.fetches.get_mut(&id).expect("it was added").ready_at = None
            }
            FetchRequest::Remove(ids) => self.fetches.retain(|id, _| !ids.contains(id)),
        }
    }

    fn readable(&mut self, now: Instant) -> Vec<AssignmentId> {
        let topics = &self.cluster.lock().topics;
        let due = self
            .fetches
            .iter_mut()
            .filter(|(_, it)| it.readable_at(topics).is_some_and(|at| at <= now));
        due.filter_map(|(&id, it)| (!std::mem::replace(&mut it.is_announced, true)).then_some(id))
            .collect()
    }

    fn read(&mut self, id: AssignmentId, mut credit: Credit, now: Instant) -> Read {
        let broker = &mut *self.cluster.lock();
        let Some(fetch) = self.fetches.get_mut(&id) else { return Read::default() };
        fetch.is_announced = false;
        if fetch.readable_at(&broker.topics).is_none_or(|at| at > now) {
            return Read::default();
        }
        let log = fetch.log(&broker.topics);
        if fetch.next > log.end {
            fetch.ready_at = None;
            return Read { items: vec![Fetched::Truncated(0..fetch.next)], may_have_more: false };
        }
        let (records, mut chunk, mut too_large) =
            (log.from(fetch.next), ChunkBuilder::default(), None);
        for record in records.iter().take(broker.network.fetch_size()) {
            chunk.push(record.parts(), &fetch.source, |size| {
                too_large = (!credit.spend(size)).then_some(size);
                too_large.is_none()
            });
            if too_large.is_some() {
                break;
            }
        }

        let (mut items, mut count) = (Vec::new(), 0);
        if let Some(run) = chunk.build(now, &fetch.source) {
            (fetch.next, fetch.has_told_end, count) = (run.last_offset() + 1, false, run.len());
            items.push(Fetched::Messages(run));
        }
        if let Some(size) = too_large {
            items.push(Fetched::TooLarge(size));
        } else if let Some(next) = records.get(count) {
            items.extend((next.offset > fetch.next).then_some(Fetched::Passed(next.offset)));
            fetch.next = next.offset;
        } else {
            (fetch.next, fetch.has_told_end) = (log.end, true);
            items.push(Fetched::End(log.end));
        }
        let delay = broker.network.delay(Traffic::Fetch);
        fetch.ready_at = Some(now + delay);
        fetch.is_announced = delay.is_zero() && !fetch.has_told_end;
        Read { items, may_have_more: fetch.is_announced }
    }

    fn flush(&mut self, _: Instant) -> Option<Instant> {
        let topics = &self.cluster.lock().topics;
        self.fetches
            .values()
            .filter(|it| !it.is_announced)
            .filter_map(|it| it.readable_at(topics))
            .min()
    }

    fn high_watermark(&self, id: AssignmentId) -> Option<i64> {
        Some(self.fetches.get(&id)?.log(&self.cluster.lock().topics).end)
    }
}
