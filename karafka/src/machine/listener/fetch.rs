//! Back-pressure for one partition: when it is read, and how much each read may bring.

use super::context::{Action, Context};
use super::protocol::{AssignmentId, Credit, FetchFailure, FetchRequest, Fetched};
use crate::event::Event;
use crate::machine::{self, FetchId, Partition, Reservation};

/// How much a partition unpacks ahead of its consumer, if that makes enough messages. The fetcher
/// has the next batches at hand, so little will do.
const READ_AHEAD: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Flow {
    /// There is nothing to fetch.
    #[default]
    Off,
    /// The fetcher has yet to be told where to start.
    Due,
    On,
    /// It waits for memory.
    Full,
}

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
    /// The last EOF offset given to the coordinator. A fetcher repeats it.
    last_end: Option<i64>,
    /// A stuck partition borrows no memory.
    is_stuck: bool,
    failure: Option<FetchFailure>,
    /// The size of the message that there was no room for.
    too_large: usize,
}

impl Fetch {
    pub fn begin(&mut self, fetch: machine::Fetch) {
        (self.fetch_id, self.next, self.from_start) =
            (fetch.fetch_id, fetch.offset, fetch.from_start);
        (self.flow, self.last_end) = (Flow::Due, None);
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

    /// Passes on what a read has brought.
    pub fn take(&mut self, items: Vec<Fetched>, partition: &impl Partition, cx: &mut Context) {
        if !items.is_empty() {
            (self.failure, self.too_large) = (None, 0);
        }
        let fetch_id = self.fetch_id;
        for item in items {
            match item {
                Fetched::Messages(run) => {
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
                Fetched::Truncated(lost) => {
                    self.flow = Flow::Off;
                    partition.update(|coordinator, now| coordinator.truncated(lost, now));
                }
                Fetched::Failed(failure) => self.failure = Some(failure),
            }
        }
        // It waits once the partition holds enough to keep its consumers busy.
        if self.flow == Flow::On
            && partition.reservation().held() >= READ_AHEAD.min(partition.reservation().share())
            && partition.inspect(|coordinator| coordinator.has_enough_queued())
        {
            self.flow = Flow::Full;
        }
    }

    fn come_to(&mut self, offset: i64) {
        (self.next, self.from_start) = (offset, false);
    }

    /// Starts or stops the fetcher. Returns whether the partition was full and is to be read again.
    pub fn advance(
        &mut self,
        id: AssignmentId,
        partition: &impl Partition,
        cx: &mut Context,
    ) -> bool {
        match self.flow {
            Flow::Full if self.has_room_again(partition) => {
                self.flow = Flow::On;
                return true;
            }
            Flow::Due => {
                (self.flow, self.is_started) = (Flow::On, true);
                cx.act(Action::Fetch(FetchRequest::Start(id, self.next)));
            }
            Flow::Off if std::mem::take(&mut self.is_started) => {
                cx.act(Action::Fetch(FetchRequest::Stop(id)));
            }
            Flow::Off | Flow::On | Flow::Full => {}
        }
        false
    }

    /// Whether there is room for enough to be worth a read.
    fn has_room_again(&self, partition: &impl Partition) -> bool {
        let (held, reservation) = (partition.watch_memory(), partition.reservation());
        let room = reservation.room(!self.is_stuck);
        let low_water = READ_AHEAD.min(reservation.share()) / 2;
        room > low_water
            && (held == 0 || room >= self.too_large)
            && (held <= low_water || partition.inspect(|coordinator| coordinator.needs_messages()))
    }

    /// Whether it waits for memory while holding none, so that only other partitions can help.
    pub fn is_starved(&self, reservation: &Reservation) -> bool {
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
