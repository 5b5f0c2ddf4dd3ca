//! Applies the rules for transactional routes to a table.

use std::collections::BTreeMap;

use super::{Checker, Subject, TableLevel};
use crate::transactions::{with_lanes, with_manual_marking, with_uncommitted_reads};

impl<T> Checker<'_, T> {
    /// The route is blamed even where it inherits both options, as for dead letters.
    pub(super) fn transactions(&mut self) {
        // A property is reported once, however many routes it reaches.
        let mut uncommitted: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (place, route, options) in self.routes().into_iter().filter(|it| it.2.transactional) {
            if route.manual_marking {
                self.report(place, Subject::Transactional, with_manual_marking());
            }
            if options.virtual_partitions.is_some() {
                self.report(place, Subject::Transactional, with_lanes());
            }
            if let Some(property) = self.uncommitted_reads(place) {
                uncommitted.entry(property).or_default().push(place);
            }
        }
        for ((place, index), routes) in uncommitted {
            let route = (place == TableLevel::App).then(|| self.describe(routes[0]));
            self.report_clash(
                place,
                Subject::Property(index),
                routes,
                with_uncommitted_reads(route),
            );
        }
    }

    /// The level and the index of the property that lets a route read aborted messages.
    fn uncommitted_reads(&self, route: TableLevel) -> Option<(TableLevel, usize)> {
        let TableLevel::Route(g, s, _) = route else { return None };
        let group = &self.table.groups[g];
        let app = group.outer_properties(self.app);
        let levels = [
            (TableLevel::Subscription(g, s), &group.subscriptions[s].properties),
            (TableLevel::Group(g), &group.properties),
            (TableLevel::App, &app),
        ];
        let (place, (index, value)) = (levels.into_iter())
            .find_map(|(place, properties)| Some((place, properties.find("isolation.level")?)))?;
        value.eq_ignore_ascii_case("read_uncommitted").then_some((place, index))
    }
}
