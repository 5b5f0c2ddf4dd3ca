//! Moves a partition's messages from librdkafka to its coordinator, as far as the budget allows.
//!
//! A queue is always emptied at once, and back-pressure is a pause. Left in librdkafka, a message
//! would take three times the memory, pin its whole fetch response, and escape the budget.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Listener;
use super::read_ahead::ReadAhead;
use super::slot::Slot;
use crate::chunk::{Chunk, Parts};
use crate::client::{Code, ConsumerClient, Fetched, Item};
use crate::consumer::Host;
use crate::event::Event;
use crate::machine::{Fetch, Ticket};
use crate::worker::Partition;

/// A chunk's memory is freed as a whole, so it is kept small.
const CHUNK_BYTES: usize = 1 << 20;
/// After so many reads of one queue, the other partitions get their turn.
const READS_PER_TURN: usize = 32;
const WAIT_AFTER_ERROR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Flow {
    /// There is nothing to fetch.
    #[default]
    Off,
    /// It is to be started at this time.
    Due(Instant),
    On,
    /// It waits for memory.
    Full,
}

#[derive(Debug, Default)]
pub(super) struct Feed {
    pub flow: Flow,
    /// Whether librdkafka may be fetching. It is paused whenever the flow is not on.
    pub is_fetching: bool,
    /// The offset to fetch next.
    pub next: i64,
    /// The log's end as librdkafka knew it in the last round; negative before a fetch.
    pub log_end: i64,
    /// A stuck partition borrows no memory.
    pub is_stuck: bool,
    /// Why the last fetch failed.
    problem: Option<String>,
    /// That was for want of permission.
    pub is_denied: bool,
    ticket: Ticket,
    from_start: bool,
    /// The end that was last passed on. librdkafka repeats it after each seek.
    last_end: Option<i64>,
    read_ahead: ReadAhead,
    /// The size of the message that there was no room for.
    refused: usize,
}

impl Feed {
    pub fn begin(&mut self, fetch: Fetch, now: Instant) {
        (self.ticket, self.next, self.from_start) = (fetch.ticket, fetch.offset, fetch.from_start);
        (self.flow, self.last_end) = (Flow::Due(now), None);
        self.read_ahead.forget_restart();
    }
}

impl Slot {
    /// Empties the queue. Returns false if it gave way to other partitions before that was done.
    pub fn drain_queue(&mut self, client: &ConsumerClient) -> bool {
        let Self { listener, partition, queue, feed, .. } = self;
        let emptied = (0..READS_PER_TURN).any(|_| {
            let fetched = queue.read();
            if feed.flow == Flow::On && !fetched.emptied_queue() {
                Intake { listener, client, partition, feed, log_start: None }.take(&fetched);
            }
            fetched.emptied_queue()
        });
        if feed.flow == Flow::On
            && partition.reservation().held() >= feed.read_ahead.bytes()
            && partition.inspect(|coordinator| coordinator.is_sated())
        {
            feed.flow = Flow::Full;
        }
        emptied
    }

    /// Makes a full feed due again once there is room for enough to be worth a fetch.
    pub fn refill_if_room(&mut self, now: Instant) {
        if self.feed.flow != Flow::Full {
            return;
        }
        let (held, reservation) = (self.partition.watch_memory(), self.partition.reservation());
        let room = reservation.room(!self.feed.is_stuck);
        let low_water = self.feed.read_ahead.bytes() / 2;
        if room > low_water.min(reservation.share() / 2)
            && (held == 0 || room >= self.feed.refused)
            && (held <= low_water || self.partition.inspect(|coordinator| coordinator.is_hungry()))
        {
            self.feed.flow = Flow::Due(now);
            self.feed.read_ahead.restart_after_pause(self.listener.received.load(Relaxed));
        }
    }

    /// Moves on to the client's position, if that lies beyond the last message.
    pub fn pass_to(&mut self, position: i64, client: &ConsumerClient) {
        let Self { listener, partition, feed, .. } = self;
        if position > feed.next {
            Intake { listener, client, partition, feed, log_start: None }.come_to(position);
            feed.next = position;
            partition.update(|coordinator, _| coordinator.passed(feed.ticket, position));
        }
    }

