//! A running app, on a tokio runtime of its own, with the events that it has reported.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Once, mpsc};
use std::thread;

use karafka::{App, AppHandle, Closed, Event, Failure, Hook, ListenerState, StopError};
use karafka_tests::{DEADLINE, block_on, eventually, eventually_eq};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// Dropping it forces the app to stop.
pub struct Member {
    number: usize,
    handle: Option<Arc<AppHandle>>,
    events: Arc<Mutex<Vec<Event>>>,
    runtime: Handle,
    _keeps_runtime_alive: oneshot::Sender<()>,
}

impl Member {
    /// Starts an app whose routes the test has written itself.
    pub fn start<S: Send + Sync + 'static>(app: App<S>) -> Self {
        Self::numbered(0, app, false)
    }

    pub(super) fn numbered<S: Send + Sync + 'static>(
        number: usize,
        app: App<S>,
        single_threaded: bool,
    ) -> Self {
        show_logs_of_failed_tests();
        let (runtime, _keeps_runtime_alive) = start_runtime(single_threaded);
        let events: Arc<Mutex<Vec<Event>>> = Arc::default();
        let sink = events.clone();
        let app = app.on_event(move |event| sink.lock().unwrap().push(event.clone()));

        let mut member = Self { number, handle: None, events, runtime, _keeps_runtime_alive };
        member.handle = Some(Arc::new(member.run(app.start()).expect("the app should start")));
        member
    }

    /// What the journal calls this member.
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn handle(&self) -> &AppHandle {
        self.handle.as_ref().expect("the handle was dropped")
    }

    /// Drops the app's handle in a task, and keeps its runtime.
    pub fn drop_handle(&mut self) {
        let handle = self.handle.take();
        self.run(async move { drop(handle) });
    }

    /// Runs a task on the member's runtime.
    #[track_caller]
    pub fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        let (sender, result) = mpsc::channel();
        self.runtime.spawn(async move { sender.send(task.await).ok() });
        result.recv_timeout(DEADLINE).expect("a task on the member's runtime should end")
    }

    /// Waits for the app's end.
    #[track_caller]
    pub fn wait(&self) -> Result<(), StopError> {
        let handle = self.handle.clone().expect("the handle was dropped");
        self.run(async move { handle.wait().await })
    }

    /// Stops the app, which must go cleanly.
    #[track_caller]
    pub fn stop(&self) {
        self.handle().stop();
        self.wait().expect("the stop should be clean");
    }

    /// What `pick` finds in the events so far.
    pub fn events<T>(&self, pick: impl FnMut(&Event) -> Option<T>) -> Vec<T> {
        self.events.lock().unwrap().iter().filter_map(pick).collect()
    }

    /// Waits until `pick` has found at least `count` things.
    #[track_caller]
    pub fn wait_for_events<T>(
        &self,
        what: &str,
        count: usize,
        pick: impl Fn(&Event) -> Option<T>,
    ) -> Vec<T> {
        eventually(what, || {
            let found = self.events(&pick);
            if found.len() >= count {
                Ok(found)
            } else {
                Err(format!("{} of {count}", found.len()))
            }
        })
    }

    /// The partitions that it owns now, by its events.
    pub fn partitions(&self) -> Vec<i32> {
        let mut owned = BTreeSet::new();
        for event in self.events.lock().unwrap().iter() {
            match event {
                Event::Assigned { partition, .. } => owned.insert(partition.partition()),
                Event::Revoked { partition, .. } => owned.remove(&partition.partition()),
                _ => continue,
            };
        }
        owned.into_iter().collect()
    }

    pub fn revocations(&self) -> Vec<(i32, Closed)> {
        self.events(|event| match event {
            Event::Revoked { partition, reason, .. } => Some((partition.partition(), *reason)),
            _ => None,
        })
    }

    pub fn cancellations(&self) -> Vec<Hook> {
        self.events(|event| match event {
            Event::Cancelled { hook, .. } => Some(*hook),
            _ => None,
        })
    }

    pub fn states(&self) -> Vec<ListenerState> {
        self.events(|event| match event {
            Event::ListenerChanged { state, .. } => Some(*state),
            _ => None,
        })
    }

    #[track_caller]
    pub fn wait_for_state(&self, state: ListenerState) {
        eventually_eq("the listener's state", Some(state), || self.states().pop());
    }

    pub fn failures(&self) -> Vec<Failure> {
        self.events(failure)
    }

    #[track_caller]
    pub fn wait_for_failures(&self, count: usize) -> Vec<Failure> {
        self.wait_for_events("failures", count, failure)
    }

    /// Waits until a stall at `offset` is reported whose cause contains `text`.
    #[track_caller]
    pub fn wait_for_stall(&self, offset: i64, text: &str) {
        eventually(&format!("a stall at {offset} because of {text:?}"), || {
            let stalls = self.events(|event| match event {
                Event::Stalled { offset, cause, .. } => Some((*offset, cause.clone())),
                _ => None,
            });
            let found =
                stalls.iter().any(|(at, cause)| *at == Some(offset) && cause.contains(text));
            if found { Ok(()) } else { Err(stalls) }
        });
    }

    #[track_caller]
    pub fn assert_no_failures(&self) {
        let failures = self.failures();
        assert!(failures.is_empty(), "{failures:?}");
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            handle.force();
            // A second panic would abort all tests.
            if !thread::panicking() {
                let _ = block_on(handle.wait());
            }
        }
    }
}

fn failure(event: &Event) -> Option<Failure> {
    match event {
        Event::Failed { failure, .. } => Some(failure.clone()),
        _ => None,
    }
}

/// The runtime lives until the sender is dropped.
fn start_runtime(single_threaded: bool) -> (Handle, oneshot::Sender<()>) {
    let mut builder =
        if single_threaded { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(2).enable_all().build().expect("a tokio runtime");
    let handle = runtime.handle().clone();
    let (keep_alive, dropped) = oneshot::channel();
    thread::spawn(move || {
        let _ = runtime.block_on(dropped);
        runtime.shutdown_background();
    });
    (handle, keep_alive)
}

/// Threads inherit the captured output of the test that started them, so each log lands in its test.
fn show_logs_of_failed_tests() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let filter = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".to_owned());
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false);
        logger.with_test_writer().init();
        karafka::__private::log_inline();
    });
}
