//! Three nodes of Apache Kafka, each a broker and a controller.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::thread;

use anyhow::{Result, bail};

use super::{Broker, BrokerOptions, LOG_FILE};
use crate::send_signal;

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
                let settings =
                    [shared, voters.clone(), format!("node.id={id}\nbroker.rack=rack-{id}")];
                scope.spawn(move || node.format_storage(&settings, &[]))
            });
            let formats: Vec<_> = formats.collect();
            formats.into_iter().try_for_each(|it| it.join().expect("formatting does not panic"))
        })?;
        nodes.iter_mut().try_for_each(Broker::spawn)?;
        nodes.iter_mut().try_for_each(Broker::wait_until_ready)?;
        Ok(Self { nodes })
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

    /// Each node's log.
    pub fn log_files(&self) -> Vec<PathBuf> {
        self.nodes.iter().map(|node| node.folder().join(LOG_FILE)).collect()
    }
}
