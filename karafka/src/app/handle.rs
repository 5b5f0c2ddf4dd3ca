//! Controls a running app.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use tokio::sync::watch;

use super::clusters::PerCluster;
use crate::listener::{Control, ListenerStatus};
use crate::lookup::{Lookup, Table, Tables};
use crate::machine::Budget;
use crate::monitor::{Health, Metric, Monitor};
use crate::orders::{ControlOrder, Follower, OrderError};
use crate::outcome::StopError;
use crate::producer::Producer;

/// A running app. Every method works from any thread, any number of times.
///
/// Dropping it begins a clean stop.
#[must_use = "dropping the handle stops the app"]
pub struct AppHandle {
    pub(super) control: Arc<Control>,
    pub(super) budget: Arc<Budget>,
    /// It has one for the default cluster, even if there is no such cluster.
    pub(super) producers: PerCluster<Producer>,
    pub(super) monitor: Monitor,
    pub(super) tables: Arc<Tables>,
    /// Weak, so that a stopped app keeps no connection.
    pub(super) followers: Vec<Weak<Follower>>,
    pub(super) http_address: Option<SocketAddr>,
    pub(super) dashboard_address: Option<SocketAddr>,
    pub(super) result: watch::Receiver<Option<Result<(), StopError>>>,
    #[cfg(feature = "fault-injection")]
    pub(super) listeners: Vec<Arc<crate::listener::Listener>>,
}

impl AppHandle {
    /// What the app is doing now.
    pub fn status(&self) -> Status {
        Status { listeners: self.control.listeners(), buffered_bytes: self.budget.used() }
    }

    /// What is wrong now, as `/health` and `/live` tell it.
    pub fn health(&self) -> Health {
        self.monitor.health()
    }

    /// The series of `/metrics`, which are up to half a second old. It asks no broker.
    pub fn metrics(&self) -> Vec<Metric> {
        self.monitor.metrics()
    }

    /// The text of `/metrics`, for a server of your own. It needs the cargo feature `http`, but
    /// not the setting. Serve it as `text/plain`.
    #[cfg(feature = "http")]
    pub fn prometheus(&self) -> String {
        self.monitor.prometheus()
    }

    /// Where the server of the `http` setting listens, if that is set.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// Where the dashboard listens, if `dashboard.listen` is set.
    pub fn dashboard_address(&self) -> Option<SocketAddr> {
        self.dashboard_address
    }

    /// The producer that consumers on the default cluster use. A stop waits for what it has queued.
    ///
    /// In an app whose only brokers are those of named clusters, it refuses every record.
    pub fn producer(&self) -> &Producer {
        &self.producers[&None]
    }

    /// Like [`producer`](Self::producer), for the cluster of this name, if the app has it.
    pub fn cluster_producer(&self, cluster: impl AsRef<str>) -> Option<&Producer> {
        self.producers.get(&Some(cluster.as_ref().to_owned()))
    }

    /// The lookup table of the contract `C`, which is empty until it is [loaded](Table::loaded).
    ///
    /// It is the one that the routes use. If none does, this call begins to load it from the default
    /// cluster.
    pub fn table<C: Lookup>(&self) -> Table<C> {
        self.tables.get()
    }

    /// Gives an order to all processes of one of the app's groups, which goes by its name on the
    /// broker. It returns when the order has been carried out, and fails if an owner refuses it or
    /// has not answered within 30 s. It creates the group's control topic if there is none.
    pub async fn order(
        &self,
        group: impl AsRef<str>,
        order: ControlOrder,
    ) -> Result<(), OrderError> {
        let followers = Vec::from_iter(self.followers.iter().filter_map(Weak::upgrade));
        order.give(group.as_ref(), &followers).await
    }

    /// Stops handing out messages for good, but keeps the partitions. Running calls get the stop
    /// signal, and `drain_timeout` to end.
    pub fn quiet(&self) {
        self.control.quiet();
    }

    /// Begins a stop: running calls get the stop signal and `drain_timeout` to end, then each
    /// consumer is closed, its marks are committed, and the app leaves its groups.
    pub fn stop(&self) {
        self.control.stop();
    }

    /// Cancels running calls at once, and stops within a second.
    pub fn force(&self) {
        self.control.force("running calls were not waited for");
    }

    /// Waits until the app has stopped, which takes at most `shutdown_timeout` from the stop's
    /// beginning. `Ok` means that every call ended and everything finished is committed.
    pub async fn wait(&self) -> Result<(), StopError> {
        let mut result = self.result.clone();
        let stopped = result.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        stopped.unwrap_or_else(|| Err(StopError::Failed { cause: "its manager panicked".into() }))
    }
}

#[cfg(feature = "fault-injection")]
impl AppHandle {
    /// Breaks the listener at this index of the [`status`](Self::status). Not a stable API.
    #[doc(hidden)]
    pub fn inject(&self, listener: usize, fault: crate::listener::Fault) {
        self.listeners[listener].inject(fault);
    }
}

impl Drop for AppHandle {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for AppHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AppHandle").field("status", &self.status()).finish_non_exhaustive()
    }
}

/// An app at one moment.
#[derive(Clone, Debug)]
pub struct Status {
    listeners: Vec<ListenerStatus>,
    buffered_bytes: usize,
}

impl Status {
    /// One for each connection that the app may have, running or not, in the order of the route
    /// table.
    pub fn listeners(&self) -> &[ListenerStatus] {
        &self.listeners
    }

    /// The memory that fetched messages take, which counts against `max_buffered`.
    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }
}
