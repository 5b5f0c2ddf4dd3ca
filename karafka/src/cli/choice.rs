//! `--group` and `--topic` for the commands that work on the topics behind routes.

use std::ptr;

use clap::Arg;
use karafka_rules::{Pattern, did_you_mean, quoted};

use super::arguments::Levels;
use super::error::{CommandError, Result};
use super::selection::Selection;
use crate::client::Catalog;
use crate::plan::{Plan, Route, Subscription};

const GROUP: &str = "group";
const TOPIC: &str = "topic";

#[derive(Debug)]
pub(super) struct Choice {
    groups: Selection,
    topics: Vec<String>,
}

/// A route, in its place in the table.
pub(super) struct Placed<'a> {
    pub subscription: &'a Subscription,
    pub route: &'a Route,
    pattern: Option<Pattern>,
}

/// All of an app's routes.
pub(super) struct Routes<'a>(Vec<Placed<'a>>);

pub(super) struct Chosen<'a> {
    pub subscription: &'a Subscription,
    pub route: &'a Route,
    /// The topics of a pattern that were named. `None` is the whole route.
    pub only: Option<Vec<String>>,
    pub among: &'a Routes<'a>,
}

impl<'a> Routes<'a> {
    pub fn of(plan: &'a Plan) -> Result<Self> {
        let mut all = Vec::new();
        for subscription in &plan.subscriptions {
            for route in &subscription.routes {
                let pattern = route.options.pattern.then(|| Pattern::new(&route.topic));
                all.push(Placed { subscription, route, pattern: pattern.transpose()? });
            }
        }
        Ok(Self(all))
    }

    /// A route of any group that names `topic` on this cluster.
    pub fn reader(&self, cluster: &Option<String>, topic: &str) -> Option<&Placed<'a>> {
        let mut literal = self.0.iter().filter(|it| it.pattern.is_none());
        literal.find(|it| it.subscription.cluster == *cluster && it.route.topic == topic)
    }

    /// The route that `group` reads `topic` with. One that names it wins over a pattern.
    pub fn owner(&self, group: &str, topic: &str) -> Option<&Placed<'a>> {
        let own = || self.0.iter().filter(|it| it.subscription.group == group);
        (own().find(|it| it.pattern.is_none() && it.route.topic == topic))
            .or_else(|| own().find(|it| it.pattern.as_ref().is_some_and(|it| it.matches(topic))))
    }
}

impl Choice {
    pub fn flags() -> [Arg; 2] {
        [Selection::flag(GROUP), Selection::flag(TOPIC)]
    }

    pub fn read(arguments: Levels<'_>) -> Self {
        let mut topics: Vec<String> = arguments.all(TOPIC);
        topics.sort();
        topics.dedup();
        Self { groups: Selection::read(GROUP, arguments), topics }
    }

    /// Whether `--topic` is given, so that each chosen route was named.
    pub fn names_topics(&self) -> bool {
        !self.topics.is_empty()
    }

    /// In the table's order. It asks no broker, so a slip is named even while they are away.
    pub fn among<'a>(&self, routes: &'a Routes<'a>) -> Result<Vec<Chosen<'a>>> {
        let mut groups = Vec::from_iter(routes.0.iter().map(|it| it.subscription.group.as_str()));
        groups.dedup();
        let groups = self.groups.choose("group", groups, |group| group)?;
        let whole = |&Placed { subscription, route, .. }: &Placed<'a>| Chosen {
            subscription,
            route,
            only: None,
            among: routes,
        };
        let mut chosen = Vec::from_iter(routes.0.iter().map(whole));
        chosen.retain(|it| groups.contains(&it.group()));
        if self.topics.is_empty() {
            return Ok(chosen);
        }
        let is_known = |name: &str| chosen.iter().any(|it| it.route.topic == name || it.owns(name));
        if let Some(unknown) = self.topics.iter().find(|name| !is_known(name)) {
            let mut known = Vec::from_iter(chosen.iter().map(|it| it.route.topic.as_str()));
            known.sort();
            known.dedup();
            let whose =
                if chosen.len() < routes.0.len() { "the chosen groups" } else { "this app" };
            let cause = format!("--{TOPIC}: no route of {whose} reads {}", quoted(unknown));
            let sends_there = |it: &&Chosen<'_>| {
                it.route.options.dead_letter_queue.as_ref().is_some_and(|it| it.topic == *unknown)
            };
            let fix = match chosen.iter().find(sends_there) {
                Some(source) => format!(
                    "it takes dead letters, so name the topic that they come from, {}",
                    quoted(&source.route.topic)
                ),
                None => did_you_mean(unknown, &known),
            };
            return Err(CommandError::usage(cause, fix));
        }
        for it in chosen.iter_mut().filter(|it| !self.topics.contains(&it.route.topic)) {
            it.only = Some(self.topics.iter().filter(|name| it.owns(name)).cloned().collect());
        }
        chosen.retain(|it| it.only.as_ref().is_none_or(|only| !only.is_empty()));
        Ok(chosen)
    }
}

impl<'a> Chosen<'a> {
    pub fn group(&self) -> &'a str {
        &self.subscription.group
    }

    pub fn shares_connection(&self, other: &Self) -> bool {
        ptr::eq(self.subscription, other.subscription)
    }

    pub fn owns(&self, topic: &str) -> bool {
        karafka_rules::check_topic(topic).is_ok()
            && (self.among.owner(self.group(), topic))
                .is_some_and(|owner| ptr::eq(owner.route, self.route))
    }

    /// Those that the route or a flag names are there even if the cluster lacks them.
    pub fn topics(&self, catalog: &Catalog) -> Vec<String> {
        match &self.only {
            Some(only) => only.clone(),
            None if self.route.options.pattern => {
                catalog.keys().filter(|topic| self.owns(topic)).cloned().collect()
            }
            None => vec![self.route.topic.clone()],
        }
    }
}
