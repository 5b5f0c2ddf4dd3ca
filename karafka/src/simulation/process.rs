//! One member of the group: the real listener, in a process that can be stopped or killed.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::assignment::{Handle, Member};
use super::env::Env;
use super::log::Log;
use super::scenario::{Party, millis};
use super::witness::{Link, Witness};
use crate::cluster::Connection;
use crate::event::{ListenerId, PartitionId};
use crate::listener::{Connected, Driver, Host};
use crate::machine::listener::protocol::{AssignmentId, ConnectionError};
use crate::machine::listener::{AppState, Deadlines, Goal, Input, Listener, Notice, Settings};
use crate::machine::{Budget, Partition};
use crate::memory::{MemoryCluster, MemoryConnector};
use crate::sync::lock;

pub const GROUP: &str = "billing";

/// Each partition's log as it is now.
pub type Logs = Arc<Mutex<Vec<Arc<Log>>>>;

/// What the listener's thread would be woken for.
#[derive(Default)]
struct Wakeups {
    inputs: Vec<Input<Handle>>,
    is_woken: bool,
    goal: Goal,
}

pub struct Process {
    env: Arc<Env>,
    name: usize,
    random: Rng,
    driver: Driver<App>,
    wakeups: Arc<Mutex<Wakeups>>,
    link: Arc<Mutex<Link>>,
    next_turn: Option<Instant>,
    must_stop_by: Option<Instant>,
}

struct App {
    env: Arc<Env>,
    name: usize,
    random: Rng,
    connector: MemoryConnector,
    logs: Logs,
    wakeups: Arc<Mutex<Wakeups>>,
    link: Arc<Mutex<Link>>,
}

impl Process {
    pub fn start(
        env: &Arc<Env>,
        name: usize,
        cluster: &MemoryCluster,
        logs: &Logs,
        mut random: Rng,
    ) -> Self {
        let (wakeups, link) = (Arc::<Mutex<Wakeups>>::default(), Arc::<Mutex<Link>>::default());
        let (cluster, subscription) = (cluster.clone(), Arc::new(|_: &str| true));
        let app = App {
            env: env.clone(),
            name,
            random: random.fork(),
            connector: MemoryConnector { cluster, group: GROUP.into(), subscription },
            logs: logs.clone(),
            wakeups: wakeups.clone(),
            link: link.clone(),
        };
        let settings = Settings {
            id: ListenerId { group: GROUP.into(), subscription_group: None, connection: 0 },
            commit_interval: env.scenario.commit_interval,
            drain_timeout: env.scenario.drain_timeout,
            shutdown_timeout: shutdown_timeout(env),
            stall_after: millis(5000),
            sleeps_when_idle: random.bool(),
        };
        let (driver, next_turn) = (Driver::new(settings, app), Some(env.now()));
        Self {
            env: env.clone(),
            name,
            random,
            driver,
            wakeups,
            link,
            next_turn,
            must_stop_by: None,
        }
    }

    pub fn assignments(&self) -> Vec<Handle> {
        lock(&self.link).assignments.clone()
    }

    pub fn member_id(&self) -> Option<u64> {
        lock(&self.link).member_id
    }

    pub fn has_stopped(&self) -> bool {
        self.driver.listener().has_stopped()
    }

    pub fn is_running(&self) -> bool {
        lock(&self.wakeups).goal == Goal::Run
    }

    pub fn quiet(&mut self) {
        trace!(self, "GOES QUIET");
        self.aim_at(Goal::Quiet(Deadlines::within(
            self.env.scenario.drain_timeout,
            self.env.now(),
        )));
    }

    /// A forced stop gives calls no time.
    pub fn stop(&mut self, is_forced: bool) {
        trace!(self, "IS STOPPED, by force: {is_forced}");
        let for_calls = if is_forced { Duration::ZERO } else { self.env.scenario.drain_timeout };
        let (total, now) = (shutdown_timeout(&self.env), self.env.now());
        self.must_stop_by.get_or_insert(now + total);
        self.aim_at(Goal::stop(for_calls, total, now));
    }

    /// A signal's handler wakes the listener at once, since the deadlines count from now.
    fn aim_at(&mut self, goal: Goal) {
        let mut wakeups = lock(&self.wakeups);
        (wakeups.goal, self.next_turn) = (wakeups.goal.and(goal), Some(self.env.now()));
    }

