//! Health and metrics, made from what the listeners publish. `docs/operations.md` describes them.

mod diagnosis;
mod health;
#[cfg(feature = "http")]
pub(crate) mod http;
mod metric;
mod metrics;
mod report;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use health::{Health, HealthProblem, HealthProblemKind};
#[cfg(feature = "http")]
pub(crate) use http::Server;
pub use metric::{Metric, MetricValue};

use crate::event::{ListenerState, PartitionId};
use crate::listener::{Control, ListenerFigures, ListenerStatus, PartitionFigures};
use crate::lookup::{self, TableInfo, Tables};
use crate::machine::Budget;
use crate::outcome::StartError;
use crate::schema::Registry;

/// A stub: without the `http` feature the setting is refused, so none is ever built.
#[cfg(not(feature = "http"))]
pub(crate) struct Server {
    pub address: std::net::SocketAddr,
}

/// Reads health and metrics without any lock that is held across user code, logging or a request.
#[derive(Clone)]
pub(crate) struct Monitor {
    control: Arc<Control>,
    budget: Arc<Budget>,
    registries: Registries,
    tables: Arc<Tables>,
}

/// Each with the first consumer group on its cluster.
type Registries = Arc<[(String, Arc<Registry>)]>;

impl Monitor {
    pub fn new(
        control: &Arc<Control>,
        budget: &Arc<Budget>,
        registries: Registries,
        tables: &Arc<Tables>,
    ) -> Self {
        Self {
            control: control.clone(),
            budget: budget.clone(),
            registries,
            tables: tables.clone(),
        }
    }

    /// Starts the server of the `http` setting, if that is set.
    pub fn serve(&self) -> Result<Option<Server>, StartError> {
        #[cfg(feature = "http")]
        if let Some(address) = self.control.limits.http {
            return Server::start(address, self.clone()).map(Some);
        }
        Ok(None)
    }

    pub fn health(&self) -> Health {
        diagnosis::of(&self.survey())
    }

    pub fn metrics(&self) -> Vec<Metric> {
        metrics::of(&self.survey())
    }

    #[cfg(feature = "http")]
    pub fn prometheus(&self) -> String {
        http::exposition::text(self.metrics())
    }

    fn survey(&self) -> Survey {
        let limits = self.control.limits;
        Survey {
            listeners: self.control.figures(),
            registries: self.registries.clone(),
            tables: self.tables.statuses(),
            buffered_bytes: self.budget.used(),
            max_buffered: limits.max_buffered,
            stall_after: limits.stall_after,
            now: Instant::now(),
        }
    }
}

/// An app at one moment.
struct Survey {
    listeners: Vec<(ListenerStatus, ListenerFigures)>,
    registries: Registries,
    tables: Vec<(TableInfo, lookup::Status)>,
    buffered_bytes: usize,
    max_buffered: usize,
    stall_after: Duration,
    now: Instant,
}

impl Survey {
    /// The listeners that have been started, and have not stopped.
    fn active(&self) -> impl Iterator<Item = &(ListenerStatus, ListenerFigures)> {
        use ListenerState::{Pending, Stopped};
        self.listeners.iter().filter(|(status, _)| !matches!(status.state(), Pending | Stopped))
    }

    /// The partitions that are still held, each once, with the figures of their listener.
    fn partitions(&self) -> BTreeMap<&PartitionId, (&PartitionFigures, &ListenerFigures)> {
        let mut partitions = BTreeMap::new();
        for (status, listener) in &self.listeners {
            let is_held =
                |it: &&PartitionFigures| status.partitions().binary_search(&it.id).is_ok();
            let held = listener.partitions.iter().filter(is_held);
            partitions.extend(held.map(|partition| (&partition.id, (partition, listener))));
        }
        partitions
    }
}
