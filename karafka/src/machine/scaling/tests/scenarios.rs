//! One process's scaler, step by step.

use std::time::{Duration, Instant};

use karafka_rules::Multiplexing;

use super::{DELAY, ONE_TO_FOUR};
use crate::event::ScaleReason::{self, Idle, Sharing, Yielding};
use crate::machine::scaling::MOST_DOUBLINGS;
use crate::machine::{Change, Connection, GroupDescription, Member, Scaler};

const SECOND: Duration = Duration::from_secs(1);
const OWN_NAME: &str = "m";

struct Scene {
    scaler: Scaler,
    now: Instant,
    connections: Vec<Connection>,
    peers: Vec<Member>,
    /// Replaces the group description that the connections and the peers would give.
    description: Option<GroupDescription>,
}

impl Scene {
    fn new(partitions: &[usize]) -> Self {
        Self::with(&[ONE_TO_FOUR], 0, partitions)
    }

    fn with(limits: &[Multiplexing], seed: u64, partitions: &[usize]) -> Self {
        let now = Instant::now();
        let scaler = Scaler::new(OWN_NAME.into(), limits, seed, now);
        let mut scene = Self { scaler, now, connections: vec![], peers: vec![], description: None };
        (0..limits.len()).for_each(|subscription| scene.hold(subscription, partitions));
        scene
    }

    /// The connections claim to have been steady for ever, so that only the scaler holds back.
    fn hold(&mut self, subscription: usize, partitions: &[usize]) {
        self.connections.retain(|connection| connection.subscription != subscription);
        self.connections.extend(partitions.iter().enumerate().map(|(number, &partitions)| {
            let (steady_for, could_share) = (Duration::MAX, partitions > 1);
            Connection { subscription, number, steady_for, partitions, could_share }
        }));
    }

    fn peer(&mut self, process: &str, partitions: &[usize]) {
        self.peers.retain(|member| member.process != process);
        let member = |&partitions| Member { process: process.into(), subscription: 0, partitions };
        self.peers.extend(partitions.iter().map(member));
    }

    fn description(&self) -> GroupDescription {
        let own =
            self.connections.iter().map(|&Connection { subscription, partitions, .. }| Member {
                process: OWN_NAME.into(),
                subscription,
                partitions,
            });
        let members = own.chain(self.peers.iter().cloned());
        self.description.clone().unwrap_or_else(|| GroupDescription::Stable(members.collect()))
    }

    /// Ticks each second, up to the first change. Returns it with the time that it took.
    fn change_within(&mut self, limit: Duration) -> Option<(Duration, Change)> {
        let began = self.now;
        while self.now - began < limit {
            self.now += SECOND;
            if self.scaler.wants_description(&self.connections, self.now)
                && let Some(change) =
                    self.scaler.decide(&self.connections, &self.description(), self.now)
            {
                return Some((self.now - began, change));
            }
        }
        None
    }

    #[track_caller]
    fn expect(&mut self, after: Duration, number: usize, reason: ScaleReason) {
        let change = Change { subscription: 0, number, reason };
        assert_eq!(self.change_within(after), Some((after, change)));
    }

    #[track_caller]
    fn expect_nothing(&mut self) {
        assert_eq!(self.change_within(20 * DELAY), None);
    }

    /// The second connection has just been added and wins nothing. Returns how long after its
    /// removal it is added again.
    fn fail_trial(&mut self) -> Duration {
        self.hold(0, &[2, 0]);
        self.expect(DELAY, 1, Idle);
        self.hold(0, &[2]);
        let (waited, change) = self.change_within(DELAY * (2 << MOST_DOUBLINGS)).unwrap();
        assert_eq!(change.reason, Sharing);
        waited
    }
}

#[test]
fn it_grows_to_max_with_one_connection_in_each_delay() {
    let mut scene = Scene::new(&[12]);
    for count in 1..4 {
        scene.expect(DELAY, count, Sharing);
        scene.hold(0, &vec![12 / (count + 1); count + 1]);
    }
    scene.expect_nothing();
}

