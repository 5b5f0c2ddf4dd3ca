//! Tells each client which files its secrets came from.

use karafka_rules::{Connection, Property, Table, TableLevel};

use super::overrides::Applied;
use super::{Entry, Key, Level, secrets};
use crate::credentials::{Credentials, ReadSecret};
use crate::properties::Properties;

/// Lets `client` read its files again. `entries` are those that apply to it, weakest first.
pub(super) fn give_files<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    client: &mut Properties,
) {
    let entries = Vec::from_iter(entries);
    let reader = |(name, value): (&String, &String)| {
        let property = Property::find(name)?;
        let sets_it = |entry: &&&Entry| {
            matches!(&entry.key, Key::Property(_, written)
                if Property::find(written).is_some_and(|it| it.name() == name))
        };
        // Another value comes from an attribute of the routes, which has won over the entry.
        let path = entries.iter().rfind(sets_it).filter(|it| it.text == *value)?.file.clone()?;
        let read: ReadSecret = Box::new(move || match secrets::read(property.name(), &path) {
            Ok(secret) => Ok(property.normalized(&secret)),
            Err(problem) => Err(format!("{}; {}", problem.message, problem.hint)),
        });
        Some((name.clone(), read))
    };
    client.credentials = Credentials::new(client, client.iter().filter_map(reader).collect());
}

/// Those of `entries` that set a property for a whole cluster, where `None` is the default one.
pub(super) fn of_cluster<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    cluster: Option<&str>,
) -> Vec<&'a Entry> {
    let level = cluster.map_or(Level::App, |name| Level::Cluster(name.into()));
    let applies = |entry: &&Entry| matches!(&entry.key, Key::Property(at, _) if *at == level);
    entries.into_iter().filter(applies).collect()
}

/// The entries of a connection's cluster, then of its group, and then of its subscription group.
pub(super) fn of_connection<'a, T>(
    applied: &'a Applied,
    table: &Table<T>,
    connection: &Connection<'_, T>,
) -> Vec<&'a Entry> {
    let mut entries = of_cluster(applied.entries(), connection.cluster);
    let mut groups = table.groups.iter().enumerate();
    let found =
        groups.find(|(_, it)| it.id == connection.group && it.cluster_name() == connection.cluster);
    if let Some((g, group)) = found {
        entries.extend(applied.entries_at(TableLevel::Group(g)));
        let s = group.subscriptions.iter().position(|it| it.name.as_deref() == connection.name);
        entries
            .extend(s.into_iter().flat_map(|s| applied.entries_at(TableLevel::Subscription(g, s))));
    }
    entries
}
