//! The shell around a coordinator, and the tokio tasks that run the user's code for it.

pub(crate) mod dead_letter;
mod filters;
pub(crate) mod guard;
mod host;
mod lane;
mod partition;
mod parts;
mod prepare;
mod tenure;
mod transaction;
mod transactor;

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) use partition::{Move, Partition};
pub(crate) use parts::{Handler, Parts};
pub(crate) use tenure::Tenures;
pub(crate) use transactor::Group;

use crate::client::Storage;
use crate::event::Reporter;
use crate::machine::{Budget, Job, Policy};
use crate::plan;
use crate::producer::Producer;

pub(crate) type Jobs = UnboundedReceiver<Job>;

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
    pub storage: Arc<dyn Storage>,
}

impl Route {
    pub fn new(route: plan::Route, reporter: &Reporter, storage: Arc<dyn Storage>) -> Self {
        let permits = route.options.max_in_flight.map(|most| most.min(Semaphore::MAX_PERMITS));
        let policy = route.handler.policy(route.options);
        Self {
            topic: route.topic.into(),
            policy: Policy { reports_batches: reporter.wants_batches(), ..policy },
            handler: route.handler,
            in_flight: permits.map(Semaphore::new),
            storage,
        }
    }
}
