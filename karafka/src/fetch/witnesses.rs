//! A broker can lag behind the controller, or be cut off from it and go on answering. One that
//! contradicts what is known of a topic is therefore not believed alone.

use std::collections::HashSet;

use super::replicas::NodeId;

/// The number of brokers that is enough in a cluster of any size.
const ENOUGH: usize = 3;

/// Who has given a Metadata response.
#[derive(Debug)]
pub(super) struct Origin {
    /// The nodes at the address that was asked. A seed's address may be that of none.
    pub nodes: Vec<NodeId>,
    /// How many brokers the response names.
    pub cluster_size: usize,
}

/// Brokers that say the same.
#[derive(Debug, Default)]
pub(super) struct Witnesses(HashSet<NodeId>);

impl Witnesses {
    /// Returns whether they now are most of the cluster, or three.
    pub fn add(&mut self, origin: &Origin) -> bool {
        self.0.extend(&origin.nodes);
        self.0.len() >= ENOUGH.min(origin.cluster_size / 2 + 1)
    }

    pub fn remove(&mut self, origin: &Origin) {
        self.0.retain(|node| !origin.nodes.contains(node));
    }

    pub fn include(&self, node: NodeId) -> bool {
        self.0.contains(&node)
    }
}

#[cfg(test)]
impl Origin {
    pub fn one_of_three(node: NodeId) -> Self {
        Self { nodes: vec![node], cluster_size: 3 }
    }
}