    /// Why messages that may be there do not arrive.
    pub fn fetch_problem(&self) -> Option<&str> {
        let Feed { flow, problem, last_end, next, .. } = &self.feed;
        match problem {
            Some(problem) => Some(problem),
            None if self.is_starved() => Some("other partitions hold all of `max_buffered`"),
            None if *flow == Flow::On && last_end.is_none_or(|end| end < *next) => {
                Some("the partition's broker does not answer fetches")
            }
            None => None,
        }
    }

    /// Whether it is full although it holds nothing, so that only other partitions can free it.
    pub fn is_starved(&self) -> bool {
        self.feed.flow == Flow::Full && self.partition.reservation().held() == 0
    }
}

/// Passes one read of a queue on.
struct Intake<'a> {
    listener: &'a Listener,
    client: &'a ConsumerClient,
    partition: &'a Arc<Partition>,
    feed: &'a mut Feed,
    log_start: Option<i64>,
}

impl Intake<'_> {
    /// Whatever is left over when the flow ends is fetched again when it restarts.
    fn take(mut self, fetched: &Fetched<'_>) {
        let reservation = self.partition.reservation();
        let mut is_first = reservation.held() == 0;
        let mut room = reservation.room(!self.feed.is_stuck);
        self.feed.read_ahead.note_arrival(is_first, self.listener.received.load(Relaxed));
        (self.feed.problem, self.feed.is_denied, self.feed.refused) = (None, false, 0);

        let (mut messages, mut bytes) = (Vec::with_capacity(fetched.len()), 0);
        for item in fetched.items() {
            if let Item::Message(message) = item
                && message.offset >= self.feed.next
            {
                let size = reservation.source().footprint(&message);
                if size > room && !(is_first && room > 0) {
                    (self.feed.flow, self.feed.refused) = (Flow::Full, size);
                    break;
                }
                if bytes + size > CHUNK_BYTES {
                    self.hand_over(&mut messages);
                    bytes = 0;
                }
                self.come_to(message.offset);
                self.feed.next = message.offset.saturating_add(1);
                (room, bytes, is_first) = (room.saturating_sub(size), bytes + size, false);
                messages.push(message);
            } else {
                self.hand_over(&mut messages);
                self.take_other(item);
                if self.feed.flow != Flow::On {
                    break;
                }
            }
        }
        self.hand_over(&mut messages);
    }

    fn take_other(&mut self, item: Item<'_>) {
        let (ticket, next) = (self.feed.ticket, self.feed.next);
        match item {
            Item::End(offset) if offset >= next => {
                self.come_to(offset);
                self.feed.next = offset;
                if self.feed.last_end.replace(offset) != Some(offset) {
                    self.partition
                        .update(|coordinator, now| coordinator.reached_end(ticket, offset, now));
                }
            }
            Item::End(offset) | Item::Message(Parts { offset, .. }) => {
                self.feed.flow = Flow::Off;
                self.partition
                    .update(|coordinator, now| coordinator.reset(ticket, next, offset, now));
            }
            Item::Error(error) => {
                // After some errors, such as a bad checksum, librdkafka skips the records. Going
                // back to where we were loses none.
                self.feed.flow = Flow::Due(Instant::now() + WAIT_AFTER_ERROR);
                self.feed.problem = Some(format!("fetching fails: {error}"));
                self.feed.is_denied = error.code == Code::TOPIC_AUTHORIZATION_FAILED;
                let subject = format!("cannot fetch from `{}`", self.partition.id().topic());
                self.listener.report_problem(&subject, &error);
            }
        }
    }

    /// Tells a gap that retention made from those of compaction and transactions.
    #[inline]
    fn come_to(&mut self, offset: i64) {
        let from_start = std::mem::take(&mut self.feed.from_start);
        if offset > self.feed.next && !from_start {
            let id = self.partition.id();
            let ask = || self.client.watermarks(id.topic(), id.partition()).start;
            let kept = offset.min(*self.log_start.get_or_insert_with(ask));
            let offsets = self.feed.next..=kept - 1;
            if !offsets.is_empty() {
                self.listener.report(Event::RetentionGap { partition: id.clone(), offsets });
            }
        }
    }

    fn hand_over(&self, messages: &mut Vec<Parts<'_>>) {
        if !messages.is_empty() {
            let run = Chunk::copy(messages, Instant::now(), self.partition.reservation().source());
            self.listener.received.fetch_add(run.chunk.footprint() as u64, Relaxed);
            self.partition
                .update(|coordinator, now| coordinator.fetched(self.feed.ticket, run, now));
            messages.clear();
        }
    }
}
