//! The task that loads one table, and then follows its topic.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::decoding::Load;
use super::status::{Phase, Status, Trouble};
use super::{SharedTable, TableInfo, TableSource};
use crate::chunk::Run;
use crate::client::{ClientError, Code};
use crate::cluster::Followed;
use crate::event::{Event, log_line};
use crate::machine::listener::protocol::Fetched;
use crate::text::{Escaped, panic_message, shortened};
use crate::time::{self, Throttle};

/// How often it asks for added partitions.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_WAIT: Duration = Duration::from_secs(1);
/// So many undecodable rows are each reported. Later ones are, twice a minute.
const ROWS_REPORTED: u64 = 10;
const LONGEST_CAUSE: usize = 2048;

pub(super) async fn run(table: Arc<SharedTable>, info: TableInfo, source: TableSource) {
    let context = Arc::new(Context { table, info, source });
    loop {
        // In a task of its own, since a format or a key's `Hash` is the user's code, and may panic.
        let mut load = JoinSet::new();
        load.spawn(Loader::new(context.clone()).run());
        let cause = match load.join_next().await {
            Some(Ok(End::Reload(cause))) => cause,
            Some(Err(error)) if error.is_panic() => {
                format!("it panicked: {}", panic_message(&*error.into_panic()))
            }
            _ => return,
        };
        context.warn(format!("the table is loaded again: {cause}"));
        let trouble = Some(Trouble { since: time::now(), cause, is_unreachable: false });
        context.table.update(|status| (status.phase, status.trouble) = (Phase::Loading, trouble));
        sleep(RETRY_WAIT).await;
    }
}

struct Context {
    table: Arc<SharedTable>,
    info: TableInfo,
    source: TableSource,
}

/// Why a survey found nothing. `None` stands for a topic that does not exist.
type Unknown = Option<ClientError>;

impl Context {
    fn warn(&self, cause: String) {
        let (topic, cause) = (self.info.topic.clone(), shortened(cause, LONGEST_CAUSE));
        self.source.reporter.report(Event::TableProblem { topic, cause });
    }

    /// The high watermark of each partition, or only their number.
    async fn survey(&self, with_ends: bool) -> Result<Vec<Option<i64>>, Unknown> {
        let (storage, topic) = (&self.source.storage, &self.info.topic);
        let mut ends = Vec::new();
        for partition in 0..storage.describe(topic).await?.ok_or(None)?.partitions {
            ends.push(match with_ends {
                true => Some(storage.end_offset(topic, partition).await?),
                false => None,
            });
        }
        Ok(ends)
    }

    async fn survey_later(self: Arc<Self>, with_ends: bool) -> Result<Vec<Option<i64>>, Unknown> {
        // The kit's follower finds partitions by itself, and a timer would slow a simulated year.
        if time::is_simulated() {
            std::future::pending::<()>().await;
        }
        sleep(SURVEY_INTERVAL).await;
        self.survey(with_ends).await
    }

    /// Brokers may hide a topic's settings, and the table works all the same.
    async fn check_compaction(&self) {
        let settings = self.source.storage.settings(&self.info.topic).await.unwrap_or_default();
        let policy = settings.get("cleanup.policy").filter(|policy| !policy.is_empty());
        if let Some(policy) = policy.filter(|policy| !policy.contains("compact")) {
            self.warn(format!(
                "the table's topic has `cleanup.policy={policy}`, so its rows expire and each load \
                 reads their whole history; set it to `compact`"
            ));
        }
    }
}

enum End {
    /// The rows may no longer be those of the log, for this reason.
    Reload(String),
    TooLarge,
}

/// What can keep a table from reading on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Obstacle {
    Topic,
    Format,
    Partition(i32),
}

#[derive(Clone, Copy, Default)]
struct Position {
    /// Everything below it has been applied.
    next: i64,
    /// The load is complete at this offset, which may follow markers and aborted records.
    target: i64,
    high_watermark: i64,
    /// It has read all that is committed.
    is_at_end: bool,
}

