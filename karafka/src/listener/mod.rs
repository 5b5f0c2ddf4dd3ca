//! Runs a listener's state machine: its thread, its routes, and the status that the rest of the app
//! sees. It runs none of the user's code.

mod control;
mod driver;
mod figures;
mod host;
mod status;
mod wakeups;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use karafka_rules::InitialOffset;

pub(crate) use control::Control;
pub(crate) use driver::Driver;
#[cfg(all(test, feature = "testing"))]
pub(crate) use driver::{Connected, Host};
pub(crate) use figures::{ListenerFigures, PartitionFigures};
pub(crate) use host::AppHost;
pub use status::ListenerStatus;

use self::wakeups::Wakeups;
use crate::client::{ClientError, Code};
use crate::cluster::{Connector, SharedHealth};
use crate::event::{Event, ListenerId, ListenerState};
use crate::kafka::SentCommits;
use crate::machine::listener::protocol::ConnectionError;
use crate::machine::listener::{Input, Settings};
use crate::orders::HeldPartitions;
use crate::sync::lock;
use crate::text::panic_message;
use crate::worker::{Partition, Route, Services};

/// What all listeners of a consumer group share.
#[derive(Default)]
pub(crate) struct ConsumerGroup {
    /// In the order of the route table. Complete before a listener starts.
    pub routes: Mutex<Vec<Arc<Route>>>,
    pub held: Arc<HeldPartitions>,
    pub sent_commits: Arc<SentCommits>,
}

impl ConsumerGroup {
    /// Names the route that reads a topic, if that route starts at `latest`.
    pub fn latest_route(&self, topic: &str) -> Option<Arc<str>> {
        let route = Route::of(&lock(&self.routes), topic)?.clone();
        (route.policy.options.initial_offset == InitialOffset::Latest).then(|| route.topic.clone())
    }
}

/// What a listener is built from.
pub(crate) struct ListenerSetup {
    pub id: ListenerId,
    /// Those of its subscription group.
    pub routes: Vec<Arc<Route>>,
    pub group: Arc<ConsumerGroup>,
    pub services: Arc<Services>,
    pub control: Arc<Control>,
}

/// One connection of a subscription group. It survives client rebuilds, and can be restarted.
pub(crate) struct Listener {
    pub id: ListenerId,
    routes: Vec<Arc<Route>>,
    group: Arc<ConsumerGroup>,
    services: Arc<Services>,
    control: Arc<Control>,
    connector: Box<dyn Connector>,
    health: SharedHealth,
    pub wakeups: Arc<Wakeups>,
    #[cfg(feature = "fault-injection")]
    fault: Mutex<Option<Fault>>,
}

impl Listener {
    /// Creates it in the `Pending` state. `health` is what the connector writes to.
    pub fn new(
        setup: ListenerSetup,
        connector: impl Connector + 'static,
        health: SharedHealth,
    ) -> Arc<Self> {
        let (ListenerSetup { id, routes, group, services, control }, wakeups) =
            (setup, Arc::<Wakeups>::default());
        control.register(id.clone(), wakeups.clone(), health.clone());
        Arc::new(Self {
            id,
            routes,
            group,
            services,
            control,
            connector: Box::new(connector),
            health,
            wakeups,
            #[cfg(feature = "fault-injection")]
            fault: Mutex::default(),
        })
    }

    /// Runs it on a thread of its own, unless it runs already or the app no longer does.
    pub fn start(self: &Arc<Self>) {
        let Some(mut driver) = self.activate(false) else { return };
        let this = self.clone();
        let run = move || {
            while !driver.listener().has_stopped() {
                let deadline = this.run_once(&mut driver, None);
                if !driver.listener().has_stopped() {
                    this.wakeups.wait(deadline);
                }
            }
        };
        if let Err(error) = std::thread::Builder::new().name("karafka-listener".into()).spawn(run) {
            let error = ClientError::new(Code::FAILED, error.to_string()).with_fix();
            self.control.fail(format!("cannot start a listener's thread: {error}"));
            self.enter(ListenerState::Stopped);
        }
    }

    /// Returns a driver, which the caller must pass to [`run_once`](Self::run_once) until it has stopped.
    pub fn activate(self: &Arc<Self>, sleeps_when_idle: bool) -> Option<Driver<AppHost>> {
        self.control.activate(&self.id).then_some(())?;
        self.connector.start_afresh();
        self.enter(ListenerState::Starting);
        let limits = &self.control.limits;
        let settings = Settings {
            id: self.id.clone(),
            commit_interval: limits.commit_interval,
            drain_timeout: limits.drain_timeout,
            shutdown_timeout: limits.shutdown_timeout,
            stall_after: limits.stall_after,
            sleeps_when_idle,
        };
        Some(Driver::new(settings, AppHost(self.clone())))
    }

    /// As [`Driver::run_once`], with what is in the wake-ups. A panic costs only the connection.
    pub fn run_once(
        &self,
        driver: &mut Driver<AppHost>,
        mut input: Option<Input<Arc<Partition>>>,
    ) -> Option<Instant> {
        loop {
            let inputs =
                input.take().into_iter().chain(self.wakeups.take().into_iter().map(Input::Woken));
            match catch_unwind(AssertUnwindSafe(|| {
                #[cfg(feature = "fault-injection")]
                self.suffer_fault(driver);
                driver.run_once(inputs)
            })) {
                Ok(deadline) => return deadline,
                Err(panic) => {
                    let cause = format!("the listener panicked: {}", panic_message(&*panic));
                    input = Some(Input::Panicked(ConnectionError::other(cause)));
                }
            }
        }
    }

    /// Marks a listener that was never started as stopped, when the app stops.
    pub fn stop_if_pending(&self) {
        if self.control.is_pending(&self.id) {
            self.enter(ListenerState::Stopped);
        }
    }

    pub fn report(&self, event: Event) {
        self.services.reporter.report(event);
    }

    fn enter(&self, state: ListenerState) {
        // Reported first, since the app's `wait` returns on the last `Stopped`.
        self.report(Event::ListenerChanged { listener: self.id.clone(), state });
        self.control.set_state(&self.id, state);
    }

    /// A pattern can bring a connection a topic that belongs to another subscription group's route.
    fn route_of(&self, topic: &str) -> Option<Arc<Route>> {
        match self.routes.iter().any(|route| route.pattern.is_some()) {
            true => Route::of(&lock(&self.group.routes), topic).cloned(),
            false => Route::of(&self.routes, topic).cloned(),
        }
    }
}

/// A fault to inject into a listener's next poll, since no app can cause one reliably.
#[cfg(feature = "fault-injection")]
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Its client reports a fatal error.
    Fatal,
    /// Its thread panics.
    Panic,
    /// Its thread blocks for this long.
    Hang(std::time::Duration),
}

#[cfg(feature = "fault-injection")]
impl Listener {
    pub fn inject(&self, fault: Fault) {
        *lock(&self.fault) = Some(fault);
        self.wakeups.wake();
    }

    fn suffer_fault(&self, driver: &Driver<AppHost>) {
        let Some(connection) = driver.connection() else { return };
        let fault = lock(&self.fault).take();
        match fault {
            Some(Fault::Fatal) => connection.raise_fatal_error(),
            Some(Fault::Panic) => panic!("injected"),
            Some(Fault::Hang(time)) => std::thread::sleep(time),
            None => {}
        }
    }
}
