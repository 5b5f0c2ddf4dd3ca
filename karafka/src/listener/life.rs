//! A listener's life: one client after another, from its start to its stop.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Listener;
use super::session::Session;
use crate::client::{ClientError, Code};
use crate::event::{Event, ListenerState};
use crate::sync::lock;
use crate::text::panic_message;

const FIRST_REBUILD_WAIT: Duration = Duration::from_secs(1);
const LONGEST_REBUILD_WAIT: Duration = Duration::from_secs(30);
/// How long a crashed process may still hold a static id under `group.protocol=consumer`: the
/// brokers' default session timeout, which they do not tell, and a little more.
const UNRELEASED_FOR: Duration = Duration::from_secs(48);

/// The failures of a listener's clients, one after the other.
struct Failures {
    wait: Duration,
    unreleased_since: Option<Instant>,
}

impl Listener {
    /// Does nothing if it runs already, or if the app no longer does.
    pub fn start(self: &Arc<Self>) {
        if !self.control.activate(&self.id) {
            return;
        }
        // A topic that was created anew while it was stopped is no news to its siblings.
        lock(&self.topic_ids).forget_all();
        // Here, so that `Stopped` is a change even if a stop comes before the thread runs.
        self.enter(ListenerState::Starting);
        let this = self.clone();
        let thread = std::thread::Builder::new().name("karafka-listener".into());
        if let Err(error) = thread.spawn(move || this.run()) {
            self.control.fail(format!("cannot start a listener's thread: {error}"));
            self.enter(ListenerState::Stopped);
        }
    }

    /// Ends the life of a listener that the app's stop found pending.
    pub fn stop_if_pending(&self) {
        if self
            .control
            .with_post(&self.id, |post| post.state == ListenerState::Pending && !post.is_active)
        {
            self.enter(ListenerState::Stopped);
        }
    }

    fn run(self: Arc<Self>) {
        let mut failures = Failures { wait: FIRST_REBUILD_WAIT, unreleased_since: None };
        while !self.is_stopping() {
            self.enter(ListenerState::Starting);
            let began = Instant::now();
            if let Err(error) = self.serve() {
                if began.elapsed() > LONGEST_REBUILD_WAIT {
                    failures = Failures { wait: FIRST_REBUILD_WAIT, unreleased_since: None };
                }
                self.recover_from(&error, &mut failures);
            }
        }
        self.enter(ListenerState::Stopped);
    }

    /// Serves with one client.
    fn serve(self: &Arc<Self>) -> Result<(), ClientError> {
        let mut has_begun = false;
        let served = catch_unwind(AssertUnwindSafe(|| {
            let session = Session::open(self.clone())?;
            self.enter(ListenerState::Running);
            has_begun = true;
            self.report(Event::FetchLoopStarted { listener: self.id.clone() });
            session.serve()
        }));
        if has_begun {
            self.report(Event::FetchLoopEnded { listener: self.id.clone() });
        }
        served.unwrap_or_else(|panic| {
            let text = format!("the listener panicked: {}", panic_message(&*panic));
            Err(ClientError::new(Code::FAILED, text))
        })
    }

    fn recover_from(&self, error: &ClientError, failures: &mut Failures) {
        let now = Instant::now();
        let id = self.properties.get("group.instance.id").map_or("", String::as_str);
        let is_unreleased = error.code == Code::UNRELEASED_INSTANCE_ID;
        failures.unreleased_since = is_unreleased.then(|| failures.unreleased_since.unwrap_or(now));
        let is_taken = failures.unreleased_since.is_some_and(|since| now - since >= UNRELEASED_FOR);
        if is_taken || error.code == Code::FENCED_INSTANCE_ID {
            return self.control.fail(format!(
                "another member of the group `{}` has the static id `{id}`; give each process a \
                 `group.instance.id` of its own",
                self.id.group()
            ));
        }
        if self.is_stopping() {
            return self.note_if_app_stops(error.text.clone());
        }
        self.enter(ListenerState::Starting);
        self.change_vitals(|vitals| vitals.breakdown = Some(error.with_fix()));
        let wait = if is_unreleased { FIRST_REBUILD_WAIT } else { failures.wait };
        failures.wait = (wait * 2).min(LONGEST_REBUILD_WAIT);
        if !is_unreleased || self.is_news(error.code, "") {
            let message = match is_unreleased {
                true => format!(
                    "the static id `{id}` is still in use; trying for {}s, in case its holder has crashed",
                    UNRELEASED_FOR.as_secs()
                ),
                false => format!("{error}; a new client starts in {}s", wait.as_secs()),
            };
            self.report(Event::ClientError { listener: self.id.clone(), cause: message });
        }
        while Instant::now() < now + wait && !self.is_stopping() {
            self.inbox.wait(now + wait);
        }
    }
}
