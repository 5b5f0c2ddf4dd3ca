//! The builders of consumer groups and subscription groups.

use std::fmt;

use super::route::{GroupMiddleware, Unbound};
use super::{Multiplexing, Route, RouteOptions};
use crate::{FromState, Middleware};

/// Routes that share a Kafka group id, and with it their committed offsets.
#[must_use]
pub struct ConsumerGroup<S = ()>(karafka_rules::ConsumerGroup<Unbound<S>>, Vec<GroupMiddleware<S>>);

impl<S> ConsumerGroup<S> {
    /// A group with this id on the broker.
    pub fn new(id: impl AsRef<str>) -> Self {
        Self(karafka_rules::ConsumerGroup::new(id.as_ref()), Vec::new())
    }

    /// Puts it on the cluster of this name in the settings, in place of the default one. Its
    /// consumers' producer and its dead letters go there too.
    pub fn cluster(mut self, name: impl AsRef<str>) -> Self {
        self.0.cluster = Some(karafka_rules::Cluster::new(name.as_ref()));
        self
    }

    /// Sets options for all of its routes, where neither they nor their subscription group do.
    pub fn defaults(mut self, options: RouteOptions) -> Self {
        options.lay_over(&mut self.0.defaults);
        self
    }

    /// Sets a librdkafka property for all of its connections.
    pub fn kafka(mut self, property: impl AsRef<str>, value: impl fmt::Display) -> Self {
        self.0.properties.push(property.as_ref(), &value.to_string());
        self
    }

    /// Sets the number of connections for its own routes, and for each subscription group that
    /// sets none. It replaces that of an earlier call.
    pub fn multiplexing(mut self, multiplexing: Multiplexing) -> Self {
        self.0.multiplexing.declared = Some(multiplexing.0);
        self
    }

    /// Adds a middleware to all of its consumers' routes, whenever they are added: inside those
    /// added so far, and around that of its subscription groups and routes.
    ///
    /// Since the routes' types are not known here, its context has offset metadata as a `String`.
    pub fn middleware<M: Middleware + FromState<S>>(mut self) -> Self {
        self.1.push(GroupMiddleware::of::<M>());
        self
    }

    /// Adds a route. The routes that are added here share one connection.
    pub fn route(mut self, route: Route<S>) -> Self {
        self.0.add_route(route.0);
        self
    }

    /// Adds routes with a connection of their own.
    pub fn subscription_group(mut self, group: SubscriptionGroup<S>) -> Self {
        let SubscriptionGroup(mut group, middleware) = group;
        group.routes.iter_mut().for_each(|route| GroupMiddleware::wrap(&middleware, route));
        self.0.subscriptions.push(group);
        self
    }

    /// The group, with its middleware handed to its routes.
    pub(super) fn finish(self) -> karafka_rules::ConsumerGroup<Unbound<S>> {
        let Self(mut group, middleware) = self;
        group.routes_mut().for_each(|route| GroupMiddleware::wrap(&middleware, route));
        group
    }
}

/// Routes of one consumer group that have a connection of their own.
#[must_use]
pub struct SubscriptionGroup<S = ()>(
    karafka_rules::SubscriptionGroup<Unbound<S>>,
    Vec<GroupMiddleware<S>>,
);

impl<S> SubscriptionGroup<S> {
    /// A group with a name that is unique in its consumer group.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(karafka_rules::SubscriptionGroup::new(Some(name.as_ref())), Vec::new())
    }

    /// Sets options for those of its routes that do not set them.
    pub fn defaults(mut self, options: RouteOptions) -> Self {
        options.lay_over(&mut self.0.defaults);
        self
    }

    /// Sets a librdkafka property for its connection, in place of the consumer group's value.
    pub fn kafka(mut self, property: impl AsRef<str>, value: impl fmt::Display) -> Self {
        self.0.properties.push(property.as_ref(), &value.to_string());
        self
    }

    /// Sets its number of connections. It takes nothing from the consumer group's multiplexing, or
    /// from an earlier call.
    pub fn multiplexing(mut self, multiplexing: Multiplexing) -> Self {
        self.0.multiplexing.declared = Some(multiplexing.0);
        self
    }

    /// As [`ConsumerGroup::middleware`], and inside that of its consumer group.
    pub fn middleware<M: Middleware + FromState<S>>(mut self) -> Self {
        self.1.push(GroupMiddleware::of::<M>());
        self
    }

    /// Adds a route.
    pub fn route(mut self, route: Route<S>) -> Self {
        self.0.routes.push(route.0);
        self
    }
}

impl<S> fmt::Debug for ConsumerGroup<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<S> fmt::Debug for SubscriptionGroup<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
