//! The rules for the names of groups, clusters and topics.

use crate::{Problem, quoted, topic};

/// A group id travels in a string field of the Kafka protocol.
const LONGEST_ID: usize = i16::MAX as usize;

/// Checks that a broker would accept this topic name.
pub fn check_topic(name: &str) -> Result<(), Problem> {
    topic::illegal(name).map_or(Ok(()), |problem| Err(problem.into()))
}

/// Checks the id of a consumer group.
pub fn check_group_id(id: &str) -> Result<(), Problem> {
    check_name("consumer group id", id)
}

/// Checks the name of a subscription group.
pub fn check_subscription_name(name: &str) -> Result<(), Problem> {
    check_name("subscription group name", name)
}

/// Checks the name of a cluster.
pub fn check_cluster_name(name: &str) -> Result<(), Problem> {
    check_name("cluster name", name)
}

fn check_name(what: &str, name: &str) -> Result<(), Problem> {
    let (fault, hint) = if name.trim().is_empty() {
        ("is empty", "write a name, such as \"billing\"")
    } else if name.trim() != name {
        ("begins or ends with white space", "remove the white space")
    } else if name.contains(char::is_control) {
        ("has a control character", "use only printable characters")
    } else if name.len() > LONGEST_ID {
        ("is too long", "use at most 32767 bytes")
    } else {
        return Ok(());
    };
    Err(Problem::new(format!("{what} {} {fault}", quoted(name)), hint))
}
