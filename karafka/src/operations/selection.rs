//! Finds the routes that a request names, and the route that consumes a topic.

use std::collections::BTreeSet;
use std::ptr;

use karafka_rules::{did_you_mean, quoted};

use super::error::{OperationError, Result};
use crate::client::TopicList;
use crate::plan::{Plan, Route, Subscription};

/// Groups and topics, by their names on the broker. An empty list selects all.
pub struct Selection {
    pub groups: Vec<String>,
    pub topics: Vec<String>,
}

/// A route with its subscription group.
pub struct IndexedRoute<'a> {
    pub subscription: &'a Subscription,
    pub route: &'a Route,
}

/// All of an app's routes.
pub struct RouteIndex<'a>(Vec<IndexedRoute<'a>>);

/// A route that a [`Selection`] names.
#[derive(Clone)]
pub struct SelectedRoute<'a> {
    pub subscription: &'a Subscription,
    pub route: &'a Route,
    /// The topics that were named, if they select part of a pattern. `None` is the whole route.
    pub only: Option<Vec<String>>,
    pub index: &'a RouteIndex<'a>,
}

impl<'a> RouteIndex<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let routes = plan.subscriptions.iter().flat_map(|subscription| {
            subscription.routes.iter().map(move |route| IndexedRoute { subscription, route })
        });
        Self(routes.collect())
    }

    /// A route of any group that names `topic` on this cluster.
    pub fn route_naming(&self, cluster: &Option<String>, topic: &str) -> Option<&IndexedRoute<'a>> {
        let mut literal = self.0.iter().filter(|it| it.route.pattern.is_none());
        literal.find(|it| it.subscription.cluster == *cluster && it.route.topic == topic)
    }

    /// The routes of `group` that match `topic`. The first one consumes it: a route that names the
    /// topic wins over patterns, and an earlier pattern over a later one.
    pub fn routes_for(&self, group: &str, topic: &str) -> impl Iterator<Item = &IndexedRoute<'a>> {
        let own = self.0.iter().filter(move |it| it.subscription.group == group);
        (own.clone().filter(move |it| it.route.pattern.is_none() && it.route.topic == topic)).chain(
            own.filter(move |it| it.route.pattern.as_ref().is_some_and(|it| it.takes(topic))),
        )
    }

    /// Keeps the route table's order. It asks no broker, so a typo is reported even in an outage.
    pub fn select(&'a self, selection: &Selection) -> Result<Vec<SelectedRoute<'a>>> {
        let mut groups = Vec::from_iter(self.0.iter().map(|it| it.subscription.group.as_str()));
        groups.dedup();
        let groups = select_named("group", "group", &selection.groups, groups, |it| it)?;
        let topics = BTreeSet::from_iter(selection.topics.iter().cloned());
        let whole = |&IndexedRoute { subscription, route }: &IndexedRoute<'a>| SelectedRoute {
            subscription,
            route,
            only: None,
            index: self,
        };
        let mut selected = Vec::from_iter(self.0.iter().map(whole));
        selected.retain(|it| groups.contains(&it.group()));
        if topics.is_empty() {
            return Ok(selected);
        }
        let is_known =
            |name: &str| selected.iter().any(|it| it.route.topic == name || it.owns(name));
        if let Some(unknown) = topics.iter().find(|name| !is_known(name)) {
            let known = BTreeSet::from_iter(selected.iter().map(|it| it.route.topic.as_str()));
            let whose =
                if selected.len() < self.0.len() { "the chosen groups" } else { "this app" };
            let cause = format!("--topic: no route of {whose} reads {}", quoted(unknown));
            let fix = match selected.iter().find(|it| it.dead_letter_topic() == Some(unknown)) {
                Some(source) => format!(
                    "it takes dead letters, so name the topic that they come from, {}",
                    quoted(&source.route.topic)
                ),
                None => did_you_mean(unknown, &Vec::from_iter(known)),
            };
            return Err(OperationError::invalid(cause, fix));
        }
        for it in selected.iter_mut().filter(|it| !topics.contains(&it.route.topic)) {
            it.only = Some(topics.iter().filter(|name| it.owns(name)).cloned().collect());
        }
        selected.retain(|it| it.only.as_ref().is_none_or(|only| !only.is_empty()));
        Ok(selected)
    }
}

impl<'a> SelectedRoute<'a> {
    pub fn group(&self) -> &'a str {
        &self.subscription.group
    }

    pub fn dead_letter_topic(&self) -> Option<&'a str> {
        self.route.options.dead_letter_queue.as_ref().map(|dlq| dlq.topic.as_str())
    }

    pub fn shares_connection(&self, other: &Self) -> bool {
        ptr::eq(self.subscription, other.subscription)
    }

    pub fn owns(&self, topic: &str) -> bool {
        karafka_rules::check_topic(topic).is_ok()
            && (self.index.routes_for(self.group(), topic).next())
                .is_some_and(|owner| ptr::eq(owner.route, self.route))
    }

    /// The selected topics. One that is named literally is included even if it does not exist.
    pub fn topics(&self, topic_list: &TopicList) -> Vec<String> {
        match &self.only {
            Some(only) => only.clone(),
            None if self.route.options.pattern => {
                topic_list.keys().filter(|topic| self.owns(topic)).cloned().collect()
            }
            None => vec![self.route.topic.clone()],
        }
    }
}

/// Keeps the candidates that `names` lists, or all if it is empty. The error for an unknown name
/// mentions the request's `field`, and the `kind` of the candidates, as in "schedules topic".
pub fn select_named<T>(
    field: &str,
    kind: &str,
    names: &[String],
    mut candidates: Vec<T>,
    name_of: impl Fn(&T) -> &str,
) -> Result<Vec<T>> {
    let known = Vec::from_iter(candidates.iter().map(&name_of));
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        let cause = format!("--{field}: this app has no {kind} {}", quoted(unknown));
        return Err(OperationError::invalid(cause, did_you_mean(unknown, &known)));
    }
    candidates.retain(|it| names.is_empty() || names.iter().any(|name| name == name_of(it)));
    Ok(candidates)
}
