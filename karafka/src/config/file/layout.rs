//! Which key of the file sets what. This is a stored format: a change that an existing file would
//! notice needs a new `VERSION`.

use karafka_rules::{
    MultiplexingKey, Problem, Property, Setting, closest, did_you_mean, java_property_hint, one_of,
    quoted,
};
use toml::de::{DeTable, DeValue};

use super::Lines;
use crate::config::app::{self, APP_SETTINGS};
use crate::config::key::{
    CLUSTERS, DASHBOARD, GROUPS, KAFKA, MULTIPLEXING, NAME, SCHEMA_REGISTRY, SUBSCRIPTION_GROUPS,
    TOPICS,
};
use crate::config::topics::TopicKey;
use crate::config::{AppSetting, Config, Key, Level, dashboard, registry};

const VERSION_KEY: &str = "version";
const VERSION: u64 = 1;

pub(super) fn read(document: &DeTable<'_>, lines: Lines) -> Config {
    let config = Config::new();
    let mut reader = Reader { lines, config };
    let items = items(document);
    // The keys of another version may mean something else, so none of them is checked.
    match items.iter().find(|item| item.name == VERSION_KEY) {
        Some(item) if let Err(problem) = check_version(item.value) => reader.refuse(item, problem),
        _ => items.iter().for_each(|item| reader.top_level(item)),
    }
    reader.config
}

fn check_version(value: &DeValue<'_>) -> Result<(), Problem> {
    match scalar(value).and_then(|text| text.parse::<u64>().ok()) {
        Some(VERSION) => Ok(()),
        Some(later) if later > VERSION => Err(Problem::new(
            format!("this file is of version {later}, and this karafka reads version {VERSION}"),
            "use a newer karafka, or write the file for this one",
        )),
        _ => Err(Problem::new(
            format!("`{VERSION_KEY}` is the version of the file's format"),
            format!("write `{VERSION_KEY} = {VERSION}`, or remove it"),
        )),
    }
}

/// A key of the file, with its value.
#[derive(Clone)]
struct Item<'a> {
    name: String,
    position: usize,
    value: &'a DeValue<'a>,
}

/// In the order of the file.
fn items<'a>(table: &'a DeTable<'a>) -> Vec<Item<'a>> {
    let mut items: Vec<_> = (table.iter())
        .map(|(key, value)| Item {
            name: key.get_ref().to_string(),
            position: key.span().start,
            value: value.get_ref(),
        })
        .collect();
    items.sort_by_key(|item| item.position);
    items
}

/// The values at and below an item, under dotted names, so that `a.b` and `"a.b"` are the same.
fn leaves<'a>(item: &Item<'a>) -> Vec<Item<'a>> {
    let DeValue::Table(table) = item.value else {
        return vec![item.clone()];
    };
    (items(table).iter().flat_map(leaves))
        .map(|leaf| Item { name: format!("{}.{}", item.name, leaf.name), ..leaf })
        .collect()
}

struct Reader {
    lines: Lines,
    config: Config,
}

impl Reader {
    fn top_level(&mut self, item: &Item<'_>) {
        match item.name.as_str() {
            VERSION_KEY => {}
            KAFKA => self.properties(item, &Level::App),
            CLUSTERS => self.table(item).iter().for_each(|cluster| self.cluster(cluster)),
            GROUPS => self.table(item).iter().for_each(|group| self.group(group)),
            SCHEMA_REGISTRY => self.registry(item, None),
            DASHBOARD if !item.value.is_table() => {
                let hint = "write `dashboard.listen = \"127.0.0.1:8081\"`";
                self.refuse(item, Problem::new("`dashboard` is not a table", hint));
            }
            DASHBOARD => self.leaves_by(item, dashboard::key),
            TOPICS => self.table(item).iter().for_each(|topic| self.contract_topic(topic)),
            name => match AppSetting::named(name) {
                Some(setting) => self.set(item, Key::App(setting)),
                None => {
                    let mut known = Vec::from(APP_SETTINGS.map(|setting| setting.name));
                    known.extend([VERSION_KEY, KAFKA, CLUSTERS, GROUPS, SCHEMA_REGISTRY, TOPICS]);
                    known.insert(APP_SETTINGS.len(), DASHBOARD);
                    self.unknown(item, &known, None);
                }
            },
        }
    }

    fn cluster(&mut self, cluster: &Item<'_>) {
        let name = || cluster.name.clone();
        for item in &self.table(cluster) {
            match item.name.as_str() {
                KAFKA => self.properties(item, &Level::Cluster(name())),
                key if key == app::BROKERS.name => self.set(item, Key::ClusterBrokers(name())),
                SCHEMA_REGISTRY => self.registry(item, Some(&cluster.name)),
                _ => {
                    self.unknown(item, &[app::BROKERS.name, KAFKA, SCHEMA_REGISTRY], Some(cluster))
                }
            }
        }
    }

