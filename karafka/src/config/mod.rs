//! Settings: where they come from, and what they make of a route table.
//!
//! Code, the file, the environment and flags all give the same thing: a list of entries, each a
//! [`Key`] with a value as text and the place where it was written. Later entries win.

mod app;
mod brokers;
mod clusters;
pub(crate) mod dashboard;
mod environment;
mod error;
mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod key;
mod overrides;
mod pasted;
pub(crate) mod registry;
mod resolve;
mod rotation;
mod secrets;
mod setters;
mod source;
#[cfg(test)]
mod tests;
mod topics;
mod values;
mod variable;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;

use karafka_rules::{Problem, Property};

pub(crate) use app::AppSetting;
pub(crate) use clusters::{Brokers, ClusterPlan};
pub use error::ConfigError;
use error::Mistake;
pub(crate) use key::{Key, Level};
pub(crate) use registry::RegistryPlan;
#[cfg(feature = "schema-registry")]
pub(crate) use registry::RegistryUrl;
pub(crate) use resolve::{Limits, Resolved};
#[cfg(feature = "dashboard")]
pub(crate) use secrets::Secret;
pub(crate) use source::Source;
pub(crate) use topics::{TableSizes, TopicSettings};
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
    /// Whether the plan is only inspected and not run, so that a cluster may lack brokers.
    is_offline: bool,
    /// Whether nothing is going to be decoded or encoded, so that a cluster may lack its registry.
    pub(crate) spares_registries: bool,
    secrets: secrets::Secrets,
    /// The contracts that the app sends to outside its routes, on the default cluster.
    pub(crate) outputs: Vec<&'static crate::contract::Spec>,
}

/// One setting as it was written. Its value has passed [`Key::check`].
#[derive(Clone)]
struct Entry {
    source: Source,
    key: Key,
    text: String,
    /// Where a secret was read from, if it can be read there again.
    file: Option<PathBuf>,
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
        Self { is_offline: true, ..self.without_need_of_registries() }
    }

    #[cfg(any(feature = "cli", feature = "testing"))]
    pub(crate) fn without_need_of_registries(self) -> Self {
        Self { spares_registries: true, ..self }
    }

    /// Adds an entry to this layer, or records why it cannot be added.
    pub(crate) fn set(&mut self, source: Source, key: Key, text: &str) {
        if self.set_from_file(&source, &key, text) {
            return;
        }
        self.secrets.supersede(&key);
        let text = match &key {
            Key::Property(_, name) if let Some(it) = Property::find(name) => it.normalized(text),
            _ => text.to_owned(),
        };
        let entry = Entry { source, key, text, file: None };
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

    /// Refuses a key set twice, except in code and flags, where the later value wins.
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
