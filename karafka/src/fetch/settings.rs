//! The librdkafka properties that the fetcher follows. Those that are not set have librdkafka's
//! defaults, so that they mean the same on both kinds of connection.

use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use super::wire::Connector;
use crate::client::ClientError;
use crate::properties::Properties;

pub(super) struct Settings {
    pub connector: Connector,
    /// The seed brokers, each as `host:port`.
    pub seeds: Vec<String>,
    pub returns_to_seeds: bool,
    pub resolves_canonical_seeds: bool,
    pub rack: StrBytes,
    pub reads_committed: bool,
    pub checks_crcs: bool,
    pub max_wait: Duration,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub partition_max_bytes: usize,
    pub error_backoff: Duration,
    pub retry_backoff: Backoff,
    pub reconnect_backoff: Backoff,
    /// `None` if idle connections are kept.
    pub max_idle: Option<Duration>,
}

impl Settings {
    pub fn new(properties: &Properties) -> Result<Self, ClientError> {
        let seeds = properties.text("bootstrap.servers", "").split(',');
        let backoff = |name: &str, longest| Backoff {
            first: properties.duration(&format!("{name}.ms"), 100),
            longest: properties.duration(&format!("{name}.max.ms"), longest),
        };
        let max_idle = properties.duration("connections.max.idle.ms", 0);
        Ok(Self {
            connector: Connector::new(properties)?,
            seeds: seeds.map(str::to_owned).collect(),
            returns_to_seeds: !properties.is("metadata.recovery.strategy", "none"),
            resolves_canonical_seeds: properties
                .is("client.dns.lookup", "resolve_canonical_bootstrap_servers_only"),
            rack: properties.text("client.rack", "").to_owned().into(),
            reads_committed: !properties.is("isolation.level", "read_uncommitted"),
            checks_crcs: properties.switch("check.crcs", false),
            max_wait: properties.duration("fetch.wait.max.ms", 500),
            min_bytes: properties.number("fetch.min.bytes", 1),
            max_bytes: properties.number("fetch.max.bytes", 50 << 20).max(1),
            partition_max_bytes: properties.number("fetch.message.max.bytes", 1 << 20),
            error_backoff: properties.duration("fetch.error.backoff.ms", 500),
            retry_backoff: backoff("retry.backoff", 1000),
            reconnect_backoff: backoff("reconnect.backoff", 10_000),
            max_idle: (!max_idle.is_zero()).then_some(max_idle),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// The wait after this many failures in a row. It varies, so that clients do not come back to
    /// a broker all at once.
    pub fn after(self, failures: u32) -> Duration {
        let wait = self.first.saturating_mul(1 << failures.saturating_sub(1).min(31));
        wait.min(self.longest.max(self.first)).mul_f64(0.8 + fastrand::f64() / 5.0)
    }
}
