//! Which faults come when, from the seed alone.

use std::time::Duration;

use fastrand::Rng;

use super::workload::Route;
use crate::Cluster;

pub(super) const APPS: usize = 3;
/// The app that runs another build, if the run has one.
pub(super) const OTHER_BUILD: usize = 0;
/// How long a broker is taken to need before it is in step again.
const CONVALESCENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    App(usize, Blow),
    Broker(usize, Blow),
    /// Between an app and one broker, or all of them.
    Link {
        app: usize,
        broker: Option<usize>,
        trouble: Trouble,
    },
    AddPartition(Route),
    /// Cuts the logs of the fragile routes. It freezes two brokers, one after the other.
    UncleanElection,
    /// Deletes a fragile route's topic, and creates it again.
    Recreate(Route),
}

/// What happens to a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blow {
    Kill,
    Stop,
    Freeze,
}

/// What happens to connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    Cut,
    /// By this much for each round trip.
    Delay(Duration),
    Stall,
}

impl Fault {
    pub fn kind(self) -> &'static str {
        match self {
            Self::App(_, Blow::Kill) => "app killed",
            Self::App(_, Blow::Stop) => "app stopped",
            Self::App(_, Blow::Freeze) => "app frozen",
            Self::Broker(_, Blow::Kill) => "broker killed",
            Self::Broker(_, Blow::Stop) => "broker stopped",
            Self::Broker(_, Blow::Freeze) => "broker frozen",
            Self::Link { trouble: Trouble::Cut, .. } => "link cut",
            Self::Link { trouble: Trouble::Delay(_), .. } => "link delayed",
            Self::Link { trouble: Trouble::Stall, .. } => "link stalled",
            Self::AddPartition(_) => "partition added",
            Self::UncleanElection => "unclean election",
            Self::Recreate(_) => "topic recreated",
        }
    }

    /// Whether it takes messages out of this route's logs.
    pub fn rewrites(self, route: Route) -> bool {
        self == Self::Recreate(route) || self == Self::UncleanElection && route.is_fragile()
    }

    /// Whether it needs all brokers, and ends when its steps are done.
    pub fn is_rewrite(self) -> bool {
        matches!(self, Self::UncleanElection | Self::Recreate(_))
    }

    /// Whether it can cost this app its partitions without the app's knowing.
    pub fn can_isolate(self, victim: usize) -> bool {
        match self {
            // A delay is far shorter than a session.
            Self::Link { trouble: Trouble::Delay(_), .. } => false,
            Self::App(app, Blow::Freeze) | Self::Link { app, .. } => app == victim,
            Self::Broker(..) | Self::UncleanElection => true,
            Self::App(..) | Self::AddPartition(_) | Self::Recreate(_) => false,
        }
    }

    /// Whether a request can be served after this app has given up on it.
    pub fn can_hold_up_requests(self, sender: usize) -> bool {
        match self {
            Self::Link { app, trouble: Trouble::Stall, .. } => app == sender,
            other => matches!(other, Self::Broker(_, Blow::Freeze) | Self::UncleanElection),
        }
    }

    /// Whether the two cannot be in force at once. Connections can be cut whatever else they suffer.
    fn clashes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::App(a, _), Self::App(b, _)) | (Self::Broker(a, _), Self::Broker(b, _)) => a == b,
            (Self::Link { app: a, trouble, .. }, Self::Link { app: b, .. }) => {
                a == b && trouble != Trouble::Cut
            }
            (rewrite, other) | (other, rewrite) if rewrite.is_rewrite() => {
                other.is_rewrite() || matches!(other, Self::Broker(..))
            }
            _ => false,
        }
    }
}

/// A fault, and its times from the storm's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Planned {
    pub fault: Fault,
    pub begins: Duration,
    pub ends: Duration,
}

type Card = fn(&mut Rng) -> Fault;

