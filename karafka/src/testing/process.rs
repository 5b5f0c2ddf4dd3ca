//! The app under test, as the only member of all its groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use karafka_rules::{SchedulerTopics, format_duration};
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep};

use super::clients::{MemoryGroup, MemoryStorage};
use super::cluster::pending;
use super::feeder::Feeder;
use super::logs::Logs;
use super::{MOMENT, TestCluster};
use crate::config::Limits;
use crate::consumer::Host;
use crate::event::{Closed, Event, PartitionId, Reporter};
use crate::machine::Budget;
use crate::plan::{self, Plan};
use crate::sync::lock;
use crate::time::wall_millis;
use crate::worker::{Partition, Route, Services};

pub(super) struct Process {
    subscriptions: Vec<Subscription>,
    limits: Limits,
    fetched: Arc<Notify>,
    slots: Mutex<BTreeMap<PartitionId, Slot>>,
    /// The tasks that take new partitions. There are none while it is stopped.
    assigners: Mutex<JoinSet<()>>,
}

struct Subscription {
    group: Arc<str>,
    cluster: Option<String>,
    logs: Arc<Logs>,
    services: Arc<Services>,
    routes: Vec<Arc<Route>>,
}

/// Dropping it ends the assignment.
struct Slot {
    feeder: Arc<Feeder>,
    task: AbortHandle,
}

impl Process {
    pub fn start(
        plan: Plan,
        clusters: &BTreeMap<Option<String>, TestCluster>,
        reporter: Reporter,
    ) -> Arc<Self> {
        let budget = Budget::new(plan.limits.max_buffered);
        let subscriptions = plan.subscriptions.into_iter().map(|subscription| {
            let cluster = &clusters[&subscription.cluster];
            for route in subscription.routes.iter().filter(|route| !route.options.pattern) {
                let declared =
                    route.options.declare.as_ref().and_then(|declared| declared.partitions);
                if route.options.is_scheduler {
                    cluster.create_topic(SchedulerTopics::of(&route.topic).store, 1);
                }
                cluster.create_topic(&route.topic, declared.unwrap_or(1));
            }
            let storage = Arc::new(MemoryStorage(cluster.logs.clone()));
            let route = |route: plan::Route| route.for_workers(&reporter, storage.clone());
            Subscription {
                group: subscription.group.into(),
                cluster: subscription.cluster,
                logs: cluster.logs.clone(),
                routes: subscription.routes.into_iter().map(route).collect(),
                services: Arc::new(Services {
                    runtime: tokio::runtime::Handle::current(),
                    reporter: reporter.clone(),
                    producer: cluster.producer().clone(),
                    budget: budget.clone(),
                    tenures: Default::default(),
                }),
            }
        });
        let (subscriptions, (fetched, slots, assigners)) =
            (subscriptions.collect(), Default::default());
        let process =
            Arc::new(Self { subscriptions, limits: plan.limits, fetched, slots, assigners });
        process.resume();
        process
    }

    /// Does nothing if it runs.
    pub fn resume(self: &Arc<Self>) {
        let mut assigners = lock(&self.assigners);
        for index in assigners.len()..self.subscriptions.len() {
            let this = self.clone();
            assigners.spawn(async move {
                let mut changed = this.subscriptions[index].logs.changed.subscribe();
                loop {
                    this.assign(&this.subscriptions[index]);
                    let _ = changed.changed().await;
                }
            });
        }
    }

    pub fn is_running(&self) -> bool {
        !lock(&self.assigners).is_empty()
    }

    fn assign(&self, subscription: &Subscription) {
        let Subscription { group, logs, services, routes, .. } = subscription;
        let topics = Vec::from_iter(
            logs.read().topics.iter().map(|(name, logs)| (name.clone(), logs.len())),
        );
        for (topic, count) in topics {
            let Some(route) = Route::of(routes, &topic) else { continue };
            for number in 0..count as i32 {
                let id = PartitionId::new(group.clone(), topic.as_str().into(), number);
                lock(&self.slots).entry(id.clone()).or_insert_with(|| {
                    services.reporter.report(Event::Assigned { partition: id.clone() });
                    let (woken, group) =
                        (Arc::<Notify>::default(), Arc::new(MemoryGroup(logs.clone())));
                    let waker = woken.clone();
                    let wake = move || waker.notify_one();
                    let partition =
                        Partition::new(id, route.clone(), services.clone(), group, wake);
                    let feeder = Feeder::new(partition, logs.clone(), self.fetched.clone());
                    let task = tokio::spawn(feeder.clone().run(woken, self.limits)).abort_handle();
                    Slot { feeder, task }
                });
            }
        }
    }

