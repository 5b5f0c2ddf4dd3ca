//! The `server` command.
//!
//! Consumers may block every thread of the app's tokio runtime, so signals, the wait for the end
//! and the exit belong to a supervisor with a thread and a runtime of its own.

use std::pin::pin;
use std::time::Duration;
use std::{io, process, thread};

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Exit;
use super::error::conclude;
use super::logging::Log;
use super::route_filter::RouteFilter;
use super::signals::{Request, Signals};
use crate::event::log_line;
use crate::operations::OperationError;
use crate::{App, AppHandle, StopError};

/// How long `main` may take to return after a failure.
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// How far the soft limit on open files is raised. Some systems have a hard limit of a billion,
/// and a child process that closes every descriptor would take minutes.
const OPEN_FILES: u64 = 1 << 20;

/// The running app, or how its start failed.
type Started = Result<AppHandle, Exit>;

pub(super) async fn run<S: Send + Sync + 'static>(
    app: App<S>,
    filter: &RouteFilter,
    log: Log,
) -> Exit {
    // The usual soft limit of 1,024 is for programs that use `select`. If it stays, the clients that
    // run into it say so.
    let _ = rlimit::increase_nofile_limit(OPEN_FILES);
    let (started, await_start) = oneshot::channel();
    let (ended, await_end) = oneshot::channel();
    if let Err(error) = spawn_supervisor(await_start, ended, log).await {
        log.fatal(format_args!("cannot listen for signals: {error}"));
        return Exit::Failed;
    }
    let outcome = app.start_with(|plan| filter.narrow(plan).map_err(OperationError::from));
    let outcome = outcome.map_err(|error| conclude(Err(error), log));
    // Either channel breaks only if the supervisor panicked.
    let _ = started.send(outcome);
    await_end.await.unwrap_or(Exit::Failed)
}

/// Returns once the signals are caught.
async fn spawn_supervisor(
    started: oneshot::Receiver<Started>,
    ended: oneshot::Sender<Exit>,
    log: Log,
) -> io::Result<()> {
    let (failed, await_failure) = oneshot::channel();
    let body = move || {
        let prepare = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let signals = runtime.block_on(async { Signals::listen() })?;
            Ok((runtime, signals))
        };
        match prepare() {
            Ok((runtime, signals)) => {
                drop(failed);
                let supervisor = Supervisor { signals, log, wish: None };
                runtime.block_on(supervisor.run(started, ended));
            }
            Err(error) => drop(failed.send(error)),
        }
    };
    thread::Builder::new().name("karafka-signals".into()).spawn(body)?;
    await_failure.await.map_or(Ok(()), Err)
}

struct Supervisor {
    signals: Signals,
    log: Log,
    /// The most that signals have asked for so far.
    wish: Option<Request>,
}

impl Supervisor {
    async fn run(mut self, started: oneshot::Receiver<Started>, mut ended: oneshot::Sender<Exit>) {
        let exit = match self.await_start(started).await {
            Ok(app) => self.serve(&app, &mut ended).await,
            Err(exit) => exit,
        };
        if exit == Exit::Forced {
            end_process(exit);
        }
        let is_awaited = ended.send(exit).is_ok();
        // Signals cannot be handed back, and a process that outlives its app must still obey them.
        if exit == Exit::Failed && is_awaited {
            let _ = timeout(AFTER_FAILURE, self.signals.next_stop()).await;
        } else {
            self.signals.next_stop().await;
        }
        end_process(exit);
    }

    async fn await_start(&mut self, mut started: oneshot::Receiver<Started>) -> Started {
        loop {
            tokio::select! {
                outcome = &mut started => return outcome.unwrap_or(Err(Exit::Failed)),
                request = self.signals.next() => if self.note(request) {
                    return Err(Exit::Forced);
                },
            }
        }
    }

    async fn serve(&mut self, app: &AppHandle, ended: &mut oneshot::Sender<Exit>) -> Exit {
        let mut end = pin!(app.wait());
        loop {
            match self.wish {
                Some(Request::Quiet) => app.quiet(),
                Some(Request::Stop) => app.stop(),
                None => {}
            }
            tokio::select! {
                outcome = &mut end => return self.conclude(outcome),
                request = self.signals.next() => if self.note(request) {
                    app.force();
                },
                // Dropping the future of `cli` is like dropping the app's handle.
                () = ended.closed(), if self.wish != Some(Request::Stop) => {
                    self.wish = Some(Request::Stop);
                }
            }
        }
    }

    /// Returns whether the request forces a stop.
    fn note(&mut self, request: Request) -> bool {
        match (self.wish, request) {
            (Some(Request::Stop), Request::Stop) => {
                log_line!(warn, "second signal: forcing the stop");
                return true;
            }
            (Some(Request::Stop), Request::Quiet) => return false,
            (_, Request::Stop) => {
                log_line!(info, "signal: stopping; a second one forces the stop");
            }
            (_, Request::Quiet) => {
                log_line!(info, "signal: taking no more work; INT or TERM stops");
            }
        }
        self.wish = Some(request);
        false
    }

    fn conclude(&self, outcome: Result<(), StopError>) -> Exit {
        let Err(error) = outcome else {
            return Exit::Clean;
        };
        self.log.fatal(&error);
        match error {
            StopError::Forced { .. } => Exit::Forced,
            _ => Exit::Failed,
        }
    }
}

fn end_process(exit: Exit) -> ! {
    process::exit(exit as i32)
}
