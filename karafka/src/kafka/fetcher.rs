//! Reads partitions from librdkafka, which gives each a queue of its own.
//!
//! A queue is always emptied at once, and back-pressure is a pause. Left in librdkafka, a message
//! would take three times the memory, pin its whole fetch response, and escape the budget.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::setup::MemberSetup;
use crate::chunk::{Chunk, Parts, Source};
use crate::client::{ClientError, Code, ConsumerClient, Entry, Item, Queue};
use crate::cluster::Wake;
use crate::event::PartitionId;
use crate::machine::listener::protocol::{
    AssignmentId, Credit, FetchFailure, FetchRequest, Fetched, Read,
};
use crate::sync::lock;

/// A chunk's memory is freed as a whole, so it is kept small.
const CHUNK_BYTES: usize = 1 << 20;
/// librdkafka refuses a seek right after an assignment, and does not signal when it is ready.
const SEEK_AGAIN_AFTER: Duration = Duration::from_millis(10);
const POSITIONS_INTERVAL: Duration = Duration::from_millis(500);

/// The partitions that have been fetched from, and are paused now.
pub(super) type Paused = Arc<Mutex<Vec<PartitionId>>>;

pub(super) struct KafkaFetcher {
    fetches: BTreeMap<AssignmentId, Fetch>,
    /// The partitions with a start or a pause that `flush` has yet to pass to librdkafka.
    changed: BTreeSet<AssignmentId>,
    seek_again_at: Option<Instant>,
    /// The partitions whose queue has become non-empty. Locked under librdkafka's queue lock.
    ready: Arc<Mutex<Vec<AssignmentId>>>,
    paused: Paused,
    next_positions: Instant,
    wake: Wake,
    setup: Arc<MemberSetup>,
    /// Declared last, since the queues must be gone before it.
    client: Arc<ConsumerClient>,
}

struct Fetch {
    queue: Queue,
    source: Arc<Source>,
    state: State,
    /// The offset to deliver next; negative before the first start.
    next: i64,
    /// librdkafka's position, if that has been seen to lie beyond the last message.
    passed: Option<i64>,
    /// As librdkafka last knew it; negative before a fetch.
    high_watermark: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Paused,
    /// Waiting for its seek. Anything queued until then is stale.
    Starting,
    Running,
}

impl KafkaFetcher {
    pub fn new(setup: Arc<MemberSetup>, client: Arc<ConsumerClient>, wake: Wake) -> Self {
        let (fetches, changed, seek_again_at, ready, paused) = Default::default();
        let next_positions = Instant::now();
        Self { fetches, changed, seek_again_at, ready, paused, next_positions, wake, setup, client }
    }

    pub fn paused(&self) -> Paused {
        self.paused.clone()
    }

    pub fn without_queue(&self, partitions: &[PartitionId]) -> Vec<Entry> {
        let open = BTreeSet::from_iter(self.fetches.values().map(|it| &it.source.partition));
        partitions.iter().filter(|it| !open.contains(it)).map(|it| Entry::at(it, 0)).collect()
    }

    pub fn steer(&mut self, request: FetchRequest) -> Result<(), ClientError> {
        match request {
            FetchRequest::Add(id, source) => {
                let (ready, wake, partition) =
                    (self.ready.clone(), self.wake.clone(), source.partition());
                let queue = self.client.partition_queue(
                    partition.topic(),
                    partition.partition(),
                    move || {
                        lock(&ready).push(id);
                        wake();
                    },
                )?;
                let (state, next, passed, high_watermark) = (State::Paused, -1, None, -1);
                self.fetches
                    .insert(id, Fetch { queue, source, state, next, passed, high_watermark });
            }
            FetchRequest::Start(id, offset) => {
                self.fetches
                    .entry(id)
                    .and_modify(|it| (it.state, it.next) = (State::Starting, offset));
                self.changed.insert(id);
            }
            FetchRequest::Pause(id) => {
                self.fetches.entry(id).and_modify(|fetch| fetch.state = State::Paused);
                self.changed.insert(id);
            }
            FetchRequest::Remove(ids) => {
                let mut removed =
                    Vec::from_iter(ids.iter().filter_map(|id| self.fetches.remove(id)));
                // Nothing may arrive in a queue that nobody reads.
                self.client.pause(&Vec::from_iter(removed.iter().map(Fetch::entry)));
                removed.iter_mut().for_each(Fetch::discard);
            }
        }
        Ok(())
    }