struct Loader {
    context: Arc<Context>,
    began: Instant,
    is_loading: bool,
    positions: Vec<Position>,
    troubles: BTreeMap<Obstacle, Trouble>,
    /// `None` stands for undecodable rows.
    reports: Throttle<Option<Obstacle>>,
}

impl Loader {
    fn new(context: Arc<Context>) -> Self {
        let (positions, troubles, reports) = Default::default();
        Self { context, began: time::now(), is_loading: true, positions, troubles, reports }
    }

    async fn run(mut self) -> End {
        let context = self.context.clone();
        while self.positions.is_empty() {
            if !self.surveyed(context.survey(true).await) {
                sleep(RETRY_WAIT).await;
            }
        }
        context.check_compaction().await;
        let mut follower = match context.source.storage.follower(&context.info.topic) {
            Ok(follower) => follower,
            Err(error) => return End::Reload(error.with_fix()),
        };
        let mut load = (context.table.begin_load)();
        let mut survey = Box::pin(context.clone().survey_later(true));
        loop {
            self.publish(&mut *load);
            tokio::select! {
                biased;
                ends = &mut survey => {
                    self.surveyed(ends);
                    survey = Box::pin(context.clone().survey_later(self.is_loading));
                    if self.is_loading {
                        let progress = context.table.status.borrow().progress();
                        log_line!(info, topic = context.info.topic, "{}", Escaped(&progress));
                    }
                }
                read = follower.read(self.positions.len() as i32) => {
                    let read = read.map_err(|error| End::Reload(error.text));
                    if let Err(end) = async { self.take(read?, &mut *load).await }.await {
                        return end;
                    }
                }
            }
        }
    }

    /// Returns whether the survey has found partitions.
    fn surveyed(&mut self, ends: Result<Vec<Option<i64>>, Unknown>) -> bool {
        let ends = match ends {
            Ok(ends) if !ends.is_empty() => ends,
            Ok(_) | Err(None) => {
                let cause = "its topic does not exist; create it, or correct its name";
                self.hindered(Obstacle::Topic, cause.into(), false);
                return false;
            }
            Err(Some(error)) => {
                let is_unreachable = error.code != Code::TOPIC_AUTHORIZATION_FAILED;
                let cause = format!("its topic cannot be described: {}", error.with_fix());
                self.hindered(Obstacle::Topic, cause, is_unreachable);
                return false;
            }
        };
        self.troubles.remove(&Obstacle::Topic);
        for (index, end) in ends.into_iter().enumerate() {
            match (self.positions.get_mut(index), end.unwrap_or(0)) {
                (None, end) => self.positions.push(Position {
                    target: end,
                    high_watermark: end,
                    ..Position::default()
                }),
                // A log that was cut ahead of the load would never reach the target.
                (Some(known), lower) if end.is_some() => known.target = known.target.min(lower),
                (Some(_), _) => {}
            }
        }
        true
    }

    async fn take(&mut self, read: Followed, load: &mut dyn Load) -> Result<(), End> {
        let (index, obstacle) = (read.partition as usize, Obstacle::Partition(read.partition));
        self.positions.resize(self.positions.len().max(index + 1), Position::default());
        if !read.items.iter().any(|item| matches!(item, Fetched::Failed(_)))
            && !read.items.is_empty()
        {
            self.troubles.remove(&obstacle);
        }
        for item in read.items {
            let is_at_end = matches!(item, Fetched::End(_));
            let next = match item {
                Fetched::Messages(run) => self.apply(run, load).await?,
                Fetched::Passed(offset) | Fetched::End(offset) => offset,
                Fetched::Removed(offsets) => offsets.end().saturating_add(1),
                Fetched::Truncated(_) => return Err(End::Reload("its log was cut".into())),
                Fetched::Failed(failure) => {
                    self.hindered(obstacle, failure.cause, false);
                    continue;
                }
                Fetched::TooLarge(_) => continue,
            };
            let position = &mut self.positions[index];
            let high_watermark = read.high_watermark.unwrap_or(position.high_watermark);
            *position = Position { next, high_watermark, is_at_end, ..*position };
        }
        Ok(())
    }