    fn registry(&mut self, table: &Item<'_>, cluster: Option<&str>) {
        if !table.value.is_table() {
            let message = format!("{} is not a table", quoted(SCHEMA_REGISTRY));
            return self
                .refuse(table, Problem::new(message, "write `schema_registry.url = \"..\"`"));
        }
        self.leaves_by(table, |name| registry::key(cluster, name));
    }

    fn contract_topic(&mut self, topic: &Item<'_>) {
        let is_dotted = |item: &Item<'_>| item.value.is_table() && item.name != "declare";
        match topic.value.as_table().into_iter().flat_map(items).find(is_dotted) {
            Some(item) => self.unknown(&item, &[NAME, "declare"], Some(topic)),
            None => self.leaves_by(topic, |name| {
                TopicKey::named(name).map(|key| Key::Topic(topic.name.clone(), key))
            }),
        }
    }

    /// Sets each value below a table, by the key of its dotted name.
    fn leaves_by(&mut self, table: &Item<'_>, key: impl Fn(&str) -> Result<Key, Problem>) {
        for leaf in self.table(table).iter().flat_map(leaves) {
            match key(&leaf.name) {
                Ok(key) => self.set(&leaf, key),
                Err(_) if is_top_level(&leaf.name) => self.unknown(&leaf, &[], Some(table)),
                Err(problem) => self.refuse(&leaf, problem),
            }
        }
    }

    fn group(&mut self, group: &Item<'_>) {
        let id = || group.name.clone();
        for item in &self.table(group) {
            match item.name.as_str() {
                NAME => self.set(item, Key::GroupName(id())),
                KAFKA => self.properties(item, &Level::Group(id())),
                MULTIPLEXING => self.multiplexing(item, &group.name, None),
                TOPICS => {
                    for topic in &self.table(item) {
                        self.route(&group.name, topic);
                    }
                }
                SUBSCRIPTION_GROUPS => {
                    for subscription in &self.table(item) {
                        self.subscription_group(&group.name, subscription);
                    }
                }
                _ => {
                    let known = [NAME, KAFKA, MULTIPLEXING, TOPICS, SUBSCRIPTION_GROUPS];
                    self.unknown(item, &known, Some(group));
                }
            }
        }
    }

    fn subscription_group(&mut self, group: &str, subscription: &Item<'_>) {
        let level = Level::Subscription(group.into(), subscription.name.clone());
        for item in &self.table(subscription) {
            match item.name.as_str() {
                KAFKA => self.properties(item, &level),
                MULTIPLEXING => self.multiplexing(item, group, Some(&subscription.name)),
                _ => self.unknown(item, &[KAFKA, MULTIPLEXING], Some(subscription)),
            }
        }
    }

    fn multiplexing(&mut self, table: &Item<'_>, group: &str, subscription: Option<&str>) {
        if !table.value.is_table() {
            let message = format!("{} is not a table", quoted(MULTIPLEXING));
            return self.refuse(table, Problem::new(message, "write `multiplexing.max = 4`"));
        }
        for item in &self.table(table) {
            match MultiplexingKey::named(&item.name) {
                Ok(key) => {
                    let subscription = subscription.map(str::to_owned);
                    self.set(item, Key::Multiplexing(group.to_owned(), subscription, key));
                }
                Err(_) => {
                    let known = MultiplexingKey::ALL.map(MultiplexingKey::key);
                    self.unknown(item, &known, Some(table));
                }
            }
        }
    }

    fn route(&mut self, group: &str, topic: &Item<'_>) {
        let mut known = vec![NAME];
        known.extend(Setting::ALL.map(Setting::name));
        let mut attributes = Vec::from(Setting::ALL.map(Setting::attribute));
        attributes.dedup();
        for item in &self.table(topic) {
            if item.value.is_table() && !attributes.contains(&item.name.as_str()) {
                self.unknown(item, &attributes, Some(topic));
                continue;
            }
            for leaf in &leaves(item) {
                match Key::route_option(group, &topic.name, &leaf.name) {
                    Ok(key) => self.set(leaf, key),
                    Err(_) if leaf.name == NAME => {
                        self.set(leaf, Key::TopicName(group.to_owned(), topic.name.clone()));
                    }
                    Err(_) if let Some(hint) = not_a_setting(&leaf.name, &known) => {
                        let message = format!("{} is not a setting", quoted(&leaf.name));
                        self.refuse(leaf, Problem::new(message, hint));
                    }
                    Err(_) => self.unknown(leaf, &known, Some(topic)),
                }
            }
        }
    }

