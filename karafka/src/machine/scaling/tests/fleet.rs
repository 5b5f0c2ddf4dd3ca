//! Fifty processes that run the real scaler in one simulated group, through a rolling restart.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::ONE_TO_FOUR;
use super::group::{Assignor, Group, Notice, Seat, Time};
use crate::event::ScaleReason;
use crate::machine::{Connection, Scaler};

const PROCESSES: usize = 50;
/// The interval of a process's ticks, and of a connection's statistics.
const PACE: Time = 5_000;
const HEARTBEAT: Time = 3_000;
pub(super) const MINUTE: Time = 60_000;
const NEVER: Time = Time::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub partitions: usize,
    pub assignor: Assignor,
    pub notice: Notice,
    pub boot: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Boot(usize),
    Stop(usize),
    Join(Seat),
    Leave(Seat),
}

/// A connection as its own process sees it, which is later than the broker does.
struct Link {
    number: usize,
    statistics_phase: Time,
    is_leaving: bool,
    holds: usize,
    will_hold: Option<usize>,
    changed_at: Time,
    /// When it learned of its latest rebalance, when that one ended, and when the one before did.
    noticed_at: Time,
    settled_at: Time,
    settled_before: Time,
}

impl Link {
    fn connection(&self, now: Time) -> Connection {
        let reported_at = now.saturating_sub((now + self.statistics_phase) % PACE);
        let since =
            if reported_at < self.noticed_at { self.settled_before } else { self.settled_at };
        let steady_for = if self.is_leaving || since > reported_at {
            0
        } else if reported_at - since < now - self.changed_at {
            reported_at - since
        } else {
            now - self.changed_at
        };
        Connection {
            subscription: 0,
            number: self.number,
            steady_for: Duration::from_millis(steady_for),
            partitions: self.holds,
            could_share: self.holds > 1,
        }
    }
}

#[derive(Default)]
struct Process {
    name: String,
    /// `None` while it is down.
    scaler: Option<Scaler>,
    links: Vec<Link>,
}

pub(super) struct Fleet {
    case: Case,
    random: fastrand::Rng,
    is_traced: bool,
    began: Instant,
    pub now: Time,
    processes: Vec<Process>,
    /// When in each [`PACE`] which process ticks, in order.
    ticks: Vec<(Time, usize)>,
    steps: BTreeSet<(Time, Step)>,
    group: Group,
    rebalance_ends_at: Time,
    /// Every join and leave counts, even where a broker would serve several with one rebalance.
    pub rebalances: Vec<Time>,
    pub restart_ends_at: Time,
}

impl Fleet {
    pub fn new(case: Case, seed: u64, is_traced: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut ticks: Vec<_> = (0..PROCESSES).map(|index| (random.u64(..PACE), index)).collect();
        ticks.sort_unstable();
        let mut steps = BTreeSet::new();
        let (mut at, gap) = (random.u64(5 * MINUTE..20 * MINUTE), random.u64(1_000..20_000));
        for index in 0..PROCESSES {
            steps.insert((random.u64(..MINUTE / 2), Step::Boot(index)));
            at += gap;
            steps.insert((at, Step::Stop(index)));
            at += random.u64(4_000..10_000);
            steps.insert((at, Step::Boot(index)));
        }
        Self {
            case,
            random,
            is_traced,
            began: Instant::now(),
            now: 0,
            processes: (0..PROCESSES).map(|_| Process::default()).collect(),
            ticks,
            steps,
            group: Group::new(case.partitions, case.assignor, case.notice),
            rebalance_ends_at: NEVER,
            rebalances: Vec::new(),
            restart_ends_at: at,
        }
    }

    /// Lets one [`PACE`] pass, in which each process ticks once.
    pub fn run_round(&mut self) {
        let start = self.now;
        let mut connections = Vec::new();
        for place in 0..PROCESSES {
            let (phase, index) = self.ticks[place];
            self.advance_to(start + phase);
            self.tick(index, &mut connections);
        }
        self.advance_to(start + PACE);
    }

    /// How many connections and how many partitions each process has.
    pub fn holdings(&self) -> Vec<(usize, usize)> {
        let holding = |p: &Process| (p.links.len(), p.links.iter().map(|link| link.holds).sum());
        self.processes.iter().map(holding).collect()
    }

