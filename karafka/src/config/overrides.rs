//! Applies settings to the route table, and traces a broken rule back to the settings behind it.

use karafka_rules::{
    Problem, Properties, RouteKind, Setting, Subject, Table, TableLevel, Violation, did_you_mean,
    quoted,
};

use super::{Config, Entry, Key, Level, Mistake, environment};

/// The entries that took effect, weakest first, each with the part of the table that it changed.
pub(super) struct Applied(Vec<(TableLevel, Entry)>);

impl Config {
    /// The app's own properties.
    pub(super) fn app_properties(&self) -> Properties {
        let mut properties = Properties::default();
        for entry in &self.entries {
            if let Key::Property(Level::App, name) = &entry.key {
                properties.set(name, &entry.text);
            }
        }
        properties
    }

    /// Changes the table as the settings say.
    pub(super) fn apply<T>(&self, table: &mut Table<T>, mistakes: &mut Vec<Mistake>) -> Applied {
        let mut variables = environment::about_routes(&self.entries, table);
        mistakes.append(&mut variables.mistakes);
        if self.needs_secrets() {
            mistakes.extend(self.unread_secrets().into_iter().chain(variables.unread_secrets()));
        }
        let mut applied: Vec<(TableLevel, Entry)> = Vec::new();
        for entry in &self.entries {
            let entry = match entry.key {
                Key::TableVariable(_) => {
                    variables.entries.iter().find(|it| it.source == entry.source)
                }
                _ => Some(entry),
            };
            let Some(entry) = entry else { continue };
            match apply(entry, table) {
                Ok(place) => {
                    applied.retain(|(_, weaker)| !weaker.key.is_same(&entry.key));
                    applied.push((place, entry.clone()));
                }
                Err(problem) => mistakes.push(Mistake::at(&entry.source, problem)),
            }
        }
        Applied(applied)
    }
}

fn apply<T>(entry: &Entry, table: &mut Table<T>) -> Result<TableLevel, Problem> {
    let text = &entry.text;
    match &entry.key {
        Key::App(_) | Key::Property(Level::App, _) | Key::TableVariable(_) => Ok(TableLevel::App),
        Key::ClusterBrokers(_) | Key::Registry(..) | Key::Topic(..) => Ok(TableLevel::App),
        Key::Dashboard(_) => Ok(TableLevel::App),
        Key::Property(Level::Cluster(cluster), name) => {
            let clusters = table.groups.iter_mut().filter_map(|group| group.cluster.as_mut());
            clusters.filter(|it| it.name == *cluster).for_each(|it| it.properties.set(name, text));
            Ok(TableLevel::App)
        }
        Key::GroupName(group) => {
            let g = find_group(table, group)?;
            table.groups[g].id.clone_from(text);
            Ok(TableLevel::Group(g))
        }
        Key::Property(Level::Group(group), name) => {
            let g = find_group(table, group)?;
            table.groups[g].properties.set(name, text);
            Ok(TableLevel::Group(g))
        }
        Key::Property(Level::Subscription(group, subscription), name) => {
            let (g, s) = find_subscription(table, group, subscription)?;
            table.groups[g].subscriptions[s].properties.set(name, text);
            Ok(TableLevel::Subscription(g, s))
        }
        Key::Multiplexing(group, None, key) => {
            let g = find_group(table, group)?;
            table.groups[g].multiplexing.overrides.insert(*key, key.parse(text)?);
            Ok(TableLevel::Group(g))
        }
        Key::Multiplexing(group, Some(subscription), key) => {
            let (g, s) = find_subscription(table, group, subscription)?;
            table.groups[g].subscriptions[s].multiplexing.overrides.insert(*key, key.parse(text)?);
            Ok(TableLevel::Subscription(g, s))
        }
        Key::TopicName(group, topic) => {
            let route = table.group_mut(group)?.route_mut(topic)?;
            route.topic.clone_from(text);
            place_of_route(table, group, topic)
        }
        Key::TopicConfig(group, topic, name) => {
            table.group_mut(group)?.route_mut(topic)?.options.set_topic_config(name, text);
            place_of_route(table, group, topic)
        }
        Key::RouteOption(group, topic, setting) => {
            table.group_mut(group)?.route_mut(topic)?;
            let place = place_of_route(table, group, topic)?;
            require_feature(table, place, *setting)?;
            let route = table.group_mut(group)?.route_mut(topic)?;
            route.options.set(*setting, setting.parse(text)?);
            Ok(place)
        }
    }
}

