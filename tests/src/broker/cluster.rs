//! Three nodes of Apache Kafka, each a broker and a controller.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::metadata::MetadataPartition;

use super::{Broker, BrokerOptions, LOG_FILE};
use crate::client::{bystander, client_config};
use crate::{DEADLINE, Topic, block_on, eventually, eventually_within, send_signal};

const METADATA_TIMEOUT: Duration = Duration::from_secs(2);

/// A cluster that keeps three copies of everything, and outlasts the loss of any one node.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Broker>,
}

impl Cluster {
    /// How many nodes it has.
    pub const NODES: usize = 3;

    /// Starts the nodes without data, and waits until they serve groups.
    pub fn start() -> Result<Self> {
        let nodes = (0..Self::NODES).map(|_| Broker::unformatted(&BrokerOptions::default()));
        let mut nodes = nodes.collect::<Result<Vec<_>>>()?;
        let voters = nodes.iter().enumerate();
        let voters = voters.map(|(id, node)| format!("{id}@{}", node.controller_port.address()));
        let voters = format!("controller.quorum.voters={}", voters.collect::<Vec<_>>().join(","));
        thread::scope(|scope| {
            let formats = nodes.iter().enumerate().map(|(id, node)| {
                let shared = include_str!("cluster.properties").to_owned();
                let own = format!("node.id={id}\nbroker.rack={}", Self::rack(id));
                let settings = [shared, voters.clone(), own];
                scope.spawn(move || node.format_storage(&settings, &[]))
            });
            let formats: Vec<_> = formats.collect();
            formats.into_iter().try_for_each(|it| it.join().expect("formatting does not panic"))
        })?;
        nodes.iter_mut().try_for_each(Broker::spawn)?;
        nodes.iter_mut().try_for_each(Broker::wait_until_ready)?;
        Ok(Self { nodes })
    }

    /// The rack that a node has to itself.
    pub fn rack(id: usize) -> String {
        format!("rack-{id}")
    }

    /// Creates a topic with replicas on two nodes, of which the first leads, and one is enough.
    #[track_caller]
    pub fn topic_on(nodes: [usize; 2], address: &str, name: &str, partitions: i32) -> Topic {
        let admin: AdminClient<_> = client_config(address).create().expect("valid settings");
        let nodes = nodes.map(|id| id as i32);
        let replicas = vec![&nodes[..]; partitions as usize];
        let new = NewTopic::new(name, partitions, TopicReplication::Variable(&replicas));
        let new = new.set("min.insync.replicas", "1");
        let results = block_on(admin.create_topics([&new], &Self::admin_options()));
        results.expect("an answer").remove(0).expect("a new topic");
        Topic::existing(address, name, partitions)
    }

    pub(super) fn admin_options() -> AdminOptions {
        AdminOptions::new().request_timeout(Some(DEADLINE / 2))
    }

    /// Waits until the node at `address` counts this many nodes as alive, and says of each
    /// partition, with its topic, what is wanted.
    #[track_caller]
    pub fn wait_for_partitions(
        address: &str,
        alive: usize,
        is_wanted: impl Fn(&str, &MetadataPartition) -> bool,
    ) {
        eventually_within(DEADLINE * 3, &format!("the partitions, on {alive} nodes"), || {
            thread::sleep(Duration::from_millis(100));
            // A client that has learnt of the other nodes may ask a frozen one.
            let metadata = bystander(address, "metadata").fetch_metadata(None, METADATA_TIMEOUT);
            let metadata = metadata.map_err(|error| error.to_string())?;
            for topic in metadata.topics() {
                let name = topic.name();
                if let Some(it) = topic.partitions().iter().find(|it| !is_wanted(name, it)) {
                    return Err(format!("{name} led by {} with {:?}", it.leader(), it.isr()));
                }
            }
            let count = metadata.brokers().len();
            if count == alive { Ok(()) } else { Err(format!("{count} nodes")) }
        });
    }

    /// Waits until every replica is in sync.
    #[track_caller]
    pub fn wait_until_in_sync(address: &str) {
        let is_whole = |_: &str, it: &MetadataPartition| it.isr().len() == it.replicas().len();
        Self::wait_for_partitions(address, Self::NODES, is_whole);
    }

    /// Where each node listens for clients.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.nodes.iter().map(|node| node.client_port.address()).collect()
    }

    /// The same, as `bootstrap.servers`.
    pub fn address(&self) -> String {
        self.nodes.iter().map(Broker::address).collect::<Vec<_>>().join(",")
    }

    /// A node, to kill or to freeze.
    pub fn node(&mut self, id: usize) -> &mut Broker {
        &mut self.nodes[id]
    }

    /// Asks a node to hand its partitions to the others and end.
    #[track_caller]
    pub fn shut_down(&mut self, id: usize) {
        send_signal(self.nodes[id].process.as_mut().expect("a running node"), libc::SIGTERM);
    }

    /// Kills what is left of a node and starts it again. It does not wait, since the node may need
    /// another one that is down.
    pub fn revive(&mut self, id: usize) -> Result<()> {
        self.nodes[id].stop();
        self.nodes[id].spawn()
    }

    /// A node opens its port once it has recovered its logs and joined the cluster.
    pub fn is_listening(&self, id: usize) -> bool {
        std::net::TcpStream::connect(self.nodes[id].client_port.address()).is_ok()
    }

    /// Fails if the node has ended.
    pub fn ensure_running(&mut self, id: usize) -> Result<()> {
        let node = &mut self.nodes[id];
        match node.process.as_mut().map(|process| process.try_wait()).transpose()? {
            Some(None) => Ok(()),
            _ => bail!("broker {id} has ended:\n{}", node.log_tail()),
        }
    }

    /// A topic's id, from a node with a replica of its first partition.
    #[track_caller]
    pub fn topic_id(&self, node: usize, topic: &str) -> Vec<u8> {
        let file = self.nodes[node].folder().join(format!("data/{topic}-0/partition.metadata"));
        eventually("the topic's id", || {
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let (_, id) = text.trim().split_once("topic_id: ").ok_or(&file)?;
            let id = format!("{}==", id.replace('-', "+").replace('_', "/"));
            openssl::base64::decode_block(&id).map_err(|_| &file)
        })
    }

    /// Each node's log.
    pub fn log_files(&self) -> Vec<PathBuf> {
        self.nodes.iter().map(|node| node.folder().join(LOG_FILE)).collect()
    }
}
