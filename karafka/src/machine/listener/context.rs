//! What all parts of a listener share: its settings, the time, and the actions that they ask for.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::protocol::{AssignmentId, Credit, FetchRequest, GroupRequest};
use super::stop::AppState;
use crate::event::{Closed, Event, ListenerId, ListenerState};
use crate::time::Throttle;

#[derive(Clone)]
pub(crate) struct Settings {
    pub id: ListenerId,
    pub commit_interval: Duration,
    pub drain_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub stall_after: Duration,
    /// It sets no timer while no partition has work, so that a month on a paused clock passes at
    /// once. A real client must be polled to stay in its group.
    pub sleeps_when_idle: bool,
}

/// What a listener wants done, in order.
#[derive(Debug)]
pub(crate) enum Action {
    /// Answered by `Input::Connected`.
    Connect,
    /// Closes the connection, and waits for that no longer than this.
    Disconnect(Duration),
    Group(GroupRequest),
    Fetch(FetchRequest),
    /// Answered by `Input::Read`, before any other input.
    Read(AssignmentId, Credit),
    /// The periodic progress check has run, so the partitions' figures are fresh.
    PublishFigures,
    Tell(Notice),
}

/// What a listener tells its app.
#[derive(Debug)]
pub(crate) enum Notice {
    Event(Event),
    /// For the log alone.
    Warning(String),
    /// Work was cut short or is not committed. If the app is stopping, its stop is not a clean one.
    Unclean(String),
    /// The connection was given up for this reason.
    Broken(String),
    /// The app must stop.
    Fatal(String),
}

pub(super) struct Context {
    pub settings: Settings,
    /// The time of the input that is being handled.
    pub now: Instant,
    pub app: AppState,
    state: ListenerState,
    actions: VecDeque<Action>,
    reported: Throttle<String>,
}

impl Context {
    pub fn new(settings: Settings, now: Instant) -> Self {
        let (app, actions, reported) = Default::default();
        Self { settings, now, app, state: ListenerState::Starting, actions, reported }
    }

    pub fn act(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn tell(&mut self, notice: Notice) {
        self.act(Action::Tell(notice));
    }

    pub fn report(&mut self, event: Event) {
        self.tell(Notice::Event(event));
    }

    /// Whether a problem that repeats is due for another report.
    pub fn is_report_due(&mut self, problem: impl Into<String>) -> bool {
        self.reported.admits(problem.into(), self.now)
    }

    pub fn id(&self) -> ListenerId {
        self.settings.id.clone()
    }

    pub fn state(&self) -> ListenerState {
        self.state
    }

    pub fn enter(&mut self, state: ListenerState) {
        if std::mem::replace(&mut self.state, state) != state {
            self.report(Event::ListenerChanged { listener: self.id(), state });
        }
    }

    /// If only this listener stops, its consumers see a revocation and not a shutdown.
    pub fn reason_to_close(&self) -> Closed {
        if self.app.is_stopping { Closed::Shutdown } else { Closed::Revoked }
    }
}
