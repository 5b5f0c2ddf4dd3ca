//! Keeps a log that blocks from holding up the runtime: lines wait in a bounded queue, and a thread
//! of its own writes them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Span, dispatcher};

use crate::sync::lock;

/// The most bytes that a queue holds.
const CAPACITY: usize = 16 << 20;
/// The app's lines wait while a queue holds more, so that little is left to write at the exit.
const SHORT: usize = 256 << 10;
/// What a line is taken to need, besides its text.
const OVERHEAD: usize = 256;
/// A log counts as blocked once a line has taken this long. It is also the longest flush.
const BLOCKED_AFTER: Duration = Duration::from_secs(2);
/// The thread ends after this long without a line, so that a stopped app leaves none behind.
const IDLE: Duration = Duration::from_secs(2);

/// The runtime's lines, on their way to a subscriber that may block.
static SUBSCRIBER: LogQueue = LogQueue::new();
/// What `App::cli` writes to standard error.
pub(crate) static STDERR: LogQueue = LogQueue::new();

static LOGS_INLINE: AtomicBool = AtomicBool::new(false);
static DROPPED: AtomicU64 = AtomicU64::new(0);

thread_local!(static IS_WRITER: Cell<bool> = const { Cell::new(false) });

/// Logs as the `tracing` macro of this level does, without waiting for the subscriber.
macro_rules! log_line {
    ($level:ident, $($field:ident = $value:expr,)* $format:literal $(, $argument:expr)* $(,)?) => {{
        let message = format!($format $(, $argument)*);
        $(let $field = $value.to_owned();)*
        $crate::event::defer(move || tracing::$level!(target: "karafka", $($field,)* "{message}"))
    }};
}
pub(crate) use log_line;

/// Runs `log` soon, with the subscriber and the span that are current now.
pub(crate) fn defer(log: impl FnOnce() + Send + 'static) {
    // Under the test kit's simulated clock, nothing may wait for another thread.
    if LOGS_INLINE.load(Relaxed) || crate::time::is_simulated() {
        return log();
    }
    let (subscriber, span) = (dispatcher::get_default(Dispatch::clone), Span::current());
    SUBSCRIBER.push(Origin::Runtime, 0, move || match subscriber.is::<NoSubscriber>() {
        // Setting even this one would turn off `tracing`'s fallback to the `log` crate.
        true => log(),
        false => dispatcher::with_default(&subscriber, || span.in_scope(log)),
    });
}

/// From now on, the runtime calls the subscriber directly, so the subscriber must never block.
#[cfg(any(feature = "cli", feature = "fault-injection"))]
pub fn log_inline() {
    LOGS_INLINE.store(true, Relaxed);
}

/// Waits until all lines are written, unless the log is blocked, and at most until `deadline`.
pub(crate) fn flush_log(deadline: Option<Instant>) {
    for queue in [&SUBSCRIBER, &STDERR] {
        let longest = Instant::now() + BLOCKED_AFTER;
        queue.flush(deadline.map_or(longest, |deadline| deadline.min(longest)));
    }
}

/// How many lines this process has dropped.
pub(crate) fn dropped_lines() -> u64 {
    DROPPED.load(Relaxed)
}

/// Who logs a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It never waits, and half of the queue is kept for it.
    Runtime,
    /// It may log faster than any log is written, so it waits for a log that is only slow.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    App,
}

type Write = Box<dyn FnOnce() + Send>;

pub(crate) struct LogQueue {
    state: Mutex<State>,
    queued: Condvar,
    written: Condvar,
}

struct State {
    /// Each with its size.
    lines: VecDeque<(usize, Write)>,
    /// The size of the queued lines, and of the one that is being written.
    bytes: usize,
    writing_since: Option<Instant>,
    /// How many lines were dropped and not yet reported in the log.
    dropped: u64,
    has_thread: bool,
}

impl State {
    fn is_blocked(&self) -> bool {
        self.writing_since.is_some_and(|since| since.elapsed() >= BLOCKED_AFTER)
    }

    fn add(&mut self, size: usize, write: Write) {
        self.bytes += size;
        self.lines.push_back((size, write));
    }
}

