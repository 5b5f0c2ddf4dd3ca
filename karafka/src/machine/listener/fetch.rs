//! Back-pressure for one partition: when its fetch runs, and how much each read may bring.

use std::time::{Duration, Instant};

use super::context::{Action, Context};
use super::protocol::{AssignmentId, Credit, FetchFailure, FetchRequest, Fetched};
use super::read_ahead::ReadAhead;
use crate::event::Event;
use crate::machine::{self, FetchId, Partition, Reservation};

const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Flow {
    /// There is nothing to fetch.
    #[default]
    Off,
    /// It is to be started at this time.
    Due(Instant),
    On,
    /// It waits for memory.
    Full,
}

/// Methods that take `received` are given all the bytes that the listener has read so far.
#[derive(Debug, Default)]
pub(super) struct Fetch {
    flow: Flow,
    /// What the fetcher was last told.
    is_started: bool,
    /// Identifies the coordinator's fetch request that this serves.
    fetch_id: FetchId,
    /// The offset to fetch next.
    next: i64,
    /// It fetches from the earliest offset, and nothing has arrived yet.
    from_start: bool,
    /// The last EOF offset given to the coordinator. A fetcher repeats it after each start.
    last_end: Option<i64>,
    /// A stuck partition borrows no memory.
    is_stuck: bool,
    failure: Option<FetchFailure>,
    read_ahead: ReadAhead,
    /// The size of the message that there was no room for.
    too_large: usize,
}

impl Fetch {
    pub fn begin(&mut self, fetch: machine::Fetch, now: Instant) {
        (self.fetch_id, self.next, self.from_start) =
            (fetch.fetch_id, fetch.offset, fetch.from_start);
        (self.flow, self.last_end) = (Flow::Due(now), None);
        self.read_ahead.forget_restart();
    }

    pub fn end(&mut self) {
        self.flow = Flow::Off;
    }

    pub fn set_stuck(&mut self, is_stuck: bool) {
        self.is_stuck = is_stuck;
    }

    pub fn is_full(&self) -> bool {
        self.flow == Flow::Full
    }

    pub fn is_denied(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.is_denied)
    }

    /// `None` unless it is running.
    pub fn credit(&self, reservation: &Reservation) -> Option<Credit> {
        (self.flow == Flow::On).then(|| Credit {
            bytes: reservation.room(!self.is_stuck),
            admits_any_first: reservation.held() == 0,
        })
    }

    /// Passes on what a read with this credit has brought.
    pub fn take(
        &mut self,
        items: Vec<Fetched>,
        credit: Credit,
        partition: &impl Partition,
        received: &mut u64,
        cx: &mut Context,
    ) {
        if !items.is_empty() {
            self.read_ahead.note_arrival(credit.admits_any_first, *received);
            (self.failure, self.too_large) = (None, 0);
        }
        let (fetch_id, now) = (self.fetch_id, cx.now);
        for item in items {
            match item {
                Fetched::Messages(run) => {
                    *received += run.chunk.footprint() as u64;
                    self.come_to(run.last_offset().saturating_add(1));
                    partition.update(|coordinator, now| coordinator.fetched(fetch_id, run, now));
                }
                Fetched::Passed(offset) => {
                    self.come_to(offset);
                    partition.update(|coordinator, _| coordinator.passed(fetch_id, offset));
                }
                Fetched::End(offset) => {
                    self.come_to(offset);
                    if self.last_end.replace(offset) != Some(offset) {
                        partition.update(|it, now| it.reached_end(fetch_id, offset, now));
                    }
                }
                Fetched::Removed(_) if self.from_start => {}
                Fetched::Removed(offsets) => {
                    cx.report(Event::RetentionGap { partition: partition.id().clone(), offsets });
                }
                Fetched::TooLarge(size) => (self.flow, self.too_large) = (Flow::Full, size),
                Fetched::Truncated(offset) => {
                    self.flow = Flow::Off;
                    partition.update(|it, now| it.reset(fetch_id, self.next, offset, now));
                }
                Fetched::Failed(failure) => {
                    (self.flow, self.failure) =
                        (Flow::Due(now + WAIT_AFTER_FAILURE), Some(failure));
                }
            }
        }
    }

    fn come_to(&mut self, offset: i64) {
        (self.next, self.from_start) = (offset, false);
    }

    /// Pauses once the partition holds enough to keep its consumers busy.
    pub fn pause_if_enough(&mut self, partition: &impl Partition) {
        if self.flow == Flow::On
            && partition.reservation().held() >= self.read_ahead.bytes()
            && partition.inspect(|coordinator| coordinator.has_enough_queued())
        {
            self.flow = Flow::Full;
        }
    }

    /// Starts or pauses the fetcher, as the partition's memory allows. Returns whether the fetch
    /// waits for something that causes no wake-up, so that this must be called again soon.
    pub fn steer(
        &mut self,
        id: AssignmentId,
        partition: &impl Partition,
        received: u64,
        cx: &mut Context,
    ) -> bool {
        if self.flow == Flow::Full && self.has_room_again(partition) {
            self.flow = Flow::Due(cx.now);
            self.read_ahead.restart_after_pause(received);
        }
        match self.flow {
            Flow::On => {}
            Flow::Due(at) if at <= cx.now => {
                (self.flow, self.is_started) = (Flow::On, true);
                cx.act(Action::Fetch(FetchRequest::Start(id, self.next)));
            }
            _ if std::mem::take(&mut self.is_started) => {
                cx.act(Action::Fetch(FetchRequest::Pause(id)));
            }
            _ => {}
        }
        matches!(self.flow, Flow::Due(_)) || self.is_starved(partition.reservation())
    }

    /// Whether there is room for enough to be worth a fetch.
    fn has_room_again(&self, partition: &impl Partition) -> bool {
        let (held, reservation) = (partition.watch_memory(), partition.reservation());
        let room = reservation.room(!self.is_stuck);
        let low_water = self.read_ahead.bytes() / 2;
        room > low_water.min(reservation.share() / 2)
            && (held == 0 || room >= self.too_large)
            && (held <= low_water || partition.inspect(|coordinator| coordinator.needs_messages()))
    }

    /// Whether it waits for memory while holding none, so that only other partitions can help.
    fn is_starved(&self, reservation: &Reservation) -> bool {
        self.flow == Flow::Full && reservation.held() == 0
    }

    /// Why messages that may be there do not arrive.
    pub fn problem(&self, reservation: &Reservation) -> Option<&str> {
        match &self.failure {
            Some(failure) => Some(&failure.cause),
            None if self.is_starved(reservation) => {
                Some("other partitions hold all of `max_buffered`")
            }
            None if self.flow == Flow::On && self.last_end.is_none_or(|end| end < self.next) => {
                Some("the partition's broker does not answer fetches")
            }
            None => None,
        }
    }
}
