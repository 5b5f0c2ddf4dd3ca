//! The rules for the routes of the built-in scheduler. Those about names are `const fn`s, like
//! the ones of [`topic`](crate::topic).

use crate::topic::{ConstProblem, LONGEST_NAME, Routed, compare};
use crate::{Problem, Setting};

const STORE: &str = ".store";
const STATES: &str = ".states";
const INVALID: &str = ".invalid";
const SUFFIXES: [&str; 3] = [STORE, STATES, INVALID];

/// The topics that a scheduler keeps for itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchedulerTopics {
    /// Holds the pending schedules.
    pub store: String,
    /// Takes the scheduler's reports.
    pub states: String,
    /// Takes the envelopes that cannot be read.
    pub invalid: String,
}

impl SchedulerTopics {
    /// Those of the scheduler that reads `topic`.
    pub fn of(topic: &str) -> Self {
        let named = |suffix| format!("{topic}{suffix}");
        Self { store: named(STORE), states: named(STATES), invalid: named(INVALID) }
    }
}

/// Whether a scheduler has this option.
pub fn takes(setting: Setting) -> bool {
    matches!(setting, Setting::Backoff | Setting::MaxBackoff) || setting.declares()
}

/// Why a scheduler cannot have the option or attribute `name`.
pub fn without_option(name: &str) -> Problem {
    Problem::new(
        format!("a scheduler has no option `{name}`"),
        "remove it: a `#[scheduled_messages]` route takes only `#[retry]` and `#[declare]`",
    )
}

/// Why the route, if it is a scheduler's, leaves no room for the names of its own topics.
pub(crate) const fn too_long(route: &Routed<'_>) -> Option<ConstProblem> {
    if !route.is_scheduler() || route.name.len() + INVALID.len() <= LONGEST_NAME {
        return None;
    }
    Some(
        ConstProblem::about(route.name)
            .text(" has a name that is too long for a schedules topic")
            .hint("use at most 241 characters, since the scheduler appends `.invalid` to it"),
    )
}

/// Why `other` cannot be routed next to `owner`, because of a topic that the latter keeps.
pub(crate) const fn uses_own_topic(owner: &Routed<'_>, other: &Routed<'_>) -> Option<ConstProblem> {
    match kept_by(owner, other.name) {
        Some(false) => Some(lookalike(owner, other.name)),
        Some(true) if other.is_scheduler() => Some(
            ConstProblem::about(other.name)
                .text(" cannot be a schedules topic, since the scheduler of ")
                .quote(owner.name)
                .text(" keeps it for itself")
                .hint("rename one of the two schedules topics"),
        ),
        Some(true) | None => None,
    }
}

/// Why dead letters cannot go to `target`, because of the scheduler `owner`.
pub(crate) const fn refuses_dead_letters(
    owner: &Routed<'_>,
    target: &Routed<'_>,
) -> Option<ConstProblem> {
    if !owner.shares_cluster(target) {
        return None;
    }
    let problem = match (owner.compare(target), kept_by(owner, target.name)) {
        (Some(true), _) => ConstProblem::about_dead_letters(target.name)
            .text(" is a schedules topic, which takes only schedules"),
        (_, Some(true)) => ConstProblem::about_dead_letters(target.name)
            .text(" is one that the scheduler of ")
            .quote(owner.name)
            .text(" keeps for itself"),
        (_, Some(false)) => return Some(lookalike(owner, target.name)),
        (_, None) => return None,
    };
    Some(problem.hint("name another topic"))
}

/// `Some` if Kafka takes `name` for a topic of the scheduler `owner`: whether it is spelt the same.
const fn kept_by(owner: &Routed<'_>, name: &str) -> Option<bool> {
    if !owner.is_scheduler() || name.len() <= owner.name.len() {
        return None;
    }
    let (stem, rest) = name.as_bytes().split_at(owner.name.len());
    let mut index = 0;
    while index < SUFFIXES.len() {
        if let Some(same_suffix) = compare(rest, SUFFIXES[index].as_bytes())
            && let Some(same_stem) = compare(stem, owner.name.as_bytes())
        {
            return Some(same_stem && same_suffix);
        }
        index += 1;
    }
    None
}

const fn lookalike(owner: &Routed<'_>, name: &str) -> ConstProblem {
    ConstProblem::about(name)
        .text(" differs only in `.` against `_` from one that the scheduler of ")
        .quote(owner.name)
        .text(" keeps, and Kafka allows just one of the two")
        .hint("rename this topic, or the schedules topic")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Under another name, a store would start empty.
    #[test]
    fn the_names_of_its_topics_are_the_golden_samples() {
        let SchedulerTopics { store, states, invalid } = SchedulerTopics::of("later");
        assert_eq!([store, states, invalid], ["later.store", "later.states", "later.invalid"]);
    }
}
