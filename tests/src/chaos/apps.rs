//! One of the three apps, through all of its processes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::evidence::{End, Life};
use super::journal;
use super::plan::Blow;
use super::workload::{JOURNAL_VARIABLE, SHUTDOWN_TIMEOUT, VARIANT_VARIABLE, Variant};
use crate::{HeldPort, Proxy, Sandbox, http};

/// What a busy machine may add to a stop's deadline.
const STOP_SLACK: Duration = Duration::from_secs(30);
const EXIT_FORCED: i32 = 3;

pub(super) struct App {
    number: usize,
    command: Command,
    folder: PathBuf,
    /// Its own way to each broker.
    pub links: Vec<Proxy>,
    http: HeldPort,
    process: Option<Child>,
    asked_to_stop: Option<Instant>,
    /// Whether it is started when it has no process.
    is_wanted: bool,
    ends: Vec<End>,
    sandbox: Sandbox,
}

impl App {
    pub fn new(
        number: usize,
        program: &Path,
        variant: Variant,
        links: Vec<Proxy>,
        folder: &Path,
    ) -> Result<Self> {
        let (mut command, http) = (Command::new(program), HeldPort::new()?.for_server());
        let brokers = links.iter().map(Proxy::address).collect::<Vec<_>>().join(",");
        command.args(["--brokers", &brokers, "--http", &http.address().to_string()]);
        // The developer's own settings must not reach the app.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"KARAFKA_") {
                command.env_remove(name);
            }
        }
        command.env(VARIANT_VARIABLE, serde_json::to_string(&variant)?).stdin(Stdio::null());
        Ok(Self {
            number,
            command,
            folder: folder.to_owned(),
            links,
            http,
            process: None,
            asked_to_stop: None,
            is_wanted: true,
            ends: Vec::new(),
            sandbox: Sandbox::new()?,
        })
    }

    /// Whether it has got far enough to obey signals, and is not stopping.
    pub fn is_up(&self) -> bool {
        self.process.is_some()
            && self.asked_to_stop.is_none()
            && fs::metadata(self.file(self.ends.len(), "journal")).is_ok_and(|it| it.len() > 0)
    }

    pub fn has_ended(&self) -> bool {
        self.process.is_none()
    }

    /// Notes how its process ended, if it did, and starts the next one if that is wanted.
    pub fn tend(&mut self) -> Result<()> {
        let Some(process) = &mut self.process else {
            return if self.is_wanted { self.start() } else { Ok(()) };
        };
        match (process.try_wait()?, self.asked_to_stop) {
            (Some(status), Some(_)) if status.success() => self.end(End::Clean),
            (Some(status), Some(_)) if status.code() == Some(EXIT_FORCED) => self.end(End::Forced),
            (Some(status), _) => self.end(End::Died(status.to_string())),
            (None, Some(at)) if at.elapsed() > SHUTDOWN_TIMEOUT + STOP_SLACK => self.end(End::Hung),
            (None, _) => Ok(()),
        }
    }

    /// Returns whether it hit.
    pub fn suffer(&mut self, blow: Blow) -> Result<bool> {
        self.tend()?;
        if !self.is_up() {
            return Ok(false);
        }
        self.is_wanted = blow == Blow::Freeze;
        match blow {
            Blow::Kill => self.end(End::Killed)?,
            Blow::Stop => {
                self.signal(libc::SIGTERM);
                self.asked_to_stop = Some(Instant::now());
            }
            Blow::Freeze => self.signal(libc::SIGSTOP),
        }
        Ok(true)
    }

    pub fn heal(&mut self) {
        self.signal(libc::SIGCONT);
        self.is_wanted = true;
    }

    /// Kills a process that is not yet up. One that is stopping may end by itself.
    pub fn abandon(&mut self) -> Result<()> {
        self.is_wanted = false;
        let is_starting = self.process.is_some() && self.asked_to_stop.is_none();
        if is_starting { self.end(End::Killed) } else { Ok(()) }
    }

    pub fn save_health(&self) {
        for page in ["health", "metrics"] {
            let answer = http::request(self.http.address(), &format!("GET /{page}"));
            let text = answer.map_or_else(|error| error.to_string(), |answer| answer.body);
            let _ = fs::write(self.file(self.ends.len(), page), text);
        }
    }

    /// The processes that have ended.
    pub fn lives(&self) -> Result<Vec<Life>> {
        let life = |(index, end): (usize, &End)| {
            let lines = journal::read(&self.file(index, "journal"))?;
            Ok(Life { name: self.name(index), app: self.number, lines, end: end.clone() })
        };
        self.ends.iter().enumerate().map(life).collect()
    }

    fn start(&mut self) -> Result<()> {
        let (journal, log) =
            (self.file(self.ends.len(), "journal"), self.file(self.ends.len(), "log"));
        File::create(&journal)?;
        let log = File::create(log)?;
        self.command.env(JOURNAL_VARIABLE, journal).stdout(log.try_clone()?).stderr(log);
        self.process = Some(self.sandbox.spawn(&mut self.command)?);
        Ok(())
    }

    fn end(&mut self, end: End) -> Result<()> {
        if let Some(mut process) = self.process.take() {
            process.kill()?;
            process.wait()?;
        }
        self.asked_to_stop = None;
        self.ends.push(end);
        Ok(())
    }

    fn signal(&mut self, signal: i32) {
        // `tend` reports one that has died.
        if let Some(process) = &mut self.process {
            crate::sandbox::signal_if_running(process, signal);
        }
    }

    fn name(&self, life: usize) -> String {
        format!("app{}-{life}", self.number)
    }

    fn file(&self, life: usize, extension: &str) -> PathBuf {
        self.folder.join(self.name(life)).with_extension(extension)
    }
}
