//! The librdkafka properties that the framework sets: defaults, and overrides of the user's.

use std::time::Duration;

use karafka_rules::Property;

use crate::properties::Properties;

const KIB: usize = 1024;
const REFRESH_INTERVAL: &str = "topic.metadata.refresh.interval.ms";

/// Defaults for every client. Firewalls silently drop idle connections, some after 4 minutes, and
/// the next request would wait for its whole timeout.
pub(super) const CONNECTION: [(&str, &str); 2] =
    [("connections.max.idle.ms", "180000"), ("socket.keepalive.enable", "true")];

/// Where clients connect.
#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    pub addresses: String,
    pub is_embedded: bool,
}

impl Cluster {
    pub fn at(addresses: String) -> Self {
        Self { addresses, is_embedded: false }
    }

    pub fn embedded(addresses: String) -> Self {
        Self { addresses, is_embedded: true }
    }

    /// `budget` is the memory that this connection's fetches are sized for.
    pub fn consumer(&self, group: &str, user: &Properties, budget: usize) -> Properties {
        let mut properties = Layers(user.clone());
        let number = |name: &str| user.get(name).and_then(|value| value.parse::<usize>().ok());

        if is_classic(user) {
            properties.default("partition.assignment.strategy", "cooperative-sticky");
            if self.is_embedded {
                // Each rebalance of the mock lasts a session timeout.
                properties.default("session.timeout.ms", 3000);
                properties.default("heartbeat.interval.ms", 300);
            }
            // librdkafka refuses a session that is longer than the poll interval.
            if let Some(interval) = number("max.poll.interval.ms") {
                properties.default("session.timeout.ms", interval.min(45_000));
            }
            if let Some(session) =
                properties.0.get("session.timeout.ms").and_then(|ms| ms.parse::<usize>().ok())
            {
                properties.default("heartbeat.interval.ms", (session / 3).clamp(1, 3000));
            }
        }

        // A response is in memory twice for a moment, so it is kept to a small part of the budget.
        let response = (budget / 32).clamp(128 * KIB, 8192 * KIB);
        let response = number("receive.message.max.bytes")
            .map_or(response, |it| response.min(it / 2).max(1000));
        let response = number("fetch.max.bytes")
            .unwrap_or(response.max(number("message.max.bytes").unwrap_or(0)));
        properties.default("fetch.max.bytes", response);
        // librdkafka requires this to be at most `fetch.max.bytes`. Larger messages still arrive.
        properties.default("message.max.bytes", response.clamp(1000, 1_000_000));
        if self.is_embedded {
            // The mock waits all this time, even if a record arrives.
            properties.default("fetch.wait.max.ms", 10);
        }
        CONNECTION.iter().for_each(|(name, value)| properties.default(name, value));
        properties.default("client.id", "karafka");
        // Without it, a record that was damaged on a disk or on the way is delivered as it is.
        // The mock gives its transaction markers no checksum.
        properties.default("check.crcs", !self.is_embedded);

        properties.set("bootstrap.servers", &self.addresses);
        properties.set("group.id", group);
        properties.set("enable.auto.commit", false);
        properties.set("enable.auto.offset.store", false);
        properties.0
    }

    /// Makes a classic member refresh metadata more often than every 5 minutes, to find new topics
    /// and partitions. Under `group.protocol=consumer`, the broker finds them.
    pub fn watch_for_topics(&self, consumer: &mut Properties, has_patterns: bool) {
        if is_classic(consumer) && !consumer.contains_key(REFRESH_INTERVAL) {
            // With a pattern, each refresh fetches the metadata of all topics.
            let interval = if has_patterns { 10_000 } else { 5000 };
            let interval = if self.is_embedded { 500 } else { interval };
            consumer.insert(REFRESH_INTERVAL.into(), interval.to_string());
            // Its default is a multiple of the interval, so a short outage would empty the cache.
            consumer.entry("metadata.max.age.ms".into()).or_insert_with(|| "900000".into());
        }
    }

    pub fn producer(&self, user: &Properties) -> Properties {
        let mut properties = Layers(user.clone());
        properties.default("enable.idempotence", true);
        properties.default("partitioner", "murmur2_random");
        // Each `send(..).await` in a loop waits this long.
        properties.default("linger.ms", 1);
        // How long a send to a topic that does not exist takes to fail.
        properties.default("topic.metadata.propagation.max.ms", 5000);
        properties.default("client.id", "karafka");
        properties.set("bootstrap.servers", &self.addresses);
        properties.0
    }
}

/// A producer's properties, adjusted to write any record that a topic has accepted before. The
/// broker's size limit applies to a compressed batch, so each record is compressed alone.
pub(crate) fn for_large_records(producer: &Properties) -> Properties {
    let mut properties = Layers(producer.clone());
    properties.set("message.max.bytes", 1_000_000_000);
    properties.set("batch.num.messages", 1);
    properties.set("compression.codec", "zstd");
    properties.set("compression.level", 6);
    properties.0.remove("queue.buffering.max.kbytes");
    properties.0
}