#[test]
fn an_addition_takes_the_lowest_free_number() {
    let mut scene = Scene::new(&[2, 2, 2]);
    scene.connections.remove(1);
    scene.expect(DELAY, 1, Sharing);
}

#[test]
fn partitions_of_different_topics_are_no_reason_to_grow() {
    let mut scene = Scene::new(&[3, 3]);
    scene.connections.iter_mut().for_each(|connection| connection.could_share = false);
    scene.expect_nothing();
}

#[test]
fn a_fixed_number_takes_no_census() {
    let scene = Scene::with(&[Multiplexing { min: 2, max: 2, boot: 2, ..ONE_TO_FOUR }], 0, &[4, 0]);
    assert!(!scene.scaler.wants_description(&scene.connections, scene.now + 10 * DELAY));
}

#[test]
fn subscription_groups_change_one_at_a_time() {
    let mut scene = Scene::with(&[ONE_TO_FOUR; 2], 0, &[2]);
    for subscription in 0..2 {
        let change = Change { subscription, number: 1, reason: Sharing };
        assert_eq!(scene.change_within(DELAY), Some((DELAY, change)));
        scene.hold(subscription, &[1, 1]);
    }
    scene.expect_nothing();
}

#[test]
fn nothing_changes_while_any_connection_of_the_consumer_group_is_not_steady() {
    for unsteady in 0..4 {
        let mut scene = Scene::with(&[ONE_TO_FOUR; 2], 0, &[2, 2]);
        scene.connections[unsteady].steady_for = DELAY - SECOND;
        scene.expect_nothing();
        scene.connections[unsteady].steady_for = DELAY;
        scene.expect(SECOND, 2, Sharing);
    }
}

#[test]
fn a_connection_that_is_disturbed_during_the_census_prevents_the_change() {
    let mut scene = Scene::new(&[4]);
    scene.now += DELAY;
    assert!(scene.scaler.wants_description(&scene.connections, scene.now));
    scene.connections[0].steady_for = Duration::ZERO;
    assert_eq!(scene.scaler.decide(&scene.connections, &scene.description(), scene.now), None);
}

#[test]
fn nothing_changes_while_the_census_says_rebalancing() {
    for (partitions, number, reason) in [([2, 2], 2, Sharing), ([1, 0], 1, Idle)] {
        let mut scene = Scene::new(&partitions);
        scene.description = Some(GroupDescription::Rebalancing);
        scene.expect_nothing();
        scene.description = None;
        scene.expect(DELAY, number, reason);
    }
}

#[test]
fn idle_connections_are_removed_newest_first_down_to_min() {
    let limits = Multiplexing { min: 2, boot: 4, ..ONE_TO_FOUR };
    let mut scene = Scene::with(&[limits], 0, &[0, 0, 0, 1]);
    for number in [2, 1] {
        scene.expect(DELAY, number, Idle);
        scene.connections.remove(number);
    }
    scene.expect_nothing();
}

#[test]
fn it_yields_its_lightest_connection_to_an_idle_process_down_to_min() {
    let mut scene = Scene::new(&[2, 1, 2]);
    scene.peer("a", &[0]);
    scene.expect(DELAY, 1, Yielding);
    scene.connections.remove(1);
    scene.expect(DELAY, 2, Yielding);
    scene.hold(0, &[5]);
    scene.expect_nothing();
}

#[test]
fn it_does_not_yield_to_a_process_that_holds_something() {
    let mut scene = Scene::new(&[1, 1]);
    scene.peer("a", &[1, 0]);
    scene.expect_nothing();
}

