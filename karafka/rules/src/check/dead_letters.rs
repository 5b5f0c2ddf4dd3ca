//! Applies the rules for dead-letter topics to a table.

use super::{Checker, Subject};
use crate::dead_letters::{Link, Visit, with_manual_marking};
use crate::{Setting, check_topic};

const SUBJECT: Subject = Subject::Option(Setting::DeadLetterTopic);

impl<T> Checker<'_, T> {
    /// The route is blamed even where it inherits the topic, which may suit its neighbours.
    pub(super) fn dead_letters(&mut self) {
        let mut routes = Vec::new();
        for (place, route, options) in self.routes() {
            let queue = options.dead_letter_queue;
            if route.manual_marking && queue.is_some() {
                self.report(place, SUBJECT, with_manual_marking());
            }
            let target = queue.map(|it| it.topic).filter(|it| check_topic(it).is_ok());
            routes.push((place, route, target));
        }
        let links: Vec<_> = (routes.iter().enumerate())
            .map(|(number, (place, route, target))| {
                let is_task = route.kind == crate::RouteKind::Recurring;
                let topic = if route.is_pattern || is_task { "" } else { &route.topic };
                let link = Link::new(number, topic, target.as_deref());
                link.kind(route.kind).cluster(self.cluster_of(*place))
            })
            .collect();
        let mut room = vec![Visit::NONE; links.len()];
        for (number, (place, ..)) in routes.iter().enumerate() {
            if let Some(problem) = Link::first_problem(&links, number, &mut room) {
                self.report(*place, SUBJECT, problem.into());
            }
        }
    }
}
