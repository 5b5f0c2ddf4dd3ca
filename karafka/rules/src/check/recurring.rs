//! Keeps a task's options apart from those of other routes.

use super::{Checker, Subject};
use crate::recurring::{takes, without_option};
use crate::{Problem, RouteKind, Setting};

impl<T> Checker<'_, T> {
    /// Only the route's own options count: a group's defaults may be meant for other routes.
    pub(super) fn task_options(&mut self) {
        for (place, route, _) in self.routes() {
            let own = route.options.iter().map(|(setting, _)| setting);
            if route.kind == RouteKind::Consumer {
                for setting in own.filter(|setting| setting.recurs()) {
                    let message =
                        format!("`{}` is set for a route that is no task", setting.name());
                    self.report(
                        place,
                        Subject::Option(setting),
                        Problem::new(message, "remove it"),
                    );
                }
            } else if route.kind == RouteKind::Recurring {
                let mut refused =
                    Vec::from_iter(own.filter(|it| !takes(*it)).map(|it| (it, it.name())));
                let (lanes, declare) = (Setting::MaxLanes, Setting::Partitions);
                refused
                    .extend(route.options.has_bare_lanes().then_some((lanes, lanes.attribute())));
                if route.options.effective().declare.is_some() && refused.is_empty() {
                    refused.push((declare, declare.attribute()));
                }
                for (setting, name) in refused {
                    self.report(place, Subject::Option(setting), without_option(name));
                }
                if route.is_pattern {
                    self.report(place, Subject::Name, without_option("pattern"));
                }
            }
        }
    }
}
