//! Reads the `KARAFKA_*` variables. Each is named after its path in the file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use karafka_rules::{
    ConsumerGroup, MultiplexingKey, Problem, Property, Setting, Table, closest, java_property_hint,
    one_of,
};

use super::app::APP_SETTINGS;
use super::key::{CLUSTERS, GROUPS, KAFKA, TOPICS, VARIABLE_PREFIX, variable_for};
use super::{Config, Entry, Key, Level, Source, pasted, registry, topics};

const FILE_VARIABLE: &str = "KARAFKA_CONFIG";

/// The environment's settings, and the file that it names.
pub(super) fn read(
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> (Config, Option<(Source, PathBuf)>) {
    // The byte-order mark of an env file ends up in the name of its first variable.
    let mut ours: Vec<_> = (variables.into_iter())
        .map(|(name, value)| {
            (name.to_string_lossy().trim_start_matches('\u{feff}').to_owned(), value)
        })
        .filter(|(name, _)| name.starts_with(VARIABLE_PREFIX))
        .collect();
    ours.sort();

    let (mut config, mut file) = (Config::new(), None);
    for (name, value) in ours {
        let source = Source::Variable(name.clone());
        if name == FILE_VARIABLE {
            let path = value.to_str().map_or(value.as_os_str(), |it| pasted::bare(it).as_ref());
            file = Some((source, path.into()));
            continue;
        }
        match app_key(&name) {
            Ok(Some(key)) => {
                if let Some(text) = config.utf8(&source, &value) {
                    config.set_variable(source, key, text);
                }
            }
            Ok(None) => {}
            Err(problem) => config.refuse(&source, problem),
        }
    }
    (config, file)
}

impl Config {
    fn set_variable(&mut self, source: Source, key: Key, text: &str) {
        match super::variable::value(&key, text) {
            Ok(text) => self.set(source, key, text),
            Err(problem) => self.refuse(&source, problem),
        }
    }
}

/// What a variable sets, as far as that can be told without the routes. `None` if it is not ours.
fn app_key(name: &str) -> Result<Option<Key>, Problem> {
    if is_about(GROUPS, name) || is_about(CLUSTERS, name) {
        return Ok(Some(Key::TableVariable(name.to_owned())));
    }
    find(name, keys_of_app().chain(topics::keys()).collect(), || {
        if is_about(TOPICS, name) {
            return "write `KARAFKA_TOPICS_<TOPIC>_NAME`, with the topic that a contract names"
                .into();
        }
        if name.starts_with(&variable_for(&[KAFKA, ""])) {
            return "name a librdkafka property, as in `KARAFKA_KAFKA_SESSION_TIMEOUT_MS`".into();
        }
        let settings = APP_SETTINGS.map(|setting| variable_for(&[setting.name]));
        let mut names = Vec::from_iter(settings.iter().map(String::as_str));
        names.extend([FILE_VARIABLE, "KARAFKA_KAFKA_*", "KARAFKA_CLUSTERS_*", "KARAFKA_GROUPS_*"]);
        names.extend(["KARAFKA_SCHEMA_REGISTRY_*", "KARAFKA_TOPICS_*"]);
        names.push("KARAFKA_DASHBOARD_*");
        format!("unset it, or write {}", one_of(&names))
    })
}

fn is_about(table: &str, name: &str) -> bool {
    name.starts_with(&variable_for(&[table, ""]))
}

/// Reads the variables about groups and clusters among `entries`, now that the routes are known.
pub(super) fn about_routes<T>(entries: &[Entry], table: &Table<T>) -> Config {
    let mut config = Config::new();
    for Entry { source, key, text, .. } in entries {
        if let Key::TableVariable(name) = key {
            let read = if is_about(CLUSTERS, name) { cluster_key } else { group_key };
            match read(name, table) {
                Ok(Some(key)) => config.set_variable(source.clone(), key, text),
                Ok(None) => {}
                Err(problem) => config.refuse(source, problem),
            }
        }
    }
    config
}

fn cluster_key<T>(name: &str, table: &Table<T>) -> Result<Option<Key>, Problem> {
    let clusters = BTreeSet::from_iter(table.groups.iter().filter_map(ConsumerGroup::cluster_name));
    let keys = clusters.iter().flat_map(|cluster| keys_of_cluster(cluster));
    find(name, keys.collect(), || {
        let prefixes = Vec::from_iter(clusters.iter().map(|it| variable_for(&[CLUSTERS, it, ""])));
        match Vec::from_iter(prefixes.iter().map(String::as_str)).as_slice() {
            [] => "unset it: no consumer group has a `#[cluster]`".to_owned(),
            known => format!(
                "write {}, and then `BROKERS`, `KAFKA_<PROPERTY>` or `SCHEMA_REGISTRY_<OPTION>`",
                one_of(known)
            ),
        }
    })
}

fn group_key<T>(name: &str, table: &Table<T>) -> Result<Option<Key>, Problem> {
    let keys = table.groups.iter().flat_map(keys_of_group).collect();
    find(name, keys, || {
        let prefixes: Vec<_> = (table.groups.iter())
            .map(|group| variable_for(&[GROUPS, group.declared_id(), ""]))
            .collect();
        format!(
            "write {}, and then `NAME`, `KAFKA_<PROPERTY>`, `MULTIPLEXING_<OPTION>`, \
             `TOPICS_<TOPIC>_NAME`, `TOPICS_<TOPIC>_<OPTION>`, \
             `SUBSCRIPTION_GROUPS_<NAME>_KAFKA_<PROPERTY>` or \
             `SUBSCRIPTION_GROUPS_<NAME>_MULTIPLEXING_<OPTION>`, with the names that the \
             routes declare",
            one_of(&Vec::from_iter(prefixes.iter().map(String::as_str)))
        )
    })
}

fn properties(level: Level) -> impl Iterator<Item = Key> {
    Property::names()
        .chain(super::secrets::file_names())
        .map(move |name| Key::property(level.clone(), name))
}

fn keys_of_app() -> impl Iterator<Item = Key> {
    APP_SETTINGS
        .into_iter()
        .map(Key::App)
        .chain(properties(Level::App))
        .chain(keys_of_registry(None))
        .chain(super::dashboard::OPTIONS.map(Key::Dashboard))
}

fn keys_of_registry(cluster: Option<&str>) -> impl Iterator<Item = Key> {
    registry::OPTIONS.into_iter().map(move |option| Key::Registry(cluster.map(Into::into), option))
}

fn keys_of_cluster(name: &str) -> impl Iterator<Item = Key> {
    properties(Level::Cluster(name.into()))
        .chain([Key::ClusterBrokers(name.into())])
        .chain(keys_of_registry(Some(name)))
}

fn keys_of_group<T>(group: &ConsumerGroup<T>) -> Vec<Key> {
    let id = || group.declared_id().to_owned();
    let mut keys = vec![Key::GroupName(id())];
    keys.extend(properties(Level::Group(id())));
    let multiplexing = |name: Option<&String>| {
        MultiplexingKey::ALL.map(|key| Key::Multiplexing(id(), name.cloned(), key))
    };
    keys.extend(multiplexing(None));
    for name in group.subscriptions.iter().flat_map(|each| &each.name) {
        keys.extend(properties(Level::Subscription(id(), name.clone())));
        keys.extend(multiplexing(Some(name)));
    }
    let routes = group.subscriptions.iter().flat_map(|it| it.routes.iter().map(move |r| (it, r)));
    for (subscription, route) in routes {
        let topic = || route.declared_topic().to_owned();
        keys.push(Key::TopicName(id(), topic()));
        keys.extend(Setting::ALL.map(|setting| Key::RouteOption(id(), topic(), setting)));
        let config = group.effective(subscription, route).declare.unwrap_or_default().config;
        keys.extend(config.into_keys().map(|name| Key::TopicConfig(id(), topic(), name)));
    }
    keys
}

/// Compares whole names, since an underscore may stand for a dot, a dash or itself.
fn find(name: &str, keys: Vec<Key>, hint: impl Fn() -> String) -> Result<Option<Key>, Problem> {
    let variables: Vec<_> = keys.iter().map(Key::variable).collect();
    let mut matches = (keys.into_iter().zip(&variables))
        .filter_map(|(key, variable)| (variable == name).then_some(key));
    match (matches.next(), matches.next()) {
        (Some(key), None) => Ok(Some(key)),
        (Some(first), Some(second)) => Err(Problem::new(
            format!("this could mean `{first}` or `{second}`"),
            "set it in the file, where names are written as they are",
        )),
        (None, _) if is_from_kubernetes(name) => Ok(None),
        (None, _) if let Some(hint) = java_hint(name) => {
            Err(Problem::new("unknown variable", hint))
        }
        (None, _) => {
            let as_property = name.replacen(VARIABLE_PREFIX, &variable_for(&[KAFKA, ""]), 1);
            let known = || variables.iter().map(String::as_str).chain([FILE_VARIABLE]);
            let meant = known().find(|known| *known == as_property);
            let hint = (meant.or_else(|| resembling(name, known())))
                .map_or_else(hint, |meant| format!("did you mean `{meant}`?"));
            Err(Problem::new("unknown variable", hint))
        }
    }
}

/// What to write instead, if the name ends in a property of the Java client.
fn java_hint(name: &str) -> Option<String> {
    let (_, property) = name.rsplit_once("KAFKA_").or(name.split_once('_'))?;
    java_property_hint(&property.to_ascii_lowercase().replace('_', "."))
}

/// Leaves out the prefix, which would make any two short names look alike.
fn resembling<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let start = VARIABLE_PREFIX.len();
    let rest = closest(&name[start..], known.clone().map(|known| &known[start..]))?;
    known.into_iter().find(|known| known[start..] == *rest)
}

