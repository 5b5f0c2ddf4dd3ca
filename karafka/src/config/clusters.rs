//! Which brokers and properties each cluster gets.

use std::collections::BTreeMap;

use karafka_rules::{Problem, Property, Scope, Table, closest, quoted};

use super::app::{self, AppValues};
use super::overrides::Applied;
use super::{Config, Entry, Key, Mistake, RegistryPlan, Source, TableSizes, brokers};
use crate::properties::Properties;

#[derive(Clone)]
pub(crate) struct ClusterPlan {
    pub brokers: Brokers,
    /// The address of its embedded broker, for a dashboard in the process that runs it.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub embedded_at: Option<String>,
    /// The user's properties that apply to a producer.
    pub producer: Properties,
    /// The user's properties that apply to a consumer, without those of any group.
    pub consumer: Properties,
    pub registry: RegistryPlan,
    /// The names on the broker of the contracts' topics that the settings rename.
    pub topic_names: BTreeMap<String, String>,
    pub table_sizes: TableSizes,
}

#[derive(Clone)]
pub(crate) enum Brokers {
    /// A normalised `host:port,host:port` list.
    Addresses(String),
    Embedded,
}

impl Config {
    /// The clusters of the table's groups, and the default one if it has brokers. One that lacks
    /// brokers is a mistake.
    pub(super) fn clusters<T>(
        &self,
        table: &Table<T>,
        applied: &Applied,
        mistakes: &mut Vec<Mistake>,
    ) -> BTreeMap<Option<String>, ClusterPlan> {
        // A setting that could not be read may well be the one that names the brokers.
        let needs_brokers = mistakes.is_empty() && !self.is_offline;
        let (values, app) = (self.app_values(), self.app_properties());
        let mut clusters = BTreeMap::new();
        let uses_default = table.groups.iter().any(|group| group.cluster.is_none());
        if uses_default || !self.outputs.is_empty() || values.embedded || values.brokers.is_some() {
            clusters.insert(None, ClusterPlan::new(self.default_brokers(&values, mistakes), &app));
        }

        let used = Vec::from_iter(table.groups.iter().filter_map(|group| group.cluster_name()));
        let mut unused = BTreeMap::new();
        for entry in applied.entries() {
            if let Some(name) = entry.key.cluster().filter(|name| !used.contains(name)) {
                unused.entry(name).or_insert(&entry.source);
            }
        }
        let provider = Source::Code("cluster_token_provider");
        for name in self.secrets.clusters().filter(|name| !used.contains(name)) {
            unused.entry(name).or_insert(&provider);
        }
        for group in &table.groups {
            let Some(name) = group.cluster_name() else { continue };
            let key = Some(name.to_owned());
            if clusters.contains_key(&key) {
                continue;
            }
            let properties = group.outer_properties(&app);
            let list = applied.entries().find(|it| it.key == Key::ClusterBrokers(name.into()));
            mistakes.extend(
                list.filter(|_| !values.embedded).and_then(|it| other_protocol(it, &properties)),
            );
            let brokers = named_brokers(list, &values).unwrap_or_else(|| {
                let meant = closest(name, unused.keys().copied());
                // Report a misspelt name once, and not again as an unused cluster.
                unused.retain(|other, _| Some(*other) != meant);
                if needs_brokers || meant.is_some() {
                    let place = format!("consumer group {}", quoted(&group.id));
                    mistakes.push(Mistake::at(place, undefined(name, meant)));
                }
                Brokers::Addresses(String::new())
            });
            clusters.insert(key, ClusterPlan::new(brokers, &properties));
        }
        mistakes.extend(unused.iter().map(|(name, at)| Mistake::at(at, unneeded(name, &used))));
        clusters
    }

    /// If no brokers are set, `mistakes` usually says so, and the result is only a placeholder.
    pub(super) fn default_brokers(
        &self,
        values: &AppValues,
        mistakes: &mut Vec<Mistake>,
    ) -> Brokers {
        if values.embedded {
            return Brokers::Embedded;
        }
        // A setting that could not be read may well be the one that names the brokers.
        if values.brokers.is_none() && self.mistakes.is_empty() && !self.is_offline {
            let problem = Problem::new(
                "no brokers are set",
                "pass `--brokers host:port`, or `--embedded` for a broker inside the process; \
                 `KARAFKA_BROKERS`, `brokers` in karafka.toml and `Config::brokers` work too",
            );
            mistakes.push(Mistake::at("", problem));
        }
        let list = self.strongest(&app::BROKERS);
        mistakes.extend(list.and_then(|list| other_protocol(list, &self.app_properties())));
        Brokers::Addresses(values.brokers.clone().unwrap_or_default())
    }
}

fn named_brokers(list: Option<&Entry>, app: &AppValues) -> Option<Brokers> {
    if app.embedded {
        return Some(Brokers::Embedded);
    }
    brokers::addresses(&list?.text).ok().map(Brokers::Addresses)
}

fn other_protocol(list: &Entry, properties: &karafka_rules::Properties) -> Option<Mistake> {
    let problem = brokers::check_protocol(&list.text, properties.get("security.protocol")).err()?;
    Some(Mistake::at(&list.source, problem))
}

fn undefined(name: &str, meant: Option<&str>) -> Problem {
    let hint = match meant {
        Some(meant) => format!("did you mean `{}`?", meant.escape_debug()),
        None => format!(
            "write `brokers` under `[clusters.{}]` in karafka.toml; `{}`, \
             `Config::cluster_brokers` and `--embedded` work too",
            quoted(name),
            Key::ClusterBrokers(name.to_owned()).variable()
        ),
    };
    Problem::new(format!("the settings give no brokers for cluster {}", quoted(name)), hint)
}

fn unneeded(name: &str, used: &[&str]) -> Problem {
    let hint = match closest(name, used.iter().copied()) {
        Some(meant) => format!("did you mean `{}`?", meant.escape_debug()),
        None => format!("remove its settings, or give a group `#[cluster({})]`", quoted(name)),
    };
    Problem::new(format!("no consumer group is on cluster {}", quoted(name)), hint)
}

impl ClusterPlan {
    pub(super) fn new(brokers: Brokers, properties: &karafka_rules::Properties) -> Self {
        Self {
            producer: fitted(properties.for_client(Scope::Producer), &brokers),
            consumer: fitted(properties.for_client(Scope::Consumer), &brokers),
            brokers,
            embedded_at: None,
            registry: RegistryPlan::default(),
            topic_names: BTreeMap::new(),
            table_sizes: TableSizes::default(),
        }
    }
}

/// Drops TLS and SASL properties for the embedded broker, so that a real cluster's file works.
pub(super) fn fitted(properties: impl Into<Properties>, brokers: &Brokers) -> Properties {
    let mut properties = properties.into();
    if matches!(brokers, Brokers::Embedded) {
        properties.retain(|name, _| !Property::is_about_security(name));
    }
    properties
}
