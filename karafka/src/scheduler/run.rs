//! A scheduler's state for the life of one transactional producer. Any other writer of the store
//! fences that producer, so memory matches the store for as long as the producer is usable.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::load::Reload;
use super::rebuild::Unsent;
use super::report::Progress;
use super::store::{Store, same_topic};
use super::topics::Layout;
use super::{HEARTBEAT, SchedulerContext};
use crate::consumer::Host;
use crate::error::Result;
use crate::event::SchedulerProblemKind;
use crate::machine::timetable::{Clocks, DAY, DueIndex, Step, Timetable};
use crate::machine::{Backoff, SchedulerReservation};
use crate::producer::TxnProducer;
use crate::time::{Throttle, wall_millis};

/// How often a reload, or an inbox that ends in transaction markers, is looked at.
const POLL: Duration = Duration::from_millis(20);
/// How long dispatching waits for the inbox before that is reported.
const LONG_WAIT: Duration = Duration::from_secs(2);
/// The brokers need about this long to finish a transaction, and make one that begins sooner wait
/// for 20 ms.
const BETWEEN_TRANSACTIONS: Duration = Duration::from_millis(3);

/// What is known of a topic that schedules are sent to.
pub(super) struct TargetTopic {
    pub until: Instant,
    /// Its number of partitions, or why nothing can be sent to it.
    pub partitions: Result<i32, String>,
}

pub(super) struct SchedulerRun {
    pub context: Arc<SchedulerContext>,
    pub txn_producer: Arc<dyn TxnProducer>,
    pub timetable: Timetable,
    pub layout: Layout,
    /// The offset in the inbox after the last message that was copied.
    pub position: i64,
    /// Whether the seek to `position` has been requested.
    pub is_placed: bool,
    /// The store's offset after the last change. A reload must read up to it, since compaction may
    /// have removed an id's earlier records.
    pub written_to: i64,
    pub targets: HashMap<String, TargetTopic>,
    /// The targets that have taken a record from this producer.
    pub proven: HashSet<String>,
    pub backoff: Backoff,
    pub complaints: Throttle<String>,
    pub dispatched: u64,
    /// The commit of a dispatch has failed, so schedules in memory may have been sent.
    pub is_in_doubt: bool,
    /// How many ids are held back by an unknown envelope version, as of the last report.
    held: u64,
    reload: Option<Reload>,
    /// When the current series of back-to-back reloads began.
    reload_began: Instant,
    reloads: u64,
    began: Instant,
    /// When the layout was last found unchanged.
    pub checked_at: Instant,
}

impl SchedulerRun {
    pub async fn begin(
        context: Arc<SchedulerContext>,
        mut layout: Layout,
        reservation: &SchedulerReservation,
        unsent: &Unsent,
    ) -> Result<Self> {
        // This fences the former owner, which must not write to the store during the scan.
        let txn_producer = context.partition.txn_producer().await?;
        let (mut scan, _turn) =
            context.scan(|| DueIndex::new(wall_millis() + DAY, reservation.bytes())).await?;
        let found = scan.position()?;
        if !found.as_ref().is_some_and(|position| position.is_in(layout.inbox))
            && let Some(history) =
                context.history(found.map(|_| scan.positioned_at), unsent).await?
        {
            scan.read_to(context.rebuild(&history, layout.inbox, &txn_producer).await?).await?;
        }
        let position = scan.position()?;
        position.iter().for_each(|position| scan.due_index.skip_to(position.floor.clone()));
        let position = position.filter(|position| position.is_in(layout.inbox));
        let known = position.as_ref().and_then(|position| same_topic(position.inbox, layout.inbox));
        layout.inbox = known.unwrap_or(layout.inbox);
        Ok(Self {
            txn_producer,
            timetable: Timetable::new(scan.due_index),
            layout,
            position: position.map_or(0, |position| position.offset),
            written_to: 0,
            targets: HashMap::new(),
            proven: HashSet::new(),
            is_placed: false,
            backoff: Backoff::new(&context.partition.policy().options, fastrand::u64(..)),
            complaints: Throttle::default(),
            dispatched: 0,
            is_in_doubt: false,
            held: 0,
            reload: None,
            reload_began: Instant::now(),
            reloads: 0,
            began: Instant::now(),
            checked_at: Instant::now(),
            context,
        })
    }

    pub fn is_current(&self) -> bool {
        self.txn_producer.is_usable()
    }

    pub fn into_unsent(self) -> Unsent {
        let schedules = self.timetable.due_index().schedules().filter(|_| !self.is_in_doubt);
        schedules.map(|schedule| schedule.id).collect()
    }