    pub fn break_connection(&mut self) {
        trace!(self, "BREAKS");
        (lock(&self.link).breaks, lock(&self.wakeups).is_woken) = (true, true);
    }

    pub fn panic(&mut self) {
        trace!(self, "PANICS");
        // It drains nothing, so it promises no more than a crash does.
        self.assignments().iter().for_each(|assignment| assignment.lock().is_overdue = true);
        lock(&self.wakeups).inputs.push(Input::Panicked(ConnectionError::other("it panicked")));
        self.run_once();
    }

    /// A thread takes a while to wake up, so inputs pile up and answers go stale.
    pub fn next_turn(&mut self) -> Option<Instant> {
        if std::mem::take(&mut lock(&self.wakeups).is_woken) {
            let at = self.env.now() + self.env.delay(Party::Listeners, &mut self.random) / 4;
            self.next_turn = Some(self.next_turn.map_or(at, |due| due.min(at)));
        }
        self.next_turn
    }

    pub fn run_once(&mut self) {
        let inputs = std::mem::take(&mut lock(&self.wakeups).inputs);
        self.next_turn = self.driver.run_once(inputs);
        lock(&self.link).assignments.retain(|handle| {
            let assignment = handle.lock();
            if assignment.is_released() {
                assignment.check_handover();
            }
            !assignment.is_released()
        });
    }

    pub fn check_deadlines(&self) {
        let (now, revoked_at) = (self.env.now(), lock(&self.link).revocations.front().copied());
        let is_late = revoked_at.is_some_and(|at| now > at + self.env.scenario.drain_timeout);
        assert!(!is_late, "a revocation misses its deadline");
        assert!(self.must_stop_by.is_none_or(|by| now <= by), "a stop misses its deadline");
    }
}

fn shutdown_timeout(env: &Env) -> Duration {
    env.scenario.drain_timeout + millis(300)
}

impl Host for App {
    type Partition = Handle;

    fn now(&self) -> Instant {
        self.env.now()
    }

    fn app_state(&self) -> AppState {
        let goal = lock(&self.wakeups).goal;
        AppState { goal, is_stopping: goal.is_stop(), group_is_working: false }
    }

    fn connect(&mut self) -> Result<Connected<Handle>, ConnectionError> {
        let wakeups = self.wakeups.clone();
        let inner = self.connector.join(Arc::new(move || lock(&wakeups).is_woken = true));
        let (member_id, cluster) = (inner.member_id(), self.connector.cluster.clone());
        let (env, name, link) = (self.env.clone(), self.name, self.link.clone());
        let witness = Witness::new(env.clone(), name, self.random.fork(), inner, link.clone());
        let (wakeups, logs, mut random) =
            (self.wakeups.clone(), self.logs.clone(), self.random.fork());
        let budget = Budget::new(env.scenario.max_buffered);
        let open = move |id: AssignmentId, partition: &PartitionId| {
            let (log, wakeups) =
                (lock(&logs)[partition.partition() as usize].clone(), wakeups.clone());
            let (partition, cluster, budget) = (partition.clone(), cluster.clone(), budget.clone());
            let member = Member { id: member_id, partition, cluster, budget };
            let handle = Handle::new(&env, name, log, member, random.fork(), move || {
                let mut wakeups = lock(&wakeups);
                wakeups.inputs.push(Input::Woken(id));
                wakeups.is_woken = true;
            });
            lock(&link).assignments.push(handle.clone());
            Some(handle)
        };
        Ok((Box::new(witness), Box::new(open)))
    }

    fn notify(&mut self, notice: Notice) {
        trace!(self, "tells {notice:?}");
        match notice {
            Notice::Unclean(cause) if cause.contains("did not acknowledge") => {
                let assignments = &lock(&self.link).assignments;
                let closing =
                    assignments.iter().filter(|it| it.inspect(|it| it.closing().is_some()));
                closing.for_each(|assignment| assignment.lock().is_overdue = true);
            }
            Notice::Fatal(cause) => panic!("the app fails: {cause}"),
            _ => {}
        }
    }

    fn publish_figures(&mut self, _: &Listener<Handle>, _: &dyn Connection) {}
}
