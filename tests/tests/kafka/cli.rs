//! `App::cli` while a consumer blocks the whole tokio runtime.

use std::fs::{self, File};
use std::process::{Child, Command};

use karafka_tests::{Broker, Group, Sandbox, Topic, eventually, eventually_eq, send_signal};

const FORCED: i32 = 3;

struct BlockedApp {
    child: Child,
    sandbox: Sandbox,
    topic: Topic,
    group: Group,
}

impl BlockedApp {
    fn start(flags: &[&str]) -> Self {
        let broker = Broker::shared();
        let (topic, group, sandbox) = (broker.topic(1), broker.group(), Sandbox::new().unwrap());
        topic.produce(0, 1);
        let mut command = Command::new(env!("CARGO_BIN_EXE_blocking_app"));
        command
            .args(["--brokers", &broker.address()])
            .args(flags)
            .env("KARAFKA_GROUPS_BLOCKING_NAME", group.id())
            .env("KARAFKA_GROUPS_BLOCKING_TOPICS_INPUT_NAME", topic.name())
            .stdout(File::create(sandbox.folder().join("log")).unwrap());
        let child = sandbox.spawn(&mut command).unwrap();
        let app = Self { child, sandbox, topic, group };
        app.wait_for_line("the thread is blocked");
        app
    }

    fn wait_for_line(&self, text: &str) {
        eventually(text, || {
            let log = fs::read_to_string(self.sandbox.folder().join("log")).unwrap();
            log.contains(text).then_some(()).ok_or(log)
        });
    }

    fn assert_forced_without_a_commit(mut self) {
        eventually_eq("the exit code", Some(Some(FORCED)), || {
            self.child.try_wait().unwrap().map(|status| status.code())
        });
        let commit = self.group.commits(&self.topic).remove(0);
        assert!(commit.is_none_or(|commit| commit.offset == 0));
    }
}

#[test]
fn a_second_signal_ends_the_process() {
    let mut app = BlockedApp::start(&["--drain-timeout", "10m"]);
    send_signal(&mut app.child, libc::SIGTERM);
    // This line also shows that the app's own subscriber was left in place.
    app.wait_for_line("a second one forces the stop");
    send_signal(&mut app.child, libc::SIGINT);
    app.assert_forced_without_a_commit();
}

#[test]
fn the_shutdown_timeout_ends_the_process() {
    let mut app = BlockedApp::start(&["--shutdown-timeout", "1s"]);
    send_signal(&mut app.child, libc::SIGTERM);
    app.assert_forced_without_a_commit();
}
