//! Gives each recurring task its topic, whose name follows its group's id on the broker.

use karafka_rules::recurring::topic_of;
use karafka_rules::{Problem, check_topic, quoted};

use super::Subscription;

/// Returns the problems with those names.
pub(super) fn name_topics(subscriptions: &mut [Subscription]) -> Vec<(String, Problem)> {
    let mut taken = Vec::new();
    for it in subscriptions.iter() {
        let routes = it.routes.iter().filter(|route| route.options.recurring.is_none());
        taken.extend(routes.map(|route| (it.group.clone(), route.topic.clone())));
    }
    let mut problems = Vec::new();
    for Subscription { group, routes, .. } in subscriptions {
        for route in routes.iter_mut().filter(|route| route.options.recurring.is_some()) {
            let place = format!("consumer group {}, task {}", quoted(group), quoted(&route.topic));
            route.topic = topic_of(group, &route.topic);
            route.options.declare = Some(crate::recurring::declaration());
            if let Err(Problem { message, .. }) = check_topic(&route.topic) {
                let hint = "shorten the name of the task, or the id of its group";
                problems.push((place, Problem::new(message, hint)));
            } else if taken.contains(&(group.clone(), route.topic.clone())) {
                let message =
                    format!("its topic {} has a route in this group", quoted(&route.topic));
                problems.push((place, Problem::new(message, "move that route to another group")));
            }
        }
    }
    problems
}
