//! The routes of recurring tasks.

use std::any::type_name;
use std::sync::Arc;

use karafka_rules::{RouteKind, Setting, Value};

use super::{Route, Unbound};
use crate::lookup::scoped;
use crate::recurring::{Recurring, Task};
use crate::state::FromState;

impl<S: Send + Sync + 'static> Route<S> {
    /// Runs the [`Task`] `T`, a `#[karafka::component]`, at the times of `cron`: five fields, or six
    /// with seconds first. `name` tells it from the other tasks and topics of its consumer group.
    ///
    /// Its options are [`recurring_zone`](crate::routing::RouteOptions::recurring_zone), and those of
    /// `#[retry]`, `#[timeout]` and `#[transactional]`. The other defaults of its groups do not
    /// apply to it, nor does their middleware.
    pub fn recurring<T: Task + FromState<S>>(name: impl AsRef<str>, cron: impl AsRef<str>) -> Self {
        let mut route = Self::recurring_with_init(name, cron, T::from_state);
        T::dependencies(&mut route.0.consumer.dependencies);
        route
    }

    /// As [`recurring`](Self::recurring), for a task that `init` builds.
    pub fn recurring_with_init<T: Task>(
        name: impl AsRef<str>,
        cron: impl AsRef<str>,
        init: impl Fn(&S) -> T + Send + Sync + 'static,
    ) -> Self {
        let unbound = Unbound::new(type_name::<T>(), |state: Arc<S>, _| {
            Arc::new(Recurring(Box::new(scoped(move || init(&state)))))
        });
        let mut route = karafka_rules::Route::new(name.as_ref(), unbound);
        route.kind = RouteKind::Recurring;
        route.options.set(Setting::Cron, Value::Text(cron.as_ref().to_owned()));
        Self(route)
    }
}
