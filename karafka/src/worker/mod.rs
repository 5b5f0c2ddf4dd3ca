//! The shell around a coordinator, and the tokio tasks that run the user's code for it.

mod guard;
mod lane;
mod partition;
mod prepare;
mod tenure;

use std::pin::Pin;
use std::sync::Arc;

use karafka_rules::Effective;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) use partition::{Move, Partition};
pub(crate) use tenure::Tenures;

use crate::consumer::{Codec, Consumer};
use crate::error::Result;
use crate::event::Reporter;
use crate::format::{Deserializer, Raw};
use crate::machine::{Budget, Job, Policy, Worker};
use crate::plan;
use crate::producer::Producer;

type Jobs = UnboundedReceiver<Job>;

/// What all partitions of an app share.
pub(crate) struct Services {
    pub runtime: tokio::runtime::Handle,
    pub reporter: Reporter,
    pub producer: Producer,
    pub budget: Arc<Budget>,
    pub tenures: Tenures,
}

/// What all partitions of a route share.
pub(crate) struct Route {
    pub topic: Arc<str>,
    policy: Policy,
    handler: Arc<dyn Handler>,
    in_flight: Option<Semaphore>,
}

impl Route {
    pub fn new(route: plan::Route, reporter: &Reporter) -> Self {
        let permits = route.options.max_in_flight.map(|most| most.min(Semaphore::MAX_PERMITS));
        let policy = route.handler.policy(route.options);
        Self {
            topic: route.topic.into(),
            policy: Policy { reports_batches: reporter.wants_batches(), ..policy },
            handler: route.handler,
            in_flight: permits.map(Semaphore::new),
        }
    }
}

/// A route's consumer, with its types erased.
pub(crate) trait Handler: Send + Sync {
    fn policy(&self, options: Effective) -> Policy;

    /// The task of one worker, which does its jobs until there are no more.
    fn work(
        self: Arc<Self>,
        partition: Arc<Partition>,
        worker: Worker,
        jobs: Jobs,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>>;
}

pub(crate) fn handler<C: Consumer>(
    build: impl Fn() -> C + Send + Sync + 'static,
    format: C::Format,
    key_format: C::KeyFormat,
) -> Arc<dyn Handler> {
    Arc::new(Typed { build: Box::new(build), format, key_format })
}

struct Typed<C: Consumer> {
    build: Box<dyn Fn() -> C + Send + Sync>,
    format: C::Format,
    key_format: C::KeyFormat,
}

impl<C: Consumer> Handler for Typed<C> {
    fn policy(&self, options: Effective) -> Policy {
        Policy {
            options,
            manual_marking: C::MANUAL_MARKING,
            tick: C::TICK,
            prepares: C::Format::PREPARES || C::KeyFormat::PREPARES,
            reports_batches: false,
        }
    }

    fn work(
        self: Arc<Self>,
        partition: Arc<Partition>,
        worker: Worker,
        jobs: Jobs,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        match worker {
            Worker::Preparer => Box::pin(prepare::work(self, partition, jobs)),
            Worker::Lane(lane) => Box::pin(lane::work(self, partition, lane, jobs)),
        }
    }
}

impl<C: Consumer> Codec<C::Payload, C::Key> for Typed<C> {
    fn payload(&self, raw: &Raw) -> Result<C::Payload> {
        self.format.decode(raw)
    }

    fn key(&self, raw: &Raw) -> Result<C::Key> {
        self.key_format.decode(raw)
    }
}
