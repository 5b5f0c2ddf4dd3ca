//! The route table: which consumer reads which topic, in which consumer group.
//!
//! [`#[karafka::routes]`](macro@crate::routes) generates calls to these builders. Call them
//! yourself for routes that are known only at run time. They accept any value: the app checks the
//! whole table when it starts, by the macro's rules, and reports every mistake.
//!
//! ```
//! use karafka::prelude::*;
//! use karafka::routing::{ConsumerGroup, Route, RouteOptions, Routes};
//!
//! #[karafka::consumer]
//! struct Audit;
//!
//! impl Consumer for Audit {
//!     async fn consume(&mut self, batch: &Batch<()>, _: &Ctx) -> karafka::Result {
//!         println!("{} messages", batch.len());
//!         Ok(())
//!     }
//! }
//!
//! let mut audit = ConsumerGroup::new("audit").defaults(RouteOptions::new().batch_max(100));
//! for tenant in ["acme", "globex"] {
//!     audit = audit.route(Route::new::<Audit>(format!("{tenant}.orders")));
//! }
//! let routes: Routes = Routes::new().consumer_group(audit);
//! ```

mod groups;
mod multiplexing;
mod options;
pub(crate) mod probe;
mod route;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use groups::{ConsumerGroup, SubscriptionGroup};
pub use karafka_rules::{InitialOffset, OffsetMetadataStrategy, OnFailure};
pub use multiplexing::Multiplexing;
pub use options::RouteOptions;
pub use route::Route;
pub use route::{LaneKey, TypedRoute};

use self::route::Unbound;
use crate::contract::Spec;
use crate::lookup::SharedTable;
use crate::worker::Handler;

/// A table whose consumers have their state. It has not been checked.
pub(crate) type Table = karafka_rules::Table<Bound>;

/// A route's consumer, with its state.
pub(crate) struct Bound {
    /// The name of its type.
    pub name: &'static str,
    pub handler: Arc<dyn Handler>,
    pub contracts: RouteContracts,
    pub tables: Vec<Arc<SharedTable>>,
}

/// What a route says it reads and writes.
#[derive(Clone, Default)]
pub(crate) struct RouteContracts {
    pub input: Option<&'static Spec>,
    pub outputs: Vec<&'static Spec>,
}

/// The consumer groups of an app, whose consumers are built from a state of type `S`.
#[must_use]
pub struct Routes<S = ()> {
    table: karafka_rules::Table<Unbound<S>>,
}

impl<S: Send + Sync + 'static> Routes<S> {
    /// A table without groups.
    pub fn new() -> Self {
        Self { table: karafka_rules::Table::default() }
    }

    /// Adds a consumer group. Two with one id are a mistake; to unite them, [`merge`](Self::merge).
    pub fn consumer_group(mut self, group: ConsumerGroup<S>) -> Self {
        self.table.groups.push(group.finish());
        self
    }

    /// Adds the groups of another table.
    ///
    /// Consumer groups with one id become one group, and so do their subscription groups with one
    /// name. Each route keeps its options, since a table's defaults do not reach the other's
    /// routes. The librdkafka properties of both hold for the united group, and may not disagree.
    /// Nor may their clusters.
    ///
    /// Each subscription group keeps its [`Multiplexing`]. One that both tables have takes it from
    /// the table that gives one; if both do, they may not disagree.
    pub fn merge(mut self, other: Self) -> Self {
        self.table.merge(other.table);
        self
    }

    /// Gives these routes their state now, so that they fit a table with any other state.
    ///
    /// Routes that need no state join a table that has one through `with_state(())`.
    pub fn with_state<T>(self, state: S) -> Routes<T> {
        let state = Arc::new(state);
        Routes { table: self.table.map(|unbound| unbound.with_state(Arc::clone(&state))) }
    }

    /// Builds each route's formats, and keeps the state for building its consumers.
    pub(crate) fn bind(mut self, state: S) -> Table {
        let mut clusters = BTreeMap::new();
        for group in &mut self.table.groups {
            let tables = clusters.entry(group.cluster_name().map(str::to_owned)).or_default();
            group.routes_mut().for_each(|route| route.consumer.share_tables(tables));
        }
        let state = Arc::new(state);
        self.table.map(|unbound| unbound.bind(Arc::clone(&state)))
    }
}

impl<S: Send + Sync + 'static> Default for Routes<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> fmt::Debug for Routes<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Routes").field(&self.table.groups).finish()
    }
}
