//! One node of Apache Kafka, in a process of its own.

mod cluster;
mod election;
pub(crate) mod jars;
pub(crate) mod java;
mod secured;
mod segments;
mod version;
mod zookeeper;

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

pub use self::cluster::Cluster;
pub use self::election::Election;
pub use self::jars::class_path as kafka_class_path;
use self::java::Java;
pub use self::java::Tuning;
pub use self::secured::{Door, SecuredBroker};
pub use self::segments::{CODECS, StoredBatch};
pub use self::version::Version;
use crate::{Group, HeldPort, Sandbox, Topic, client, fresh_name, send_signal};

const CLUSTER_ID: &str = "a2FyYWZrYS10ZXN0LWJyaw";
const SETTINGS_FILE: &str = "node.properties";
const LOG_FILE: &str = "broker.log";
/// A dozen brokers may start at once, on cores that other processes keep busy.
const START_DEADLINE: Duration = Duration::from_secs(300);

/// How a broker differs from the one that tests share.
#[derive(Clone, Debug, Default)]
pub struct BrokerOptions {
    /// The loopback port for clients; any free one if `None`.
    pub port: Option<u16>,
    /// Broker settings that replace the harness's, each as `name=value`.
    pub settings: Vec<String>,
    /// What its JVM is tuned for.
    pub tuning: Tuning,
    /// Its release.
    pub version: Version,
}

/// A running broker. Its process and data go when it is dropped, or when this process ends.
#[derive(Debug)]
pub struct Broker {
    process: Option<Child>,
    java: Java,
    tuning: Tuning,
    version: Version,
    client_port: HeldPort,
    controller_port: HeldPort,
    sandbox: Sandbox,
}

