//! Settings that are given in code.

use std::fmt::Display;
use std::time::Duration;

use karafka_rules::{MultiplexingKey, Problem, Setting, format_duration};

use super::{AppSetting, Config, Key, Level, Source, app};

impl Config {
    /// The brokers to connect to first: `host:port`, separated by commas.
    pub fn brokers(self, brokers: impl AsRef<str>) -> Self {
        self.with_app(&app::BROKERS, brokers.as_ref())
    }

    /// Runs a broker inside the process instead of connecting to one. It keeps little and forgets
    /// everything at exit, so it is for trying things out.
    pub fn embedded(self) -> Self {
        self.with_app(&app::EMBEDDED, true)
    }

    /// Sets a librdkafka property for all clients that it applies to.
    ///
    /// With `.file` after a secret's name, as in `sasl.password.file`, the value is the path of a
    /// file that holds the secret. The file is read at once.
    pub fn kafka(self, name: impl AsRef<str>, value: impl Display) -> Self {
        self.with("kafka", Key::property(Level::App, name.as_ref()), value)
    }

    /// How often finished offsets are committed, which bounds what a crash repeats. 1 s by default.
    pub fn commit_interval(self, interval: Duration) -> Self {
        self.with_app(&app::COMMIT_INTERVAL, format_duration(interval))
    }

    /// How long running calls get to end when their partition is revoked or the app stops.
    ///
    /// It must be below `max.poll.interval.ms`, and at most the shutdown timeout. The default is
    /// 20 s, or four fifths of the shorter of those two if that is less.
    pub fn drain_timeout(self, timeout: Duration) -> Self {
        self.with_app(&app::DRAIN_TIMEOUT, format_duration(timeout))
    }

    /// How long a stop may take before it is forced. 25 s by default.
    pub fn shutdown_timeout(self, timeout: Duration) -> Self {
        self.with_app(&app::SHUTDOWN_TIMEOUT, format_duration(timeout))
    }

    /// How long a partition may have work and make no progress before that is reported. 60 s by
    /// default.
    pub fn stall_after(self, duration: Duration) -> Self {
        self.with_app(&app::STALL_AFTER, format_duration(duration))
    }

    /// Whether the app's groups take orders and tell their status through their control topics.
    /// They do by default.
    pub fn control(self, is_on: bool) -> Self {
        self.with_app(&app::CONTROL, is_on.to_string())
    }

    /// Serves `/live`, `/health` and `/metrics` on an IP address and a port, such as
    /// `"0.0.0.0:8080"`. With port 0, [`AppHandle::http_address`](crate::AppHandle::http_address)
    /// tells the one that was chosen. It is `"off"` by default, and needs the cargo feature `http`.
    pub fn http(self, address: impl Display) -> Self {
        self.with_app(&app::HTTP, address)
    }

    /// The memory for fetched messages, over all partitions. At least 1 MiB; 256 MiB by default.
    pub fn max_buffered(self, bytes: usize) -> Self {
        self.with_app(&app::MAX_BUFFERED, bytes)
    }

    /// How `App::cli` writes the log: `"text"`, which is the default, or `"json"`.
    pub fn log_format(self, format: impl AsRef<str>) -> Self {
        self.with_app(&app::LOG_FORMAT, format.as_ref())
    }

    /// The brokers to connect to first for the consumer groups with `#[cluster(name)]`:
    /// `host:port`, separated by commas.
    pub fn cluster_brokers(self, name: impl AsRef<str>, brokers: impl AsRef<str>) -> Self {
        self.with("cluster_brokers", Key::ClusterBrokers(name.as_ref().into()), brokers.as_ref())
    }

    /// Sets a librdkafka property for the clients of a [named cluster](Self::cluster_brokers).
    ///
    /// It wins over the app's value. The app's TLS and SASL properties never reach that cluster.
    pub fn cluster_kafka(
        self,
        cluster: impl AsRef<str>,
        name: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        let key = Key::property(Level::Cluster(cluster.as_ref().into()), name.as_ref());
        self.with("cluster_kafka", key, value)
    }

    /// Gives the consumer group that the routes declare as `group` another id on the broker.
    pub fn rename_group(self, group: impl AsRef<str>, id: impl AsRef<str>) -> Self {
        let key = Key::GroupName(group.as_ref().into());
        self.with("rename_group", key, id.as_ref())
    }

