//! Topics, groups and records through plain rdkafka clients.

mod acl;
mod credentials;
mod follower;
mod group;
mod quota;
mod record;
mod topic;
mod writer;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, TopicPartitionList};

pub use self::acl::Right;
pub use self::follower::Follower;
pub use self::group::{Commit, Group, GroupMember};
pub use self::record::RawRecord;
pub use self::topic::Topic;
pub use self::writer::Writer;

/// For one request. Those that fail are repeated until the test's deadline.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// A name for a topic or a group that this process has not used, after the running test.
pub fn fresh_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let thread = std::thread::current();
    let test = thread.name().and_then(|name| name.rsplit("::").next()).unwrap_or("test");
    let stem: String =
        test.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("{stem}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn client_config(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", address)
        .set("reconnect.backoff.max.ms", "200")
        .set_log_level(RDKafkaLogLevel::Critical);
    config
}

/// A consumer that never subscribes, and so never joins `group`.
pub(crate) fn bystander(address: &str, group: &str) -> BaseConsumer {
    bystander_config(address, group).create().expect("valid consumer settings")
}

pub(crate) fn bystander_config(address: &str, group: &str) -> ClientConfig {
    let mut config = client_config(address);
    config
        .set("group.id", group)
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_uncommitted")
        .set("fetch.wait.max.ms", "50");
    config
}

/// Whether a client with these properties gets in.
pub(crate) fn admits(address: &str, properties: &[(&str, &str)]) -> bool {
    let mut config = client_config(address);
    properties.iter().for_each(|&(name, value)| _ = config.set(name, value));
    let client: BaseConsumer = config.create().expect("valid consumer settings");
    client.fetch_metadata(None, crate::DEADLINE).is_ok()
}

/// Asking for an offset makes the broker create and load the topic that groups are kept in.
pub(crate) fn serves_groups(address: &str) -> bool {
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition("readiness", 0);
    bystander(address, "readiness").committed_offsets(partitions, Duration::from_secs(1)).is_ok()
}
