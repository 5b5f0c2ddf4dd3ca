//! The settings of the whole app. Each row is a key of the file, a variable and a flag.

use std::net::SocketAddr;
use std::time::Duration;

use karafka_rules::Problem;

use super::values::{self, LogFormat};

/// The resolved values of the app-wide settings.
pub(crate) struct AppValues {
    pub brokers: Option<String>,
    /// Overrides `brokers`, which is kept in case a later source sets `embedded = false`.
    pub embedded: bool,
    pub commit_interval: Duration,
    /// Its default depends on other settings.
    pub drain_timeout: Option<Duration>,
    pub shutdown_timeout: Duration,
    pub stall_after: Duration,
    pub max_buffered: usize,
    pub http: Option<SocketAddr>,
    pub control: bool,
    pub log_format: LogFormat,
}

pub(super) const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

impl Default for AppValues {
    fn default() -> Self {
        Self {
            brokers: None,
            embedded: false,
            commit_interval: Duration::from_secs(1),
            drain_timeout: None,
            shutdown_timeout: Duration::from_secs(25),
            stall_after: Duration::from_secs(60),
            max_buffered: 256 << 20,
            http: None,
            control: true,
            log_format: LogFormat::Text,
        }
    }
}

#[derive(Debug)]
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "the help is for flags"))]
pub(crate) struct AppSetting {
    /// Its key in the file.
    pub name: &'static str,
    /// What stands for its value in the help; `None` for a flag without a value.
    pub placeholder: Option<&'static str>,
    pub help: &'static str,
    /// Takes the setting's name and its value.
    store: fn(&mut AppValues, &str, &str) -> Result<(), Problem>,
}

impl AppSetting {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        APP_SETTINGS.into_iter().find(|each| each.name == name)
    }

    pub(super) fn apply(&self, values: &mut AppValues, text: &str) -> Result<(), Problem> {
        (self.store)(values, self.name, text)
    }
}

impl PartialEq for AppSetting {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub(crate) static APP_SETTINGS: [&AppSetting; 10] = [
    &BROKERS,
    &EMBEDDED,
    &COMMIT_INTERVAL,
    &DRAIN_TIMEOUT,
    &SHUTDOWN_TIMEOUT,
    &MAX_BUFFERED,
    &STALL_AFTER,
    &HTTP,
    &CONTROL,
    &LOG_FORMAT,
];

pub(super) static BROKERS: AppSetting = AppSetting {
    name: "brokers",
    placeholder: Some("HOST:PORT,..."),
    help: "The brokers to connect to first",
    store: |app, _, text| {
        app.embedded = false;
        super::brokers::addresses(text).map(|it| app.brokers = Some(it))
    },
};

pub(super) static EMBEDDED: AppSetting = AppSetting {
    name: "embedded",
    placeholder: None,
    help: "Run a broker inside the process, to try things out",
    store: |app, _, text| values::switch(text).map(|it| app.embedded = it),
};

pub(super) static COMMIT_INTERVAL: AppSetting = AppSetting {
    name: "commit_interval",
    placeholder: Some("DURATION"),
    help: "How often finished offsets are committed [default: 1s]",
    store: |app, name, text| values::period(name, text).map(|it| app.commit_interval = it),
};

pub(super) static DRAIN_TIMEOUT: AppSetting = AppSetting {
    name: "drain_timeout",
    placeholder: Some("DURATION"),
    help: "How long running calls get to end in a rebalance or a stop [default: 20s]",
    store: |app, name, text| values::period(name, text).map(|it| app.drain_timeout = Some(it)),
};

pub(super) static SHUTDOWN_TIMEOUT: AppSetting = AppSetting {
    name: "shutdown_timeout",
    placeholder: Some("DURATION"),
    help: "How long a stop may take before it is forced [default: 25s]",
    store: |app, name, text| values::period(name, text).map(|it| app.shutdown_timeout = it),
};

pub(super) static MAX_BUFFERED: AppSetting = AppSetting {
    name: "max_buffered",
    placeholder: Some("SIZE"),
    help: "The memory for fetched messages, over all partitions [default: 256MiB]",
    store: |app, name, text| values::memory(name, text).map(|it| app.max_buffered = it),
};

pub(super) static STALL_AFTER: AppSetting = AppSetting {
    name: "stall_after",
    placeholder: Some("DURATION"),
    help: "Report a partition that has work and makes no progress for this long [default: 60s]",
    store: |app, name, text| values::period(name, text).map(|it| app.stall_after = it),
};

pub(super) static HTTP: AppSetting = AppSetting {
    name: "http",
    placeholder: Some("IP:PORT"),
    help: "Serve /live, /health and /metrics, as on 0.0.0.0:8080 [default: off]",
    store: |app, _, text| values::http(text).map(|it| app.http = it),
};

pub(super) static CONTROL: AppSetting = AppSetting {
    name: "control",
    placeholder: Some("on|off"),
    help: "Whether groups take orders through their control topics [default: on]",
    store: |app, _, text| values::switch(text).map(|it| app.control = it),
};

pub(super) static LOG_FORMAT: AppSetting = AppSetting {
    name: "log_format",
    placeholder: Some("FORMAT"),
    help: "`text` or `json` [default: text]",
    store: |app, _, text| values::log_format(text).map(|it| app.log_format = it),
};
