//! What runs a route's jobs: a user's consumer, or the scheduler.

use std::sync::Arc;

use karafka_rules::Effective;

use super::{ConsumerParts, Jobs, Partition, lane, parking, prepare};
use crate::consumer::Consumer;
use crate::machine::{Policy, Worker};
use crate::schema::SchemaKind;
use crate::sync::BoxFuture;

/// A route's consumer, with its types erased.
pub(crate) trait Handler: Send + Sync {
    fn policy(&self, options: Effective) -> Policy;

    /// The kind of schema that it needs from the registry, if it does.
    fn framing(&self) -> Option<SchemaKind> {
        None
    }

    /// The names of the payload's and the key's types, where their format is `BigEndian`.
    #[cfg(feature = "cli")]
    fn big_endian_types(&self) -> [Option<&'static str>; 2] {
        [None; 2]
    }

    /// The task of one worker, which does its jobs until there are no more.
    fn work(
        self: Arc<Self>,
        partition: Arc<Partition>,
        worker: Worker,
        jobs: Jobs,
    ) -> BoxFuture<'static, ()>;
}

impl<C: Consumer> Handler for ConsumerParts<C> {
    fn policy(&self, options: Effective) -> Policy {
        let has_built_in = options.throttle.is_some() || options.delay.or(options.expire).is_some();
        let filters = has_built_in || !self.filters.is_empty();
        Policy {
            manual_marking: C::MANUAL_MARKING,
            tick: C::TICK,
            prepares: Self::PREPARES || filters || options.virtual_partitions.is_some(),
            filters,
            options,
            ..Policy::default()
        }
    }

    fn framing(&self) -> Option<SchemaKind> {
        Self::FRAMING
    }

    #[cfg(feature = "cli")]
    fn big_endian_types(&self) -> [Option<&'static str>; 2] {
        use std::any::{TypeId, type_name};
        let parts = [
            (TypeId::of::<C::Format>(), type_name::<C::Payload>()),
            (TypeId::of::<C::KeyFormat>(), type_name::<C::Key>()),
        ];
        parts.map(|(format, name)| {
            (format == TypeId::of::<crate::format::BigEndian>()).then_some(name)
        })
    }

    fn work(
        self: Arc<Self>,
        partition: Arc<Partition>,
        worker: Worker,
        jobs: Jobs,
    ) -> BoxFuture<'static, ()> {
        match worker {
            Worker::Preparer => Box::pin(prepare::work(self, partition, jobs)),
            Worker::Lane(lane) => Box::pin(lane::work(self, partition, lane, jobs)),
            Worker::Store => Box::pin(parking::work(self, partition, jobs)),
        }
    }
}
