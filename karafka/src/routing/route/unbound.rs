//! A route's consumer, before it has the app's state.

use std::fmt;
use std::sync::Arc;

use karafka_rules::RouteKind;

use crate::consumer::{BuildLayer, Middleware, build_layer};
use crate::lookup::{Scope, SharedTable, Wanted};
use crate::routing::{Bound, RouteContracts};
use crate::state::{Dependencies, FromState};
use crate::worker::Handler;

pub(in crate::routing) struct Unbound<S> {
    consumer: &'static str,
    /// That of its groups, outermost first.
    middleware: Vec<BuildLayer<S>>,
    bind: Bind<S>,
    pub(super) contracts: RouteContracts,
    pub(super) dependencies: Dependencies,
    /// Those that `dependencies` asks for, once they have been shared out.
    tables: Scope,
}

type Bind<S> = Box<dyn FnOnce(Arc<S>, Vec<BuildLayer<S>>) -> Arc<dyn Handler> + Send + Sync>;

impl<S: Send + Sync + 'static> Unbound<S> {
    pub fn new(
        consumer: &'static str,
        bind: impl FnOnce(Arc<S>, Vec<BuildLayer<S>>) -> Arc<dyn Handler> + Send + Sync + 'static,
    ) -> Self {
        let (middleware, contracts, dependencies, tables) = Default::default();
        Self { consumer, middleware, bind: Box::new(bind), contracts, dependencies, tables }
    }

    /// Takes its tables from those of its cluster, and adds the ones that are not there yet.
    pub fn share_tables(&mut self, of_cluster: &mut Vec<Arc<SharedTable>>) {
        for wanted in self.dependencies.of_type::<Wanted>() {
            let table = wanted.among(of_cluster);
            if self.tables.0.iter().all(|other| !Arc::ptr_eq(other, &table)) {
                self.tables.0.push(table);
            }
        }
    }

    pub fn bind(self, state: Arc<S>) -> Bound {
        let handler = self.tables.enter(|| (self.bind)(state, self.middleware));
        Bound { name: self.consumer, handler, contracts: self.contracts, tables: self.tables.0 }
    }

    /// Still builds nothing until the app starts, since a format may need the runtime.
    pub fn with_state<T>(self, state: Arc<S>) -> Unbound<T> {
        let Self { consumer, middleware, bind, contracts, dependencies, tables } = self;
        let bind: Bind<T> = Box::new(|_, _| bind(state, middleware));
        Unbound { consumer, middleware: Vec::new(), bind, contracts, dependencies, tables }
    }
}

impl<S> fmt::Debug for Unbound<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.consumer)
    }
}

/// A middleware that a group has for all of its routes.
pub(in crate::routing) struct GroupMiddleware<S> {
    build: BuildLayer<S>,
    dependencies: fn(&mut Dependencies),
}

impl<S> GroupMiddleware<S> {
    pub fn of<M: Middleware + FromState<S>>() -> Self {
        Self { build: build_layer::<M, S>, dependencies: <M as FromState<S>>::dependencies }
    }

    /// Puts a group's middleware around what the route has so far.
    pub fn wrap(all: &[Self], route: &mut karafka_rules::Route<Unbound<S>>) {
        if route.kind == RouteKind::Consumer {
            route.consumer.middleware.splice(..0, all.iter().map(|it| it.build));
            all.iter().for_each(|it| (it.dependencies)(&mut route.consumer.dependencies));
        }
    }
}
