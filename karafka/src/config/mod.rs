//! Settings: where they come from, and how they turn a route table into a plan.
//!
//! Code, the file, the environment and flags all give the same thing: a list of entries, each a
//! [`Key`] with a value as text and the place where it was written. Later entries win.

mod app;
mod clusters;
mod environment;
mod error;
mod file;
mod key;
mod overrides;
mod resolve;
mod secrets;
mod source;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use karafka_rules::{MultiplexingKey, Problem, Setting, format_duration};

pub(crate) use app::AppSetting;
pub use error::ConfigError;
use error::Mistake;
pub(crate) use key::{Key, Level};
pub(crate) use source::Source;
#[cfg(feature = "cli")]
pub(crate) use {app::APP_SETTINGS, values::LogFormat};

/// The settings of an app or a producer.
///
/// Setters never fail. A wrong value is reported, together with all others, when the settings are
/// used. Of two calls that set the same thing, the later wins. `Debug` hides secrets.
///
/// ```
/// use std::time::Duration;
///
/// let config = karafka::Config::new()
///     .brokers("kafka-1:9092, kafka-2:9092")
///     .kafka("session.timeout.ms", 10_000)
///     .commit_interval(Duration::from_millis(500))
///     .rename_topic("billing", "orders", "staging.orders")
///     .route_option("billing", "orders", "batch.max", 100);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Config {
    /// Weakest first.
    entries: Vec<Entry>,
    mistakes: Vec<Mistake>,
    /// Whether a plan is only to be looked at, so that a cluster may lack brokers.
    is_offline: bool,
    secrets: secrets::Secrets,
}

/// One setting as it was written. Its value has passed [`Key::check`].
#[derive(Clone)]
struct Entry {
    source: Source,
    key: Key,
    text: String,
}

impl Config {
    /// The defaults, with no brokers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads `karafka.toml` from the working directory if it is there, or else the file that
    /// `KARAFKA_CONFIG` names, and lays the `KARAFKA_*` environment variables over it.
    ///
    /// # Errors
    ///
    /// Lists every unknown key or variable and every wrong value. Whether a group or a topic
    /// exists is checked later, when the app starts.
    pub fn load() -> Result<Self, ConfigError> {
        let config = Self::read(None, std::env::vars_os());
        ConfigError::unless_empty(config.mistakes.clone()).map(|()| config)
    }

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

    /// Serves `/live`, `/health` and `/metrics` on an IP address and a port, such as
    /// `"0.0.0.0:8080"`. With port 0, [`AppHandle::http_address`](crate::AppHandle::http_address)
    /// tells the one that was chosen. It is `"off"` by default, and needs the cargo feature `http`.
    pub fn http(self, address: impl Display) -> Self {
        self.with_app(&app::HTTP, address)
    }