    pub fn restart_all(&mut self) {
        for (&id, fetch) in self.fetches.iter_mut().filter(|(_, it)| it.state == State::Running) {
            fetch.state = State::Starting;
            self.changed.insert(id);
        }
    }

    pub fn readable(&mut self, now: Instant) -> Vec<AssignmentId> {
        let mut ready = std::mem::take(&mut *lock(&self.ready));
        if now >= self.next_positions {
            self.next_positions = now + POSITIONS_INTERVAL;
            ready.extend(self.look_at_positions());
        }
        ready.retain(|id| match self.fetches.get_mut(id) {
            Some(fetch) if fetch.state != State::Running => {
                fetch.discard();
                false
            }
            fetch => fetch.is_some(),
        });
        ready
    }

    /// librdkafka delivers nothing for transaction markers, and no EOF while the log keeps growing,
    /// so only its position shows them. Returns the partitions whose position is past `next`.
    fn look_at_positions(&mut self) -> Vec<AssignmentId> {
        for fetch in self.fetches.values_mut() {
            let partition = fetch.source.partition();
            fetch.high_watermark =
                self.client.watermarks(partition.topic(), partition.partition()).end;
        }
        let paused = self.fetches.values().filter(|it| it.state == State::Paused && it.next >= 0);
        *lock(&self.paused) = paused.map(|fetch| fetch.source.partition().clone()).collect();

        let is_behind = |it: &Fetch| it.state == State::Running && it.next < it.high_watermark;
        let behind = Vec::from_iter(self.fetches.iter_mut().filter(|(_, fetch)| is_behind(fetch)));
        let positions =
            self.client.positions(&Vec::from_iter(behind.iter().map(|it| it.1.entry())));
        let passed = behind.into_iter().zip(positions).filter_map(|((&id, fetch), position)| {
            fetch.passed = Some(position.offset).filter(|&position| position > fetch.next);
            fetch.passed.map(|_| id)
        });
        passed.collect()
    }

    pub fn read(&mut self, id: AssignmentId, mut credit: Credit) -> Read {
        let fetch = self.fetches.get_mut(&id).filter(|fetch| fetch.state == State::Running);
        let Some(Fetch { queue, source, next, passed, .. }) = fetch else { return Read::default() };
        let fetched = queue.read();
        let mut out = Output {
            client: &self.client,
            source,
            next,
            log_start: None,
            items: Vec::new(),
            messages: Vec::with_capacity(fetched.len()),
            bytes: 0,
        };
        if let Some(position) = passed.take() {
            out.come_to(position);
            out.push(Fetched::Passed(position));
        }
        for item in fetched.items() {
            // Whatever is left over is fetched again at the next start.
            let last = match item {
                Item::Message(message) if message.offset >= *out.next => {
                    let size = out.source.footprint(&message);
                    if credit.spend(size) {
                        out.add(message, size);
                        continue;
                    }
                    Fetched::TooLarge(size)
                }
                Item::End(offset) if offset >= *out.next => {
                    out.come_to(offset);
                    out.push(Fetched::End(offset));
                    continue;
                }
                // Under `auto.offset.reset=earliest`, a lower offset is the only sign of a reset.
                Item::End(offset) | Item::Message(Parts { offset, .. }) => {
                    Fetched::Truncated(offset)
                }
                // After some errors, such as a bad checksum, librdkafka skips the records. The next
                // start goes back to where we were, which loses none.
                Item::Error(error) => {
                    let subject = format!("cannot fetch from `{}`", out.source.partition().topic());
                    let error = error.about(&format!(
                        "partition {} at offset {}",
                        out.source.partition().partition(),
                        out.next
                    ));
                    self.setup.report_problem(&subject, &error);
                    let is_denied = error.code == Code::TOPIC_AUTHORIZATION_FAILED;
                    Fetched::Failed(FetchFailure {
                        cause: format!("fetching fails: {error}"),
                        is_denied,
                    })
                }
            };
            out.push(last);
            break;
        }
        out.end_chunk();
        Read { items: out.items, may_have_more: !fetched.emptied_queue() }
    }

