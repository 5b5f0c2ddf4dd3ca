//! Runs a route table in a test: on the real runtime, with no broker, and on tokio's paused clock.
//!
//! ```
//! use karafka::prelude::*;
//! use karafka::testing::TestApp;
//!
//! #[karafka::routes]
//! #[consumer_group("billing")]
//! mod billing {
//!     use karafka::prelude::*;
//!
//!     #[topic("amounts")]
//!     #[dead_letter_queue("amounts.dlq")]
//!     #[karafka::consumer(payload = u64)]
//!     struct Charge;
//!
//!     impl Consumer for Charge {
//!         async fn consume(&mut self, batch: &Batch<u64>, _: &Ctx) -> karafka::Result {
//!             Ok(batch.iter().try_for_each(|message| message.payload().map(drop))?)
//!         }
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! // In a `#[tokio::test(start_paused = true)]`:
//! let app = TestApp::new(billing::routes()).await;
//! app.send(Record::new("amounts").payload("ten"));
//! app.settle().await;
//! assert_eq!(app.records("amounts.dlq").len(), 1);
//! assert_eq!(app.committed("billing", "amounts", 0), Some(1));
//! # }
//! ```

mod cluster;
#[cfg(test)]
mod parking_tests;
mod process;
#[cfg(test)]
mod tests;
mod typed;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use karafka_rules::{InitialOffset, RouteKind, SchedulerTopics};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

pub use crate::memory::{Scheduled, Written};
pub use cluster::TestCluster;
pub use typed::Typed;

use self::process::{Process, Subscription};
use crate::config::Limits;
use crate::event::{Event, Failure, ListenerId, Reporter};
use crate::lookup::{Lookup, Phase, Table, TableSource, Tables};
use crate::machine::Budget;
use crate::memory::MemoryStorage;
use crate::plan;
use crate::sync::lock;
use crate::time::{SimulatedClock, wall_millis};
use crate::worker::Services;
use crate::{App, ControlOrder, OrderError, Routes};

/// How long a partition may fail before [`TestApp::settle`] takes it to be stuck.
const STUCK_AFTER: Duration = Duration::from_secs(2 * 3600);
/// In real time. It ends a test whose consumers feed each other for ever.
const LONGEST_SETTLING: Duration = Duration::from_secs(60);
/// A paused clock moves only when every task waits, so even this sleep lets them all run.
const MOMENT: Duration = Duration::from_millis(1);

/// An app that holds all partitions of its routes, on clusters in memory.
///
/// It has the methods of its default [`TestCluster`]. Mistakes, such as a route table that would not
/// start, are panics. Dropping it ends the app as a crash does.
pub struct TestApp {
    /// `None` while it is stopped.
    process: Mutex<Option<Process>>,
    subscriptions: Vec<Subscription>,
    limits: Limits,
    clusters: BTreeMap<Option<String>, TestCluster>,
    tables: Arc<Tables>,
    events: Arc<Mutex<Vec<Event>>>,
    /// Told whenever messages are handed to a partition.
    fed: Arc<Notify>,
    _clock: SimulatedClock,
}

impl TestApp {
    /// Starts routes that need no state.
    pub async fn new(routes: Routes<()>) -> Self {
        Self::start(App::new(routes)).await
    }

