//! The app under test, from a start to a stop or a crash: the real listeners, as tokio tasks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use karafka_rules::format_duration;
use tokio::task::JoinSet;

use crate::cluster::SharedHealth;
use crate::config::Limits;
use crate::event::ListenerId;
use crate::listener::{AppHost, ConsumerGroup, Control, Driver, Listener, ListenerSetup};
use crate::machine::Partition as _;
use crate::machine::listener::Input;
use crate::memory::{MemoryCluster, MemoryConnector, MemoryStorage};
use crate::orders::{ControlTopic, Follower, Report};
use crate::sync::{lock, unique_name};
use crate::time::now;
use crate::worker::{Partition, Route, Services};

/// A subscription group, which has one listener here.
pub(super) struct Subscription {
    pub id: ListenerId,
    pub cluster: MemoryCluster,
    pub services: Arc<Services>,
    pub routes: Vec<Arc<Route>>,
    pub takes_orders: bool,
}

/// Dropping it ends all calls where they are, as a crash does.
pub(super) struct Process {
    control: Arc<Control>,
    listeners: Vec<Running>,
    tasks: JoinSet<()>,
    pub followers: Vec<Arc<Follower>>,
    _following: JoinSet<()>,
}

#[derive(Clone)]
struct Running {
    listener: Arc<Listener>,
    cluster: MemoryCluster,
    /// Taken away in a crash, since the task that shares it ends only later.
    driver: Arc<Mutex<Option<Driver<AppHost>>>>,
}

impl Process {
    pub fn start(subscriptions: &[Subscription], limits: Limits) -> Self {
        let control = Arc::new(Control::new(limits));
        let mut groups = BTreeMap::<_, Arc<ConsumerGroup>>::new();
        let mut start = |Subscription { id, cluster, services, routes, .. }: &Subscription| {
            let group = groups.entry(id.group.clone()).or_default().clone();
            lock(&group.routes).extend(routes.iter().cloned());
            let (own, cluster) = (routes.clone(), cluster.clone());
            let subscription = Arc::new(move |topic: &str| Route::of(&own, topic).is_some());
            let connector =
                MemoryConnector { cluster: cluster.clone(), group: id.group.clone(), subscription };
            let (id, routes, services) = (id.clone(), routes.clone(), services.clone());
            let setup = ListenerSetup { id, routes, group, services, control: control.clone() };
            let listener = Listener::new(setup, connector, SharedHealth::default());
            let driver = Arc::new(Mutex::new(listener.activate(true)));
            Running { listener, cluster, driver }
        };
        let listeners = Vec::from_iter(subscriptions.iter().map(&mut start));
        let follow = |(id, group): (Arc<str>, Arc<ConsumerGroup>)| {
            let Subscription { cluster, services, .. } =
                subscriptions.iter().find(|it| it.id.group == id && it.takes_orders)?;
            let storage = Arc::new(MemoryStorage(cluster.clone()));
            let topic = ControlTopic::new(&id, storage, services.producer.clone());
            Some(Follower::new(
                topic,
                lock(&group.routes).clone(),
                group.held.clone(),
                &unique_name(),
            ))
        };
        let followers = Vec::from_iter(groups.into_iter().filter_map(follow));
        let run = |follower: Arc<Follower>| async move { follower.run(Report::default).await };
        let _following = followers.iter().cloned().map(run).collect();
        let tasks = listeners.iter().cloned().map(Running::run).collect();
        Self { control, listeners, tasks, followers, _following }
    }

    pub async fn stop(mut self) {
        self.control.stop();
        while self.tasks.join_next().await.is_some() {}
    }

    pub fn is_stable(&self) -> bool {
        self.listeners.iter().all(|running| running.cluster.lock().is_stable())
    }

    /// Returns whether nothing is left to do, or to commit.
    pub fn commit_if_idle(&self) -> bool {
        let is_idle = |running: &Running| {
            running.partitions().iter().all(|partition| {
                let id = partition.id();
                let end = running.cluster.lock().topics.log(id.topic(), id.partition()).end;
                let held = self.followers.iter().filter(|it| it.topic().group() == id.group());
                let mut held = held.filter_map(|it| it.held().get(id.topic(), id.partition()));
                let is_paused = held.any(|it| it.is_paused);
                partition.inspect(|it| it.is_idle_at(end) || is_paused && !it.has_jobs())
            })
        };
        if !self.is_stable() || !self.listeners.iter().all(is_idle) {
            return false;
        }
        self.listeners.iter().for_each(|running| _ = running.run_once(Some(Input::CommitNow)));
        // Takes the answers, which have come at once.
        self.listeners.iter().for_each(|running| _ = running.run_once(None));
        let mut partitions = self.listeners.iter().flat_map(Running::partitions);
        partitions.all(|partition| partition.inspect(|it| it.uncommitted().is_none()))
    }

    /// Describes a partition that has made no progress for this long.
    pub fn stuck_for(&self, timeout: Duration) -> Option<String> {
        self.listeners.iter().flat_map(Running::partitions).find_map(|partition| {
            let stall_after = self.control.limits.stall_after;
            let (id, offset, cause) = partition.update(|coordinator, now| {
                let duration = coordinator.check_progress(None, stall_after, now);
                (duration >= timeout && !duration.is_zero()).then(|| {
                    (partition.id(), coordinator.finished_below(), coordinator.stall_cause(None))
                })
            })?;
            let offset = offset.map(|at| format!(" at offset {at}")).unwrap_or_default();
            let (group, timeout) = (id.group(), format_duration(timeout));
            Some(format!(
                "{id} of the group `{group}` has been stuck{offset} for {timeout}: {cause}"
            ))
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.listeners.iter().for_each(|running| drop(lock(&running.driver).take()));
    }
}

impl Running {
    async fn run(self) {
        while let Some(deadline) = self.run_once(None) {
            match deadline {
                // A timer would move the paused clock on by a millisecond.
                Some(at) if at <= now() => tokio::task::yield_now().await,
                Some(at) => {
                    _ = tokio::time::timeout_at(at.into(), self.listener.wakeups.woken()).await
                }
                None => self.listener.wakeups.woken().await,
            }
        }
    }

    /// Gives the listener's next deadline, or `None` once it has stopped.
    fn run_once(&self, input: Option<Input<Arc<Partition>>>) -> Option<Option<std::time::Instant>> {
        let mut driver = lock(&self.driver);
        let deadline = self.listener.run_once(driver.as_mut()?, input);
        driver.as_ref().filter(|driver| !driver.listener().has_stopped()).map(|_| deadline)
    }

    fn partitions(&self) -> Vec<Arc<Partition>> {
        let driver = lock(&self.driver);
        let assignments = driver.iter().flat_map(|driver| driver.listener().assignments());
        assignments.map(|assignment| assignment.partition().clone()).collect()
    }
}