    pub fn store(&self) -> Store<'_> {
        Store { topic: &self.context.topics.store, partition: self.context.id().partition() }
    }

    pub fn bytes(&self) -> usize {
        self.timetable.due_index().bytes()
    }

    pub fn progress(&mut self) -> Progress {
        let (due_index, partition) = (self.timetable.due_index(), &self.context.partition);
        let inbox_offset = partition.inspect(|it| it.finished_below()).unwrap_or(self.position);
        let counts = due_index.counts();
        self.held = counts.held;
        Progress::new(inbox_offset, due_index.horizon(), &counts, self.dispatched, self.reloads)
    }

    /// Dispatches what is due, and returns the time until the next tick is needed.
    pub async fn tick(&mut self) -> Result<Duration> {
        self.move_horizon().await?;
        let mut hindrance = None;
        let wait = loop {
            let inbox_read =
                self.context.partition.inspect(|coordinator| coordinator.finished_below());
            match self.timetable.next_step(inbox_read, self.clocks()) {
                Step::Sleep(wait) => {
                    hindrance = self.report_late_reload();
                    break self.check_layout(5 * HEARTBEAT).await.map(|()| wait)?;
                }
                Step::AskWatermark => self.ask_watermark().await?,
                Step::AwaitInbox(end, waited) => {
                    self.report_wait(end, waited);
                    return Ok(POLL);
                }
                Step::Dispatch(due) => {
                    self.check_layout(HEARTBEAT).await?;
                    self.dispatch(due).await?;
                    break BETWEEN_TRANSACTIONS;
                }
            }
        };
        let held = (self.held > 0).then(|| {
            format!("a newer release has written {} schedules; upgrade the scheduler", self.held)
        });
        match hindrance.or(held) {
            Some(cause) => self.context.partition.meter.schedules().block(cause),
            None => self.context.partition.meter.schedules().unblock(),
        }
        Ok(if self.reload.is_some() { wait.min(POLL) } else { wait })
    }

    fn clocks(&self) -> Clocks {
        Clocks { wall: wall_millis(), steady: self.began.elapsed().as_millis() as i64 }
    }

    async fn ask_watermark(&mut self) -> Result {
        let (id, asked) = (self.context.id(), self.clocks());
        let end = self.context.storage().end_offset(id.topic(), id.partition()).await;
        let end = end.map_err(|error| error.about(&format!("cannot find the end of {id}")))?;
        self.timetable.watermark(end, asked);
        Ok(())
    }

    fn report_wait(&mut self, end: i64, waited: Duration) {
        self.context.partition.meter.schedules().block(format!(
            "due schedules wait for the topic to be read up to offset {end}: it has a backlog, or a \
             producer's transaction is still open"
        ));
        if waited >= LONG_WAIT && self.complaints.admits(String::new(), Instant::now().into_std()) {
            let message = format!(
                "due schedules have waited {}s for {} to be read up to offset {end}, in case they \
                 are cancelled there: it has a backlog, or a producer's transaction is still open",
                waited.as_secs(),
                self.context.id()
            );
            self.context.complain(SchedulerProblemKind::Waiting, message);
        }
    }

    /// Gives the cause, if due schedules may be waiting for a reload.
    fn report_late_reload(&mut self) -> Option<String> {
        let is_late =
            self.timetable.due_index().horizon() < wall_millis() - LONG_WAIT.as_millis() as i64;
        if !is_late || self.reload_began.elapsed() < LONG_WAIT {
            return None;
        }
        let message = format!(
            "due schedules may be waiting for `{}` to be read again; raise `max_buffered`, so that \
             each reading keeps more",
            self.context.topics.store
        );
        if self.complaints.admits(String::new(), Instant::now().into_std()) {
            self.context.complain(SchedulerProblemKind::Waiting, message.clone());
        }
        Some(message)
    }

    pub async fn check_layout(&mut self, interval: Duration) -> Result {
        if self.checked_at.elapsed() >= interval {
            self.layout = self.context.check_layout(self.layout).await?;
            self.checked_at = Instant::now();
        }
        Ok(())
    }

    async fn move_horizon(&mut self) -> Result {
        if self.reload.is_none() {
            self.reload_began = Instant::now();
        }
        if let Some(reload) = self.reload.take_if(|reload| reload.has_ended()) {
            let next = reload.finish(self.written_to).await?;
            self.reloads += u64::from(self.timetable.extend(next));
        }
        if self.reload.is_none() {
            let next = self.timetable.next_index(self.clocks());
            self.reload = next.map(|due_index| Reload::begin(self.context.clone(), due_index));
        }
        Ok(())
    }
}