/// Settings may tune lanes, dead letters and filters, but not turn them on: those change what a
/// consumer sees and in which order, which is for the code to decide.
fn require_feature<T>(
    table: &Table<T>,
    place: TableLevel,
    setting: Setting,
) -> Result<(), Problem> {
    let (TableLevel::Route(g, s, r), Some(feature)) = (place, setting.feature()) else {
        return Ok(());
    };
    let group = &table.groups[g];
    let (subscription, attribute) = (&group.subscriptions[s], setting.attribute());
    let route = &subscription.routes[r];
    // The check refuses it for a scheduler or a task, with a better hint.
    if route.kind != RouteKind::Consumer
        || feature.get(&group.effective(subscription, route)).is_some()
    {
        return Ok(());
    }
    let (topic, group) = (quoted(route.declared_topic()), quoted(group.declared_id()));
    Err(Problem::new(
        format!(
            "`{}` is set for topic {topic} of consumer group {group}, which has no `#[{attribute}]`",
            setting.name()
        ),
        format!("remove the setting, or give the route `#[{attribute}]` in the code"),
    ))
}

fn find_group<T>(table: &mut Table<T>, id: &str) -> Result<usize, Problem> {
    table.group_mut(id)?;
    let mut groups = table.groups.iter();
    Ok((groups.position(|group| group.declared_id() == id)).expect("it was just found"))
}

fn find_subscription<T>(
    table: &mut Table<T>,
    group: &str,
    name: &str,
) -> Result<(usize, usize), Problem> {
    let g = find_group(table, group)?;
    let names = || (table.groups[g].subscriptions.iter()).map(|each| each.name.as_deref());
    let s = names().position(|each| each == Some(name)).ok_or_else(|| {
        let hint = match Vec::from_iter(names().flatten()).as_slice() {
            [] => "it has none: set this on the consumer group".to_owned(),
            names => did_you_mean(name, names),
        };
        let (group, name) = (quoted(group), quoted(name));
        let message = format!("consumer group {group} declares no subscription group {name}");
        Problem::new(message, hint)
    })?;
    Ok((g, s))
}

fn place_of_route<T>(
    table: &mut Table<T>,
    group: &str,
    topic: &str,
) -> Result<TableLevel, Problem> {
    let g = find_group(table, group)?;
    let mut subscriptions = table.groups[g].subscriptions.iter().enumerate();
    let place = subscriptions.find_map(|(s, subscription)| {
        let mut routes = subscription.routes.iter();
        let r = routes.position(|route| route.declared_topic() == topic)?;
        Some(TableLevel::Route(g, s, r))
    });
    Ok(place.expect("it was just found"))
}

impl Applied {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().map(|(_, entry)| entry)
    }

    pub fn entries_at(&self, place: TableLevel) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(move |(at, _)| *at == place).map(|(_, entry)| entry)
    }

    /// Turns a broken rule into a mistake that names both its route and the settings involved.
    pub fn blame(&self, violation: Violation) -> Mistake {
        let mentions = |name: &str| violation.problem.message.contains(&format!("`{name}"));
        let has_a_part = |place: TableLevel, entry: &Entry| match (violation.subject, &entry.key) {
            (Subject::Option(_), Key::RouteOption(.., setting))
                if place == violation.place && mentions(setting.name()) =>
            {
                true
            }
            (
                Subject::Option(Setting::DeadLetterTopic),
                Key::TopicName(..) | Key::RouteOption(.., Setting::DeadLetterTopic),
            ) => violation.problem.message.contains(&quoted(&entry.text)),
            (Subject::Name | Subject::Option(Setting::DeadLetterTopic), Key::Topic(..)) => {
                violation.problem.message.contains(&quoted(&entry.text))
            }
            (Subject::Declare, Key::RouteOption(.., setting)) if !setting.declares() => false,
            (Subject::Name, Key::GroupName(_) | Key::TopicName(..))
            | (
                Subject::Declare,
                Key::TopicName(..) | Key::RouteOption(..) | Key::TopicConfig(..),
            ) => place == violation.place || violation.clashes_with.contains(&place),
            (Subject::Property(_) | Subject::Multiplexing(_), Key::Property(_, name)) => {
                (encloses(place, violation.place) || encloses(violation.place, place))
                    && mentions(name)
            }
            (Subject::Property(_) | Subject::Multiplexing(_), Key::Multiplexing(.., key)) => {
                encloses(place, violation.place) && mentions(key.name())
            }
            _ => false,
        };
        let sources: Vec<_> = (self.0.iter())
            .filter(|(place, entry)| has_a_part(*place, entry))
            .map(|(_, entry)| entry.source.to_string())
            .collect();
        let mut parts = vec![sources.join(" and "), violation.location];
        parts.retain(|part| !part.is_empty());
        Mistake::at(parts.join(": "), violation.problem)
    }
}

fn encloses(outer: TableLevel, inner: TableLevel) -> bool {
    match (outer, inner) {
        (TableLevel::App, _) => true,
        (TableLevel::Group(group), TableLevel::Subscription(parent, _)) => group == parent,
        _ => outer == inner,
    }
}