    /// The memory for fetched messages, over all partitions. At least 1 MiB, and 256 MiB by default.
    pub fn max_buffered(self, bytes: usize) -> Self {
        self.with_app(&app::MAX_BUFFERED, bytes)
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
    pub fn rename_dead_letter_topic(
        self,
        group: impl AsRef<str>,
        topic: impl AsRef<str>,
        name: impl AsRef<str>,
    ) -> Self {
        let (group, topic) = (group.as_ref().into(), topic.as_ref().into());
        let key = Key::RouteOption(group, topic, Setting::DeadLetterTopic);
        self.with("rename_dead_letter_topic", key, name.as_ref())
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
        mut self,
        group: impl AsRef<str>,
        topic: impl AsRef<str>,
        option: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        const METHOD: &str = "route_option";
        match Key::route_option(group.as_ref(), topic.as_ref(), option.as_ref()) {
            Ok(key) => self.with(METHOD, key, value),
            Err(problem) => {
                self.refuse(&Source::Code(METHOD), problem);
                self
            }
        }
    }

    fn with_multiplexing(
        mut self,
        method: &'static str,
        group: &str,
        subscription: Option<&str>,
        option: &str,
        value: impl Display,
    ) -> Self {
        match MultiplexingKey::named(option) {
            Ok(key) => {
                let key = Key::Multiplexing(group.into(), subscription.map(Into::into), key);
                self.with(method, key, value)
            }
            Err(problem) => {
                self.refuse(&Source::Code(method), problem);
                self
            }
        }
    }

    fn with_app(self, setting: &'static AppSetting, value: impl Display) -> Self {
        self.with(setting.name, Key::App(setting), value)
    }

    fn with(mut self, method: &'static str, key: Key, value: impl Display) -> Self {
        self.set(Source::Code(method), key, &value.to_string());
        self
    }

    /// The file with the environment over it. `file` is the one that the command line names.
    pub(crate) fn read(
        file: Option<PathBuf>,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let (environment, named_by_variable) = environment::read(variables);
        let named_by_flag = file.map(|path| (Source::Flag("--config".into()), path));
        file::read(named_by_flag.or(named_by_variable)).overlaid(environment)
    }

    /// These settings, with `stronger` winning wherever both set the same thing.
    pub(crate) fn overlaid(mut self, stronger: Self) -> Self {
        // An app that is given `Config::load()` and then runs `cli` reads its sources twice.
        let is_reread = |old: &Entry| stronger.entries.iter().any(|new| new.source == old.source);
        self.entries.retain(|old| !is_reread(old));
        self.secrets.overlay(stronger.secrets, &stronger.entries);
        self.entries.extend(stronger.entries);
        self.mistakes.extend(stronger.mistakes);
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn without_need_of_brokers(self) -> Self {
        Self { is_offline: true, ..self }
    }

    /// Adds an entry to this layer, or records why it cannot be added.
    pub(crate) fn set(&mut self, source: Source, key: Key, text: &str) {
        if self.set_from_file(&source, &key, text) {
            return;
        }
        self.secrets.supersede(&key);
        let text = text.to_owned();
        let entry = Entry { source, key, text };
        match (entry.key.check(&entry.text)).and_then(|()| self.admits(&entry)) {
            Ok(()) => self.entries.push(entry),
            Err(problem) => self.refuse(&entry.source, problem),
        }
    }

    /// Records a mistake, to be reported with all the others.
    pub(crate) fn refuse(&mut self, source: &Source, problem: Problem) {
        self.mistakes.push(Mistake::at(source, problem));
    }

    /// The value of a variable or a flag as text. Anything else is a mistake.
    pub(crate) fn utf8<'a>(&mut self, source: &Source, value: &'a OsStr) -> Option<&'a str> {
        let text = value.to_str();
        if text.is_none() {
            let problem = Problem::new("its value is not UTF-8", "write it as UTF-8 text");
            self.refuse(source, problem);
        }
        text
    }

    /// Only calls and flags have an order that could settle a contradiction.
    fn admits(&self, new: &Entry) -> Result<(), Problem> {
        if matches!(new.source, Source::Code(_)) {
            return Ok(());
        }
        let later_wins = matches!(new.source, Source::Flag(_));
        for old in &self.entries {
            if old.key.is_same(&new.key) {
                if !later_wins {
                    let message = format!("this is also set by {}", old.source);
                    return Err(Problem::new(message, "keep one value"));
                }
            } else if old.chooses_brokers() && new.chooses_brokers() {
                let message = format!("`brokers` and `embedded` are both set; see {}", old.source);
                return Err(Problem::new(message, "keep one of the two"));
            }
        }
        Ok(())
    }

    /// The entry that decides an app-wide setting.
    fn strongest(&self, setting: &'static AppSetting) -> Option<&Entry> {
        let key = Key::App(setting);
        self.entries.iter().rfind(|entry| entry.key == key)
    }

    /// The values of the app-wide settings.
    pub(crate) fn app_values(&self) -> app::AppValues {
        let mut values = app::AppValues::default();
        for entry in &self.entries {
            if let Key::App(setting) = entry.key {
                let applied = setting.apply(&mut values, &entry.text);
                debug_assert!(applied.is_ok(), "entries are checked when they are added");
            }
        }
        values
    }
}

impl Entry {
    fn chooses_brokers(&self) -> bool {
        self.key == Key::App(&app::BROKERS)
            || self.key == Key::App(&app::EMBEDDED) && values::switch(&self.text) == Ok(true)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = if self.key.may_be_secret() { "<hidden>" } else { &self.text };
        write!(f, "{} = {text:?} ({})", self.key, self.source)
    }
}
