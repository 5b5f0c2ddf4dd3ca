//! One run of one contestant, in a process of its own.
//!
//! The process gets a [`Job`] as a JSON argument and prints an [`Outcome`] as JSON, so a
//! contestant may be written in any language.

use std::fs::{self, File};
use std::process::Child;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use karafka_tests::{Broker, Group, Sandbox, Topic, eventually_within};
use serde::{Deserialize, Serialize};

use crate::contestants::Contestant;
use crate::order::Orders;

const OUTCOME_FILE: &str = "outcome.json";
const RUN_DEADLINE: Duration = Duration::from_secs(600);

/// Handle `messages` orders from the start of `topic`, commit, and end.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub brokers: String,
    /// The broker's, as PEM, if it is reached over TLS.
    pub certificate: Option<String>,
    /// The URL of the schema registry, if the workload has one.
    pub registry: Option<String>,
    pub topic: String,
    pub group: String,
    pub messages: u64,
    pub work: Work,
}

/// What to do with each order, beyond decoding and counting it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    Nothing,
    /// Count and check it as bytes, without decoding.
    Raw,
    /// Wait this long for it, in one sleep for each batch.
    Dawdle(Duration),
    /// Read the clock when it is handed over.
    Time,
    Sleep,
    /// Nothing, but go on waiting for more after the last.
    ThenIdle,
    /// Nothing, but time the dashboard's pages after the last.
    ThenBrowse,
    /// Write it to the same partition of this topic.
    CopyTo(String),
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub count: u64,
    pub checksum: u64,
    pub out_of_order: u64,
    /// From the first finished message, or the start of the first sleep, to the last.
    pub seconds: f64,
    #[serde(default)]
    pub latencies_micros: Vec<u64>,
    #[serde(default)]
    pub slept_seconds: f64,
    #[serde(default)]
    pub busiest_key_seconds: f64,
    /// CPU time over elapsed time, while nothing arrived.
    #[serde(default)]
    pub idle_cores: f64,
    #[serde(default)]
    pub table: Option<TableOutcome>,
    pub cpu_seconds: f64,
    pub peak_resident_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct TableOutcome {
    /// By how much the load has grown the resident set.
    pub bytes: u64,
    pub lookup_nanos: f64,
}

impl Outcome {
    pub fn thousands_a_second(&self) -> f64 {
        self.count as f64 / self.seconds / 1e3
    }
}

/// How contestants reach a broker.
#[derive(Clone)]
pub struct Entrance {
    pub address: String,
    /// As in [`Job`].
    pub certificate: Option<String>,
    pub registry: Option<String>,
}

impl Entrance {
    pub fn plaintext(address: String) -> Self {
        Self { address, certificate: None, registry: None }
    }
}

pub struct Run<'a> {
    contestant: Contestant,
    work: Work,
    topic: &'a Topic,
    group: Group,
    process: Child,
    sandbox: Sandbox,
}

impl<'a> Run<'a> {
    /// Starts the contestant in a fresh group.
    pub fn start(
        contestant: Contestant,
        broker: &Broker,
        topic: &'a Topic,
        messages: u64,
        work: Work,
    ) -> Result<Self> {
        let entrance = Entrance::plaintext(broker.address());
        Self::start_at(entrance, contestant, broker.group(), topic, messages, work)
    }

    pub fn start_at(
        entrance: Entrance,
        contestant: Contestant,
        group: Group,
        topic: &'a Topic,
        messages: u64,
        work: Work,
    ) -> Result<Self> {
        let job = Job {
            brokers: entrance.address,
            certificate: entrance.certificate,
            registry: entrance.registry,
            topic: topic.name().to_owned(),
            group: group.id().to_owned(),
            messages,
            work,
        };
        let sandbox = Sandbox::new()?;
        let mut command = contestant.command()?;
        command.arg(serde_json::to_string(&job)?);
        command.stdout(File::create(sandbox.folder().join(OUTCOME_FILE))?);
        let process = sandbox.spawn(&mut command)?;
        Ok(Self { contestant, work: job.work, topic, group, process, sandbox })
    }

    /// Waits until the contestant has committed all that the topic holds now.
    pub fn wait_until_caught_up(&self) {
        self.group.wait_for_no_lag(self.topic);
    }

    /// Waits for the end, and checks that the contestant really did the work.
    pub fn finish(mut self, written: &Orders) -> Result<Outcome> {
        let label = self.contestant.label();
        self.verified_outcome(written).with_context(|| format!("the run of `{label}` is void"))
    }

    /// Waits for the end, and leaves the checks to the caller.
    pub fn outcome(mut self) -> Result<Outcome> {
        self.wait()
    }

    fn wait(&mut self) -> Result<Outcome> {
        let status = eventually_within(RUN_DEADLINE, "the contestant to end", || {
            self.process.try_wait().transpose().ok_or("it still runs")
        })?;
        ensure!(status.success(), "it ended with {status}");
        let printed = fs::read(self.sandbox.folder().join(OUTCOME_FILE))?;
        Ok(serde_json::from_slice(&printed)?)
    }

    fn verified_outcome(&mut self, written: &Orders) -> Result<Outcome> {
        let outcome = self.wait()?;
        let Outcome { count, checksum, out_of_order, .. } = outcome;
        ensure!(count == written.count, "it handled {count} of {} orders", written.count);
        let expected = if self.work == Work::Raw { written.raw_checksum } else { written.checksum };
        ensure!(checksum == expected, "its checksum is wrong");
        ensure!(out_of_order == 0, "it handled {out_of_order} orders out of key order");
        let (committed, ends) = (self.group.offsets(self.topic), self.topic.end_offsets());
        ensure!(committed == ends, "it committed {committed:?} of {ends:?}");
        Ok(outcome)
    }
}
