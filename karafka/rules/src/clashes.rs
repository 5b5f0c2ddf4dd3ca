//! The rules for two routes whose topics cannot be in one table, as `const fn`s.

use crate::topic::{ConstProblem, Routed, illegal};
use crate::{RouteKind, scheduler};

impl Routed<'_> {
    /// Why this route cannot stand in one table with `other`, if it cannot.
    pub const fn clash(&self, other: &Routed<'_>) -> Option<ConstProblem> {
        if !self.shares_cluster(other) {
            return None;
        }
        // A task's name is no topic's, but the settings address the routes of a group by either.
        if matches!(self.kind, RouteKind::Recurring) || matches!(other.kind, RouteKind::Recurring) {
            if self.group != other.group || !matches!(self.compare(other), Some(true)) {
                return None;
            }
            return Some(
                ConstProblem::new("the name ")
                    .quote(self.name)
                    .text(
                        " is that of a task, and of another task or a topic of its consumer group",
                    )
                    .hint("give the task a name of its own"),
            );
        }
        let Some(identical) = self.compare(other) else {
            return match scheduler::uses_own_topic(self, other) {
                None => scheduler::uses_own_topic(other, self),
                problem => problem,
            };
        };
        if !identical {
            Some(
                ConstProblem::about(self.name)
                    .text(" differs from ")
                    .quote(other.name)
                    .text(" only in `.` against `_`, and Kafka allows just one of the two")
                    .hint("spell both the same way, or rename one"),
            )
        } else if self.group == other.group {
            Some(
                ConstProblem::about(self.name)
                    .text(" is routed twice in one consumer group")
                    .hint("remove one route, or move it to a consumer group of its own"),
            )
        } else if self.is_scheduler() && other.is_scheduler() {
            Some(
                ConstProblem::about(self.name)
                    .text(" has two schedulers, which would both dispatch each schedule")
                    .hint("remove one `#[scheduled_messages]`, or give it a topic of its own"),
            )
        } else {
            None
        }
    }

    /// The first mistake of the route numbered `number`: its name, or a clash with a route before
    /// it in `routes`.
    pub const fn first_problem(routes: &[(usize, Self)], number: usize) -> Option<ConstProblem> {
        let mut own = 0;
        while routes[own].0 != number {
            own += 1;
        }
        let route = &routes[own].1;
        if let Some(problem) = illegal(route.name) {
            return Some(problem);
        }
        if let Some(problem) = scheduler::too_long(route) {
            return Some(problem);
        }
        let mut earlier = 0;
        while earlier < own {
            let other = &routes[earlier].1;
            if (other.hash == route.hash || other.is_scheduler() || route.is_scheduler())
                && let Some(problem) = route.clash(other)
            {
                return Some(problem);
            }
            earlier += 1;
        }
        None
    }
}
