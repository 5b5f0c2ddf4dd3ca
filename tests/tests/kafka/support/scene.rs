//! What one test plays on: a fresh topic, a fresh group and a journal.

use karafka::{Config, Routes};
use karafka_tests::app_script::{AppScript, Behaviour};
use karafka_tests::{Broker, Group, Proxy, Topic, eventually, eventually_eq, throughout};

use super::journal::Journal;
use super::{A_WHILE, Cast, Member, TestApp, millis, while_repeating};

pub struct Scene {
    pub address: String,
    pub topic: Topic,
    pub group: Group,
    pub journal: Journal,
}

/// The default settings, but with commits that a test need not wait for.
pub fn quick_config(address: &str) -> Config {
    Config::new().brokers(address).commit_interval(millis(50))
}

impl Scene {
    /// On the shared broker.
    pub fn new(partitions: i32) -> Self {
        Self::on(Broker::shared(), partitions)
    }

    pub fn on(broker: &Broker, partitions: i32) -> Self {
        let (topic, group) = (broker.topic(partitions), broker.group());
        Self { address: broker.address(), topic, group, journal: Journal::new() }
    }

    /// The members that start from now on reach the broker through this proxy.
    pub fn start_proxy(&mut self) -> Proxy {
        let proxy = Proxy::start(self.address.parse().unwrap()).unwrap();
        self.address = proxy.address();
        proxy
    }

    /// An app with one route for the scene's topic, whose consumer handles every message.
    pub fn app(&self) -> TestApp {
        TestApp::new(&self.address, self.group.id(), self.topic.name(), self.journal)
    }

    /// Settings that point the route of `orders` in the group `billing` at this scene.
    pub fn config(&self) -> Config {
        quick_config(&self.address).rename_group("billing", self.group.id()).rename_topic(
            "billing",
            "orders",
            self.topic.name(),
        )
    }

    /// Like [`app`](Self::app), for a table that routes `orders` in the group `billing`.
    pub fn declared(&self, table: fn() -> Routes<Cast>) -> TestApp {
        self.app().table(table).config(|_| self.config())
    }

    /// What a process needs to join the scene's group.
    pub fn script(&self, behaviour: Behaviour, lanes: Option<usize>) -> AppScript {
        let (topic, group) = (self.topic.name().to_owned(), self.group.id().to_owned());
        AppScript { topic, group, connections: 1, behaviour, lanes }
    }

    /// The offset and the metadata that are stored for partition 0.
    #[track_caller]
    pub fn commit(&self) -> (i64, String) {
        let commit = self.group.commits(&self.topic).remove(0);
        commit.map_or_else(Default::default, |commit| (commit.offset, commit.metadata))
    }

    #[track_caller]
    pub fn wait_for_commit(&self, offset: i64, metadata: &str) {
        eventually_eq("the commit", (offset, metadata.to_owned()), || self.commit());
    }

    /// Waits for a commit of partition 0 at `offset`, whose finished ranges are written as `ranges`.
    #[track_caller]
    pub fn wait_for_ranges(&self, offset: i64, ranges: &str) {
        eventually(&format!("a commit at {offset} with the ranges {ranges}"), || {
            let commit = self.commit();
            let has_ranges = commit.1.contains(&format!(":{offset}:{ranges}:"));
            if commit.0 == offset && has_ranges { Ok(()) } else { Err(commit) }
        });
    }

    /// Runs `main` while messages keep coming to every partition.
    pub fn with_traffic(&self, main: impl FnOnce()) {
        let write = || {
            self.topic.produce_to_each(2);
            std::thread::sleep(millis(40));
        };
        while_repeating(write, main);
    }

    /// Waits until exactly these members are the group, and share the partitions evenly.
    #[track_caller]
    pub fn settle(&self, members: &[&Member]) {
        self.group.wait_for_members(members.len());
        eventually("the members to share the partitions evenly", || {
            let shares: Vec<Vec<i32>> = members.iter().map(|member| member.partitions()).collect();
            let mut owned = shares.concat();
            owned.sort();
            let fewest = self.topic.partitions().len() / members.len();
            let is_even = shares.iter().all(|share| (fewest..=fewest + 1).contains(&share.len()));
            let is_whole = owned.into_iter().eq(self.topic.partitions());
            if is_even && is_whole { Ok(()) } else { Err(shares) }
        });
    }

    /// Waits until each of these members has handled one more message.
    #[track_caller]
    pub fn wait_for_progress(&self, members: &[&Member]) {
        let before = self.journal.all_handled().len();
        for member in members {
            eventually_eq(&format!("progress of member {}", member.number()), true, || {
                self.journal.all_handled()[before..].iter().any(|h| h.member == member.number())
            });
        }
    }

    #[track_caller]
    pub fn wait_until_all_is_handled(&self) {
        let ends = self.topic.end_offsets();
        eventually("every message to be handled", || self.journal.check_handled_below(&ends));
    }

    #[track_caller]
    pub fn wait_for_no_lag_on(&self, partition: i32) {
        let what = format!("the committed offset of partition {partition}");
        let committed = || self.group.offsets(&self.topic)[partition as usize];
        eventually_eq(&what, self.topic.end_offset(partition), committed);
    }

    /// Asserts that these offsets are committed, and still are many commit intervals later.
    #[track_caller]
    pub fn assert_offsets_stay(&self, offsets: &[i64]) {
        throughout(A_WHILE, || assert_eq!(self.group.offsets(&self.topic), offsets));
    }

    /// Waits until these offsets are committed, and asserts that they stay.
    #[track_caller]
    pub fn assert_offsets_stop_at(&self, offsets: &[i64]) {
        self.group.wait_for_offsets(&self.topic, offsets);
        self.assert_offsets_stay(offsets);
    }
}
