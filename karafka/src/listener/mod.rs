//! One connection of a subscription group, on a thread of its own: it fetches, commits and
//! rebalances, and runs none of the user's code.

mod close;
mod commit;
mod control;
mod drain;
mod feed;
mod inbox;
mod lookup;
mod rebalance;
mod session;
mod slot;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use control::Control;
pub use control::ListenerStatus;

use self::control::Order;
use self::inbox::Inbox;
use self::session::Session;
use crate::client::{ClientError, Cluster, Code, ConsumerClient};
use crate::event::{Event, ListenerId, ListenerState};
use crate::outcome::StartError;
use crate::plan::{Properties, Subscription};
use crate::sync::lock;
use crate::text::panic_message;
use crate::time::Throttle;
use crate::worker::{Route, Services};

const FIRST_REBUILD_WAIT: Duration = Duration::from_secs(1);
const LONGEST_REBUILD_WAIT: Duration = Duration::from_secs(30);

/// What outlasts a listener's clients.
pub(crate) struct Listener {
    id: ListenerId,
    properties: Properties,
    addresses: String,
    routes: Vec<Arc<Route>>,
    services: Arc<Services>,
    control: Arc<Control>,
    inbox: Arc<Inbox>,
    problems: Mutex<Throttle<(Code, String)>>,
}

impl Listener {
    /// `budget` is this connection's part of `max_buffered`.
    pub fn new(
        subscription: Subscription,
        cluster: &Cluster,
        budget: usize,
        services: Arc<Services>,
        control: Arc<Control>,
    ) -> Result<Self, StartError> {
        let Subscription { group, name, properties, routes } = subscription;
        let properties = cluster.consumer(&group, &properties, budget);
        ConsumerClient::check(&properties).map_err(StartError::refused)?;
        let routes =
            routes.into_iter().map(|route| Arc::new(Route::new(route, &services.reporter)));
        let listener = Self {
            id: ListenerId { group: group.into(), subscription_group: name.map(Arc::from) },
            properties,
            addresses: cluster.addresses.clone(),
            routes: routes.collect(),
            services,
            control,
            inbox: Arc::default(),
            problems: Mutex::default(),
        };
        listener.control.register(listener.id.clone(), listener.inbox.clone());
        Ok(listener)
    }

    pub fn start(self) {
        let listener = Arc::new(self);
        let runner = listener.clone();
        let thread = std::thread::Builder::new().name("karafka-listener".into());
        if let Err(error) = thread.spawn(move || runner.run()) {
            listener.control.fail(format!("cannot start a listener's thread: {error}"));
            listener.enter(ListenerState::Stopped);
        }
    }

    /// Serves with one client after another, until a stop.
    fn run(self: Arc<Self>) {
        let mut wait = FIRST_REBUILD_WAIT;
        while !self.is_stopping() {
            self.enter(ListenerState::Starting);
            let began = Instant::now();
            let served = catch_unwind(AssertUnwindSafe(|| Session::open(self.clone())?.serve()));
            let error = match served {
                Ok(Ok(())) => break,
                Ok(Err(error)) => error,
                Err(panic) => {
                    let text = format!("the listener panicked: {}", panic_message(&*panic));
                    ClientError::new(Code::FAILED, text)
                }
            };
            if began.elapsed() > LONGEST_REBUILD_WAIT {
                wait = FIRST_REBUILD_WAIT;
            }
            self.recover_from(&error, wait);
            wait = (wait * 2).min(LONGEST_REBUILD_WAIT);
        }
        self.enter(ListenerState::Stopped);
    }

    fn recover_from(&self, error: &ClientError, wait: Duration) {
        if error.code == Code::FENCED_INSTANCE_ID {
            let id = self.properties.get("group.instance.id").map_or("", String::as_str);
            return self.control.fail(format!(
                "another member of the group `{}` has the static id `{id}`; give each process a \
                 `group.instance.id` of its own",
                self.id.group()
            ));
        }
        if self.is_stopping() {
            return self.control.note_unclean(error.text.clone());
        }
        let message = format!("{error}; a new client starts in {}s", wait.as_secs());
        self.report(Event::ClientError { listener: self.id.clone(), message });
        let until = Instant::now() + wait;
        while Instant::now() < until && !self.is_stopping() {
            self.inbox.wait(until);
        }
    }

    fn is_stopping(&self) -> bool {
        matches!(self.control.order(), Order::Stop { .. })
    }

    fn state(&self) -> ListenerState {
        self.control.state(&self.id)
    }

    fn enter(&self, state: ListenerState) {
        if self.state() != state {
            // Reported first, since the app's `wait` returns on the last `Stopped`.
            self.report(Event::ListenerChanged { listener: self.id.clone(), state });
            self.control.set_state(&self.id, state);
        }
    }

    fn report(&self, event: Event) {
        self.services.reporter.report(event);
    }

    /// Whether this problem is due for a report. `subject` tells problems of one code apart.
    fn is_news(&self, code: Code, subject: &str) -> bool {
        lock(&self.problems).admits((code, subject.to_owned()), Instant::now())
    }

    /// Reports a problem that the client will keep trying to get over, at a bounded rate.
    fn report_problem(&self, subject: &str, error: &ClientError) {
        let message = if error.code.is_unreachable() {
            self.is_news(Code::TRANSPORT, "").then(|| {
                format!(
                    "cannot reach a broker of `{}`: {error}; check that it runs and that the \
                     `brokers` setting is right. Trying again",
                    self.addresses
                )
            })
        } else {
            let separator = if subject.is_empty() { "" } else { ": " };
            self.is_news(error.code, subject)
                .then(|| format!("{subject}{separator}{}", error.with_fix()))
        };
        if let Some(message) = message {
            self.report(Event::ClientError { listener: self.id.clone(), message });
        }
    }
}
