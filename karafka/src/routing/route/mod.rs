//! The builder of one route.

mod recurring;
mod typed;
mod unbound;

use std::fmt;
use std::sync::Arc;

pub use typed::{LaneKey, TypedRoute};
pub(super) use unbound::{GroupMiddleware, Unbound};

use super::RouteOptions;
use crate::consumer::{Construct, Consumer};
use crate::contract::Writable;
use crate::lookup::{Lookup, scoped};
use crate::scheduler;
use crate::state::FromState;
use crate::worker::ConsumerParts;

/// A topic and its consumer.
#[must_use]
pub struct Route<S = ()>(pub(super) karafka_rules::Route<Unbound<S>>);

impl<S: Send + Sync + 'static> Route<S> {
    /// Routes a topic to `C`, whose `#[state]` fields come from the state and whose other fields
    /// start as `Default`.
    pub fn new<C>(topic: impl AsRef<str>) -> Self
    where
        C: Consumer,
        <C::Payload as Then<C>>::Same: Construct<S>,
        C::Format: FromState<S>,
        C::KeyFormat: FromState<S>,
        C::MetadataFormat: FromState<S>,
    {
        Self::typed::<C>(topic).build()
    }

    /// Routes a topic to the consumers that `init` builds. It is called for each new instance:
    /// when a partition is assigned, and after a panic or a timeout.
    pub fn with_init<C>(
        topic: impl AsRef<str>,
        init: impl Fn(&S) -> C + Send + Sync + 'static,
    ) -> Self
    where
        C: Consumer,
        C::Format: FromState<S>,
        C::KeyFormat: FromState<S>,
        C::MetadataFormat: FromState<S>,
    {
        Self::typed_with_init(topic, init).build()
    }

    /// As [`new`](Self::new), for a route that is to get a contract, a `by`, filters or
    /// middleware.
    pub fn typed<C>(topic: impl AsRef<str>) -> TypedRoute<C, S>
    where
        C: Consumer,
        <C::Payload as Then<C>>::Same: Construct<S>,
        C::Format: FromState<S>,
        C::KeyFormat: FromState<S>,
        C::MetadataFormat: FromState<S>,
    {
        Self::typed_with_init(topic, C::construct).needing(<C as Construct<S>>::dependencies)
    }

    /// As [`with_init`](Self::with_init), for a route that is to get a `by`, filters or middleware.
    pub fn typed_with_init<C>(
        topic: impl AsRef<str>,
        init: impl Fn(&S) -> C + Send + Sync + 'static,
    ) -> TypedRoute<C, S>
    where
        C: Consumer,
        C::Format: FromState<S>,
        C::KeyFormat: FromState<S>,
        C::MetadataFormat: FromState<S>,
    {
        let parts = |state: Arc<S>| {
            let format = C::Format::from_state(&state);
            let key_format = C::KeyFormat::from_state(&state);
            let metadata_format = C::MetadataFormat::from_state(&state);
            ConsumerParts::new(scoped(move || init(&state)), format, key_format, metadata_format)
        };
        TypedRoute::new(topic.as_ref(), Box::new(parts))
            .needing(C::own_dependencies)
            .needing(<C::Format as FromState<S>>::dependencies)
            .needing(<C::KeyFormat as FromState<S>>::dependencies)
            .needing(<C::MetadataFormat as FromState<S>>::dependencies)
    }

    /// Routes a schedules topic to the built-in scheduler.
    ///
    /// Its only options are [`retry_backoff`](RouteOptions::retry_backoff) and
    /// [`retry_max_backoff`](RouteOptions::retry_max_backoff), for schedules whose target refuses
    /// them, and those of [`declare`](RouteOptions::declare). The other defaults of its groups do
    /// not apply to it, nor does their middleware.
    pub fn scheduled_messages(topic: impl AsRef<str>) -> Self {
        let unbound = Unbound::new("scheduler", |_, _| scheduler::handler());
        let mut route = karafka_rules::Route::new(topic.as_ref(), unbound);
        route.kind = karafka_rules::RouteKind::Scheduler;
        Self(route)
    }

    /// Takes the topic for a pattern, and routes each topic whose whole name matches it.
    ///
    /// The syntax is what POSIX's extended expressions and RE2 share, as in `orders\.[a-z]+`. A
    /// literal route of the same consumer group wins over it.
    pub fn pattern(mut self) -> Self {
        self.0.is_pattern = true;
        self
    }

    /// Says that its consumer sends records of the contract `C`, which puts that in the graph of
    /// `routes`, and into `topics apply` and `schemas apply`.
    ///
    /// The route then gets no message before the registry has the contract's schemas.
    pub fn produces<C: Writable>(mut self) -> Self {
        let outputs = &mut self.0.consumer.contracts.outputs;
        outputs.retain(|other| !other.is(C::spec()));
        outputs.push(C::spec());
        self
    }

    /// Gives it the [table](crate::Table) of the contract `C`, which a function of yours can then
    /// take with [`Table::of_route`](crate::Table::of_route). `#[lookup]` fields need no such call.
    pub fn lookup<C: Lookup>(mut self) -> Self {
        self.0.consumer.dependencies.add(C::wanted());
        self
    }

    /// Sets options, in place of the defaults of its groups.
    pub fn options(mut self, options: RouteOptions) -> Self {
        options.lay_over(&mut self.0.options);
        self
    }
}

impl<S> fmt::Debug for Route<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `T`, once `Self` is known. A bound on it waits for a consumer's payload type, so that a type
/// that is no consumer gets that one error, and no second one about its constructor.
pub trait Then<T> {
    type Same;
}

impl<Known, T> Then<T> for Known {
    type Same = T;
}
