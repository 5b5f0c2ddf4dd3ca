//! The rules that a route table must pass, for the macro and the start-up check alike.

mod dead_letters;
mod declare;
mod multiplexing;
mod patterns;
mod recurring;
mod relations;
mod retry_later;
mod scheduler;
#[cfg(test)]
mod tests;
mod transactions;
mod values;

use std::fmt;

use crate::{
    ConsumerGroup, Effective, MultiplexingKey, Problem, Properties, Route, RouteKind, Setting,
    Table, quoted,
};

/// A level of a [`Table`], by the indexes that lead to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableLevel {
    /// The table as a whole, and the properties of the app.
    App,
    /// A consumer group.
    Group(usize),
    /// A subscription group of a consumer group.
    Subscription(usize, usize),
    /// A route of a subscription group of a consumer group.
    Route(usize, usize, usize),
}

/// The part of a [`TableLevel`] that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Its id, name or topic, or the level as a whole.
    Name,
    /// An option that it sets.
    Option(Setting),
    /// That it is transactional.
    Transactional,
    /// That it declares its topic, or what it declares.
    Declare,
    /// Its cluster.
    Cluster,
    /// An option of its multiplexing.
    Multiplexing(MultiplexingKey),
    /// Its property at this index.
    Property(usize),
}

/// A broken rule. It displays as its location, message and hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The level that is wrong.
    pub place: TableLevel,
    /// The part of it that is wrong.
    pub subject: Subject,
    /// For a clash, the earlier levels of which any one is enough to cause it.
    pub clashes_with: Vec<TableLevel>,
    /// The place in words, such as `consumer group "billing", topic "orders"`. Empty for the app.
    pub location: String,
    /// What is wrong, and what to write.
    pub problem: Problem,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.location.is_empty() {
            write!(f, "{}: ", self.location)?;
        }
        self.problem.fmt(f)
    }
}

impl std::error::Error for Violation {}

impl<T> Table<T> {
    /// Every broken rule, in the order of the table.
    ///
    /// `app` holds the properties of the whole app. They are checked too, alone and together with
    /// each group's.
    pub fn check(&self, app: &Properties) -> Vec<Violation> {
        self.run(app, &[values::check, relations::check])
    }

    /// The part of [`check`](Self::check) that concerns several values at once, for the macro,
    /// which checks each single value as it reads it.
    pub fn check_relations(&self) -> Vec<Violation> {
        self.run(&Properties::default(), &[relations::check])
    }

    fn run(&self, app: &Properties, rules: &[fn(&mut Checker<'_, T>)]) -> Vec<Violation> {
        let mut checker = Checker { table: self, app, violations: Vec::new() };
        for rule in rules {
            rule(&mut checker);
        }
        checker.violations.sort_by_key(|violation| violation.place.path());
        checker.violations
    }
}

impl TableLevel {
    fn path(self) -> [Option<usize>; 3] {
        match self {
            Self::App => [None; 3],
            Self::Group(group) => [Some(group), None, None],
            Self::Subscription(group, subscription) => [Some(group), Some(subscription), None],
            Self::Route(group, subscription, route) => [group, subscription, route].map(Some),
        }
    }
}

struct Checker<'a, T> {
    table: &'a Table<T>,
    app: &'a Properties,
    violations: Vec<Violation>,
}

impl<'a, T> Checker<'a, T> {
    /// Every route of the table, with all of its options.
    fn routes(&self) -> Vec<(TableLevel, &'a Route<T>, Effective)> {
        let mut routes = Vec::new();
        for (g, group) in self.table.groups.iter().enumerate() {
            for (s, subscription) in group.subscriptions.iter().enumerate() {
                for (r, route) in subscription.routes.iter().enumerate() {
                    let options = group.effective(subscription, route);
                    routes.push((TableLevel::Route(g, s, r), route, options));
                }
            }
        }
        routes
    }

    /// The consumer group of a place below the app.
    fn group_of(&self, place: TableLevel) -> &'a ConsumerGroup<T> {
        &self.table.groups[place.path()[0].unwrap_or_default()]
    }

    /// Empty for the default cluster.
    fn cluster_of(&self, place: TableLevel) -> &'a str {
        self.group_of(place).cluster_name().unwrap_or_default()
    }

    /// Reports the first of `clashes`, each of which is with another level.
    fn report_first(
        &mut self,
        place: TableLevel,
        subject: Subject,
        clashes: Vec<(TableLevel, Problem)>,
    ) {
        let (others, problems): (Vec<_>, Vec<_>) = clashes.into_iter().unzip();
        if let Some(problem) = problems.into_iter().next() {
            self.report_clash(place, subject, others, problem);
        }
    }

    fn report(&mut self, place: TableLevel, subject: Subject, problem: Problem) {
        self.report_clash(place, subject, Vec::new(), problem);
    }

    fn report_clash(
        &mut self,
        place: TableLevel,
        subject: Subject,
        clashes_with: Vec<TableLevel>,
        problem: Problem,
    ) {
        let location = self.describe(place);
        let violation = Violation { place, subject, clashes_with, location, problem };
        // A mistake in a default is found once for each route that inherits it.
        if !self.violations.contains(&violation) {
            self.violations.push(violation);
        }
    }

    fn describe(&self, place: TableLevel) -> String {
        let [group, subscription, route] = place.path();
        let group = group.map(|index| &self.table.groups[index]);
        let subscription = group.zip(subscription).map(|(group, at)| &group.subscriptions[at]);
        let route = subscription.zip(route).map(|(subscription, at)| &subscription.routes[at]);
        let parts = [
            ("consumer group", group.map(|group| &group.id)),
            ("subscription group", subscription.and_then(|each| each.name.as_ref())),
            (
                match route {
                    Some(route) if route.kind == RouteKind::Recurring => "task",
                    Some(route) if route.is_pattern => "pattern",
                    _ => "topic",
                },
                route.map(|route| &route.topic),
            ),
        ];
        let parts =
            parts.iter().filter_map(|(what, name)| Some(format!("{what} {}", quoted((*name)?))));
        parts.collect::<Vec<_>>().join(", ")
    }
}
