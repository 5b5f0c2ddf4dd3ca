//! The rules for one name, option or property on its own.

use super::{Checker, Subject, TableLevel};
use crate::{
    MultiplexingLevel, Options, Pattern, Problem, Properties, Property, RouteKind,
    check_cluster_name, check_group_id, check_subscription_name, check_topic, declare, recurring,
};

pub(super) fn check<T>(checker: &mut Checker<'_, T>) {
    checker.properties(TableLevel::App, checker.app, Property::settable);
    for (g, group) in checker.table.groups.iter().enumerate() {
        let place = TableLevel::Group(g);
        checker.name(place, check_group_id(&group.id));
        if let Some(Err(problem)) = group.cluster_name().map(check_cluster_name) {
            checker.report(place, Subject::Cluster, problem);
        }
        checker.options(place, &group.defaults);
        checker.multiplexing_ranges(place, &group.multiplexing);
        checker.properties(place, &group.properties, Property::settable_on_group);
        for (s, subscription) in group.subscriptions.iter().enumerate() {
            let place = TableLevel::Subscription(g, s);
            if let Some(name) = &subscription.name {
                checker.name(place, check_subscription_name(name));
            }
            checker.options(place, &subscription.defaults);
            checker.multiplexing_ranges(place, &subscription.multiplexing);
            checker.properties(place, &subscription.properties, Property::settable_on_group);
            for (r, route) in subscription.routes.iter().enumerate() {
                let place = TableLevel::Route(g, s, r);
                let verdict = match route.is_pattern {
                    true => Pattern::new(&route.topic).map(drop),
                    false if route.kind == RouteKind::Recurring => {
                        recurring::check_name(&route.topic)
                    }
                    false => check_topic(&route.topic),
                };
                checker.name(place, verdict);
                checker.options(place, &route.options);
            }
        }
    }
}

impl<T> Checker<'_, T> {
    fn name(&mut self, place: TableLevel, verdict: Result<(), Problem>) {
        if let Err(problem) = verdict {
            self.report(place, Subject::Name, problem);
        }
    }

    fn options(&mut self, place: TableLevel, options: &Options) {
        for (setting, value) in options.iter() {
            if let Err(problem) = setting.check(value) {
                self.report(place, Subject::Option(setting), problem);
            }
        }
        for (name, value) in options.topic_config() {
            if let Err(problem) = declare::check_config(name, value) {
                self.report(place, Subject::Declare, problem);
            }
        }
    }

    fn multiplexing_ranges(&mut self, place: TableLevel, level: &MultiplexingLevel) {
        for (key, value) in level.values() {
            if let Err(problem) = key.check(value) {
                self.report(place, Subject::Multiplexing(*key), problem);
            }
        }
    }

    fn properties(
        &mut self,
        place: TableLevel,
        properties: &Properties,
        look_up: fn(&str) -> Result<Property, Problem>,
    ) {
        for (index, (name, value)) in properties.iter().enumerate() {
            if let Err(problem) = look_up(name).and_then(|known| known.check_value(name, value)) {
                self.report(place, Subject::Property(index), problem);
            }
        }
    }
}