    /// Passes all starts and pauses to librdkafka at once, as each call waits for its main thread.
    pub fn flush(&mut self, now: Instant) -> Option<Instant> {
        let may_seek =
            self.seek_again_at.take_if(|at| *at <= now).is_some() || self.seek_again_at.is_none();
        let (mut to_pause, mut to_start) = (Vec::new(), Vec::new());
        self.changed.retain(|&id| match self.fetches.get(&id).map(|fetch| fetch.state) {
            Some(State::Starting) if !may_seek => true,
            Some(State::Starting) => {
                to_start.push(id);
                false
            }
            Some(State::Paused) => {
                to_pause.push(id);
                false
            }
            Some(State::Running) | None => false,
        });
        // A queue wakes its reader only when it stops being empty, and a read may have ended early.
        let entries =
            |ids: &[AssignmentId]| Vec::from_iter(ids.iter().map(|id| self.fetches[id].entry()));
        let (paused, started) = (entries(&to_pause), entries(&to_start));
        self.client.pause(&paused);
        for id in to_pause.iter().chain(&to_start) {
            self.fetches.entry(*id).and_modify(Fetch::discard);
        }
        let failed =
            HashSet::<_>::from_iter(self.client.fetch_from(&started).iter().map(Entry::key));
        for (id, entry) in to_start.into_iter().zip(started) {
            if failed.contains(&entry.key()) {
                self.changed.insert(id);
                self.seek_again_at = Some(now + SEEK_AGAIN_AFTER);
            } else {
                self.fetches
                    .entry(id)
                    .and_modify(|it| (it.state, it.passed) = (State::Running, None));
            }
        }
        self.seek_again_at
    }

    pub fn high_watermark(&self, id: AssignmentId) -> Option<i64> {
        Some(self.fetches.get(&id)?.high_watermark).filter(|&end| end >= 0)
    }

    #[cfg(feature = "fault-injection")]
    pub fn has_fetched(&self, partition: &PartitionId, offset: i64) -> bool {
        self.fetches.values().any(|it| it.source.partition() == partition && offset < it.next)
    }
}

impl Fetch {
    fn entry(&self) -> Entry {
        Entry::at(self.source.partition(), self.next.max(0))
    }

    /// What is left in a queue would pin its fetch responses.
    fn discard(&mut self) {
        while !self.queue.read().emptied_queue() {}
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.discard();
    }
}

/// Copies one read's messages into chunks, in order with its other items.
struct Output<'a, 'm> {
    client: &'a ConsumerClient,
    source: &'a Arc<Source>,
    next: &'a mut i64,
    log_start: Option<i64>,
    items: Vec<Fetched>,
    /// The messages for the next chunk; `bytes` is their size.
    messages: Vec<Parts<'m>>,
    bytes: usize,
}

impl<'m> Output<'_, 'm> {
    #[inline]
    fn add(&mut self, message: Parts<'m>, size: usize) {
        if self.bytes + size > CHUNK_BYTES {
            self.end_chunk();
        }
        self.come_to(message.offset);
        (*self.next, self.bytes) = (message.offset.saturating_add(1), self.bytes + size);
        self.messages.push(message);
    }

    /// Advances to `offset`, and reports the part of a gap that is below the log start offset.
    #[inline]
    fn come_to(&mut self, offset: i64) {
        if offset > *self.next {
            let partition = self.source.partition();
            let ask = || self.client.watermarks(partition.topic(), partition.partition()).start;
            let removed = *self.next..=offset.min(*self.log_start.get_or_insert_with(ask)) - 1;
            if !removed.is_empty() {
                self.push(Fetched::Removed(removed));
            }
            *self.next = offset;
        }
    }

    fn push(&mut self, item: Fetched) {
        self.end_chunk();
        self.items.push(item);
    }

    fn end_chunk(&mut self) {
        if !self.messages.is_empty() {
            let run = Chunk::copy(&self.messages, Instant::now(), self.source);
            self.items.push(Fetched::Messages(run));
            self.messages.clear();
            self.bytes = 0;
        }
    }
}
