//! Secrets and certificates in files, which may be replaced while the app runs.
//!
//! The files are read for each connection and each login, so there is no watcher to miss a change
//! or to be late for one. A rotation is not atomic, so what worked last stays in use until the
//! files make sense again.

#[cfg(feature = "tls")]
mod certificates;
#[cfg(feature = "tls")]
mod context;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[cfg(feature = "tls")]
pub(crate) use context::build_context;

use crate::event::log_line;
use crate::sync::lock;
use crate::text::Escaped;
use crate::time::Throttle;

/// librdkafka properties by name.
type Values = BTreeMap<String, String>;

/// Reads a secret's file, or says what is wrong with it and how to mend that.
pub(crate) type ReadSecret = Box<dyn Fn() -> Result<String, String> + Send + Sync>;

/// The properties that name a file of certificates or keys.
pub(crate) const TLS_FILES: [&str; 5] = [
    "ssl.ca.location",
    "ssl.crl.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.location",
];

/// The files of the clients that are built from one set of properties.
pub(crate) struct Credentials {
    /// By the name of their property.
    secrets: BTreeMap<String, ReadSecret>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The properties, with each secret as it was last read.
    values: Values,
    #[cfg(feature = "tls")]
    certificates: Option<certificates::Loaded>,
    /// By the name of a secret, or `None` for the certificates.
    reports: Throttle<Option<String>>,
}

impl Credentials {
    /// `None` if nothing comes from a file.
    pub fn new(values: &Values, secrets: BTreeMap<String, ReadSecret>) -> Option<Arc<Self>> {
        let has_files = !secrets.is_empty() || TLS_FILES.iter().any(|it| values.contains_key(*it));
        let state = Mutex::new(State { values: values.clone(), ..State::default() });
        has_files.then(|| Arc::new(Self { secrets, state }))
    }

    /// The present value of each secret that comes from a file.
    pub fn secrets(&self) -> Values {
        let mut state = lock(&self.state);
        self.read_secrets(&mut state);
        self.secrets.keys().map(|name| (name.clone(), state.values[name].clone())).collect()
    }

    fn read_secrets(&self, state: &mut State) {
        for (name, read) in &self.secrets {
            match read() {
                Ok(secret) if state.values.get(name) == Some(&secret) => {}
                Ok(secret) => {
                    state.values.insert(name.clone(), secret);
                    log_line!(info, "the file of `{name}` has changed; new logins use it");
                }
                Err(why) => state.report(Some(name), &why),
            }
        }
    }
}

impl State {
    fn report(&mut self, secret: Option<&String>, why: &str) {
        if self.reports.admits(secret.cloned(), Instant::now()) {
            log_line!(warn, "keeping the last credentials, since {}", Escaped(why));
        }
    }
}
