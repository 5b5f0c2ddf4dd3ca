//! The run itself: a cluster in memory, processes that come and go, and logs that change meanwhile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::assignment::Handle;
use super::env::{Env, FaultyNetwork, chance};
use super::log::{Log, any_target};
use super::process::{GROUP, Logs, Process};
use super::scenario::{Scenario, millis, pick};
use crate::event::PartitionId;
use crate::machine::{Order, Partition};
use crate::memory::{MemoryCluster, Written};
use crate::record::Record;
use crate::sync::lock;

const TOPIC: &str = "orders";
const ROUND: Duration = Duration::from_millis(50);
/// How long work may stand still once the faults have ended. It is long, since a consumer that
/// buffers starts over after each failure.
const STUCK_AFTER: Duration = Duration::from_secs(1000);
const MOST_STEPS: u64 = 4_000_000;

pub struct World {
    env: Arc<Env>,
    name: &'static str,
    random: Rng,
    /// `None` while one is down.
    processes: Vec<Option<Process>>,
    cluster: MemoryCluster,
    logs: Logs,
    next_round: Instant,
    /// The count of finished messages, and when it last changed.
    progress: (usize, Instant),
    is_over: bool,
}

enum Step {
    Round,
    Network,
    Listener(usize),
    Worker(Handle),
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let env = Env::new(Scenario::new(seed, &mut random), is_traced);
        let (scenario, now) = (&env.scenario, env.now());
        let network = Box::new(FaultyNetwork(env.clone(), random.fork()));
        let cluster = MemoryCluster::new(scenario.protocol, network, now);
        cluster.write(|broker| broker.topics.provide(TOPIC, scenario.partitions as i32));
        let logs = (0..scenario.partitions).map(|_| Arc::new(Log::new(scenario, &mut random)));
        let logs = Logs::new(Vec::from_iter(logs).into());
        let processes = (0..scenario.processes).map(|_| None).collect();
        let (name, next_round, progress, is_over) = ("*", now, (0, now), false);
        Self { env, name, random, processes, cluster, logs, next_round, progress, is_over }
    }

    /// Panics if a promise is broken.
    pub fn run(mut self) {
        trace!(self, "{:?}", self.env.scenario);
        for _ in 0..MOST_STEPS {
            let (at, step) = self.next_step();
            self.env.advance_to(at);
            self.processes.iter().flatten().for_each(Process::check_deadlines);
            self.cluster.lock().advance(at);
            match step {
                Step::Round => self.make_round(),
                Step::Network => {}
                Step::Listener(index) => {
                    self.processes[index].as_mut().expect("it was up").run_once();
                    self.processes[index].take_if(|process| process.has_stopped());
                }
                Step::Worker(assignment) => assignment.lock().step(),
            }
            if self.is_over {
                return;
            }
        }
        panic!("the run does not end");
    }

    fn next_step(&mut self) -> (Instant, Step) {
        let mut next = (self.next_round, Step::Round);
        let mut consider = |at: Option<Instant>, step: &dyn Fn() -> Step| {
            if let Some(at) = at.filter(|at| *at < next.0) {
                next = (at, step());
            }
        };
        consider(self.cluster.lock().next_arrival(), &|| Step::Network);
        for (index, process) in self.processes.iter_mut().enumerate() {
            let Some(process) = process else { continue };
            consider(process.next_turn(), &|| Step::Listener(index));
            for assignment in process.assignments() {
                let at = assignment.lock().next_step();
                consider(at, &|| Step::Worker(assignment.clone()));
            }
        }
        next
    }

    fn assignments(&self) -> Vec<Handle> {
        self.processes.iter().flatten().flat_map(Process::assignments).collect()
    }

    fn make_round(&mut self) {
        self.next_round = self.env.now() + millis(self.random.u64(1..2 * ROUND.as_millis() as u64));
        if !self.env.is_calm() && self.env.elapsed() >= self.env.scenario.faults_last {
            self.calm_down();
        }
        let faults = self.env.faults();
        (0..self.env.scenario.partitions).for_each(|partition| self.change_log(partition));
        for assignment in self.assignments() {
            if chance(&mut self.random, faults.shed) {
                assignment.update(|coordinator, _| coordinator.shed());
            }
        }
        if chance(&mut self.random, faults.order) {
            self.give_order();
        }
        if chance(&mut self.random, faults.disturbance) {
            self.disturb();
        }
        if self.env.is_calm() && self.is_all_committed() {
            self.is_over = self.processes.iter().all(Option::is_none);
            self.processes
                .iter_mut()
                .flatten()
                .filter(|it| it.is_running())
                .for_each(|it| it.stop(false));
        } else {
            self.start_processes();
        }
        self.check_progress();
    }

    fn calm_down(&mut self) {
        trace!(self, "THE FAULTS END");
        self.env.calm_down();
        for process in self.processes.iter_mut().flatten() {
            for assignment in process.assignments() {
                assignment.apply_order(Order::Resume);
            }
            if !process.is_running() {
                process.stop(false);
            }
        }
    }

    fn start_processes(&mut self) {
        for (name, process) in self.processes.iter_mut().enumerate() {
            if process.is_none() && self.random.bool() {
                let random = self.random.fork();
                *process = Some(Process::start(&self.env, name, &self.cluster, &self.logs, random));
            }
        }
    }

    /// Appends and compacts, both in the cluster and in what the checkers know.
    fn change_log(&mut self, partition: usize) {
        let compacts = chance(&mut self.random, self.env.faults().compaction);
        let written = self.cluster.lock().topics.log(TOPIC, partition as i32).end;
        let mut logs = lock(&self.logs);
        if !compacts && written == logs[partition].final_end {
            return;
        }
        let log = Arc::make_mut(&mut logs[partition]);
        log.append(&mut self.random);
        let compacted = compacts.then(|| log.compact(&mut self.random)).flatten();
        trace!(self, "partition {partition} ends at {}; compacted: {compacted:?}", log.end);
        self.cluster.write(|broker| {
            let stored = broker.topics.log_mut(TOPIC, partition as i32);
            for message in &log.messages[log.indices(written..log.end)] {
                let (record, offset) =
                    (Record::new("").key(message.key.to_be_bytes()), message.offset);
                stored.records.push(Written::new(&record, partition as i32, offset, offset));
            }
            stored.end = log.end;
            stored.records.retain(|record| Some(record.offset) != compacted);
        });
        for assignment in self.assignments() {
            if assignment.id().partition() == partition as i32 {
                assignment.lock().log = logs[partition].clone();
            }
        }
    }

    fn give_order(&mut self) {
        let Some(assignment) = self.random.choice(self.assignments()) else { return };
        let log = assignment.lock().log.clone();
        let first = assignment.inspect(|coordinator| coordinator.finished_below()).unwrap_or(0);
        let skipped = log.messages.get(log.index(first) + pick(&mut self.random, &[0, 0, 1, 5]));
        let parked = lock(&log.store).records.keys().next().copied();
        let order = match (self.random.u8(..8), skipped) {
            (4, _) if parked.is_some() => Order::Skip(parked.unwrap_or_default()),
            (0, _) => Order::Pause,
            (1 | 2, _) => Order::Resume,
            (3, _) if !self.env.scenario.is_long => Order::Seek(any_target(&mut self.random, &log)),
            (4 | 5, Some(message)) => Order::Skip(message.offset),
            (6, _) => Order::EndBackoffs,
            _ => Order::RetryNow,
        };
        // A former owner that has not noticed its loss gets the order too.
        let holders = self.assignments().into_iter().filter(|it| it.id() == assignment.id());
        holders.for_each(|it| it.apply_order(order));
    }

    fn disturb(&mut self) {
        let index = self.random.usize(..self.processes.len());
        let Some(process) = &mut self.processes[index] else { return };
        match self.random.u8(..12) {
            0 | 1 => {
                trace!(self, "PROCESS {index} CRASHES");
                self.processes[index] = None;
            }
            2 | 3 => {
                trace!(self, "PROCESS {index} IS EVICTED");
                let unaware_for = millis(self.random.u64(0..300));
                process.member_id().inspect(|&id| self.cluster.lock().evict(id, unaware_for));
            }
            4 => process.break_connection(),
            5 => process.panic(),
            6 => process.quiet(),
            7 | 8 => process.stop(self.random.u8(..4) == 0),
            9 => self.cluster.lock().revoke_all(),
            _ => self.cluster.lock().rotate(),
        }
        self.processes[index].take_if(|process| process.has_stopped());
    }

    fn commits(&self) -> Vec<Option<i64>> {
        let id = |number| PartitionId::new(GROUP.into(), TOPIC.into(), number as i32);
        let commits = &self.cluster.lock().commits;
        (0..self.env.scenario.partitions).map(|it| Some(commits.get(&id(it))?.offset)).collect()
    }

    fn is_all_committed(&self) -> bool {
        let logs = lock(&self.logs);
        self.commits().into_iter().eq(logs.iter().map(|log| Some(log.final_end)))
            && logs.iter().all(|log| lock(&log.store).records.is_empty())
    }

    fn check_progress(&mut self) {
        let finished = self.assignments().iter().map(|it| it.lock().checker.finished_count()).sum();
        if !self.env.is_calm() || finished != self.progress.0 {
            self.progress = (finished, self.env.now());
        }
        let is_stuck = self.env.now() - self.progress.1 > STUCK_AFTER;
        assert!(!is_stuck, "the faults have ended, but the commits stay at {:?}", self.commits());
    }
}
