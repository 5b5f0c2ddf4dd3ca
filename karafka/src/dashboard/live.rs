//! Keeps the latest status of each group, so that no page waits for a broker.
//!
//! All viewers share one reading, and nothing is read while nobody looks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep, sleep_until};

use super::figures::{self, Figures, Point};
use super::refusal::Refusal;
use crate::operations::status::{GroupStatus, StatusReader, StatusRequest};
use crate::operations::{Context, Deadline, Result, Selection};
use crate::plan::Plan;
use crate::sync::lock;
use crate::time::wall_millis;

const INTERVAL: Duration = Duration::from_secs(2);
const IDLE_AFTER: Duration = Duration::from_secs(60);
/// Five minutes.
const MOST_POINTS: usize = 150;
const REQUEST: StatusRequest = StatusRequest { patience: Duration::from_secs(3), orders: 200 };
const LONGEST_READING: Duration = Duration::from_secs(15);
/// A reading that takes longer than its patience with silent members waits for a broker.
const LATE_AFTER: Duration = Duration::from_secs(6);

pub struct Live {
    looked_at: watch::Sender<Option<Instant>>,
    state: Mutex<State>,
}

pub struct State {
    pub groups: Vec<Group>,
    /// Of all routes together.
    pub history: History,
}

#[derive(Default)]
pub struct Group {
    pub id: String,
    /// The latest that could be read. `None` until the first.
    pub status: Option<GroupStatus>,
    /// By the topic or the pattern of each route.
    pub figures: BTreeMap<String, Figures>,
    pub histories: BTreeMap<String, History>,
    /// Why the latest reading failed.
    pub error: Option<Refusal>,
    reading_since: Option<Instant>,
}

pub type History = VecDeque<Point>;

impl Live {
    pub fn new(plan: &Plan) -> Self {
        let mut ids = Vec::from_iter(plan.subscriptions.iter().map(|it| it.group.clone()));
        ids.dedup();
        let groups = ids.into_iter().map(|id| Group { id, ..Group::default() }).collect();
        let state = Mutex::new(State { groups, history: History::new() });
        Self { looked_at: watch::Sender::new(None), state }
    }

    /// It also keeps the readings going.
    pub fn look(&self) -> MutexGuard<'_, State> {
        self.looked_at.send_replace(Some(Instant::now()));
        lock(&self.state)
    }

    /// Each group is read by itself, so that a cluster that is away hides no other.
    pub async fn follow(&self, context: &Context<'_>) {
        let count = lock(&self.state).groups.len();
        loop {
            let _ = self.looked_at.subscribe().wait_for(is_recent).await;
            let groups = join_all((0..count).map(|index| self.follow_group(context, index)));
            tokio::select! {
                _ = groups, if count > 0 => {}
                () = self.record_until_idle() => {}
            }
            for Group { status, figures, error, reading_since, .. } in &mut lock(&self.state).groups
            {
                (*status, *figures, *error, *reading_since) = Default::default();
            }
        }
    }

    async fn follow_group(&self, context: &Context<'_>, index: usize) {
        loop {
            if let Err(error) = self.read_until_failure(context, index).await {
                lock(&self.state).groups[index].error = Some(error.into());
            }
            sleep(INTERVAL).await;
        }
    }

    async fn read_until_failure(&self, context: &Context<'_>, index: usize) -> Result {
        let groups = vec![lock(&self.state).groups[index].id.clone()];
        let mut reader = StatusReader::new(context, &Selection { groups, topics: Vec::new() })?;
        loop {
            let began = Instant::now();
            lock(&self.state).groups[index].reading_since = Some(began);
            let report = reader.read(REQUEST, Deadline::after(LONGEST_READING)).await?;
            for status in report.groups {
                let group = &mut lock(&self.state).groups[index];
                group.figures = figures::of_routes(&status, group.status.as_ref());
                (group.status, group.error, group.reading_since) = (Some(status), None, None);
            }
            sleep_until((began + INTERVAL).into()).await;
        }
    }

    /// Gives all histories their points at the same times.
    async fn record_until_idle(&self) {
        let mut ticks = interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while is_recent(&self.looked_at.borrow().clone()) {
            ticks.tick().await;
            let (at, mut state) = (wall_millis(), lock(&self.state));
            for group in state.groups.iter_mut().filter(|group| group.is_current()) {
                for (route, figures) in &group.figures {
                    push(group.histories.entry(route.clone()).or_default(), figures.point(at));
                }
            }
            if state.groups.iter().all(Group::is_current) {
                let point = state.total().point(at);
                push(&mut state.history, point);
            }
        }
    }
}

impl State {
    pub fn statuses(&self) -> impl Iterator<Item = &GroupStatus> {
        self.groups.iter().filter_map(|group| group.status.as_ref())
    }

    pub fn total(&self) -> Figures {
        self.groups
            .iter()
            .flat_map(|it| it.figures.values())
            .fold(Figures::default(), Figures::plus)
    }
}

impl Group {
    pub fn is_late(&self) -> bool {
        self.reading_since.is_some_and(|since| since.elapsed() > LATE_AFTER)
    }

    fn is_current(&self) -> bool {
        self.status.is_some() && self.error.is_none() && !self.is_late()
    }
}

fn is_recent(looked_at: &Option<Instant>) -> bool {
    looked_at.is_some_and(|at| at.elapsed() < IDLE_AFTER)
}

fn push(history: &mut History, point: Point) {
    if history.len() == MOST_POINTS {
        history.pop_front();
    }
    history.push_back(point);
}