    /// Starts routes with this state.
    pub async fn with_state<S: Send + Sync + 'static>(routes: Routes<S>, state: S) -> Self {
        Self::start(App::with_state(routes, state)).await
    }

    /// Starts an app with its settings and event handlers. Brokers need not be set, and are ignored.
    pub async fn start<S: Send + Sync + 'static>(app: App<S>) -> Self {
        let clock = SimulatedClock::start();
        let planned = app.plan_with(|config| config.embedded().without_need_of_registries());
        let (plan, handlers) = planned.unwrap_or_else(|error| panic!("{error}"));
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let fed = Arc::<Notify>::default();
        let (seen, feeds) = (events.clone(), fed.clone());
        let reporter = Reporter::inline(Box::new(move |event| {
            lock(&seen).push(event.clone());
            if matches!(event, Event::BatchEnqueued { .. }) {
                feeds.notify_waiters();
            }
            handlers.iter().for_each(|handler| handler(event));
        }));
        let clusters = plan.clusters.iter().map(|(name, it)| (name.clone(), TestCluster::new(it)));
        let clusters = BTreeMap::from_iter(clusters);
        for (cluster, output) in plan.all_outputs().chain(plan.all_tables()) {
            let declared = output.declare.as_ref().and_then(|declared| declared.partitions);
            clusters[cluster].create_topic(&output.topic, declared.unwrap_or(1));
        }
        let source = |(name, cluster): (&Option<String>, &TestCluster)| {
            let source = TableSource {
                storage: Arc::new(MemoryStorage(cluster.memory.clone())),
                contracts: cluster.producer().contracts().clone(),
                sizes: plan.clusters[name].table_sizes.clone(),
                reporter: reporter.clone(),
            };
            (name.clone(), source)
        };
        let tables =
            Tables::new(tokio::runtime::Handle::current(), clusters.iter().map(source).collect());
        for (it, route) in plan.routes() {
            route.tables.iter().for_each(|(_, table)| tables.start(&it.cluster, &it.group, table));
        }
        let budget = Budget::new(plan.limits.max_buffered);
        let controlled = plan.controlled_groups();
        let subscribe = |it: plan::Subscription| {
            let takes_orders = controlled.contains(&(it.cluster.clone(), it.group.clone()));
            subscribe(&clusters[&it.cluster], it, &reporter, &budget, takes_orders)
        };
        let subscriptions = plan.subscriptions.into_iter().map(subscribe).collect();
        let (process, limits) = (Mutex::default(), plan.limits);
        let app =
            Self { process, subscriptions, limits, clusters, tables, events, fed, _clock: clock };
        app.resume().await;
        app
    }

    /// The cluster of the groups with this `#[cluster]`.
    #[track_caller]
    pub fn cluster(&self, name: impl AsRef<str>) -> &TestCluster {
        let name = name.as_ref();
        let cluster = self.clusters.get(&Some(name.to_owned()));
        cluster.unwrap_or_else(|| panic!("no consumer group has `#[cluster({name:?})]`"))
    }

    /// As [`AppHandle::table`](crate::AppHandle::table). It has what was sent before the last
    /// [`settle`](Self::settle).
    pub fn table<C: Lookup>(&self) -> Table<C> {
        self.tables.get()
    }

    /// Waits until nothing is left to do, and commits. It waits out backoffs, `ctx.pause` and filters,
    /// but not for the next `tick` or for schedules and tasks that are not yet due.
    ///
    /// # Panics
    ///
    /// If the app is stopped; and with the cause, if a partition makes no progress for two hours of
    /// tokio's clock.
    pub async fn settle(&self) {
        if let Err(stuck) = self.settle_within(STUCK_AFTER).await {
            panic!("{stuck}");
        }
    }

    /// Like [`settle`](Self::settle), but gives an error once a partition has made no progress for
    /// `timeout`.
    pub async fn settle_within(&self, timeout: Duration) -> Result<(), Stuck> {
        let (began, really_began) = (Instant::now(), std::time::Instant::now());
        loop {
            let step = (began.elapsed() / 64).clamp(MOMENT, Duration::from_secs(60));
            // Consumers that feed each other never let the paused clock move.
            let has_slept = tokio::select! {
                () = sleep(step) => true,
                () = self.fed.notified() => false,
            };
            self.check_outputs();
            let process = lock(&self.process);
            let process = process.as_ref().expect("the app is stopped; call `resume` first");
            let mut tables = self.tables.statuses().into_iter();
            let held = tables.find_map(|(info, it)| Some((info.topic, it.phase, it.trouble?)));
            if let Some((topic, phase, trouble)) = &held
                && (*phase == Phase::TooLarge || trouble.since + timeout <= crate::time::now())
            {
                return Err(Stuck(format!("`{topic}`: {}", trouble.cause)));
            }
            if has_slept && held.is_none() && !self.has_due_schedules() && process.commit_if_idle()
            {
                return Ok(());
            }
            if let Some(cause) = process.stuck_for(timeout) {
                return Err(Stuck(cause));
            }
            if really_began.elapsed() > LONGEST_SETTLING {
                return Err(Stuck(
                    "the app is still busy after a real minute; pause the clock with \
                     `#[tokio::test(start_paused = true)]`, and look for routes that feed each other"
                        .into(),
                ));
            }
        }
    }

    /// Lets the app run for `time`, whatever it gets done. Commits come only at their interval.
    pub async fn advance(&self, time: Duration) {
        sleep(time).await;
        sleep(Duration::ZERO).await;
        self.check_outputs();
    }

    /// The wall clock, which moves with tokio's. [`Ctx::now`](crate::Ctx::now) gives the same.
    pub fn now(&self) -> SystemTime {
        crate::time::wall()
    }

    /// Revokes all partitions, which drain and commit, and assigns them anew.
    pub async fn rebalance(&self) {
        self.resume().await;
        self.clusters.values().for_each(|cluster| cluster.memory.lock().revoke_all());
        while lock(&self.process).as_ref().is_some_and(|process| !process.is_stable()) {
            sleep(MOMENT).await;
        }
    }

    /// Ends all calls where they are, without `closed` or a commit, and starts again. The state
    /// stays, as a database would.
    pub async fn crash(&self) {
        *lock(&self.process) = None;
        self.resume().await;
    }

    /// Stops cleanly. Records can still be sent and looked at.
    pub async fn stop(&self) {
        let process = lock(&self.process).take();
        if let Some(process) = process {
            process.stop().await;
        }
    }

    /// Starts again after [`stop`](Self::stop).
    pub async fn resume(&self) {
        lock(&self.process).get_or_insert_with(|| Process::start(&self.subscriptions, self.limits));
        sleep(MOMENT).await;
    }

    /// Gives an order, as [`AppHandle::order`](crate::AppHandle::order) does. A pause holds through
    /// [`crash`](Self::crash) and [`rebalance`](Self::rebalance), and `settle` does not wait for it.
    pub async fn order(
        &self,
        group: impl AsRef<str>,
        order: ControlOrder,
    ) -> Result<(), OrderError> {
        let followers = lock(&self.process).as_ref().map(|process| process.followers.clone());
        order.give(group.as_ref(), &followers.unwrap_or_default()).await
    }

    /// All events so far.
    pub fn events(&self) -> Vec<Event> {
        lock(&self.events).clone()
    }

    /// The failures of all calls so far.
    pub fn failures(&self) -> Vec<Failure> {
        let failure = |event: &Event| match event {
            Event::Failed { failure, .. } => Some(failure.clone()),
            _ => None,
        };
        lock(&self.events).iter().filter_map(failure).collect()
    }

    /// The records of all dead-letter topics, by topic, partition and offset.
    pub fn dead_letters(&self) -> Vec<Written> {
        let of_cluster = |cluster: &TestCluster| {
            let subscriptions =
                self.subscriptions.iter().filter(|it| it.cluster.is(&cluster.memory));
            let routes = subscriptions.flat_map(|subscription| &subscription.routes);
            let queues = routes.filter_map(|route| route.policy.options.dead_letter_queue.as_ref());
            let topics = BTreeSet::from_iter(queues.map(|queue| &queue.topic));
            Vec::from_iter(topics.into_iter().flat_map(|topic| cluster.records(topic)))
        };
        self.clusters.values().flat_map(of_cluster).collect()
    }

    /// The messages that `#[retry_later]` holds, as they were in their own topics, by route,
    /// partition and offset.
    pub fn parked(&self) -> Vec<Written> {
        let of_subscription = |Subscription { id, cluster, routes, .. }: &Subscription| {
            let routes = routes.iter().filter(|route| route.policy.parks());
            let broker = cluster.lock();
            Vec::from_iter(
                routes.flat_map(|it| cluster::parked(&broker.topics, &id.group, &it.topic)),
            )
        };
        self.subscriptions.iter().flat_map(of_subscription).collect()
    }

    /// Panics if a route has sent to a contract that its `#[produces]` leaves out.
    fn check_outputs(&self) {
        let lists = self.clusters.values().flat_map(|it| &it.producer().contracts().unlisted);
        if let Some(mistake) = lists.flat_map(|list| std::mem::take(&mut *lock(list))).next() {
            panic!("{mistake}");
        }
    }

    fn has_due_schedules(&self) -> bool {
        self.subscriptions.iter().any(|Subscription { cluster, routes, .. }| {
            let schedulers =
                routes.iter().filter(|route| route.policy.options.kind == RouteKind::Scheduler);
            let mut first = schedulers.filter_map(|it| {
                cluster::pending(&cluster.lock().topics, &it.topic).schedules().next()
            });
            first.any(|schedule| schedule.due <= wall_millis())
        })
    }
}

