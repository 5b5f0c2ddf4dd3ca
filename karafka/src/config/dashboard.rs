//! The settings of the dashboard.

use std::fmt::Display;
use std::net::SocketAddr;

use karafka_rules::{Problem, did_you_mean, quoted};

use super::secrets::{SUFFIX, Secret};
use super::{Config, Key, values};

pub(crate) const LISTEN: &str = "listen";
pub(super) const TOKEN: &str = "token";
pub(super) const HOSTS: &str = "hosts";

/// The keys below `dashboard`.
pub(super) const OPTIONS: [&str; 5] = [LISTEN, TOKEN, "token.file", "read_only", HOSTS];

#[derive(Clone, Default)]
#[cfg_attr(not(feature = "dashboard"), allow(dead_code))]
pub(crate) struct DashboardPlan {
    pub listen: Option<SocketAddr>,
    pub token: Option<Secret>,
    pub read_only: bool,
    /// The names by which it may be reached, besides IP addresses and `localhost`. In lower case.
    pub hosts: Vec<String>,
}

impl Config {
    /// Serves the dashboard on an IP address and a port, such as `"127.0.0.1:8081"`. With port 0,
    /// [`AppHandle::dashboard_address`](crate::AppHandle::dashboard_address) tells the one that was
    /// chosen. It is `"off"` by default, and needs the cargo feature `dashboard`.
    pub fn dashboard(self, address: impl Display) -> Self {
        self.with("dashboard", Key::Dashboard(LISTEN), address)
    }

    /// Sets a key of `[dashboard]`: `"token"`, `"token.file"`, `"read_only"` or `"hosts"`.
    pub fn dashboard_option(self, option: impl AsRef<str>, value: impl Display) -> Self {
        self.try_with("dashboard_option", key(option.as_ref()), value)
    }

    pub(crate) fn dashboard_plan(&self) -> DashboardPlan {
        let mut plan = DashboardPlan::default();
        for entry in &self.entries {
            if let Key::Dashboard(option) = entry.key {
                let applied = plan.set(option, &entry.text);
                debug_assert!(applied.is_ok(), "entries are checked when they are added");
            }
        }
        plan
    }
}

pub(super) fn key(option: &str) -> Result<Key, Problem> {
    OPTIONS.into_iter().find(|known| *known == option).map(Key::Dashboard).ok_or_else(|| {
        let message = format!("the dashboard has no setting {}", quoted(option));
        Problem::new(message, did_you_mean(option, &OPTIONS))
    })
}

impl DashboardPlan {
    pub(super) fn set(&mut self, option: &'static str, text: &str) -> Result<(), Problem> {
        match option.trim_end_matches(SUFFIX) {
            LISTEN => self.listen = values::server("dashboard", cfg!(feature = "dashboard"), text)?,
            TOKEN if text.trim().is_empty() => {
                let hint = "set a long random one, as `openssl rand -hex 24` prints";
                return Err(Problem::new("the dashboard's token is empty", hint));
            }
            TOKEN if option == TOKEN => self.token = Some(Secret::new("dashboard.token", text)),
            TOKEN => self.token = Some(Secret::new("dashboard.token.file", text)),
            HOSTS => self.hosts = hosts(text)?,
            _ => self.read_only = values::switch(text)?,
        }
        Ok(())
    }
}

fn hosts(text: &str) -> Result<Vec<String>, Problem> {
    let check =
        |name: &str| match name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)) {
            true => Ok(name.to_ascii_lowercase()),
            false => Err(Problem::new(
                format!("{} is not a host's name", quoted(name)),
                "write it without a scheme, a port or a path, as in \"kafka-ops.example.com\"",
            )),
        };
    text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(check).collect()
}
