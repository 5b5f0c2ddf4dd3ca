//! The shop's binary, run as a user runs it.

use std::fs::{self, File};
use std::process::{Child, Command};

use karafka_tests::{Sandbox, eventually, send_signal};

/// A command line, and the folder and environment for it.
pub struct Shop {
    command: Command,
    sandbox: Sandbox,
}

impl Shop {
    pub fn with_arguments(line: &str) -> Self {
        Self::of_program(env!("CARGO_BIN_EXE_shop"), line)
    }

    /// Another example's binary.
    pub fn of_program(program: &str, line: &str) -> Self {
        let mut command = Command::new(program);
        command.args(line.split_whitespace());
        for (name, _) in std::env::vars_os() {
            if name == "RUST_LOG" || name.as_encoded_bytes().starts_with(b"KARAFKA_") {
                command.env_remove(name);
            }
        }
        let sandbox = Sandbox::new().unwrap();
        Self { command, sandbox }
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        fs::write(self.sandbox.folder().join(name), text).unwrap();
        self
    }

    pub fn start(mut self) -> Running {
        let file = |name| File::create(self.sandbox.folder().join(name)).unwrap();
        self.command.stdout(file("stdout")).stderr(file("stderr"));
        let child = self.sandbox.spawn(&mut self.command).unwrap();
        let sandbox = self.sandbox;
        Running { child, sandbox }
    }
}

pub struct Running {
    child: Child,
    sandbox: Sandbox,
}

impl Running {
    pub fn stdout(&self) -> String {
        fs::read_to_string(self.sandbox.folder().join("stdout")).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.sandbox.folder().join("stderr")).unwrap()
    }

    /// Waits until either stream has `text` this many times.
    #[track_caller]
    pub fn wait_for(&self, times: usize, text: &str) {
        eventually(&format!("{times} of {text:?}"), || {
            let output = self.stdout() + &self.stderr();
            let is_there = output.matches(text).count() >= times;
            is_there.then_some(()).ok_or(output)
        });
    }

    pub fn signal(&mut self, signal: i32) {
        send_signal(&mut self.child, signal);
    }

    #[track_caller]
    pub fn assert_exit(&mut self, code: i32) {
        let status = eventually("the shop to end", || {
            self.child.try_wait().unwrap().ok_or_else(|| self.stderr())
        });
        assert_eq!(status.code(), Some(code), "{}", self.stderr());
    }
}