/// Kubernetes describes each Service of a namespace to all its pods, in variables that start with
/// the Service's name. An app must start even if one is called `karafka-something`.
fn is_from_kubernetes(name: &str) -> bool {
    let words: Vec<_> = name.split('_').collect();
    matches!(words[..], [.., "SERVICE", "HOST"] | [.., "PORT"])
        || words.windows(2).any(|pair| pair == ["SERVICE", "PORT"])
        || words.windows(3).any(|three| {
            matches!(three, ["PORT", number, "TCP" | "UDP" | "SCTP"] if number.parse::<u16>().is_ok())
        })
}

#[cfg(test)]
mod tests {
    use karafka_rules::{Route, SubscriptionGroup};

    use super::*;

    #[test]
    fn the_keys_and_variables_are_the_promised_ones() {
        let mut route = Route::new("t", ());
        route.options.set_topic_config("retention.ms", "1");
        let mut group = ConsumerGroup::new("g");
        let subscription = SubscriptionGroup::new(Some("s"));
        group.subscriptions.push(SubscriptionGroup { routes: vec![route], ..subscription });
        // Property names are librdkafka's, so two samples stand for all of them.
        let is_ours = |key: &Key| match key {
            Key::Property(_, name) => ["client.id", "sasl.password.file"].contains(&&**name),
            _ => true,
        };
        let keys = keys_of_app().chain(keys_of_cluster("c")).chain(keys_of_group(&group));
        let of_topic = [
            "name",
            "max_size",
            "declare.partitions",
            "declare.replication",
            "declare.config.retention.ms",
        ];
        let keys = keys
            .chain(of_topic.map(|it| Key::Topic("t".into(), topics::TopicKey::named(it).unwrap())));
        let lines = keys.filter(is_ours).map(|key| format!("{key} {}", key.variable()));
        crate::promised::check("settings.txt", lines.chain([FILE_VARIABLE.to_owned()]));
    }
}