    /// Makes the route declared for `topic` in `group` read another topic. A pattern's route
    /// goes by the pattern's text, and takes another pattern.
    pub fn rename_topic(
        self,
        group: impl AsRef<str>,
        topic: impl AsRef<str>,
        name: impl AsRef<str>,
    ) -> Self {
        let key = Key::TopicName(group.as_ref().into(), topic.as_ref().into());
        self.with("rename_topic", key, name.as_ref())
    }

    /// Makes the route declared for `topic` in `group` send its dead letters to another topic. It
    /// must have a dead-letter topic already.
    pub fn rename_dead_letter_queue(
        self,
        group: impl AsRef<str>,
        topic: impl AsRef<str>,
        name: impl AsRef<str>,
    ) -> Self {
        let (group, topic) = (group.as_ref().into(), topic.as_ref().into());
        let key = Key::RouteOption(group, topic, Setting::DeadLetterTopic);
        self.with("rename_dead_letter_queue", key, name.as_ref())
    }

    /// Sets a librdkafka property for the connections of the consumer group declared as `group`.
    pub fn group_kafka(
        self,
        group: impl AsRef<str>,
        name: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        let key = Key::property(Level::Group(group.as_ref().into()), name.as_ref());
        self.with("group_kafka", key, value)
    }

    /// Sets a librdkafka property for one subscription group of the group declared as `group`.
    pub fn subscription_group_kafka(
        self,
        group: impl AsRef<str>,
        subscription_group: impl AsRef<str>,
        name: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        let level = Level::Subscription(group.as_ref().into(), subscription_group.as_ref().into());
        let key = Key::property(level, name.as_ref());
        self.with("subscription_group_kafka", key, value)
    }

    /// Changes one value of the [multiplexing](crate::routing::Multiplexing) of the consumer group
    /// declared as `group`: `"max"`, `"min"`, `"boot"` or `"scale_delay"`, with a value such as `4`
    /// or `"30s"`. It does not reach a subscription group that declares its own.
    pub fn group_multiplexing(
        self,
        group: impl AsRef<str>,
        option: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        self.with_multiplexing("group_multiplexing", group.as_ref(), None, option.as_ref(), value)
    }

    /// As [`group_multiplexing`](Self::group_multiplexing), for one subscription group.
    pub fn subscription_group_multiplexing(
        self,
        group: impl AsRef<str>,
        subscription_group: impl AsRef<str>,
        option: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        const METHOD: &str = "subscription_group_multiplexing";
        let subscription = Some(subscription_group.as_ref());
        self.with_multiplexing(METHOD, group.as_ref(), subscription, option.as_ref(), value)
    }

    /// Changes an option of the route declared for `topic` in `group`. Option and value are
    /// written as in the file: `"batch.max"` and `100`, or `"retry.backoff"` and `"2s"`.
    ///
    /// An option of virtual partitions, dead letters, a throttle, a delay or an expiry is a
    /// mistake on a route that lacks that feature.
    pub fn route_option(
        self,
        group: impl AsRef<str>,
        topic: impl AsRef<str>,
        option: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        let key = Key::route_option(group.as_ref(), topic.as_ref(), option.as_ref());
        self.try_with("route_option", key, value)
    }

    fn with_multiplexing(
        self,
        method: &'static str,
        group: &str,
        subscription: Option<&str>,
        option: &str,
        value: impl Display,
    ) -> Self {
        let key = |key| Key::Multiplexing(group.into(), subscription.map(Into::into), key);
        self.try_with(method, MultiplexingKey::named(option).map(key), value)
    }

    pub(super) fn try_with(
        mut self,
        method: &'static str,
        key: Result<Key, Problem>,
        value: impl Display,
    ) -> Self {
        match key {
            Ok(key) => self.set(Source::Code(method), key, &value.to_string()),
            Err(problem) => self.refuse(&Source::Code(method), problem),
        }
        self
    }

    fn with_app(self, setting: &'static AppSetting, value: impl Display) -> Self {
        self.with(setting.name, Key::App(setting), value)
    }

    pub(super) fn with(self, method: &'static str, key: Key, value: impl Display) -> Self {
        self.try_with(method, Ok(key), value)
    }
}
