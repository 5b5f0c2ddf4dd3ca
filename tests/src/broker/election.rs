//! An unclean election, step by step.

use std::sync::Mutex;

use rdkafka::admin::{AdminClient, AlterConfig, ResourceSpecifier};

use super::Cluster;
use crate::client::client_config;
use crate::{block_on, eventually};

/// Cuts the logs of topics from [`Election::topic`]: what is written to them between
/// [`begin`](Self::begin) and [`depose`](Self::depose) is lost. Other topics lose nothing.
pub struct Election<'a> {
    cluster: &'a Mutex<Cluster>,
    topics: Vec<String>,
}

impl<'a> Election<'a> {
    /// The node that leads before the election.
    pub const LEADER: usize = 0;
    /// The node that leads after it.
    pub const HEIR: usize = 1;
    /// The node that stays up, and has no replica of the topics.
    pub const WITNESS: usize = 2;

    /// Creates a topic that an election can cut.
    #[track_caller]
    pub fn topic(address: &str, name: &str, partitions: i32) -> crate::Topic {
        Cluster::topic_on([Self::LEADER, Self::HEIR], address, name, partitions)
    }

    /// Freezes the heir, and waits until the leader goes on without it.
    #[track_caller]
    pub fn begin(cluster: &'a Mutex<Cluster>, topics: &[&str]) -> Self {
        let this = Self { cluster, topics: topics.iter().map(|&it| it.to_owned()).collect() };
        Cluster::wait_until_in_sync(&this.address(Self::WITNESS));
        this.allow(true);
        cluster.lock().unwrap().node(Self::HEIR).freeze();
        this.wait_until_alone(Self::LEADER);
        this
    }

    /// Freezes the leader and thaws the heir, and waits until that leads.
    #[track_caller]
    pub fn depose(&self) {
        self.cluster.lock().unwrap().node(Self::LEADER).freeze();
        self.cluster.lock().unwrap().node(Self::HEIR).thaw();
        self.wait_until_alone(Self::HEIR);
    }

    /// Thaws the former leader, and waits until it has given up what only it had.
    #[track_caller]
    pub fn end(self) {
        self.cluster.lock().unwrap().node(Self::LEADER).thaw();
        Cluster::wait_until_in_sync(&self.address(Self::WITNESS));
        self.allow(false);
    }

    /// A node's `host:port`. A client that starts at a frozen one would wait for it.
    pub fn address(&self, node: usize) -> String {
        self.cluster.lock().unwrap().node(node).address()
    }

    #[track_caller]
    fn wait_until_alone(&self, node: usize) {
        for address in [self.address(node), self.address(Self::WITNESS)] {
            Cluster::wait_for_partitions(&address, Cluster::NODES - 1, |topic, it| {
                let is_alone = it.leader() == node as i32 && it.isr() == [node as i32];
                is_alone || !self.topics.iter().any(|ours| ours == topic)
            });
        }
    }

    /// Only for the time of the election, so that no other fault cuts a log.
    #[track_caller]
    fn allow(&self, is_allowed: bool) {
        let config = client_config(&self.address(Self::WITNESS));
        let admin: AdminClient<_> = config.create().expect("valid settings");
        let value = is_allowed.to_string();
        let changes = Vec::from_iter(self.topics.iter().map(|topic| {
            AlterConfig::new(ResourceSpecifier::Topic(topic))
                .set("min.insync.replicas", "1")
                .set("unclean.leader.election.enable", &value)
        }));
        eventually("the topics' new settings", || {
            match block_on(admin.alter_configs(&changes, &Cluster::admin_options())) {
                Ok(results) if results.iter().all(Result::is_ok) => Ok(()),
                failure => Err(failure),
            }
        });
    }
}
