//! Gives orders during the storms, through the app's own commands.
//!
//! They are those that no promise makes an exception for, so the checker need not know of them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;

use super::Options;
use super::workload::{JOURNAL_VARIABLE, Route, VARIANT_VARIABLE, Variant};
use crate::Sandbox;

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Operator {
    /// The thread ends when this is dropped.
    stop: Sender<()>,
    thread: JoinHandle<Result<String>>,
}

impl Operator {
    pub fn start(
        options: &Options,
        variant: Variant,
        brokers: String,
        folder: &Path,
    ) -> Result<Self> {
        let (program, variant) = (options.app.clone(), serde_json::to_string(&variant)?);
        let (mut log, mut random) =
            (File::create(folder.join("orders.log"))?, Rng::with_seed(options.seed));
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let (sandbox, mut counts) = (Sandbox::new()?, BTreeMap::<_, [usize; 2]>::new());
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let line = draw(&mut random);
                writeln!(log, "{} $ {line}", super::journal::now())?;
                let mut command = Command::new(&program);
                command.args(line.split(' ')).args(["--brokers", &brokers, "--timeout", "6s"]);
                command.env_clear().env(VARIANT_VARIABLE, &variant);
                command.env(JOURNAL_VARIABLE, sandbox.folder().join("journal"));
                File::create(sandbox.folder().join("journal"))?;
                command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
                // A command may fail while brokers or owners are away, but only as the manual says.
                let status = sandbox.spawn(&mut command)?.wait()?;
                let Some(code @ (0 | 1)) = status.code() else {
                    bail!("`{line}` ended with {status}")
                };
                let name = line.split(' ').next().unwrap_or_default().to_owned();
                counts.entry(name).or_default()[code as usize] += 1;
            }
            let counts = counts
                .iter()
                .map(|(name, [done, failed])| format!("{name} {done} of {}", done + failed));
            Ok(Vec::from_iter(counts).join(", "))
        });
        Ok(Self { stop, thread })
    }

    /// Says how many of each command succeeded.
    pub fn finish(self) -> Result<String> {
        drop(self.stop);
        self.thread.join().ok().context("the operator panicked")?
    }
}

/// Each pause runs out, so that the apps catch up whatever becomes of a `resume`.
fn draw(random: &mut Rng) -> String {
    let routes = [&Route::NUMBERED[..], &Route::FRAGILE].concat();
    let topic = routes[random.usize(..routes.len())].topic();
    let scope = if random.bool() {
        format!("--topic {topic}")
    } else {
        format!("--topic {topic} --partition 0")
    };
    match random.u8(..6) {
        0..3 => format!("pause {scope} --for {}ms --yes", random.u64(200..8000)),
        3 => format!("resume {scope} --yes"),
        4 => format!("retry {scope} --yes"),
        _ => format!("status --topic {topic}"),
    }
}