/// A producer's properties, for one that writes in transactions under this id.
pub(crate) fn transactional(producer: &Properties, id: &str) -> Properties {
    let mut properties = Layers(producer.clone());
    // A broker refuses a new transaction while it finishes the last, so retry quickly.
    properties.default("retry.backoff.ms", 2);
    // After bootstrapping again, librdkafka sends offsets to a broker that it has dropped, and
    // waits for ever. A producer that has lost its cluster is replaced, which bootstraps too.
    properties.default("metadata.recovery.strategy", "none");
    properties.default("transaction.timeout.ms", 60_000);
    // librdkafka refuses longer waits than the transaction's, which may suit other producers.
    let longest = millis(&properties.0, "transaction.timeout.ms");
    for name in ["message.timeout.ms", "socket.timeout.ms"] {
        if millis(&properties.0, name) > longest {
            properties.0.remove(name);
        }
    }
    properties.set("transactional.id", id);
    properties.0
}

/// After how long the broker aborts a transaction of a producer with these properties.
pub(crate) fn transaction_timeout(producer: &Properties) -> Option<Duration> {
    millis(&transactional(producer, ""), "transaction.timeout.ms").map(Duration::from_millis)
}

/// After how long a transactional producer gives up on a request.
pub(crate) fn request_timeout(properties: &Properties) -> Duration {
    let derived = || Some(millis(properties, "transaction.timeout.ms")?.saturating_sub(100));
    Duration::from_millis(
        millis(properties, "socket.timeout.ms").or_else(derived).unwrap_or(60_000),
    )
}

/// After how long without work a partition's transactional producer is closed.
pub(crate) fn idle_after(producer: &Properties) -> Duration {
    let set = millis(producer, "connections.max.idle.ms").filter(|&millis| millis > 0);
    Duration::from_millis(set.unwrap_or(60_000))
}

/// For how long a refused commit can put off a consumer's next heartbeat.
pub(crate) fn longest_heartbeat_backoff(consumer: &Properties) -> Duration {
    Duration::from_millis(millis(consumer, "retry.backoff.max.ms").unwrap_or(1000))
}

/// How often a classic member sends a heartbeat.
pub(crate) fn heartbeat_interval(consumer: &Properties) -> Duration {
    Duration::from_millis(millis(consumer, "heartbeat.interval.ms").unwrap_or(3000))
}

/// How often a member must look for changes of its topics, if it must.
pub(crate) fn refresh_interval(consumer: &Properties) -> Option<Duration> {
    let interval = millis(consumer, REFRESH_INTERVAL).filter(|&it| it > 0 && is_classic(consumer));
    interval.map(Duration::from_millis)
}

/// A consumer's properties, for a member that looks for changes of its topics itself. librdkafka
/// would do that during a revocation too: see `listing_guard.rs`.
pub(crate) fn for_member(consumer: &Properties) -> Properties {
    let mut properties = Layers(consumer.clone());
    if is_classic(consumer) {
        properties.set(REFRESH_INTERVAL, -1);
    }
    properties.0
}

fn millis(properties: &Properties, name: &str) -> Option<u64> {
    properties.get(name)?.parse().ok()
}

/// A consumer's properties, for a client that stays out of its group.
pub(super) fn without_group(consumer: &Properties) -> Properties {
    let mut properties = consumer.clone();
    properties.retain(|name, _| {
        !matches!(&**name, "group.id" | "group.instance.id" | "statistics.interval.ms")
    });
    properties
}

/// Whether a consumer with these properties uses the classic group protocol.
pub(crate) fn is_classic(properties: &Properties) -> bool {
    properties.get("group.protocol").is_none_or(|name| name.eq_ignore_ascii_case("classic"))
}

/// The same properties, for a client that connects nowhere.
pub(super) fn offline(properties: &Properties) -> Properties {
    let mut offline = properties.clone();
    offline.remove("bootstrap.servers");
    offline
}

struct Layers(Properties);

impl Layers {
    fn default(&mut self, name: &str, value: impl ToString) {
        // The user's properties have canonical names, so an alias here would set one twice.
        let name = Property::find(name).map_or(name, |property| property.name());
        self.0.entry(name.to_owned()).or_insert_with(|| value.to_string());
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::{ConsumerClient, ProducerClient};

    #[test]
    fn the_defaults_fit_around_any_one_property_of_the_user() {
        let cluster = Cluster::at("127.0.0.1:1".into());
        for (name, value) in [
            ("max.poll.interval.ms", "2000"),
            ("group.protocol", "consumer"),
            ("message.max.bytes", "90000000"),
            ("fetch.max.bytes", "2000"),
            ("receive.message.max.bytes", "1000000"),
        ] {
            let user = Properties::from([(name.to_owned(), value.to_owned())]);
            let properties = cluster.consumer("billing", &user, 1 << 20);
            assert_eq!(properties[name], value);
            assert_eq!(ConsumerClient::check(&properties), Ok(()), "{name}");
        }
    }

    #[test]
    fn a_property_that_clashes_with_a_default_is_told_the_way_out() {
        let user = Properties::from([("request.required.acks".to_owned(), "1".to_owned())]);
        let refusal = ProducerClient::check(&Cluster::at("127.0.0.1:1".into()).producer(&user));
        assert!(refusal.unwrap_err().with_fix().ends_with("set `enable.idempotence=false`"));
    }
}
