//! The names of everything that can be set.

use std::fmt;

use karafka_rules::declare::{CONFIG_PREFIX, check_config};
use karafka_rules::{
    MultiplexingKey, Pattern, Problem, Property, Setting, check_group_id, check_topic,
};

use super::app::{AppSetting, AppValues, BROKERS};
use super::dashboard::{self, DashboardPlan};
use super::topics::TopicKey;
use super::{RegistryPlan, brokers, registry};
use crate::text::Escaped;

/// Something to set. Groups and topics go by their declared names, the group first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Key {
    App(&'static AppSetting),
    /// A librdkafka property, by the name or alias that was written.
    Property(Level, String),
    ClusterBrokers(String),
    /// An option of the schema registry of a cluster, where `None` is the default one.
    Registry(Option<String>, &'static str),
    Dashboard(&'static str),
    /// About the topic that contracts name so.
    Topic(String, TopicKey),
    GroupName(String),
    /// Of a consumer group, or of the subscription group that is named.
    Multiplexing(String, Option<String>, MultiplexingKey),
    TopicName(String, String),
    RouteOption(String, String, Setting),
    /// One of a declared topic's own settings.
    TopicConfig(String, String, String),
    /// A variable about a group or a cluster. It is parsed later, once the routes give the names.
    TableVariable(String),
}

/// The clients that a property is set for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    App,
    Cluster(String),
    Group(String),
    Subscription(String, String),
}

// The words of the file's layout.
pub(super) const KAFKA: &str = "kafka";
pub(super) const MULTIPLEXING: &str = "multiplexing";
pub(super) const CLUSTERS: &str = "clusters";
pub(super) const GROUPS: &str = "groups";
pub(super) const SUBSCRIPTION_GROUPS: &str = "subscription_groups";
pub(super) const TOPICS: &str = "topics";
pub(super) const SCHEMA_REGISTRY: &str = "schema_registry";
pub(super) const DASHBOARD: &str = "dashboard";
pub(super) const NAME: &str = "name";

pub(super) const VARIABLE_PREFIX: &str = "KARAFKA_";

impl Key {
    pub(crate) fn property(level: Level, name: &str) -> Self {
        Self::Property(level, name.to_owned())
    }

    /// The option of a route that has this name in the file.
    pub(super) fn route_option(group: &str, topic: &str, name: &str) -> Result<Self, Problem> {
        let (group, topic) = (group.to_owned(), topic.to_owned());
        Ok(match name.strip_prefix(CONFIG_PREFIX) {
            Some(name) => Self::TopicConfig(group, topic, name.to_owned()),
            None => Self::RouteOption(group, topic, Setting::named(name)?),
        })
    }

    /// The cluster that it is about, unless that is the default one.
    pub(super) fn cluster(&self) -> Option<&str> {
        match self {
            Self::ClusterBrokers(name) | Self::Property(Level::Cluster(name), _) => Some(name),
            Self::Registry(name, _) => name.as_deref(),
            _ => None,
        }
    }

    /// Checks a value on its own, without the routes and the other settings.
    pub(super) fn check(&self, text: &str) -> Result<(), Problem> {
        match self {
            Self::App(setting) => setting.apply(&mut AppValues::default(), text),
            Self::Property(Level::App | Level::Cluster(_), name) => {
                Property::settable(name)?.check_value(name, text)
            }
            Self::Property(_, name) => Property::settable_on_group(name)?.check_value(name, text),
            Self::ClusterBrokers(_) => brokers::addresses(text).map(drop),
            Self::Registry(_, option) => RegistryPlan::default().set(option, text),
            Self::Dashboard(option) => DashboardPlan::default().set(option, text),
            Self::Topic(topic, key) => key.check(topic, text),
            Self::GroupName(_) => check_group_id(text),
            Self::Multiplexing(.., key) => key.parse(text).map(drop),
            // Whether the route takes a name or a pattern is checked with the routes.
            Self::TopicName(..) if text.contains(|c| r"\[(|*+?{^$".contains(c)) => {
                Pattern::new(text).map(drop)
            }
            Self::TopicName(..) => check_topic(text),
            Self::TopicConfig(.., name) => check_config(name, text),
            Self::RouteOption(.., setting) => setting.parse(text).map(drop),
            Self::TableVariable(_) => Ok(()),
        }
    }

    /// Whether both set the same thing, perhaps by different names.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Property(level, name), Self::Property(other_level, other_name)) => {
                level == other_level && Property::find(name) == Property::find(other_name)
            }
            (Self::Registry(cluster, option), Self::Registry(other_cluster, other_option)) => {
                let [ours, theirs] = [option, other_option].map(|it| it.trim_end_matches(".file"));
                cluster == other_cluster && ours == theirs
            }
            (Self::Dashboard(ours), Self::Dashboard(theirs)) => {
                ours.trim_end_matches(".file") == theirs.trim_end_matches(".file")
            }
            _ => self == other,
        }
    }

    pub(super) fn may_be_secret(&self) -> bool {
        match self {
            Self::Property(_, name) => crate::properties::is_secret(name),
            Self::Registry(_, option) => *option == registry::URL || registry::is_secret(option),
            Self::Dashboard(option) => *option == dashboard::TOKEN,
            Self::TableVariable(_) => true,
            _ => false,
        }
    }

    /// The environment variable that sets it.
    pub(super) fn variable(&self) -> String {
        match self {
            Self::TableVariable(name) => name.clone(),
            _ => variable_for(&self.path()),
        }
    }

    /// The tables that lead to it in the file, and its key there.
    fn path(&self) -> Vec<&str> {
        match self {
            Self::App(setting) => vec![setting.name],
            Self::Property(Level::App, name) => vec![KAFKA, name],
            Self::ClusterBrokers(cluster) => vec![CLUSTERS, cluster, BROKERS.name],
            Self::Property(Level::Cluster(cluster), name) => vec![CLUSTERS, cluster, KAFKA, name],
            Self::Property(Level::Group(group), name) => vec![GROUPS, group, KAFKA, name],
            Self::Property(Level::Subscription(group, subscription), name) => {
                vec![GROUPS, group, SUBSCRIPTION_GROUPS, subscription, KAFKA, name]
            }
            Self::Registry(None, option) => vec![SCHEMA_REGISTRY, option],
            Self::Registry(Some(cluster), option) => {
                vec![CLUSTERS, cluster, SCHEMA_REGISTRY, option]
            }
            Self::Dashboard(option) => vec![DASHBOARD, option],
            Self::Topic(topic, key) => [vec![TOPICS, topic], key.path()].concat(),
            Self::GroupName(group) => vec![GROUPS, group, NAME],
            Self::Multiplexing(group, None, key) => vec![GROUPS, group, key.name()],
            Self::Multiplexing(group, Some(subscription), key) => {
                vec![GROUPS, group, SUBSCRIPTION_GROUPS, subscription, key.name()]
            }
            Self::TopicName(group, topic) => vec![GROUPS, group, TOPICS, topic, NAME],
            Self::RouteOption(group, topic, setting) => {
                vec![GROUPS, group, TOPICS, topic, setting.name()]
            }
            Self::TopicConfig(group, topic, name) => {
                vec![GROUPS, group, TOPICS, topic, CONFIG_PREFIX.trim_end_matches('.'), name]
            }
            Self::TableVariable(name) => vec![name],
        }
    }
}

/// Spells a path of the file as a variable: capitals, digits and underscores.
pub(super) fn variable_for(path: &[&str]) -> String {
    let spell = |c: char| match c {
        _ if c.is_ascii_alphanumeric() => c.to_ascii_uppercase(),
        _ => '_',
    };
    let spelt: String = path.join("_").chars().map(spell).collect();
    format!("{VARIABLE_PREFIX}{spelt}")
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.path().join(".")).fmt(f)
    }
}
