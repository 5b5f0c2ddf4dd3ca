//! Finds a Java that can run the broker.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};

use super::{Version, jars};

const OLDEST_VERSION: u32 = 17;
const HOW_TO_INSTALL: &str = "Install one (`apt install default-jre-headless`, \
    `dnf install java-latest-openjdk-headless` or `brew install openjdk`), and put it on PATH \
    or name its folder in JAVA_HOME.";

pub(crate) fn program() -> PathBuf {
    match env::var_os("JAVA_HOME").filter(|home| !home.is_empty()) {
        Some(home) => PathBuf::from(home).join("bin/java"),
        None => PathBuf::from("java"),
    }
}

/// A Java runtime with the broker's jars.
#[derive(Debug)]
pub(super) struct Java {
    program: PathBuf,
    class_path: OsString,
}

impl Java {
    pub(super) fn find(kafka: Version) -> Result<Self> {
        let program = program();
        let found = match Command::new(&program).arg("-version").output() {
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        if major_version(&found).is_none_or(|version| version < OLDEST_VERSION) {
            bail!(
                "Apache Kafka needs a runtime for Java {OLDEST_VERSION} or later. \
                 {HOW_TO_INSTALL}\n`{} -version` gave: {found}",
                program.display()
            );
        }
        Ok(Self { program, class_path: env::join_paths(jars::class_path_of(kafka)?)? })
    }

    /// The command that runs `main_class`.
    pub(super) fn command(&self, main_class: &str, tuning: Tuning) -> Command {
        let mut command = Command::new(&self.program);
        // Without performance data, a killed JVM leaves no file in the temporary folder.
        command.args(["-Xmx768m", "-XX:-UsePerfData", "-Djava.io.tmpdir=."]);
        command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command.args(match tuning {
            Tuning::QuickStart => &["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"][..],
            Tuning::Throughput => &["-XX:+UseSerialGC"],
            Tuning::ShortPauses => &["-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-Xms768m"],
        });
        command.arg("-cp").arg(&self.class_path).arg(main_class);
        command
    }
}

/// What a broker's JVM is tuned for.
#[derive(Clone, Copy, Debug, Default)]
pub enum Tuning {
    /// Trades peak speed for a cheaper start.
    #[default]
    QuickStart,
    /// Optimises fully. That costs CPU at first, and pays in long runs.
    Throughput,
    /// The same, with the garbage collector that Kafka's start script chooses.
    ShortPauses,
}

fn major_version(banner: &str) -> Option<u32> {
    let (_, version) = banner.split_once("version \"")?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::major_version;

    #[test]
    fn the_major_version_is_read_from_the_banner() {
        assert_eq!(major_version("openjdk version \"17.0.15\" 2025-04-15"), Some(17));
        assert_eq!(major_version("Picked up options\nopenjdk version \"25-ea\""), Some(25));
        assert_eq!(major_version("java version \"1.8.0_402\""), Some(1));
        assert_eq!(major_version("No such file or directory"), None);
    }
}
