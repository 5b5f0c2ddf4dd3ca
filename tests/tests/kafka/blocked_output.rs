//! Work and stops go on while nobody reads the log.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use karafka_tests::{HeldPort, Sandbox, eventually, eventually_eq, http, send_signal};

use crate::support::Scene;

/// Their lines are more than the runtime keeps for a log that is blocked.
const MESSAGES: usize = 400;

#[derive(Clone, Copy, PartialEq)]
enum Subscriber {
    Karafkas,
    Own,
}

/// The `logging_app`, whose standard error takes no byte until the test reads it.
struct LoggingApp {
    child: Child,
    stderr: UnixStream,
    lines: Arc<Mutex<Vec<String>>>,
    scene: Scene,
    _sandbox: Sandbox,
}

impl LoggingApp {
    fn start(subscriber: Subscriber, flags: &[&str]) -> Self {
        let (scene, sandbox) = (Scene::new(1), Sandbox::new().unwrap());
        // Unlike a pipe, a socket can be filled to the brim without knowing its size.
        let (stderr, mut full) = UnixStream::pair().unwrap();
        full.set_nonblocking(true).unwrap();
        while full.write(b"\n").is_ok() {}
        full.set_nonblocking(false).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_logging_app"));
        command
            .args(["--brokers", &scene.address, "--commit-interval=50ms"])
            .args(flags)
            .env("KARAFKA_GROUPS_LOGGING_NAME", scene.group.id())
            .env("KARAFKA_GROUPS_LOGGING_TOPICS_INPUT_NAME", scene.topic.name())
            .envs((subscriber == Subscriber::Own).then_some(("OWN_SUBSCRIBER", "1")))
            .env_remove("RUST_LOG")
            .stderr(OwnedFd::from(full));
        let child = sandbox.spawn(&mut command).unwrap();
        Self { child, stderr, lines: Arc::default(), scene, _sandbox: sandbox }
    }

    fn consume(&self) {
        self.scene.topic.produce(0, MESSAGES as i64);
        self.scene.group.wait_for_no_lag(&self.scene.topic);
    }

    /// The thread ends with the process.
    fn read_log(&self) -> JoinHandle<io::Result<()>> {
        let (stderr, lines) = (self.stderr.try_clone().unwrap(), self.lines.clone());
        thread::spawn(move || {
            let mut log = BufReader::new(stderr).lines();
            log.try_for_each(|line| line.map(|line| lines.lock().unwrap().push(line)))
        })
    }

    fn lines_with(&self, text: &str) -> Vec<String> {
        self.lines.lock().unwrap().iter().filter(|line| line.contains(text)).cloned().collect()
    }

    #[track_caller]
    fn wait_for_exit_code(&mut self, code: i32) {
        eventually_eq("the exit code", Some(Some(code)), || {
            self.child.try_wait().unwrap().map(|status| status.code())
        });
    }

    #[track_caller]
    fn stop(&mut self) {
        send_signal(&mut self.child, libc::SIGTERM);
        self.wait_for_exit_code(0);
    }
}

#[test]
fn work_and_a_stop_go_on_while_nobody_reads_standard_error() {
    let mut app = LoggingApp::start(Subscriber::Karafkas, &[]);
    app.consume();
    app.stop();
}

#[test]
fn a_subscriber_that_blocks_holds_up_no_work_no_probe_and_no_stop() {
    let port = HeldPort::new().unwrap().for_server();
    let flags = ["--http", &port.address().to_string(), "-Xdebug=cgrp"];
    let mut app = LoggingApp::start(Subscriber::Own, &flags);
    app.consume();
    assert_eq!(http::request(port.address(), "GET /live").unwrap().status, 200);
    app.stop();
}

#[test]
fn a_start_that_fails_ends_the_process_though_nobody_reads_why() {
    for subscriber in [Subscriber::Karafkas, Subscriber::Own] {
        for format in ["--log-format=text", "--log-format=json"] {
            LoggingApp::start(subscriber, &[format, "-Xno.such.property=1"]).wait_for_exit_code(2);
        }
    }
}

#[test]
fn dropped_lines_are_counted_and_the_log_tells_of_them_once_it_flows() {
    let port = HeldPort::new().unwrap().for_server();
    let flags = ["--http", &port.address().to_string(), "--log-format=json"];
    let app = LoggingApp::start(Subscriber::Karafkas, &flags);
    app.consume();
    let metrics = http::request(port.address(), "GET /metrics").unwrap().body;

    app.read_log();
    let notice = eventually("the notice", || app.lines_with("lines were dropped").pop().ok_or(()));
    let notice: serde_json::Value = serde_json::from_str(&notice).unwrap();
    let dropped = notice["count"].as_u64().unwrap() as usize;
    assert_eq!(app.lines_with("a long line").len() + dropped, MESSAGES);
    assert!(metrics.contains(&format!("karafka_dropped_log_lines_total {dropped}\n")), "{metrics}");
}

#[test]
fn a_log_that_is_read_loses_no_line_up_to_the_exit() {
    for (subscriber, long_lines, last) in
        [(Subscriber::Karafkas, MESSAGES, "the last line"), (Subscriber::Own, 0, "Stopped")]
    {
        let mut app = LoggingApp::start(subscriber, &[]);
        let reader = app.read_log();
        app.consume();
        app.stop();
        reader.join().unwrap().unwrap();
        assert_eq!(app.lines_with("a long line").len(), long_lines);
        assert_eq!(app.lines_with("panicked at").len(), 1);
        assert_eq!(app.lines_with(last).len(), 1);
    }
}