    /// Gives the offset after the run. It waits out whatever a format needs, such as a registry.
    async fn apply(&mut self, mut run: Run, load: &mut dyn Load) -> Result<i64, End> {
        let (context, next, mut bad) = (self.context.clone(), run.last_offset() + 1, Vec::new());
        let registry = context.source.contracts.registry.as_ref();
        while let Err(error) = load.apply(&mut run, registry, &mut bad).await {
            self.hindered(Obstacle::Format, format!("its format keeps failing: {error}"), false);
            sleep(RETRY_WAIT).await;
        }
        self.troubles.remove(&Obstacle::Format);
        let earlier = context.table.status.borrow().undecodable;
        for (number, error) in (earlier..).zip(&bad) {
            if number < ROWS_REPORTED || self.reports.admits(None, time::now()) {
                context.warn(format!("the table lacks a row: {error}"));
            }
        }
        let size = load.size();
        context.table.update(|it| (it.size, it.undecodable) = (size, earlier + bad.len() as u64));
        if size.bytes <= context.info.max_size {
            return Ok(next);
        }
        let cause = format!(
            "the table has outgrown its `max_size` of {} bytes with {} rows, so its routes get no \
             more messages; raise `max_size` under `[topics.{:?}]`, and restart",
            context.info.max_size, size.rows, context.table.spec.topic
        );
        context.warn(cause.clone());
        let trouble = Some(Trouble { since: time::now(), cause, is_unreachable: false });
        context.table.update(|status| (status.phase, status.trouble) = (Phase::TooLarge, trouble));
        Err(End::TooLarge)
    }

    fn hindered(&mut self, obstacle: Obstacle, cause: String, is_unreachable: bool) {
        let (now, cause) = (time::now(), shortened(cause, LONGEST_CAUSE));
        let since = self.troubles.get(&obstacle).map_or(now, |trouble| trouble.since);
        // A partition fails for a moment with each change of its leader.
        let is_routine =
            matches!(obstacle, Obstacle::Partition(_)) && now < since + SURVEY_INTERVAL;
        let kind = obstacle.min(Obstacle::Partition(0));
        if !is_routine && self.reports.admits(Some(kind), now) {
            self.context.warn(format!("the table cannot be read: {cause}"));
        }
        self.troubles.insert(obstacle, Trouble { since, cause, is_unreachable });
        let first = self.troubles.values().next().cloned();
        self.context.table.update(|status| status.trouble = first);
    }

    /// Updates the status, and ends the load once each partition has reached its target.
    fn publish(&mut self, load: &mut dyn Load) {
        let unfinished = || self.positions.iter().filter(|it| it.next < it.target);
        if self.is_loading && unfinished().next().is_none() {
            load.publish();
            self.is_loading = false;
            self.context.source.reporter.report(Event::TableLoaded {
                topic: self.context.info.topic.clone(),
                rows: load.size().rows,
                duration: time::now().saturating_duration_since(self.began),
            });
        }
        let sum = |offsets: fn(&Position) -> i64| {
            self.positions
                .iter()
                .fold(0_u64, |sum, it| sum.saturating_add(offsets(it).max(0) as u64))
        };
        self.context.table.update(|status| {
            *status = Status {
                phase: if self.is_loading { Phase::Loading } else { Phase::Loaded },
                size: load.size(),
                read: sum(|it| it.next),
                lag: sum(|it| it.high_watermark.saturating_sub(it.next)),
                awaits_transaction: self.is_loading && unfinished().all(|it| it.is_at_end),
                undecodable: status.undecodable,
                trouble: self.troubles.values().next().cloned(),
            }
        });
    }
}