/// Faults are dealt from a deck, so that a minute has nearly every kind.
const DECK: [(usize, Card); 12] = [
    (3, |random| Fault::App(random.usize(..APPS), Blow::Kill)),
    (2, |random| Fault::App(random.usize(..APPS), Blow::Stop)),
    (2, |random| Fault::App(random.usize(..APPS), Blow::Freeze)),
    (1, |random| Fault::Broker(random.usize(..Cluster::NODES), Blow::Kill)),
    (1, |random| Fault::Broker(random.usize(..Cluster::NODES), Blow::Stop)),
    (1, |random| Fault::Broker(random.usize(..Cluster::NODES), Blow::Freeze)),
    (3, |random| link(Trouble::Cut, random)),
    (2, |random| link(Trouble::Delay(Duration::from_millis(random.u64(20..800))), random)),
    (2, |random| link(Trouble::Stall, random)),
    // Not for the scheduler, which would stop, as its manual says.
    (1, |random| Fault::AddPartition(Route::NUMBERED[random.usize(..Route::NUMBERED.len())])),
    (1, |_| Fault::UncleanElection),
    (1, |random| Fault::Recreate(Route::FRAGILE[random.usize(..Route::FRAGILE.len())])),
];

fn link(trouble: Trouble, random: &mut Rng) -> Fault {
    let broker = random.bool().then(|| random.usize(..Cluster::NODES));
    Fault::Link { app: random.usize(..APPS), broker, trouble }
}

pub(super) struct Planner {
    random: Rng,
    cards: Vec<Card>,
}

impl Planner {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), cards: Vec::new() }
    }

    /// The faults of the next storm, in order.
    pub fn storm(&mut self, length: Duration) -> Vec<Planned> {
        let (mut plan, mut begins) = (Vec::<Planned>::new(), Duration::from_secs(1));
        while begins < length {
            let card = self.draw();
            let fault = card(&mut self.random);
            let lasts = match fault {
                Fault::Link { trouble: Trouble::Cut, .. } | Fault::AddPartition(_) => 0,
                // About as long as their steps take.
                Fault::UncleanElection => 20_000,
                Fault::Recreate(_) => 3_000,
                // On both sides of the timeouts of sessions and of requests.
                _ => self.random.u64(500..14_000),
            };
            if self.fits(fault, begins, &plan) {
                plan.push(Planned { fault, begins, ends: begins + Duration::from_millis(lasts) });
                begins += Duration::from_millis(self.random.u64(100..6000));
            } else {
                self.cards.insert(0, card);
                begins += Duration::from_millis(200);
            }
        }
        plan
    }

    fn draw(&mut self) -> Card {
        if self.cards.is_empty() {
            self.cards.extend(DECK.iter().flat_map(|&(count, card)| vec![card; count]));
            self.random.shuffle(&mut self.cards);
        }
        self.cards.pop().expect("a full deck")
    }

    fn fits(&mut self, fault: Fault, at: Duration, plan: &[Planned]) -> bool {
        let is_of_broker = |fault| matches!(fault, Fault::Broker(..));
        // Without two brokers nothing moves at all, so that is kept rare.
        let is_second_broker = is_of_broker(fault)
            && plan.iter().any(|it| is_of_broker(it.fault) && at < it.ends + CONVALESCENCE);
        !plan.iter().any(|it| at <= it.ends && fault.clashes_with(it.fault))
            && (!is_second_broker || self.random.u8(..20) == 0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_seed_has_one_plan_with_every_kind_of_fault() {
        let plan = |seed| Planner::new(seed).storm(Duration::from_secs(120));
        assert_eq!(plan(1), plan(1));
        assert_ne!(plan(1), plan(2));
        for seed in 0..100 {
            let kinds: BTreeSet<_> = plan(seed).iter().map(|it| it.fault.kind()).collect();
            assert_eq!(kinds.len(), DECK.len(), "seed {seed}");
        }
    }
}
