//! A member in a process of its own.

use std::fs::{self, File};
use std::ops::Range;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use karafka_tests::app_script::{
    AppScript, Behaviour, JOURNAL_FILE, Note, RELEASE_FILE, SCRIPT_VARIABLE,
};
use karafka_tests::{DEADLINE, Sandbox, eventually, eventually_within, send_signal};

use super::{Scene, Setup};

const PROGRAM: &str = env!("CARGO_BIN_EXE_scripted-app");
const LOG_FILE: &str = "log";

/// The `scripted-app` binary. It is killed when this is dropped.
pub struct Process {
    child: Child,
    sandbox: Sandbox,
}

impl Process {
    /// Starts a member of the scene's group, whose crash the group soon notices.
    pub fn member(scene: &Scene, setup: Setup, behaviour: Behaviour) -> Self {
        Self::member_with(scene, setup, behaviour, &[])
    }

    /// Like [`member`](Self::member), with further librdkafka properties.
    pub fn member_with(
        scene: &Scene,
        setup: Setup,
        behaviour: Behaviour,
        properties: &[(&str, &str)],
    ) -> Self {
        let mut flags = vec!["--commit-interval=50ms".to_owned()];
        let session = setup.is_classic().then_some(&("session.timeout.ms", "6000"));
        for (name, value) in setup.properties.iter().chain(session).chain(properties) {
            flags.extend(["-X".to_owned(), format!("{name}={value}")]);
        }
        Self::start(&scene.address, &scene.script(behaviour, setup.lanes), &flags)
    }

    pub fn start(brokers: &str, script: &AppScript, flags: &[String]) -> Self {
        Self::run(Command::new(PROGRAM), brokers, script, flags)
    }

    /// Starts it after the shell's `ulimit` with these arguments.
    #[allow(unsafe_code)]
    pub fn under_ulimit(arguments: &str, brokers: &str, script: &AppScript) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!(r#"ulimit {arguments} && exec "$0""#), PROGRAM]);
        // A child inherits the pipes of other tests' librdkafka clients, which count against a limit.
        let inherit_nothing = || {
            for fd in 3..1024 {
                // SAFETY: the call takes integers, and fails for a descriptor that is not open.
                unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
            }
            Ok(())
        };
        // SAFETY: `fcntl` may be called between fork and exec, and nothing is allocated.
        unsafe { std::os::unix::process::CommandExt::pre_exec(&mut shell, inherit_nothing) };
        Self::run(shell, brokers, script, &[])
    }

    fn run(mut command: Command, brokers: &str, script: &AppScript, flags: &[String]) -> Self {
        let sandbox = Sandbox::new().unwrap();
        let log = File::create(sandbox.folder().join(LOG_FILE)).unwrap();
        command
            .args(flags)
            .env(SCRIPT_VARIABLE, serde_json::to_string(script).unwrap())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        // The developer's own settings must not reach the app.
        for (name, _) in std::env::vars_os() {
            if name == "RUST_LOG" || name.as_encoded_bytes().starts_with(b"KARAFKA_") {
                command.env_remove(name);
            }
        }
        command.env("KARAFKA_BROKERS", brokers);
        if flags.iter().any(|flag| flag.starts_with("debug=")) {
            command.env("RUST_LOG", "librdkafka=debug");
        }
        Self { child: sandbox.spawn(&mut command).unwrap(), sandbox }
    }

    #[track_caller]
    pub fn signal(&mut self, signal: i32) {
        send_signal(&mut self.child, signal);
    }

    /// Sends the signal, and waits for the process's end.
    #[track_caller]
    pub fn end_with(&mut self, signal: i32) -> ExitStatus {
        self.signal(signal);
        self.wait_for_end(DEADLINE)
    }

    #[track_caller]
    pub fn wait_for_end(&mut self, limit: Duration) -> ExitStatus {
        eventually_within(limit, "the process to end", || {
            self.child.try_wait().unwrap().ok_or("it still runs")
        })
    }

    /// Lets the held calls go on.
    pub fn release(&self) {
        File::create(self.sandbox.folder().join(RELEASE_FILE)).unwrap();
    }

    /// What `pick` finds in the journal.
    pub fn notes<T>(&self, pick: impl FnMut(Note) -> Option<T>) -> Vec<T> {
        let journal = self.read(JOURNAL_FILE);
        let whole_lines = journal.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).filter_map(pick).collect()
    }

    /// For each partition, the offsets that were handled, in the order of handling.
    pub fn handled(&self, partitions: Range<i32>) -> Vec<Vec<i64>> {
        let mut handled = vec![Vec::new(); partitions.len()];
        self.notes(|note| match note {
            Note::Handled(partition, offsets) => Some((partition, offsets)),
            _ => None,
        })
        .into_iter()
        .for_each(|(partition, offsets)| handled[partition as usize].extend(offsets));
        handled
    }

    /// The offsets of the only partition that were handled, in ascending order.
    pub fn handled_sorted(&self) -> Vec<i64> {
        let mut handled = self.handled(0..1).remove(0);
        handled.sort();
        handled
    }

    /// How many calls have come to wait for the release.
    pub fn held(&self) -> usize {
        self.notes(|note| matches!(note, Note::Held(_)).then_some(())).len()
    }

    /// Waits for a line of the log that contains `text`.
    #[track_caller]
    pub fn wait_for_log_line(&self, text: &str) -> String {
        eventually(&format!("a log line with {text:?}"), || {
            self.log_lines(text).into_iter().next().ok_or("none")
        })
    }

    /// The lines of the log that contain `text`.
    pub fn log_lines(&self, text: &str) -> Vec<String> {
        self.read(LOG_FILE).lines().filter(|line| line.contains(text)).map(str::to_owned).collect()
    }

    fn read(&self, file: &str) -> String {
        let bytes = fs::read(self.sandbox.folder().join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.read(LOG_FILE);
            let lines: Vec<&str> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            println!("The log of process {} ends with:\n{tail}", self.child.id());
        }
    }
}
