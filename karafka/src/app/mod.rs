//! Starts a route table, and controls it while it runs.

mod clusters;
mod dashboard;
mod followers;
mod handle;
mod joining;
mod listeners;
mod manager;
mod scaling;

use std::fmt;

pub use handle::{AppHandle, Status};

use crate::config::{Config, ConfigError};
use crate::contract::{Spec, Writable};
use crate::event::{Event, EventHandler};
use crate::outcome::StartError;
use crate::plan::Plan;
use crate::routing::Routes;

/// A route table with its state and settings, ready to run.
///
/// [`start`](Self::start) runs it inside a program of your own, and `cli` as the whole program.
#[must_use = "an app does nothing until it is started"]
pub struct App<S = ()> {
    routes: Routes<S>,
    state: S,
    pub(crate) config: Option<Config>,
    handlers: Vec<EventHandler>,
    outputs: Vec<&'static Spec>,
}

impl App {
    /// An app whose consumers need no state.
    pub fn new(routes: Routes<()>) -> Self {
        Self::with_state(routes, ())
    }
}

impl<S: Send + Sync + 'static> App<S> {
    /// An app whose consumers take their `#[state]` fields from `state`.
    pub fn with_state(routes: Routes<S>, state: S) -> Self {
        Self { routes, state, config: None, handlers: Vec::new(), outputs: Vec::new() }
    }

    /// Sets the settings. Under `cli`, the file, the environment and flags override them.
    pub fn config(self, config: Config) -> Self {
        Self { config: Some(config), ..self }
    }

    /// Adds a handler that sees every [`Event`], in order.
    ///
    /// Handlers run on a thread of their own, where they may spawn tasks. Ones that fall far behind
    /// miss events, and are told how many.
    pub fn on_event(mut self, handler: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.handlers.push(Box::new(handler));
        self
    }

    /// Says that the app sends records of the contract `C` to its default cluster outside its
    /// routes, so that the commands know of it. An app that only produces needs no routes.
    pub fn produces<C: Writable>(mut self) -> Self {
        self.outputs.push(C::spec());
        self
    }

    /// Checks routes and settings, and starts consuming on the current tokio runtime.
    ///
    /// It does not wait for the brokers. It reads no arguments, files or variables, and installs
    /// no signal handler or log subscriber.
    pub async fn start(self) -> Result<AppHandle, StartError> {
        self.start_with(|_| Ok(()))
    }

    /// Starts the app, after `adjust` has changed its plan.
    pub(crate) fn start_with<E: From<StartError>>(
        self,
        adjust: impl FnOnce(&mut Plan) -> Result<(), E>,
    ) -> Result<AppHandle, E> {
        let (mut plan, handlers) = self.plan_with(|config| config).map_err(StartError::from)?;
        let for_dashboard = plan.dashboard.listen.map(|_| plan.clone());
        adjust(&mut plan)?;
        Ok(manager::start(plan, for_dashboard, handlers)?)
    }

    /// As [`plan`](Self::plan), but a cluster may lack brokers: its addresses are then empty.
    #[cfg(feature = "cli")]
    pub(crate) fn outline(self) -> Result<Plan, ConfigError> {
        Ok(self.plan_with(Config::without_need_of_brokers)?.0)
    }

    /// The plan that `start` would run, for the CLI commands that inspect it.
    #[cfg(feature = "cli")]
    pub(crate) fn plan(self) -> Result<Plan, ConfigError> {
        Ok(self.plan_with(Config::without_need_of_registries)?.0)
    }

    pub(crate) fn plan_with(
        self,
        adjust: fn(Config) -> Config,
    ) -> Result<(Plan, Vec<EventHandler>), ConfigError> {
        let mut config = adjust(self.config.unwrap_or_default());
        config.outputs = self.outputs;
        Ok((config.plan(self.routes.bind(self.state))?, self.handlers))
    }
}

impl<S> fmt::Debug for App<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App").field("config", &self.config).finish_non_exhaustive()
    }
}
