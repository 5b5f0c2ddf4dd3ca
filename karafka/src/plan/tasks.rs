//! Gives each recurring task its topic, whose name follows its group's id on the broker.

use karafka_rules::{Problem, check_topic, quoted};

use super::Subscription;
use crate::cluster::own_topics;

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
                let hint = "shorten the name of the task";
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

fn topic_of(group: &str, task: &str) -> String {
    own_topics::name(group, &format!(".task.{task}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Under another name, a task would forget its last run.
    #[test]
    fn the_names_of_topics_are_the_golden_samples() {
        assert_eq!(topic_of("billing", "nightly-report"), "billing.task.nightly-report");
        assert_eq!(topic_of("eu/a b", "x"), "eu-a-b-5fb56a5c.task.x");
        assert!(check_topic(&topic_of("billing", &"x".repeat(300))).is_err());
    }
}
