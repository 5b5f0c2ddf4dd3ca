//! One member of a consumer group: it takes and gives up partitions, keeps them supplied with
//! messages, commits for them, and connects again after a failure.
//!
//! Give it each [`Input`], and then an [`Input::Tick`]. Carry out its actions until
//! [`Listener::poll_action`] has no more, and tick again at [`Listener::next_deadline`].

mod assignment;
mod assignments;
mod commits;
mod context;
mod drain;
mod fetch;
pub(crate) mod protocol;
mod queries;
mod reconnect;
mod session;
mod stop;

use std::time::{Duration, Instant};

pub(crate) use assignment::Assignment;
pub(crate) use assignments::Open;
pub(crate) use context::{Action, Notice, Settings};
pub(crate) use stop::{AppState, Deadlines, Goal};

use self::assignments::Assignments;
use self::context::Context;
use self::protocol::{AssignmentId, ConnectionError, GroupResponse, Read};
use self::reconnect::Reconnect;
use self::session::Session;
use super::Partition;
use crate::event::{Event, ListenerState};

/// The longest wait for a connection to close. It closes by itself after that.
const LONGEST_DISCONNECT: Duration = Duration::from_secs(2);

pub(crate) enum Input<P> {
    /// Ends each series of inputs.
    Tick,
    App(AppState),
    Connected(Result<Open<P>, ConnectionError>),
    Group(GroupResponse),
    /// The fetcher has something for this partition.
    Readable(AssignmentId),
    Read(Read),
    /// The partition has a request, has ended its calls, or has freed memory.
    Woken(AssignmentId),
    /// Commits all partitions without waiting for the interval.
    #[cfg_attr(not(feature = "testing"), expect(dead_code))]
    CommitNow,
    /// The listener or its connection has panicked, and neither can be trusted with a drain.
    Panicked(ConnectionError),
}

enum Stage<P: Partition> {
    /// It connects at this time.
    Waiting(Instant),
    Connecting,
    Connected(Box<Session<P>>),
    Stopped,
}

pub(crate) struct Listener<P: Partition> {
    cx: Context,
    stage: Stage<P>,
    /// When it last began to connect.
    began: Instant,
    reconnect: Reconnect,
    next_assignment: u64,
}

impl<P: Partition> Listener<P> {
    /// It begins as [`ListenerState::Starting`], which it does not report.
    pub fn new(settings: Settings, now: Instant) -> Self {
        let (cx, reconnect) = (Context::new(settings, now), Reconnect::default());
        Self { cx, stage: Stage::Waiting(now), began: now, reconnect, next_assignment: 0 }
    }

    pub fn handle(&mut self, input: Input<P>, now: Instant) {
        let cx = &mut self.cx;
        cx.now = now;
        match (input, &mut self.stage) {
            (Input::App(app), _) => cx.app = app,
            (Input::Tick, _) => self.tick(),
            (Input::Connected(Ok(open)), _) => {
                let held = Assignments::new(open, self.next_assignment, now);
                self.stage = Stage::Connected(Box::new(Session::new(held, cx)));
                cx.enter(ListenerState::Running);
                cx.report(Event::FetchLoopStarted { listener: cx.id() });
            }
            (Input::Connected(Err(error)) | Input::Panicked(error), _) => {
                self.disconnect(Err(error))
            }
            (Input::Group(response), Stage::Connected(session)) => {
                session.handle_response(response, cx)
            }
            (Input::Readable(id), Stage::Connected(session)) => {
                session.held_mut().note_readable(id)
            }
            (Input::Read(read), Stage::Connected(session)) => {
                session.held_mut().take_read(read, cx)
            }
            (Input::Woken(id), Stage::Connected(session)) => session.held_mut().wake(id),
            (Input::CommitNow, Stage::Connected(session)) => session.commit_now(),
            (_, Stage::Waiting(_) | Stage::Connecting | Stage::Stopped) => {}
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.next_action().or_else(|| match &mut self.stage {
            Stage::Connected(session) => session.held_mut().next_read(),
            _ => None,
        })
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match &self.stage {
            Stage::Waiting(at) => Some(*at),
            Stage::Connected(session) => session.next_deadline(&self.cx),
            Stage::Connecting | Stage::Stopped => None,
        }
    }

    pub fn has_stopped(&self) -> bool {
        matches!(self.stage, Stage::Stopped)
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assignment<P>> {
        let session =
            if let Stage::Connected(session) = &self.stage { Some(session) } else { None };
        session.into_iter().flat_map(|session| session.held().iter())
    }

    fn tick(&mut self) {
        match &mut self.stage {
            Stage::Waiting(_) if self.cx.app.goal.is_stop() => self.stop(),
            Stage::Waiting(at) if self.cx.now >= *at => {
                (self.stage, self.began) = (Stage::Connecting, self.cx.now);
                self.cx.enter(ListenerState::Starting);
                self.cx.act(Action::Connect);
            }
            Stage::Connected(session) => {
                if let Some(result) = session.tick(&mut self.cx) {
                    self.disconnect(result);
                }
            }
            _ => {}
        }
    }

    fn disconnect(&mut self, result: Result<(), ConnectionError>) {
        let cx = &mut self.cx;
        if let Stage::Connected(mut session) = std::mem::replace(&mut self.stage, Stage::Connecting)
        {
            let (ids, held) = (session.held().ids(), session.held_mut());
            held.release(&ids, cx);
            self.next_assignment = held.next_id();
            let left = session.leave_by().map(|by| by.saturating_duration_since(cx.now));
            cx.act(Action::Disconnect(left.unwrap_or(Duration::MAX).min(LONGEST_DISCONNECT)));
            cx.report(Event::FetchLoopEnded { listener: cx.id() });
        }
        let next = match result {
            Ok(()) => Some(cx.now).filter(|_| !cx.app.goal.is_stop()),
            Err(error) => self.reconnect.after(error, self.began, cx),
        };
        match next {
            Some(at) => self.stage = Stage::Waiting(at),
            None => self.stop(),
        }
    }

    fn stop(&mut self) {
        self.stage = Stage::Stopped;
        self.cx.enter(ListenerState::Stopped);
    }
}
