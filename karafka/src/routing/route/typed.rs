//! The stage of a route's builder that still knows its consumer's type.

use std::any::type_name;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::{Route, Unbound};
use crate::consumer::{BuildLayer, Consumer, build_layer};
use crate::contract::{Contract, Fits, KeyFits, Spec};
use crate::lookup::scoped;
use crate::state::{Dependencies, FromState};
use crate::worker::ConsumerParts;
use crate::{Filter, Message, Middleware, Result};

/// A route that can take what has to fit its consumer's types. It comes from [`Route::typed`].
///
/// ```
/// use karafka::prelude::*;
/// use karafka::routing::{Route, RouteOptions};
///
/// #[derive(serde::Deserialize)]
/// struct Order {
///     customer: String,
/// }
///
/// #[karafka::consumer(payload = Order)]
/// struct Charge;
///
/// impl Consumer for Charge {
///     async fn consume(&mut self, _: &Batch<Order>, _: &Ctx) -> karafka::Result {
///         Ok(())
///     }
/// }
///
/// let route: Route = Route::typed::<Charge>("orders")
///     .by(|message| Ok(message.payload()?.customer))
///     .build()
///     .options(RouteOptions::new().virtual_partitions_max(100));
/// ```
#[must_use]
pub struct TypedRoute<C: Consumer, S = ()> {
    topic: String,
    has_lanes: bool,
    contract: Option<&'static Spec>,
    parts: Assemble<C, S>,
    /// Apart from `parts`, since that of its groups comes first.
    middleware: Vec<BuildLayer<S>>,
    dependencies: Dependencies,
}

type Assemble<C, S> = Box<dyn FnOnce(Arc<S>) -> ConsumerParts<C> + Send + Sync>;

/// What [`TypedRoute::by`] may tell messages apart by: any type that is `Hash` and `Eq`.
#[diagnostic::on_unimplemented(
    message = "`by` cannot tell messages apart by `{Self}`",
    label = "gives a key that is not `Hash` and `Eq`",
    note = "give a string, an integer, a tuple of them, or a type with \
            `#[derive(Hash, PartialEq, Eq)]`"
)]
pub trait LaneKey: Hash + Eq {}

#[diagnostic::do_not_recommend]
impl<T: Hash + Eq> LaneKey for T {}

impl<C: Consumer, S: Send + Sync + 'static> TypedRoute<C, S> {
    pub(super) fn new(topic: &str, parts: Assemble<C, S>) -> Self {
        let (has_lanes, contract, middleware, dependencies) = Default::default();
        Self { topic: topic.to_owned(), has_lanes, contract, parts, middleware, dependencies }
    }

    pub(super) fn needing(mut self, list: fn(&mut Dependencies)) -> Self {
        list(&mut self.dependencies);
        self
    }

    /// Makes it the route of the contract `K`, with that contract's topic and its `#[declare]`. The
    /// consumer must read the contract's types in its formats, or only raw bytes.
    pub fn contract<K: Contract>(self) -> Self
    where
        C::StatedPayload: Fits<K::Payload, K::Format>,
        C::StatedKey: KeyFits<K::Key, K::KeyFormat>,
    {
        let parts = self.parts;
        let parts = Box::new(|state| parts(state).of_contract(K::spec()));
        Self { topic: K::TOPIC.to_owned(), contract: Some(K::spec()), parts, ..self }
    }

    /// Turns [virtual partitions](crate::routing::RouteOptions::virtual_partitions) on, with this in place
    /// of the raw key: messages for which it gives equal values are handled in order.
    pub fn by<H: LaneKey>(
        self,
        key: impl Fn(Message<'_, C::Payload, C::Key>) -> Result<H> + Send + Sync + 'static,
    ) -> Self {
        let parts = self.parts;
        Self { has_lanes: true, parts: Box::new(|state| parts(state).by(key)), ..self }
    }

    /// Adds a filter after those added so far. Each partition gets its own, built from the state.
    pub fn filter<F>(self) -> Self
    where
        F: Filter<C::Payload, C::Key> + FromState<S>,
    {
        let parts = self.parts;
        let parts =
            |state: Arc<S>| parts(Arc::clone(&state)).filter(scoped(move || F::from_state(&state)));
        Self { parts: Box::new(parts), ..self }.needing(<F as FromState<S>>::dependencies)
    }

    /// Adds a middleware inside those added so far, and inside that of the route's groups. Each
    /// consumer instance gets its own, built from the state.
    pub fn middleware<M: Middleware + FromState<S>>(mut self) -> Self {
        self.middleware.push(build_layer::<M, S>);
        self.needing(<M as FromState<S>>::dependencies)
    }

    /// The route, to give options to or to add to a group.
    pub fn build(self) -> Route<S> {
        let (assemble, own) = (self.parts, self.middleware);
        let unbound = Unbound::new(type_name::<C>(), move |state: Arc<S>, of_groups| {
            let mut parts = assemble(Arc::clone(&state));
            for build in of_groups.into_iter().chain(own) {
                let state = Arc::clone(&state);
                parts = parts.middleware(scoped(move || build(&state)));
            }
            Arc::new(parts)
        });
        let mut route = karafka_rules::Route::new(&self.topic, unbound);
        (route.manual_marking, route.checkpoints) = (C::MANUAL_MARKING, C::CHECKPOINTS);
        route.options = self.contract.map(Spec::options).unwrap_or_default();
        route.consumer.contracts.input = self.contract;
        route.consumer.dependencies = self.dependencies;
        if self.has_lanes {
            route.options.enable_lanes();
        }
        Route(route)
    }
}

impl<C: Consumer, S> fmt::Debug for TypedRoute<C, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedRoute").field(&self.topic).field(&type_name::<C>()).finish()
    }
}
