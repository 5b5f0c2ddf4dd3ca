//! Carries out a coordinator's actions, and runs the user's code in tokio tasks.

mod assignment_guard;
pub(crate) mod dead_letter;
mod filters;
pub(crate) mod guard;
mod handler;
mod host;
mod lane;
pub(crate) mod meter;
pub(crate) mod parking;
mod partition;
mod parts;
mod prepare;
pub(crate) mod transaction;

use std::sync::Arc;

use karafka_rules::{Effective, Pattern};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) use assignment_guard::AssignmentGuards;
pub(crate) use handler::Handler;
pub(crate) use partition::Partition;
pub(crate) use parts::ConsumerParts;

use crate::cluster::Storage;
use crate::event::Reporter;
use crate::lookup::SharedTable;
use crate::machine::{Budget, Job, Policy};
use crate::producer::{Outputs, Producer};

pub(crate) type Jobs = UnboundedReceiver<Job>;

/// What all partitions on one cluster share. The reporter and the budget are the whole app's.
pub(crate) struct Services {
    pub runtime: tokio::runtime::Handle,
    pub reporter: Reporter,
    pub producer: Producer,
    pub budget: Arc<Budget>,
    pub assignment_guards: AssignmentGuards,
}

/// What all partitions of a route share.
pub(crate) struct Route {
    /// A topic's name, or the text of the pattern.
    pub topic: Arc<str>,
    pub pattern: Option<Pattern>,
    pub policy: Policy,
    handler: Arc<dyn Handler>,
    in_flight: Option<Semaphore>,
    timings: meter::TopicTimings,
    throttles: filters::Throttles,
    parking: parking::Shared,
    pub storage: Arc<dyn Storage>,
    /// `None` if it has no `#[produces]`.
    pub outputs: Option<Arc<Outputs>>,
    /// Its users' code runs only while these are loaded.
    pub tables: Vec<Arc<SharedTable>>,
}

impl Route {
    pub fn new(
        topic: &str,
        pattern: Option<Pattern>,
        options: Effective,
        handler: Arc<dyn Handler>,
        reporter: &Reporter,
        storage: Arc<dyn Storage>,
    ) -> Self {
        let permits = options.max_in_flight.map(|most| most.min(Semaphore::MAX_PERMITS));
        let policy = handler.policy(options);
        Self {
            topic: topic.into(),
            pattern,
            policy: Policy { reports_batches: reporter.wants_batches(), ..policy },
            handler,
            in_flight: permits.map(Semaphore::new),
            timings: meter::TopicTimings::default(),
            throttles: filters::Throttles::default(),
            parking: parking::Shared::default(),
            storage,
            outputs: None,
            tables: Vec::new(),
        }
    }

    /// Which of a consumer group's routes takes `topic`: the one that names it, or else the first
    /// whose pattern matches.
    pub fn of<'a>(routes: &'a [Arc<Self>], topic: &str) -> Option<&'a Arc<Self>> {
        let names = |route: &&Arc<Self>| route.pattern.is_none() && *route.topic == *topic;
        let matches = |route: &&Arc<Self>| route.pattern.as_ref().is_some_and(|p| p.takes(topic));
        routes.iter().find(names).or_else(|| routes.iter().find(matches))
    }
}
