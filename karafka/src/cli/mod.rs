//! An app's command line: arguments in, text or JSON out. The work is done in `operations`.
//!
//! To add a command, give it a variant of `Command` and an arm in `run`. It gets the flags for
//! settings without further work.

mod arguments;
#[cfg(feature = "dashboard")]
mod dashboard;
mod dead_letters;
mod error;
mod flags;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod interrupt;
mod lag;
mod logging;
mod messages;
mod offsets;
mod orders;
mod output;
mod redaction;
mod route_filter;
mod routes;
mod schedules;
mod schemas;
mod server;
mod signals;
mod status;
mod table;
mod topics;

use std::ffi::OsString;
use std::process::ExitCode;

use arguments::{Command, Invocation};

use crate::operations::{Context, Result};
use crate::{App, Config};

/// How the process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Clean = 0,
    Failed = 1,
    BadUsage = 2,
    Forced = 3,
}

impl<S: Send + Sync + 'static> App<S> {
    /// Runs the app as a program: reads its arguments, `karafka.toml` and the environment, sets up
    /// logging, and serves until a signal stops it. Return the result from `main`.
    ///
    /// Other commands, which `--help` lists, look at the cluster and end without consuming.
    ///
    /// Settings given with [`App::config`] are the weakest: the file, the environment and the
    /// flags each win over those before. Logs go to standard error, filtered by `RUST_LOG`, unless
    /// a `tracing` subscriber is installed already.
    ///
    /// `SIGINT` and `SIGTERM` begin a clean stop, and a second one forces it. After `SIGTSTP` the
    /// app keeps its partitions and takes no more work.
    ///
    /// | exit code | meaning |
    /// |---|---|
    /// | 0 | A clean stop: everything finished is committed. |
    /// | 1 | The app or the command failed. |
    /// | 2 | Wrong arguments, settings or routes. |
    /// | 3 | The stop was forced, by a second signal or by the shutdown timeout. |
    ///
    /// A consumer that blocks its thread would keep tokio from ever shutting down. So a forced stop
    /// ends the process instead of returning, and after a failed one `main` has five seconds to
    /// return. A signal that arrives once this has returned ends the process too. To keep all of
    /// that in your own hands, use [`App::start`].
    pub async fn cli(self) -> ExitCode {
        let arguments = Vec::from_iter(std::env::args_os());
        self.run_command(arguments).await
    }

    /// As [`cli`](Self::cli), with these arguments in place of the process's. It puts the commands
    /// under a subcommand of your own command line.
    ///
    /// The first argument is the name that the help shows.
    ///
    /// ```no_run
    /// # async fn run(app: karafka::App) -> std::process::ExitCode {
    /// app.cli_from(["shop kafka", "lag", "--json"]).await
    /// # }
    /// ```
    pub fn cli_from<I: IntoIterator<Item: Into<OsString>>>(
        self,
        arguments: I,
    ) -> impl Future<Output = ExitCode> + Send + use<S, I> {
        // Collected first, since an iterator such as `env::args()` is not `Send`.
        self.run_command(arguments.into_iter().map(Into::into).collect())
    }

    async fn run_command(mut self, arguments: Vec<OsString>) -> ExitCode {
        let exit = match Invocation::parse(arguments) {
            Ok(invocation) => {
                let config = (self.config.take().unwrap_or_default())
                    .overlaid(Config::read(invocation.file, std::env::vars_os()))
                    .overlaid(invocation.flags);
                let log = logging::install(config.app_values().log_format);
                run(self.config(config), invocation.command, log)
                    .await
                    .unwrap_or_else(|error| error::conclude(Err(error), log))
            }
            Err(message) => {
                // If the terminal is gone, there is nobody left to tell.
                let _ = message.print();
                if message.use_stderr() { Exit::BadUsage } else { Exit::Clean }
            }
        };
        ExitCode::from(exit as u8)
    }
}

async fn run<S: Send + Sync + 'static>(
    app: App<S>,
    command: Command,
    log: logging::Log,
) -> Result<Exit> {
    match command {
        Command::Server(filter) => return Ok(server::run(app, &filter, log).await),
        #[cfg(feature = "dashboard")]
        Command::Dashboard => dashboard::run(app.plan()?).await?,
        Command::Routes(command) => command.run(&app.outline()?)?,
        Command::Topics(command) => command.run(&Context::new(&app.plan()?)?).await?,
        Command::Schemas(command) => command.run(&app.outline()?).await?,
        Command::Lag(command) => command.run(&Context::new(&app.plan()?)?).await?,
        Command::Offsets(command) => command.run(&Context::new(&app.plan()?)?).await?,
        Command::DeadLetters(command) => command.run(&Context::new(&app.plan()?)?).await?,
        Command::Status(command) => command.run(&Context::new(&app.plan()?)?).await?,
        Command::Messages(command) => command.run(&Context::new(&app.plan()?)?).await?,
        Command::Order(command) => command.run(&Context::new(&app.plan()?)?).await?,
        Command::Schedules(command) => command.run(app.plan()).await?,
    }
    Ok(Exit::Clean)
}
