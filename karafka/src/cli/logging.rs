//! The log on standard error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::panic::{self, PanicHookInfo};

use tracing_subscriber::EnvFilter;

use crate::config::LogFormat;
use crate::text::{Escaped, panic_message};

/// Where to say why the process ends.
#[derive(Clone, Copy)]
pub(super) struct Log(LogFormat);

/// Installs a subscriber, unless the app has one of its own.
pub(super) fn install(format: LogFormat) -> Log {
    let wants_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let builder = tracing_subscriber::fmt()
        .with_env_filter(filter(&env::var("RUST_LOG").unwrap_or_default()))
        .with_writer(io::stderr)
        .with_ansi(wants_colour && io::stderr().is_terminal())
        // It would report a closed standard error on standard error, with a panic.
        .log_internal_errors(false);
    // The only error is that there is a subscriber already.
    let installed = match format {
        LogFormat::Text => builder.try_init(),
        LogFormat::Json => builder.json().flatten_event(true).try_init(),
    };
    if installed.is_ok() && format == LogFormat::Json {
        panic::set_hook(Box::new(log_panic));
    }
    Log(format)
}

/// The default hook writes lines that are not JSON.
fn log_panic(panic: &PanicHookInfo<'_>) {
    let backtrace =
        Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
    tracing::error!(
        target: "karafka",
        location = panic.location().map(ToString::to_string),
        backtrace = backtrace.map(|it| it.to_string()),
        "panicked: {}",
        Escaped(panic_message(panic.payload()))
    );
}

/// `RUST_LOG` adds to the default, so that `shop=debug` does not hide karafka's errors.
fn filter(directives: &str) -> EnvFilter {
    EnvFilter::builder().parse_lossy(format!("info,{directives}"))
}

impl Log {
    /// As text it is laid out like the complaints about arguments; as JSON it is a line of the log.
    pub fn fatal(self, error: impl Display) {
        match self.0 {
            LogFormat::Text => drop(writeln!(io::stderr(), "error: {error}")),
            LogFormat::Json => tracing::error!(target: "karafka", "{error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_log_adds_to_the_default_level_or_replaces_it() {
        assert_eq!(filter("").to_string(), "info");
        assert_eq!(filter("warn").to_string(), "warn");
        assert_eq!(filter("shop=debug").to_string(), "shop=debug,info");
    }
}