impl LogQueue {
    const fn new() -> Self {
        let lines = VecDeque::new();
        let state = State { lines, bytes: 0, writing_since: None, dropped: 0, has_thread: false };
        Self { state: Mutex::new(state), queued: Condvar::new(), written: Condvar::new() }
    }

    /// Queues the writing of a line that holds `bytes` of text, or drops it if there is no room.
    pub fn push(
        &'static self,
        origin: Origin,
        bytes: usize,
        write: impl FnOnce() + Send + 'static,
    ) {
        let (mut state, room) = match origin {
            // The writer's own lines, such as the notice of dropped ones, are never dropped.
            _ if IS_WRITER.get() => (lock(&self.state), usize::MAX),
            Origin::Runtime => (lock(&self.state), CAPACITY),
            Origin::App => (self.wait_until_at_most(SHORT, None), CAPACITY / 2),
        };
        if !state.has_thread {
            let thread = std::thread::Builder::new().name("karafka-log".into());
            if thread.spawn(|| self.write_all()).is_err() {
                // Write it directly instead, since it may explain why no thread can start.
                drop(state);
                return write();
            }
            state.has_thread = true;
        }
        if state.bytes < room {
            state.add(bytes + OVERHEAD, Box::new(write));
        } else {
            DROPPED.fetch_add(1, Relaxed);
            state.dropped += 1;
            if state.dropped == 1 {
                state.add(OVERHEAD, Box::new(|| self.report_dropped()));
            }
        }
        drop(state);
        self.queued.notify_one();
    }

    fn flush(&self, deadline: Instant) {
        if !IS_WRITER.get() {
            drop(self.wait_until_at_most(0, Some(deadline)));
        }
    }

    /// Gives up when the log is blocked.
    fn wait_until_at_most(&self, bytes: usize, deadline: Option<Instant>) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        while state.bytes > bytes
            && !state.is_blocked()
            && deadline.is_none_or(|deadline| Instant::now() < deadline)
        {
            let woken = self.written.wait_timeout(state, Duration::from_millis(20));
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        state
    }

    fn write_all(&self) {
        IS_WRITER.set(true);
        let mut state = lock(&self.state);
        loop {
            let Some((size, write)) = state.lines.pop_front() else {
                let woken = self.queued.wait_timeout_while(state, IDLE, |it| it.lines.is_empty());
                state = woken.unwrap_or_else(PoisonError::into_inner).0;
                if state.lines.is_empty() {
                    state.has_thread = false;
                    return;
                }
                continue;
            };
            state.writing_since = Some(Instant::now());
            drop(state);
            // A subscriber is the user's code, and the panic hook has shown its panic.
            let _ = catch_unwind(AssertUnwindSafe(write));
            state = lock(&self.state);
            (state.bytes, state.writing_since) = (state.bytes - size, None);
            if state.bytes <= SHORT {
                self.written.notify_all();
            }
        }
    }

    fn report_dropped(&self) {
        let count = std::mem::take(&mut lock(&self.state).dropped);
        log_line!(
            warn,
            count = count,
            "{count} log lines were dropped, since the log took no more; see to what reads it"
        );
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_blocked_log_is_waited_for_once_and_keeps_room_for_the_runtime() {
        static QUEUE: LogQueue = LogQueue::new();
        let ((unblock, blocked), (wrote, written)) = (mpsc::channel::<()>(), mpsc::channel());
        QUEUE.push(Origin::Runtime, 0, move || _ = blocked.recv());
        for origin in [[Origin::App; 10], [Origin::Runtime; 10]].concat() {
            let wrote = wrote.clone();
            QUEUE.push(origin, CAPACITY / 8, move || wrote.send(origin).unwrap());
        }
        QUEUE.flush(Instant::now() + Duration::from_secs(3600));
        assert_eq!(lock(&QUEUE.state).dropped, 12);

        drop((unblock, wrote));
        assert!(Vec::from_iter(written) == [[Origin::App; 4], [Origin::Runtime; 4]].concat());
    }
}