    fn advance_to(&mut self, time: Time) {
        loop {
            let step_at = if let Some(&(at, _)) = self.steps.first() { at } else { NEVER };
            if self.rebalance_ends_at <= time && self.rebalance_ends_at <= step_at {
                self.now = self.rebalance_ends_at;
                self.end_rebalance();
            } else if step_at <= time {
                let (at, step) = self.steps.pop_first().unwrap();
                self.now = at;
                self.take(step);
            } else {
                self.now = time;
                return;
            }
        }
    }

    fn instant(&self) -> Instant {
        self.began + Duration::from_millis(self.now)
    }

    fn tick(&mut self, index: usize, connections: &mut Vec<Connection>) {
        let now = self.instant();
        let Process { scaler: Some(scaler), links, name } = &mut self.processes[index] else {
            return;
        };
        connections.clear();
        for link in links {
            connections.push(link.connection(self.now));
        }
        if !scaler.wants_description(connections, now) {
            return;
        }
        let Some(change) = scaler.decide(connections, &self.group.description, now) else { return };
        if self.is_traced {
            let holds: Vec<_> = connections.iter().map(|c| c.partitions).collect();
            println!("{:>10.3?} {name} holds {holds:?}: {change:?}", now - self.began);
        }
        match change.reason {
            ScaleReason::Sharing => self.open((index, change.number)),
            ScaleReason::Idle | ScaleReason::Yielding => self.close((index, change.number)),
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Boot(index) => {
                let name = format!("{:08x}", self.random.u32(..));
                let scaler =
                    Scaler::new(name.clone(), &[ONE_TO_FOUR], self.random.u64(..), self.instant());
                assert!(self.processes[index].links.is_empty(), "the old process has not stopped");
                self.processes[index] = Process { name, scaler: Some(scaler), links: Vec::new() };
                (0..self.case.boot).for_each(|number| self.open((index, number)));
            }
            Step::Stop(index) => {
                self.processes[index].scaler = None;
                let staying = self.processes[index].links.iter().filter(|link| !link.is_leaving);
                for number in staying.map(|link| link.number).collect::<Vec<_>>() {
                    self.close((index, number));
                }
            }
            Step::Join(seat) => {
                if self.processes[seat.0].links.iter().any(|link| link.number == seat.1) {
                    self.group.join(seat, &self.processes[seat.0].name, &mut self.random);
                    self.begin_rebalance();
                }
            }
            Step::Leave(seat) => {
                self.processes[seat.0].links.retain(|link| link.number != seat.1);
                self.group.leave(seat);
                self.begin_rebalance();
            }
        }
    }

    /// Until the broker hears of it, other processes decide on a group description that does not show it.
    fn open(&mut self, seat: Seat) {
        let links = &mut self.processes[seat.0].links;
        assert!(links.len() < ONE_TO_FOUR.max, "a process went above its max");
        assert!(links.iter().all(|link| link.number != seat.1), "a connection was started twice");
        links.push(Link {
            number: seat.1,
            statistics_phase: self.random.u64(..PACE),
            is_leaving: false,
            holds: 0,
            will_hold: None,
            changed_at: self.now,
            noticed_at: self.now,
            settled_at: NEVER,
            settled_before: NEVER,
        });
        self.steps.insert((self.now + self.random.u64(50..1_000), Step::Join(seat)));
    }

    fn close(&mut self, seat: Seat) {
        self.link(seat).is_leaving = true;
        self.steps.insert((self.now + self.random.u64(50..3_000), Step::Leave(seat)));
    }

    fn link(&mut self, (index, number): Seat) -> &mut Link {
        self.processes[index].links.iter_mut().find(|link| link.number == number).unwrap()
    }

    fn begin_rebalance(&mut self) {
        self.rebalances.push(self.now);
        self.rebalance_ends_at = self.now + HEARTBEAT + self.random.u64(..5_000);
        for (seat, share) in self.group.begin_rebalance() {
            let noticed_at = self.now + self.random.u64(..HEARTBEAT);
            let link = self.link(seat);
            link.will_hold = Some(share);
            if link.settled_at != NEVER {
                (link.settled_before, link.settled_at) = (link.settled_at, NEVER);
                link.noticed_at = noticed_at;
            }
        }
    }

    fn end_rebalance(&mut self) {
        self.rebalance_ends_at = NEVER;
        self.group.end_rebalance();
        for link in self.processes.iter_mut().flat_map(|process| &mut process.links) {
            let Some(share) = link.will_hold.take() else { continue };
            link.settled_at = self.now;
            if link.holds != share {
                (link.holds, link.changed_at) = (share, self.now);
            }
        }
    }
}