    fn properties(&mut self, kafka: &Item<'_>, level: &Level) {
        for leaf in self.table(kafka).iter().flat_map(leaves) {
            if is_top_level(&leaf.name) {
                self.unknown(&leaf, &[], Some(kafka));
            } else {
                self.set(&leaf, Key::property(level.clone(), &leaf.name));
            }
        }
    }

    fn table<'a>(&mut self, item: &Item<'a>) -> Vec<Item<'a>> {
        if let DeValue::Table(table) = item.value {
            return items(table);
        }
        let problem = Problem::new(
            format!("{} is not a table", quoted(&item.name)),
            "write a header such as `[kafka]` or `[groups.billing]`, and its keys below it",
        );
        self.refuse(item, problem);
        Vec::new()
    }

    fn set(&mut self, item: &Item<'_>, key: Key) {
        match text(&key, item.value) {
            Ok(text) => self.config.set(self.lines.at(item.position), key, &text),
            Err(hint) => {
                let (name, kind) = (quoted(&item.name), item.value.type_str());
                self.refuse(
                    item,
                    Problem::new(format!("the value of {name} has the wrong type: {kind}"), hint),
                );
            }
        }
    }

    fn unknown(&mut self, item: &Item<'_>, known: &[&str], parent: Option<&Item<'_>>) {
        let property = (leaves(item).into_iter()).find(|leaf| Property::find(&leaf.name).is_some());
        let is_misspelt = closest(&item.name, known.iter().copied()).is_some();
        let hint = match (parent, &property) {
            (Some(_), _) if is_top_level(&item.name) => {
                "it is a setting of the whole app: move it above the first `[table]`".to_owned()
            }
            (_, Some(property)) => match Property::settable(&property.name) {
                Ok(_) => format!("it is a librdkafka property: move it into a `{KAFKA}` table"),
                Err(reserved) => reserved.hint,
            },
            _ if let Some(hint) =
                leaves(item).iter().find_map(|it| java_property_hint(&it.name)) =>
            {
                hint
            }
            (Some(parent), _) if item.value.is_table() && !is_misspelt => {
                let name = quoted(&format!("{}.{}", parent.name, item.name));
                let known = did_you_mean(&item.name, known);
                format!("{known}; or if you mean the name {name}, put it in double quotes")
            }
            _ => did_you_mean(&item.name, known),
        };
        let item = property.as_ref().unwrap_or(item);
        let inside = parent.map_or(String::new(), |it| format!(" in {}", quoted(&it.name)));
        let message = format!("unknown key {}{inside}", quoted(&item.name));
        self.refuse(item, Problem::new(message, hint));
    }

    fn refuse(&mut self, item: &Item<'_>, problem: Problem) {
        self.config.refuse(&self.lines.at(item.position), problem);
    }
}

/// The hint for a key that names a route's attribute instead of one of its values.
fn not_a_setting(name: &str, known: &[&str]) -> Option<String> {
    if name == "transactional" {
        return Some("only the code turns transactions on, with `#[transactional]`".into());
    }
    let is_below = |key: &&str| key.split_once('.').is_some_and(|(first, _)| first == name);
    let below = Vec::from_iter(known.iter().copied().filter(is_below));
    (!below.is_empty()).then(|| format!("write {}", one_of(&below)))
}

/// TOML puts a key that is added at the end of a file into the last table.
fn is_top_level(name: &str) -> bool {
    name == VERSION_KEY || AppSetting::named(name).is_some()
}

/// Converts a value to the text that a variable or a flag would give. The error is a hint.
fn text(key: &Key, value: &DeValue<'_>) -> Result<String, &'static str> {
    let takes_list =
        matches!(key, Key::Property(..) | Key::ClusterBrokers(_) | Key::TopicConfig(..))
            || matches!(key, Key::Registry(_, registry::URL) | Key::Topic(_, TopicKey::Config(_)))
            || matches!(key, Key::RouteOption(.., karafka_rules::Setting::RetryLater))
            || *key == Key::Dashboard(dashboard::HOSTS)
            || *key == Key::App(&app::BROKERS);
    // TOML would read the password `1_000` as 1000.
    let is_secret = matches!(key, Key::Property(_, name) if Property::find(name).is_some_and(Property::is_secret))
        || matches!(key, Key::Registry(_, option) if registry::is_secret(option))
        || *key == Key::Dashboard(dashboard::TOKEN);
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        _ if is_secret => Err("write it in double quotes"),
        DeValue::Array(array) if takes_list => (array.iter())
            .map(|each| each.get_ref().as_str())
            .collect::<Option<Vec<_>>>()
            .map(|words| words.join(","))
            .ok_or("write each element in double quotes"),
        _ => scalar(value).ok_or("write one number, `true`, `false`, or text in double quotes"),
    }
}

fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map(|number| number.to_string())
            .ok(),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Boolean(switch) => Some(switch.to_string()),
        DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