/// Creates a subscription group's topics, and builds its routes.
fn subscribe(
    cluster: &TestCluster,
    plan::Subscription { group, name, mut routes, .. }: plan::Subscription,
    reporter: &Reporter,
    budget: &Arc<Budget>,
    takes_orders: bool,
) -> Subscription {
    for route in routes.iter().filter(|route| !route.options.pattern) {
        if route.options.kind == RouteKind::Scheduler {
            cluster.create_topic(SchedulerTopics::of(&route.topic).store, 1);
        }
        let declared = route.options.declare.as_ref().and_then(|declared| declared.partitions);
        cluster.create_topic(&route.topic, declared.unwrap_or(1));
    }
    // Each group begins on an empty cluster here, so `latest` has nothing to skip.
    routes.iter_mut().for_each(|route| route.options.initial_offset = InitialOffset::Earliest);
    let storage = Arc::new(MemoryStorage(cluster.memory.clone()));
    Subscription {
        id: ListenerId {
            group: group.into(),
            subscription_group: name.map(Into::into),
            connection: 0,
        },
        cluster: cluster.memory.clone(),
        takes_orders,
        routes: routes
            .into_iter()
            .map(|route| route.for_workers(reporter, storage.clone()))
            .collect(),
        services: Arc::new(Services {
            runtime: tokio::runtime::Handle::current(),
            reporter: reporter.clone(),
            producer: cluster.producer().clone(),
            budget: budget.clone(),
            assignment_guards: Default::default(),
        }),
    }
}

/// Ends all calls where they are, while the simulated clock is still in force.
impl Drop for TestApp {
    fn drop(&mut self) {
        *lock(&self.process) = None;
        self.tables.stop();
        if !std::thread::panicking() {
            self.check_outputs();
        }
    }
}

impl Deref for TestApp {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.clusters[&None]
    }
}

impl fmt::Debug for TestApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestApp").finish_non_exhaustive()
    }
}

/// The app did not settle. It displays as the partition, its offset and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stuck(String);