impl Broker {
    /// The broker of this test binary, for tests that keep to their own topics and groups.
    #[track_caller]
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Result<Broker>> =
            LazyLock::new(|| Broker::start(BrokerOptions::default()));
        started(SHARED.as_ref())
    }

    /// Like [`shared`](Self::shared), of the oldest release.
    #[track_caller]
    pub fn oldest() -> &'static Self {
        static OLDEST: LazyLock<Result<Broker>> = LazyLock::new(|| {
            Broker::start(BrokerOptions { version: Version::V2_8, ..BrokerOptions::default() })
        });
        started(OLDEST.as_ref())
    }

    /// A broker for one test, which may stop it or fill it.
    #[track_caller]
    pub fn private() -> Self {
        started(Self::start(BrokerOptions::default()))
    }

    /// Like [`private`](Self::private), with these settings, each as `name=value`.
    #[track_caller]
    pub fn private_with(settings: &[&str]) -> Self {
        let settings = settings.iter().map(|&setting| setting.to_owned()).collect();
        started(Self::start(BrokerOptions { settings, ..BrokerOptions::default() }))
    }

    /// Starts a broker without data, and waits until it serves groups.
    pub fn start(options: BrokerOptions) -> Result<Self> {
        let mut broker = Self::unformatted(&options)?;
        broker.format_storage(&options.settings, &[])?;
        broker.launch()?;
        Ok(broker)
    }

    fn unformatted(options: &BrokerOptions) -> Result<Self> {
        let port = options.port.unwrap_or(0);
        Ok(Self {
            process: None,
            java: Java::find(options.version)?,
            version: options.version,
            tuning: options.tuning,
            client_port: HeldPort::at(port)
                .with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?
                .for_server(),
            controller_port: HeldPort::new()?.for_server(),
            sandbox: Sandbox::new()?,
        })
    }

    /// The `host:port` for clients.
    pub fn address(&self) -> String {
        self.client_port.address().to_string()
    }

    /// The folder with the broker's settings, log and data.
    pub fn folder(&self) -> &Path {
        self.sandbox.folder()
    }

    /// Creates a topic with a fresh name.
    #[track_caller]
    pub fn topic(&self, partitions: i32) -> Topic {
        self.named_topic(&fresh_name(), partitions)
    }

    /// Creates a topic whose name is already in use by a route.
    #[track_caller]
    pub fn named_topic(&self, name: &str, partitions: i32) -> Topic {
        Topic::create(&self.address(), name, partitions)
    }

    /// A consumer group with a fresh id.
    pub fn group(&self) -> Group {
        Group::new(&self.address(), &fresh_name())
    }

    /// Kills the broker, as a crash would. Connections are refused, and the data stays.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Stops the broker if it runs, and starts it again with the same address and data.
    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        started(self.launch());
    }

    /// Suspends the broker: connections stay open, and nothing is answered.
    #[track_caller]
    pub fn freeze(&mut self) {
        send_signal(self.process.as_mut().expect("a running broker"), libc::SIGSTOP);
    }

    /// Lets a frozen broker go on.
    #[track_caller]
    pub fn thaw(&mut self) {
        send_signal(self.process.as_mut().expect("a frozen broker"), libc::SIGCONT);
    }

    /// Blocks for as long as the broker runs, and gives the end of its log.
    pub fn wait(mut self) -> Result<String> {
        self.process.as_mut().context("the broker is stopped")?.wait()?;
        Ok(self.log_tail())
    }

    fn format_storage(&self, overrides: &[String], flags: &[String]) -> Result<()> {
        if self.version == Version::V2_8 {
            return self.start_zookeeper(overrides);
        }
        let (clients, controller) = (self.client_port.address(), self.controller_port.address());
        let settings = format!(
            "{}\nprocess.roles=broker,controller\nnode.id=0\n\
             controller.listener.names=CONTROLLER\ncontroller.quorum.voters=0@{controller}\n\
             listeners=PLAINTEXT://{clients},CONTROLLER://{controller}\n{}\n",
            include_str!("node.properties"),
            overrides.join("\n")
        );
        fs::write(self.folder().join(SETTINGS_FILE), settings)?;

        let mut format = self.java.command("kafka.tools.StorageTool", Tuning::QuickStart);
        format.args(["format", "-t", CLUSTER_ID, "-c", SETTINGS_FILE]).args(flags);
        let status = self.spawn_logged(&mut format)?.wait()?;
        ensure!(status.success(), "cannot format the broker's storage:\n{}", self.log_tail());
        Ok(())
    }

    fn launch(&mut self) -> Result<()> {
        self.spawn()?;
        self.wait_until_ready()
    }

    fn spawn(&mut self) -> Result<()> {
        let mut command = self.java.command("kafka.Kafka", self.tuning);
        self.process = Some(self.spawn_logged(command.arg(SETTINGS_FILE))?);
        Ok(())
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_DEADLINE;
        while !self.is_ready() {
            if let Some(status) = self.process.as_mut().expect("just started").try_wait()? {
                let tail = self.log_tail();
                ensure!(self.found_its_id_taken(), "the broker ended with {status}:\n{tail}");
                self.spawn()?;
            }
            ensure!(
                Instant::now() < deadline,
                "the broker was not ready within {START_DEADLINE:?}:\n{}",
                self.log_tail()
            );
            sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        TcpStream::connect(self.client_port.address()).is_ok()
            && client::serves_groups(&self.address())
    }

    fn spawn_logged(&self, command: &mut Command) -> Result<Child> {
        let log = File::options().create(true).append(true).open(self.folder().join(LOG_FILE))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.sandbox.spawn(command).context("cannot run Java")
    }

    fn log_tail(&self) -> String {
        let log = fs::read_to_string(self.folder().join(LOG_FILE)).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop();
    }
}

#[track_caller]
fn started<T>(outcome: Result<T, impl std::fmt::Display>) -> T {
    match outcome {
        Ok(broker) => broker,
        Err(error) => panic!("cannot start the test broker: {error:#}"),
    }
}
