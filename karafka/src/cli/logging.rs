//! The log on standard error.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::panic::{self, PanicHookInfo};
use std::{env, ptr, thread};

use tracing::Metadata;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

use crate::config::LogFormat;
use crate::event::{Origin, STDERR, flush_log, log_inline, log_line};
use crate::text::{Escaped, panic_message};

/// Where to say why the process ends.
#[derive(Clone, Copy)]
pub(super) struct Log(LogFormat);

/// Installs a subscriber, unless the app has one of its own.
pub(super) fn install(format: LogFormat) -> Log {
    crate::client::flush_log_at_exit();
    let wants_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let builder = tracing_subscriber::fmt()
        .with_env_filter(filter(&env::var("RUST_LOG").unwrap_or_default()))
        .with_writer(Stderr(Origin::App))
        .with_ansi(wants_colour && io::stderr().is_terminal());
    // The only error is that there is a subscriber already.
    let installed = match format {
        LogFormat::Text => builder.try_init(),
        LogFormat::Json => builder.json().flatten_event(true).try_init(),
    };
    if installed.is_ok() {
        // This subscriber never makes the runtime wait, and so its lines keep their place among the app's.
        log_inline();
        #[cfg(feature = "opentelemetry")]
        crate::trace::expect_no_layer();
    }
    match format {
        LogFormat::Json if installed.is_ok() => panic::set_hook(Box::new(log_panic)),
        _ => replace_default_hook(),
    }
    Log(format)
}

/// Queues what is written to it for standard error.
#[derive(Clone, Copy)]
struct Stderr(Origin);

impl Stderr {
    fn queue(self, text: Vec<u8>) {
        // If standard error is closed, there is nobody left to tell.
        STDERR.push(self.0, text.len(), move || _ = io::stderr().write_all(&text));
    }
}

impl Write for Stderr {
    /// The subscriber writes each line in one call.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.queue(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl MakeWriter<'_> for Stderr {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        *self
    }

    fn make_writer_for(&self, line: &Metadata<'_>) -> Self {
        if matches!(line.target(), "karafka" | "librdkafka") {
            Self(Origin::Runtime)
        } else {
            *self
        }
    }
}

/// The default hook would wait for standard error. One that the app has set stays.
fn replace_default_hook() {
    // Taking a hook leaves the default one, and only that shares its vtable.
    let (current, default) = (panic::take_hook(), panic::take_hook());
    panic::set_hook(if ptr::eq(&*current, &*default) { Box::new(print_panic) } else { current });
}

fn backtrace() -> Option<String> {
    let backtrace = Backtrace::capture();
    (backtrace.status() == BacktraceStatus::Captured).then(|| backtrace.to_string())
}

fn print_panic(panic: &PanicHookInfo<'_>) {
    let (thread, backtrace) = (thread::current(), backtrace().unwrap_or_default());
    let text = format!("thread '{}' {panic}\n{backtrace}", thread.name().unwrap_or("<unnamed>"));
    Stderr(Origin::Runtime).queue(text.into());
    // The process may abort next.
    flush_log(None);
}

fn log_panic(panic: &PanicHookInfo<'_>) {
    tracing::error!(
        target: "karafka",
        location = panic.location().map(ToString::to_string),
        backtrace = backtrace(),
        "panicked: {}",
        Escaped(panic_message(panic.payload()))
    );
    flush_log(None);
}

/// `RUST_LOG` adds to the default, so that `shop=debug` does not hide karafka's errors.
fn filter(directives: &str) -> EnvFilter {
    EnvFilter::builder().parse_lossy(format!("info,{directives}"))
}

impl Log {
    /// As text it is laid out like the complaints about arguments; as JSON it is a line of the log.
    pub fn fatal(self, error: impl Display) {
        match self.0 {
            LogFormat::Text => Stderr(Origin::Runtime).queue(format!("error: {error}\n").into()),
            LogFormat::Json => log_line!(error, "{error}"),
        }
        flush_log(None);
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