#[test]
fn of_processes_with_as_many_connections_one_yields_for_each_idle_process() {
    for (rival, idle, yields) in [("a", 1, true), ("z", 1, false), ("z", 2, true)] {
        let mut scene = Scene::new(&[1, 1]);
        scene.peer(rival, &[1, 1]);
        (0..idle).for_each(|index| scene.peer(&format!("idle-{index}"), &[0]));
        assert_eq!(scene.change_within(DELAY).is_some(), yields, "{rival}, {idle} idle");
    }
}

#[test]
fn it_waits_one_census_for_each_larger_peer_that_never_yields() {
    let mut scene = Scene::new(&[1, 1]);
    scene.peer("a", &[1, 1, 1]);
    scene.peer("b", &[1, 1, 1, 1]);
    scene.peer("idle", &[0]);
    scene.expect(3 * DELAY, 1, Yielding);
}

#[test]
fn the_wait_for_a_larger_peer_starts_again_once_nobody_is_idle() {
    let mut scene = Scene::new(&[1, 1]);
    scene.peer("a", &[1, 1, 1]);
    for partitions in [0, 1] {
        scene.peer("b", &[partitions]);
        assert_eq!(scene.change_within(DELAY), None);
    }
    scene.peer("b", &[0]);
    scene.expect(2 * DELAY, 1, Yielding);
}

#[test]
fn nothing_is_added_while_a_member_is_idle() {
    let mut scene = Scene::new(&[4]);
    scene.peer("a", &[1, 0]);
    scene.expect_nothing();
    scene.peer("a", &[1]);
    scene.expect(DELAY, 1, Sharing);
}

#[test]
fn an_idle_member_of_another_subscription_group_does_not_count() {
    let mut scene = Scene::new(&[2, 2]);
    scene.peers.push(Member { process: "a".into(), subscription: 1, partitions: 0 });
    scene.expect(DELAY, 2, Sharing);
}

#[test]
fn each_addition_that_wins_nothing_doubles_the_delay_up_to_a_limit() {
    let mut scene = Scene::new(&[2]);
    scene.expect(DELAY, 1, Sharing);
    for failures in 1..=MOST_DOUBLINGS + 2 {
        let least = DELAY * (1 << failures.min(MOST_DOUBLINGS));
        let waited = scene.fail_trial();
        assert!((least..=least * 3 / 2).contains(&waited), "{waited:?} after {failures}");
    }
}

#[test]
fn the_delay_differs_between_processes() {
    let waits = [1, 2, 3, 4].map(|seed| {
        let mut scene = Scene::with(&[ONE_TO_FOUR], seed, &[2]);
        scene.expect(DELAY, 1, Sharing);
        scene.fail_trial()
    });
    assert!(waits.iter().any(|&wait| wait != waits[0]), "{waits:?}");
}

#[test]
fn twice_the_partitions_end_the_wait_after_additions_that_won_nothing() {
    let mut scene = Scene::new(&[2]);
    scene.expect(DELAY, 1, Sharing);
    (0..5).for_each(|_| _ = scene.fail_trial());
    scene.hold(0, &[2, 0]);
    scene.expect(DELAY, 1, Idle);
    scene.hold(0, &[3]);
    scene.expect_nothing();
    scene.hold(0, &[4]);
    scene.expect(SECOND, 1, Sharing);
}

#[test]
fn an_addition_that_wins_resets_the_delay() {
    let mut scene = Scene::new(&[2]);
    scene.expect(DELAY, 1, Sharing);
    scene.fail_trial();
    scene.fail_trial();
    scene.hold(0, &[2, 2]);
    scene.expect(DELAY, 2, Sharing);
    assert!(scene.fail_trial() <= 3 * DELAY);
}

#[test]
fn with_an_unknown_census_it_grows_and_shrinks_but_never_yields() {
    let mut scene = Scene::new(&[2]);
    scene.description = Some(GroupDescription::Unknown);
    scene.expect(DELAY, 1, Sharing);
    scene.hold(0, &[1, 1]);
    scene.expect_nothing();
    scene.hold(0, &[1, 0]);
    scene.expect(DELAY, 1, Idle);
}
