//! Refuses the options that a scheduler's route cannot have.

use super::{Checker, Subject};
use crate::scheduler::{takes, without_option};
use crate::{Setting, pattern};

impl<T> Checker<'_, T> {
    /// Only the route's own options count: a group's defaults may be meant for other routes.
    pub(super) fn scheduler_options(&mut self) {
        for (place, route, _) in
            self.routes().into_iter().filter(|it| it.1.kind == crate::RouteKind::Scheduler)
        {
            for (setting, _) in route.options.iter().filter(|(setting, _)| !takes(*setting)) {
                self.report(place, Subject::Option(setting), without_option(setting.name()));
            }
            if route.is_pattern {
                self.report(place, Subject::Name, pattern::with_scheduler());
            }
            if route.options.has_bare_lanes() {
                let lanes = Setting::MaxLanes;
                self.report(place, Subject::Option(lanes), without_option(lanes.attribute()));
            }
            if route.options.effective().transactional {
                self.report(place, Subject::Transactional, without_option("transactional"));
            }
        }
    }
}
