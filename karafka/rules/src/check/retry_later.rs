//! Applies the rules for `#[retry_later]` to a table.

use super::{Checker, Subject, TableLevel};
use crate::Setting;
use crate::retry_later::{
    with_checkpoints, with_max_retries, with_pattern, with_transactions, without_dead_letters,
};

impl<T> Checker<'_, T> {
    pub(super) fn retry_later(&mut self) {
        for (place, route, options) in self.routes() {
            let (TableLevel::Route(g, s, _), Some(_)) = (place, &options.retry_later) else {
                continue;
            };
            // The macro knows that a topic is set also where it cannot read its name.
            let group = &self.table.groups[g];
            let levels = [&route.options, &group.subscriptions[s].defaults, &group.defaults];
            let sets = |setting| levels.iter().any(|level| level.get(setting).is_some());
            let problem = match () {
                () if options.transactional => with_transactions(),
                () if route.is_pattern => with_pattern(),
                () if route.checkpoints => with_checkpoints(),
                () if sets(Setting::MaxRetries) => with_max_retries(),
                () if !sets(Setting::DeadLetterTopic) => without_dead_letters(),
                () => continue,
            };
            self.report(place, Subject::Option(Setting::RetryLater), problem);
        }
    }
}
