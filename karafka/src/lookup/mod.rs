//! `#[lookup]` tables. `docs/lookup-tables.md` describes them.
//!
//! Binding the routes makes one empty [`SharedTable`] for each contract and cluster. An app's
//! [`Tables`] then runs a loader for each, which reads outside any group and outside `max_buffered`.

mod decoding;
mod loader;
mod rows;
mod scope;
mod status;
mod table;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(crate) use scope::{Scope, scoped};
pub(crate) use status::{Phase, Status};
pub use table::{Lookup, LookupField, LookupFields, Table};

use self::decoding::Load;
use crate::cluster::Storage;
use crate::config::TableSizes;
use crate::contract::Spec;
use crate::event::Reporter;
use crate::producer::Contracts;
use crate::sync::lock;

/// A table that a route needs.
#[derive(Clone, Copy)]
pub struct Wanted {
    spec: &'static Spec,
    new: fn(&'static Spec) -> SharedTable,
}

impl Wanted {
    /// The one among `tables` that has its contract, which is added if need be.
    pub(crate) fn among(self, tables: &mut Vec<Arc<SharedTable>>) -> Arc<SharedTable> {
        tables.iter().find(|it| it.spec.is(self.spec)).cloned().unwrap_or_else(|| {
            let table = Arc::new((self.new)(self.spec));
            tables.push(table.clone());
            table
        })
    }
}

/// A process's one copy of a table, with its types erased.
pub(crate) struct SharedTable {
    pub spec: &'static Spec,
    rows: Arc<dyn Any + Send + Sync>,
    begin_load: Box<dyn Fn() -> Box<dyn Load> + Send + Sync>,
    status: watch::Sender<Status>,
}

impl SharedTable {
    fn new(
        spec: &'static Spec,
        rows: Arc<dyn Any + Send + Sync>,
        begin_load: impl Fn() -> Box<dyn Load> + Send + Sync + 'static,
    ) -> Self {
        Self { spec, rows, begin_load: Box::new(begin_load), status: watch::Sender::default() }
    }

    pub fn is_loaded(&self) -> bool {
        self.status.borrow().phase == Phase::Loaded
    }

    pub async fn wait_for(&self, condition: impl FnMut(&Status) -> bool) -> Phase {
        let mut status = self.status.subscribe();
        status.wait_for(condition).await.map_or(Phase::Stopped, |status| status.phase)
    }

    /// A loader that is being aborted may still report, which must not undo the stop.
    fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(|status| {
            if status.phase != Phase::Stopped {
                change(status);
            }
        });
    }
}

/// What the tables of one cluster are read through.
#[derive(Clone)]
pub(crate) struct TableSource {
    pub storage: Arc<dyn Storage>,
    pub contracts: Arc<Contracts>,
    pub sizes: TableSizes,
    pub reporter: Reporter,
}

/// A table that has been started.
#[derive(Clone)]
pub(crate) struct TableInfo {
    pub cluster: Option<String>,
    /// The first consumer group that uses it. Empty if none does.
    pub group: String,
    /// The name on the broker.
    pub topic: String,
    pub max_size: usize,
}

/// An app's tables. Dropping it ends their loaders.
pub(crate) struct Tables {
    runtime: Handle,
    state: Mutex<Running>,
}

struct Running {
    /// By the cluster's name. Empty after the stop.
    sources: BTreeMap<Option<String>, TableSource>,
    tables: Vec<(TableInfo, Arc<SharedTable>)>,
    loaders: JoinSet<()>,
}

impl Tables {
    pub fn new(runtime: Handle, sources: BTreeMap<Option<String>, TableSource>) -> Arc<Self> {
        let state = Running { sources, tables: Vec::new(), loaders: JoinSet::new() };
        Arc::new(Self { runtime, state: Mutex::new(state) })
    }

    /// Begins to load a table, unless that has been done.
    pub fn start(&self, cluster: &Option<String>, group: &str, table: &Arc<SharedTable>) {
        lock(&self.state).start(cluster, group, table, &self.runtime);
    }

    /// The default cluster's if it has one, or else another's. If none has, it is started.
    pub fn get<C: Lookup>(&self) -> Table<C> {
        let mut state = lock(&self.state);
        let known = state.tables.iter().filter(|(_, table)| table.spec.is(C::spec()));
        let known = known.min_by_key(|(info, _)| &info.cluster).map(|(_, table)| table.clone());
        Table::new(known.unwrap_or_else(|| {
            let table = C::wanted().among(&mut Vec::new());
            let cluster = state.sources.keys().next().cloned().flatten();
            state.start(&cluster, "", &table, &self.runtime);
            table
        }))
    }

    pub fn statuses(&self) -> Vec<(TableInfo, Status)> {
        let state = lock(&self.state);
        state.tables.iter().map(|(info, it)| (info.clone(), it.status.borrow().clone())).collect()
    }

    /// The rows stay as they are.
    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.loaders = JoinSet::new();
        state.sources.clear();
        state.tables.iter().for_each(|(_, table)| table.update(|it| it.phase = Phase::Stopped));
    }
}

impl Running {
    fn start(
        &mut self,
        cluster: &Option<String>,
        group: &str,
        table: &Arc<SharedTable>,
        runtime: &Handle,
    ) {
        let Some(source) = self.sources.get(cluster) else {
            return table.update(|status| status.phase = Phase::Stopped);
        };
        if self.tables.iter().all(|(_, other)| !Arc::ptr_eq(other, table)) {
            let info = TableInfo {
                cluster: cluster.clone(),
                group: group.to_owned(),
                topic: source.contracts.topic(table.spec).to_owned(),
                max_size: source.sizes.of(table.spec),
            };
            self.loaders
                .spawn_on(loader::run(table.clone(), info.clone(), source.clone()), runtime);
            self.tables.push((info, table.clone()));
        }
    }
}
