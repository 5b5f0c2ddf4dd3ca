//! The system's limits on open files and threads. A client that meets one only times out, or finds
//! all brokers down, so the limit is named in its place.

use std::fs::File;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

/// Just over the 30 s after which librdkafka reports a lasting failure again.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(35);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    OpenFiles,
    Threads,
}

/// Global, since all clients share the limits and not every affected one gets a clear error.
static LAST_REACHED: Mutex<Option<(Limit, Instant)>> = Mutex::new(None);

impl Limit {
    /// The limit that an error text from librdkafka, libc or this module refers to.
    pub fn named_in(text: &str) -> Option<Self> {
        let has = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        let files = ["Too many open files", "No file descriptors available", "open files, and"];
        // The last is Rust's error for a thread that cannot be spawned.
        let threads = [
            "Unable to create broker thread",
            "Failed to create thread",
            "cannot start more threads",
            "Resource temporarily unavailable (os error",
        ];
        has(&files).then_some(Self::OpenFiles).or(has(&threads).then_some(Self::Threads))
    }

    /// Records the limit, if one is behind this error text from librdkafka.
    pub fn note_error(text: &str) {
        // A DNS lookup also needs file descriptors, but its error does not say so.
        let probe = || Self::named_in(&File::open("/dev/null").err()?.to_string());
        if let Some(limit) = Self::named_in(text).or_else(probe) {
            *lock(&LAST_REACHED) = Some((limit, Instant::now()));
        }
    }

    /// The one that this process has lately run into.
    pub fn reached() -> Option<Self> {
        lock(&LAST_REACHED).filter(|(_, at)| at.elapsed() < FORGOTTEN_AFTER).map(|(limit, _)| limit)
    }

    pub fn cause(self) -> String {
        match self {
            Self::OpenFiles => {
                let most = most_open_files().map_or_else(String::new, |most| format!("{most} "));
                format!("the process has reached its limit of {most}open files, and cannot connect")
            }
            Self::Threads => "the process cannot start more threads".to_owned(),
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::OpenFiles => {
                "raise the limit on open files (`ulimit -n`, or systemd's `LimitNOFILE`), or run \
                 more processes: each transactional partition has connections of its own"
            }
            Self::Threads => {
                "raise the limit on threads (`ulimit -u`, systemd's `TasksMax`, or a container's \
                 limit on pids), or run more processes: each transactional partition has threads \
                 of its own"
            }
        }
    }
}

fn most_open_files() -> Option<u64> {
    #[cfg(unix)]
    return rlimit::Resource::NOFILE.get_soft().ok();
    #[cfg(not(unix))]
    None
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;
    use crate::client::{ClientError, Code};

    #[test]
    fn each_way_to_tell_of_a_limit_gets_its_fix() {
        let system = |code| io::Error::from_raw_os_error(code).to_string();
        for (text, fix) in [
            (system(libc::EMFILE), "`ulimit -n`"),
            (format!("ssl.ca.location failed: {}", system(libc::EMFILE)), "`ulimit -n`"),
            (Limit::OpenFiles.cause(), "`ulimit -n`"),
            (system(libc::EAGAIN), "`ulimit -u`"),
            ("Unable to create broker thread".to_owned(), "`ulimit -u`"),
            (Limit::Threads.cause(), "`ulimit -u`"),
        ] {
            let said = ClientError::new(Code::FAILED, text).with_fix();
            assert!(said.contains(fix), "{said}");
        }
    }
}
