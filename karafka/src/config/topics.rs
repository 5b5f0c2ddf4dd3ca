//! The settings of a contract's topic, which hold wherever the app reads or writes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use karafka_rules::declare::{CONFIG_PREFIX, check_config};
use karafka_rules::{
    Options, Problem, RouteKind, Setting, Table, Value, check_topic, closest, did_you_mean, quoted,
};

use super::key::NAME;
use super::{Config, Entry, Key, values};
use crate::contract::Spec;

const MAX_SIZE: &str = "max_size";
const DEFAULT_MAX_SIZE: usize = 1 << 30;

/// A key below `[topics.<name>]`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TopicKey {
    Name,
    MaxSize,
    Declare(Setting),
    /// One of the declared topic's own settings.
    Config(String),
}

/// What the settings say of contracts' topics, by their names in the code.
#[derive(Default)]
pub(crate) struct TopicSettings {
    pub names: BTreeMap<String, String>,
    pub sizes: TableSizes,
    declarations: BTreeMap<String, Options>,
}

/// The `max_size` of lookup tables, by their topics' names in the code.
#[derive(Clone, Default)]
pub(crate) struct TableSizes(BTreeMap<String, usize>);

impl TableSizes {
    pub fn of(&self, spec: &Spec) -> usize {
        self.0.get(spec.topic).copied().unwrap_or(DEFAULT_MAX_SIZE)
    }
}

impl Config {
    /// Gives the topic that contracts name `topic` another name on the broker, for all that reads
    /// or writes it.
    pub fn rename_contract(self, topic: impl AsRef<str>, name: impl AsRef<str>) -> Self {
        let key = Key::Topic(topic.as_ref().into(), TopicKey::Name);
        self.with("rename_contract", key, name.as_ref())
    }

    /// Sets a key of `[topics.<topic>]`, such as `"declare.replication"`.
    pub fn contract_option(
        self,
        topic: impl AsRef<str>,
        option: impl AsRef<str>,
        value: impl Display,
    ) -> Self {
        let key =
            TopicKey::named(option.as_ref()).map(|key| Key::Topic(topic.as_ref().into(), key));
        self.try_with("contract_option", key, value)
    }
}

impl TopicKey {
    const FIXED: [Self; 4] = [
        Self::Name,
        Self::MaxSize,
        Self::Declare(Setting::Partitions),
        Self::Declare(Setting::Replication),
    ];

    pub(super) fn named(name: &str) -> Result<Self, Problem> {
        if let Some(name) = name.strip_prefix(CONFIG_PREFIX) {
            return Ok(Self::Config(name.into()));
        }
        Self::FIXED.into_iter().find(|key| key.path() == [name]).ok_or_else(|| {
            let known = Self::FIXED.each_ref().map(|key| key.path()[0]);
            let hint = match Setting::named(name) {
                Ok(_) => {
                    "it is a route's option: set it under `[groups.<id>.topics.<name>]`".into()
                }
                Err(_) => did_you_mean(name, &known),
            };
            Problem::new(format!("a contract's topic has no setting {}", quoted(name)), hint)
        })
    }

    pub(super) fn path(&self) -> Vec<&str> {
        match self {
            Self::Name => vec![NAME],
            Self::MaxSize => vec![MAX_SIZE],
            Self::Declare(setting) => vec![setting.name()],
            Self::Config(name) => vec![CONFIG_PREFIX.trim_end_matches('.'), name],
        }
    }

    /// A misspelt topic is refused, or the app would go on writing to the one that was to be renamed.
    pub(super) fn check(&self, topic: &str, text: &str) -> Result<(), Problem> {
        if Spec::all().all(|spec| spec.topic != topic) {
            let hint = match closest(topic, Spec::all().map(|spec| spec.topic)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => {
                    "a route without a contract is set under `[groups.<id>.topics.<name>]`".into()
                }
            };
            return Err(Problem::new(format!("no contract has the topic {}", quoted(topic)), hint));
        }
        match self {
            Self::Name => check_topic(text),
            Self::MaxSize => values::memory(MAX_SIZE, text).map(drop),
            Self::Declare(setting) => setting.parse(text).map(drop),
            Self::Config(name) => check_config(name, text),
        }
    }
}

/// The keys of every contract's topic that can be variables.
pub(super) fn keys() -> Vec<Key> {
    let mut keys = Vec::new();
    for topic in BTreeSet::from_iter(Spec::all().map(|spec| spec.topic)) {
        let declared = Spec::all().filter(|it| it.topic == topic).flat_map(|it| &it.declare);
        let config = BTreeSet::from_iter(declared.flat_map(|it| it.config).map(|(name, _)| *name));
        let config = config.into_iter().map(|name| TopicKey::Config(name.into()));
        keys.extend(
            TopicKey::FIXED.into_iter().chain(config).map(|it| Key::Topic(topic.into(), it)),
        );
    }
    keys
}

impl TopicSettings {
    pub(super) fn of(entries: &[Entry]) -> Self {
        let mut settings = Self::default();
        for Entry { key, text, .. } in entries {
            let Key::Topic(topic, key) = key else { continue };
            let options = settings.declarations.entry(topic.clone()).or_default();
            match key {
                TopicKey::Name => _ = settings.names.insert(topic.clone(), text.clone()),
                TopicKey::MaxSize => {
                    let size = values::memory(MAX_SIZE, text);
                    settings.sizes.0.extend(size.map(|size| (topic.clone(), size)));
                }
                TopicKey::Declare(setting) => {
                    setting.parse(text).into_iter().for_each(|value| options.set(*setting, value));
                }
                TopicKey::Config(name) => options.set_topic_config(name, text),
            }
        }
        settings
    }

    /// The name on the broker.
    pub fn name<'a>(&'a self, topic: &'a str) -> &'a str {
        self.names.get(topic).map_or(topic, String::as_str)
    }

    /// `options` of a route or a contract, with what the settings declare for its topic.
    pub fn over(&self, topic: &str, options: &Options) -> Options {
        let mut over = self.declarations.get(topic).cloned().unwrap_or_default();
        over.inherit(options);
        over
    }

    /// Routes that name the topic without the contract follow too, and so do dead letters.
    pub(super) fn apply<T>(&self, table: &mut Table<T>) {
        for group in &mut table.groups {
            let routes =
                group.subscriptions.iter().flat_map(|it| it.routes.iter().map(move |r| (it, r)));
            let queues = Vec::from_iter(
                routes.map(|(it, route)| group.effective(it, route).dead_letter_queue),
            );
            for (route, queue) in group.routes_mut().zip(queues) {
                if let Some(name) = queue.and_then(|queue| self.names.get(&queue.topic)) {
                    route.options.set(Setting::DeadLetterTopic, Value::Topic(name.clone()));
                }
                if !route.is_pattern && route.kind != RouteKind::Recurring {
                    route.options = self.over(&route.topic, &route.options);
                    route.topic = self.name(&route.topic).to_owned();
                }
            }
        }
    }
}
