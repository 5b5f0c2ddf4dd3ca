//! A folder and child processes that cannot outlive their owner.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

/// Waits for the end of its input, then kills its process group, itself included.
const KILLER: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";
/// Waits for the killer's death, then removes the folder. A dying process may still add a file.
const SWEEPER: &str =
    r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// A temporary folder and a process group, both removed when this value or this process ends.
///
/// Destructors do not run for statics, on Ctrl-C or on SIGKILL, but the kernel always closes our
/// pipes. So the cleaning is left to two shells, outside our process group, that wait on one.
#[derive(Debug)]
pub struct Sandbox {
    folder: PathBuf,
    killer: Child,
    sweeper: Child,
}

impl Sandbox {
    /// Makes the folder and starts the watchdogs.
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("karafka-test-").tempdir()?;
        let mut killer = shell(KILLER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let killer_alive = killer.stdout.take().expect("the output is piped");
        let sweeper = shell(SWEEPER).arg(folder.path()).stdin(killer_alive).spawn()?;
        Ok(Self { folder: folder.keep(), killer, sweeper })
    }

    /// The folder, in which commands run.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts `command` in the folder, to be killed with the sandbox.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.current_dir(&self.folder).process_group(self.killer.id() as i32).spawn()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the killer's input first.
        let _ = self.killer.wait();
        let _ = self.sweeper.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "karafka-test-watchdog"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    command
}

/// Sends a signal, such as `libc::SIGTERM`, to a child that is still running.
#[track_caller]
pub fn send_signal(child: &mut Child, signal: i32) {
    let ended = signal_if_running(child, signal);
    assert_eq!(ended, None, "the process ended before signal {signal}");
}

/// Gives the status of a child that has ended instead.
#[allow(unsafe_code)]
#[track_caller]
pub(crate) fn signal_if_running(child: &mut Child, signal: i32) -> Option<ExitStatus> {
    // Once a child has been reaped, its id may belong to a stranger.
    let ended = child.try_wait().expect("the child's status");
    if ended.is_none() {
        // SAFETY: `kill` takes two integers and touches no memory of ours.
        let result = unsafe { libc::kill(child.id() as i32, signal) };
        assert_eq!(result, 0, "signal {signal}: {}", io::Error::last_os_error());
    }
    // On a busy machine, a process's other threads run on until one of them has taken the signal.
    if ended.is_none() && signal == libc::SIGSTOP {
        let events = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT;
        // SAFETY: zeros are a valid `siginfo_t`, which lives through the call. `WNOWAIT` leaves the
        // child unreaped.
        unsafe { libc::waitid(libc::P_PID, child.id(), &mut std::mem::zeroed(), events) };
    }
    ended
}
