//! Checks that each topic is declared in one way only.

use super::{Checker, Subject, TableLevel};
use crate::{Declaration, Problem, SchedulerTopics, Setting, check_topic, declare, quoted};

impl<T> Checker<'_, T> {
    pub(super) fn declarations(&mut self) {
        let routes = self.routes();
        let mut earlier: Vec<(TableLevel, &str, &Declaration)> = Vec::new();
        for (place, route, options) in &routes {
            // Only the route's own options count: a group's defaults may be meant for other routes.
            if route.is_pattern && route.options.effective().declare.is_some() {
                self.report(*place, Subject::Declare, declare::with_pattern());
            }
            let is_in_range = [Setting::Partitions, Setting::Replication]
                .iter()
                .all(|setting| setting.get(options).is_none_or(|it| setting.check(&it).is_ok()));
            let (Some(ours), true, Ok(())) =
                (&options.declare, is_in_range, check_topic(&route.topic))
            else {
                continue;
            };
            let topic = route.topic.as_str();
            let is_near = |other: TableLevel| self.cluster_of(other) == self.cluster_of(*place);
            let owners = (routes.iter())
                .filter(|(at, other, _)| other.kind == crate::RouteKind::Scheduler && is_near(*at))
                .filter_map(|(at, other, _)| Some((*at, kept_by(&other.topic, topic)?)));
            let rivals = (earlier.iter())
                .filter(|(at, name, _)| *name == topic && is_near(*at))
                .filter_map(|(at, _, theirs)| {
                    Some((
                        *at,
                        disagreement(topic, &ours.difference(theirs)?, &self.group_of(*at).id),
                    ))
                });
            let clashes = owners.chain(rivals).collect();
            self.report_first(*place, Subject::Declare, clashes);
            earlier.push((*place, topic, ours));
        }
    }
}

fn disagreement(topic: &str, difference: &str, group: &str) -> Problem {
    let (topic, group) = (quoted(topic), quoted(group));
    Problem::new(
        format!("topic {topic} is declared in two ways: {difference} in consumer group {group}"),
        "declare it on one route only, or in the same way on both",
    )
}

/// Why `topic` cannot be declared, if the scheduler of `schedules` keeps it.
fn kept_by(schedules: &str, topic: &str) -> Option<Problem> {
    let SchedulerTopics { store, states, invalid } = SchedulerTopics::of(schedules);
    [store, states, invalid].iter().any(|kept| kept == topic).then(|| {
        let (topic, schedules) = (quoted(topic), quoted(schedules));
        Problem::new(
            format!(
                "topic {topic} cannot be declared, since the scheduler of {schedules} keeps it"
            ),
            "keep `#[declare]` off this route and its modules",
        )
    })
}
