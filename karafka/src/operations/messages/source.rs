//! Finds what the app knows of a topic whose messages are to be shown.

use karafka_rules::{did_you_mean, quoted};

use crate::operations::selection::SelectedRoute;
use crate::operations::{Context, OperationError, Result, Selection};
use crate::orders::control_topic;
use crate::plan::{Route, Subscription};

pub struct Source<'a> {
    /// Its cluster has the topic.
    pub subscription: &'a Subscription,
    /// The route whose formats the messages have.
    pub route: Option<&'a Route>,
    /// Whether keys and payloads may name a schema of the registry.
    pub may_be_framed: bool,
}

impl<'a> Source<'a> {
    /// Only the app's own topics are shown, whatever else its credentials may read.
    pub fn find(context: &'a Context<'a>, groups: &[String], topic: &str) -> Result<Self> {
        let all =
            context.routes.select(&Selection { groups: groups.into(), topics: Vec::new() })?;
        let reader = all.iter().find(|it| it.owns(topic));
        if let Some(it) = reader.or(all.iter().find(|it| it.dead_letter_topic() == Some(topic))) {
            let mut parts = it.route.contract.into_iter().flat_map(|spec| spec.parts());
            let may_be_framed =
                it.route.handler.framing().is_some() || parts.any(|it| it.framing.is_some());
            return Ok(Self {
                subscription: it.subscription,
                route: Some(it.route),
                may_be_framed,
            });
        }
        let written = |it: &SelectedRoute<'_>| {
            let outputs =
                context.plan.all_outputs().filter(|(on, _)| **on == it.subscription.cluster);
            let outputs = outputs.map(|(_, output)| output.topic.clone());
            Vec::from_iter(outputs.chain(it.route.topics()).chain([control_topic(it.group())]))
        };
        if let Some(it) = all.iter().find(|it| written(it).iter().any(|name| name == topic)) {
            return Ok(Self { subscription: it.subscription, route: None, may_be_framed: true });
        }
        let known = std::collections::BTreeSet::from_iter(all.iter().flat_map(written));
        Err(OperationError::invalid(
            format!("--topic: this app neither reads nor writes {}", quoted(topic)),
            did_you_mean(topic, &Vec::from_iter(known.iter().map(String::as_str))),
        ))
    }
}