    fn feeders(&self) -> Vec<Arc<Feeder>> {
        lock(&self.slots).values().map(|slot| slot.feeder.clone()).collect()
    }

    pub async fn fetched(&self) {
        self.fetched.notified().await;
    }

    /// Returns whether nothing is left to do, or to commit.
    pub fn commit_if_idle(&self) -> bool {
        let feeders = self.feeders();
        if !feeders.iter().all(|feeder| feeder.is_idle()) || self.has_due_schedules() {
            return false;
        }
        feeders.iter().for_each(|feeder| feeder.commit());
        feeders.iter().all(|feeder| feeder.is_done())
    }

    fn has_due_schedules(&self) -> bool {
        self.subscriptions.iter().any(|Subscription { logs, routes, .. }| {
            let schedulers = routes.iter().filter(|route| route.policy.options.is_scheduler);
            let mut first =
                schedulers.filter_map(|it| pending(&logs.read(), &it.topic).schedules().next());
            first.any(|schedule| schedule.due <= wall_millis())
        })
    }

    /// Describes a partition that has made no progress for this long.
    pub fn stuck_for(&self, patience: Duration) -> Option<String> {
        self.feeders().iter().find_map(|feeder| {
            feeder.partition.update(|coordinator, now| {
                let duration = coordinator.check_progress(None, self.limits.stall_after, now);
                (duration >= patience && !duration.is_zero()).then(|| {
                    let (id, cause) = (feeder.partition.id(), coordinator.stall_cause(None));
                    let offset = coordinator.finished_below().map(|at| format!(" at offset {at}"));
                    let (offset, patience) =
                        (offset.unwrap_or_default(), format_duration(patience));
                    format!(
                        "{id} of the group `{}` has been stuck{offset} for {patience}: {cause}",
                        id.group()
                    )
                })
            })
        })
    }

    /// Drains, commits and releases all partitions.
    pub async fn close(&self, reason: Closed) {
        *lock(&self.assigners) = JoinSet::new();
        let (feeders, began) = (self.feeders(), Instant::now());
        feeders.iter().for_each(|feeder| feeder.partition.close(reason));
        let drain = async |limit: Duration| {
            while began.elapsed() < limit {
                sleep(MOMENT).await;
                let is_drained = |feeder: &&Arc<Feeder>| {
                    feeder.commit();
                    feeder.partition.inspect(|it| it.is_settled() && it.uncommitted().is_none())
                };
                if feeders.iter().filter(is_drained).count() == feeders.len() {
                    break;
                }
            }
        };
        drain(self.limits.drain_timeout).await;
        feeders
            .iter()
            .for_each(|it| _ = it.partition.update(|coordinator, _| coordinator.cancel_jobs()));
        drain(self.limits.shutdown_timeout + MOMENT).await;
        self.release();
        for Feeder { partition, .. } in feeders.iter().map(|feeder| &**feeder) {
            partition
                .services
                .reporter
                .report(Event::Revoked { partition: partition.id().clone(), reason });
        }
    }

    /// Lets go of all partitions at once.
    pub fn release(&self) {
        *lock(&self.assigners) = JoinSet::new();
        lock(&self.slots).clear();
    }

    pub fn dead_letter_topics(&self) -> BTreeSet<(Option<String>, String)> {
        let topics =
            self.subscriptions.iter().flat_map(|Subscription { cluster, routes, .. }| {
                let queues = routes
                    .iter()
                    .filter_map(|route| route.policy.options.dead_letter_queue.as_ref());
                queues.map(|queue| (cluster.clone(), queue.topic.clone()))
            });
        topics.collect()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.task.abort();
        self.feeder.partition.release();
    }
}
